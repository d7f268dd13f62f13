#include "core/base/json.h"
#include "core/format/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>

enum { ALIGNMENT = 8, LEAST_ROOM = 1 << 14 };

const char *const safetensors_dtypes[DT_COUNT] = {
    [DT_BOOL] = "BOOL",
    [DT_E2M1FN] = "F4",
    [DT_E2M3FN] = "F6_E2M3",
    [DT_E3M2FN] = "F6_E3M2",
    [DT_UINT8] = "U8",
    [DT_INT8] = "I8",
    [DT_E5M2] = "F8_E5M2",
    [DT_E4M3FN] = "F8_E4M3",
    [DT_E8M0FNU] = "F8_E8M0",
    [DT_E4M3FNUZ] = "F8_E4M3FNUZ",
    [DT_E5M2FNUZ] = "F8_E5M2FNUZ",
    [DT_INT16] = "I16",
    [DT_UINT16] = "U16",
    [DT_FLOAT16] = "F16",
    [DT_BFLOAT16] = "BF16",
    [DT_INT32] = "I32",
    [DT_UINT32] = "U32",
    [DT_FLOAT32] = "F32",
    [DT_COMPLEX64] = "C64",
    [DT_FLOAT64] = "F64",
    [DT_INT64] = "I64",
    [DT_UINT64] = "U64",
};

/* A tensor on its way into a file. */
typedef struct {
    const Item *item;
    Blob *bytes;
    uint64_t rank[3]; /* what orders the data */
    uint64_t begin;
} Placed;

typedef VEC(Placed *) Placement;

static int by_rank(const void *a, const void *b)
{
    const uint64_t *x = (*(Placed *const *)a)->rank, *y = (*(Placed *const *)b)->rank;
    size_t i = x[0] != y[0] ? 0 : x[1] != y[1] ? 1 : 2;
    return (x[i] > y[i]) - (x[i] < y[i]);
}

/* Data stays in its old order, unless that would leave a tensor unaligned, which torch cannot map.
 * Then the widest go first. Returns the size of the data. */
static uint64_t lay_out(Placement order)
{
    bool aligned = false;
    uint64_t end = 0;
    for (int round = 0; round < 2 && !aligned && order.n; round++) {
        for (size_t i = 0; round && i < order.n; i++)
            order.at[i]->rank[0] = ALIGNMENT - dtype_width(order.at[i]->item->tensor->dtype);
        qsort(order.at, order.n, sizeof(Placed *), by_rank);
        aligned = true;
        end = 0;
        for (size_t i = 0; i < order.n; end += order.at[i++]->bytes->size) {
            order.at[i]->begin = end;
            aligned &= end % dtype_width(order.at[i]->item->tensor->dtype) == 0;
        }
    }
    return end;
}

/* Whether each tensor begins where it did. Only a large file grows in place, so only there may some
 * tensors be new. */
static bool moves_nothing(Placement order, bool is_large)
{
    for (size_t i = 0; i < order.n; i++)
        if (order.at[i]->begin != order.at[i]->rank[1] && !(is_large && !order.at[i]->item->origin))
            return false;
    return true;
}

/* Where in a block the data should start, so that a filesystem can share the most with the old
 * file. */
static uint64_t best_start(Placement order, const File *old)
{
    uint64_t shared[SHARED_BLOCK] = {0}, best = 0;
    for (size_t i = 0; i < order.n; i++) {
        const Placed *p = order.at[i];
        if (p->item->origin)
            shared[(LENGTH + old->header_size + p->rank[1] - p->begin) % SHARED_BLOCK] +=
                p->bytes->size;
    }
    for (uint64_t start = 0; start < SHARED_BLOCK; start += ALIGNMENT)
        best = shared[start] > shared[best] ? start : best;
    return best;
}

/* The size to which a header's text is padded. A header that still fits its old room lets the
 * commit be a patch, so a large file gets room for as much text again. */
static uint64_t header_size(const Plan *plan, const File *old, Placement order, uint64_t text,
                            uint64_t data)
{
    bool is_large = plan_is_large(plan, data);
    if (moves_nothing(order, is_large) && text <= old->header_size &&
        (!is_large || old->header_size - text <= data / 10))
        return old->header_size;
    uint64_t roomy = text + MIN(MAX(text, (uint64_t)LEAST_ROOM), data / 20);
    roomy += (best_start(order, old) - LENGTH - roomy) % SHARED_BLOCK;
    return is_large && roomy <= LARGEST_HEADER ? roomy : text + -text % ALIGNMENT;
}

