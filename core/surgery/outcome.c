#include "core/surgery/outcome.h"

#include "core/model/nest.h"

/* Returns false if the item goes. Sets `key` if the item is to have another key. */
static bool follow_vars(const Surgery *surgeries, const Item *item, Str *key)
{
    bool stays = false;
    for (const Var *var = item->var; var; var = var->next_declaration) {
        const Surgery *s = &surgeries[var->block->program->index];
        stays |= !var_goes(s, var);
        *key = s->new_names[var->number].at ? s->new_names[var->number] : *key;
    }
    return stays;
}

/* Under nest, the whole key goes into the dict, and shows with its dots until the unmount. */
static int rename_item(Draft *draft, Item *copy, Str key, Err *err)
{
    const Item *stored = item_stored(copy->origin);
    Item *folder = copy->parent;
    if (!folder || folder->origin != copy->origin->parent || !str_eq(copy->key, copy->origin->key))
        return REFUSE(
            err, "a variable is renamed, but its tensor is also renamed or removed in params/");
    while (folder->flags & ITEM_PREFIX)
        folder = folder->parent;
    if (stored->var)
        TRY(stored->part->format->takes_key(stored->part, key, err));
    draft_move(draft, copy, folder, key, KEY_TEXT);
    return 0;
}

static int draft_items(Draft *draft, const Surgery *surgeries, Err *err)
{
    const Model *model = draft->model;
    const ProgramRules *rules = model->parts.at[0]->format->rules;
    for (size_t i = 1; i < model->items.n; i++) {
        const Item *item = model->items.at[i];
        Str key = {0};
        bool stays = item->var ? follow_vars(surgeries, item, &key)
                               : !rules->follow_item || rules->follow_item(draft->arena, surgeries,
                                                                           item_stored(item), &key);
        if (stays && (!key.at || str_eq(key, item_stored(item)->key)))
            continue;
        if (item->var && !(item->flags & ITEM_FREE))
            return REFUSE(err, "the tensor '%.*s' cannot be renamed or removed%s%s",
                          STR_ARG(item_stored(item)->key), model->why_fixed ? ", as " : "",
                          model->why_fixed ? model->why_fixed : "");
        Item *copy = draft_item(draft, item);
        if (stays)
            TRY(rename_item(draft, copy, key, err));
        else if (copy->parent)
            draft_remove(draft, copy);
    }
    return 0;
}

/* Paddle pairs its declarations with its records by the order of their names. */
static int check_absent_tensors(const Model *model, const Surgery *s, Err *err)
{
    for (size_t i = 0; model->declared && i < s->program->vars.n; i++) {
        const Var *var = s->program->vars.at[i];
        bool counts = var->stored == STORED_ALWAYS || (var->stored && model->incomplete);
        if (counts && !var->item && (s->var_goes[i] || s->new_names[i].at))
            return REFUSE(
                err, "'%.*s' cannot be renamed or removed, as the file of its tensor is not here",
                STR_ARG(var->name));
    }
    return 0;
}

int outcome_draft(Draft *draft, const SurgeryPlan *plan, Err *err)
{
    const Model *model = draft->model;
    for (size_t i = 0; i < model->programs.n; i++)
        TRY(check_absent_tensors(model, &plan->surgeries[i], err));
    EACH (const FieldEdit, edit, plan->edits)
        draft_set_field(draft, edit->field, edit->value);
    draft_set_surgeries(draft, plan->surgeries);
    return draft_items(draft, plan->surgeries, err);
}

/* Blocks that are side by side could share a name, but one value to a name is plainer. */
static int check_new_names(const Draft *draft, const Surgery *s, Err *err)
{
    const Program *program = s->program;
    Map renamed_to = {0};
    for (size_t i = 0; i < program->vars.n; i++) {
        if (!s->new_names[i].at || program->vars.at[i]->item)
            continue;
        TRY(draft->model->parts.at[0]->format->takes_key(NULL, s->new_names[i], err));
        *map_slot(draft->arena, &renamed_to, s->new_names[i]) = program->vars.at[i];
    }
    for (size_t i = 0; renamed_to.n && i < program->vars.n; i++) {
        const Var *var = program->vars.at[i], *other = map_get(&renamed_to, var_name_after(s, var));
        if (other && !s->var_goes[i] && !(s->new_names[i].at && str_eq(other->name, var->name)))
            return REFUSE(err, "block %zu has a value named '%.*s' already", var->block->index,
                          STR_ARG(var_name_after(s, var)));
    }
    for (const Item *item = renamed_to.n ? draft->root->first : NULL; item; item = item->next)
        if (item->kind == ITEM_TENSOR && map_get(&renamed_to, item->key))
            return REFUSE(err, "a tensor is named '%.*s' already", STR_ARG(item->key));
    return 0;
}

