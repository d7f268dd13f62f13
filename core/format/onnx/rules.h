/* How edits must agree with an ONNX model's graphs. */
#ifndef CKPTFS_ONNX_RULES_H
#define CKPTFS_ONNX_RULES_H

#include "core/format/format.h"

extern const ProgramRules onnx_rules;

#endif
