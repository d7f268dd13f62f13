#include "core/remote/http.h"

#include "core/base/clock.h"
#include "core/remote/url.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_REDIRECTS = 10,
    FIRST_WAIT = 500,     /* each later wait is twice as long */
    WAITS_IN_ALL = 4,     /* a call's waits may add up to this many times the patience */
    SIGN_OF_LIFE = 1024,  /* fewer bytes than this do not end a silence */
    PROGRESS = 32 * 1024, /* after so many bytes, a call has all of its retries again */
};

/* Why a request that has failed is worth making again. */
typedef enum { HOPELESS, BUSY, STALLED, EXPIRED, TROUBLES } Trouble;
static const unsigned most_retries[TROUBLES] = {[BUSY] = 5, [STALLED] = 1, [EXPIRED] = 2};

/* One request to one URL. */
typedef struct {
    Call *call;
    const char *url;
    bool is_origin, is_redirected;
    int64_t silent_since;
    size_t bytes_in_silence, complaint_size;
    int rc; /* from the call's callbacks */
    Err *err;
    Trouble trouble;
    int64_t asked_wait; /* in milliseconds */
} Exchange;

const char *http_header(const Call *call, const char *name)
{
    struct curl_header *header;
    return curl.easy_header(call->connection, name, 0, CURLH_HEADER, -1, &header) ? NULL
                                                                                  : header->value;
}

int http_fail_stale(const char *what, Err *err)
{
    return FAIL(err, ESTALE, "'%s' has changed on the server since it was opened", what);
}

static bool is_success(const Call *call)
{
    return call->status == 200 || (call->status == 206 && call->to);
}

/* Looks at the headers, once they have all come. */
static int hear(Exchange *x)
{
    Call *call = x->call;
    curl.easy_getinfo(call->connection, CURLINFO_RESPONSE_CODE, &call->status);
    call->client->has_answered = true;
    if (x->is_origin && call->client->hear)
        TRY(call->client->hear(call->client, call, x->err));
    return is_success(call) || (call->status == 416 && call->to) ? call->begin(call, x->err) : 0;
}

static size_t on_body(char *bytes, size_t one, size_t n, void *exchange)
{
    enum { LONGEST_REFUSAL = 1 << 20 };
    Exchange *x = exchange;
    Call *call = x->call;
    int64_t began = clock_steady();
    if (!call->status)
        x->rc = hear(x);
    if (x->rc == 0 && is_success(call)) {
        x->rc = call->take(call, bytes, n, x->err);
        x->bytes_in_silence += n;
    } else {
        size_t at = MIN(x->complaint_size, (size_t)LONGEST_COMPLAINT);
        *(char *)mempcpy(call->complaint + at, bytes, MIN(n, LONGEST_COMPLAINT - at)) = '\0';
        x->complaint_size += n;
    }
    /* The time for which the call has kept the server waiting is no silence of the server's. */
    x->silent_since += clock_steady() - began;
    if (x->bytes_in_silence >= SIGN_OF_LIFE) {
        x->silent_since = clock_steady();
        x->bytes_in_silence = 0;
    }
    return x->rc < 0 || x->complaint_size > LONGEST_REFUSAL ? 0 : n;
}

static int on_tick(void *exchange, curl_off_t size, curl_off_t got, curl_off_t up, curl_off_t sent)
{
    Exchange *x = exchange;
    int64_t silence = clock_steady() - x->silent_since;
    if (x->rc == 0)
        x->rc = x->call->go_on(x->call, silence, x->err);
    return x->rc < 0 || silence > x->call->client->patience;
}

static bool add_header(struct curl_slist **list, const char *line)
{
    struct curl_slist *longer = line ? curl.slist_append(*list, line) : *list;
    *list = longer ? longer : *list;
    return longer || !line;
}

