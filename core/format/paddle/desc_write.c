#include "core/format/paddle/desc_write.h"

void desc_declare(Arena *arena, Program *program, Str name, DType dtype, Shape shape)
{
    Block *block = program->blocks.at[0];
    Declaration *d = NEW(arena, Declaration);
    Pd__Nested *dense = proto_new(arena, &pd__nested__descriptor);
    dense->tensor = proto_new(arena, &pd__tensor__descriptor);
    proto_set_layout(arena, dense->tensor, dtype, shape);
    d->var = desc_new_var(arena, name, KIND_DENSE, true);
    d->var->type->dense = dense;
    desc_add_var(arena, block, d);
}

void desc_set(Arena *arena, const Field *field, const Value *value)
{
    if (field->role == ROLE_ATTR) {
        desc_attr_set(arena, field->own, value);
    } else if (field->role == ROLE_INPUT) {
        Pd__Slot *slot = field->own;
        slot->n_vars = value->list.n;
        slot->vars = NEW_ARRAY(arena, ProtobufCBinaryData, slot->n_vars);
        for (size_t i = 0; i < slot->n_vars; i++)
            slot->vars[i] = proto_bytes(value->list.at[i].text);
    } else {
        Pd__Tensor *tensor = desc_tensor_of(((Declaration *)field->var->own)->var->type);
        DType dtype = field->role == ROLE_DTYPE ? (DType)value->integer
                                                : paddle_type_coded(tensor->dtype)->dtype;
        proto_set_layout(arena, tensor, dtype,
                         field->role == ROLE_SHAPE ? value->shape
                                                   : (Shape){tensor->dims, tensor->n_dims});
    }
}

static void rename_all(ProtobufCBinaryData *names, size_t n, const Map *new_names)
{
    for (size_t i = 0; i < n; i++) {
        const Str *name = map_get(new_names, proto_str(names[i]));
        if (name)
            names[i] = proto_bytes(*name);
    }
}

/* A few attributes of the ops that run blocks have variables' names as plain strings. */
static void rename_in_op(Pd__Op *op, const Map *new_names)
{
    for (size_t i = 0; i < op->n_inputs; i++)
        rename_all(op->inputs[i]->vars, op->inputs[i]->n_vars, new_names);
    for (size_t i = 0; i < op->n_outputs; i++)
        rename_all(op->outputs[i]->vars, op->outputs[i]->n_vars, new_names);
    for (size_t i = 0; i < op->n_attrs; i++) {
        Pd__Attr *attr = op->attrs[i];
        Str name = proto_str(attr->name);
        rename_all(&attr->var, attr->has_var ? 1 : 0, new_names);
        rename_all(attr->vars, attr->n_vars, new_names);
        if (str_is(name, "skip_eager_deletion_vars") || str_is(name, "states") ||
            str_is(name, "ex_states"))
            rename_all(attr->texts, attr->n_texts, new_names);
    }
}

static ProtobufCBinaryData *name_of(const Declaration *d)
{
    return d->early ? &d->early->name : &d->var->name;
}

static void rename_and_undeclare(Arena *arena, const Program *program, const Surgery *s)
{
    Map new_names = {0};
    for (size_t i = 0; i < s->program->vars.n; i++)
        if (s->new_names[i].at)
            *map_slot(arena, &new_names, program->vars.at[i]->name) = &s->new_names[i];
    for (size_t i = 0; i < s->program->vars.n; i++) {
        rename_all(name_of(program->vars.at[i]->own), 1, &new_names);
        if (s->var_goes[i])
            program->vars.at[i]->own = NULL;
    }
    for (size_t i = 0; new_names.n && i < program->ops.n; i++)
        rename_in_op(program->ops.at[i]->own, &new_names);
}

