/* Making and asking about the nodes of a pickle. */
#include "core/base/limit.h"
#include "core/pickle/opcodes.h"
#include "core/pickle/pickle.h"

Pk *pk_new(Pickle *pickle, PkKind kind)
{
    Pk *node = NEW(pickle->arena, Pk);
    node->kind = kind;
    node->id = (uint32_t)pickle->nodes.n;
    PUSH(pickle->arena, &pickle->nodes, node);
    return node;
}

Pk *pk_int(Pickle *pickle, int64_t value)
{
    Pk *node = pk_new(pickle, PK_INT);
    node->integer = value;
    return node;
}

Pk *pk_bool(Pickle *pickle, bool value)
{
    Pk *node = pk_new(pickle, PK_BOOL);
    node->integer = value;
    return node;
}

Pk *pk_data(Pickle *pickle, PkKind kind, Span data)
{
    Pk *node = pk_new(pickle, kind);
    node->data = data;
    return node;
}

Pk *pk_string(Pickle *pickle, PkKind kind, Str text)
{
    Pk *node = pk_data(pickle, kind, blob_whole(blob_memory(pickle->arena, text)));
    node->text = text.n ? text.at : "";
    return node;
}

Pk *pk_str(Pickle *pickle, const char *text)
{
    return pk_string(pickle, PK_STR, str(text));
}

Pk *pk_global(Pickle *pickle, const char *module, const char *name)
{
    Pk *node = pk_new(pickle, PK_GLOBAL);
    node->module =
        str(pickle->protocol < 3 && strcmp(module, "builtins") == 0 ? "__builtin__" : module);
    node->name = str(name);
    return node;
}

Pk *pk_sequence(Pickle *pickle, PkKind kind, Pk *const *items, size_t n)
{
    Pk *node = pk_new(pickle, kind);
    if (n)
        node->items =
            (PkVec){memcpy(NEW_ARRAY(pickle->arena, Pk *, n), items, n * sizeof(Pk *)), n, n};
    return node;
}

Pk *pk_ints(Pickle *pickle, const int64_t *values, size_t n)
{
    Pk *tuple = pk_new(pickle, PK_TUPLE);
    for (size_t i = 0; i < n; i++)
        PUSH(pickle->arena, &tuple->items, pk_int(pickle, values[i]));
    return tuple;
}

Pk *pk_call(Pickle *pickle, Pk *callee, Pk *args)
{
    Pk *node = pk_new(pickle, PK_CALL);
    node->opcode = OP_REDUCE;
    node->callee = callee;
    node->args = args;
    return node;
}

Pk *pk_clone(Pickle *pickle, const Pk *sequence)
{
    return pk_sequence(pickle, sequence->kind, sequence->items.at, sequence->items.n);
}

void pk_become(Pk *node, const Pk *other)
{
    Pk old = *node;
    *node = *other;
    node->id = old.id;
    node->marks = old.marks;
    node->shared = old.shared;
}

Pk *pk_entries(Pickle *pickle, Pk *mapping)
{
    if (mapping->kind == PK_CALL && !mapping->contents)
        mapping->contents = pk_new(pickle, PK_DICT);
    return mapping->kind == PK_CALL ? mapping->contents : mapping;
}

void pk_put(Pickle *pickle, Pk *dict, Pk *key, Pk *value)
{
    PUSH(pickle->arena, &dict->items, key);
    PUSH(pickle->arena, &dict->items, value);
}

void pk_compact(Pk *container)
{
    size_t kept = 0, step = container->kind == PK_DICT ? 2 : 1;
    for (size_t i = 0; i < container->items.n; i += step) {
        if (!container->items.at[i])
            continue;
        for (size_t k = 0; k < step; k++)
            container->items.at[kept++] = container->items.at[i + k];
    }
    container->items.n = kept;
}

PkVec pk_children(const Pk *node, Pk *space[4])
{
    if (node->kind != PK_CALL)
        return node->kind >= PK_TUPLE ? node->items : (PkVec){0};
    space[0] = node->callee;
    space[1] = node->args;
    space[2] = node->contents;
    space[3] = node->state;
    return (PkVec){space, 4, 4};
}

