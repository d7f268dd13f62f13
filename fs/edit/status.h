/* Showing what is pending. */
#ifndef CKPTFS_FS_EDIT_STATUS_H
#define CKPTFS_FS_EDIT_STATUS_H

#include "fs/edit/editor.h"

/* Appends a line for each pending change, with its reason. Returns how many. */
int edit_status(Editor *ed, Buf *out, Err *err);
/* Like edit_status(), for a mount that is ending and will commit nothing more. */
int edit_last_status(Editor *ed, Buf *out, Err *err);
/* Appends a listing.txt as it will be once the changes that are ready are committed. */
int edit_listing(Editor *ed, const Node *listing, Buf *out, Err *err);

#endif
