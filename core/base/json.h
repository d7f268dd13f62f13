/* JSON, through json-c, with objects that an arena owns. */
#ifndef CKPTFS_JSON_H
#define CKPTFS_JSON_H

#include "core/base/buf.h"

#include <json-c/json.h>

typedef struct json_object Json;

/* Parses the value that `*text` starts with and moves `*text` past it and the white space after
 * it. The caller owns the result, which is NULL for null. Text that stops short gives -ENODATA. */
int json_take(Str *text, Json **out, Err *err);
/* Parses a whole text into the arena. */
int json_parse(Arena *arena, Str text, Json **out, Err *err);
/* Fails with EBADMSG unless the text is JSON as its standard has it, in UTF-8. The two functions
 * above also take comments, single quotes and trailing commas, which frameworks do not. */
int json_check_strict(Str text, Err *err);
Json *json_keep(Arena *arena, Json *json);

/* These take anything, NULL too, and give nothing for a value of another type. */
Json *json_get(const Json *object, const char *key);
Json *json_at(const Json *array, size_t index);
size_t json_count(const Json *array);
Str json_str(Json *string);
/* Goes through an object's members, whose keys and values lh_entry_k() and lh_entry_v() give. */
#define EACH_MEMBER(at, object) \
    for (struct lh_entry * (at) = json_first_member(object); (at); (at) = lh_entry_next(at))
static inline struct lh_entry *json_first_member(const Json *object)
{
    return json_object_is_type(object, json_type_object)
               ? lh_table_head(json_object_get_object(object))
               : NULL;
}

/* Builders. They unwind like an arena, and the first two take over `value`. */
void json_set(Json *object, const char *key, Json *value);
void json_push(Json *array, Json *value);
Json *json_made(Json *fresh);
Json *json_string(Str s);
Json *json_int(int64_t value);

void json_print(Buf *out, Json *json, bool indented);
/* Appends `s` as a JSON string. Bytes that are not UTF-8 become the text \xNN. */
void json_quote(Buf *out, Str s);

#endif
