#include "fs/edit/alone.h"

#include "fs/edit/field.h"
#include "fs/edit/rules.h"
#include "fs/tree/content.h"
#include "fs/tree/link.h"
#include "fs/tree/program.h"

#include <fnmatch.h>
#include <inttypes.h>

#define SAY(verdict, why, ...) (err_say(why, __VA_ARGS__), (verdict))

static Verdict judge_tensor(const Tree *tree, Arena *arena, const Node *file, Value *value,
                            Err *why)
{
    BlobSpace space;
    Layout layout;
    const Stage *stage = content_stage(file);
    if (!node_layout(file, &layout))
        return SAY(WAITING, why,
                   "it is a new file; set user.shape and user.dtype to add it as a tensor, or "
                   "rename it over one");
    uint64_t size = node_bytes(file, &space)->size;
    if (check_size(file->tensor, &layout, size, why) < 0 ||
        check_layout(tree, file->tensor, &layout, why) < 0)
        return file->tensor ? INVALID : WAITING;
    if (stage && stage_holes(stage))
        return SAY(WAITING, why,
                   "%" PRIu64 " of its %" PRIu64
                   " bytes are not written yet; 'ckptfs commit' takes them as zeros",
                   stage_holes(stage), size);
    return READY;
}

static Verdict judge_text(const Tree *tree, Arena *arena, const Node *file, Value *value, Err *why)
{
    if (!content_stage(file))
        return IGNORED;
    int rc = parse_field(tree, arena, file, content_stage(file), value, why);
    return rc == 0 ? READY : rc == -ENODATA && !file->field ? WAITING : INVALID;
}

static Verdict judge_value(const Tree *tree, Arena *arena, const Node *file, Value *value, Err *why)
{
    const Link *name = node_name(file);
    if (!file->field &&
        check_name(tree, name->folder, name->name, ITEM_STRINGS | ITEM_VALUES, NULL, why) < 0)
        return WAITING;
    return judge_text(tree, arena, file, value, why);
}

static Verdict judge_field(const Tree *tree, Arena *arena, const Node *file, Value *value, Err *why)
{
    return program_field(file) ? judge_text(tree, arena, file, value, why)
                               : SAY(WAITING, why,
                                     "it is a new file, which a program cannot take; remove it, or "
                                     "rename it over an existing file");
}

/* A flush would have given its values to its tensor, or left a refusal. */
static Verdict judge_view(const Tree *tree, Arena *arena, const Node *file, Value *value, Err *why)
{
    return SAY(WAITING, why, "it was truncated, and not written; write it again, or revert it");
}

Verdict judge_content(const Tree *tree, Arena *arena, const Node *file, Value *value, Err *why)
{
    static Verdict (*const judge_in[])(const Tree *, Arena *, const Node *, Value *, Err *) = {
        [AREA_PARAMS] = judge_tensor,
        [AREA_META] = judge_value,
        [AREA_PROGRAM] = judge_field,
        [AREA_VIEW] = judge_view,
    };
    const Content *content = file->content;
    if (content->state == CONTENT_IMPORTED || !node_name(node_named(file)))
        return IGNORED;
    if (content_is_unflushed(content->state))
        return SAY(WAITING, why, "it is still being written");
    if (content->state == CONTENT_TORN)
        return SAY(INVALID, why, "a write to it failed; write all of it again, or revert it");
    if (content->change.refusal)
        return SAY(INVALID, why, "%s", content->change.refusal);
    return judge_in[role_of(file)](tree, arena, file, value, why);
}

/* A removal needs no quiet second if a rename made it, or something else has taken its name. */
static bool is_due(const Tree *tree, const Link *link, bool quiet)
{
    if (link->state != NAME_REMOVED)
        return link->state == NAME_VACATED;
    return quiet || folder_find(link->folder, link->name) ||
           folder_find_across(tree, link->folder, link->name);
}

static bool goes_with_folder(const Tree *tree, const Link *link, bool quiet)
{
    Err ignored;
    for (Link *above = link->folder->names; above; above = above->folder->names) {
        const Link *principal = link_principal(tree, above);
        if (is_due(tree, principal, quiet) && check_removable(tree, principal, &ignored) == 0)
            return true;
    }
    return false;
}

static Verdict judge_removal(const Tree *tree, Link *link, bool quiet, Err *why)
{
    if (goes_with_folder(tree, link, quiet))
        return READY;
    if (link->state == NAME_PARKED && node_name_in(link->node, NAME_SCRATCH))
        return SAY(WAITING, why,
                   "it was renamed to a scratch name, and nothing has taken its place");
    if (link->state == NAME_PARKED)
        return SAY(WAITING, why,
                   "it was to be replaced, and nothing has taken its place; make it again, or "
                   "revert it");
    if (!is_due(tree, link, quiet))
        return SAY(WAITING, why, "it is removed, and that is committed after a quiet second");
    return link_is_mirror(tree, link) || check_removable(tree, link, why) == 0 ? READY : INVALID;
}

/* `sed -i` closes such a file, and then renames it over the one that it edits. */
static bool is_named_by_sed(const Link *link)
{
    return link->state == NAME_NEW && role_of(link->node) == AREA_META &&
           fnmatch("sed[[:alnum:]][[:alnum:]][[:alnum:]][[:alnum:]][[:alnum:]][[:alnum:]]",
                   link->name, 0) == 0;
}

Verdict judge_name(const Tree *tree, Link *link, bool quiet, Err *why)
{
    const Node *node = link->node;
    if (link->state == NAME_SCRATCH || role_of(node) == AREA_VIEW)
        return IGNORED;
    /* What was in an op's or a variable's folder goes with that. */
    const Link *member = link_of_member(link);
    if (member && member != link && name_is_gone(member->state))
        return IGNORED;
    if (link->change.refusal)
        return SAY(INVALID, why, "%s", link->change.refusal);
    if (name_is_gone(link->state))
        return judge_removal(tree, link, quiet, why);
    if (!quiet && is_named_by_sed(link))
        return SAY(WAITING, why,
                   "it is named as sed names its temporary files, so it is added only after a "
                   "quiet second");
    int rc = link->state == NAME_NEW && role_of(node) == AREA_PARAMS && !node->folder
                 ? check_name(tree, link->folder, link->name, ITEM_OPEN, NULL, why)
                 : check_move(tree, link, link->folder, link->name, why);
    return rc < 0 ? WAITING : READY;
}
