/* A bucket of S3, or of a server that speaks its protocol: s3://BUCKET/KEY-OR-PREFIX. */
#include "core/base/path.h"
#include "core/remote/site.h"
#include "core/remote/url.h"

#include <stdlib.h>
#include <time.h>

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz0123456789-"
#define BUCKET_LETTERS LOWER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ._"
/* The SHA-256 of a request with no body, which S3 wants in a header that libcurl 7 leaves out. */
#define HASH_OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

typedef struct {
    const char *url; /* of the bucket, with no slash at its end */
    const char *region;
} Bucket;

static void advise(const Client *client, const Call *call, Buf *advice)
{
    const Bucket *bucket = ((const Site *)client)->own;
    const char *code = strstr(call->complaint, "<Code>"),
               *region = http_header(call, "x-amz-bucket-region");
    site_add_code(advice, code ? code + strlen("<Code>") : NULL);
    if (region && !region[strspn(region, LOWER_CASE)] && strcmp(region, bucket->region) != 0)
        buf_printf(advice, "; set AWS_REGION to %s, where the bucket is", region);
    else if (call->status == 301 || call->status == 400)
        buf_puts(advice, "; check AWS_REGION");
    else if (call->status == 401 || call->status == 403)
        buf_printf(advice, "; %s AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                   client->keys ? "check" : "set");
}

/* With no keys, the requests are anonymous. */
static int read_keys(Arena *arena, Client *client, Err *err)
{
    const char *id = client_setting(arena, "AWS_ACCESS_KEY_ID"),
               *secret = client_setting(arena, "AWS_SECRET_ACCESS_KEY"),
               *token = client_setting(arena, "AWS_SESSION_TOKEN");
    if (!id != !secret)
        return FAIL(err, ENOEXEC,
                    "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
    if (!id)
        return 0;
    if (strpbrk(id, ":\r\n"))
        return FAIL(err, ENOEXEC, "AWS_ACCESS_KEY_ID cannot have a colon or a line break");
    client->keys = arena_printf(arena, "%s:%s", id, secret);
    TRY(client_add_header(arena, client, "x-amz-content-sha256:", HASH_OF_NOTHING, err));
    return token ? client_add_header(arena, client, "x-amz-security-token:", token, err) : 0;
}

/* AWS's certificates cover a bucket's name as part of the host's only if it has no dot. */
static int open_bucket(Arena *arena, Site *site, const char *typed, Err *err)
{
    Bucket *bucket = site->own = NEW(arena, Bucket);
    const char *start = typed + strlen("s3://"), *endpoint,
               *name = arena_str(arena, (Str){start, strcspn(start, "/")}).at,
               *region = client_setting(arena, "AWS_REGION AWS_DEFAULT_REGION"),
               *authorities = client_setting(arena, "AWS_CA_BUNDLE");
    if (!path_stays_inside(str(name)) || name[strspn(name, BUCKET_LETTERS)])
        return FAIL(err, ENOEXEC, "an address in S3 is s3://BUCKET/KEY or s3://BUCKET/PREFIX");
    bucket->region = region = region ? region : "us-east-1";
    if (region[strspn(region, BUCKET_LETTERS)])
        return FAIL(err, ENOEXEC, "AWS_REGION is not the name of a region");
    TRY(client_endpoint(arena, "AWS_ENDPOINT_URL_S3 AWS_ENDPOINT_URL", NULL, &endpoint, err));
    const char *host = arena_printf(arena, "s3.%s.amazonaws.com%s", region,
                                    str_starts(str(region), "cn-") ? ".cn" : "");
    bucket->url = endpoint ? path_join(arena, endpoint, name)
                  : name[strspn(name, LOWER_CASE)]
                      ? arena_printf(arena, "https://%s/%s", host, name)
                      : arena_printf(arena, "https://%s.%s", name, host);
    site->root = arena_printf(arena, "s3://%s", name);
    site->client.origin = bucket->url;
    site->client.scope = arena_printf(arena, "aws:amz:%s:s3", region);
    site->client.authorities = authorities ? authorities : site->client.authorities;
    site->client.advise = advise;
    TRY(expat_load(err));
    return read_keys(arena, &site->client, err);
}

static void url_of(Site *site, const char *below, Buf *url)
{
    buf_printf(url, "%s/", ((Bucket *)site->own)->url);
    url_add_path(url, below);
}

/* libcurl 7 signs a query as it is, so its parts must be in order. */
static void url_of_page(const Site *site, const char *below, Str token, Buf *url)
{
    buf_printf(url, "%s/?", ((Bucket *)site->own)->url);
    if (token.n) {
        buf_puts(url, "continuation-token=");
        url_add_text(url, token);
        buf_byte(url, '&');
    }
    buf_puts(url, "delimiter=%2F&list-type=2&prefix=");
    url_add_text(url, str(below));
    buf_puts(url, *below ? "%2F" : "");
}

static void url_of_list(Site *site, const char *below, Buf *url)
{
    url_of_page(site, below, (Str){0}, url);
}

typedef struct {
    Arena *arena;
    const char *below;
    SiteEntries *out;
    size_t depth;
    Buf text; /* of the element in hand */
    SiteEntry entry;
    Str token;
    bool is_list, is_truncated;
} PageReader;

static void on_start(void *reader, const char *name, const char **attributes)
{
    PageReader *r = reader;
    r->is_list |= r->depth++ == 0 && strcmp(name, "ListBucketResult") == 0;
    buf_cut(&r->text, 0);
}

static void on_text(void *reader, const char *text, int n)
{
    buf_add(&((PageReader *)reader)->text, text, (size_t)n);
}

static void read_field(PageReader *r, Str name, Str text)
{
    struct tm date = {0};
    if (str_is(name, "Key") || str_is(name, "Prefix")) {
        const char *below = *r->below ? path_below(r->below, text.at) : text.at;
        r->entry.is_folder = str_ends(text, "/");
        r->entry.name =
            below && *below ? (Str){below, strlen(below) - r->entry.is_folder} : str("");
    } else if (str_is(name, "Size")) {
        r->entry.size = strtoull(text.at, NULL, 10);
    } else if (str_is(name, "ETag") && text.n && !strpbrk(text.at, "\r\n")) {
        r->entry.etag = *text.at == '"' ? text.at : arena_printf(r->arena, "\"%s\"", text.at);
    } else if (str_is(name, "LastModified") && strptime(text.at, "%Y-%m-%dT%H:%M:%S", &date)) {
        r->entry.mtime = timegm(&date);
    }
}

static void on_end(void *reader, const char *element)
{
    PageReader *r = reader;
    Str name = str(element), text = arena_str(r->arena, buf_view(&r->text));
    if (--r->depth == 2) {
        read_field(r, name, text);
    } else if (str_is(name, "Contents") || str_is(name, "CommonPrefixes")) {
        PUSH(r->arena, r->out, r->entry);
        r->entry = (SiteEntry){0};
    } else if (str_is(name, "IsTruncated")) {
        r->is_truncated = str_is(text, "true");
    } else if (str_is(name, "NextContinuationToken")) {
        r->token = text;
    }
    buf_cut(&r->text, 0);
}

static void free_parser(void *parser)
{
    expat.ParserFree(parser);
}

static int read_page(Arena *arena, Site *site, const char *below, SitePage page, SiteEntries *out,
                     Buf *next, Err *err)
{
    PageReader r = {.arena = arena, .below = below, .out = out, .text.arena = arena};
    XML_Parser parser = expat.ParserCreate(NULL);
    if (!parser)
        return FAIL_MEMORY(err);
    arena_defer(arena, free_parser, parser);
    expat.SetUserData(parser, &r);
    expat.SetElementHandler(parser, on_start, on_end);
    expat.SetCharacterDataHandler(parser, on_text);
    if (!expat.Parse(parser, page.body.at, (int)page.body.n, true) || !r.is_list ||
        (r.is_truncated && !r.token.n))
        return FAIL(err, EIO, "the answer is not a whole list of keys; check AWS_ENDPOINT_URL");
    if (r.is_truncated)
        url_of_page(site, below, r.token, next);
    return 0;
}

const SiteKind site_s3 = {"s3://", open_bucket, url_of, url_of_list, read_page, false};
