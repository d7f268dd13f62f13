#include "core/model/landing.h"

/* Pairs the draft's items from `item` on with the next model's items from `first` on, by key and
 * in order. */
static void pair_by_key(Arena *scratch, Item *item, const Item *first)
{
    typedef struct Candidate {
        const Item *item;
        struct Candidate *next;
    } Candidate;
    Map by_key = {0};
    for (const Item *each = first ? first->parent->last : NULL; each && each != first->previous;
         each = each->previous) {
        void **slot = map_slot(scratch, &by_key, each->key);
        *slot = arena_copy(scratch, &(Candidate){each, *slot}, sizeof(Candidate));
    }
    for (; item; item = item->next) {
        Candidate **due = (Candidate **)map_slot(scratch, &by_key, item->key);
        item->landed = *due && (*due)->item->kind == item->kind ? (*due)->item : NULL;
        *due = *due ? (*due)->next : NULL;
    }
    arena_free(scratch);
}

/* As long as the two folders are in step, no table is needed. */
static void pair_children(Arena *scratch, Item *folder)
{
    Item *item = folder->first;
    const Item *other = folder->landed ? folder->landed->first : NULL;
    for (; item && other && str_eq(item->key, other->key); item = item->next, other = other->next)
        item->landed = other->kind == item->kind ? other : NULL;
    pair_by_key(scratch, item, other);
    EACH_CHILD (child, folder)
        if (child->first)
            pair_children(scratch, child);
}

static Item *pair_all(Draft *draft, const Model *next)
{
    Item *root = draft_item(draft, draft->model->root);
    root->landed = next->root;
    pair_children(arena_child(draft->arena), root);
    return root;
}

static bool keeps_layout(const Item *item)
{
    const Tensor *found = item->landed ? item->landed->tensor : NULL;
    return found && found->dtype == item->tensor->dtype &&
           shape_eq(found->shape, item->tensor->shape);
}

static int check_tensor(const Draft *draft, const Item *item, Err *err)
{
    if (keeps_layout(item)) {
        Span a = blob_resolve(blob_whole(draft_bytes(draft, item->tensor))),
             b = blob_resolve(blob_whole(item->landed->tensor->bytes));
        bool comparable = a.len && a.blob->ops->descriptor && b.blob->ops->descriptor;
        if (!comparable || (a.blob == b.blob && a.off == b.off))
            return 0;
        /* A file that comes out as it was is not written, and so has the same bytes elsewhere. */
        int same = blob_equal(blob_whole(draft_bytes(draft, item->tensor)),
                              blob_whole(item->landed->tensor->bytes), err);
        if (same)
            return MIN(same, 0);
    }
    return REFUSE(
        err, "the format cannot hold this change: '%.*s' would not read back as it was written",
        STR_ARG(item->key));
}

int draft_land(Draft *draft, const Model *next, Err *err)
{
    Item *root = pair_all(draft, next);
    EACH_ITEM (item, root) {
        bool edited =
            item->kind == ITEM_VALUE && (!item->origin || item->field != item->origin->field);
        if (edited && !(item->landed && value_eq(&item->field->value, &item->landed->field->value)))
            return REFUSE(err, "the format cannot hold the new value of '%.*s'",
                          STR_ARG(item->key));
        if (item->kind == ITEM_TENSOR)
            TRY(check_tensor(draft, item, err));
    }
    return 0;
}

int draft_add_empty_folders(Draft *draft, Model *next, Err *err)
{
    Item *root = pair_all(draft, next);
    size_t before = next->item_count;
    EACH_ITEM (item, root) {
        if (item->landed || item->kind != ITEM_FOLDER || !item->parent->landed)
            continue;
        Item *folder = model_add_item(next, next->parts.at[0], (Item *)item->parent->landed,
                                      ITEM_FOLDER, arena_str(&next->arena, item->key));
        folder->flags = ITEM_FREE | ITEM_OPEN | ITEM_NESTS;
        item->landed = folder;
    }
    if (next->item_count == before)
        return 0;
    next->items.n = 0;
    return model_finish(next, err);
}

void draft_land_loosely(Draft *draft, const Model *next)
{
    const Tensor **taken_by = NEW_ARRAY(draft->arena, const Tensor *, next->tensors.n);
    pair_all(draft, next);
    for (size_t i = 1; i < draft->model->items.n; i++) {
        Item *item = draft->copies[i];
        if (item->kind == ITEM_TENSOR) {
            const Tensor **taker =
                keeps_layout(item) ? &taken_by[item->landed->tensor->index] : NULL;
            if (taker && (!*taker || *taker == item->tensor))
                *taker = item->tensor;
            else
                item->landed = NULL;
        }
        if (!item->landed)
            item_detach(item);
    }
}
