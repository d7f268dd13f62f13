#include "core/base/json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

JsonMember *json_members(const Json *object, bool end)
{
    return json_type(object) == JSON_OBJECT && object->n ? object->members + (end ? object->n : 0)
                                                         : NULL;
}

static JsonMember *find(const Json *object, const char *key)
{
    Str wanted = str(key);
    EACH_MEMBER (member, object)
        if (member->key->n == wanted.n && memcmp(member->key->text, key, wanted.n) == 0)
            return member;
    return NULL;
}

Json *json_get(const Json *object, const char *key)
{
    const JsonMember *member = find(object, key);
    return member ? member->value : NULL;
}

Map json_index(Arena *arena, const Json *object)
{
    Map index = {0};
    EACH_MEMBER (member, object)
        *map_slot(arena, &index, json_str(member->key)) = member->value;
    return index;
}

size_t json_count(const Json *array)
{
    return json_type(array) == JSON_ARRAY ? array->n : 0;
}

Json *json_at(const Json *array, size_t index)
{
    return index < json_count(array) ? array->items[index] : NULL;
}

Str json_str(const Json *string)
{
    return json_type(string) == JSON_STRING ? (Str){string->text, string->n} : str("");
}

double json_double(const Json *number)
{
    JsonType type = json_type(number);
    return type == JSON_INTEGER || type == JSON_REAL ? strtod(number->text, NULL)
                                                     : number == json_bool(true);
}

int64_t json_int64(const Json *number)
{
    if (json_type(number) == JSON_INTEGER)
        return strtoll(number->text, NULL, 10);
    double real = json_double(number);
    return real >= 0x1p63 ? INT64_MAX : real > -0x1p63 ? (int64_t)real : INT64_MIN;
}

uint64_t json_uint64(const Json *number)
{
    int64_t value = json_int64(number);
    return value == INT64_MAX && number->type == JSON_INTEGER ? strtoull(number->text, NULL, 10)
                                                              : (uint64_t)MAX(value, 0);
}

bool json_is_true(const Json *number)
{
    return json_double(number) != 0;
}

Json *json_scalar(Arena *arena, JsonType type, Str text)
{
    Json *json = json_new(arena, type);
    json->n = (uint32_t)text.n;
    json->text = arena_str(arena, text).at;
    return json;
}

Json *json_string(Arena *arena, Str s)
{
    return json_scalar(arena, JSON_STRING, s);
}

Json *json_int(Arena *arena, int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    return json_scalar(arena, JSON_INTEGER, str(text));
}

Json *json_bool(bool value)
{
    static Json both[] = {{.type = JSON_BOOL, .n = 5, .text = "false"},
                          {.type = JSON_BOOL, .n = 4, .text = "true"}};
    return &both[value];
}

Json *json_new(Arena *arena, JsonType type)
{
    Json *json = NEW(arena, Json);
    json->type = type;
    return json;
}

Json *json_copy(Arena *arena, Json *json)
{
    if (json_type(json) < JSON_ARRAY)
        return json;
    Json *copy = json_new(arena, json->type);
    for (size_t i = 0; i < json_count(json); i++)
        json_push(arena, copy, json_copy(arena, json->items[i]));
    EACH_MEMBER (member, json)
        json_add(arena, copy, json_str(member->key), json_copy(arena, member->value));
    return copy;
}

/* Makes room in an array or an object for one more thing of this size. */
static void make_room(Arena *arena, Json *json, size_t size)
{
    size_t cap = 1;
    if (json->has_room && (json->n & (json->n - 1)))
        return;
    while (cap <= json->n)
        cap *= 2;
    void *larger = arena_alloc(arena, cap, size);
    json->items = json->n ? memcpy(larger, (void *)json->items, json->n * size) : larger;
    json->has_room = true;
}

void json_push(Arena *arena, Json *array, Json *value)
{
    if (json_type(array) != JSON_ARRAY)
        return;
    make_room(arena, array, sizeof(Json *));
    array->items[array->n++] = value;
}

void json_put(Json *array, size_t index, Json *value)
{
    if (index < json_count(array))
        array->items[index] = value;
}

void json_add(Arena *arena, Json *object, Str key, Json *value)
{
    if (json_type(object) != JSON_OBJECT)
        return;
    make_room(arena, object, sizeof(JsonMember));
    object->members[object->n++] = (JsonMember){json_string(arena, key), value};
}

void json_set(Arena *arena, Json *object, const char *key, Json *value)
{
    JsonMember *member = find(object, key);
    if (member)
        member->value = value;
    else
        json_add(arena, object, str(key), value);
}

void json_remove(Json *object, const char *key)
{
    JsonMember *member = find(object, key);
    if (member)
        memmove(member, member + 1,
                (size_t)(object->members + --object->n - member) * sizeof *member);
}
