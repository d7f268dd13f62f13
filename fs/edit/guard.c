#include "fs/edit/guard.h"

#include "fs/edit/rules.h"
#include "fs/tree/link.h"
#include "fs/tree/program.h"

/* Whether the link can be removed, by itself or with a folder that it is in. */
static bool could_be_removed(const Tree *tree, const Link *link)
{
    Err ignored;
    for (; link; link = link->folder->names)
        if (link->origin ? link->origin->parent && check_removable(tree, link, &ignored) == 0
                         : link->state == NAME_NEW)
            return true;
    return false;
}

static bool shows_tensor(const Judgement *j, const Node *folder)
{
    EACH_LINK (link, folder) {
        const Node *node = link->node;
        if (!name_is_real(link->state))
            continue;
        if (node->folder ? shows_tensor(j, node)
                         : (node->tensor || is_ready(content_ruling(j, node))) &&
                               could_be_removed(j->tree, link))
            return true;
    }
    return false;
}

static bool shows_key(const Tree *tree)
{
    EACH_LINK (link, tree->top[AREA_META])
        if (name_is_live(link->state) && link->origin && could_be_removed(tree, link))
            return true;
    return false;
}

static bool is_removal(const Ruling *ruling)
{
    return ruling->link && name_is_gone(ruling->link->state);
}

static bool empties_program(const Judgement *j)
{
    size_t *removed = NEW_ARRAY(j->arena, size_t, j->tree->store.model->programs.n);
    EACH_RULING (ruling, j) {
        const Op *op = is_removal(ruling) ? link_op(ruling->link) : NULL;
        if (op && !op->block->index && ++removed[op->block->program->index] == op->block->ops.n)
            return true;
    }
    return false;
}

void guard_emptying(Judgement *j, Moment moment)
{
    bool removes_tensor = false, removes_key = false;
    EACH_RULING (ruling, j) {
        const Item *item = is_removal(ruling) ? ruling->link->origin : NULL;
        removes_tensor |= item && item->kind == ITEM_TENSOR;
        removes_key |= item && (item->flags & ITEM_ABOUT);
    }
    /* A file with no tensors, such as a vocabulary, is its keys. */
    bool no_tensor = (removes_tensor || (removes_key && !shows_key(j->tree))) &&
                     !shows_tensor(j, j->tree->top[AREA_PARAMS]);
    j->empties = no_tensor || empties_program(j);
    EACH_RULING (ruling, j)
        if (j->empties && moment != AT_REQUEST && is_removal(ruling) && ruling->verdict == READY)
            hold_back(
                j, ruling, WAITING,
                no_tensor
                    ? "it is removed, and no tensor would be left; 'ckptfs commit' empties the "
                      "checkpoint, and 'ckptfs revert' brings everything back"
                    : "it is removed, and no op would be left; 'ckptfs commit' empties the "
                      "program, and 'ckptfs revert' brings everything back");
}
