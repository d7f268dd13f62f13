/* Committing, reverting, undoing and remounting, a disk that fills, and edits of a program. */
#include "core/base/path.h"
#include "fs/edit/commit.h"
#include "fs/edit/files.h"
#include "fs/edit/names.h"
#include "fs/edit/restore.h"
#include "fs/edit/revert.h"
#include "fs/edit/save.h"
#include "fs/edit/status.h"
#include "fs/edit/step.h"
#include "fs/edit/undo.h"
#include "fs/tree/change.h"
#include "fs/tree/check.h"
#include "fs/tree/folder.h"
#include "fs/tree/link.h"
#include "tests/model/expect.h"
#include "tests/model/moves.h"
#include "tests/model/states.h"

/* Whether every pending change is one that a checkpoint with free names must take. */
static bool is_all_valid(Step *s)
{
    EACH_NAME (name, s->plain)
        if (name->standing == OPEN || name->standing == PARKED ||
            (is_live(name) && !name->scratch && name->path[0] == 'p' && !is_folder(name->file) &&
             (!plain_is_whole(name->file) || strcmp(name->file->dtype, "float32") != 0) &&
             name->file->node->content))
            return false;
    EACH_CHANGE (change, s->tree) {
        const Content *content = change_content(change);
        const Node *node = content ? content->node : change_link(change)->node;
        if (role_of(node) != AREA_PARAMS || (content && content->state == CONTENT_TORN) ||
            (!content && change_link(change)->state == NAME_PARKED))
            return false;
    }
    return s->bench->fixture->free && !disk_is_full;
}

/* `ckptfs commit` gives a view that was refused another try, unless its tensor has changed
 * since. */
static void take_refused_views(Step *s)
{
    EACH_NAME (name, s->plain) {
        Node *node = is_live(name) ? bench_resolve(s->tree, name->path) : NULL;
        Str *bytes = &name->file->bytes,
            now = node && !node->folder ? bench_read(s->arena, s->tree, node) : *bytes;
        for (size_t i = 0; i < COUNT(s->bench->refused); i++)
            if (s->bench->refused[i] == change_digest(*bytes, now))
                *bytes = now;
    }
}

static void commit(Step *s)
{
    bool valid = is_all_valid(s);
    Node *listing = bench_resolve(s->tree, "program/listing.txt");
    bool foreseen = listing && !s->ed->writers;
    /* `ckptfs commit` takes holes as zeros, and tries again what was refused. */
    EACH_CHANGE (change, s->tree) {
        const Stage *stage = change_content(change) ? change_content(change)->stage : NULL;
        foreseen &= !change->refusal && !(stage && stage_holes(stage));
    }
    Str preview = foreseen ? bench_read(s->arena, s->tree, listing) : str("");
    narrate(s, "commit");
    bool done = succeeded(s, edit_commit(s->ed, CONSENT_TO_ZEROS, &s->err), 0, disk_is_full) &&
                bench_pending(s->bench) == 0;
    EXPECT(done || !valid, "changes that are valid were not committed");
    EXPECT(!done || !foreseen || str_eq(preview, bench_read(s->arena, s->tree, listing)),
           "listing.txt did not show what was then committed");
    take_refused_views(s);
    s->effect = COMMITS;
}

static void gather(Step *s)
{
    narrate(s, "a quiet second");
    succeeded(s, edit_gather(s->ed, CONSENT_NONE, &s->err), 0, disk_is_full);
    states_note(s->bench);
    edit_end_step(s->ed);
    states_note(s->bench);
    s->effect = MAY_COMMIT;
}

static void revert(Step *s)
{
    const char *path = roll(s, 2) ? "" : pick_path(s, NULL);
    narrate(s, "revert '%s'", path);
    int rc = edit_revert(s->ed, path, &s->err);
    EXPECT(rc == 0 || rc == -ENOENT || (rc == -EBUSY && s->ed->writers), "%s", s->err.msg);
    tree_check(s->tree);
    EXPECT(rc < 0 || *path || bench_pending(s->bench) == 0, "something is still pending");
    Plain shown = bench_look(s->arena, s->tree, NULL);
    expect_stored(s->bench, &shown);
    s->effect = RESETS;
}

static void remount(Step *s)
{
    Buf report = {.arena = s->arena};
    if (disk_is_full || !bench_can_reload(s->bench))
        return;
    narrate(s, "unmount, mount and restore");
    edit_drop_writers(s->ed);
    int saved = edit_save(s->ed, UNSAVED_BESIDE, &report, &s->err);
    succeeded(s, MIN(saved, 0), 0, false);
    states_note(s->bench);
    bench_unmount(s->bench);
    bench_mount(s->bench);
    states_note(s->bench);
    int refused = saved ? edit_restore(s->ed, &report, &s->err) : 0;
    tree_check(s->tree);
    EXPECT(refused == 0, "restore has failed: %s", refused < 0 ? s->err.msg : buf_text(&report));
    Plain after = bench_look(s->arena, s->tree, NULL);
    expect_restored(s->plain, &after, s->bench->nest && !saved);
    s->effect = RESETS;
}

