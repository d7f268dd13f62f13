/* The small values of meta/ and program/, and their form as text files. */
#ifndef CKPTFS_VALUE_H
#define CKPTFS_VALUE_H

#include "core/num/dtype.h"

typedef enum {
    VALUE_NULL,
    VALUE_BOOL,
    VALUE_INT32,
    VALUE_INT64,
    VALUE_FLOAT32,
    VALUE_FLOAT64,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_SHAPE,
    VALUE_DTYPE, /* in `integer` */
    VALUE_NAMES, /* a list of strings, written one a line */
    VALUE_TEXT,  /* something that is only shown: its lines, without the last newline */
} ValueType;

/* What Python makes of a value, or how its file is laid out, where its type does not tell. The form
 * is no part of the value. */
typedef enum {
    FORM_PLAIN,
    FORM_TUPLE,
    FORM_NUMPY,
    FORM_LINES,   /* a list whose file has an element a line */
    FORM_SYMBOLIC /* a shape whose dimensions may have names; see symbols.h */
} ValueForm;

typedef struct Value {
    uint8_t type;
    uint8_t form;
    uint8_t element; /* the type of all of a list's elements, or VALUE_NULL if they may differ */
    uint8_t dtype;   /* of a number or a list's numbers, if the format stores one; else DT_NONE */
    union {
        int64_t integer;
        double real;
        Str text;
        Shape shape;
        struct {
            struct Value *at;
            size_t n;
        } list;
    };
} Value;

static inline Value value_int(ValueType type, int64_t integer)
{
    return (Value){.type = type, .integer = integer};
}
static inline Value value_real(ValueType type, double real)
{
    return (Value){.type = type, .real = real};
}
static inline Value value_str(ValueType type, Str text)
{
    return (Value){.type = type, .text = text};
}
static inline Value value_shape(Shape shape)
{
    return (Value){.type = VALUE_SHAPE, .shape = shape};
}

/* A VALUE_LIST or VALUE_NAMES of `n` elements, for the caller to fill. */
Value value_list(Arena *arena, ValueType type, ValueType element, size_t n);
Value value_complex(Arena *arena, double real, double imaginary);
bool value_eq(const Value *a, const Value *b);

/* Gives a zero of the dtype, which must be bool, an integer, float32 or float64. DT_NONE gives an
 * empty string. */
Value value_of_dtype(DType dtype);
/* Sets a value's number from an element of a tensor. */
void value_load(Value *value, DType dtype, const void *element);
/* An empty list for values of the type of `element`. Its file has one element on each line. */
Value value_array_of(Value element);
/* Appends a value's type as user.dtype spells it: "uint32", "string", "float32[]". */
void value_print_type(Buf *out, const Value *value);
/* Reads a type as user.dtype spells it, and gives an empty value of that type. */
int value_parse_type(Str text, Value *out, Err *err);
bool value_types_eq(const Value *a, const Value *b);

/* Appends the content of the value's file. */
void value_print(Buf *out, const Value *value);
/* Appends the value on one line: as JSON, with NaN and Infinity. */
void value_print_inline(Buf *out, const Value *value);
/* Reads a file's content as a value of the same type as `like`. Fails with ENODATA if more text
 * could still complete it, else with EINVAL. */
int value_parse(Arena *arena, const Value *like, Str text, Value *out, Err *err);

#endif
