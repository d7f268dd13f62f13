/* What a kind of server must provide. A site is all that one address gives access to: a folder of
 * a web server, a repository of a hub, or a bucket. Its files are named by their paths below its
 * root. Only `url_of` may be called outside an arena guard, and by several threads. */
#ifndef CKPTFS_REMOTE_SITE_H
#define CKPTFS_REMOTE_SITE_H

#include "core/remote/http.h"

typedef struct Site Site;

/* A name in a folder's list. */
typedef struct {
    Str name;
    bool is_folder;
    uint64_t size;
    const char *etag; /* or NULL */
    time_t mtime;     /* or 0 */
} SiteEntry;

typedef VEC(SiteEntry) SiteEntries;

/* One request's share of a folder's list. */
typedef struct {
    Str body;
    const char *link; /* its Link header, or NULL */
} SitePage;

typedef struct {
    const char *scheme;
    /* `site` has its client set up, and `named` as url_shown() gives it. */
    int (*open)(Arena *arena, Site *site, const char *typed, Err *err);
    void (*url_of)(Site *site, const char *below, Buf *url);
    /* This is NULL if the server cannot list a folder. */
    void (*url_of_list)(Site *site, const char *below, Buf *url);
    /* Adds the entries of a page, and appends the URL of the next page, if there is one. This is
     * NULL if `url_of_list` is. */
    int (*read_page)(Arena *arena, Site *site, const char *below, SitePage page, SiteEntries *out,
                     Buf *next, Err *err);
    bool writes_in_place; /* a file can change while one answer is being sent */
} SiteKind;

struct Site {
    Client client; /* first, so that the client leads to its site */
    const SiteKind *kind;
    const char *root;       /* the address of the folder that has all of its files */
    const char *named;      /* the address that was given, which is the root or lies below it */
    _Atomic bool is_frozen; /* its URLs lead to one revision, whose files never change */
    void *own;              /* the kind's own data */
};

extern const SiteKind site_http, site_https, site_hub, site_s3;

/* Appends the server's code for a refusal, if that is a plain word and so cannot be a secret. */
static inline void site_add_code(Buf *advice, const char *code)
{
    enum { LONGEST_CODE = 40 };
    size_t n = code ? strspn(code, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz") : 0;
    if (n && n <= LONGEST_CODE && (!code[n] || code[n] == '<'))
        buf_printf(advice, " with '%.*s'", (int)n, code);
}

#endif
