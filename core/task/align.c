/* A stretch of ops is paired from both its ends, and then around the ops whose key occurs once on
 * each side. What is left is tried again with a less specific key. */
#include "core/task/align.h"

#include "core/surgery/flow.h"

#include <xxhash.h>

typedef enum { WITH_ATTRS, WITH_TENSORS, TYPE_ALONE, KEY_KINDS } KeyKind;
enum { MOST_ROUNDS = 32, FARTHEST_LOOK = 64 };

typedef struct {
    const Op *op;
    uint64_t keys[KEY_KINDS];
} Keyed;

typedef struct {
    Keyed *at;
    size_t n;
} Stretch;

typedef struct {
    Arena *arena;
    Alignment *out;
} Aligner;

static void add_stored_names(Buf *key, const Op *op, const Fields *slots)
{
    EACH (const Field, slot, *slots) {
        for (size_t i = 0; slot->use != USE_LISTS && i < slot->value.list.n; i++) {
            const Var *var = flow_value(op->block, slot->value.list.at[i].text, op);
            if (var && var->stored)
                buf_printf(key, "\n%.*s", STR_WHOLE(var->name));
        }
    }
}

static Keyed keyed(Buf *key, const Op *op)
{
    Keyed k = {.op = op};
    buf_cut(key, 0);
    buf_str(key, op->type.value.text);
    k.keys[TYPE_ALONE] = XXH3_64bits(key->at, key->n);
    add_stored_names(key, op, &op->inputs);
    buf_str(key, op->fetched);
    k.keys[WITH_TENSORS] = XXH3_64bits(key->at, key->n);
    EACH (const Field, attr, op->attrs)
        if (!attr->incidental && !op->blocks.n)
            value_print(key, &attr->value);
    k.keys[WITH_ATTRS] = XXH3_64bits(key->at, key->n);
    return k;
}

static void pair_vars(Aligner *al, const Var *a, const Var *b)
{
    if (a && b && !al->out->vars[0][a->number] && !al->out->vars[1][b->number]) {
        al->out->vars[0][a->number] = b;
        al->out->vars[1][b->number] = a;
    }
}

static void pair_names(Aligner *al, const Block *in_a, const Value *a, const Block *in_b,
                       const Value *b)
{
    for (size_t i = 0; i < MIN(a->list.n, b->list.n); i++)
        pair_vars(al, flow_value(in_a, a->list.at[i].text, NULL),
                  flow_value(in_b, b->list.at[i].text, NULL));
}

/* A loop lists its outputs in no order, so they are paired by the ops that first make them. */
static void pair_ops(Aligner *al, const Op *a, const Op *b)
{
    al->out->ops[0][a->number] = b;
    al->out->ops[1][b->number] = a;
    EACH (const Field, slot, a->outputs) {
        const Field *other = fields_find(&b->outputs, slot->name);
        if (other && !(a->blocks.n && slot->value.list.n > 1))
            pair_names(al, a->block, &slot->value, b->block, &other->value);
    }
    for (size_t i = 0; i < MIN(a->blocks.n, b->blocks.n); i++) {
        if (op_owns(a, i) && op_owns(b, i)) {
            al->out->blocks[0][a->blocks.at[i]->index] = b->blocks.at[i];
            al->out->blocks[1][b->blocks.at[i]->index] = a->blocks.at[i];
        }
    }
}

/* False if an input of `a` is already paired with a variable other than the same input of `b`. */
static bool inputs_agree(const Aligner *al, const Op *a, const Op *b)
{
    for (size_t i = 0; i < MIN(a->inputs.n, b->inputs.n); i++) {
        const Value *x = &a->inputs.at[i].value, *y = &b->inputs.at[i].value;
        if (x->list.n != 1 || y->list.n != 1)
            continue;
        const Var *from_a = flow_value(a->block, x->list.at[0].text, a),
                  *from_b = flow_value(b->block, y->list.at[0].text, b);
        if (from_a && from_b && al->out->vars[0][from_a->number] &&
            al->out->vars[0][from_a->number] != from_b)
            return false;
    }
    return true;
}

static bool are_alike(const Keyed *a, const Keyed *b, KeyKind kind)
{
    return a->keys[kind] == b->keys[kind] && value_eq(&a->op->type.value, &b->op->type.value);
}

static Stretch part(Stretch s, size_t first, size_t past)
{
    return (Stretch){s.at + first, past - first};
}

typedef struct Anchor {
    size_t count[2], place[2];
    const struct Anchor *before;
} Anchor;

/* Finds the longest run of keys that each side has once, and in the same order. Returns the run's
 * last anchor, or NULL. */
static const Anchor *find_anchors(Arena *arena, Stretch a, Stretch b, KeyKind kind)
{
    Map anchors = {0};
    VEC(const Anchor *) ends = {0};
    for (size_t side = 0; side < 2; side++) {
        Stretch s = side ? b : a;
        for (size_t i = 0; i < s.n; i++) {
            Anchor **anchor = (Anchor **)map_slot(
                arena, &anchors, (Str){(char *)&s.at[i].keys[kind], sizeof(uint64_t)});
            *anchor = *anchor ? *anchor : NEW(arena, Anchor);
            (*anchor)->count[side]++;
            (*anchor)->place[side] = i;
        }
    }
    for (size_t i = 0; i < a.n; i++) {
        Anchor *anchor = map_get(&anchors, (Str){(char *)&a.at[i].keys[kind], sizeof(uint64_t)});
        if (anchor->count[0] != 1 || anchor->count[1] != 1 ||
            !are_alike(&a.at[i], &b.at[anchor->place[1]], kind))
            continue;
        size_t low = 0, high = ends.n;
        while (low < high) {
            size_t middle = low + (high - low) / 2;
            if (ends.at[middle]->place[1] < anchor->place[1])
                low = middle + 1;
            else
                high = middle;
        }
        anchor->before = low ? ends.at[low - 1] : NULL;
        if (low == ends.n)
            PUSH(arena, &ends, anchor);
        ends.at[low] = anchor;
    }
    return ends.n ? ends.at[ends.n - 1] : NULL;
}

