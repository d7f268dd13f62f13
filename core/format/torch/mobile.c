#include "core/format/torch/mobile.h"

#include "core/format/torch/bytecode.h"
#include "core/format/torch/types.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    Flat flat;
    Model *model;
    Part *part;
    FlatVector values, storages, types;
    Storage **storage_at;
    uint64_t budget; /* values are shared, and must not multiply forever */
    int depth;
} Loader;

typedef struct {
    unsigned tag;
    uint64_t at;
} Tagged;

static void spend(Loader *l, uint64_t amount)
{
    if (amount > l->budget && l->flat.rc == 0)
        l->flat.rc = FAIL(
            l->flat.err, EFBIG,
            "its shared values expand to far more than the file holds, which is past the limit");
    l->budget -= MIN(amount, l->budget);
}

static Tagged value_at(Loader *l, uint64_t index)
{
    uint64_t value = flat_element(&l->flat, l->values, index);
    spend(l, 16);
    return (Tagged){(unsigned)flat_scalar(&l->flat, value, 0, 1), flat_table(&l->flat, value, 1)};
}

static Tagged value_in(Loader *l, FlatVector indexes, uint64_t i)
{
    return value_at(l, flat_read(&l->flat, indexes.at + 4 * i, 4));
}

static Str string_at(Loader *l, uint64_t at)
{
    Str text = flat_string(&l->flat, at);
    spend(l, text.n / 4);
    return text;
}

static Str string_of(Loader *l, uint64_t table, unsigned field)
{
    return string_at(l, flat_table(&l->flat, table, field));
}

static Value number_at(Flat *f, unsigned tag, uint64_t at)
{
    Value value = value_int(tag == TAG_INT    ? VALUE_INT64
                            : tag == TAG_BOOL ? VALUE_BOOL
                                              : VALUE_FLOAT64,
                            0);
    store_le(&value.integer, flat_read(f, at, tag == TAG_BOOL ? 1 : 8), 8);
    return value;
}

/* Returns false for a value that is, or holds, more than numbers and strings. */
static bool plain_value(Loader *l, Tagged v, int depth, Value *out)
{
    static const unsigned element_tags[] = {
        [TAG_INT_LIST] = TAG_INT, [TAG_DOUBLE_LIST] = TAG_DOUBLE, [TAG_BOOL_LIST] = TAG_BOOL};
    Flat *f = &l->flat;
    size_t width = v.tag == TAG_LIST || v.tag == TAG_TUPLE ? 4 : v.tag == TAG_BOOL_LIST ? 1 : 8;
    *out = (Value){.type = VALUE_NULL};
    if (v.tag >= TAG_INT && v.tag <= TAG_DOUBLE)
        *out = number_at(f, v.tag, v.at);
    else if (v.tag == TAG_COMPLEX)
        *out = value_complex(f->arena, number_at(f, TAG_DOUBLE, v.at).real,
                             number_at(f, TAG_DOUBLE, v.at + 8).real);
    else if (v.tag == TAG_STRING || v.tag == TAG_DEVICE || v.tag == TAG_ENUM ||
             v.tag == TAG_FUNCTION)
        *out = value_str(VALUE_STRING, string_of(l, v.at, 0));
    else if (v.tag == TAG_TENSOR || v.tag == TAG_DICT || v.tag == TAG_OBJECT || depth > 8)
        return false;
    if (width != 4 && (v.tag < TAG_INT_LIST || v.tag > TAG_BOOL_LIST))
        return true;
    FlatVector items = flat_vector(f, v.at, 0, width);
    spend(l, items.n);
    *out = value_list(f->arena, VALUE_LIST, VALUE_NULL, f->rc ? 0 : items.n);
    for (size_t i = 0; i < out->list.n; i++)
        if (width != 4)
            out->list.at[i] = number_at(f, element_tags[v.tag], items.at + width * i);
        else if (!plain_value(l, value_in(l, items, i), depth + 1, &out->list.at[i]))
            return false;
    return true;
}

static size_t read_ints(Flat *f, uint64_t table, unsigned field, int64_t ints[MOST_DIMENSIONS])
{
    FlatVector vector = flat_vector(f, table, field, 4);
    for (size_t i = 0; i < MIN(vector.n, (uint64_t)MOST_DIMENSIONS); i++)
        ints[i] = (int32_t)flat_read(f, vector.at + 4 * i, 4);
    return vector.n;
}

