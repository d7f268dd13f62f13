/* Planning an ONNX model's files. */
#ifndef CKPTFS_ONNX_WRITE_H
#define CKPTFS_ONNX_WRITE_H

#include "core/format/onnx/external.h"

/* The part's `own`. */
typedef struct {
    OnnxFile file;
    OnnxGraphs graphs;
    DataFiles data;
} Onnx;

/* Format.rewrite. */
int onnx_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err);
/* Format.copy. A copy has its external data within it. */
int onnx_copy(const Part *part, const Draft *draft, Blob **out, Err *err);

#endif
