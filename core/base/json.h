/* JSON as a tree in an arena. json_read.c parses it, and json_print.c prints it. */
#ifndef CKPTFS_JSON_H
#define CKPTFS_JSON_H

#include "core/base/buf.h"
#include "core/base/map.h"

typedef enum {
    JSON_NULL,
    JSON_BOOL,
    JSON_INTEGER,
    JSON_REAL,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT
} JsonType;

typedef struct Json Json;

typedef struct {
    Json *key, *value;
} JsonMember;

/* Null is NULL. Only an array or an object is ever changed, so one string or number can stand in
 * many places. A number keeps the text that it was read from. */
struct Json {
    uint8_t type;
    bool has_room;    /* for more items, up to the next power of two */
    bool had_repeats; /* its text had a key twice; as in Python, the last value counts */
    uint32_t n;       /* bytes, items or members */
    union {
        const char *text; /* ends in NUL */
        Json **items;
        JsonMember *members;
    };
};

/* Parses a whole text. It also takes what Python writes and what people type: NaN and Infinity,
 * single quotes, comments, trailing commas, and True or NULL. Bad text fails with EBADMSG. */
int json_parse(Arena *arena, Str text, Json **out, Err *err);
/* Like json_parse(), but fails with ENODATA if more text could still complete the JSON. */
int json_parse_partial(Arena *arena, Str text, Json **out, Err *err);
/* Parses an object that may be too large to hold. A member lasts only while it is visited, and a
 * key that is repeated is visited again. */
typedef int (*JsonVisitor)(void *context, JsonMember member, Err *err);
int json_visit(Arena *arena, Str text, JsonVisitor visit, void *context, Err *err);
/* Fails with EBADMSG unless the text is JSON as its standard has it, in UTF-8. */
int json_check_strict(Arena *arena, Str text, Err *err);

/* The accessors below take any value, NULL too, and give nothing for one of another type. */
static inline JsonType json_type(const Json *json)
{
    return json ? json->type : JSON_NULL;
}
/* Searches the members one by one. For a large object, use json_index(). */
Json *json_get(const Json *object, const char *key);
Map json_index(Arena *arena, const Json *object);
Json *json_at(const Json *array, size_t index);
size_t json_count(const Json *array);
Str json_str(const Json *string);

/* The conversions below take any number or bool, and give the nearest value of their C type. */
int64_t json_int64(const Json *number);
uint64_t json_uint64(const Json *number);
double json_double(const Json *number);
bool json_is_true(const Json *number);

#define EACH_MEMBER(member, object)                               \
    for (JsonMember * (member) = json_members(object, false),     \
                      *member##_end = json_members(object, true); \
         (member) != member##_end; (member)++)
JsonMember *json_members(const Json *object, bool end);

/* The constructors below copy the text that they are given. */
Json *json_scalar(Arena *arena, JsonType type, Str text);
Json *json_string(Arena *arena, Str s);
Json *json_int(Arena *arena, int64_t value);
Json *json_bool(bool value);
/* An empty array or object. */
Json *json_new(Arena *arena, JsonType type);
Json *json_copy(Arena *arena, Json *json);

/* The functions below change an array or an object, and do nothing to a value of another type. */
void json_push(Arena *arena, Json *array, Json *value);
/* Replaces an item that is there. */
void json_put(Json *array, size_t index, Json *value);
void json_set(Arena *arena, Json *object, const char *key, Json *value);
/* Like json_set(), for a key that is known to be new. */
void json_add(Arena *arena, Json *object, Str key, Json *value);
void json_remove(Json *object, const char *key);

/* Appends the JSON, either indented as by Python's json.dump(indent=2) or with no spaces. */
void json_print(Buf *out, const Json *json, bool indented);
/* Appends `s` as a JSON string. Bytes that are not UTF-8 become the text \xNN. */
void json_quote(Buf *out, Str s);

#endif
