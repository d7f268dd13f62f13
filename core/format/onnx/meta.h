/* What an ONNX model says of itself, as the values of meta/. */
#ifndef CKPTFS_ONNX_META_H
#define CKPTFS_ONNX_META_H

#include "core/format/onnx/wire.h"
#include "core/model/draft.h"

void onnx_meta_load(Model *model, Part *part, const Ox__Model *message);
/* Makes a message that was read from the same file say what the draft does. */
void onnx_meta_store(const Draft *draft, Ox__Model *message);

#endif