/* Where nothing else tells, each side skips as little as it can to reach ops of one type. */
static void align_in_step(Aligner *al, Stretch a, Stretch b)
{
    for (size_t i = 0, k = 0; i < a.n && k < b.n; i++, k++) {
        bool found = false;
        for (size_t skipped = 0; skipped < FARTHEST_LOOK && !found; skipped++) {
            for (size_t x = 0; x <= skipped && !found; x++) {
                size_t y = skipped - x;
                found =
                    i + x < a.n && k + y < b.n && are_alike(&a.at[i + x], &b.at[k + y], TYPE_ALONE);
                if (found)
                    pair_ops(al, a.at[i += x].op, b.at[k += y].op);
            }
        }
    }
}

/* Pairs are made from the first op to the last, so that an op's inputs are paired before it. */
static void align(Aligner *al, Stretch a, Stretch b, KeyKind kind, int rounds)
{
    size_t tail = 0;
    for (; a.n && b.n && are_alike(a.at, b.at, kind) && inputs_agree(al, a.at->op, b.at->op);
         a = part(a, 1, a.n), b = part(b, 1, b.n))
        pair_ops(al, a.at->op, b.at->op);
    for (; a.n && b.n && are_alike(&a.at[a.n - 1], &b.at[b.n - 1], kind); a.n--, b.n--)
        tail++;
    const Anchor *last =
        a.n && b.n && rounds < MOST_ROUNDS ? find_anchors(al->arena, a, b, kind) : NULL;
    VEC(const Anchor *) anchors = {0};
    for (; last; last = last->before)
        PUSH(al->arena, &anchors, last);
    size_t i = 0, k = 0;
    for (size_t n = anchors.n; n--; i++, k++) {
        const size_t *place = anchors.at[n]->place;
        align(al, part(a, i, place[0]), part(b, k, place[1]), WITH_ATTRS, rounds + 1);
        pair_ops(al, a.at[i = place[0]].op, b.at[k = place[1]].op);
    }
    if (anchors.n)
        align(al, part(a, i, a.n), part(b, k, b.n), WITH_ATTRS, rounds + 1);
    else if (a.n && b.n && kind + 1 < KEY_KINDS)
        align(al, a, b, kind + 1, rounds);
    else
        align_in_step(al, a, b);
    for (size_t t = 0; t < tail; t++)
        pair_ops(al, a.at[a.n + t].op, b.at[b.n + t].op);
}

static Stretch stretch_of(Aligner *al, const Block *block)
{
    Stretch s = {NEW_ARRAY(al->arena, Keyed, block->ops.n + 1), 0};
    Buf key = {.arena = al->arena};
    for (size_t i = 0; i < block->ops.n; i++)
        if (block->ops.at[i]->role != OP_DECLARES)
            s.at[s.n++] = keyed(&key, block->ops.at[i]);
    return s;
}

/* A stored variable is paired by its name, and so is the op that declares it. A block's inputs are
 * paired by their position. */
static void pair_given(Aligner *al, const Block *a, const Block *b)
{
    for (size_t i = 0, k = 0; i < a->vars.n; i++) {
        const Var *var = a->vars.at[i], *other = map_get(&b->var_named, var->name);
        if (var->persistable.value.integer && other && other->persistable.value.integer &&
            (var->stored || !var->born))
            pair_vars(al, var, other);
        if (var->stored && other && other->stored && var->born && other->born)
            pair_ops(al, a->ops.at[var->born - 1], b->ops.at[other->born - 1]);
        if (var->stored || var->born || a->program->naming != NAMES_BY_SCOPE)
            continue;
        while (k < b->vars.n && (b->vars.at[k]->stored || b->vars.at[k]->born))
            k++;
        if (other && !other->stored && !other->born && !a->index)
            pair_vars(al, var, other);
        else if (k < b->vars.n && (a->index || !map_get(&a->var_named, b->vars.at[k]->name)))
            pair_vars(al, var, b->vars.at[k]);
        k++;
    }
}

Alignment align_programs(Arena *arena, const Program *a, const Program *b)
{
    Alignment out = {.programs = {a, b}};
    Aligner al = {arena, &out};
    for (size_t side = 0; side < 2; side++) {
        out.ops[side] = NEW_ARRAY(arena, const Op *, out.programs[side]->ops.n);
        out.vars[side] = NEW_ARRAY(arena, const Var *, out.programs[side]->vars.n);
        out.blocks[side] = NEW_ARRAY(arena, const Block *, out.programs[side]->blocks.n);
    }
    for (size_t i = 0, loose = 0; i < a->blocks.n; i++) {
        const Block *block = a->blocks.at[i];
        while (loose < b->blocks.n && b->blocks.at[loose]->owner)
            loose++;
        if (!block->owner && loose < b->blocks.n) {
            out.blocks[1][loose] = block;
            out.blocks[0][i] = b->blocks.at[loose++];
        }
        if (!out.blocks[0][i])
            continue;
        pair_given(&al, block, out.blocks[0][i]);
        align(&al, stretch_of(&al, block), stretch_of(&al, out.blocks[0][i]), WITH_ATTRS, 0);
    }
    return out;
}
