#include "tests/c/trial.h"

#include "core/base/path.h"
#include "fs/edit/commit.h"
#include "fs/edit/describe.h"
#include "fs/edit/files.h"
#include "fs/edit/names.h"
#include "fs/edit/rename.h"
#include "fs/edit/undo.h"
#include "fs/tree/folder.h"
#include "tests/c/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Hashes the name and bytes of every tensor, and frees the model. Returns 0 if there is none. */
static uint64_t digest(Model *model)
{
    uint64_t sum = model != NULL, hash;
    Err err;
    for (size_t i = 0; model && i < model->items.n; i++) {
        const Item *item = model->items.at[i];
        if (item->kind == ITEM_TENSOR &&
            blob_xxh3(blob_whole(item->tensor->bytes), &hash, &err) == 0)
            sum += hash * (map_hash(item->key) | 1);
    }
    StrVec faults = {0};
    if (model && model->parts.at[0]->format->verify)
        model->parts.at[0]->format->verify(model->parts.at[0], &model->arena, &faults, &err);
    model_free(model);
    return sum + faults.n;
}

static uint64_t as_ckptfs_reads(const Trial *t)
{
    Model *model;
    Err err;
    model_open(t->checkpoint, NULL, false, &model, &err);
    return digest(model);
}

uint64_t trial_as_others_read(const Trial *t)
{
    Model *model;
    Err err;
    if (t->keystone && access(t->keystone, F_OK) < 0)
        return 0;
    int rc = model_open_planned(&t->location, NULL, 0, &model, &err);
    return rc == -ENOENT ? 0 : rc < 0 ? 1 : digest(model);
}

static StoreOptions options_of(const Trial *t, const Io *io)
{
    return (StoreOptions){.replacing = t->scenario->atomic ? REPLACE_ALWAYS : REPLACE_IF_IN_USE,
                          .history = {.root = t->history, .off = t->act == ACT_EDIT},
                          .io = io,
                          .all_large = t->scenario->added};
}

static void require(int rc, const Err *err)
{
    if (rc >= 0)
        return;
    printf("Bail out! %s\n", err->msg);
    exit(1);
}

static int fill(Editor *ed, const char *name, char byte, Err *err)
{
    static char bytes[1 << 17];
    Handle *handle;
    Node *node;
    memset(bytes, byte, sizeof bytes);
    TRY(tree_lookup(&ed->tree, ed->tree.top[AREA_PARAMS], name, &node, err));
    TRY(edit_open(ed, node, false, &handle, err));
    TRY(edit_write(ed, handle, bytes, node->tensor->bytes->size, 0, false, err));
    edit_release(ed, handle);
    return 0;
}

static int add(Editor *ed, const char *name, Err *err)
{
    static const char bytes[400] = "new";
    Handle *handle;
    TRY(edit_create(ed, ed->tree.top[AREA_PARAMS], name, &handle, err));
    TRY(edit_write(ed, handle, bytes, sizeof bytes, 0, false, err));
    TRY(edit_setxattr(ed, handle->node, "user.dtype", str("float32"), 0, err));
    TRY(edit_setxattr(ed, handle->node, "user.shape", str("100"), 0, err));
    edit_release(ed, handle);
    return 0;
}

static int stage_edits(const Scenario *s, Editor *ed, Err *err)
{
    Node *params = ed->tree.top[AREA_PARAMS];
    for (size_t i = 0; i < COUNT(s->written) && s->written[i]; i++)
        TRY(fill(ed, s->written[i], 'A', err));
    TRY(s->removed ? edit_unlink(ed, params, s->removed, err) : 0);
    TRY(s->added ? add(ed, s->added, err) : 0);
    return s->renamed ? edit_rename(ed, params, s->renamed, params, "a", 0, err) : 0;
}

static int perform(Editor *ed, Act act, Err *err)
{
    Buf report = {0};
    int rc = act < ACT_UNDO
                 ? edit_commit(ed, CONSENT_TO_EMPTY, err)
                 : edit_undo(ed, (Travel){act == ACT_UNDO ? UNDO : REDO, 1, false}, &report, err);
    buf_free(&report);
    return rc;
}

static void copy_fixture(const Trial *t)
{
    folder_remove(t->history);
    folder_empty(t->folder);
    if (!folder_copy(t->fixture, t->folder))
        file_copy(t->fixture, t->checkpoint);
    simulator_start(t->top, (Fault){0});
}

/* Does all that comes before the act. */
static int lead_up(const Trial *t, Editor *ed, Err *err)
{
    const Scenario *s = t->scenario;
    StoreOptions options = options_of(t, &simulator_io);
    copy_fixture(t);
    TRY(editor_open(ed, t->checkpoint, &options, err));
    if (t->act >= ACT_STEP) {
        TRY(fill(ed, s->written[0] ? s->written[0] : s->renamed, 'B', err));
        TRY(perform(ed, ACT_STEP, err));
    }
    TRY(stage_edits(s, ed, err));
    for (Act act = ACT_STEP; act < t->act; act++)
        TRY(perform(ed, act, err));
    return 0;
}