static void travel(Step *s)
{
    Travel how = {.stack = states_depth(REDO) && roll(s, 2) ? REDO : UNDO,
                  .steps = 1 + roll(s, 5) / 4};
    Buf report = {.arena = s->arena};
    gather(s);
    if (!s->ed->writers && roll(s, 4))
        succeeded(s, edit_revert(s->ed, "", &s->err), 0, false);
    narrate(s, "maybe revert, and %s %zu", how.stack == UNDO ? "undo" : "redo", how.steps);
    bool possible = !s->ed->writers && !bench_pending(s->bench) && !disk_is_full &&
                    how.steps <= states_depth(how.stack);
    int rc = edit_undo(s->ed, how, &report, &s->err);
    EXPECT((rc == 0) == possible, "%s", possible ? s->err.msg : "it should have been refused");
    states_expect(how.stack, possible ? how.steps : 0);
    Buf status = {.arena = s->arena};
    EXPECT(!possible || edit_status(s->ed, &status, &s->err) == 0, "this has become pending: %s",
           buf_text(&status));
    s->effect = TRAVELS;
}

/* Refuses a random change of a name, as a format might. The small fixtures refuse few changes by
 * themselves. */
static void refuse(Step *s)
{
    size_t n = 0;
    EACH_CHANGE (change, s->tree)
        n++;
    n = roll(s, n);
    EACH_CHANGE (change, s->tree) {
        Buf path = {.arena = s->arena};
        if (n-- > 0 || !change_link(change))
            continue;
        link_path(&path, change_link(change));
        narrate(s, "the format refuses the name %s", path.at);
        change_refuse(s->tree, change, "it is refused");
    }
}

static void fill_or_free_disk(Step *s)
{
    disk_is_full = !disk_is_full && roll(s, 4) == 0;
    narrate(s, "the disk is %s", disk_is_full ? "full" : "free");
}

static Node *pick_child(Step *s, Node *folder, const char *below)
{
    Node *none;
    if (*below && tree_lookup(s->tree, folder, below, &folder, &s->err) < 0)
        return NULL;
    /* A folder of program/ is filled when it is first looked into. */
    tree_lookup(s->tree, folder, "?", &none, &s->err);
    size_t n = roll(s, folder->folder->present);
    EACH_LINK (link, folder)
        if (n-- == 0)
            return link->node;
    return NULL;
}

static size_t rank_of(const Op *op)
{
    size_t rank = 0;
    for (size_t i = 0; i < op->index; i++)
        rank += op->block->ops.at[i]->role != OP_DECLARES;
    return rank;
}

static void write_field(Step *s, Node *file, const char *text)
{
    Handle *handle;
    Buf path = {.arena = s->arena};
    if (!file || !file->field->writable)
        return;
    node_path(&path, node_hold(file));
    narrate(s, "echo '%s' > %s", text, path.at);
    text = arena_printf(s->arena, "%s\n", text);
    if (succeeded(s, edit_open(s->ed, file, true, &handle, &s->err), 0, false)) {
        succeeded(s, edit_write(s->ed, handle, text, strlen(text), 0, false, &s->err), 0, true);
        succeeded(s, edit_flush(s->ed, handle, &s->err), 0, true);
        edit_release(s->ed, handle);
    }
    node_release(s->tree, file, 1);
    s->effect = MAY_COMMIT;
}

/* The name of a tensor, or of a new copy of it, which an op adds to its program by naming it. */
static const char *name_or_copy(Step *s, const Name *tensor)
{
    const char *path = arena_printf(s->arena, "params/copy%zu", roll(s, 1000));
    Node *node = bench_resolve(s->tree, tensor->path), *copy;
    if (roll(s, 2) || plain_find_gone(s->plain, path, false) ||
        edit_link(s->ed, node, s->tree->top[AREA_PARAMS], path_name(path), &copy, &s->err) < 0)
        return path_name(tensor->path);
    narrate(s, "ln %s %s", tensor->path, path);
    plain_link(s->plain, tensor->file, path, copy != node);
    return path_name(path);
}

/* An op's folder that is held stays that op's, whatever has been committed since. */
static void edit_op(Step *s)
{
    Bench *bench = s->bench;
    Node *ops = bench_resolve(s->tree, "program/blocks/0/ops");
    const Name *tensor = pick_tensor(s);
    if (bench->op) {
        EXPECT(bench->op->part && rank_of(bench->op->part) == bench->op_rank,
               "the folder that is held is another op's now");
        if (tensor && roll(s, 3))
            write_field(s, pick_child(s, bench->op, "inputs"), name_or_copy(s, tensor));
        else
            write_field(s, pick_child(s, bench->op, "attrs"), roll(s, 2) ? "1" : "true");
    }
    Node *op = ops && (!bench->op || roll(s, 2)) ? pick_child(s, ops, "") : NULL;
    if (!op || ((const Op *)op->part)->role == OP_DECLARES)
        return;
    node_hold(op);
    if (bench->op)
        node_release(s->tree, bench->op, 1);
    bench->op = op;
    bench->op_rank = rank_of(op->part);
}

static void declare_shape(Step *s)
{
    const Name *tensor = pick_tensor(s);
    if (tensor)
        write_field(s,
                    bench_resolve(s->tree, arena_printf(s->arena, "program/blocks/0/vars/%s/shape",
                                                        path_name(tensor->path))),
                    tensor->file->shape);
}

const Move moves_mount[] = {
    {commit, 7},  {gather, 4},        {revert, 5}, {remount, 1}, {fill_or_free_disk, 4},
    {edit_op, 7}, {declare_shape, 2}, {refuse, 8}, {travel, 4},  {NULL, 0},
};
