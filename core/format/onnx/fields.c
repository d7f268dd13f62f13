#include "core/format/onnx/fields.h"

#include "core/base/text.h"
#include "core/format/onnx/data.h"
#include "core/model/symbols.h"

#include <inttypes.h>

typedef enum {
    KIND_REAL = 1,
    KIND_INTEGER,
    KIND_TEXT,
    KIND_REALS = 6,
    KIND_INTEGERS,
    KIND_TEXTS
} Kind;

/* The earliest files do not say which field holds the value. */
static int64_t kind_of(const Ox__Attr *attr)
{
    return attr->kind          ? attr->kind
           : attr->has_real    ? KIND_REAL
           : attr->has_integer ? KIND_INTEGER
           : attr->has_text    ? KIND_TEXT
           : attr->n_reals     ? KIND_REALS
           : attr->n_integers  ? KIND_INTEGERS
           : attr->n_texts     ? KIND_TEXTS
                               : 0;
}

Value onnx_attr_get(Arena *arena, const Ox__Attr *attr)
{
    Value list = {0};
    switch (attr->refers_to.len ? 0 : kind_of(attr)) {
    case KIND_REAL:
        return value_real(VALUE_FLOAT32, attr->real);
    case KIND_INTEGER:
        return value_int(VALUE_INT64, attr->integer);
    case KIND_TEXT:
        return value_str(VALUE_STRING, proto_str(attr->text));
    case KIND_REALS:
        list = value_list(arena, VALUE_LIST, VALUE_FLOAT32, attr->n_reals);
        for (size_t i = 0; i < list.list.n; i++)
            list.list.at[i] = value_real(VALUE_FLOAT32, attr->reals[i]);
        return list;
    case KIND_INTEGERS:
        list = value_list(arena, VALUE_LIST, VALUE_INT64, attr->n_integers);
        for (size_t i = 0; i < list.list.n; i++)
            list.list.at[i] = value_int(VALUE_INT64, attr->integers[i]);
        return list;
    case KIND_TEXTS:
        list = onnx_names(arena, attr->texts, attr->n_texts);
        list.type = VALUE_LIST;
        return list;
    default:
        return list;
    }
}

static void set_list(Arena *arena, Ox__Attr *attr, const Value *value)
{
    const Value *elements = value->list.at;
    size_t n = value->list.n;
    if (value->element == VALUE_FLOAT32) {
        attr->reals = NEW_ARRAY(arena, float, attr->n_reals = n);
        while (n--)
            attr->reals[n] = (float)elements[n].real;
    } else if (value->element == VALUE_INT64) {
        attr->integers = NEW_ARRAY(arena, int64_t, attr->n_integers = n);
        while (n--)
            attr->integers[n] = elements[n].integer;
    } else {
        attr->texts = NEW_ARRAY(arena, ProtobufCBinaryData, attr->n_texts = n);
        while (n--)
            attr->texts[n] = proto_bytes(elements[n].text);
    }
}

void onnx_attr_set(Arena *arena, Ox__Attr *attr, const Value *value)
{
    if (value->type == VALUE_LIST) {
        set_list(arena, attr, value);
    } else if (value->type == VALUE_FLOAT32) {
        attr->has_real = true;
        attr->real = (float)value->real;
    } else if (value->type == VALUE_INT64) {
        attr->has_integer = true;
        attr->integer = value->integer;
    } else {
        attr->has_text = true;
        attr->text = proto_bytes(value->text);
    }
}

Ox__TensorType *onnx_tensor_type(const Ox__Declaration *declaration)
{
    const Ox__Type *type = declaration->type;
    return !type ? NULL : type->dense ? type->dense : type->sparse;
}

Value onnx_shape_get(Arena *arena, const Ox__Shape *shape)
{
    Value value = value_shape(symbols_new(arena, shape->n_dims));
    value.form = FORM_SYMBOLIC;
    for (size_t i = 0; i < shape->n_dims; i++) {
        const Ox__Dimension *dim = shape->dims[i];
        symbols_set(value.shape, i, dim->size,
                    dim->has_name
                        ? (Symbol){DIMENSION_NAMED, proto_str(dim->name)}
                        : (Symbol){.kind = dim->has_size ? DIMENSION_NUMBER : DIMENSION_OPEN});
    }
    return value;
}

static const char *element_name(int64_t type)
{
    return type == ONNX_STRING ? "string" : dtype_name(onnx_dtype(type));
}

void onnx_print_type(Buf *out, const Ox__Type *type)
{
    const Ox__TensorType *tensor = !type ? NULL : type->dense ? type->dense : type->sparse;
    const Ox__Holder *holder = !type ? NULL : type->sequence ? type->sequence : type->maybe;
    if (tensor) {
        buf_printf(out, "%s%s", type->dense ? "" : "sparse ", element_name(tensor->element));
        if (tensor->shape) {
            Value shape = onnx_shape_get(out->arena, tensor->shape);
            buf_byte(out, ' ');
            value_print_inline(out, &shape);
        }
    } else if (holder || (type && type->map)) {
        if (holder)
            buf_puts(out, type->sequence ? "sequence(" : "optional(");
        else
            buf_printf(out, "map(%s, ", element_name(type->map->key));
        onnx_print_type(out, holder ? holder->held : type->map->held);
        buf_byte(out, ')');
    } else if (type && type->has_opaque) {
        buf_puts(out, "opaque");
    }
}

/* A dimension keeps what else is said of it, if the rank stays. */
void onnx_shape_set(Arena *arena, Ox__TensorType *type, const Value *value)
{
    Ox__Shape *shape = type->shape =
        type->shape ? type->shape : proto_new(arena, &ox__shape__descriptor);
    if (shape->n_dims != value->shape.rank)
        shape->dims = NEW_ARRAY(arena, Ox__Dimension *, shape->n_dims = value->shape.rank);
    for (size_t i = 0; i < shape->n_dims; i++) {
        Symbol symbol = value->form == FORM_SYMBOLIC ? symbols_get(value->shape, i) : (Symbol){0};
        Ox__Dimension *dim = shape->dims[i] =
            shape->dims[i] ? shape->dims[i] : proto_new(arena, &ox__dimension__descriptor);
        dim->has_size = symbol.kind == DIMENSION_NUMBER;
        dim->has_name = symbol.kind == DIMENSION_NAMED;
        dim->size = value->shape.dim[i];
        dim->name = proto_bytes(symbol.name);
    }
}

Value onnx_names(Arena *arena, const ProtobufCBinaryData *names, size_t n)
{
    Value list = value_list(arena, VALUE_NAMES, VALUE_STRING, n);
    while (n--)
        list.list.at[n] = value_str(VALUE_STRING, proto_str(names[n]));
    return list;
}

Value onnx_opsets(Arena *arena, Ox__Opset *const *opsets, size_t n)
{
    Buf lines = {.arena = arena};
    for (size_t i = 0; i < n; i++) {
        buf_puts(&lines, i ? "\n" : "");
        text_escape(&lines, opsets[i]->domain.len ? proto_str(opsets[i]->domain) : str("ai.onnx"));
        buf_printf(&lines, "\t%" PRId64, opsets[i]->version);
    }
    return n ? value_str(VALUE_TEXT, buf_view(&lines)) : (Value){.type = VALUE_NAMES};
}
