/* torch's names and numbers for dtypes. */
#ifndef CKPTFS_TORCH_TYPES_H
#define CKPTFS_TORCH_TYPES_H

#include "core/model/model.h"

typedef struct {
    DType dtype;
    int scalar_type;
    const char *storage; /* its storage class, less "Storage" */
    bool typed;          /* Python has that class too, and otherwise saves untyped bytes */
} TorchType;

/* Every lookup gives a row whose dtype is DT_NONE if torch has no such type. */
const TorchType *torch_type(DType dtype);
const TorchType *torch_type_numbered(int scalar_type);
const TorchType *torch_type_of_storage(Str class_name);

/* Format.notes and Format.framework, for all of torch's formats. */
#define TORCH_NOTES "kind scale zero_point"
#define TORCH_FRAMEWORK "pt"

/* Format.holds, for the formats that have all of torch's dtypes. */
int torch_holds(const Tensor *old, DType dtype, Shape shape, Err *err);

/* Gives the tensors of each optimizer's state_dict() their kind. */
void torch_note_optimizers(Model *model);
void torch_note_quantizer(Model *model, Item *item, double scale, int64_t zero_point);

#endif
