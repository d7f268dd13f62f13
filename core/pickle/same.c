#include "core/pickle/same.h"

typedef struct {
    Arena *arena;
    const Pk **twin;  /* by the id of a node of the graph: the node that was read for it */
    const Pk **owner; /* by the id of a node that was read: the graph's node */
    PkVec waiting;    /* pairs that are still to be compared */
} Comparison;

static void expect(Comparison *c, Pk *meant, Pk *found)
{
    PUSH(c->arena, &c->waiting, meant);
    PUSH(c->arena, &c->waiting, found);
}

static bool same_scalar(const Pk *a, const Pk *b)
{
    if (a->kind == PK_GLOBAL)
        return str_eq(a->module, b->module) && str_eq(a->name, b->name);
    if (a->kind < PK_GLOBAL)
        return a->integer == b->integer;
    return a->data.len == b->data.len &&
           (!a->text || !b->text || memcmp(a->text, b->text, a->data.len) == 0);
}

static bool same_node(Comparison *c, const Pk *a, const Pk *b)
{
    Pk *space[2][4];
    if (!a || !b)
        return a == b;
    if (a->kind != b->kind)
        return a->kind == PK_BYTES && pk_calls(b, "_codecs.encode");
    if (a->kind < PK_TUPLE)
        return same_scalar(a, b);
    if (c->twin[a->id] == b)
        return true;
    /* A tuple cannot change, so it may be written twice. Anything else must stay one object. */
    if (a->kind != PK_TUPLE && (c->twin[a->id] || c->owner[b->id]))
        return false;
    c->twin[a->id] = b;
    c->owner[b->id] = a;
    PkVec mine = pk_children(a, space[0]), theirs = pk_children(b, space[1]);
    if (mine.n != theirs.n || (a->kind == PK_CALL && a->opcode != b->opcode))
        return false;
    /* A call to which nothing is added may have empty contents, or none. */
    for (size_t side = 0; a->kind == PK_CALL && side < 2; side++)
        if (space[side][2] && !space[side][2]->items.n)
            space[side][2] = NULL;
    for (size_t i = 0; i < mine.n; i++)
        expect(c, mine.at[i], theirs.at[i]);
    return true;
}

static bool same_graph(Arena *arena, const Pickle *graph, PkVec calls, const Pickle *read)
{
    Comparison c = {.arena = arena,
                    .twin = NEW_ARRAY(arena, const Pk *, graph->nodes.n),
                    .owner = NEW_ARRAY(arena, const Pk *, read->nodes.n)};
    size_t n = 0;
    for (size_t i = 0; i < read->nodes.n; i++)
        if (read->nodes.at[i]->kind == PK_CALL && n++ < calls.n)
            expect(&c, calls.at[n - 1], read->nodes.at[i]);
    for (expect(&c, graph->root, read->root); c.waiting.n;) {
        c.waiting.n -= 2;
        if (!same_node(&c, c.waiting.at[c.waiting.n], c.waiting.at[c.waiting.n + 1]))
            return false;
    }
    for (size_t i = 0; i < graph->dropped.n; i++)
        if (graph->dropped.at[i]->kind == PK_CALL && !c.twin[graph->dropped.at[i]->id])
            return false;
    return n == calls.n;
}

int pickle_check_same(const Pickle *graph, PkVec calls, Blob *written, uint64_t start, Err *err)
{
    Arena *scratch = arena_child(graph->arena);
    Pickle read;
    int rc = pickle_read(scratch, written, start, &read, err);
    if (rc == -EBADMSG ||
        (rc == 0 && (read.end != written->size || !same_graph(scratch, graph, calls, &read))))
        rc = REFUSE(err, "its pickle cannot be written again with the same objects and calls");
    arena_free(scratch);
    return rc;
}
