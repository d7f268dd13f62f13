#include "core/base/json.h"

#include "core/base/limit.h"
#include "core/base/text.h"

#include <limits.h>

int json_take(Str *text, Json **out, Err *err)
{
    *out = NULL;
    if (text->n >= INT_MAX)
        return FAIL(err, EFBIG, "JSON of %zu bytes is too large", text->n);
    struct json_tokener *parser = json_tokener_new_ex(4 * MOST_NESTING);
    if (!parser)
        return FAIL_MEMORY(err);
    *out = json_tokener_parse_ex(parser, text->at ? text->at : "", (int)text->n);
    enum json_tokener_error error = json_tokener_get_error(parser);
    size_t used = json_tokener_get_parse_end(parser);
    json_tokener_free(parser);
    if (error == json_tokener_continue)
        return FAIL(err, ENODATA, "the JSON stops short");
    if (error != json_tokener_success)
        return DAMAGED(err, "bad JSON at byte %zu: %s", used, json_tokener_error_desc(error));
    *text = str_from(*text, used);
    return 0;
}

/* 1 for the escape of a high surrogate, 2 for that of a low one, and 0 for any other text. */
static int surrogate_at(Str text, size_t i)
{
    if (i + 4 > text.n || !str_starts(str_from(text, i), "\\u") || (text.at[i + 2] | ' ') != 'd')
        return 0;
    return char_in(text.at[i + 3], "89abAB") ? 1 : text.at[i + 3] > '9' ? 2 : 0;
}

/* json-c's strict mode still takes single quotes around a key, NaN and Infinity, control
 * characters, and half of a surrogate pair. */
static bool has_plain_tokens(Str text)
{
    enum { ESCAPE = 6 };
    bool quoted = false;
    for (size_t i = 0; i < text.n; i++) {
        char c = text.at[i];
        int half = c == '\\' ? surrogate_at(text, i) : 0;
        if ((quoted ? (uint8_t)c < ' ' : strchr("'NI", c) != NULL) ||
            (half && (half != 1 || surrogate_at(text, i + ESCAPE) != 2)))
            return false;
        quoted ^= c == '"';
        i += half ? ESCAPE + 1 : c == '\\';
    }
    return true;
}

int json_check_strict(Str text, Err *err)
{
    struct json_tokener *parser = json_tokener_new_ex(4 * MOST_NESTING);
    if (!parser)
        return FAIL_MEMORY(err);
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT);
    json_object_put(json_tokener_parse_ex(parser, text.at, (int)MIN(text.n, (size_t)INT_MAX)));
    bool valid = json_tokener_get_error(parser) == json_tokener_success;
    json_tokener_free(parser);
    if (!valid || !utf8_valid(text) || !has_plain_tokens(text))
        return DAMAGED(err, "it is not JSON as its framework reads it, which allows no comments, "
                            "single quotes, trailing commas or bytes that are not UTF-8");
    return 0;
}

static void release(void *json)
{
    json_object_put(json);
}

Json *json_keep(Arena *arena, Json *json)
{
    arena_defer(arena, release, json);
    return json;
}

int json_parse(Arena *arena, Str text, Json **out, Err *err)
{
    Str rest = text_trim(text);
    int rc = json_take(&rest, out, err);
    if (rc == -ENODATA)
        return DAMAGED(err, "it ends at byte %zu, where more JSON was expected", text.n);
    TRY(rc);
    json_keep(arena, *out);
    return rest.n ? DAMAGED(err, "%zu bytes follow the JSON", rest.n) : 0;
}

Json *json_get(const Json *object, const char *key)
{
    return json_object_is_type(object, json_type_object) ? json_object_object_get(object, key)
                                                         : NULL;
}

size_t json_count(const Json *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

Json *json_at(const Json *array, size_t index)
{
    return index < json_count(array) ? json_object_array_get_idx(array, index) : NULL;
}

Str json_str(Json *string)
{
    if (!json_object_is_type(string, json_type_string))
        return str("");
    return (Str){json_object_get_string(string), (size_t)json_object_get_string_len(string)};
}

Json *json_made(Json *fresh)
{
    if (!fresh)
        arena_exhausted();
    return fresh;
}

Json *json_string(Str s)
{
    return json_made(json_object_new_string_len(s.n ? s.at : "", (int)s.n));
}

Json *json_int(int64_t value)
{
    return json_made(json_object_new_int64(value));
}

void json_set(Json *object, const char *key, Json *value)
{
    if (json_object_object_add(object, key, value) != 0)
        arena_exhausted();
}

void json_push(Json *array, Json *value)
{
    if (json_object_array_add(array, value) != 0)
        arena_exhausted();
}

void json_print(Buf *out, Json *json, bool indented)
{
    int flags = JSON_C_TO_STRING_NOSLASHESCAPE |
                (indented ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : 0);
    size_t n;
    const char *text = json_object_to_json_string_length(json, flags, &n);
    if (text)
        buf_add(out, text, n);
    else if (out->arena)
        arena_exhausted();
    else
        out->failed = true;
}

void json_quote(Buf *out, Str s)
{
    Buf escaped = {.arena = out->arena};
    if (!utf8_valid(s)) {
        text_escape(&escaped, s);
        s = buf_view(&escaped);
    }
    Json *string = json_object_new_string_len(s.n ? s.at : "", (int)s.n);
    if (!string && out->arena)
        arena_exhausted();
    out->failed |= !string || escaped.failed;
    json_print(out, string, false);
    json_object_put(string);
    buf_free(&escaped);
}
