#include "core/format/extents.h"

#include <stdlib.h>

static int by_place(const void *a, const void *b)
{
    Span x = (*(Extent *const *)a)->bytes, y = (*(Extent *const *)b)->bytes;
    return x.off != y.off ? (x.off > y.off) - (x.off < y.off) : (x.len > y.len) - (x.len < y.len);
}

void extents_share(Model *model, Part *part, Extents extents)
{
    if (extents.n)
        qsort(extents.at, extents.n, sizeof(Extent *), by_place);
    for (size_t first = 0, past; first < extents.n; first = past) {
        Span all = extents.at[first]->bytes;
        for (past = first + 1; past < extents.n && extents.at[past]->bytes.off < all.off + all.len;
             past++)
            all.len =
                MAX(all.len, extents.at[past]->bytes.off + extents.at[past]->bytes.len - all.off);
        Storage *storage = model_add_storage(model, part, blob_slice(&model->arena, all));
        for (size_t i = first; i < past; i++) {
            extents.at[i]->storage = storage;
            extents.at[i]->offset = extents.at[i]->bytes.off - all.off;
        }
    }
}

void extents_patch(Rope *out, Extents extents, Blob *file, uint64_t start, const Draft *draft)
{
    for (size_t i = 0; i < extents.n; i++) {
        const Extent *extent = extents.at[i];
        if (extent->bytes.off < start || !draft->edit_of[extent->storage->index])
            continue;
        rope_add(out, (Span){file, start, extent->bytes.off - start});
        rope_add(out, blob_whole(draft_storage(draft, extent->storage)));
        start = extent->bytes.off + extent->storage->blob->size;
    }
    rope_add(out, (Span){file, start, file->size - MIN(start, file->size)});
}
