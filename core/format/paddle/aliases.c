#include "core/format/paddle/aliases.h"

#include <regex.h>

static void free_pattern(void *pattern)
{
    regfree(pattern);
}

/* P.N.cell.W and P.N.cell_fw.W are also P.W_lN, and P.N.cell_bw.W is P.W_lN_reverse. */
static const char *alias_of(Arena *arena, const regex_t *pattern, Str stored)
{
    enum { WHOLE, PREFIX, LAYER, DIRECTION, WEIGHT, GROUPS };
    regmatch_t found[GROUPS];
    Str parts[GROUPS];
    const char *key = arena_str(arena, stored).at;
    if (regexec(pattern, key, GROUPS, found, 0) != 0)
        return NULL;
    for (size_t i = 0; i < GROUPS; i++)
        parts[i] = (Str){key + MAX(found[i].rm_so, 0), (size_t)(found[i].rm_eo - found[i].rm_so)};
    return arena_printf(arena, "%.*s%.*s_l%.*s%s", (int)parts[PREFIX].n, parts[PREFIX].at,
                        STR_WHOLE(parts[WEIGHT]), STR_WHOLE(parts[LAYER]),
                        str_is(parts[DIRECTION], "_bw") ? "_reverse" : "");
}

static bool feeds_rnn(const Var *var)
{
    const Program *program = var->block->program;
    for (size_t b = 0; b < program->blocks.n; b++) {
        for (size_t i = 0; i < program->blocks.at[b]->ops.n; i++) {
            const Op *op = program->blocks.at[b]->ops.at[i];
            if (str_is(op->type.value.text, "rnn") && fields_name(&op->inputs, var->name))
                return true;
        }
    }
    return false;
}

void aliases_add(Export *export)
{
    Arena *arena = export->arena;
    regex_t *pattern = NEW(arena, regex_t);
    Map keys = {0};
    StrVec added = {0}, doubtful = {0};
    if (regcomp(pattern, "^(.*\\.)?([0-9]+)\\.cell(_fw|_bw)?\\.([a-z]+_[a-z]{2})$", REG_EXTENDED))
        arena_exhausted();
    arena_defer(arena, free_pattern, pattern);
    EACH_CHILD (item, export->root)
        *map_slot(arena, &keys, item->key) = item;
    EACH_CHILD (item, export->root) {
        const char *alias = item->var ? alias_of(arena, pattern, item->key) : NULL;
        if (!alias || map_get(&keys, str(alias)))
            continue;
        bool certain = feeds_rnn(item->var);
        StrVec *list = certain ? &added : &doubtful;
        PUSH(arena, list, str(alias));
        if (certain)
            item_attach(arena_copy(arena,
                                   &(Item){.kind = ITEM_TENSOR,
                                           .key = str(alias),
                                           .tensor = item->tensor,
                                           .notes = item->notes},
                                   sizeof(Item)),
                        export->root);
    }
    export_remark(export, "added the second keys that a recurrent layer has for its weights",
                  added.n ? added.at[0].at : NULL, added.n);
    export_remark(export,
                  "left out the second keys that these weights have if their layer is an "
                  "LSTM, a GRU or a SimpleRNN",
                  doubtful.n ? doubtful.at[0].at : NULL, doubtful.n);
}
