/* Asks a site for all that a folder holds, page by page. This runs below an arena guard. */
#ifndef CKPTFS_REMOTE_LISTING_H
#define CKPTFS_REMOTE_LISTING_H

#include "core/remote/site.h"

/* `below` is empty for the site's root. Fails with ENOTSUP if the site lists no folder. The names
 * are as the server gave them, and may be anything. */
int site_list(Arena *arena, Site *site, const char *address, const char *below, SiteEntries *out,
              Err *err);

#endif
