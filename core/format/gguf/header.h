/* The header of one GGUF file: its keys, and the table of its tensors. The data follows at the next
 * multiple of the alignment, and each tensor is padded to that too. */
#ifndef CKPTFS_GGUF_HEADER_H
#define CKPTFS_GGUF_HEADER_H

#include "core/format/extents.h"

#define GGUF_MAGIC "GGUF"
#define ALIGNMENT_KEY "general.alignment"
enum { USUAL_ALIGNMENT = 32, LARGEST_ALIGNMENT = 1 << 24 };

typedef struct {
    uint32_t version;
    bool big_endian;
} GgufStyle;

typedef struct {
    Str name;
    Value value;
    Span stored; /* its type and value in the file; it has no blob if `value` is to be encoded */
} GgufKey;

typedef struct {
    Str name;
    uint32_t type;   /* ggml's number */
    Shape shape;     /* in NumPy's order */
    uint64_t offset; /* in the data */
    Extent extent;
    const struct GgufFile *file;
} GgufTensor;

typedef struct GgufFile {
    Source *source;
    GgufStyle style;
    VEC(GgufKey) keys;
    VEC(GgufTensor) tensors;
    uint64_t end, alignment;
    Extents extents; /* of the tensors that are not cut short */
} GgufFile;

/* Reads the header of `file->source`, and fills in all of `file` but the extents. */
int gguf_read_header(Arena *arena, GgufFile *file, Err *err);
/* Appends the file's header, with no padding. */
int gguf_write_header(Buf *out, const GgufFile *file, Err *err);

/* NULL if the file has no such key. */
const Value *gguf_value(const GgufFile *file, const char *key);
/* 0 if the file has no such key, or its value is not an integer. */
int64_t gguf_integer(const GgufFile *file, const char *key);
/* Sets the file's alignment from its keys. */
int gguf_find_alignment(GgufFile *file, Err *err);

static inline uint64_t gguf_padded(const GgufFile *file, uint64_t size)
{
    return size + -size % file->alignment;
}

/* DT_NONE for a number that is unknown. */
DType ggml_dtype(uint32_t type);
/* -1 for a dtype that ggml lacks. */
int ggml_type(DType dtype);

#endif
