#include "core/model/surgery.h"

Surgery *surgeries_new(Arena *arena, Program *const *programs, size_t n)
{
    Surgery *all = NEW_ARRAY(arena, Surgery, n);
    while (n--)
        all[n] = (Surgery){.program = programs[n],
                           .op_goes = NEW_ARRAY(arena, bool, programs[n]->ops.n),
                           .var_goes = NEW_ARRAY(arena, bool, programs[n]->vars.n),
                           .block_goes = NEW_ARRAY(arena, bool, programs[n]->blocks.n),
                           .new_names = NEW_ARRAY(arena, Str, programs[n]->vars.n),
                           .sizes_open = NEW_ARRAY(arena, bool, programs[n]->vars.n)};
    return all;
}

bool surgery_changes(const Surgery *s)
{
    bool changes = s->feeds.changed || s->fetches.changed;
    for (size_t i = 0; !changes && i < s->program->ops.n; i++)
        changes = s->op_goes[i];
    for (size_t i = 0; !changes && i < s->program->vars.n; i++)
        changes = s->var_goes[i] || s->new_names[i].at;
    return changes;
}

Str result_name_after(const Surgery *s, const Op *op, const Var *var)
{
    EACH (const Detachment, each, s->detachments)
        if (each->op->number == op->number && each->var->number == var->number)
            return each->name;
    return var_name_after(s, var);
}

size_t *block_indexes_after(Arena *arena, const Surgery *s)
{
    size_t *indexes = NEW_ARRAY(arena, size_t, s->program->blocks.n);
    for (size_t b = 0, next = 0; b < s->program->blocks.n; next += !s->block_goes[b++])
        indexes[b] = next;
    return indexes;
}
