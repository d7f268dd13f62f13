/* torch's mobile flatbuffer, PTMF: a module, or parameters saved as one. mobile.c loads it, and
 * mobile_write.c builds a file of parameters anew. */
#ifndef CKPTFS_TORCH_MOBILE_H
#define CKPTFS_TORCH_MOBILE_H

#include "core/codec/flat.h"
#include "core/format/format.h"

#define SAVED_PARAMETERS "__torch__.SavedParameters"

/* The fields of each table. */
enum {
    MODULE_VERSION,
    MODULE_EXTRA_FILES,
    MODULE_METHODS,
    MODULE_STATE,
    MODULE_VALUES,
    MODULE_STORAGE_COUNT,
    MODULE_STORAGES,
    MODULE_TYPES,
    MODULE_SOURCES,
    MODULE_CONSTANTS,
    MODULE_OPERATOR_VERSION,
    MODULE_MOBILE_VALUES,
    MODULE_FIELDS
};
enum {
    TENSOR_STORAGE,
    TENSOR_TYPE,
    TENSOR_OFFSET,
    TENSOR_SIZES,
    TENSOR_STRIDES,
    TENSOR_GRAD,
    TENSOR_QUANTIZER
};
enum {
    QUANTIZER_SCHEME,
    QUANTIZER_SCALE,
    QUANTIZER_ZERO_POINT,
    QUANTIZER_SCALES,
    QUANTIZER_ZERO_POINTS,
    QUANTIZER_AXIS
};
enum { OBJECT_TYPE, OBJECT_STATE, OBJECT_ATTRS, OBJECT_FIELDS };
enum { TYPE_NAME, TYPE_KIND, TYPE_ATTR_NAMES, TYPE_FIELDS };
enum { DICT_KEYS, DICT_VALUES, DICT_TYPE, DICT_FIELDS };
enum { FUNCTION_NAME, FUNCTION_INSTRUCTIONS, FUNCTION_OPERATORS, FUNCTION_CONSTANTS };

/* A value is a table of a tag and what it tags. */
enum {
    TAG_NONE,
    TAG_INT,
    TAG_BOOL,
    TAG_DOUBLE,
    TAG_COMPLEX,
    TAG_TENSOR,
    TAG_STRING,
    TAG_LIST,
    TAG_TUPLE,
    TAG_DICT,
    TAG_OBJECT,
    TAG_INT_LIST,
    TAG_DOUBLE_LIST,
    TAG_BOOL_LIST,
    TAG_DEVICE,
    TAG_ENUM,
    TAG_FUNCTION
};
enum { KIND_WITH_ATTRS = 1 };

/* The part's `own`. A tensor's `own` is not NULL if it requires a gradient. */
typedef struct {
    uint32_t version, operator_version;
    bool rebuildable; /* it is plain parameters */
} Mobile;

int mobile_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err);

#endif
