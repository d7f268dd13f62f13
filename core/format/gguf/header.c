#include "core/format/gguf/header.h"

#include "core/blob/reader.h"

#include <inttypes.h>

enum { TYPE_STRING = 8, TYPE_ARRAY = 9, LATEST_VERSION = 3 };

/* By the number of a value's type. */
static const DType value_dtypes[] = {DT_UINT8,  DT_INT8,    DT_UINT16, DT_INT16, DT_UINT32,
                                     DT_INT32,  DT_FLOAT32, DT_BOOL,   DT_NONE,  DT_NONE,
                                     DT_UINT64, DT_INT64,   DT_FLOAT64};

static const DType tensor_dtypes[] = {
    DT_FLOAT32,  DT_FLOAT16,      DT_Q4_0,    DT_Q4_1,         [6] = DT_Q5_0, DT_Q5_1,    DT_Q8_0,
    DT_Q8_1,     DT_Q2_K,         DT_Q3_K,    DT_Q4_K,         DT_Q5_K,       DT_Q6_K,    DT_Q8_K,
    DT_IQ2_XXS,  DT_IQ2_XS,       DT_IQ3_XXS, DT_IQ1_S,        DT_IQ4_NL,     DT_IQ3_S,   DT_IQ2_S,
    DT_IQ4_XS,   DT_INT8,         DT_INT16,   DT_INT32,        DT_INT64,      DT_FLOAT64, DT_IQ1_M,
    DT_BFLOAT16, [34] = DT_TQ1_0, DT_TQ2_0,   [39] = DT_MXFP4, DT_NVFP4,      DT_Q1_0,    DT_Q2_0,
};

DType ggml_dtype(uint32_t type)
{
    return type < COUNT(tensor_dtypes) ? tensor_dtypes[type] : DT_NONE;
}

int ggml_type(DType dtype)
{
    for (size_t type = 0; dtype && type < COUNT(tensor_dtypes); type++)
        if (tensor_dtypes[type] == dtype)
            return (int)type;
    return -1;
}

static uint64_t in_order(GgufStyle style, uint64_t number, size_t width)
{
    return style.big_endian ? __builtin_bswap64(number) >> (64 - 8 * width) : number;
}

/* Counts, lengths and dimensions all have this width. */
static size_t count_width(GgufStyle style)
{
    return style.version == 1 ? 4 : 8;
}

typedef struct {
    Arena *arena;
    GgufFile *file;
    Reader reader;
    uint64_t elements;
} Parser;

static int read_number(Parser *p, size_t width, uint64_t *out, const char *what, Err *err)
{
    TRY(reader_le(&p->reader, width, out, what, err));
    *out = in_order(p->file->style, *out, width);
    return 0;
}

/* Each thing that is counted takes at least a byte, so the file's size bounds the count. */
static int read_count(Parser *p, uint64_t *out, const char *what, Err *err)
{
    TRY(read_number(p, count_width(p->file->style), out, what, err));
    if (*out > reader_left(&p->reader))
        return reader_skip(&p->reader, *out, what, err);
    if (p->reader.pos + *out > LARGEST_HEADER)
        return FAIL(err, EFBIG, "its header is larger than the limit of %d bytes", LARGEST_HEADER);
    return 0;
}

static int read_string(Parser *p, Str *out, const char *what, Err *err)
{
    uint64_t length;
    TRY(read_count(p, &length, what, err));
    return reader_str(&p->reader, p->arena, length, out, what, err);
}

static int read_type(Parser *p, uint64_t *type, Err *err)
{
    TRY(read_number(p, 4, type, "a value's type", err));
    return *type < COUNT(value_dtypes) ? 0
                                       : DAMAGED(err, "it has the unknown type %" PRIu64, *type);
}

static int read_value(Parser *p, uint64_t type, int depth, Value *out, Err *err)
{
    uint64_t number, count;
    *out = value_of_dtype(value_dtypes[type]);
    if (type == TYPE_STRING)
        return read_string(p, &out->text, "a string", err);
    if (type != TYPE_ARRAY) {
        TRY(read_number(p, dtype_width(out->dtype), &number, "a number", err));
        value_load(out, out->dtype, &number);
        out->integer = out->type == VALUE_BOOL ? number != 0 : out->integer;
        return 0;
    }
    TRY(read_type(p, &type, err));
    TRY(read_count(p, &count, "an array", err));
    if ((p->elements += count) > MOST_ARRAY_ELEMENTS || depth == MOST_NESTING)
        return FAIL(err, EFBIG,
                    "its arrays go past the limit of %d elements, or of %d levels of nesting",
                    MOST_ARRAY_ELEMENTS, MOST_NESTING);
    *out = value_array_of(type == TYPE_ARRAY ? (Value){0} : value_of_dtype(value_dtypes[type]));
    out->list.at = NEW_ARRAY(p->arena, Value, out->list.n = count);
    for (size_t i = 0; i < count; i++)
        TRY(read_value(p, type, depth + 1, &out->list.at[i], err));
    return 0;
}

static int read_key(Parser *p, Err *err)
{
    GgufKey key;
    uint64_t type;
    TRY(read_string(p, &key.name, "a key", err));
    uint64_t start = p->reader.pos;
    int rc = read_type(p, &type, err);
    if (rc < 0 || (rc = read_value(p, type, 0, &key.value, err)) < 0)
        return FAIL_WITHIN(err, rc, "the key '%.*s'", STR_ARG(key.name));
    key.stored = (Span){p->reader.blob, start, p->reader.pos - start};
    PUSH(p->arena, &p->file->keys, key);
    return 0;
}

