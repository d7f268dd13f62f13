#include "core/model/value.h"

#include "core/base/text.h"
#include "core/model/symbols.h"
#include "core/num/number.h"

#include <math.h>

Value value_list(Arena *arena, ValueType type, ValueType element, size_t n)
{
    return (Value){.type = type, .element = element, .list = {NEW_ARRAY(arena, Value, n), n}};
}

Value value_complex(Arena *arena, double real, double imaginary)
{
    char text[NUMBER_TEXT];
    size_t n = number_print(text, DT_COMPLEX128, (double[]){real, imaginary});
    return value_str(VALUE_TEXT, arena_str(arena, (Str){text, n}));
}

Value value_of_dtype(DType dtype)
{
    ValueType type = dtype == DT_NONE      ? VALUE_STRING
                     : dtype == DT_BOOL    ? VALUE_BOOL
                     : dtype == DT_FLOAT32 ? VALUE_FLOAT32
                     : dtype == DT_FLOAT64 ? VALUE_FLOAT64
                                           : VALUE_INT64;
    return (Value){.type = type, .dtype = dtype};
}

Value value_array_of(Value element)
{
    return (Value){
        .type = VALUE_LIST, .form = FORM_LINES, .element = element.type, .dtype = element.dtype};
}

void value_print_type(Buf *out, const Value *value)
{
    bool list = value->type == VALUE_LIST;
    buf_puts(out, value->dtype              ? dtype_name(value->dtype)
                  : list && !value->element ? "array"
                                            : "string");
    buf_puts(out, list ? "[]" : "");
}

int value_parse_type(Str text, Value *out, Err *err)
{
    Str name = text = text_trim(text);
    DType dtype = DT_NONE;
    bool before = str_starts(name, "[") && str_ends(name, "]"),
         list = before || str_ends(name, "[]");
    name = (Str){name.at + before, name.n - (list ? 2 : 0)};
    bool string = str_is_nocase(name, "string") || str_is_nocase(name, "str");
    if (!string && (dtype_parse(name, &dtype, err) < 0 ||
                    (dtype > DT_UINT64 && dtype != DT_FLOAT32 && dtype != DT_FLOAT64)))
        return REFUSE(
            err,
            "'%.*s' is not the type of a value, such as string, bool, uint32, float32 or string[]",
            STR_ARG(text));
    *out = list ? value_array_of(value_of_dtype(dtype)) : value_of_dtype(dtype);
    return 0;
}

bool value_types_eq(const Value *a, const Value *b)
{
    return a->type == b->type && a->dtype == b->dtype && a->element == b->element;
}

bool value_eq(const Value *a, const Value *b)
{
    if (a->type != b->type || a->dtype != b->dtype)
        return false;
    switch (a->type) {
    case VALUE_NULL:
        return true;
    case VALUE_FLOAT32:
    case VALUE_FLOAT64:
        return a->integer == b->integer || (isnan(a->real) && isnan(b->real));
    case VALUE_STRING:
    case VALUE_TEXT:
        return str_eq(a->text, b->text);
    case VALUE_SHAPE:
        return shape_eq(a->shape, b->shape) &&
               (a->form != FORM_SYMBOLIC || b->form != FORM_SYMBOLIC ||
                symbols_eq(a->shape, b->shape));
    case VALUE_LIST:
    case VALUE_NAMES:
        for (size_t i = 0; i < MIN(a->list.n, b->list.n); i++)
            if (!value_eq(&a->list.at[i], &b->list.at[i]))
                return false;
        return a->list.n == b->list.n;
    default:
        return a->integer == b->integer;
    }
}

void value_load(Value *value, DType dtype, const void *element)
{
    if (dtypes[dtype].class == CLASS_FLOAT)
        number_decode(dtype, element, &value->real, 1);
    else if (dtypes[dtype].class == CLASS_SIGNED)
        value->integer = load_le_signed(element, dtype_width(dtype));
    else
        value->integer = (int64_t)load_le(element, dtype_width(dtype));
}