static int add_dense(Loader *l, Item *folder, Str key, uint64_t table, Err *err)
{
    Flat *f = &l->flat;
    int64_t dims[MOST_DIMENSIONS], strides[MOST_DIMENSIONS];
    uint64_t index = flat_scalar(f, table, TENSOR_STORAGE, 4);
    FlatVector data = flat_vector(f, flat_element(f, l->storages, index), 0, 1);
    Tensor spec = {.shape = {dims, read_ints(f, table, TENSOR_SIZES, dims)},
                   .strides = strides,
                   .flags = TENSOR_RIGID};
    spec.dtype = torch_type_numbered((int)flat_scalar(f, table, TENSOR_TYPE, 1))->dtype;
    spec.offset = flat_scalar(f, table, TENSOR_OFFSET, 4) * dtype_width(spec.dtype);
    spec.own = flat_scalar(f, table, TENSOR_GRAD, 1) ? l->part : NULL;
    bool agree = read_ints(f, table, TENSOR_STRIDES, strides) == spec.shape.rank;
    TRY(f->rc);
    if (!agree || !spec.dtype)
        return DAMAGED(err, "'%.*s' has an unknown dtype, or strides that do not match its shape",
                       STR_ARG(key));
    if (!l->storage_at[index])
        l->storage_at[index] = model_add_storage(
            l->model, l->part, blob_slice(f->arena, (Span){f->reader.blob, data.at, data.n}));
    spec.storage = l->storage_at[index];
    return model_add_tensor(
        l->model, &spec, &model_add_item(l->model, l->part, folder, ITEM_TENSOR, key)->tensor, err);
}

static int add_tensor(Loader *l, Item *folder, Str key, uint64_t table, Err *err)
{
    Flat *f = &l->flat;
    uint64_t quantizer = flat_table(f, table, TENSOR_QUANTIZER),
             scales = flat_table(f, quantizer, QUANTIZER_SCALES);
    if (scales) {
        folder = model_add_item(l->model, l->part, folder, ITEM_FOLDER, key);
        folder->flags = ITEM_PARTS;
        key = str("values");
        TRY(add_dense(l, folder, str("scales"), scales, err));
        TRY(add_dense(l, folder, str("zero_points"),
                      flat_table(f, quantizer, QUANTIZER_ZERO_POINTS), err));
        model_add_value(
            l->model, l->part, folder, str("axis"),
            value_int(VALUE_INT64, (int32_t)flat_scalar(f, quantizer, QUANTIZER_AXIS, 4)));
    }
    TRY(add_dense(l, folder, key, table, err));
    if (quantizer && !scales) {
        uint64_t scale = flat_field(f, quantizer, QUANTIZER_SCALE);
        torch_note_quantizer(l->model, folder->last,
                             scale ? number_at(f, TAG_DOUBLE, scale).real : 0,
                             (int32_t)flat_scalar(f, quantizer, QUANTIZER_ZERO_POINT, 4));
    }
    return 0;
}

static int add_value(Loader *l, Item *folder, Str key, Tagged v, Err *err);

static int add_entries(Loader *l, Item *folder, Tagged v, Err *err)
{
    Flat *f = &l->flat;
    FlatVector keys = flat_vector(f, v.at, DICT_KEYS, 4),
               values = v.tag == TAG_DICT ? flat_vector(f, v.at, DICT_VALUES, 4) : keys;
    for (uint64_t i = 0; i < MIN(keys.n, values.n); i++) {
        Buf shown = {.arena = f->arena};
        Value key;
        if (v.tag != TAG_DICT || !plain_value(l, value_in(l, keys, i), 0, &key))
            key = value_int(VALUE_INT64, (int64_t)i);
        if (key.type != VALUE_STRING)
            value_print_inline(&shown, &key);
        TRY(add_value(l, folder, key.type == VALUE_STRING ? key.text : buf_view(&shown),
                      value_in(l, values, i), err));
    }
    return f->rc;
}

/* A module's attributes get dotted names, as state_dict() gives them. */
static int add_object(Loader *l, Item *folder, Str name, uint64_t object, Err *err)
{
    Flat *f = &l->flat;
    uint64_t type = flat_element(f, l->types, flat_scalar(f, object, OBJECT_TYPE, 4));
    if (flat_scalar(f, type, TYPE_KIND, 1) != KIND_WITH_ATTRS) {
        folder = name.n ? model_add_item(l->model, l->part, folder, ITEM_FOLDER, name) : folder;
        return add_value(l, folder, str("state"),
                         value_at(l, flat_scalar(f, object, OBJECT_STATE, 4)), err);
    }
    FlatVector names = flat_vector(f, type, TYPE_ATTR_NAMES, 4),
               attrs = flat_vector(f, object, OBJECT_ATTRS, 4);
    for (uint64_t i = 0; i < attrs.n; i++) {
        Buf key = {.arena = f->arena};
        buf_str(&key, name);
        buf_puts(&key, name.n ? "." : "");
        buf_str(&key, string_at(l, flat_element(f, names, i)));
        spend(l, key.n / 16);
        TRY(add_value(l, folder, buf_view(&key), value_in(l, attrs, i), err));
    }
    return f->rc;
}