static CURLcode perform(Exchange *x, const char *etag, char detail[CURL_ERROR_SIZE])
{
    enum { BUFFER = 1 << 17 };
    const Call *call = x->call;
    const Client *client = call->client;
    CURL *c = call->connection;
    struct curl_slist *headers = NULL;
    Buf condition = {0};
    char range[48];
    snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, call->from, call->to - 1);
    if (etag)
        buf_printf(&condition, "If-Match: %s", etag);
    bool ready = !condition.failed && add_header(&headers, condition.at);
    for (size_t i = 0; x->is_origin && i < COUNT(client->headers); i++)
        ready &= add_header(&headers, client->headers[i]);
    curl.easy_reset(c);
    if (x->is_origin && client->keys) {
        curl.easy_setopt(c, CURLOPT_AWS_SIGV4, client->scope);
        curl.easy_setopt(c, CURLOPT_USERPWD, client->keys);
    }
    if (client->authorities)
        curl.easy_setopt(c, CURLOPT_CAINFO, client->authorities);
    ready &= !curl.easy_setopt(c, CURLOPT_PROTOCOLS_STR, "http,https");
    curl.easy_setopt(c, CURLOPT_URL, x->url);
    curl.easy_setopt(c, CURLOPT_RANGE, call->to ? range : NULL);
    curl.easy_setopt(c, CURLOPT_HTTPHEADER, headers);
    curl.easy_setopt(c, CURLOPT_USERAGENT, "ckptfs/" CKPTFS_VERSION);
    curl.easy_setopt(c, CURLOPT_ACCEPT_ENCODING, "identity");
    curl.easy_setopt(c, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    curl.easy_setopt(c, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl.easy_setopt(c, CURLOPT_BUFFERSIZE, (long)BUFFER);
    curl.easy_setopt(c, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(c, CURLOPT_ERRORBUFFER, detail);
    curl.easy_setopt(c, CURLOPT_WRITEFUNCTION, on_body);
    curl.easy_setopt(c, CURLOPT_WRITEDATA, x);
    curl.easy_setopt(c, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl.easy_setopt(c, CURLOPT_XFERINFODATA, x);
    curl.easy_setopt(c, CURLOPT_NOPROGRESS, 0L);
    CURLcode code = ready ? curl.easy_perform(c) : CURLE_OUT_OF_MEMORY;
    curl.easy_setopt(c, CURLOPT_ERRORBUFFER, NULL);
    curl.slist_free_all(headers);
    buf_free(&condition);
    return code;
}

/* A server that has never answered is more likely misspelled than busy. */
static int explain_code(Exchange *x, CURLcode code, const char *detail)
{
    const Client *client = x->call->client;
    switch (code) {
    case CURLE_ABORTED_BY_CALLBACK:
    case CURLE_OPERATION_TIMEDOUT:
        x->trouble = STALLED;
        return FAIL(x->err, ETIMEDOUT,
                    "the server sent nothing for %g s; CKPTFS_TIMEOUT sets how long to wait",
                    (double)client->patience / 1000);
    case CURLE_PEER_FAILED_VERIFICATION:
        return FAIL(x->err, EIO,
                    "the server's certificate is not trusted (%s); %s names a file of the "
                    "authorities to trust",
                    detail, client->scope ? "AWS_CA_BUNDLE" : "CURL_CA_BUNDLE");
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
        x->trouble = BUSY;
        return FAIL(x->err, EIO, "the connection was dropped (%s)", detail);
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
        x->trouble = client->has_answered ? BUSY : HOPELESS;
        return FAIL(x->err, EIO, "the server cannot be reached (%s)", detail);
    default:
        return FAIL(x->err, EIO, "%s", detail);
    }
}

/* The hub gives the seconds until its limit is lifted as "t=55", in a header of its own. */
static int64_t asked_wait(const Call *call)
{
    curl_off_t seconds = 0;
    curl.easy_getinfo(call->connection, CURLINFO_RETRY_AFTER, &seconds);
    const char *limit = call->status == 429 ? http_header(call, "RateLimit") : NULL;
    if (!seconds && limit && (limit = strstr(limit, ";t=")))
        seconds = strtol(limit + strlen(";t="), NULL, 10);
    return MIN(MAX(seconds, 0), INT32_MAX) * 1000;
}

static int explain_status(Exchange *x)
{
    const Call *call = x->call;
    long status = call->status;
    bool is_missing = status == 404 || status == 410, is_denied = status == 401 || status == 403;
    /* The condition may have been held against a page that stands in for the file. The next request
     * has none, and its answer shows the version. */
    if (status == 412)
        x->trouble = EXPIRED;
    if (status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504))
        x->trouble = BUSY;
    if (x->is_redirected && (status == 400 || status == 403 || status == 410))
        x->trouble = EXPIRED;
    x->asked_wait = asked_wait(call);
    Buf advice = {0};
    if (x->is_origin && call->client->advise)
        call->client->advise(call->client, call, &advice);
    int rc = FAIL(x->err,
                  is_missing  ? ENOENT
                  : is_denied ? EACCES
                              : EIO,
                  "the server %s (HTTP %ld)%s",
                  is_missing           ? "has no such file"
                  : is_denied          ? "refuses access"
                  : x->trouble == BUSY ? "is busy or failing"
                                       : "refuses the request",
                  status, buf_text(&advice));
    buf_free(&advice);
    return rc;
}

/* Gives 1 if the answer is a redirect. */
static int exchange(Exchange *x, const char *etag)
{
    Call *call = x->call;
    char detail[CURL_ERROR_SIZE] = "";
    const char *target = NULL;
    call->status = 0;
    call->complaint[0] = '\0';
    x->is_origin = url_same_origin(x->url, call->client->origin);
    x->silent_since = clock_steady();
    CURLcode code = perform(x, etag, detail);
    if (x->rc == 0 && code == CURLE_OK && !call->status)
        x->rc = hear(x);
    TRY(x->rc);
    if (code != CURLE_OK && (!call->status || is_success(call)))
        return explain_code(x, code, *detail ? detail : curl.easy_strerror(code));
    if (is_success(call) || (call->status == 416 && call->to))
        return 0;
    curl.easy_getinfo(call->connection, CURLINFO_REDIRECT_URL, &target);
    return target ? 1 : explain_status(x);
}

static int note_redirect(const Exchange *x, char **target)
{
    const char *given;
    curl.easy_getinfo(x->call->connection, CURLINFO_REDIRECT_URL, &given);
    if (url_adds_slash(x->url, given))
        return FAIL(x->err, EISDIR, "it is a folder");
    if (strncasecmp(x->url, "https:", strlen("https:")) == 0 &&
        strncasecmp(given, "https:", strlen("https:")) != 0)
        return FAIL(x->err, EIO,
                    "the server redirects from HTTPS to an address that is not secure");
    free(*target);
    return (*target = strdup(given)) ? 0 : FAIL_MEMORY(x->err);
}

/* Redirects are followed here, and not by libcurl, so that each host gets only what is meant for
 * it. An ETag is that of the last host, so it goes only where no redirect is expected. */
static int follow(Call *call, const char *etag, Exchange *x, Err *err)
{
    bool is_shortcut = call->shortcut;
    int rc;
    for (int hops = 0;; hops++) {
        *x = (Exchange){.call = call,
                        .url = call->shortcut ? call->shortcut : call->url,
                        .is_redirected = call->shortcut,
                        .err = err};
        if ((rc = exchange(x, hops ? NULL : etag)) <= 0)
            break;
        rc = hops < MOST_REDIRECTS
                 ? note_redirect(x, &call->shortcut)
                 : FAIL(err, EIO, "the server redirects more than %d times", MOST_REDIRECTS);
        if (rc < 0)
            break;
    }
    if (is_shortcut && (rc == -ENOENT || rc == -EACCES))
        x->trouble = EXPIRED;
    return rc;
}

static int sleep_for(Call *call, int64_t milliseconds, Err *err)
{
    enum { TICK = 20 };
    for (int64_t began = clock_steady(); clock_steady() < began + milliseconds;) {
        TRY(call->go_on(call, clock_steady() - began, err));
        usleep(TICK * 1000);
    }
    return 0;
}

static int get_with_retries(Call *call, Err *err)
{
    unsigned retries[TROUBLES] = {0}, tries = 0;
    int64_t waited = 0;
    for (const char *etag = call->etag;;) {
        Exchange x;
        uint64_t from = call->from;
        int rc = follow(call, etag, &x, err);
        bool has_progress = call->from >= from + PROGRESS;
        if (rc == 0 || x.trouble == HOPELESS || (call->to && call->from >= call->to))
            return x.trouble == HOPELESS ? rc : 0;
        if (has_progress) {
            memset(retries, 0, sizeof retries);
            waited = tries = 0;
        }
        tries++;
        int64_t wait = x.asked_wait                         ? x.asked_wait
                       : x.trouble == BUSY && !has_progress ? (int64_t)FIRST_WAIT << retries[BUSY]
                                                            : 0;
        bool too_long = (waited += wait) > WAITS_IN_ALL * call->client->patience;
        if (too_long && x.asked_wait)
            return FAIL_WITHIN(err, rc,
                               "try again later, as the server asks for a wait of %" PRId64 " s",
                               wait / 1000);
        if (too_long || retries[x.trouble]++ == most_retries[x.trouble])
            return tries > 1 ? FAIL_WITHIN(err, rc, "after %u tries", tries) : rc;
        if (call->shortcut || call->status == 412)
            etag = NULL;
        free(call->shortcut);
        call->shortcut = NULL;
        TRY(sleep_for(call, wait, err));
    }
}

int http_get(Call *call, Err *err)
{
    if (!(call->connection = client_take_connection(call->client)))
        return FAIL_MEMORY(err);
    int rc = get_with_retries(call, err);
    client_give_back(call->client, call->connection);
    call->connection = NULL;
    if (rc < 0 && rc != -ECANCELED) {
        free(call->shortcut);
        call->shortcut = NULL;
    }
    return rc < 0 && rc != -ESTALE ? FAIL_WITHIN(err, rc, "cannot read '%s'", call->what) : rc;
}
