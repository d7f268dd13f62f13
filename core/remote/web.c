/* Any web server. It has no way to list a folder. A password or a query in the address goes with
 * the request for each file. */
#include "core/base/path.h"
#include "core/remote/site.h"
#include "core/remote/url.h"

typedef struct {
    Str folder, name, query; /* as typed, but for spaces; the folder ends in no slash */
} Web;

static const char *encode_spaces(Arena *arena, const char *typed)
{
    Buf url = {.arena = arena};
    for (const char *c = typed; *c && *c != '#'; c++)
        buf_add(&url, *c == ' ' ? "%20" : c, *c == ' ' ? strlen("%20") : 1);
    return buf_text(&url);
}

static void advise(const Client *client, const Call *call, Buf *advice)
{
    if (call->status == 401)
        buf_puts(advice, "; a password goes in the address, as USER:PASSWORD@ before the host");
}

static int open_web(Arena *arena, Site *site, const char *typed, Err *err)
{
    Web *web = site->own = NEW(arena, Web);
    const char *url = encode_spaces(arena, typed), *host = strstr(url, "://") + strlen("://"),
               *query = url + strcspn(url, "?"),
               *slash = memrchr(host, '/', (size_t)(query - host));
    if (!url_same_origin(url, url))
        return FAIL(err, ENOEXEC,
                    "the address is not a valid URL; in a password, write @ as %%40 and / as %%2F");
    web->name = slash ? (Str){slash + 1, (size_t)(query - slash - 1)} : (Str){query, 0};
    web->folder = (Str){url, (size_t)((slash ? slash : query) - url)};
    web->query = str(query);
    site->client.origin = url;
    site->client.advise = advise;
    site->root = web->name.n ? path_folder(arena, site->named) : site->named;
    Str name = url_decode(arena, web->name);
    if (path_stays_inside(name) && !memchr(name.at, '/', name.n))
        site->named = path_join(arena, site->root, name.at);
    return 0;
}

/* The named file keeps its spelling, which a signature may cover. */
static void url_of(Site *site, const char *below, Buf *url)
{
    const Web *web = site->own;
    buf_str(url, web->folder);
    buf_byte(url, '/');
    if (web->name.n && strcmp(below, path_name(site->named)) == 0)
        buf_str(url, web->name);
    else
        url_add_path(url, below);
    buf_str(url, web->query);
}

const SiteKind site_http = {"http://", open_web, url_of, .writes_in_place = true};
const SiteKind site_https = {"https://", open_web, url_of, .writes_in_place = true};
