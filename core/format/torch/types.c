#include "core/format/torch/types.h"

#include "core/num/number.h"

#include <inttypes.h>

static const TorchType types[] = {
    {DT_UINT8, 0, "Byte", true},
    {DT_INT8, 1, "Char", true},
    {DT_INT16, 2, "Short", true},
    {DT_INT32, 3, "Int", true},
    {DT_INT64, 4, "Long", true},
    {DT_FLOAT16, 5, "Half", true},
    {DT_FLOAT32, 6, "Float", true},
    {DT_FLOAT64, 7, "Double", true},
    {DT_COMPLEX32, 8, "ComplexHalf", false},
    {DT_COMPLEX64, 9, "ComplexFloat", true},
    {DT_COMPLEX128, 10, "ComplexDouble", true},
    {DT_BOOL, 11, "Bool", true},
    {DT_QINT8, 12, "QInt8", true},
    {DT_QUINT8, 13, "QUInt8", true},
    {DT_QINT32, 14, "QInt32", true},
    {DT_BFLOAT16, 15, "BFloat16", true},
    {DT_QUINT4X2, 16, "QUInt4x2", true},
    {DT_QUINT2X4, 17, "QUInt2x4", true},
    {DT_BITS1X8, 18, "Bits1x8", false},
    {DT_BITS2X4, 19, "Bits2x4", false},
    {DT_BITS4X2, 20, "Bits4x2", false},
    {DT_BITS8, 21, "Bits8", false},
    {DT_BITS16, 22, "Bits16", false},
    {DT_E5M2, 23, "Float8_e5m2", false},
    {DT_E4M3FN, 24, "Float8_e4m3fn", false},
    {DT_E5M2FNUZ, 25, "Float8_e5m2fnuz", false},
    {DT_E4M3FNUZ, 26, "Float8_e4m3fnuz", false},
    {DT_UINT16, 27, "UInt16", false},
    {DT_UINT32, 28, "UInt32", false},
    {DT_UINT64, 29, "UInt64", false},
    {DT_E8M0FNU, 44, "Float8_e8m0fnu", false},
    {DT_E2M1FN_X2, 45, "Float4_e2m1fn_x2", false},
    {DT_NONE, -1, "", false},
};

const TorchType *torch_type(DType dtype)
{
    const TorchType *type = types;
    while (type->dtype && type->dtype != dtype)
        type++;
    return type;
}

const TorchType *torch_type_numbered(int scalar_type)
{
    const TorchType *type = types;
    while (type->dtype && type->scalar_type != scalar_type)
        type++;
    return type;
}

const TorchType *torch_type_of_storage(Str class_name)
{
    const TorchType *type = types;
    while (type->dtype && !(str_starts(class_name, type->storage) &&
                            str_is(str_from(class_name, strlen(type->storage)), "Storage")))
        type++;
    return type;
}

int torch_holds(const Tensor *old, DType dtype, Shape shape, Err *err)
{
    if (old && (old->flags & TENSOR_ARRAY))
        return dtypes[dtype].numpy
                   ? 0
                   : REFUSE(err, "it is a NumPy array, and NumPy has no %s", dtype_name(dtype));
    if (dtype_quantized(dtype))
        return REFUSE(err,
                      "ckptfs cannot give a new %s tensor the scale and zero point that it needs",
                      dtype_name(dtype));
    return torch_type(dtype)->dtype ? 0 : REFUSE(err, "torch has no %s", dtype_name(dtype));
}

void torch_note_quantizer(Model *model, Item *item, double scale, int64_t zero_point)
{
    char text[NUMBER_TEXT];
    model_note(model, item, "scale",
               arena_str(&model->arena, (Str){text, real_print(text, DT_FLOAT64, scale)}));
    model_note(model, item, "zero_point", str(arena_printf(&model->arena, "%" PRId64, zero_point)));
}

/* An optimizer's state_dict() is known by its two keys. */
void torch_note_optimizers(Model *model)
{
    for (const Item *folder = model->root; folder; folder = item_after(folder, model->root)) {
        Item *state = NULL;
        bool has_groups = false;
        EACH_CHILD (child, folder) {
            state = str_is(child->key, "state") ? child : state;
            has_groups |= str_is(child->key, "param_groups");
        }
        for (Item *item = state && has_groups ? state->first : NULL; item;
             item = item_after(item, state))
            if (item->kind == ITEM_TENSOR)
                model_note(model, item, "kind", str("optimizer"));
    }
}
