/* Judging each pending change by itself. agree.c then judges them together. */
#include "core/base/text.h"
#include "fs/edit/internal.h"

#include <inttypes.h>

#define SAY(verdict, why, ...) (err_say(why, __VA_ARGS__), (verdict))

Str link_key(Arena *arena, const Link *link)
{
    Buf key = {.arena = arena};
    if (link->origin && strcmp(link->name, link->origin->name) == 0)
        return link->origin->key;
    name_decode(&key, str(link->name));
    return buf_view(&key);
}

static Verdict judge_value(const Tree *tree, Arena *arena, Pending *p, Err *why)
{
    const Node *node = p->node;
    const Link *name = node_name(node);
    if (!p->stage)
        return IGNORED;
    if (!node->field && (node->area != AREA_META ||
                         check_name(tree, name->folder, name->name, ITEM_STRINGS, NULL, why) < 0))
        return node->area == AREA_META
                   ? WAITING
                   : SAY(WAITING, why, "it is a new file, and a program takes none");
    const Value *like = node->field ? &node->field->value : &(Value){.type = VALUE_STRING};
    if (parse_field(arena, like, p->stage, &p->value, why) < 0)
        return INVALID;
    return READY;
}

static Verdict judge_tensor(const Tree *tree, Pending *p, Err *why)
{
    const Node *node = p->node;
    Verdict wrong = node->tensor ? INVALID : WAITING;
    Layout layout;
    if (!node_layout(node, &layout))
        return SAY(WAITING, why,
                   "it is a new file; set user.shape and user.dtype to add it as a tensor, or "
                   "rename it over one");
    uint64_t size = p->stage ? p->stage->blob.size : node->tensor ? node->tensor->bytes->size : 0;
    if (check_size(node->tensor, &layout, size, why) < 0 ||
        check_layout(tree, node->tensor, &layout, why) < 0)
        return wrong;
    if (p->stage && stage_holes(p->stage))
        return SAY(WAITING, why,
                   "%" PRIu64 " of its %" PRIu64
                   " bytes are not written yet; 'ckptfs commit' takes them as zeros",
                   stage_holes(p->stage), size);
    return READY;
}

Verdict judge_file(const Tree *tree, Arena *arena, Pending *p, Err *why)
{
    const Node *node = p->node;
    if (p->absorbed || !node_name(node_owner(node)))
        return IGNORED;
    if (p->unflushed && node->writers)
        return SAY(WAITING, why, "it is still being written");
    if (p->torn)
        return SAY(INVALID, why, "a write to it failed; write all of it again, or revert it");
    if (p->refusal)
        return SAY(INVALID, why, "%s", p->refusal);
    if (area_is_view(node->area))
        return SAY(WAITING, why, "it was truncated, and not written");
    return node->area == AREA_PARAMS ? judge_tensor(tree, p, why)
                                     : judge_value(tree, arena, p, why);
}

static bool goes_with_folder(const Judge *judge, const Link *link)
{
    for (const Link *above = link->folder->names; above; above = above->folder->names)
        if (above->removed && (judge->removals || above->due) && above->origin &&
            (above->origin->flags & ITEM_FREE) &&
            !(link->folder->area == AREA_META && (above->origin->flags & ITEM_PARAMS)))
            return true;
    return false;
}

bool outlives_removal(const Link *link)
{
    return link->folder->area == AREA_META && link->origin->kind == ITEM_FOLDER &&
           (link->origin->flags & (ITEM_PARAMS | ITEM_STRINGS));
}

static Verdict judge_removal(const Judge *judge, const Link *link, Err *why)
{
    if (goes_with_folder(judge, link))
        return READY;
    if (link->parked)
        return SAY(WAITING, why,
                   "it was renamed to a scratch name, and nothing has taken its place");
    if (!judge->removals && !link->due)
        return SAY(WAITING, why, "it is removed, and that is committed after a quiet second");
    return outlives_removal(link) || check_free(link->origin, why) == 0 ? READY : INVALID;
}

static Verdict judge_link(const Judge *judge, const Link *link, Err *why)
{
    const Node *node = link->node;
    if (link->removed)
        return judge_removal(judge, link, why);
    if (link->home)
        return link_is_moved(link) || link_is_retargeted(link) ? READY : IGNORED;
    if (link->scratch || area_is_view(node->area))
        return IGNORED;
    if (node->folder)
        return READY;
    /* A new file's own line in the status says what it lacks. */
    if (!node->tensor && !(node->pending && node->pending->verdict == READY))
        return IGNORED;
    return node->area != AREA_PARAMS ||
                   check_name(judge->tree, link->folder, link->name, ITEM_OPEN, NULL, why) == 0
               ? READY
               : WAITING;
}

void judge_all(Judge *judge)
{
    Tree *tree = judge->tree;
    Err why;
    for (Pending *p = tree->pending; p; p = p->next) {
        p->verdict = judge_file(tree, judge->arena, p, &why);
        p->why = p->verdict > READY ? arena_str(judge->arena, str(why.msg)).at : NULL;
        p->drafted = NULL;
        if (p->node->field && p->node->area == AREA_PROGRAM && p->verdict != IGNORED)
            PUSH(judge->arena, &judge->fields, p);
    }
    for (Link *link = tree->changed, *next; link; link = next) {
        next = link->next_changed;
        link->verdict = judge_link(judge, link, &why);
        link->why = link->verdict > READY ? arena_str(judge->arena, str(why.msg)).at : NULL;
        link->drafted = NULL;
        if (link->verdict == IGNORED && link->home && !link->hidden)
            link_forget_change(tree, link);
    }
    if (tree->store.model->programs.n)
        judge_agreement(judge);
    /* A new tensor is committed only under a name that can be. */
    for (Pending *p = tree->pending; p; p = p->next) {
        const Link *name = p->node->names;
        while (name && name->verdict != READY)
            name = name->next_name;
        if (p->verdict == READY && node_is_plain(p->node) && !name)
            p->verdict = IGNORED;
    }
}
