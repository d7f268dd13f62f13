#include "core/pickle/values.h"

#include "core/num/number.h"
#include "core/pickle/numpy.h"
#include "core/pickle/opcodes.h"

#include <inttypes.h>

enum { DEEPEST_LIST = 8, LONGEST_SHOWN = 4096 };

int pickle_spend(ValueReader *reader, uint64_t amount, Err *err)
{
    if (amount > reader->budget)
        return FAIL(err, EFBIG,
                    "its shared objects expand to far more paths than the pickle has objects, "
                    "which is past the limit");
    reader->budget -= amount;
    return 0;
}

/* Negates in place if need be, then peels off digits by long division. */
static void print_big_integer(Buf *out, Str bytes)
{
    uint8_t *limbs = arena_copy(out->arena, bytes.at, bytes.n);
    char *digits = arena_alloc(out->arena, 3 * bytes.n + 2, 1), *first = digits + 3 * bytes.n + 1;
    bool negative = bytes.n && limbs[bytes.n - 1] >> 7;
    for (size_t i = 0, carry = 1; negative && i < bytes.n; i++, carry >>= 8) {
        carry += (uint8_t)~limbs[i];
        limbs[i] = (uint8_t)carry;
    }
    for (unsigned left = 1; left;) {
        unsigned remainder = left = 0;
        for (size_t i = bytes.n; i--; remainder %= 10) {
            remainder = remainder << 8 | limbs[i];
            left |= limbs[i] = (uint8_t)(remainder / 10);
        }
        *--first = (char)('0' + remainder);
    }
    buf_printf(out, "%s%s", negative ? "-" : "", first);
}

static int show_data(ValueReader *r, Pk *node, Buf *out, Err *err)
{
    Str bytes;
    if (node->kind == PK_BIGINT && node->opcode == OP_LONG) {
        buf_add(out, node->text, node->data.len);
        return 0;
    }
    if (node->data.len > (node->kind == PK_BIGINT ? 64 : LONGEST_SHOWN)) {
        buf_printf(out, "<%" PRIu64 " bytes>", node->data.len);
        return 0;
    }
    TRY(pk_load(r->pickle, node, &bytes, err));
    if (node->kind == PK_BIGINT)
        print_big_integer(out, bytes);
    for (size_t i = 0; node->kind != PK_BIGINT && i < bytes.n; i++)
        buf_printf(out, "%02x", (uint8_t)bytes.at[i]);
    return 0;
}

static Value from_scalar(ValueReader *r, DType dtype, const char *element)
{
    char text[NUMBER_TEXT];
    long double number = number_exact(dtype_scalar(dtype), element);
    DTypeClass class = dtypes[dtype].class;
    if (class == CLASS_FLOAT)
        return value_real(dtype == DT_FLOAT64 ? VALUE_FLOAT64 : VALUE_FLOAT32, (double)number);
    if (class != CLASS_COMPLEX && number <= (long double)INT64_MAX)
        return value_int(class == CLASS_BOOL ? VALUE_BOOL : VALUE_INT64, (int64_t)number);
    r->writable = false;
    return value_str(VALUE_TEXT,
                     arena_str(r->arena, (Str){text, number_print(text, dtype, element)}));
}

static int convert(ValueReader *r, Pk *node, int depth, Value *out, Err *err);

static int convert_items(ValueReader *r, const Pk *node, int depth, Value *out, Err *err)
{
    VEC(Value) items = {0};
    for (size_t i = 0; i < node->items.n; i++) {
        Value item;
        int rc = convert(r, node->items.at[i], depth + 1, &item, err);
        if (rc <= 0)
            return rc;
        PUSH(r->arena, &items, item);
    }
    *out = (Value){.type = VALUE_LIST,
                   .form = node->kind == PK_TUPLE ? FORM_TUPLE : FORM_PLAIN,
                   .list = {items.at, items.n}};
    return 1;
}

/* A call with nothing but plain arguments shows as it would be written: torch.device("cpu"). */
static int show_call(ValueReader *r, const Pk *node, int depth, Buf *out, Err *err)
{
    Value args;
    bool mapping =
        pk_calls(node, "collections.OrderedDict") || pk_calls(node, "collections.defaultdict");
    if (node->state || node->contents || node->callee->kind != PK_GLOBAL || mapping)
        return 0;
    int rc = convert_items(r, node->args, depth, &args, err);
    if (rc <= 0)
        return rc;
    buf_printf(out, "%.*s.%.*s(", STR_WHOLE(node->callee->module), STR_WHOLE(node->callee->name));
    for (size_t i = 0; i < args.list.n; i++) {
        buf_puts(out, i ? ", " : "");
        value_print_inline(out, &args.list.at[i]);
    }
    buf_byte(out, ')');
    return 1;
}