static int read_tensor(Parser *p, Err *err)
{
    GgufTensor tensor = {.file = p->file};
    uint64_t rank, type;
    TRY(read_string(p, &tensor.name, "a tensor's name", err));
    TRY(read_number(p, 4, &rank, "a tensor's rank", err));
    if (rank > MOST_DIMENSIONS)
        return FAIL(err, EFBIG, "'%.*s' has more than the limit of %d dimensions",
                    STR_ARG(tensor.name), MOST_DIMENSIONS);
    uint64_t *dim = NEW_ARRAY(p->arena, uint64_t, rank);
    for (size_t i = rank; i--;)
        TRY(read_number(p, count_width(p->file->style), &dim[i], "a tensor's shape", err));
    TRY(read_number(p, 4, &type, "a tensor's type", err));
    TRY(read_number(p, 8, &tensor.offset, "a tensor's offset", err));
    tensor.shape = (Shape){(int64_t *)dim, rank};
    tensor.type = (uint32_t)type;
    PUSH(p->arena, &p->file->tensors, tensor);
    return 0;
}

const Value *gguf_value(const GgufFile *file, const char *key)
{
    EACH (const GgufKey, each, file->keys)
        if (str_is(each->name, key))
            return &each->value;
    return NULL;
}

int64_t gguf_integer(const GgufFile *file, const char *key)
{
    const Value *value = gguf_value(file, key);
    return value && value->type == VALUE_INT64 ? value->integer : 0;
}

int gguf_find_alignment(GgufFile *file, Err *err)
{
    const Value *value = gguf_value(file, ALIGNMENT_KEY);
    file->alignment = !value                       ? USUAL_ALIGNMENT
                      : value->type == VALUE_INT64 ? (uint64_t)value->integer
                                                   : 0;
    if (__builtin_popcountll(file->alignment) == 1 && file->alignment <= LARGEST_ALIGNMENT)
        return 0;
    return DAMAGED(err, ALIGNMENT_KEY " is not a power of two, up to the limit of %d",
                   LARGEST_ALIGNMENT);
}

/* The magic is the same in both byte orders, so only the version tells them apart. */
int gguf_read_header(Arena *arena, GgufFile *file, Err *err)
{
    Parser p = {.arena = arena, .file = file};
    uint64_t start, tensors, keys;
    reader_start(&p.reader, &file->source->blob, 0);
    TRY(reader_le(&p.reader, 8, &start, "the magic and the version", err));
    if (memcmp(&start, GGUF_MAGIC, 4) != 0)
        return DAMAGED(err, "it does not start as a GGUF file does");
    file->style.big_endian = (start >> 32 & 0xffff) == 0;
    file->style.version = (uint32_t)in_order(file->style, start >> 32, 4);
    if (file->style.version < 1 || file->style.version > LATEST_VERSION)
        return DAMAGED(err, "it is of GGUF version %u, and ckptfs reads 1 to %d",
                       file->style.version, LATEST_VERSION);
    TRY(read_count(&p, &tensors, "the table of tensors", err));
    TRY(read_count(&p, &keys, "the keys", err));
    if (tensors + keys > MOST_ITEMS)
        return FAIL(err, EFBIG, "it has more than the limit of %d tensors and values", MOST_ITEMS);
    while (keys--)
        TRY(read_key(&p, err));
    while (tensors--)
        TRY(read_tensor(&p, err));
    file->end = p.reader.pos;
    return gguf_find_alignment(file, err);
}

static void put_number(Buf *out, GgufStyle style, uint64_t number, size_t width)
{
    buf_le(out, in_order(style, number, width), width);
}

static void put_string(Buf *out, GgufStyle style, Str text)
{
    put_number(out, style, text.n, count_width(style));
    buf_str(out, text);
}

static uint64_t type_number(DType dtype, bool is_array)
{
    uint64_t type = 0;
    while (value_dtypes[type] != dtype)
        type++;
    return is_array ? TYPE_ARRAY : type;
}

static void put_value(Buf *out, GgufStyle style, const Value *value)
{
    if (value->type == VALUE_STRING) {
        put_string(out, style, value->text);
    } else if (value->type == VALUE_LIST) {
        put_number(out, style, type_number(value->dtype, !value->element), 4);
        put_number(out, style, value->list.n, count_width(style));
        EACH (const Value, element, value->list)
            put_value(out, style, element);
    } else {
        uint64_t bits = value->type == VALUE_FLOAT32 ? load_le(&(float){(float)value->real}, 4)
                                                     : (uint64_t)value->integer;
        put_number(out, style, bits, dtype_width(value->dtype));
    }
}

int gguf_write_header(Buf *out, const GgufFile *file, Err *err)
{
    GgufStyle style = file->style;
    buf_puts(out, GGUF_MAGIC);
    put_number(out, style, style.version, 4);
    put_number(out, style, file->tensors.n, count_width(style));
    put_number(out, style, file->keys.n, count_width(style));
    EACH (const GgufKey, key, file->keys) {
        put_string(out, style, key->name);
        if (key->stored.blob) {
            buf_fill(out, 0, key->stored.len);
            TRY(blob_read(key->stored.blob, out->at + out->n - key->stored.len, key->stored.len,
                          key->stored.off, err));
        } else {
            put_number(out, style, type_number(key->value.dtype, key->value.type == VALUE_LIST), 4);
            put_value(out, style, &key->value);
        }
    }
    EACH (const GgufTensor, tensor, file->tensors) {
        put_string(out, style, tensor->name);
        put_number(out, style, tensor->shape.rank, 4);
        for (size_t i = tensor->shape.rank; i--;)
            put_number(out, style, (uint64_t)tensor->shape.dim[i], count_width(style));
        put_number(out, style, tensor->type, 4);
        put_number(out, style, tensor->offset, 8);
    }
    return 0;
}
