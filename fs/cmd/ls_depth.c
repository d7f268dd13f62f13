/* ls --depth: totals for each prefix. */
#include "core/base/json.h"
#include "fs/cmd/ls.h"

#include <stdlib.h>

typedef struct {
    const char *prefix;
    Total total;
    size_t first; /* the least index of its items */
} Group;
typedef VEC(Group *) Groups;

static int by_order(const void *a, const void *b, void *order)
{
    const Group *x = *(Group *const *)a, *y = *(Group *const *)b;
    return listing_compare(*(LsOrder *)order, (Rank){x->prefix, x->total.bytes, x->first},
                           (Rank){y->prefix, y->total.bytes, y->first});
}

/* A tied tensor counts under its first name in the file, as it does for du. */
static Groups gather(Arena *arena, const Ls *ls)
{
    Groups groups = {0};
    Map group_of = {0};
    EACH (const Listed, listed, ls->listing) {
        Str prefix = {listed->path, path_prefix_length(listed->path, ls->depth)};
        Group **group = (Group **)map_slot(arena, &group_of, prefix);
        if (!*group) {
            *group = arena_copy(arena, &(Group){arena_str(arena, prefix).at, {0}, SIZE_MAX},
                                sizeof(Group));
            PUSH(arena, &groups, *group);
        }
        (*group)->first = MIN((*group)->first, (size_t)listed->item->index);
        if (listed->item->tensor->item == listed->item)
            total_add(&(*group)->total, listed->item->tensor);
    }
    if (groups.n)
        qsort_r(groups.at, groups.n, sizeof *groups.at, by_order,
                &(LsOrder){ls->order ? ls->order : BY_NAME});
    return groups;
}

void ls_print_prefixes(Buf *out, const Ls *ls)
{
    Groups groups = gather(out->arena, ls);
    Table table = {.arena = out->arena, .right = "lrrr"};
    table_heading(&table, "prefix tensors elements bytes");
    for (size_t i = 0; i < groups.n; i++)
        total_row(&table, groups.at[i]->prefix, &groups.at[i]->total, ls->human);
    table_print(&table, out);
}

void ls_json_prefixes(Buf *out, const Ls *ls)
{
    Groups groups = gather(out->arena, ls);
    buf_puts(out, "{\"prefixes\": [");
    for (size_t i = 0; i < groups.n; i++) {
        buf_puts(out, i ? ",\n  {\"prefix\": " : "\n  {\"prefix\": ");
        json_quote(out, str(groups.at[i]->prefix));
        buf_puts(out, ", ");
        total_json(out, &groups.at[i]->total);
    }
}
