/* An ONNX file as protobuf-c's messages, with its tensor data left on the disk.
 *
 * Reading walks the file and copies all of it but that data. Each field of data gives way to a
 * reference to a Run, and protobuf-c unpacks the copy. Writing does the reverse. */
#ifndef CKPTFS_ONNX_WIRE_H
#define CKPTFS_ONNX_WIRE_H

#include "core/blob/blob.h"
#include "core/codec/protobuf.h"

#include <onnx_model.pb-c.h>

/* The numbers of a tensor's fields of data. */
typedef enum {
    FLOAT_DATA = 4,
    INT32_DATA,
    STRING_DATA,
    INT64_DATA,
    RAW_DATA = 9,
    DOUBLE_DATA,
    UINT64_DATA
} DataField;

/* One field of data, or several in a row that each hold one number. */
typedef struct {
    Span stored;  /* with its tags and its length */
    Span payload; /* without them */
} Run;

typedef struct {
    Ox__Model *model;
    Str outline; /* what was unpacked */
    VEC(Run) runs;
    bool cut_short; /* the file ends within its graph */
} OnnxFile;

/* With `salvage`, a graph that is cut short is read as far as it is whole. */
int onnx_read(Arena *arena, Blob *blob, bool salvage, OnnxFile *out, Err *err);
int onnx_write(Arena *arena, const OnnxFile *file, Blob **out, Err *err);

/* How many runs a tensor has in one of its fields of data. */
size_t onnx_run_count(const Ox__Tensor *tensor, DataField field);
/* The payload of one run of a tensor's field. */
Span onnx_payload(const OnnxFile *file, const Ox__Tensor *tensor, DataField field, size_t index);
/* Drops all of a tensor's data, and then puts `payload`, unless it is NULL, in `field`. */
void onnx_set_payload(Arena *arena, OnnxFile *file, Ox__Tensor *tensor, DataField field,
                      Blob *payload);

enum { LONGEST_VARINT = 10 };
/* Returns the length of the varint, which is at most LONGEST_VARINT. */
size_t varint_put(uint8_t *to, uint64_t value);

#endif
