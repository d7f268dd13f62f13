#include "core/task/conversion.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/model/strides.h"
#include "core/model/unpacking.h"
#include "core/num/cast.h"

const char *conversion_path(const Conversion *c, const Item *item)
{
    Buf path = {.arena = c->arena};
    item_path(&path, item = item->origin ? item->origin : item);
    return item->parent ? buf_text(&path) : "the whole checkpoint";
}

void conversion_remark(const Conversion *c, const Tally *tally, const char *what)
{
    if (tally->count)
        export_remark(c->export, what, conversion_path(c, tally->first), tally->count);
}

/* Reading by tiles makes one pass over the stored rows serve many of the new ones. */
static Blob *transpose(Arena *arena, const Tensor *tensor, Layout *layout, bool is_remote)
{
    int64_t strides[MOST_DIMENSIONS];
    size_t last = layout->rank - 1;
    /* A strided tensor is transposed from its storage, as its own bytes are tiled already. */
    Tensor view =
        tensor->strides ? *tensor : (Tensor){.dtype = tensor->dtype, .extent = tensor->bytes->size};
    tensor_strides(tensor, strides);
    int64_t across = strides[last];
    layout->dim[last] = tensor->shape.dim[last - 1];
    layout->dim[last - 1] = tensor->shape.dim[last];
    strides[last] = strides[last - 1];
    strides[last - 1] = across;
    view.shape = layout_shape(layout);
    view.strides = strides;
    Blob *under = tensor->strides ? tensor->storage->blob : tensor->bytes;
    return view.extent ? tensor_tiled_over(arena, &view, under, is_remote) : tensor->bytes;
}

int conversion_tensor(const Conversion *c, const Item *item, Meter meter, Tensor *out, Err *err)
{
    const Tensor *tensor = item->origin->tensor;
    Layout layout = layout_of(c->dtypes[tensor->index], tensor->shape);
    if (layout.dtype != tensor->dtype)
        tensor = tensor_unpacked(c->arena, tensor);
    Blob *bytes =
        blob_metered(c->arena,
                     c->transposed[item->origin->index]
                         ? transpose(c->arena, tensor, &layout, path_is_address(c->model->main))
                         : tensor->bytes,
                     meter);
    if (layout.dtype != tensor->dtype) {
        Cast *cast = NEW(c->arena, Cast);
        TRY(cast_init(cast, bytes, tensor->dtype, layout.dtype, ROUND_AS_TORCH, err));
        bytes = &cast->blob;
    }
    *out = (Tensor){.dtype = layout.dtype,
                    .shape = shape_copy(c->arena, layout_shape(&layout)),
                    .extent = bytes->size,
                    .bytes = bytes,
                    .storage = NEW(c->arena, Storage)};
    out->storage->blob = bytes;
    return 0;
}

static void spell_keys(Buf *out, const Item *item)
{
    if (item->parent->parent) {
        spell_keys(out, item->parent);
        buf_byte(out, '/');
    }
    name_encode(out, item->key);
}

void conversion_note(const Conversion *c, const Item *item, const Item *made)
{
    Buf path = {.arena = c->arena};
    spell_keys(&path, made);
    PUSH(c->arena, &c->out->tensors,
         (Outgoing){conversion_path(c, item), buf_text(&path),
                    (item->origin ? item->origin : item)->tensor, made->tensor});
}