static void print_metadata(Buf *header, const Item *folder)
{
    buf_puts(header, ",\"" METADATA "\":{");
    EACH_CHILD (item, folder) {
        json_quote(header, item->key);
        buf_byte(header, ':');
        json_quote(header, item->field->value.text);
        buf_puts(header, item->next ? "," : "");
    }
    buf_byte(header, '}');
}

static void print_tensor(Buf *header, const Placed *placed)
{
    const Item *item = placed->item;
    buf_byte(header, ',');
    json_quote(header, item->key);
    buf_printf(header, ":{\"dtype\":\"%s\",\"shape\":[", safetensors_dtypes[item->tensor->dtype]);
    shape_print(header, item->tensor->shape);
    buf_printf(header, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]", placed->begin,
               placed->begin + placed->bytes->size);
    buf_puts(header, item->origin ? ((Member *)item->origin->own)->extra : "");
    buf_byte(header, '}');
}

/* Gives a tensor's place in the old file, so that tensors that stay side by side make one piece of
 * the new file. A server's file is left in slices, as they say how far to fetch ahead. */
static Span in_old_file(const Part *part, Blob *bytes)
{
    Span place;
    return part && !part->source->remote && blob_lies_in(bytes, &part->source->blob, &place)
               ? place
               : blob_whole(bytes);
}

/* `part` and `draft` are NULL for a new file. */
static int build(const Plan *plan, const Part *part, const Draft *draft, const Item *root,
                 Blob **out, Err *err)
{
    Arena *arena = plan->arena, *scratch = arena_child(arena);
    const File *old = part ? part->own : &(File){0};
    Placement listed = {0}, order = {0};
    Buf header = {.arena = arena};
    buf_reserve(&header, old->header_size + old->header_size / 2);
    EACH_CHILD (item, root) {
        if (part && item->part && item->part != part)
            continue;
        if (item->kind == ITEM_FOLDER && (item->first || old->has_metadata))
            print_metadata(&header, item);
        if (item->kind != ITEM_TENSOR)
            continue;
        Placed placed = {
            item,
            draft ? draft_bytes(draft, item->tensor) : item->tensor->bytes,
            {0, item->origin ? ((Member *)item->origin->own)->begin : UINT64_MAX, listed.n},
            0};
        placed.rank[2] += placed.bytes->size ? MOST_ITEMS : 0;
        PUSH(scratch, &listed, arena_copy(scratch, &placed, sizeof placed));
        PUSH(scratch, &order, listed.at[listed.n - 1]);
    }
    uint64_t data = lay_out(order);
    for (size_t i = 0; i < listed.n; i++)
        print_tensor(&header, listed.at[i]);
    buf_puts(&header, header.n ? "}" : "{}");
    header.at[0] = '{';
    buf_fill(&header, ' ', header_size(plan, old, order, header.n, data) - header.n);
    if (header.n > LARGEST_HEADER)
        return REFUSE(err, "a safetensors header cannot be larger than %d bytes", LARGEST_HEADER);
    Rope *rope = rope_new(arena);
    rope_le(rope, header.n, LENGTH);
    rope_add(rope, blob_whole(blob_memory(arena, buf_view(&header))));
    for (size_t i = 0; i < order.n; i++)
        rope_add(rope, in_old_file(part, order.at[i]->bytes));
    arena_free(scratch);
    *out = &rope->blob;
    return 0;
}

int safetensors_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    Blob *content;
    TRY(build(plan, part, draft, draft->root, &content, err));
    plan_put(plan, part->source, content);
    return 0;
}

static void add_framework(Export *export)
{
    Arena *arena = export->arena;
    Item *folder = NEW(arena, Item), *item = NEW(arena, Item);
    EACH_CHILD (child, export->root)
        if (child->kind == ITEM_FOLDER)
            return;
    *item = (Item){.kind = ITEM_VALUE, .key = str(FRAMEWORK), .field = NEW(arena, Field)};
    item->field->value = value_str(VALUE_STRING, str(export->framework));
    item_attach(item, folder);
    item_attach(folder, export->root);
}

int safetensors_create(Export *export, Blob **out, Err *err)
{
    if (export->framework)
        add_framework(export);
    return build(&(Plan){.arena = export->arena}, NULL, NULL, export->root, out, err);
}
