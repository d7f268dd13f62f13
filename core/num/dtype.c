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
    [DT_INT4] = {"int4", "", NULL, 4, CLASS_PACKED, DT_NONE},
    [DT_UINT4] = {"uint4", "", NULL, 4, CLASS_PACKED, DT_NONE},
    [DT_INT2] = {"int2", "", NULL, 2, CLASS_PACKED, DT_NONE},
    [DT_UINT2] = {"uint2", "", NULL, 2, CLASS_PACKED, DT_NONE},
    [DT_E2M1] = {"float4_e2m1", "", NULL, 4, CLASS_PACKED, DT_NONE},
    [DT_E2M3] = {"float6_e2m3", "", NULL, 6, CLASS_PACKED, DT_NONE},
    [DT_E3M2] = {"float6_e3m2", "", NULL, 6, CLASS_PACKED, DT_NONE},
    [DT_Q4_0] = {"q4_0", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_Q4_1] = {"q4_1", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_Q5_0] = {"q5_0", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_Q5_1] = {"q5_1", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_Q8_0] = {"q8_0", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_Q2_K] = {"q2_k", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_Q3_K] = {"q3_k", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_Q4_K] = {"q4_k", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_Q5_K] = {"q5_k", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_Q6_K] = {"q6_k", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_IQ4_NL] = {"iq4_nl", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_IQ4_XS] = {"iq4_xs", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_TQ1_0] = {"tq1_0", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_TQ2_0] = {"tq2_0", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_MXFP4] = {"mxfp4", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_NVFP4] = {"nvfp4", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_Q1_0] = {"q1_0", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_Q2_0] = {"q2_0", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_Q8_1] = {"q8_1", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_Q8_K] = {"q8_k", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_IQ1_S] = {"iq1_s", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_IQ1_M] = {"iq1_m", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_IQ2_XXS] = {"iq2_xxs", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_IQ2_XS] = {"iq2_xs", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_IQ2_S] = {"iq2_s", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_IQ3_XXS] = {"iq3_xxs", "", NULL, 8, CLASS_PACKED, DT_NONE},
    [DT_IQ3_S] = {"iq3_s", "", NULL, 8, CLASS_PACKED, DT_NONE},
};

const Packing packings[DT_COUNT] = {
    [DT_INT4] = {2, 1, DT_INT8},          [DT_UINT4] = {2, 1, DT_UINT8},
    [DT_INT2] = {4, 1, DT_INT8},          [DT_UINT2] = {4, 1, DT_UINT8},
    [DT_E2M1] = {2, 1, DT_FLOAT32},       [DT_E2M3] = {4, 3, DT_FLOAT32},
    [DT_E3M2] = {4, 3, DT_FLOAT32},       [DT_Q4_0] = {32, 18, DT_FLOAT32},
    [DT_Q4_1] = {32, 20, DT_FLOAT32},     [DT_Q5_0] = {32, 22, DT_FLOAT32},
    [DT_Q5_1] = {32, 24, DT_FLOAT32},     [DT_Q8_0] = {32, 34, DT_FLOAT32},
    [DT_Q2_K] = {256, 84, DT_FLOAT32},    [DT_Q3_K] = {256, 110, DT_FLOAT32},
    [DT_Q4_K] = {256, 144, DT_FLOAT32},   [DT_Q5_K] = {256, 176, DT_FLOAT32},
    [DT_Q6_K] = {256, 210, DT_FLOAT32},   [DT_IQ4_NL] = {32, 18, DT_FLOAT32},
    [DT_IQ4_XS] = {256, 136, DT_FLOAT32}, [DT_TQ1_0] = {256, 54, DT_FLOAT32},
    [DT_TQ2_0] = {256, 66, DT_FLOAT32},   [DT_MXFP4] = {32, 17, DT_FLOAT32},
    [DT_NVFP4] = {64, 36, DT_FLOAT32},    [DT_Q1_0] = {128, 18, DT_FLOAT32},
    [DT_Q2_0] = {64, 18, DT_FLOAT32},     [DT_Q8_1] = {32, 36, DT_NONE},
    [DT_Q8_K] = {256, 292, DT_NONE},      [DT_IQ1_S] = {256, 50, DT_NONE},
    [DT_IQ1_M] = {256, 56, DT_NONE},      [DT_IQ2_XXS] = {256, 66, DT_NONE},
    [DT_IQ2_XS] = {256, 74, DT_NONE},     [DT_IQ2_S] = {256, 82, DT_NONE},
    [DT_IQ3_XXS] = {256, 98, DT_NONE},    [DT_IQ3_S] = {256, 110, DT_NONE},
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