static int convert(ValueReader *r, Pk *node, int depth, Value *out, Err *err)
{
    Buf shown = {.arena = r->arena};
    bool has_data = node->kind >= PK_BIGINT && node->kind <= PK_BYTEARRAY;
    TRY(pickle_spend(
        r, 1 + (has_data && node->shared ? MIN(node->data.len, (uint64_t)LARGEST_VALUE) / 64 : 0),
        err));
    if (depth > DEEPEST_LIST)
        return 0;
    if (has_data && r->value)
        r->holder[node->id] = r->value;
    if (pk_is_string(node) && node->data.len <= LARGEST_VALUE) {
        Str text;
        TRY(pk_load(r->pickle, node, &text, err));
        *out = value_str(VALUE_STRING, arena_str(r->arena, text));
        return 1;
    }
    DType dtype;
    char element[16];
    int rc = numpy_scalar(r->pickle, node, &dtype, element, err);
    if (rc > 0) {
        *out = from_scalar(r, dtype, element);
        out->form = FORM_NUMPY;
    }
    if (rc != 0)
        return rc;
    switch (node->kind) {
    case PK_NONE:
        *out = (Value){.type = VALUE_NULL};
        return 1;
    case PK_BOOL:
    case PK_INT:
        *out = value_int(node->kind == PK_BOOL ? VALUE_BOOL : VALUE_INT64, node->integer);
        return 1;
    case PK_FLOAT:
        *out = value_real(VALUE_FLOAT64, node->real);
        return 1;
    case PK_SET:
    case PK_FROZENSET:
        r->writable = false;
        return convert_items(r, node, depth, out, err);
    case PK_TUPLE:
    case PK_LIST:
        return convert_items(r, node, depth, out, err);
    case PK_DICT:
    case PK_PERSID:
        return 0;
    case PK_GLOBAL:
        buf_printf(&shown, "%.*s.%.*s", STR_WHOLE(node->module), STR_WHOLE(node->name));
        break;
    case PK_CALL:
        if (numpy_array(node, &(NumpyArray){0}) ||
            (rc = show_call(r, node, depth, &shown, err)) <= 0)
            return rc;
        break;
    default:
        TRY(show_data(r, node, &shown, err));
    }
    r->writable = false;
    *out = value_str(VALUE_TEXT, buf_view(&shown));
    return 1;
}

int pickle_to_value(ValueReader *reader, Pk *node, Value *out, Err *err)
{
    reader->writable = true;
    return convert(reader, node, 0, out, err);
}

int pickle_from_value(Pickle *pickle, const Value *value, const Pk *like, Pk **out, Err *err)
{
    DType dtype;
    char element[16];
    bool real = value->type == VALUE_FLOAT32 || value->type == VALUE_FLOAT64;
    int scalar = numpy_scalar(pickle, like, &dtype, element, err);
    TRY(scalar);
    if (scalar && !number_encode(dtype, real ? value->real : (long double)value->integer, element))
        return REFUSE(err, "the value does not fit NumPy's %s, which it is stored as",
                      dtype_name(dtype));
    if (scalar) {
        *out = numpy_new_scalar(pickle, like, element);
    } else if (value->type == VALUE_LIST) {
        size_t like_count = pk_count(like);
        *out = pk_new(pickle, pk_is_kind(like, PK_TUPLE) || (!like && value->form == FORM_TUPLE)
                                  ? PK_TUPLE
                                  : PK_LIST);
        for (size_t i = 0; i < value->list.n; i++) {
            Pk *item;
            TRY(pickle_from_value(pickle, &value->list.at[i], pk_at(like, MIN(i, like_count - 1)),
                                  &item, err));
            PUSH(pickle->arena, &(*out)->items, item);
        }
    } else if (value->type == VALUE_STRING || value->type == VALUE_TEXT) {
        *out = pk_string(pickle, pk_is_kind(like, PK_STR8) ? PK_STR8 : PK_STR, value->text);
    } else if (real) {
        *out = pk_new(pickle, PK_FLOAT);
        (*out)->real = value->real;
    } else {
        *out = value->type == VALUE_NULL   ? pk_new(pickle, PK_NONE)
               : value->type == VALUE_BOOL ? pk_bool(pickle, value->integer)
                                           : pk_int(pickle, value->integer);
    }
    return 0;
}
