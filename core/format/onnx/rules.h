/* How edits must agree with an ONNX model's graphs. */
#ifndef CKPTFS_ONNX_RULES_H
#define CKPTFS_ONNX_RULES_H

#include "core/format/format.h"

extern const ProgramRules onnx_rules;
/* The key of the folder that holds a subgraph's tensors. The folder's `own` is the Block. The `own`
 * of an attribute's tensor is the Op. */
Str onnx_block_key(Arena *arena, size_t index);

#endif