static void detach(Arena *arena, Program *program, const Detachment *detachment)
{
    const Declaration *old = program->vars.at[detachment->var->number]->own;
    Pd__Op *op = program->ops.at[detachment->op->number]->own;
    Declaration *d = NEW(arena, Declaration);
    Map new_names = {0};
    d->var = arena_copy(arena, old->var, sizeof *old->var);
    d->early = old->early ? arena_copy(arena, old->early, sizeof *old->early) : NULL;
    d->var->name = *name_of(d) = proto_bytes(detachment->name);
    desc_add_var(arena, program->blocks.at[0], d);
    *map_slot(arena, &new_names, detachment->var->name) = (void *)&detachment->name;
    for (size_t i = 0; i < op->n_outputs; i++)
        rename_all(op->outputs[i]->vars, op->outputs[i]->n_vars, &new_names);
}

/* The variable through which all inputs, or all outputs, pass. */
static Str holder_name(Arena *arena, Block *top, int kind)
{
    for (size_t i = 0; i < top->vars.n; i++) {
        const Declaration *d = top->vars.at[i]->own;
        if (d && d->var->type->kind == kind)
            return proto_str(*name_of(d));
    }
    Declaration *d = NEW(arena, Declaration);
    d->var = desc_new_var(arena, str(kind == KIND_FEED ? "feed" : "fetch"), kind, true);
    return desc_add_var(arena, top, d)->name;
}

static Pd__Slot **new_slots(Arena *arena, const char *name, Str var)
{
    Pd__Slot **slots = NEW(arena, Pd__Slot *),
             *slot = *slots = proto_new(arena, &pd__slot__descriptor);
    slot->has_name = true;
    slot->name = proto_bytes(str(name));
    slot->vars = NEW_ARRAY(arena, ProtobufCBinaryData, slot->n_vars = 1);
    slot->vars[0] = proto_bytes(var);
    return slots;
}

static Pd__Op *new_end(Arena *arena, Block *top, Str name, bool feeds)
{
    Str holder = holder_name(arena, top, feeds ? KIND_FEED : KIND_FETCH);
    Pd__Op *op = proto_new(arena, &pd__op__descriptor);
    Pd__Attr *column = proto_new(arena, &pd__attr__descriptor);
    op->has_type = column->has_name = column->has_type = true;
    op->type = proto_bytes(str(feeds ? "feed" : "fetch"));
    op->n_inputs = op->n_outputs = op->n_attrs = 1;
    op->inputs = new_slots(arena, "X", feeds ? holder : name);
    op->outputs = new_slots(arena, "Out", feeds ? name : holder);
    op->attrs = arena_copy(arena, &column, sizeof(Pd__Attr *));
    column->name = proto_bytes(str("col"));
    return op;
}

static Pd__Op *end_at(Arena *arena, Program *program, const Surgery *s, const Ends *ends,
                      size_t column)
{
    const End *end = &ends->at[column];
    Pd__Op *op = end->op ? program->ops.at[end->op->number]->own
                         : new_end(arena, program->blocks.at[0], var_name_after(s, end->var),
                                   ends == &s->feeds);
    for (size_t i = 0; i < op->n_attrs; i++)
        if (str_is(proto_str(op->attrs[i]->name), "col") && op->attrs[i]->type == 0)
            desc_attr_set(arena, op->attrs[i], &(Value){.integer = (int64_t)column});
    return op;
}

/* Paddle puts the last input's op first, and jit.load counts on that. */
static void list_ops(Arena *arena, Program *program, const Surgery *s, const Block *block)
{
    Pd__Block *out = block->own;
    size_t feeds = s->feeds.changed && !block->index ? s->feeds.n : 0,
           fetches = s->fetches.changed && !block->index ? s->fetches.n : 0;
    out->ops = NEW_ARRAY(arena, Pd__Op *, feeds + block->ops.n + fetches);
    out->n_ops = 0;
    while (feeds--)
        out->ops[out->n_ops++] = end_at(arena, program, s, &s->feeds, feeds);
    for (size_t i = 0; i < block->ops.n; i++)
        if (op_keeps_place(s, block->ops.at[i]))
            out->ops[out->n_ops++] = block->ops.at[i]->own;
    for (size_t i = 0; i < fetches; i++)
        out->ops[out->n_ops++] = end_at(arena, program, s, &s->fetches, i);
}

