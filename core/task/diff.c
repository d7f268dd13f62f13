#include "core/task/diff.h"

#include "core/base/workers.h"
#include "core/model/strides.h"
#include "core/model/unpacking.h"
#include "core/task/lookalikes.h"
#include "core/task/pairing.h"

const char *const change_words[CHANGE_KINDS] = {"added", "removed",    "renamed", "reshaped",
                                                "cast",  "transposed", "changed"};

/* Two tensors of one path. All that they need is made first, as a worker has no arena. */
typedef struct {
    DiffEntry change;
    Operand a, b; /* their values */
    Blob *stored_b;
    Blob *flipped; /* a with its axes reversed, if it then has b's shape */
    bool differs;
} Pair;

typedef struct {
    const Tolerance *tolerance;
    VEC(Pair) pairs;
} Pairs;

static Operand operand_of(Arena *arena, const Tensor *tensor)
{
    tensor = tensor_unpacked(arena, tensor);
    return (Operand){tensor->bytes, tensor_readable(tensor).dtype};
}

static Blob *flip(Arena *arena, const Tensor *a, const Tensor *b, Operand values)
{
    bool mirrored = a->shape.rank >= 2 && a->shape.rank == b->shape.rank &&
                    values.bytes->size == shape_count(a->shape) * dtype_width(values.dtype);
    for (size_t i = 0; mirrored && i < a->shape.rank; i++)
        mirrored = a->shape.dim[i] == b->shape.dim[b->shape.rank - 1 - i];
    Tensor flipped = {.dtype = values.dtype, .shape = b->shape, .extent = values.bytes->size};
    flipped.strides = strides_fortran(arena, b->shape);
    return mirrored && flipped.extent && dtypes[values.dtype].bits >= 8
               ? tensor_over(arena, &flipped, values.bytes)
               : NULL;
}

static const char *other_quantization(const Item *a, const Item *b)
{
    static const char *const names[] = {"scale", "zero_point", "ggml_type", "ggml_shape"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const Str *x = item_note(a, names[i]), *y = item_note(b, names[i]);
        if (x && y && !str_eq(*x, *y))
            return names[i];
    }
    return NULL;
}

static int compare_pair(void *context, size_t index, Err *err)
{
    const Pairs *all = context;
    Pair *p = &all->pairs.at[index];
    const Tensor *a = p->change.a->tensor, *b = p->change.b->tensor;
    Layout other = layout_of(a->dtype, a->shape);
    Tensor respelled = *a;
    if (layout_respell(&other) && other.dtype == b->dtype) {
        respelled.dtype = p->a.dtype = other.dtype;
        respelled.shape = layout_shape(&other);
        a = &respelled;
    }
    bool same_shape = shape_eq(a->shape, b->shape), same_dtype = a->dtype == b->dtype;
    bool comparable =
        shape_count(a->shape) == shape_count(b->shape) &&
        (same_dtype ? a->bytes->size == b->bytes->size && compare_possible(p->a.dtype, p->b.dtype)
                    : dtypes[p->a.dtype].class != CLASS_PACKED &&
                          dtypes[p->b.dtype].class != CLASS_PACKED);
    int equal = 0, transposed = 0;
    /* Packed tensors of one type are equal by their bytes, and need unpacking only if those differ.
     */
    bool by_bytes = same_dtype && p->a.dtype != a->dtype;
    if (comparable && by_bytes)
        TRY(equal = blob_equal(blob_whole(a->bytes), blob_whole(p->stored_b), err));
    if (comparable && !equal && (!by_bytes || all->tolerance->given))
        TRY(equal = compare_equal(p->a, p->b, all->tolerance, err));
    if (comparable && !equal && p->flipped)
        TRY(transposed =
                compare_equal((Operand){p->flipped, p->a.dtype}, p->b, all->tolerance, err));
    p->change.xattr = other_quantization(p->change.a, p->change.b);
    p->differs = p->change.xattr || !equal || !same_shape ||
                 (a->dtype != b->dtype && !all->tolerance->given);
    p->change.kind = transposed             ? TRANSPOSED
                     : !same_shape          ? RESHAPED
                     : a->dtype != b->dtype ? CAST
                                            : CHANGED;
    if (!p->differs && p->change.old_path) {
        p->differs = true;
        p->change.kind = RENAMED;
    }
    p->change.measured = comparable && !equal && !transposed;
    return p->change.measured
               ? compare_fully(p->a, p->b, all->tolerance, &p->change.difference, err)
               : 0;
}

/* An item that is on both sides is CHANGED until it has been compared. */
static Changes changes_of(Arena *arena, Couples couples)
{
    Changes changes = {0};
    EACH (const Couple, c, couples)
        PUSH(arena, &changes,
             (DiffEntry){.kind = !c->b   ? REMOVED
                                 : !c->a ? ADDED
                                         : CHANGED,
                         .path = c->path,
                         .old_path = c->old_path,
                         .a = c->a,
                         .b = c->b});
    return changes;
}

