#include "core/format/torch/versions.h"

/* What stands before the last dot, and nothing if there is none. */
static Str module_of(Str key)
{
    const char *dot = key.n ? memrchr(key.at, '.', key.n) : NULL;
    return (Str){key.at, dot ? (size_t)(dot - key.at) : 0};
}

static Str last_part(Str key)
{
    return str_from(key, module_of(key).n ? module_of(key).n + 1 : 0);
}

static int64_t version_in(const Pk *entry)
{
    const Pk *version = pk_get(entry, "version");
    return pk_is_kind(version, PK_INT) ? version->integer : 1;
}

static void follow_in(Pickle *pickle, const Item *folder, Pk *metadata)
{
    Map before = pk_index(pickle->arena, metadata), done = {0};
    Pk *entries = pk_entries(pickle, metadata);
    EACH_CHILD (item, folder) {
        if (!item->origin || item->origin->parent != folder->origin)
            continue;
        for (Str old = item->origin->key, new = item->key;
             old.n && !str_eq(old, new) && str_eq(last_part(old), last_part(new));) {
            Pk *from = map_get(&before, old = module_of(old)),
               *to = map_get(&before, new = module_of(new));
            void **is_done = map_slot(pickle->arena, &done, new);
            if (!*is_done && pk_is_kind(from, PK_DICT) && version_in(from) != version_in(to)) {
                size_t at = 0;
                while (to && !str_eq(pk_text(entries->items.at[at]), new))
                    at += 2;
                if (to)
                    entries->items.at[at + 1] = pk_clone(pickle, from);
                else
                    pk_put(pickle, entries, pk_string(pickle, PK_STR, new), pk_clone(pickle, from));
            }
            *is_done = entries;
        }
    }
}

void versions_follow_renames(const Edit *edit)
{
    const Item *root = edit->draft->root;
    for (const Item *folder = root; folder; folder = item_after(folder, root)) {
        const Place *place = folder->first && folder->origin && folder->part == edit->part
                                 ? folder->origin->own
                                 : NULL;
        uint32_t id = folder == root ? edit->root_mapping : place ? place->mapping : 0;
        const Pk *mapping = id ? edit->pickle->nodes.at[id - 1] : NULL;
        Pk *metadata = pk_is_kind(mapping, PK_CALL) ? pk_get(mapping->state, "_metadata") : NULL;
        if (pk_pairs(metadata).n)
            follow_in(edit->pickle, folder, metadata);
    }
}
