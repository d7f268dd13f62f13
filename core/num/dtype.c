#include "core/num/dtype.h"

#include "core/base/text.h"

const DTypeInfo dtypes[DT_COUNT] = {
    [DT_NONE] = {"unknown", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_BOOL] = {"bool", "bool_ boolean", "b1", 8, CLASS_BOOL, DT_NONE},
    [DT_INT8] = {"int8", "i8", "i1", 8, CLASS_SIGNED, DT_NONE},
    [DT_INT16] = {"int16", "i16 short", "i2", 16, CLASS_SIGNED, DT_NONE},
    [DT_INT32] = {"int32", "i32 int", "i4", 32, CLASS_SIGNED, DT_NONE},
    [DT_INT64] = {"int64", "i64 long", "i8", 64, CLASS_SIGNED, DT_NONE},
    [DT_UINT8] = {"uint8", "u8", "u1", 8, CLASS_UNSIGNED, DT_NONE},
    [DT_UINT16] = {"uint16", "u16", "u2", 16, CLASS_UNSIGNED, DT_NONE},
    [DT_UINT32] = {"uint32", "u32", "u4", 32, CLASS_UNSIGNED, DT_NONE},
    [DT_UINT64] = {"uint64", "u64", "u8", 64, CLASS_UNSIGNED, DT_NONE},
    [DT_FLOAT16] = {"float16", "fp16 f16 half", "f2", 16, CLASS_FLOAT, DT_NONE},
    [DT_BFLOAT16] = {"bfloat16", "bf16", NULL, 16, CLASS_FLOAT, DT_NONE},
    [DT_FLOAT32] = {"float32", "fp32 f32 float single", "f4", 32, CLASS_FLOAT, DT_NONE},
    [DT_FLOAT64] = {"float64", "fp64 f64 double", "f8", 64, CLASS_FLOAT, DT_NONE},
    [DT_E4M3FN] = {"float8_e4m3fn", "f8_e4m3 fp8_e4m3fn e4m3fn", NULL, 8, CLASS_FLOAT, DT_NONE},
    [DT_E4M3FNUZ] = {"float8_e4m3fnuz", "f8_e4m3fnuz e4m3fnuz", NULL, 8, CLASS_FLOAT, DT_NONE},
    [DT_E5M2] = {"float8_e5m2", "f8_e5m2 fp8_e5m2 e5m2", NULL, 8, CLASS_FLOAT, DT_NONE},
    [DT_E5M2FNUZ] = {"float8_e5m2fnuz", "f8_e5m2fnuz e5m2fnuz", NULL, 8, CLASS_FLOAT, DT_NONE},
    [DT_E8M0FNU] = {"float8_e8m0fnu", "f8_e8m0 e8m0fnu", NULL, 8, CLASS_FLOAT, DT_NONE},
    [DT_COMPLEX32] = {"complex32", "chalf", NULL, 32, CLASS_COMPLEX, DT_FLOAT16},
    [DT_COMPLEX64] = {"complex64", "c64 cfloat", "c8", 64, CLASS_COMPLEX, DT_FLOAT32},
    [DT_COMPLEX128] = {"complex128", "c128 cdouble", "c16", 128, CLASS_COMPLEX, DT_FLOAT64},
    [DT_QINT8] = {"qint8", "", NULL, 8, CLASS_SIGNED, DT_INT8},
    [DT_QUINT8] = {"quint8", "", NULL, 8, CLASS_UNSIGNED, DT_UINT8},
    [DT_QINT32] = {"qint32", "", NULL, 32, CLASS_SIGNED, DT_INT32},
    [DT_QUINT4X2] = {"quint4x2", "", NULL, 4, CLASS_PACKED, DT_NONE},
    [DT_QUINT2X4] = {"quint2x4", "", NULL, 2, CLASS_PACKED, DT_NONE},
    [DT_E2M1FN] = {"float4_e2m1fn", "f4", NULL, 4, CLASS_PACKED, DT_NONE},
    [DT_E2M1FN_X2] = {"float4_e2m1fn_x2", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_E2M3FN] = {"float6_e2m3fn", "f6_e2m3", NULL, 6, CLASS_PACKED, DT_NONE},
    [DT_E3M2FN] = {"float6_e3m2fn", "f6_e3m2", NULL, 6, CLASS_PACKED, DT_NONE},
    [DT_BITS8] = {"bits8", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_BITS16] = {"bits16", "", NULL, 16, CLASS_PACKED, DT_NONE},
    [DT_BITS1X8] = {"bits1x8", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_BITS2X4] = {"bits2x4", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_BITS4X2] = {"bits4x2", "", NULL, 8, CLASS_PACKED, DT_NONE},
};

DType dtype_named(Str name)
{
    for (DType d = DT_BOOL; d < DT_COUNT; d++)
        if (str_is(name, dtypes[d].name))
            return d;
    return DT_NONE;
}

DType dtype_from_numpy(Str code)
{
    for (DType d = DT_BOOL; d < DT_COUNT; d++)
        if (dtypes[d].numpy && str_is(code, dtypes[d].numpy))
            return d;
    return DT_NONE;
}

int dtype_parse(Str text, DType *out, Err *err)
{
    static const char *const modules[] = {"torch.", "paddle.", "numpy.", "np."};
    Str name = text = text_trim(text);
    for (size_t i = 0; i < COUNT(modules); i++)
        if (str_is_nocase((Str){name.at, MIN(name.n, strlen(modules[i]))}, modules[i]))
            name = str_from(name, strlen(modules[i]));
    for (*out = DT_BOOL; *out < DT_COUNT; ++*out) {
        Str rest = str(dtypes[*out].aliases);
        for (Str alias = str(dtypes[*out].name); alias.n; alias = text_token(&rest, " "))
            if (alias.n == name.n && strncasecmp(alias.at, name.at, name.n) == 0)
                return 0;
    }
    *out = DT_NONE;
    return REFUSE(err, "'%.*s' is not a dtype, such as float32, bfloat16 or int64", STR_ARG(text));
}
