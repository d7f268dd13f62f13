#include "core/format/paddle/pir_attr.h"

#include "core/num/number.h"

#include <math.h>

static const struct {
    const char *tag;
    ValueType type;
} scalars[] = {
    {"0.a_bool", VALUE_BOOL},     {"0.a_i32", VALUE_INT32},         {"0.a_i64", VALUE_INT64},
    {"0.a_index", VALUE_INT64},   {"0.a_f32", VALUE_FLOAT32},       {"0.a_f64", VALUE_FLOAT64},
    {"0.a_str", VALUE_STRING},    {"0.a_tensorname", VALUE_STRING}, {"1.a_dtype", VALUE_STRING},
    {"1.a_layout", VALUE_STRING},
};

static Value get_scalar(Arena *arena, ValueType type, Json *attr)
{
    Json *data = json_get(attr, "D");
    Str special = json_str(json_get(attr, "VD"));
    double real = str_is(special, "INF")    ? INFINITY
                  : str_is(special, "-INF") ? -INFINITY
                  : special.n               ? NAN
                                            : json_double(data);
    if (type == VALUE_STRING)
        return value_str(type, arena_str(arena, json_str(data)));
    if (type == VALUE_FLOAT32 || type == VALUE_FLOAT64)
        return value_real(type, type == VALUE_FLOAT32 ? (float)real : real);
    return value_int(type, json_int64(data));
}

static Value get(Arena *arena, Json *attr, bool *writable)
{
    Str tag = json_str(json_get(attr, "#"));
    Json *data = json_get(attr, "D");
    for (size_t i = 0; i < COUNT(scalars); i++)
        if (str_is(tag, scalars[i].tag))
            return get_scalar(arena, scalars[i].type, attr);
    bool ints = str_is(tag, "1.a_intarray");
    if (ints || str_is(tag, "0.a_array")) {
        Value list =
            value_list(arena, VALUE_LIST, ints ? VALUE_INT64 : VALUE_NULL, json_count(data));
        for (size_t i = 0; i < list.list.n; i++)
            list.list.at[i] = ints ? value_int(VALUE_INT64, json_int64(json_at(data, i)))
                                   : get(arena, json_at(data, i), writable);
        *writable &= ints || list.list.n > 0;
        return list;
    }
    *writable = false;
    if (str_is(tag, "0.a_c64") || str_is(tag, "0.a_c128"))
        return value_complex(arena, json_double(json_at(data, 0)), json_double(json_at(data, 1)));
    Buf text = {.arena = arena};
    json_print(&text, data, false);
    return value_str(VALUE_TEXT, buf_view(&text));
}

Value pir_attr_get(Arena *arena, Json *attr, bool *writable)
{
    *writable = true;
    return get(arena, attr, writable);
}

const char *pir_attr_choices(Json *attr)
{
    Str tag = json_str(json_get(attr, "#"));
    if (str_is(tag, "0.a_array") && json_count(json_get(attr, "D")))
        return pir_attr_choices(json_at(json_get(attr, "D"), 0));
    if (str_is(tag, "1.a_layout"))
        return "NCHW NHWC NCDHW NDHWC AnyLayout Undefined(AnyLayout) SPARSE_COO "
               "SPARSE_CSR PSTRING_UNION STRIDED";
    if (str_is(tag, "1.a_dtype"))
        return "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 "
               "float64 complex64 complex128 float8_e4m3fn Undefined(ALL_DTYPE)";
    return NULL;
}

Json *pir_ints(Arena *arena, Shape ints)
{
    Json *array = json_new(arena, JSON_ARRAY);
    for (size_t i = 0; i < ints.rank; i++)
        json_push(arena, array, json_int(arena, ints.dim[i]));
    return array;
}

Json *pir_tagged(Arena *arena, const char *tag)
{
    Json *object = json_new(arena, JSON_OBJECT);
    json_set(arena, object, "#", json_string(arena, str(tag)));
    return object;
}

static Json *new_list(Arena *arena, Json *attr, const Value *value)
{
    Json *old = json_get(attr, "D"), *array = json_new(arena, JSON_ARRAY);
    for (size_t i = 0; i < value->list.n; i++) {
        Json *element = NULL;
        if (value->element == VALUE_INT64) {
            element = json_int(arena, value->list.at[i].integer);
        } else {
            element = json_copy(arena, json_at(old, MIN(i, json_count(old) - 1)));
            pir_attr_set(arena, element, &value->list.at[i]);
        }
        json_push(arena, array, element);
    }
    return array;
}

static void set_real(Arena *arena, Json *attr, double real)
{
    char text[NUMBER_TEXT + 2];
    json_remove(attr, isfinite(real) ? "VD" : "D");
    if (!isfinite(real)) {
        json_set(arena, attr, "VD",
                 json_string(arena, str(isnan(real) ? "NAN"
                                        : real > 0  ? "INF"
                                                    : "-INF")));
        return;
    }
    size_t n = real_print(text, DT_FLOAT64, real);
    if (!strpbrk(text, ".e"))
        memcpy(text + n, ".0", 3);
    json_set(arena, attr, "D", json_scalar(arena, JSON_REAL, str(text)));
}

void pir_attr_set(Arena *arena, Json *attr, const Value *value)
{
    if (value->type == VALUE_FLOAT32 || value->type == VALUE_FLOAT64)
        set_real(arena, attr, value->real);
    else if (value->type == VALUE_LIST)
        json_set(arena, attr, "D", new_list(arena, attr, value));
    else if (value->type == VALUE_STRING)
        json_set(arena, attr, "D", json_string(arena, value->text));
    else
        json_set(arena, attr, "D",
                 value->type == VALUE_BOOL ? json_bool(value->integer != 0)
                                           : json_int(arena, value->integer));
}