typedef struct Candidate {
    DiffEntry *change;
    struct Candidate *next;
} Candidate;

/* A removed tensor and an added one with equal bytes are one that was renamed. Equal ones pair up
 * in the order of their paths. Only those whose layout is on both sides are read. */
static int find_renames(Arena *arena, Changes *changes, Meter meter, Err *err)
{
    Map layouts[2] = {{0}}, removed = {0};
    for (size_t i = 0; i < changes->n; i++) {
        DiffEntry *c = &changes->at[i];
        if (c->kind <= REMOVED)
            *map_slot(arena, &layouts[c->kind],
                      layout_key(arena, (c->a ? c->a : c->b)->tensor, 0)) = c;
    }
    for (int side = REMOVED; side >= ADDED; side--) {
        for (size_t n = 0; n < changes->n; n++) {
            DiffEntry *c = &changes->at[side == REMOVED ? changes->n - 1 - n : n];
            const Tensor *tensor =
                (side == REMOVED ? c->a : c->b) ? (side == REMOVED ? c->a : c->b)->tensor : NULL;
            uint64_t hash;
            if ((int)c->kind != side || !tensor ||
                !map_get(&layouts[!side], layout_key(arena, tensor, 0)))
                continue;
            TRY(blob_xxh3(blob_whole(blob_metered(arena, tensor->bytes, meter)), &hash, err));
            Candidate **first =
                (Candidate **)map_slot(arena, &removed, layout_key(arena, tensor, hash));
            int same = side == ADDED && *first && !other_quantization((*first)->change->a, c->b)
                           ? blob_equal(blob_whole((*first)->change->a->tensor->bytes),
                                        blob_whole(tensor->bytes), err)
                           : 0;
            TRY(same);
            if (side == REMOVED)
                *first = arena_copy(arena, &(Candidate){c, *first}, sizeof(Candidate));
            if (!same)
                continue;
            *c = (DiffEntry){.kind = RENAMED,
                             .path = c->path,
                             .old_path = (*first)->change->path,
                             .a = (*first)->change->a,
                             .b = c->b};
            (*first)->change->path = NULL;
            *first = (*first)->next;
        }
    }
    return 0;
}

/* A tied head is in a training checkpoint, and left out of a published one. */
static void forget_second_names(Arena *arena, Changes changes)
{
    Map paired = {0};
    EACH (const DiffEntry, c, changes) {
        if (c->a && c->b) {
            map_put_by_address(arena, &paired, c->a->tensor, c);
            map_put_by_address(arena, &paired, c->b->tensor, c);
        }
    }
    EACH (DiffEntry, c, changes)
        if (!(c->a && c->b) && map_get_by_address(&paired, (c->a ? c->a : c->b)->tensor))
            c->path = NULL;
}

static int diff_tensors(Pairing *pairing, const DiffOptions *options, ModelDiff *out, Err *err)
{
    Arena *arena = pairing->arena;
    Meter meter = options->meter;
    Changes all = changes_of(arena, pair_tensors(pairing, options->by_training_names));
    Pairs work = {.tolerance = &options->tolerance};
    for (size_t i = 0; i < all.n; i++) {
        if (all.at[i].kind != CHANGED)
            continue;
        const Tensor *x = all.at[i].a->tensor, *y = all.at[i].b->tensor;
        Tensor metered = *y;
        metered.bytes = blob_metered(arena, y->bytes, meter);
        Pair pair = {
            all.at[i], operand_of(arena, x), operand_of(arena, &metered), metered.bytes, NULL,
            false};
        pair.flipped = flip(arena, x, y, pair.a);
        PUSH(arena, &work.pairs, pair);
        blob_will_read(blob_whole(x->bytes));
        blob_will_read(blob_whole(y->bytes));
    }
    TRY(workers_run(work.pairs.n, compare_pair, &work, err));
    TRY(find_renames(arena, &all, meter, err));
    if (options->ignore_names)
        forget_second_names(arena, all);
    for (size_t i = 0, k = 0; i < all.n; i++) {
        const Pair *pair = all.at[i].kind == CHANGED ? &work.pairs.at[k++] : NULL;
        DiffEntry change = pair ? pair->change : all.at[i];
        bool equal = (pair && !pair->differs) || (change.kind == RENAMED && options->ignore_names);
        Changes *list = equal ? &out->equal : &out->tensors;
        if (change.path)
            PUSH(arena, list, change);
    }
    return 0;
}

static bool holds_strings(const Model *model)
{
    EACH_CHILD (item, model->root)
        if (item->flags & ITEM_STRINGS)
            return true;
    return false;
}

