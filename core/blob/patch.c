#include "core/blob/patch.h"

#include <stdlib.h>

/* Equal bytes within one block do not split a patch. */
enum { BLOCK = 4096, STEP = 1 << 16, GLANCE = 256, LONG_RUN = 2 * STEP };

int patches_between(Arena *arena, Blob *old, Blob *new, Range range, Patches *out, Err *err)
{
    char before[STEP], after[STEP];
    bool running = false;
    for (uint64_t at = range.start; at < range.end; at += STEP) {
        size_t len = MIN(range.end - at, (uint64_t)STEP);
        /* Amid bytes that all change, a glance at the end of each step will do. */
        int same = running && len == STEP && out->at[out->n - 1].bytes.len >= LONG_RUN
                       ? blob_equal((Span){old, at + STEP - GLANCE, GLANCE},
                                    (Span){new, at + STEP - GLANCE, GLANCE}, err)
                       : 1;
        TRY(same);
        if (!same) {
            out->at[out->n - 1].bytes.len = at + STEP - out->at[out->n - 1].off;
            continue;
        }
        TRY(blob_read(old, before, len, at, err));
        TRY(blob_read(new, after, len, at, err));
        for (size_t block = 0; block < len; block += BLOCK) {
            size_t start = block, end = MIN(len, block + BLOCK);
            if (memcmp(before + start, after + start, end - start) == 0) {
                running = false;
                continue;
            }
            while (before[start] == after[start])
                start++;
            while (before[end - 1] == after[end - 1])
                end--;
            if (!running)
                PUSH(arena, out, (Patch){at + start, {new, at + start, 0}});
            running = true;
            out->at[out->n - 1].bytes.len = at + end - out->at[out->n - 1].off;
        }
    }
    return 0;
}

static int by_offset(const void *a, const void *b)
{
    uint64_t x = ((const Patch *)a)->off, y = ((const Patch *)b)->off;
    return (x > y) - (x < y);
}

int blob_patched(Arena *arena, Blob *base, Patches *patches, Blob **out, Err *err)
{
    Rope *rope = rope_new(arena);
    if (patches->n)
        qsort(patches->at, patches->n, sizeof(Patch), by_offset);
    for (size_t i = 0; i < patches->n; i++) {
        const Patch *patch = &patches->at[i];
        if (patch->off < rope->blob.size || !within(patch->off, patch->bytes.len, base->size))
            return REFUSE(err, "two edits change the same bytes");
        rope_add(rope, (Span){base, rope->blob.size, patch->off - rope->blob.size});
        rope_add(rope, patch->bytes);
    }
    rope_add(rope, (Span){base, rope->blob.size, base->size - rope->blob.size});
    *out = &rope->blob;
    return 0;
}
