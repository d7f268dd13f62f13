#include "core/format/paddle/slices.h"

#include "core/base/map.h"
#include "core/pickle/numpy.h"
#include "core/pickle/tree.h"

enum { LARGEST_PIECE = (1 << 30) - 1 };

static int join_one(Arena *arena, Pickle *p, const Map *slot_of, Pk *key, const Pk *entry,
                    Joined *out, Err *err)
{
    const Pk *names = pk_get(entry, "slices");
    Rope *rope = rope_new(arena);
    Layout whole = {0};
    Pk **first = NULL;
    bool valid =
        pk_to_ints(pk_get(entry, "OriginShape"), whole.dim, MOST_DIMENSIONS, &whole.rank) &&
        pk_count(names);
    for (size_t i = 0; valid && i < pk_count(names); i++) {
        Pk **slot = map_get(slot_of, pk_text(pk_at(names, i)));
        NumpyArray piece;
        Blob *bytes;
        valid = slot && slot[0] && slot[0] != key && numpy_array(slot[1], &piece) &&
                !piece.swapped && piece.layout.rank == 1 &&
                (i == 0 || piece.layout.dtype == whole.dtype);
        if (!valid)
            break;
        TRY(numpy_bytes(arena, &piece, &bytes, err));
        rope_add(rope, blob_whole(bytes));
        PUSH(p->arena, &out->pieces, slot[1]);
        slot[1]->marks |= MARK_SEEN;
        slot[0] = NULL;
        whole.dtype = piece.layout.dtype;
        if (i == 0) {
            first = slot;
            out->piece_length = MAX((uint64_t)piece.layout.dim[0], 1U);
        }
    }
    if (!valid || !first)
        return DAMAGED(err, "the slices of '%.*s' are missing or do not agree",
                       STR_ARG(pk_text(key)));
    NumpyArray array;
    out->array = pk_new(p, PK_CALL);
    numpy_set_array(p, out->array, first[1], whole.dtype, layout_shape(&whole), &rope->blob);
    out->payload = numpy_array(out->array, &array) ? array.payload : NULL;
    first[0] = key;
    first[1] = out->array;
    return 0;
}

int slices_join(Arena *arena, Pickle *pickle, Slices *out, Err *err)
{
    PkVec pairs = pk_pairs(pickle->root), table = pk_pairs(pk_get(pickle->root, SLICE_TABLE));
    Map slot_of = {0};
    *out = (Slices){0};
    if (table.n == 0)
        return 0;
    for (size_t i = 0; i < pairs.n; i += 2)
        *map_slot(pickle->arena, &slot_of, pk_text(pairs.at[i])) = &pairs.at[i];
    *(Pk **)map_get(&slot_of, str(SLICE_TABLE)) = NULL;
    int rc = 0;
    for (size_t i = 0; i < table.n && rc == 0; i += 2) {
        Joined joined = {0};
        rc = join_one(arena, pickle, &slot_of, table.at[i], table.at[i + 1], &joined, err);
        PUSH(pickle->arena, out, joined);
    }
    pk_compact(pk_entries(pickle, pickle->root));
    return rc;
}

/* Appends the pieces to the root, and gives the entry for the table. */
static int split_one(Pickle *p, Pk *key, Pk *node, const NumpyArray *array, const Joined *joined,
                     Pk **entry, Err *err)
{
    size_t width = dtype_width(array->layout.dtype);
    uint64_t count = shape_count(layout_shape(&array->layout));
    uint64_t length = MIN(joined ? joined->piece_length : UINT64_MAX, LARGEST_PIECE / width);
    bool untouched = joined && joined->payload == array->payload;
    Pk *names = pk_new(p, PK_LIST);
    Blob *bytes;
    TRY(numpy_bytes(p->arena, array, &bytes, err));
    for (uint64_t i = 0; untouched ? i < joined->pieces.n : i * length < count; i++) {
        int64_t n = (int64_t)MIN(length, count - i * length);
        Pk *piece = untouched ? joined->pieces.at[i] : pk_new(p, PK_CALL);
        Pk *name = pk_string(p, key->kind,
                             str(arena_printf(p->arena, "%.*s@@.%zu", (int)pk_text(key).n,
                                              pk_text(key).at, (size_t)i)));
        if (!untouched)
            numpy_set_array(
                p, piece, node, array->layout.dtype, (Shape){&n, 1},
                blob_slice(p->arena, (Span){bytes, i * length * width, (uint64_t)n * width}));
        pk_put(p, pk_entries(p, p->root), name, piece);
        PUSH(p->arena, &names->items, name);
    }
    *entry = pk_new(p, PK_DICT);
    pk_put(p, *entry, pk_str(p, "OriginShape"), pk_ints(p, array->layout.dim, array->layout.rank));
    pk_put(p, *entry, pk_str(p, "slices"), names);
    return 0;
}

int slices_split(Pickle *p, const Slices *slices, Err *err)
{
    size_t n = p->protocol < 4 ? pk_pairs(p->root).n : 0;
    Pk *table = pk_new(p, PK_DICT);
    for (size_t i = 0; i < n; i += 2) {
        Pk *root = pk_entries(p, p->root), *key = root->items.at[i], *node = root->items.at[i + 1],
           *entry;
        const Joined *joined = NULL;
        NumpyArray array;
        for (size_t k = 0; k < slices->n; k++)
            joined = slices->at[k].array == node ? &slices->at[k] : joined;
        if (!pk_is_string(key) || !numpy_array(node, &array))
            continue;
        uint64_t count = shape_count(layout_shape(&array.layout));
        /* An array that was whole in the file stays so. Only an edited one has its own blob. */
        bool too_large = count > LARGEST_PIECE / dtype_width(array.layout.dtype) &&
                         array.payload->data.off == 0 &&
                         array.strides[array.layout.rank - 1] == 1 && !array.swapped;
        if (!(joined && (joined->payload == array.payload || count > joined->piece_length)) &&
            !too_large)
            continue;
        TRY(split_one(p, key, node, &array, joined, &entry, err));
        pk_put(p, table, key, entry);
        root->items.at[i] = NULL;
    }
    if (table->items.n) {
        pk_put(p, pk_entries(p, p->root), pk_str(p, SLICE_TABLE), table);
        pk_compact(pk_entries(p, p->root));
    }
    return 0;
}
