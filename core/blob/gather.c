#include "core/blob/gather.h"

#include "core/base/limit.h"

#include <inttypes.h>
#include <stdlib.h>

/* Boxes whose runs are shorter than this are read whole, and dealt out in memory. */
enum { LONG_RUN = 1 << 16 };

/* A stretch of one dimension, within a stretch of each dimension before it. It lies in one box, or
 * is cut again along the next dimension. */
typedef struct Slab {
    int64_t end;
    const Box *box;
    const struct Slab *inner;
    size_t n;
} Slab;

typedef struct {
    Blob blob;
    Gathering of;
    Slab all;
} Gathered;

BoxRun gather_locate(const Blob *gathered, uint64_t off)
{
    const Gathering *g = &((const Gathered *)gathered)->of;
    const Slab *slab = &((const Gathered *)gathered)->all;
    int64_t index[MOST_DIMENSIONS];
    uint64_t rest = off / g->width, step = g->width;
    for (size_t k = g->rank; k--; rest /= (uint64_t)g->dim[k])
        index[k] = (int64_t)(rest % (uint64_t)g->dim[k]);
    for (size_t k = 0; k < g->rank && !slab->box; k++) {
        size_t low = 0, high = slab->n - 1;
        while (low < high) {
            size_t middle = low + (high - low) / 2;
            if (slab->inner[middle].end <= index[k])
                low = middle + 1;
            else
                high = middle;
        }
        slab = &slab->inner[low];
    }
    BoxRun run = {slab->box, off % g->width, 0};
    for (size_t k = g->rank; k--;) {
        run.off += (uint64_t)(index[k] - run.box->start[k]) * step;
        step *= (uint64_t)run.box->size[k];
        if (!run.len && run.box->size[k] < g->dim[k])
            run.len = step - run.off;
    }
    run.len = run.len ? run.len : step - run.off;
    return run;
}

static uint64_t run_length(const Gathering *g, const Box *box)
{
    uint64_t len = g->width;
    for (size_t k = g->rank; k--;) {
        len *= (uint64_t)box->size[k];
        if (box->size[k] < g->dim[k])
            break;
    }
    return len;
}

static Span gathered_under(Blob *blob, uint64_t off)
{
    BoxRun run = gather_locate(blob, off);
    const Span *bytes = &run.box->bytes;
    uint64_t whole = run_length(&((Gathered *)blob)->of, run.box);
    return whole < LONG_RUN && whole < bytes->len
               ? (Span){0}
               : (Span){bytes->blob, bytes->off + run.off, run.len};
}

/* What one box has of a range of the array, which is always one stretch of that box. */
typedef struct {
    uint64_t off, len;
    const char *next;
} Share;

static int deal(const Gathered *g, Share *shares, char *held, char *to, Span range, Err *err)
{
    const Box *boxes = g->of.boxes.at;
    BoxRun run;
    for (uint64_t at = 0; at < range.len; at += run.len) {
        run = gather_locate(range.blob, range.off + at);
        Share *share = &shares[run.box - boxes];
        share->off = share->len ? share->off : run.off;
        share->len += MIN(run.len, range.len - at);
    }
    for (uint64_t at = 0; at < range.len; at += run.len) {
        run = gather_locate(range.blob, range.off + at);
        Share *share = &shares[run.box - boxes];
        if (!share->next) {
            TRY(blob_read(run.box->bytes.blob, held, share->len, run.box->bytes.off + share->off,
                          err));
            share->next = held;
            held += share->len;
        }
        memcpy(to + at, share->next, MIN(run.len, range.len - at));
        share->next += MIN(run.len, range.len - at);
    }
    return 0;
}

static int gathered_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    const Gathered *g = (Gathered *)blob;
    size_t table = g->of.boxes.n * sizeof(Share);
    char *room = malloc(table + MIN(len, (size_t)CHUNK));
    int rc = room ? 0 : FAIL_MEMORY(err);
    for (size_t done = 0; done < len && rc == 0; done += CHUNK)
        rc = deal(g, memset(room, 0, table), room + table, (char *)to + done,
                  (Span){blob, off + done, MIN(len - done, (size_t)CHUNK)}, err);
    free(room);
    return rc;
}

static void announce_slab(const Slab *slab, int64_t first, int64_t past)
{
    int64_t start = 0;
    if (slab->box)
        blob_will_read(slab->box->bytes);
    for (size_t i = 0; i < slab->n; start = slab->inner[i++].end)
        if (slab->inner[i].end > first && start < past)
            announce_slab(&slab->inner[i], 0, INT64_MAX);
}

/* Announces the whole of each box that has one of the span's rows, and no replica. */
static void gathered_will_read(Span span)
{
    const Gathered *g = (Gathered *)span.blob;
    uint64_t row = g->blob.size / (g->of.rank ? (uint64_t)g->of.dim[0] : 1);
    announce_slab(&g->all, (int64_t)(span.off / row),
                  (int64_t)((span.off + span.len - 1) / row + 1));
}

typedef struct {
    Arena *arena, *scratch;
    const Gathering *g;
    uint64_t *budget;
    int64_t corner[MOST_DIMENSIONS]; /* of the slab in hand */
} Sorter;