/* By the address of a value: the bytes in it that its text does not show, end to end. */
static Map gather_unshown(Arena *arena, const Model *model)
{
    Map ropes = {0};
    EACH (const Unshown, unshown, model->unshown) {
        if (!map_get_by_address(&ropes, unshown->item))
            map_put_by_address(arena, &ropes, unshown->item, rope_new(arena));
        rope_add(map_get_by_address(&ropes, unshown->item), unshown->bytes);
    }
    return ropes;
}

/* Values are compared by their text, so that an integer is the same in formats that give it
 * different widths. Where both formats tell the type, that counts too. */
static int same_value(Buf texts[2], const Map unshown[2], const DiffEntry *c, Err *err)
{
    const Item *items[] = {c->a, c->b};
    Rope *ropes[2];
    if (c->a->field->typed && c->b->field->typed)
        return value_eq(&c->a->field->value, &c->b->field->value);
    for (size_t i = 0; i < 2; i++) {
        buf_cut(&texts[i], 0);
        value_print_inline(&texts[i], &items[i]->field->value);
        ropes[i] = map_get_by_address(&unshown[i], items[i]);
    }
    if (!str_eq(buf_view(&texts[0]), buf_view(&texts[1])))
        return 0;
    return ropes[0] && ropes[1]
               ? blob_equal(blob_whole(&ropes[0]->blob), blob_whole(&ropes[1]->blob), err)
               : 1;
}

/* The name of the framework that wrote a file counts only if the other file could have one. */
static int diff_values(const Pairing *pairing, bool with_strings, Changes *out, Err *err)
{
    Arena *arena = pairing->arena;
    const Model *a = pairing->models[0], *b = pairing->models[1];
    Changes all = changes_of(arena, pair_values(pairing));
    Buf texts[] = {{.arena = arena}, {.arena = arena}};
    Map unshown[] = {gather_unshown(arena, a), gather_unshown(arena, b)};
    bool both_could = holds_strings(a) && holds_strings(b);
    EACH (const DiffEntry, c, all) {
        int same = c->kind == CHANGED ? same_value(texts, unshown, c, err)
                                      : (c->a ? c->a : c->b)->field->incidental && !both_could;
        TRY(same);
        if (!same && (with_strings || !item_is_about(c->a ? c->a : c->b)))
            PUSH(arena, out, *c);
    }
    return 0;
}

/* What a conversion has left out is no difference. */
static int diff_unshown(Arena *arena, const Model *a, const Model *b, bool *differs, Err *err)
{
    Map ropes[] = {gather_unshown(arena, a), gather_unshown(arena, b)};
    Rope *x = map_get_by_address(&ropes[0], NULL), *y = map_get_by_address(&ropes[1], NULL);
    int same = x && y ? blob_equal(blob_whole(&x->blob), blob_whole(&y->blob), err)
                      : x == y || a->parts.at[0]->format != b->parts.at[0]->format;
    *differs = same == 0;
    return MIN(same, 0);
}

static const char *key_type(const Item *item)
{
    return item->flags & ITEM_NUMBERED ? "integer" : item->odd_key ? "other" : "string";
}

/* The items of a list have no keys, only places. */
static void diff_keys(const Pairing *pairing, const Item *a, const Item *b, ModelDiff *out)
{
    Arena *arena = pairing->arena;
    Arena *scratch = arena_child(arena);
    Map named = {0};
    EACH_CHILD (item, b)
        *map_slot(scratch, &named, str(item->name)) = item;
    EACH_CHILD (item, a) {
        const Item *other = map_get(&named, str(item->name));
        Buf path = {.arena = arena};
        other = other && pairing_chooses(pairing, item, other) ? other : NULL;
        if (other && !((a->flags | b->flags) & ITEM_LIST) &&
            strcmp(key_type(item), key_type(other)) != 0) {
            item_path(&path, item);
            PUSH(arena, &out->keys, (KeyChange){buf_text(&path), key_type(item), key_type(other)});
        }
        if (other && item->first)
            diff_keys(pairing, item, other, out);
    }
    arena_free(scratch);
}

int model_diff(Arena *arena, const Model *a, const Model *b, DiffOptions *options, ModelDiff *out,
               Err *err)
{
    Pairing pairing;
    bool whole = !options->choice.only.n;
    *out = (ModelDiff){0};
    TRY(pairing_start(&pairing, arena, a, b, &options->choice, err));
    TRY(diff_tensors(&pairing, options, out, err));
    TRY(diff_values(&pairing, whole, &out->values, err));
    diff_keys(&pairing, a->root, b->root, out);
    out->remark = pairing.remark;
    if (whole && !options->no_program && a->programs.n && b->programs.n) {
        out->program = diff_programs(arena, a, b, WHOLE_PROGRAMS);
        out->source = diff_programs(arena, a, b, SOURCE_ALONE);
        out->ops = out->program.n ? diff_ops(arena, a, b) : (OpChanges){0};
    }
    return whole ? diff_unshown(arena, a, b, &out->unshown, err) : 0;
}