int outcome_prepare(Draft *draft, Err *err)
{
    draft_finish_programs(draft);
    for (size_t i = 0; i < draft->model->programs.n; i++)
        TRY(check_new_names(draft, &draft->surgeries[i], err));
    return 0;
}

typedef struct {
    const Surgery *surgery;
    Map edited; /* by the address of a field: its new value */
} Expectation;

static bool has_inputs(const Expectation *e, const Op *old, const Op *op)
{
    for (size_t i = 0; op->inputs.n == old->inputs.n && i < op->inputs.n; i++) {
        const Field *slot = &old->inputs.at[i];
        const Value *edited = map_get_by_address(&e->edited, slot),
                    *wanted = edited ? edited : &slot->value, *found = &op->inputs.at[i].value;
        if (wanted->list.n != found->list.n)
            return false;
        for (size_t k = 0; k < wanted->list.n; k++) {
            const Var *var = flow_value(old->block, wanted->list.at[k].text, old);
            if (var_goes(e->surgery, var) ||
                !str_eq(var ? var_name_after(e->surgery, var) : wanted->list.at[k].text,
                        found->list.at[k].text))
                return false;
        }
    }
    return op->inputs.n == old->inputs.n;
}

static size_t count_repeats(Arena *arena, const Value *names)
{
    Map seen = {0};
    EACH (const Value, name, names->list)
        *map_slot(arena, &seen, name->text) = &seen;
    return names->list.n - seen.n;
}

static int check_ends(Arena *arena, const Surgery *s, const Program *next, const char *name,
                      Err *err)
{
    const Ends *ends = strcmp(name, "feeds") == 0 ? &s->feeds : &s->fetches;
    const Field *old = fields_get(&s->program->facts, name),
                *found = fields_get(&next->facts, name);
    if (!old || !found)
        return 0;
    bool agrees = found->value.list.n == (ends->changed ? ends->n : old->value.list.n);
    /* A format may lengthen an output's name, to tell it from an input's. */
    for (size_t i = 0; agrees && ends->changed && i < ends->n; i++) {
        const End *end = &ends->at[i];
        Str listed = found->value.list.at[i].text,
            wanted = end->var ? var_name_after(s, end->var) : listed;
        agrees = end->op || str_eq((Str){listed.at, MIN(listed.n, wanted.n)}, wanted);
    }
    if (count_repeats(arena, &found->value) > count_repeats(arena, &old->value) &&
        (ends->changed || ends == &s->fetches) && s->program->naming == NAMES_BY_SCOPE)
        return REFUSE(err, "program/%s would list one name twice", name);
    return agrees ? 0 : REFUSE(err, "the format cannot hold the new program/%s", name);
}

static int check_program(const Draft *draft, const Surgery *s, const Program *next, Err *err)
{
    Arena *scratch = arena_child(draft->arena);
    Expectation e = {.surgery = s};
    Map heirs = {0};
    EACH (const FieldEdit, edit, draft->fields)
        map_put_by_address(scratch, &e.edited, edit->field, &edit->value);
    for (size_t i = 0; i < next->ops.n; i++)
        *map_slot(scratch, &heirs, (Str){(char *)&next->ops.at[i]->identity, sizeof(uint64_t)}) =
            next->ops.at[i];
    for (size_t i = 0; i < s->program->ops.n; i++) {
        const Op *old = s->program->ops.at[i],
                 *op = map_get(&heirs, (Str){(char *)&old->identity, sizeof(uint64_t)});
        if (!s->op_goes[i] && (op ? !has_inputs(&e, old, op) : old->role != OP_FETCHES))
            return REFUSE(err, "the format cannot hold this change: %s would not keep its inputs",
                          op_label(scratch, old));
    }
    TRY(check_ends(scratch, s, next, "feeds", err));
    TRY(check_ends(scratch, s, next, "fetches", err));
    arena_free(scratch);
    return 0;
}

int outcome_check(const Draft *draft, const Model *next, Err *err)
{
    for (size_t i = 0; i < MIN(draft->model->programs.n, next->programs.n); i++)
        if (surgery_changes(&draft->surgeries[i]))
            TRY(check_program(draft, &draft->surgeries[i], next->programs.at[i], err));
    return 0;
}