size_t pk_count(const Pk *node)
{
    return pk_is_kind(node, PK_TUPLE) || pk_is_kind(node, PK_LIST) ? node->items.n : 0;
}

Pk *pk_at(const Pk *node, size_t index)
{
    return index < pk_count(node) ? node->items.at[index] : NULL;
}

Pk *pk_arg(const Pk *call, size_t index)
{
    return pk_is_kind(call, PK_CALL) ? pk_at(call->args, index) : NULL;
}

Str pk_text(const Pk *node)
{
    return pk_is_string(node) && node->text ? (Str){node->text, node->data.len} : str("");
}

bool pk_is(const Pk *node, const char *text)
{
    return pk_is_string(node) && node->text && str_is(pk_text(node), text);
}

bool pk_names(const Pk *node, const char *global)
{
    if (!pk_is_kind(node, PK_GLOBAL))
        return false;
    const char *dot = strrchr(global, '.');
    Str wanted = {global, (size_t)(dot - global)}, module = node->module;
    if (!str_is(node->name, dot + 1))
        return false;
    if (str_starts(module, "numpy._core") && str_starts(wanted, "numpy.core"))
        return str_eq(str_from(module, strlen("numpy._")), str_from(wanted, strlen("numpy.")));
    return str_eq(str_is(module, "__builtin__") ? str("builtins") : module, wanted);
}

bool pk_calls(const Pk *node, const char *global)
{
    return pk_is_kind(node, PK_CALL) && pk_names(node->callee, global);
}

PkVec pk_pairs(const Pk *mapping)
{
    if (pk_is_kind(mapping, PK_CALL))
        mapping = mapping->contents;
    return pk_is_kind(mapping, PK_DICT) ? mapping->items : (PkVec){0};
}

Pk *pk_get(const Pk *mapping, const char *key)
{
    PkVec pairs = pk_pairs(mapping);
    for (size_t i = pairs.n; i; i -= 2)
        if (pk_is(pairs.at[i - 2], key))
            return pairs.at[i - 1];
    return NULL;
}

Pk *pk_attributes(const Pk *object)
{
    Pk *state = pk_is_kind(object, PK_CALL) ? object->state : NULL;
    return pk_is_kind(state, PK_TUPLE) ? pk_at(state, 1) : state;
}

Pk *pk_attribute(const Pk *object, const char *name)
{
    return pk_get(pk_attributes(object), name);
}

Map pk_index(Arena *arena, const Pk *mapping)
{
    Map index = {0};
    PkVec pairs = pk_pairs(mapping);
    for (size_t i = 0; i < pairs.n; i += 2)
        *map_slot(arena, &index, pk_text(pairs.at[i])) = pairs.at[i + 1];
    return index;
}

bool pk_to_ints(const Pk *node, int64_t *values, size_t most, size_t *n)
{
    *n = pk_count(node);
    if (*n > most || !(pk_is_kind(node, PK_TUPLE) || pk_is_kind(node, PK_LIST)))
        return false;
    for (size_t i = 0; i < *n; i++) {
        if (node->items.at[i]->kind != PK_INT)
            return false;
        values[i] = node->items.at[i]->integer;
    }
    return true;
}

int pk_load(Pickle *pickle, Pk *node, Str *out, Err *err)
{
    if (!node->text) {
        if (node->data.len > LARGEST_VALUE)
            return FAIL(err, EFBIG, "a string is longer than the limit of %d bytes", LARGEST_VALUE);
        TRY(blob_load(pickle->arena, node->data, out, err));
        node->text = out->at;
    }
    *out = (Str){node->text, node->data.len};
    return 0;
}

bool pickle_uses(const Pickle *pickle, const char *module)
{
    for (size_t i = 0; i < pickle->nodes.n; i++)
        if (pickle->nodes.at[i]->kind == PK_GLOBAL &&
            str_starts(pickle->nodes.at[i]->module, module))
            return true;
    return false;
}
