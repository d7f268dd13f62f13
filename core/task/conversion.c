#include "core/task/conversion.h"

#include "core/num/cast.h"

const char *conversion_path(const Conversion *c, const Item *item)
{
    Buf path = {.arena = c->arena};
    item_path(&path, item);
    return item->parent ? buf_text(&path) : "the whole checkpoint";
}

void conversion_remark(const Conversion *c, const Tally *tally, const char *what)
{
    if (tally->count)
        export_remark(c->export, what, conversion_path(c, tally->first), tally->count);
}

int conversion_bytes(const Conversion *c, const Tensor *tensor, Meter meter, Blob **out, Err *err)
{
    *out = blob_metered(c->arena, tensor->bytes, meter);
    if (c->dtypes[tensor->index] == tensor->dtype)
        return 0;
    Cast *cast = NEW(c->arena, Cast);
    TRY(cast_init(cast, *out, tensor->dtype, c->dtypes[tensor->index], ROUND_AS_TORCH, err));
    *out = &cast->blob;
    return 0;
}