static int add_value(Loader *l, Item *folder, Str key, Tagged v, Err *err)
{
    Value value;
    bool plain = plain_value(l, v, 0, &value);
    TRY(l->flat.rc);
    if (plain) {
        model_add_value(l->model, l->part, folder, key, value);
        return 0;
    }
    if (v.tag == TAG_TENSOR)
        return add_tensor(l, folder, key, v.at, err);
    if (++l->depth > MOST_NESTING)
        return FAIL(err, EFBIG, "its values nest deeper than the limit of %d", MOST_NESTING);
    if (v.tag == TAG_OBJECT) {
        TRY(add_object(l, folder, key, v.at, err));
    } else {
        folder = model_add_item(l->model, l->part, folder, ITEM_FOLDER, key);
        folder->flags = v.tag == TAG_DICT ? 0 : ITEM_LIST;
        TRY(add_entries(l, folder, v, err));
    }
    l->depth--;
    return 0;
}

static int add_method(Loader *l, uint64_t function)
{
    enum { INSTRUCTION = 8, N_AT = 2, X_AT = 4 };
    Flat *f = &l->flat;
    MethodTables tables = {0};
    FlatVector operators = flat_vector(f, function, FUNCTION_OPERATORS, 4),
               constants = flat_vector(f, function, FUNCTION_CONSTANTS, 4);
    FlatVector instructions = flat_vector(f, function, FUNCTION_INSTRUCTIONS, INSTRUCTION);
    spend(l, 4 * (operators.n + instructions.n));
    for (uint64_t i = 0; i < operators.n && !f->rc; i++)
        bytecode_add_operator(l->model, &tables, string_of(l, flat_element(f, operators, i), 0),
                              string_of(l, flat_element(f, operators, i), 1));
    for (uint64_t i = 0; i < constants.n && !f->rc; i++) {
        Value value;
        bool plain = plain_value(l, value_in(l, constants, i), 0, &value);
        PUSH(f->arena, &tables.constants, plain ? value : value_str(VALUE_TEXT, str("<object>")));
    }
    Block *block = bytecode_add_method(l->model, string_of(l, function, FUNCTION_NAME));
    for (uint64_t at = instructions.at;
         at < instructions.at + INSTRUCTION * instructions.n && !f->rc; at += INSTRUCTION)
        bytecode_add_instruction(
            l->model, block, &tables, bytecode_opcode_name(l->model, (unsigned)flat_read(f, at, 1)),
            (int32_t)flat_read(f, at + X_AT, 4), (int64_t)flat_read(f, at + N_AT, 2));
    return f->rc;
}

/* Sources are named by dotted paths, where an archive has folders and files. */
static void add_source(Loader *l, uint64_t file)
{
    Str name = string_of(l, file, 0);
    char *path = arena_printf(&l->model->arena, "%.*s.py", STR_WHOLE(name));
    for (char *dot; (dot = strchr(path, '.')) != strrchr(path, '.');)
        *dot = '/';
    bytecode_add_source(l->model, str(path), string_of(l, file, 1));
}

/* A frozen module's weights are constants. The tensors that only the bytecode has get the numbers
 * that follow. */
static int load_module(Loader *l, uint64_t module, Err *err)
{
    Flat *f = &l->flat;
    Model *model = l->model;
    FlatVector constants = flat_vector(f, module, MODULE_CONSTANTS, 4),
               methods = flat_vector(f, module, MODULE_METHODS, 4),
               sources = flat_vector(f, module, MODULE_SOURCES, 4);
    uint64_t count = 0;
    TRY(add_value(l, model->root, str(""), value_at(l, flat_scalar(f, module, MODULE_STATE, 4)),
                  err));
    for (; count < constants.n; count++)
        TRY(add_value(l, model->root, str(arena_printf(f->arena, "CONSTANTS.c%" PRIu64, count)),
                      value_in(l, constants, count), err));
    for (uint64_t i = 0; i < l->values.n && !f->rc; i++) {
        Tagged v = value_at(l, i);
        uint64_t storage =
            v.tag == TAG_TENSOR ? flat_scalar(f, v.at, TENSOR_STORAGE, 4) : UINT64_MAX;
        if (storage < l->storages.n && !l->storage_at[storage])
            TRY(add_tensor(l, model->root,
                           str(arena_printf(f->arena, "CONSTANTS.c%" PRIu64, count++)), v.at, err));
    }
    bytecode_set_version(model, ((Mobile *)l->part->own)->version);
    for (uint64_t i = 0; i < methods.n; i++)
        TRY(add_method(l, value_in(l, methods, i).at));
    for (uint64_t i = 0; i < sources.n && !f->rc; i++)
        add_source(l, flat_element(f, sources, i));
    bytecode_finish(model);
    return f->rc;
}

