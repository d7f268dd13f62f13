#include "core/task/diff.h"

#include "core/base/text.h"
#include "core/base/workers.h"
#include "core/model/strides.h"

#include <stdlib.h>

/* Two tensors of one path. All that they need is made first, as a worker has no arena. */
typedef struct {
    DiffEntry change;
    Operand a, b;
    Blob *flipped; /* a with its axes reversed, if it then has b's shape */
    bool differs;
} Pair;

typedef struct {
    const Tolerance *tolerance;
    VEC(Pair) pairs;
} Pairs;

static Blob *flip(Arena *arena, const Tensor *a, const Tensor *b, Blob *bytes)
{
    bool mirrored =
        a->shape.rank >= 2 && a->shape.rank == b->shape.rank && dtypes[a->dtype].bits >= 8;
    for (size_t i = 0; mirrored && i < a->shape.rank; i++)
        mirrored = a->shape.dim[i] == b->shape.dim[b->shape.rank - 1 - i];
    Tensor flipped = {.dtype = a->dtype, .shape = b->shape, .extent = bytes->size};
    flipped.strides = strides_fortran(arena, b->shape);
    return mirrored && bytes->size ? tensor_over(arena, &flipped, bytes) : NULL;
}

static const char *other_quantization(const Item *a, const Item *b)
{
    static const char *const names[] = {"scale", "zero_point"};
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
    bool same_shape = shape_eq(a->shape, b->shape);
    bool comparable = compare_possible(a->dtype, b->dtype) &&
                      shape_count(a->shape) == shape_count(b->shape) &&
                      (a->dtype != b->dtype || a->bytes->size == b->bytes->size);
    int equal = comparable ? compare_equal(p->a, p->b, all->tolerance, err) : 0, transposed = 0;
    TRY(equal);
    if (comparable && !equal && p->flipped)
        TRY(transposed = compare_equal((Operand){p->flipped, a->dtype}, p->b, all->tolerance, err));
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

/* Pairs the items by path, less its first `skip` bytes on each side. Those in both come as CHANGED.
 */
static Changes align(Arena *arena, Listing x, Listing y, const size_t skip[2])
{
    Changes changes = {0};
    for (size_t i = 0, k = 0; i < x.n || k < y.n;) {
        int order = i == x.n   ? 1
                    : k == y.n ? -1
                               : strcmp(x.at[i].path + skip[0], y.at[k].path + skip[1]);
        DiffEntry change = {.kind = order < 0   ? REMOVED
                                    : order > 0 ? ADDED
                                                : CHANGED,
                            .path = order < 0 ? x.at[i].path : y.at[k].path};
        if (order == 0 && strcmp(x.at[i].path, change.path) != 0)
            change.old_path = x.at[i].path;
        change.a = order <= 0 ? x.at[i++].item : NULL;
        change.b = order >= 0 ? y.at[k++].item : NULL;
        PUSH(arena, &changes, change);
    }
    return changes;
}

typedef VEC(size_t) Lengths;

/* The lengths of what all the paths start with, up to a dot or a slash: the longest first, and 0.
 */
static Lengths shared_prefixes(Arena *arena, Listing sorted)
{
    enum { MOST_TRIED = 8 };
    Lengths lengths = {0};
    const char *first = sorted.n > 1 ? sorted.at[0].path : "";
    size_t n = 0;
    while (first[n] && first[n] == sorted.at[sorted.n - 1].path[n])
        n++;
    for (; n && lengths.n < MOST_TRIED; n--)
        if (first[n - 1] == '.' || first[n - 1] == '/')
            PUSH(arena, &lengths, n);
    PUSH(arena, &lengths, 0);
    return lengths;
}

/* Two models with no path in common may differ only by a wrapper's prefix, such as "module.". What
 * all of one's paths share may be longer than that, so shorter prefixes are tried too. */
static Changes align_tensors(Arena *arena, const Model *a, const Model *b)
{
    Listing x = model_list(arena, a, ITEM_TENSOR), y = model_list(arena, b, ITEM_TENSOR);
    Changes whole = align(arena, x, y, (size_t[2]){0});
    Lengths of_x = shared_prefixes(arena, x), of_y = shared_prefixes(arena, y);
    for (size_t i = 0; whole.n == x.n + y.n && i < of_x.n * of_y.n; i++) {
        Arena *scratch = arena_child(arena);
        Changes bare = align(scratch, x, y, (size_t[]){of_x.at[i / of_y.n], of_y.at[i % of_y.n]});
        if (bare.n == x.n || bare.n == y.n)
            return bare;
        arena_free(scratch);
    }
    return whole;
}

static Str layout_key(Arena *arena, const Tensor *tensor, uint64_t hash)
{
    Buf key = {.arena = arena};
    buf_le(&key, hash, 8);
    buf_le(&key, tensor->dtype, 1);
    buf_add(&key, tensor->shape.dim, tensor->shape.rank * sizeof(int64_t));
    return buf_view(&key);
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

static int diff_tensors(Arena *arena, const Model *a, const Model *b, const Tolerance *tolerance,
                        Meter meter, Changes *out, Err *err)
{
    Changes all = align_tensors(arena, a, b);
    Pairs work = {.tolerance = tolerance};
    for (size_t i = 0; i < all.n; i++) {
        if (all.at[i].kind != CHANGED)
            continue;
        const Tensor *x = all.at[i].a->tensor, *y = all.at[i].b->tensor;
        PUSH(arena, &work.pairs,
             (Pair){all.at[i],
                    {x->bytes, x->dtype},
                    {blob_metered(arena, y->bytes, meter), y->dtype},
                    flip(arena, x, y, x->bytes),
                    false});
    }
    TRY(workers_run(work.pairs.n, compare_pair, &work, err));
    TRY(find_renames(arena, &all, meter, err));
    for (size_t i = 0, k = 0; i < all.n; i++) {
        const Pair *pair = all.at[i].kind == CHANGED ? &work.pairs.at[k++] : NULL;
        if (pair ? pair->differs : all.at[i].path != NULL)
            PUSH(arena, out, pair ? pair->change : all.at[i]);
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

/* By their text, so that an integer is the same in formats that give it different widths. */
static int same_value(Buf texts[2], const Map unshown[2], const DiffEntry *c, Err *err)
{
    const Item *items[] = {c->a, c->b};
    Rope *ropes[2];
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
static int diff_values(Arena *arena, const Model *a, const Model *b, Changes *out, Err *err)
{
    Changes all = align(arena, model_list(arena, a, ITEM_VALUE), model_list(arena, b, ITEM_VALUE),
                        (size_t[2]){0});
    Buf texts[] = {{.arena = arena}, {.arena = arena}};
    Map unshown[] = {gather_unshown(arena, a), gather_unshown(arena, b)};
    bool both_could = holds_strings(a) && holds_strings(b);
    EACH (const DiffEntry, c, all) {
        int same = c->kind == CHANGED ? same_value(texts, unshown, c, err)
                                      : (c->a ? c->a : c->b)->field->incidental && !both_could;
        TRY(same);
        if (!same)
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
static void diff_keys(Arena *arena, const Item *a, const Item *b, ModelDiff *out)
{
    Arena *scratch = arena_child(arena);
    Map named = {0};
    EACH_CHILD (item, b)
        *map_slot(scratch, &named, str(item->name)) = item;
    EACH_CHILD (item, a) {
        const Item *other = map_get(&named, str(item->name));
        Buf path = {.arena = arena};
        if (other && !((a->flags | b->flags) & ITEM_LIST) &&
            strcmp(key_type(item), key_type(other)) != 0) {
            item_path(&path, item);
            PUSH(arena, &out->keys, (KeyChange){buf_text(&path), key_type(item), key_type(other)});
        }
        if (other && item->first)
            diff_keys(arena, item, other, out);
    }
    arena_free(scratch);
}

static void describe_vars(Buf *text, const Block *block)
{
    StrVec lines = {0};
    for (size_t i = 0; i < block->vars.n; i++) {
        const Var *var = block->vars.at[i];
        Buf line = {.arena = text->arena};
        if (var->shape.value.type != VALUE_SHAPE)
            continue;
        buf_puts(&line, "var ");
        text_escape(&line, var->name);
        buf_printf(&line, ": %s\n", var_layout_text(var).at);
        PUSH(text->arena, &lines, buf_view(&line));
    }
    strvec_sort(&lines);
    for (size_t i = 0; i < lines.n; i++)
        buf_str(text, lines.at[i]);
}

/* Every program's ops, declarations and source, a line each. */
static StrVec describe_programs(Arena *arena, const Model *model)
{
    Buf text = {.arena = arena};
    StrVec lines = {0};
    for (size_t p = 0; p < model->programs.n; p++) {
        const Program *program = model->programs.at[p];
        if (p)
            buf_printf(&text, "function %.*s:\n", STR_ARG(program->name));
        program_listing(&text, program);
        for (size_t b = 0; b < program->blocks.n; b++)
            describe_vars(&text, program->blocks.at[b]);
        for (size_t i = 0; i < program->code.n; i++)
            value_print(&text, &program->code.at[i].value);
    }
    for (Str rest = buf_view(&text), line; (line = text_token(&rest, "\n")).n;)
        PUSH(arena, &lines, line);
    return lines;
}

/* Walks both in step. A line is taken as removed or added if the rest of the other side lacks it,
 * and where both have each other's further on, as moved. */
static void diff_lines(Arena *arena, StrVec a, StrVec b, ModelDiff *out)
{
    typedef struct {
        size_t left[2];
    } Count;
    const StrVec *sides[] = {&a, &b};
    Map counts = {0};
    size_t next[2] = {0};
    for (size_t s = 0; s < 2; s++) {
        for (size_t i = 0; i < sides[s]->n; i++) {
            Count **count = (Count **)map_slot(arena, &counts, sides[s]->at[i]);
            *count = *count ? *count : NEW(arena, Count);
            (*count)->left[s]++;
        }
    }
    while (next[0] < a.n || next[1] < b.n) {
        Count *x = next[0] < a.n ? map_get(&counts, a.at[next[0]]) : NULL,
              *y = next[1] < b.n ? map_get(&counts, b.at[next[1]]) : NULL;
        bool added = !x || (y && x != y && x->left[1] >= x->left[0] && y->left[0] < y->left[1]);
        if (x != y)
            PUSH(arena, &out->program, (LineChange){added, sides[added]->at[next[added]]});
        if (x && !added) {
            x->left[0]--;
            next[0]++;
        }
        if (y && (added || x == y)) {
            y->left[1]--;
            next[1]++;
        }
    }
}

int model_diff(Arena *arena, const Model *a, const Model *b, const Tolerance *tolerance,
               Meter meter, ModelDiff *out, Err *err)
{
    *out = (ModelDiff){0};
    TRY(diff_tensors(arena, a, b, tolerance, meter, &out->tensors, err));
    TRY(diff_values(arena, a, b, &out->values, err));
    TRY(diff_unshown(arena, a, b, &out->unshown, err));
    diff_keys(arena, a->root, b->root, out);
    if (a->programs.n && b->programs.n)
        diff_lines(arena, describe_programs(arena, a), describe_programs(arena, b), out);
    return 0;
}
