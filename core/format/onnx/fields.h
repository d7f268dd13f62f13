/* Converting ONNX's attributes and declared types to and from the values that program/ shows. */
#ifndef CKPTFS_ONNX_FIELDS_H
#define CKPTFS_ONNX_FIELDS_H

#include "core/format/onnx/wire.h"
#include "core/model/value.h"

/* VALUE_NULL unless the attribute is a number, a string or a list of those. */
Value onnx_attr_get(Arena *arena, const Ox__Attr *attr);
void onnx_attr_set(Arena *arena, Ox__Attr *attr, const Value *value);

/* NULL unless the declaration is of a tensor. */
Ox__TensorType *onnx_tensor_type(const Ox__Declaration *declaration);
/* Appends "float32 [2,N]", "sequence(int64)" and the like, or nothing if `type` holds no type. The
 * buffer must have an arena. */
void onnx_print_type(Buf *out, const Ox__Type *type);
/* Gives a shape with symbols. */
Value onnx_shape_get(Arena *arena, const Ox__Shape *shape);
/* If the value has no symbols, every dimension becomes a number. */
void onnx_shape_set(Arena *arena, Ox__TensorType *type, const Value *value);

/* A list of names, which it borrows. */
Value onnx_names(Arena *arena, const ProtobufCBinaryData *names, size_t n);
/* A line for each operator set: its domain, a tab and its version. */
Value onnx_opsets(Arena *arena, Ox__Opset *const *opsets, size_t n);

#endif
