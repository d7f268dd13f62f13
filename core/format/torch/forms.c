#include "core/format/torch/forms.h"

Pk *torch_storage_id(const Pk *persid)
{
    Pk *id = pk_is_kind(persid, PK_PERSID) ? persid->items.at[0] : NULL;
    return pk_is(pk_at(id, ID_KIND), "storage") ? id : NULL;
}

bool torch_find_call(Pk *node, Rebuild *out)
{
    enum { FUNCTION, CLASS, ARGS, STATE, ALL };
    if (!pk_is_kind(node, PK_CALL))
        return false;
    bool from_type = (pk_calls(node, "torch._tensor._rebuild_from_type_v2") ||
                      pk_calls(node, "torch._tensor._rebuild_from_type") ||
                      pk_calls(node, "torch.tensor._rebuild_from_type")) &&
                     pk_count(node->args) == ALL;
    Pk **parts = node->args->items.at;
    *out = from_type ? (Rebuild){&parts[FUNCTION], &parts[ARGS]}
                     : (Rebuild){&node->callee, &node->args};
    return (*out->callee)->kind == PK_GLOBAL && str_starts((*out->callee)->module, "torch");
}

bool torch_find_rebuild(Pk *node, Rebuild *out)
{
    if (!torch_find_call(node, out))
        return false;
    Str name = (*out->callee)->name;
    /* The first releases make an empty FloatTensor, say, and give it the arguments as its state. */
    if (str_ends(name, "Tensor") && pk_count(node->state) == ARG_STRIDES + 1)
        out->args = &node->state;
    else if (!str_is((*out->callee)->module, "torch._utils") ||
             !(str_starts(name, "_rebuild_tensor") || str_is(name, "_rebuild_qtensor")))
        return false;
    return torch_storage_id(pk_at(*out->args, ARG_STORAGE));
}

bool torch_read_size(const Pk *node, Layout *out)
{
    return pk_to_ints(pk_is_kind(node, PK_CALL) ? pk_arg(node, 0) : node, out->dim, MOST_DIMENSIONS,
                      &out->rank);
}

Wrapper torch_wrapper(Pk *node, Pk ***parts)
{
    static const struct {
        const char *function;
        Wrapper wrapper;
    } known[] = {
        {"torch._utils._rebuild_parameter", WRAPS_PARAMETER},
        {"torch._utils._rebuild_parameter_with_state", WRAPS_PARAMETER},
        {"torch.nn.parameter.Parameter", WRAPS_PARAMETER},
        {"torch.autograd.variable.Variable", WRAPS_PARAMETER},
        {"torch._utils._rebuild_device_tensor_from_cpu_tensor", WRAPS_DEVICE},
        {"torch._utils._rebuild_device_tensor_from_numpy", WRAPS_DEVICE},
        {"torch._utils._rebuild_xla_tensor", WRAPS_DEVICE},
        {"torch._utils._rebuild_mlc_tensor", WRAPS_DEVICE},
    };
    enum { EARLY_STATE = 5 };
    Rebuild r;
    if (!torch_find_call(node, &r))
        return WRAPS_NOTHING;
    const Pk *callee = *r.callee;
    *parts = r.args;
    if (str_is(callee->module, "torch.jit._pickle") && pk_count(*r.args) &&
        !str_is(callee->name, "build_tensor_from_id") &&
        (str_starts(callee->name, "build_") || str_is(callee->name, "restore_type_tag")))
        return WRAPS_TYPED;
    for (size_t i = 0; i < COUNT(known); i++) {
        if (!pk_names(callee, known[i].function))
            continue;
        bool in_state = known[i].wrapper == WRAPS_PARAMETER && pk_count(node->state) == EARLY_STATE;
        *parts = in_state ? &node->state : r.args;
        if (pk_is_kind(pk_at(**parts, 0), PK_CALL))
            return in_state ? WRAPS_IN_STATE : known[i].wrapper;
    }
    return WRAPS_NOTHING;
}

Pk **torch_unwrap(Pk *node)
{
    Pk **parts;
    return torch_wrapper(node, &parts) ? &(*parts)->items.at[0] : NULL;
}
