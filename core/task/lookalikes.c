#include "core/task/lookalikes.h"

/* The tensors on both sides that have one layout and hash. */
typedef struct {
    VEC(size_t) mine; /* indexes into the items */
    VEC(const Item *) theirs;
} Group;

Str layout_key(Arena *arena, const Tensor *tensor, uint64_t hash)
{
    Buf key = {.arena = arena};
    buf_le(&key, hash, 8);
    buf_le(&key, tensor->dtype, 1);
    buf_add(&key, tensor->shape.dim, tensor->shape.rank * sizeof(int64_t));
    return buf_view(&key);
}

static int group_of(Arena *arena, Map *groups, const Tensor *tensor, Group **out, Err *err)
{
    uint64_t hash;
    TRY(blob_xxh3(blob_whole(tensor->bytes), &hash, err));
    Group **slot = (Group **)map_slot(arena, groups, layout_key(arena, tensor, hash));
    *out = *slot = *slot ? *slot : NEW(arena, Group);
    return 0;
}

static bool share_a_name(const Item *a, const Item *b)
{
    const Str *names[2][3] = {{&a->key, item_note(a, "name"), item_note(a, "structured_name")},
                              {&b->key, item_note(b, "name"), item_note(b, "structured_name")}};
    for (size_t i = 0; i < 9; i++)
        if (names[0][i / 3] && names[1][i % 3] && str_eq(*names[0][i / 3], *names[1][i % 3]))
            return true;
    return false;
}

/* Tensors that share a name are paired first. If both sides then have as many left, any order gives
 * each name the right bytes. Otherwise only the first name of a single tensor is certain. */
static void settle(Group *group, const Item *const *items, const Item **found)
{
    size_t mine = 0, theirs = 0;
    EACH (const size_t, i, group->mine) {
        for (size_t k = 0; k < group->theirs.n && !found[*i]; k++) {
            if (group->theirs.at[k] && share_a_name(items[*i], group->theirs.at[k])) {
                found[*i] = group->theirs.at[k];
                group->theirs.at[k] = NULL;
            }
        }
        if (!found[*i])
            group->mine.at[mine++] = *i;
    }
    bool single = true;
    for (size_t k = 0; k < group->theirs.n; k++) {
        if (group->theirs.at[k]) {
            group->theirs.at[theirs++] = group->theirs.at[k];
            single &= group->theirs.at[k]->tensor == group->theirs.at[0]->tensor;
        }
    }
    for (size_t k = 0; (mine == theirs || (single && mine == 1)) && k < MIN(mine, theirs); k++)
        found[group->mine.at[k]] = group->theirs.at[k];
    group->mine.n = 0;
}

int lookalikes_find(Arena *arena, const Item *const *items, size_t n, const Model *other,
                    const Item **found, Err *err)
{
    Map layouts = {0}, groups = {0};
    Group **of_item = NEW_ARRAY(arena, Group *, n), *group;
    for (size_t i = 0; i < n; i++) {
        if (items[i]->kind != ITEM_TENSOR)
            continue;
        *map_slot(arena, &layouts, layout_key(arena, items[i]->tensor, 0)) = arena;
        TRY(group_of(arena, &groups, items[i]->tensor, &of_item[i], err));
        PUSH(arena, &of_item[i]->mine, i);
    }
    EACH_ITEM (item, other->root) {
        if (item->kind != ITEM_TENSOR || !map_get(&layouts, layout_key(arena, item->tensor, 0)))
            continue;
        TRY(group_of(arena, &groups, item->tensor, &group, err));
        PUSH(arena, &group->theirs, item);
    }
    for (size_t i = 0; i < n; i++) {
        if (of_item[i] && of_item[i]->mine.n)
            settle(of_item[i], items, found);
        int same = found[i] ? blob_equal(blob_whole(items[i]->tensor->bytes),
                                         blob_whole(found[i]->tensor->bytes), err)
                            : 1;
        TRY(same);
        found[i] = same ? found[i] : NULL;
    }
    return 0;
}
