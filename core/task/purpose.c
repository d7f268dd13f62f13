#include "core/task/purpose.h"

#include "core/base/text.h"
#include "core/num/number.h"

#include <math.h>

typedef struct {
    Arena *arena;
    Map quantized; /* by place_key(): the layers that hold a quantized tensor, and those tensors */
    Map packed;    /* by place_key(): the layers whose weight has one of torch's quantized dtypes */
    Map with_weights; /* by address: the folders that hold a tensor of several elements */
} Survey;

/* What follows the last dot of a key. */
static Str last_part(Str key)
{
    const char *dot = key.n ? memrchr(key.at, '.', key.n) : NULL;
    return dot ? str_from(key, (size_t)(dot + 1 - key.at)) : key;
}

static bool is_among(Str word, const char *words)
{
    Str rest = str(words);
    for (Str each; (each = text_token(&rest, " ")).n;)
        if (each.n == word.n && strncasecmp(each.at, word.at, word.n) == 0)
            return true;
    return false;
}

static bool has_word(Str name, const char *words)
{
    for (Str word; (word = text_token(&name, "_-/ ")).n;)
        if (is_among(word, words))
            return true;
    return false;
}

static Str place_key(const Survey *s, const Item *folder, Str prefix)
{
    return str(arena_printf(s->arena, "%p/%.*s", (const void *)folder, (int)prefix.n, prefix.at));
}

/* The key without its last part and that part's dot. */
static Str layer_of(Str key)
{
    size_t n = key.n - last_part(key).n;
    return (Str){key.at, n ? n - 1 : 0};
}

static void note_tensor(Survey *s, const Item *item)
{
    const DTypeInfo *type = &dtypes[item->tensor->dtype];
    Str name = last_part(item->key);
    if (shape_count(item->tensor->shape) > 1)
        map_put_by_address(s->arena, &s->with_weights, item->parent, item);
    const Item *whole = item->parent->flags & ITEM_PARTS ? item->parent : item;
    if (dtype_quantized(item->tensor->dtype))
        *map_slot(s->arena, &s->packed, place_key(s, whole->parent, layer_of(whole->key))) = s;
    if ((type->bits <= 8 && type->class != CLASS_BOOL) || dtype_quantized(item->tensor->dtype) ||
        (type->class != CLASS_FLOAT && has_word(name, "qweight qzeros packed zero weight"))) {
        *map_slot(s->arena, &s->quantized, place_key(s, item->parent, layer_of(item->key))) = s;
        *map_slot(s->arena, &s->quantized, place_key(s, item->parent, item->key)) = s;
    }
}

static bool has_text(Str key, const char *texts)
{
    Str rest = str(texts);
    for (Str each; (each = text_token(&rest, " ")).n;)
        if (key.n && memmem(key.at, key.n, each.at, each.n))
            return true;
    return false;
}

/* A norm's or a logit's "scale" is a weight, so that word counts only beside a quantized tensor. */
static bool is_scale(const Survey *s, const Item *item)
{
    Str name = last_part(item->key);
    if ((str_is(name, "bias") || (item->parent->flags & ITEM_TUPLE)) &&
        map_get(&s->packed, place_key(s, item->parent, layer_of(item->key))))
        return true;
    if (item->tensor->dtype == DT_E8M0FNU ||
        has_text(item->key, "activation_post_process. fake_quant. _quanter. observer.") ||
        is_among(name, "weight_scale weight_scale_inv weight_scale_2 input_scale output_scale "
                       "activation_scale weight_global_scale input_global_scale scale_weight "
                       "scale_input q_scale k_scale v_scale kv_scale amax _amax"))
        return true;
    return (has_word(name, "scale scales scb absmax amax zero zeros") ||
            is_among(name, "quant_map nested_quant_map biases")) &&
           map_get(&s->quantized, place_key(s, item->parent, layer_of(item->key)));
}

static bool is_optimizers(const Item *item)
{
    const Str *kind = item_note(item, "kind");
    return kind && str_is(*kind, "optimizer");
}

/* A single whole number that bfloat16 might not hold is a count, and never a weight. */
static bool is_large_count(const Tensor *tensor)
{
    enum { ALWAYS_EXACT = 256 };
    char element[16];
    if (dtypes[tensor->dtype].class != CLASS_FLOAT ||
        blob_read(tensor->bytes, element, tensor->bytes->size, 0, &(Err){0}) < 0)
        return false;
    long double value = number_exact(tensor->dtype, element);
    return isfinite(value) && value > ALWAYS_EXACT && value == floorl(value);
}

/* Some of Paddle's optimizers keep their powers once for each element of a weight. */
static bool is_counter(const Item *item)
{
    Str name = last_part(item->key);
    if (shape_count(item->tensor->shape) != 1)
        return str_ends(name, "_0") && has_text(name, "_pow_ _mu_product_ _rho_");
    return (is_optimizers(item) && !item->tensor->shape.rank &&
            !has_word(item->key, "avg momentum")) ||
           has_word(name, "step steps iter iteration iterations epoch updates count pow") ||
           is_among(name, "lr decay eps") || is_large_count(item->tensor);
}

static bool is_score(const Survey *s, const Item *item)
{
    if (shape_count(item->tensor->shape) != 1 || item_note(item, "kind") || item->var)
        return false;
    for (const Item *above = item->parent; above; above = above->parent)
        if (is_among(above->key, "state_dict model_state_dict model module"))
            return false;
    if (has_word(last_part(item->key), "best kth"))
        return true;
    return s->with_weights.n && !map_get_by_address(&s->with_weights, item->parent);
}

static Purpose purpose_of(const Survey *s, const Item *item)
{
    Str name = last_part(item->key);
    return is_among(name, "min_val max_val") ? PURPOSE_BOUND
           : is_counter(item)                ? PURPOSE_COUNTER
           : is_scale(s, item)               ? PURPOSE_SCALE
           : is_score(s, item)               ? PURPOSE_SCORE
           : has_word(name, "mask")          ? PURPOSE_MASK
                                             : PURPOSE_WEIGHT;
}

const Purpose *purposes_find(Arena *arena, const Model *model)
{
    Purpose *purposes = NEW_ARRAY(arena, Purpose, model->tensors.n);
    Survey s = {.arena = arena_child(arena)};
    EACH_ITEM (item, model->root)
        if (item->kind == ITEM_TENSOR)
            note_tensor(&s, item);
    EACH_ITEM (item, model->root)
        if (item->kind == ITEM_TENSOR && !purposes[item->tensor->index])
            purposes[item->tensor->index] = purpose_of(&s, item);
    arena_free(s.arena);
    return purposes;
}