static int load_parameters(Loader *l, Tagged dict, Mobile *mobile, Err *err)
{
    Item *root = l->model->root;
    TRY(add_entries(l, root, dict, err));
    mobile->rebuildable = true;
    EACH_CHILD (item, root)
        mobile->rebuildable &= item->kind == ITEM_TENSOR && !dtype_quantized(item->tensor->dtype);
    if (!mobile->rebuildable)
        return 0;
    root->flags |= ITEM_OPEN;
    EACH_CHILD (item, root) {
        item->flags |= ITEM_FREE;
        item->tensor->flags &= ~TENSOR_RIGID;
    }
    return 0;
}

/* A write to a storage must change nothing else, so the reader is told where they all lie. */
static int fence_storages(Flat *f, Err *err)
{
    FlatVector storages = flat_vector(f, flat_follow(f, 0), MODULE_STORAGES, 4);
    VEC(Range) data = {0};
    if (storages.n > MOST_ITEMS)
        return FAIL(err, EFBIG, "it has more than the limit of %d storages", MOST_ITEMS);
    for (uint64_t i = 0; i < storages.n; i++) {
        FlatVector bytes = flat_vector(f, flat_element(f, storages, i), 0, 1);
        if (bytes.n)
            PUSH(f->arena, &data, (Range){bytes.at, bytes.at + bytes.n});
    }
    if (data.n)
        qsort(data.at, data.n, sizeof(Range), range_compare);
    for (size_t i = 1; i < data.n; i++)
        if (data.at[i].start < data.at[i - 1].end)
            return DAMAGED(err, "two storages overlap at byte %" PRIu64, data.at[i].start);
    f->data = (Ranges){data.at, data.n, data.cap};
    for (uint64_t i = 0; i < storages.n; i++)
        flat_vector(f, flat_element(f, storages, i), 0, 1);
    return f->rc;
}

static int load(Model *model, Part *part, Err *err)
{
    enum { ALWAYS_ALLOWED = 1 << 20, MOST_ALLOWED = 1 << 27 };
    Loader l = {.flat = {.arena = &model->arena, .err = err}, .model = model, .part = part};
    Flat *f = &l.flat;
    Mobile *mobile = part->own = NEW(&model->arena, Mobile);
    reader_start(&f->reader, &part->source->blob, 0);
    l.budget = ALWAYS_ALLOWED + MIN(8 * part->source->blob.size, (uint64_t)MOST_ALLOWED);
    TRY(fence_storages(f, err));
    uint64_t module = flat_follow(f, 0);
    mobile->version = (uint32_t)flat_scalar(f, module, MODULE_VERSION, 4);
    mobile->operator_version = (uint32_t)flat_scalar(f, module, MODULE_OPERATOR_VERSION, 4);
    l.values = flat_vector(f, module, MODULE_VALUES, 4);
    l.storages = flat_vector(f, module, MODULE_STORAGES, 4);
    l.types = flat_vector(f, module, MODULE_TYPES, 4);
    l.storage_at = NEW_ARRAY(&model->arena, Storage *, l.storages.n);

    Tagged state = value_at(&l, flat_scalar(f, module, MODULE_STATE, 4));
    FlatVector attrs =
        state.tag == TAG_OBJECT ? flat_vector(f, state.at, OBJECT_ATTRS, 4) : (FlatVector){0};
    bool parameters =
        attrs.n == 1 && value_in(&l, attrs, 0).tag == TAG_DICT &&
        str_is(string_of(&l, flat_element(f, l.types, flat_scalar(f, state.at, OBJECT_TYPE, 4)),
                         TYPE_NAME),
               SAVED_PARAMETERS);
    TRY(f->rc);
    return parameters ? load_parameters(&l, value_in(&l, attrs, 0), mobile, err)
                      : load_module(&l, module, err);
}

static int probe(Probe *probe, Err *err)
{
    return probe->head.n >= 8 && memcmp(probe->head.at + 4, "PTMF", 4) == 0;
}

const Format format_torch_flatbuffer = {
    .name = "flatbuffer",
    .notes = TORCH_NOTES,
    .framework = TORCH_FRAMEWORK,
    .embeds = true,
    .ties = true,
    .probe = probe,
    .load = load,
    .holds = torch_holds,
    .rewrite = mobile_rewrite,
};
