#include "core/format/paddle/desc_attr.h"

/* By attribute type: the field that holds the value, and the type of each element. The field's
 * descriptor says whether it is a list, and where it lies. A Scalar carries its own type. */
static const struct {
    unsigned field;
    ValueType type;
    bool reference;
} forms[] = {
    {3, VALUE_INT32, false},    {4, VALUE_FLOAT32, false}, {5, VALUE_STRING, false},
    {6, VALUE_INT32, false},    {7, VALUE_FLOAT32, false}, {8, VALUE_STRING, false},
    {10, VALUE_BOOL, false},    {11, VALUE_BOOL, false},   {12, VALUE_INT32, true},
    {13, VALUE_INT64, false},   {14, VALUE_INT32, true},   {15, VALUE_INT64, false},
    {16, VALUE_FLOAT64, false}, {17, VALUE_STRING, true},  {18, VALUE_STRING, true},
    {19, VALUE_FLOAT64, false}, {20, VALUE_NULL, false},   {21, VALUE_NULL, false},
};

static const size_t sizes[] = {
    [VALUE_NULL] = sizeof(Pd__Scalar *),
    [VALUE_BOOL] = sizeof(protobuf_c_boolean),
    [VALUE_INT32] = 4,
    [VALUE_INT64] = 8,
    [VALUE_FLOAT32] = 4,
    [VALUE_FLOAT64] = 8,
    [VALUE_STRING] = sizeof(ProtobufCBinaryData),
};

enum { SCALAR_BOOL = 1, SCALAR_INT, SCALAR_REAL };

static Value get_scalar(Arena *arena, const Pd__Scalar *s, bool *writable)
{
    if (s && s->type == SCALAR_BOOL)
        return value_int(VALUE_BOOL, s->flag != 0);
    if (s && s->type == SCALAR_INT)
        return value_int(VALUE_INT64, s->i64);
    if (s && s->type == SCALAR_REAL)
        return value_real(VALUE_FLOAT64, s->f64);
    *writable = false;
    return s && s->c128 ? value_complex(arena, s->c128->real, s->c128->imaginary)
                        : (Value){.type = VALUE_NULL};
}

static Value get_one(Arena *arena, ValueType type, const void *at, bool *writable)
{
    switch (type) {
    case VALUE_NULL:
        return get_scalar(arena, *(Pd__Scalar *const *)at, writable);
    case VALUE_FLOAT32:
        return value_real(type, *(const float *)at);
    case VALUE_FLOAT64:
        return value_real(type, *(const double *)at);
    case VALUE_STRING:
        return value_str(type, arena_str(arena, proto_str(*(const ProtobufCBinaryData *)at)));
    default:
        return value_int(type, load_le_signed(at, sizes[type]));
    }
}

static const ProtobufCFieldDescriptor *field_of(const Pd__Attr *attr)
{
    return protobuf_c_message_descriptor_get_field(&pd__attr__descriptor, forms[attr->type].field);
}

Value desc_attr_get(Arena *arena, const Pd__Attr *attr, bool *writable)
{
    if (attr->type < 0 || (size_t)attr->type >= COUNT(forms)) {
        *writable = false;
        return value_str(VALUE_TEXT,
                         str(arena_printf(arena, "<attribute of type %d>", attr->type)));
    }
    const ProtobufCFieldDescriptor *field = field_of(attr);
    ValueType type = forms[attr->type].type;
    const char *at = (const char *)attr + field->offset;
    *writable = !forms[attr->type].reference;
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return get_one(arena, type, at, writable);
    Value list = value_list(arena, VALUE_LIST, type,
                            *(const size_t *)((const char *)attr + field->quantifier_offset));
    for (size_t i = 0; i < list.list.n; i++)
        list.list.at[i] = get_one(arena, type, *(char *const *)at + i * sizes[type], writable);
    *writable &= type != VALUE_NULL || list.list.n > 0;
    return list;
}

/* An op names a dtype by its code, or leaves it open with -1. */
const char *desc_attr_choices(const Pd__Attr *attr)
{
    Str name = proto_str(attr->name);
    bool names_dtype =
        str_is(name, "dtype") || str_is(name, "in_dtype") || str_is(name, "out_dtype");
    return attr->type == 0 && names_dtype ? "-1 0 1 2 3 4 5 6 20 21 22 23 24 32 33" : NULL;
}

static Pd__Scalar *new_scalar(Arena *arena, const Value *value)
{
    Pd__Scalar *s = proto_new(arena, &pd__scalar__descriptor);
    s->has_type = true;
    s->has_flag = value->type == VALUE_BOOL;
    s->has_i64 = value->type == VALUE_INT64;
    s->has_f64 = value->type == VALUE_FLOAT64;
    s->type = s->has_flag ? SCALAR_BOOL : s->has_i64 ? SCALAR_INT : SCALAR_REAL;
    s->flag = value->integer != 0;
    s->i64 = value->integer;
    s->f64 = value->real;
    return s;
}

static void set_one(Arena *arena, ValueType type, void *at, const Value *value)
{
    if (type == VALUE_NULL)
        *(Pd__Scalar **)at = new_scalar(arena, value);
    else if (type == VALUE_FLOAT32)
        *(float *)at = (float)value->real;
    else if (type == VALUE_FLOAT64)
        *(double *)at = value->real;
    else if (type == VALUE_STRING)
        *(ProtobufCBinaryData *)at = proto_bytes(value->text);
    else
        store_le(at, (uint64_t)value->integer, sizes[type]);
}

void desc_attr_set(Arena *arena, Pd__Attr *attr, const Value *value)
{
    const ProtobufCFieldDescriptor *field = field_of(attr);
    ValueType type = forms[attr->type].type;
    char *at = (char *)attr + field->offset, *quantifier = (char *)attr + field->quantifier_offset;
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        if (type != VALUE_NULL)
            *(protobuf_c_boolean *)quantifier = true;
        set_one(arena, type, at, value);
        return;
    }
    *(size_t *)quantifier = value->list.n;
    *(char **)at = arena_alloc(arena, value->list.n, sizes[type]);
    for (size_t i = 0; i < value->list.n; i++)
        set_one(arena, type, *(char **)at + i * sizes[type], &value->list.at[i]);
}
