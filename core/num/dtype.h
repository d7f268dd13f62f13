/* Element types and shapes, and how people spell them. */
#ifndef CKPTFS_DTYPE_H
#define CKPTFS_DTYPE_H

#include "core/base/buf.h"
#include "core/base/limit.h"

typedef enum {
    DT_NONE,
    DT_BOOL,
    DT_INT8,
    DT_INT16,
    DT_INT32,
    DT_INT64,
    DT_UINT8,
    DT_UINT16,
    DT_UINT32,
    DT_UINT64,
    DT_FLOAT16,
    DT_BFLOAT16,
    DT_FLOAT32,
    DT_FLOAT64,
    DT_E4M3FN,
    DT_E4M3FNUZ,
    DT_E5M2,
    DT_E5M2FNUZ,
    DT_E8M0FNU,
    DT_COMPLEX32,
    DT_COMPLEX64,
    DT_COMPLEX128,
    DT_QINT8,
    DT_QUINT8,
    DT_QINT32,
    DT_QUINT4X2,
    DT_QUINT2X4,
    DT_E2M1FN,
    DT_E2M1FN_X2,
    DT_E2M3FN,
    DT_E3M2FN,
    DT_BITS8,
    DT_BITS16,
    DT_BITS1X8,
    DT_BITS2X4,
    DT_BITS4X2,
    /* ONNX packs these across rows, low bits first, and fills up the last byte. */
    DT_INT4,
    DT_UINT4,
    DT_INT2,
    DT_UINT2,
    DT_E2M1,
    DT_E2M3,
    DT_E3M2,
    /* Each row of ggml's types is whole blocks, which hold scales and small integers. */
    DT_Q4_0,
    DT_Q4_1,
    DT_Q5_0,
    DT_Q5_1,
    DT_Q8_0,
    DT_Q2_K,
    DT_Q3_K,
    DT_Q4_K,
    DT_Q5_K,
    DT_Q6_K,
    DT_IQ4_NL,
    DT_IQ4_XS,
    DT_TQ1_0,
    DT_TQ2_0,
    DT_MXFP4,
    DT_NVFP4,
    DT_Q1_0,
    DT_Q2_0,
    DT_Q8_1,
    DT_Q8_K,
    DT_IQ1_S,
    DT_IQ1_M,
    DT_IQ2_XXS,
    DT_IQ2_XS,
    DT_IQ2_S,
    DT_IQ3_XXS,
    DT_IQ3_S,
    DT_COUNT
} DType;

/* CLASS_PACKED is every type whose elements are not numbers of whole bytes, one after another. */
typedef enum {
    CLASS_PACKED,
    CLASS_BOOL,
    CLASS_SIGNED,
    CLASS_UNSIGNED,
    CLASS_FLOAT,
    CLASS_COMPLEX
} DTypeClass;

typedef struct {
    const char *name;
    const char *aliases; /* separated by spaces */
    const char *numpy; /* NumPy's type code, without the byte order; NULL if it has no such type */
    unsigned bits;
    DTypeClass class;
    DType part; /* a complex type's halves, or a quantized type's integers */
} DTypeInfo;

extern const DTypeInfo dtypes[DT_COUNT];

/* How a packed type stores its elements: in groups of `elements`, each of which takes `bytes`. It
 * is all zeros for the types that are not packed, and for those whose bytes are only ever shown as
 * bytes. */
typedef struct {
    unsigned elements, bytes;
    DType values; /* what its elements unpack to, or DT_NONE if ckptfs has no formula for them */
} Packing;

enum { LARGEST_GROUP = 256 }; /* in elements */
extern const Packing packings[DT_COUNT];

static inline const char *dtype_name(DType dtype)
{
    return dtypes[dtype].name;
}
/* The bytes of one element; 1 for the types that take less. */
static inline size_t dtype_width(DType dtype)
{
    return (dtypes[dtype].bits + 7) / 8;
}
/* The type of the single numbers that an element is made of. */
static inline DType dtype_scalar(DType dtype)
{
    return dtypes[dtype].part ? dtypes[dtype].part : dtype;
}
static inline bool dtype_quantized(DType dtype)
{
    return dtype >= DT_QINT8 && dtype <= DT_QUINT2X4;
}

static inline bool dtype_has_blocks(DType dtype)
{
    return dtype >= DT_Q4_0;
}
/* The type in which a dtype's values are read and written. */
static inline DType dtype_unpacked(DType dtype)
{
    return packings[dtype].values ? packings[dtype].values : dtype;
}

/* The dtype with exactly this name, or DT_NONE. */
DType dtype_named(Str name);
/* The dtype with exactly this NumPy type code, or DT_NONE. */
DType dtype_from_numpy(Str code);
/* Parses a dtype as people type it: any alias in any case, with or without "torch." and the
 * like. */
int dtype_parse(Str text, DType *out, Err *err);

/* Borrows its dimensions. Only a program's declarations have negative ones. */
typedef struct {
    const int64_t *dim;
    size_t rank;
} Shape;

/* A dtype and a shape that owns its dimensions. */
typedef struct {
    DType dtype;
    size_t rank;
    int64_t dim[MOST_DIMENSIONS];
} Layout;

static inline Shape layout_shape(const Layout *layout)
{
    return (Shape){layout->dim, layout->rank};
}
Layout layout_of(DType dtype, Shape shape);

/* Float4 has two spellings of the same bytes: by elements, and by pairs along the last axis.
 * Switches a layout to its other spelling, or returns false if it has none. */
bool layout_respell(Layout *layout);

bool shape_eq(Shape a, Shape b);
/* Whether `shape` is one that `declared` allows. */
bool shape_fits(Shape shape, Shape declared);
Shape shape_copy(Arena *arena, Shape shape);
/* For a shape that shape_bytes() has accepted. */
uint64_t shape_count(Shape shape);
/* Fails for a negative dimension, a size past the limit, or one that is not whole bytes or blocks.
 */
int shape_bytes(Shape shape, DType dtype, uint64_t *bytes, Err *err);

void shape_print(Buf *out, Shape shape);
/* Sets the rank and dimensions of `out` from "64,3", "[64, 3]", "(64,3)" or "64x3". */
int shape_parse(Str text, Layout *out, Err *err);

/* "float32 [2,3]", for messages: layout_text(...).at lasts to the end of the statement. */
typedef struct {
    char at[160];
} LayoutText;
LayoutText layout_text(DType dtype, Shape shape);

#endif
