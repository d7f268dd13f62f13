#include "fs/edit/inputs.h"

#include "fs/edit/rules.h"
#include "fs/tree/node.h"
#include "fs/tree/program.h"

/* A tensor or a variable whose name in the tree is not the checkpoint's. */
typedef struct {
    Str key;
    const Var *var; /* NULL for a new tensor */
} NewName;

typedef VEC(NewName) NewNames;

/* Under nest, a key changes with its prefix, and so without a change of its own. */
static NewNames find_new_names(const Judgement *j)
{
    const Tree *tree = j->tree;
    NewNames names = {0};
    for (size_t i = 1; i < tree->store.model->items.n; i++) {
        const Link *link = tree->link_of[AREA_PARAMS][i];
        if (!link || !link->origin->var || !name_is_live(link->state))
            continue;
        NewName name = {link_whole_key(j->arena, tree, link), link->origin->var};
        if (!str_eq(name.key, name.var->name))
            PUSH(j->arena, &names, name);
    }
    EACH_RULING (ruling, j) {
        const Link *link = ruling->link;
        if (link && link->state == NAME_CHANGED && link_var(link))
            PUSH(j->arena, &names, (NewName){link_key(j->arena, link), link_var(link)});
        if (link && link->state == NAME_NEW && role_of(link->node) == AREA_PARAMS &&
            !link->node->folder)
            PUSH(j->arena, &names, (NewName){link_whole_key(j->arena, tree, link), NULL});
    }
    return names;
}

static bool sees(const Block *block, const Var *var)
{
    const Var *seen = block_find_var(block, var->name, NULL);
    while (var && var != seen)
        var = var->next_declaration;
    return var;
}

static void translate(Judgement *j, Ruling *ruling, NewNames names)
{
    const Field *field = ruling->file->field;
    const Block *block = field->role == ROLE_ENDS ? field->program->blocks.at[0] : field->op->block;
    Value *list = &ruling->value;
    list->list.at = arena_copy(j->arena, list->list.at, list->list.n * sizeof(Value));
    EACH (Value, typed, list->list) {
        const NewName *taker = NULL, *leaver = NULL;
        EACH (const NewName, name, names) {
            if (str_eq(name->key, typed->text) && (!name->var || sees(block, name->var)))
                taker = name;
            if (name->var && str_eq(name->var->name, typed->text) && sees(block, name->var))
                leaver = name;
        }
        if (taker && leaver)
            hold_back(j, ruling, WAITING,
                      arena_printf(j->arena,
                                   "'%.*s' is passing from one tensor to another, so an input can "
                                   "name it only once that is committed",
                                   STR_ARG(typed->text)));
        else if (taker && taker->var)
            typed->text = taker->var->name;
    }
}

void translate_inputs(Judgement *j)
{
    NewNames names = {0};
    bool found = false;
    EACH_RULING (ruling, j) {
        const Node *file = ruling->file;
        if (!is_ready(ruling) || !file || !file->field ||
            (file->field->role != ROLE_INPUT && file->field->role != ROLE_ENDS))
            continue;
        names = found ? names : find_new_names(j);
        found = true;
        translate(j, ruling, names);
    }
}
