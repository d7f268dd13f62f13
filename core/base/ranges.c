#include "core/base/ranges.h"

#include <stdlib.h>

size_t ranges_seek(const Ranges *set, uint64_t off)
{
    size_t low = 0, high = set->n;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->at[middle].end > off)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

int ranges_add(Ranges *set, uint64_t start, uint64_t end, Err *err)
{
    if (start >= end)
        return 0;
    if (set->n == set->cap) {
        Range *at = reallocarray(set->at, 2 * set->cap + 2, sizeof *at);
        if (!at)
            return FAIL_MEMORY(err);
        set->at = at;
        set->cap = 2 * set->cap + 2;
    }
    size_t first = start ? ranges_seek(set, start - 1) : 0, past = first;
    for (; past < set->n && set->at[past].start <= end; past++) {
        start = MIN(start, set->at[past].start);
        end = MAX(end, set->at[past].end);
    }
    memmove(set->at + first + 1, set->at + past, (set->n - past) * sizeof *set->at);
    set->n = set->n + 1 - (past - first);
    set->at[first] = (Range){start, end};
    return 0;
}

void ranges_clip(Ranges *set, uint64_t end)
{
    size_t n = ranges_seek(set, end);
    if (n < set->n && set->at[n].start < end)
        set->at[n++].end = end;
    set->n = n;
}

uint64_t ranges_count(const Ranges *set, uint64_t start, uint64_t end)
{
    uint64_t count = 0;
    for (size_t i = ranges_seek(set, start); i < set->n && set->at[i].start < end; i++)
        count += MIN(end, set->at[i].end) - MAX(start, set->at[i].start);
    return count;
}

void ranges_free(Ranges *set)
{
    free(set->at);
    *set = (Ranges){0};
}

int range_compare(const void *a, const void *b)
{
    const Range *x = a, *y = b;
    return x->start != y->start ? (x->start > y->start) - (x->start < y->start)
                                : (x->end > y->end) - (x->end < y->end);
}
