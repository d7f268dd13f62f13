/* Finding the data in a pickle that may be a tensor's, and that no item shows as one. */
#include "core/pickle/bytes.h"
#include "core/pickle/tree.h"

#include <inttypes.h>

/* A payload of fewer bytes than this is reported only if it is an array's. */
enum { LARGE = 1024 };

typedef struct {
    Walk *walk;
    Map item_of; /* by the address of a value's node; made when it is first needed */
} Search;

static const Item *holder_of(Search *s, const Pk *payload)
{
    Walk *walk = s->walk;
    const Pk *value = walk->values.holder[payload->id];
    for (Item *item = s->item_of.n || !value ? NULL : walk->model->root->first; item;
         item = item_after(item, walk->model->root))
        if (item->kind == ITEM_VALUE && item->part == walk->part)
            map_put_by_address(walk->pickle->arena, &s->item_of,
                               walk->pickle->nodes.at[((Place *)item->own)->node - 1], item);
    return value ? map_get_by_address(&s->item_of, value) : NULL;
}

static void report_unshown(Search *s, Pk *payload, const char *what)
{
    Model *model = s->walk->model;
    const Item *item = holder_of(s, payload);
    payload->marks |= MARK_SEEN;
    model_add_unshown(
        model, item, payload_data(&model->arena, payload), "%s%s%s%s (%" PRIu64 " bytes)", what,
        item ? " in '" : " that no key leads to",
        item ? item_label(s->walk->pickle->arena, item) : "", item ? "'" : "", payload->data.len);
}

/* Python 2 has one type for text and bytes. */
static int is_text(Walk *walk, const Pk *payload, Err *err)
{
    Str head;
    if (payload->kind != PK_STR8)
        return 0;
    TRY(payload_head(walk->pickle->arena, payload, LARGE, &head, err));
    for (size_t i = 0; i < head.n; i++)
        if ((uint8_t)head.at[i] < '\t')
            return 0;
    return 1;
}

/* Between processes, torch and Paddle pickle a tensor as a handle to memory that both can see. */
static void warn_of_handles(const Walk *walk)
{
    for (size_t i = 0; i < walk->pickle->nodes.n; i++) {
        const Pk *node = walk->pickle->nodes.at[i];
        if (node->kind == PK_GLOBAL && str_ends(node->module, "multiprocessing.reductions")) {
            model_warn(walk->model, "it has tensors that were pickled for another process, as "
                                    "handles to shared memory, with no data to show");
            return;
        }
    }
}

int walk_unshown(Walk *walk, Err *err)
{
    Search s = {.walk = walk};
    PkVec nodes = walk->pickle->nodes;
    NumpyArray array;
    for (size_t i = 0; i < nodes.n; i++) {
        Pk *other = nodes.at[i]->kind == PK_CALL ? numpy_other_array(nodes.at[i]) : NULL;
        if (other)
            report_unshown(&s, other, "a NumPy array of another type");
        else if (numpy_array(nodes.at[i], &array) && array.payload->data.len)
            array.payload->marks |= MARK_SEEN;
    }
    warn_of_handles(walk);
    for (size_t i = 0; i < nodes.n; i++) {
        Pk *payload = pk_payload(nodes.at[i]);
        if (!payload || (payload->marks & MARK_SEEN) || payload->data.len < LARGE)
            continue;
        int text = is_text(walk, payload, err);
        TRY(text);
        if (!text)
            report_unshown(&s, payload, "the bytes");
    }
    return 0;
}
