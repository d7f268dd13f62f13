/* A repository of the Hugging Face hub: hf://OWNER/REPO[@REV][/FILE]. The first answer tells the
 * commit that the revision stands for, and every later request asks for that commit. */
#include "core/base/json.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "core/remote/site.h"
#include "core/remote/url.h"

#include <stdio.h>

#define USUAL_ENDPOINT "https://huggingface.co"
enum { LONGEST_COMMIT = 64, LONGEST_TOKEN = 4096 };

typedef struct {
    const char *endpoint;
    const char *type; /* "models", "datasets" or "spaces" */
    const char *repository;
    Str revision;
    char commit[LONGEST_COMMIT + 1]; /* written once, before the site is frozen */
} Hub;

static int hear(Client *client, const Call *call, Err *err)
{
    Site *site = (Site *)client;
    Hub *hub = site->own;
    const char *commit = http_header(call, "X-Repo-Commit");
    if (!commit || !*commit || strlen(commit) > LONGEST_COMMIT)
        return 0;
    pthread_mutex_lock(&client->lock);
    if (!site->is_frozen)
        memcpy(hub->commit, commit, strlen(commit));
    site->is_frozen = true;
    pthread_mutex_unlock(&client->lock);
    return strcmp(commit, hub->commit) == 0 ? 0 : http_fail_stale(site->root, err);
}

static void advise(const Client *client, const Call *call, Buf *advice)
{
    site_add_code(advice, http_header(call, "X-Error-Code"));
    if (call->status == 401 || call->status == 403)
        buf_puts(advice, client->headers[0]
                             ? "; check the repository's name, and that your token may read it"
                             : "; check the repository's name, and set HF_TOKEN if it is private "
                               "or gated");
}

/* With no token in the environment, reads the file in which 'hf auth login' leaves one. */
static const char *find_token(Arena *arena)
{
    const char *token = client_setting(arena, "HF_TOKEN HUGGING_FACE_HUB_TOKEN"),
               *path = client_setting(arena, "HF_TOKEN_PATH"), *folder;
    if (token)
        return token;
    if (!path && (folder = client_setting(arena, "HF_HOME")))
        path = path_join(arena, folder, "token");
    if (!path && (folder = client_setting(arena, "XDG_CACHE_HOME")))
        path = path_join(arena, folder, "huggingface/token");
    if (!path && (folder = client_setting(arena, "HOME")))
        path = path_join(arena, folder, ".cache/huggingface/token");
    char text[LONGEST_TOKEN];
    FILE *file = path ? fopen(path, "re") : NULL;
    Str saved = text_trim((Str){text, file ? fread(text, 1, sizeof text, file) : 0});
    if (file)
        fclose(file);
    return saved.n ? arena_str(arena, saved).at : NULL;
}

/* Takes the revision off what follows the @. The revisions of pull requests and conversions have
 * slashes in them. */
static Str take_revision(const char **rest)
{
    const char *start = *rest;
    static const char *const long_ones[] = {"refs/pr/", "refs/convert/"};
    for (size_t i = 0; i < COUNT(long_ones); i++)
        if (str_starts(str(start), long_ones[i]))
            *rest += strlen(long_ones[i]);
    *rest += strcspn(*rest, "/");
    return (Str){start, (size_t)(*rest - start)};
}

static int parse_address(Arena *arena, Site *site, Hub *hub, Err *err)
{
    static const char *const types[] = {"models", "datasets", "spaces"};
    const char *start = site->named + strlen("hf://");
    hub->type = types[0];
    for (size_t i = 0; i < COUNT(types); i++) {
        const char *after = path_below(types[i], start);
        if (after) {
            hub->type = types[i];
            start = after;
            break;
        }
    }
    const char *slash = start + strcspn(start, "/@"),
               *rest = *slash == '/' ? slash + 1 + strcspn(slash + 1, "/@") : slash;
    hub->repository = arena_str(arena, (Str){start, (size_t)(rest - start)}).at;
    hub->revision = str("main");
    if (*rest == '@') {
        rest++;
        hub->revision = url_decode(arena, take_revision(&rest));
    }
    site->root = arena_str(arena, (Str){site->named, (size_t)(rest - site->named)}).at;
    return *slash == '/' && path_stays_inside(str(hub->repository)) &&
                   path_stays_inside(hub->revision)
               ? 0
               : FAIL(err, ENOEXEC, "an address on the hub is hf://OWNER/REPO[@REV][/FILE]");
}

static int open_hub(Arena *arena, Site *site, const char *typed, Err *err)
{
    Hub *hub = site->own = NEW(arena, Hub);
    const char *token = find_token(arena);
    TRY(parse_address(arena, site, hub, err));
    TRY(client_endpoint(arena, "HF_ENDPOINT", USUAL_ENDPOINT, &hub->endpoint, err));
    if (token)
        TRY(client_add_header(arena, &site->client, "Authorization: Bearer", token, err));
    site->client.origin = hub->endpoint;
    site->client.hear = hear;
    site->client.advise = advise;
    return 0;
}

/* Appends "OWNER/REPO/action/REVISION/below". */
static void add_place(Site *site, const char *action, const char *below, Buf *url)
{
    const Hub *hub = site->own;
    url_add_path(url, hub->repository);
    buf_printf(url, "/%s/", action);
    url_add_text(url, site->is_frozen ? str(hub->commit) : hub->revision);
    buf_puts(url, *below ? "/" : "");
    url_add_path(url, below);
}

static void url_of(Site *site, const char *below, Buf *url)
{
    const Hub *hub = site->own;
    buf_printf(url, "%s/", hub->endpoint);
    if (strcmp(hub->type, "models") != 0)
        buf_printf(url, "%s/", hub->type);
    add_place(site, "resolve", below, url);
}

static void url_of_list(Site *site, const char *below, Buf *url)
{
    const Hub *hub = site->own;
    buf_printf(url, "%s/api/%s/", hub->endpoint, hub->type);
    add_place(site, "tree", below, url);
}

/* The header is a list of items such as: <URL>; rel="next" */
static void add_next_link(const char *links, Buf *next)
{
    Str rest = str(links ? links : "");
    for (Str link; !next->n && (link = text_token(&rest, "<")).n;) {
        Str url = text_token(&link, ">");
        if (memmem(link.at, link.n, "next", strlen("next")))
            buf_str(next, url);
    }
}

static int read_page(Arena *arena, Site *site, const char *below, SitePage page, SiteEntries *out,
                     Buf *next, Err *err)
{
    Json *list;
    if (json_parse(arena, page.body, &list, err) < 0 || json_type(list) != JSON_ARRAY)
        return FAIL(err, EIO, "the answer is not a hub's list of files; check HF_ENDPOINT");
    for (size_t i = 0; i < json_count(list); i++) {
        Json *entry = json_at(list, i), *size = json_get(entry, "size");
        const char *path = arena_str(arena, json_str(json_get(entry, "path"))).at,
                   *name = *below ? path_below(below, path) : path;
        bool is_folder = str_is(json_str(json_get(entry, "type")), "directory");
        if (name && (is_folder || json_type(size) == JSON_INTEGER))
            PUSH(arena, out, (SiteEntry){str(name), is_folder, .size = json_uint64(size)});
    }
    add_next_link(page.link, next);
    return 0;
}

const SiteKind site_hub = {"hf://", open_hub, url_of, url_of_list, read_page, false};