bool trial_commit(Trial *t, Fault fault)
{
    Editor ed = {.batch = true};
    Err err;
    require(lead_up(t, &ed, &err), &err);
    simulator_arm(fault);
    int rc = perform(&ed, t->act, &err);
    if (rc < 0 && t->act < ACT_UNDO && !ed.tree.changes)
        t->broken = "a commit that failed dropped its edits";
    if (rc < 0 && !fault.lasting && fault.error == ENOSPC &&
        (rc = perform(&ed, t->act, &err)) < 0 && !ed.tree.store.unfinished)
        t->broken = "the edits did not commit once the fault had passed";
    t->recorded = rc == 0 && t->act != ACT_EDIT && !ed.remarks[REMARK_NO_UNDO] &&
                  (t->act == ACT_STEP || !fault.at || simulator_calls() < fault.at);
    editor_close(&ed);
    return rc == 0;
}

bool trial_recover(const Trial *t, Fault fault)
{
    StoreOptions options = options_of(t, &simulator_io);
    Store store;
    Err err;
    simulator_arm(fault);
    int rc = store_open(&store, t->checkpoint, &options, &err);
    store_close(&store);
    return rc == 0;
}

bool trial_has_journal(const Trial *t)
{
    return access(journal_path(t->arena, t->location.main), F_OK) == 0;
}

/* Goes along the history for as long as that is allowed, and returns the state that it ends in. */
static int walk_history(Trial *t, Stack stack, int state)
{
    StoreOptions options = options_of(t, NULL);
    Arena *scratch = arena_child(t->arena);
    Buf report = {.arena = scratch};
    Err err;
    for (int rc = 0; rc == 0 && !t->broken;) {
        rc = undo_unmounted(scratch, t->checkpoint, &options, (Travel){stack, 1, false}, &report,
                            &err);
        state += rc < 0 ? 0 : stack == UNDO ? -1 : 1;
        if (rc < 0 && past_refusal(rc) != -EINVAL)
            t->broken = arena_printf(t->arena, "the history is not refused cleanly: %s", err.msg);
        else if (state < 0 || state > 2 || trial_as_others_read(t) != t->states[state])
            t->broken = "the history leads to a wrong state";
    }
    arena_free(scratch);
    return state;
}

static void judge_history(Trial *t, uint64_t seen)
{
    int oldest = walk_history(t, UNDO, seen == t->states[1] ? 1 : 2),
        newest = walk_history(t, REDO, oldest);
    if (!t->broken && t->recorded && (oldest != 0 || newest != 2))
        t->broken = "a step that was reported is lost";
}

void trial_judge(Trial *t, bool done)
{
    uint64_t seen = as_ckptfs_reads(t), raw = trial_as_others_read(t);
    if (seen != t->new && (done || seen != t->old))
        t->broken =
            done ? "a commit that was reported is lost" : "it is neither the old model nor the new";
    else if (done && (raw != t->new || trial_has_journal(t)))
        t->broken = "a commit that was reported needs recovery";
    else if (!t->scenario->patches && raw != 0 && raw != t->old && raw != t->new)
        t->broken = "another loader finds a mixture";
    else if (!trial_recover(t, (Fault){0}))
        t->broken = "recovery failed";
    else if (access(arena_printf(t->arena, "%s.unused", journal_path(t->arena, t->location.main)),
                    F_OK) == 0)
        t->broken = "its own journal was taken for a stranger's";
    else if (simulator_cut(0), trial_as_others_read(t) != seen || trial_has_journal(t))
        t->broken = "recovery gave another model than was read before it";
    else if (t->act != ACT_EDIT)
        judge_history(t, seen);
}

static int locate_copy(Trial *t, Err *err)
{
    Model *model;
    t->folder = path_join(t->arena, t->top, "copy");
    t->history = path_join(t->arena, t->top, "history");
    t->checkpoint = strchr(t->scenario->fixture, '.') ? path_join(t->arena, t->folder, "checkpoint")
                                                      : t->folder;
    mkdir(t->folder, 0700);
    copy_fixture(t);
    TRY(model_open(t->checkpoint, NULL, false, &model, err));
    t->keystone = model->keystone ? arena_printf(t->arena, "%s", model->keystone->real) : NULL;
    t->location = model_location(model);
    t->location.main = arena_printf(t->arena, "%s", t->location.main);
    if (t->location.program)
        t->location.program = arena_printf(t->arena, "%s", t->location.program);
    t->states[0] = digest(model);
    return 0;
}

int trial_prepare(Trial *t, Err *err)
{
    Editor ed = {.batch = true};
    TRY(locate_copy(t, err));
    int rc = lead_up(t, &ed, err);
    editor_close(&ed);
    TRY(rc);
    t->old = trial_as_others_read(t);
    struct stat before, after;
    stat(t->checkpoint, &before);
    bool done = trial_commit(t, (Fault){0});
    stat(t->checkpoint, &after);
    if (t->scenario->added && (before.st_size == after.st_size || simulator_renames()))
        return FAIL(err, EINVAL, "%s changes no size in place", t->scenario->name);
    t->calls = simulator_calls();
    t->syncs = simulator_syncs();
    t->new = trial_as_others_read(t);
    t->states[1] = t->act == ACT_UNDO ? t->new : t->old;
    t->states[2] = t->act == ACT_UNDO ? t->old : t->new;
    return done && t->new != t->old ? 0
                                    : FAIL(err, EINVAL, "%s is not committed", t->scenario->name);
}