static bool slots_have(Pd__Slot *const *slots, size_t n, Str name)
{
    while (n--)
        for (size_t i = 0; i < slots[n]->n_vars; i++)
            if (str_eq(proto_str(slots[n]->vars[i]), name))
                return true;
    return false;
}

static Str first_in(Pd__Slot *const *slots, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (slots[i]->n_vars)
            return proto_str(slots[i]->vars[0]);
    return str("");
}

/* The place of the op by which jit.load knows an output: the scale that Paddle has put before the
 * fetch op at `place`, or else that op itself. With `to_move`, only a scale that could run last. */
static size_t place_of_output(const Pd__Block *block, size_t place, bool to_move)
{
    Str name = first_in(block->ops[place]->inputs, block->ops[place]->n_inputs);
    size_t at = place;
    if (!str_starts(name, "save_infer_model/scale_"))
        return place;
    while (at && !slots_have(block->ops[at]->outputs, block->ops[at]->n_outputs, name))
        at--;
    const Pd__Op *scale = block->ops[at];
    for (size_t i = at + 1; to_move && i < place; i++)
        if (slots_have(block->ops[i]->inputs, block->ops[i]->n_inputs, name) ||
            slots_have(block->ops[i]->outputs, block->ops[i]->n_outputs,
                       first_in(scale->inputs, scale->n_inputs)))
            return place;
    return str_is(proto_str(scale->type), "scale") ? at : place;
}

/* jit.load gives the outputs in the order of the ops that place_of_output() finds. If that is not
 * the order of the fetch ops, each scale moves to just before its fetch op. */
static void order_outputs(Pd__Block *block)
{
    bool in_order = true;
    for (size_t i = 0, last = 0; i < block->n_ops; i++) {
        size_t place = str_is(proto_str(block->ops[i]->type), "fetch")
                           ? place_of_output(block, i, false)
                           : last;
        in_order &= place >= last;
        last = place;
    }
    for (size_t i = 0; !in_order && i < block->n_ops; i++) {
        if (!str_is(proto_str(block->ops[i]->type), "fetch"))
            continue;
        for (size_t at = place_of_output(block, i, true); at + 1 < i; at++) {
            Pd__Op *scale = block->ops[at];
            block->ops[at] = block->ops[at + 1];
            block->ops[at + 1] = scale;
        }
    }
}

static void renumber(int32_t *index, const Surgery *s, const size_t *indexes)
{
    if (*index >= 0 && (size_t)*index < s->program->blocks.n)
        *index = s->block_goes[*index] ? -1 : (int32_t)indexes[*index];
}

static void remove_blocks(Arena *arena, const Program *program, const Surgery *s)
{
    Pd__Program *desc = program->own;
    const size_t *indexes = block_indexes_after(arena, s);
    desc->n_blocks = 0;
    for (size_t b = 0; b < program->blocks.n; b++) {
        Pd__Block *block = program->blocks.at[b]->own;
        if (s->block_goes[b])
            continue;
        desc->blocks[desc->n_blocks++] = block;
        renumber(&block->index, s, indexes);
        renumber(&block->parent, s, indexes);
        renumber(&block->forward_block, s, indexes);
    }
    for (size_t i = 0; desc->n_blocks < program->blocks.n && i < program->ops.n; i++) {
        const Pd__Op *op = program->ops.at[i]->own;
        for (size_t k = 0; k < op->n_attrs; k++) {
            renumber(&op->attrs[k]->block, s, indexes);
            for (size_t b = 0; b < op->attrs[k]->n_blocks; b++)
                renumber(&op->attrs[k]->blocks[b], s, indexes);
        }
    }
}

void desc_operate(Arena *arena, Program *program, const Surgery *s)
{
    EACH (const Detachment, detachment, s->detachments)
        detach(arena, program, detachment);
    rename_and_undeclare(arena, program, s);
    for (size_t b = 0; b < program->blocks.n; b++)
        list_ops(arena, program, s, program->blocks.at[b]);
    if (surgery_changes(s) && program->blocks.n)
        order_outputs(program->blocks.at[0]->own);
    remove_blocks(arena, program, s);
}
