#include "core/remote/listing.h"

#include "core/base/limit.h"
#include "core/remote/watch.h"

#include <stdlib.h>

enum { LARGEST_PAGE = 64 << 20, MOST_PAGES = 20000 };

/* libcurl's callbacks must not unwind, so the buffers are on the heap. */
typedef struct {
    Call call;
    Buf body, link;
} Download;

static int begin(Call *call, Err *err)
{
    Download *d = (Download *)call;
    const char *link = http_header(call, "Link");
    buf_cut(&d->body, 0);
    buf_cut(&d->link, 0);
    buf_puts(&d->link, link ? link : "");
    return 0;
}

static int take(Call *call, const char *bytes, size_t n, Err *err)
{
    Download *d = (Download *)call;
    buf_add(&d->body, bytes, n);
    if (d->body.failed || d->link.failed)
        return FAIL_MEMORY(err);
    return d->body.n > LARGEST_PAGE ? FAIL(err, EIO, "the answer is too long to be a list") : 0;
}

static int go_on(Call *call, int64_t silence, Err *err)
{
    return watch_ask(silence, err);
}

static void free_download(void *download)
{
    Download *d = download;
    free(d->call.shortcut);
    buf_free(&d->body);
    buf_free(&d->link);
}

static int get_page(Arena *arena, Site *site, const char *address, const Buf *url, SitePage *out,
                    Err *err)
{
    Download *d = NEW(arena, Download);
    d->call = (Call){.client = &site->client,
                     .what = address,
                     .url = url->at,
                     .begin = begin,
                     .take = take,
                     .go_on = go_on};
    arena_defer(arena, free_download, d);
    TRY(url->failed ? FAIL_MEMORY(err) : http_get(&d->call, err));
    *out = (SitePage){buf_view(&d->body), d->link.at};
    return 0;
}

int site_list(Arena *arena, Site *site, const char *address, const char *below, SiteEntries *out,
              Err *err)
{
    Buf url = {.arena = arena};
    *out = (SiteEntries){0};
    if (!site->kind->url_of_list)
        return FAIL(err, ENOTSUP, "a web server does not list its folders");
    site->kind->url_of_list(site, below, &url);
    for (size_t pages = 0; url.n; pages++) {
        Arena *scratch = arena_child(arena);
        SiteEntries entries = {0};
        SitePage page;
        if (pages == MOST_PAGES || out->n > MOST_LISTED)
            return FAIL(err, EFBIG, "'%s' holds more files than the limit of %d", address,
                        MOST_LISTED);
        TRY(get_page(scratch, site, address, &url, &page, err));
        buf_cut(&url, 0);
        int rc = site->kind->read_page(scratch, site, below, page, &entries, &url, err);
        if (rc < 0)
            return FAIL_WITHIN(err, rc, "cannot list '%s'", address);
        EACH (SiteEntry, entry, entries) {
            entry->name = arena_str(arena, entry->name);
            entry->etag = entry->etag ? arena_str(arena, str(entry->etag)).at : NULL;
            PUSH(arena, out, *entry);
        }
        arena_free(scratch);
    }
    return 0;
}