static int by_start(const void *a, const void *b, void *dimension)
{
    const Box *x = *(Box *const *)a, *y = *(Box *const *)b;
    size_t k = *(size_t *)dimension;
    return x->start[k] != y->start[k] ? (x->start[k] > y->start[k]) - (x->start[k] < y->start[k])
                                      : (x > y) - (x < y);
}

/* Whether the boxes are all in one place, and fill the dimensions from `k` on. */
static bool fill_as_one(const Gathering *g, Box *const *boxes, size_t n, size_t k)
{
    for (size_t d = 0; d < g->rank; d++) {
        if (d >= k && boxes[0]->size[d] < g->dim[d])
            return false;
        for (size_t i = 1; i < n; i++)
            if (boxes[i]->start[d] != boxes[0]->start[d] || boxes[i]->size[d] != boxes[0]->size[d])
                return false;
    }
    return true;
}

static int refuse_corner(const Sorter *s, const char *what, size_t k, Err *err)
{
    Buf index = {.arena = s->scratch};
    for (size_t d = 0; d < s->g->rank; d++)
        buf_printf(&index, "%s%" PRId64, d ? "," : "", d < k ? s->corner[d] : 0);
    return DAMAGED(err, "%s the element [%s]", what, buf_text(&index));
}

static int sort_into(Sorter *s, Slab *slab, Box **boxes, size_t n, size_t k, Err *err)
{
    if (n >= *s->budget)
        return FAIL(err, EFBIG, "the tensors are cut into more pieces than the limit of %d",
                    MOST_CUTS);
    *s->budget -= n;
    if (n && fill_as_one(s->g, boxes, n, k)) {
        for (size_t i = 1; i < n; i++)
            boxes[i - 1]->next_replica = boxes[i];
        slab->box = boxes[0];
        return 0;
    }
    if (!n || k == s->g->rank)
        return refuse_corner(s, n ? "two pieces overlap at" : "no piece holds", k, err);
    qsort_r(boxes, n, sizeof(Box *), by_start, &k);
    Box **open = NEW_ARRAY(s->scratch, Box *, 2 * n), **lent = open + n;
    VEC(Slab) inner = {0};
    size_t next = 0, count = 0;
    for (int64_t at = 0; at < s->g->dim[k]; at = inner.at[inner.n - 1].end) {
        size_t kept = 0;
        for (size_t i = 0; i < count; i++)
            if (open[i]->start[k] + open[i]->size[k] > at)
                open[kept++] = open[i];
        for (count = kept; next < n && boxes[next]->start[k] == at;)
            open[count++] = boxes[next++];
        Slab each = {.end = next < n ? boxes[next]->start[k] : s->g->dim[k]};
        for (size_t i = 0; i < count; i++)
            each.end = MIN(each.end, (lent[i] = open[i])->start[k] + open[i]->size[k]);
        s->corner[k] = at;
        TRY(sort_into(s, &each, lent, count, k + 1, err));
        PUSH(s->scratch, &inner, each);
    }
    slab->inner = arena_copy(s->arena, inner.at, inner.n * sizeof(Slab));
    slab->n = inner.n;
    return 0;
}

int blob_gathered(Arena *arena, Gathering gathering, uint64_t *budget, Blob **out, Err *err)
{
    static const BlobOps ops = {
        .read = gathered_read, .under = gathered_under, .will_read = gathered_will_read};
    Gathered *g =
        arena_copy(arena, &(Gathered){{&ops, gathering.width}, gathering, {0}}, sizeof *g);
    Sorter s = {arena, arena_child(arena), &g->of, budget, {0}};
    VEC(Box *) filled = {0};
    for (size_t k = 0; k < gathering.rank; k++)
        g->blob.size *= (uint64_t)gathering.dim[k];
    EACH (Box, box, gathering.boxes) {
        for (size_t k = 0; box->bytes.len && k < gathering.rank; k++)
            if (box->size[k] < 1 || !within((uint64_t)box->start[k], (uint64_t)box->size[k],
                                            (uint64_t)gathering.dim[k]))
                return DAMAGED(err, "a piece reaches outside the tensor in dimension %zu", k);
        if (box->bytes.len)
            PUSH(s.scratch, &filled, box);
    }
    TRY(g->blob.size ? sort_into(&s, &g->all, filled.at, filled.n, 0, err) : 0);
    arena_free(s.scratch);
    *out = &g->blob;
    return 0;
}

void boxes_add_stretch(Arena *arena, Gathering *gathering, Box box, uint64_t first, uint64_t past)
{
    size_t rank = gathering->rank;
    for (uint64_t at = first, taken; at < past; at += taken) {
        int64_t *start = NEW_ARRAY(arena, int64_t, 2 * rank), *size = start + rank;
        uint64_t step = 1;
        taken = 1;
        for (size_t k = rank; k--; step *= (uint64_t)box.size[k]) {
            uint64_t index = at / step % (uint64_t)box.size[k];
            bool grows = taken == step && at % step == 0;
            start[k] = box.start[k] + (int64_t)index;
            size[k] =
                grows ? (int64_t)MAX(MIN((uint64_t)box.size[k] - index, (past - at) / step), 1UL)
                      : 1;
            taken *= (uint64_t)size[k];
        }
        PUSH(arena, &gathering->boxes,
             (Box){start,
                   size,
                   {box.bytes.blob, box.bytes.off + (at - first) * gathering->width,
                    taken * gathering->width},
                   box.own,
                   NULL});
    }
}
