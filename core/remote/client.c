#include "core/remote/client.h"

#include "core/base/text.h"
#include "core/remote/url.h"

#include <stdlib.h>

enum { USUAL_PATIENCE = 15000 };

const char *client_setting(Arena *arena, const char *names)
{
    Str rest = str(names);
    for (Str name; (name = text_token(&rest, " ")).n;) {
        const char *value = getenv(arena_str(arena, name).at);
        if (value && text_trim(str(value)).n)
            return arena_str(arena, text_trim(str(value))).at;
    }
    return NULL;
}

int client_endpoint(Arena *arena, const char *names, const char *usual, const char **out, Err *err)
{
    const char *given = client_setting(arena, names), *last_name = strrchr(names, ' ');
    Str url = str(given ? given : "");
    while (str_ends(url, "/"))
        url.n--;
    *out = given ? arena_str(arena, url).at : usual;
    if (given && (strncasecmp(given, "http", strlen("http")) != 0 || !url_same_origin(*out, *out)))
        return FAIL(err, ENOEXEC, "%s must be a URL that starts with https:// or http://",
                    last_name ? last_name + 1 : names);
    return 0;
}

int client_add_header(Arena *arena, Client *client, const char *start, const char *value, Err *err)
{
    if (strpbrk(value, "\r\n"))
        return FAIL(err, ENOEXEC,
                    "the token for this server has a line break in it; give it as one line");
    client->headers[client->headers[0] != NULL] = arena_printf(arena, "%s %s", start, value);
    return 0;
}

static void client_close(void *client)
{
    Client *c = client;
    while (c->idle_count)
        curl.easy_cleanup(c->idle[--c->idle_count]);
}

int client_init(Arena *arena, Client *client, Err *err)
{
    enum { DAY = 86400 };
    const char *timeout = client_setting(arena, "CKPTFS_TIMEOUT");
    char *rest = NULL;
    double seconds = timeout ? strtod(timeout, &rest) : USUAL_PATIENCE / 1000.0;
    if (!(seconds >= 0.1 && seconds <= DAY) || (rest && *rest))
        return FAIL(err, ENOEXEC, "CKPTFS_TIMEOUT must be a number of seconds from 0.1 to %d", DAY);
    TRY(curl_load(err));
    *client = (Client){.authorities =
                           client_setting(arena, "CURL_CA_BUNDLE SSL_CERT_FILE REQUESTS_CA_BUNDLE"),
                       .patience = (int64_t)(seconds * 1000),
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    arena_defer(arena, client_close, client);
    return 0;
}

CURL *client_take_connection(Client *client)
{
    pthread_mutex_lock(&client->lock);
    CURL *connection = client->idle_count ? client->idle[--client->idle_count] : NULL;
    pthread_mutex_unlock(&client->lock);
    return connection ? connection : curl.easy_init();
}

void client_give_back(Client *client, CURL *connection)
{
    curl.easy_reset(connection);
    pthread_mutex_lock(&client->lock);
    bool has_room = client->idle_count < MOST_CONNECTIONS;
    if (has_room)
        client->idle[client->idle_count++] = connection;
    pthread_mutex_unlock(&client->lock);
    if (!has_room)
        curl.easy_cleanup(connection);
}
