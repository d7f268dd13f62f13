/* Fails, and cuts the power at, every call of each kind of commit and of its recovery. Prints TAP.
 * Usage: faults FIXTURES [quick], where quick leaves out the checks that take long */
#include "core/base/file.h"
#include "core/base/path.h"
#include "fs/edit/commit.h"
#include "fs/edit/files.h"
#include "fs/edit/rename.h"
#include "fs/tree/folder.h"
#include "tests/c/files.h"
#include "tests/c/simulator.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SEEDS = 4, MORE_SEEDS = 60 };

typedef struct {
    const char *name, *fixture;
    bool atomic;
    bool patches;           /* so another loader may see it half done */
    const char *written[2]; /* tensors that get new bytes */
    const char *renamed;
} Scenario;

static const Scenario scenarios[] = {
    {"a small patch", "torch/state.pt", false, true, {"0.weight", "3.bias"}, NULL},
    {"a patch longer than its witness", "torch/long.safetensors", false, true, {"w"}, NULL},
    {"a patch of two shards", "torch/shards", false, true, {"0.weight", "3.bias"}, NULL},
    {"a replacement", "torch/state.pt", true, false, {"0.weight"}, "3.bias"},
    {"a replacement of parameters and their program",
     "paddle2/net",
     false,
     false,
     {NULL},
     "linear_1.w_0"},
    {"a replacement of two shards", "torch/shards", true, false, {"0.weight", "3.bias"}, NULL},
    {"a variable's file made and removed",
     "paddle2/separate",
     false,
     false,
     {"linear_0.b_0"},
     "linear_1.w_0"},
};

typedef struct {
    const Scenario *scenario;
    Arena *arena;
    const char *fixture, *folder, *checkpoint;
    Location location;
    uint64_t old, new;
    int calls, syncs;   /* of a commit that nothing goes wrong in */
    const char *broken; /* the first promise that did not hold */
} Trial;

static void reset(const Trial *t, Fault fault)
{
    folder_empty(t->folder);
    if (!folder_copy(t->fixture, t->folder))
        file_copy(t->fixture, t->checkpoint);
    simulator_start(t->folder, fault);
}

/* Of every name and byte; 0 if there is no model. */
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

/* With no regard to any journal. A missing file is 0, and anything else that fails to load is 1. */
static uint64_t as_others_read(const Trial *t)
{
    Model *model;
    Err err;
    int rc = model_open_planned(&t->location, NULL, 0, &model, &err);
    return rc == -ENOENT ? 0 : rc < 0 ? 1 : digest(model);
}

static int stage_edits(const Trial *t, Editor *ed, Err *err)
{
    static char bytes[1 << 17];
    Node *params = ed->tree.top[AREA_PARAMS], *node;
    memset(bytes, 0x41, sizeof bytes);
    for (size_t i = 0; i < 2 && t->scenario->written[i]; i++) {
        Handle *handle;
        TRY(tree_lookup(&ed->tree, params, t->scenario->written[i], &node, err));
        TRY(edit_open(ed, node, false, &handle, err));
        TRY(edit_write(ed, handle, bytes, node->tensor->bytes->size, 0, false, err));
        edit_release(ed, handle);
    }
    return t->scenario->renamed ? edit_rename(ed, params, t->scenario->renamed, params, "a", 0, err)
                                : 0;
}

/* Returns whether the commit was reported done. After a passing fault it is tried once more. */
static bool commit(Trial *t, Fault fault)
{
    Editor ed = {.batch = true};
    Err err;
    reset(t, (Fault){0});
    if (editor_open(
            &ed, t->checkpoint,
            &(StoreOptions){.replacing = t->scenario->atomic ? REPLACE_ALWAYS : REPLACE_IF_IN_USE,
                            .io = &simulator_io},
            &err) < 0 ||
        stage_edits(t, &ed, &err) < 0) {
        printf("Bail out! %s\n", err.msg);
        exit(1);
    }
    simulator_arm(fault);
    int rc = edit_commit(&ed, CONSENT_TO_EMPTY, &err);
    if (rc < 0 && !ed.tree.changes)
        t->broken = "a commit that failed dropped its edits";
    if (rc < 0 && !fault.lasting && fault.error == ENOSPC &&
        (rc = edit_commit(&ed, CONSENT_TO_EMPTY, &err)) < 0 && !ed.tree.store.unfinished)
        t->broken = "the edits did not commit once the fault had passed";
    editor_close(&ed);
    return rc == 0;
}

static bool recover(const Trial *t, Fault fault)
{
    Store store;
    Err err;
    simulator_arm(fault);
    int rc = store_open(&store, t->checkpoint, &(StoreOptions){.io = &simulator_io}, &err);
    store_close(&store);
    return rc == 0;
}

static bool has_journal(const Trial *t)
{
    return access(journal_path(t->arena, t->location.main), F_OK) == 0;
}

static void judge(Trial *t, bool done)
{
    uint64_t seen = as_ckptfs_reads(t), raw = as_others_read(t);
    if (seen != t->new && (done || seen != t->old))
        t->broken =
            done ? "a commit that was reported is lost" : "it is neither the old model nor the new";
    else if (done && (raw != t->new || has_journal(t)))
        t->broken = "a commit that was reported needs recovery";
    else if (!t->scenario->patches && raw != 0 && raw != t->old && raw != t->new)
        t->broken = "another loader finds a mixture";
    else if (!recover(t, (Fault){0}))
        t->broken = "recovery failed";
    else if (access(arena_printf(t->arena, "%s.unused", journal_path(t->arena, t->location.main)),
                    F_OK) == 0)
        t->broken = "its own journal was taken for a stranger's";
    else if (simulator_cut(0), as_others_read(t) != seen || has_journal(t))
        t->broken = "recovery gave another model than was read before it";
}

static void try_cuts(Trial *t, int idle_sync, unsigned seeds)
{
    for (unsigned seed = 0; seed < seeds; seed++) {
        for (int at = 1; at <= t->calls + 1 && !t->broken; at++) {
            bool done = commit(t, (Fault){at, EIO, true, idle_sync});
            simulator_cut(seed);
            judge(t, done);
        }
    }
}

/* The machine stays up through the fault, and loses power after it or after recovery. */
static void try_faults(Trial *t)
{
    for (int kind = 0; kind < 8; kind++) {
        for (int at = 1; at <= t->calls && !t->broken; at++) {
            bool done = commit(t, (Fault){at, kind & 1 ? ENOSPC : EIO, kind & 2, 0});
            if (kind & 4)
                simulator_cut((unsigned)at % SEEDS);
            judge(t, done);
        }
    }
}

/* After a cut, or with `killed`, after the death of the process alone. */
static void try_cuts_in_recovery(Trial *t)
{
    for (int killed = 0; killed < 2; killed++) {
        for (int at = 1; at <= t->calls && !t->broken; at++) {
            bool recovered = false;
            for (int again = 1; !recovered && !t->broken; again++) {
                bool done = commit(t, (Fault){at, EIO, true, 0});
                if (!killed)
                    simulator_cut(2 + (unsigned)at);
                recovered = !has_journal(t) || recover(t, (Fault){again, EIO, true, 0});
                simulator_cut(2 + (unsigned)(at + again));
                judge(t, done);
            }
        }
    }
}

static void try_without_each_sync(Trial *t)
{
    for (int sync = 1; sync <= t->syncs; sync++) {
        try_cuts(t, sync, MORE_SEEDS);
        if (!t->broken) {
            t->broken = arena_printf(t->arena, "nothing needs sync %d of %d", sync, t->syncs);
            return;
        }
        t->broken = NULL;
    }
}

/* A journal that is due, beside a checkpoint that differs only where the journal would write. */
static void try_a_stranger(Trial *t)
{
    for (int at = 1; at <= t->calls && !t->broken; at++) {
        commit(t, (Fault){at, EIO, true, 0});
        Recovery recovery;
        Err err;
        Arena *scratch = arena_child(t->arena);
        replay_examine(scratch, journal_path(scratch, t->location.main), &recovery, &err);
        for (size_t i = 0; recovery.state == JOURNAL_DUE && i < recovery.journal->files.n; i++) {
            const JournalFile *file = &recovery.journal->files.at[i];
            int fd = file->keystone ? -1 : open(file->path, O_WRONLY);
            if (fd >= 0 && file->patches.n)
                write_fully(fd, "\xa5\x5a", 2, file->patches.at[0].off);
            futimens(fd, (struct timespec[]){{1, 0}, {1, 0}});
            close(fd);
        }
        uint64_t before = as_others_read(t);
        if (recovery.state == JOURNAL_DUE && (recover(t, (Fault){0}), as_others_read(t) != before))
            t->broken = "the journal was applied";
        arena_free(scratch);
    }
}

static void try_all_cuts(Trial *t)
{
    try_cuts(t, 0, SEEDS);
}

static int run(void *arguments, Err *err)
{
    static const struct {
        void (*run)(Trial *);
        const char *promise;
        bool slow;
    } checks[] = {
        {try_all_cuts, "survives a power cut at every call", false},
        {try_faults, "survives EIO and ENOSPC at every call", false},
        {try_cuts_in_recovery, "survives a second cut at every call of recovery", true},
        {try_without_each_sync, "needs every one of its syncs", true},
        {try_a_stranger, "is never replayed onto another checkpoint", false},
    };
    static Arena arena;
    char **argv = arguments;
    const char *fixtures = argv[1], *folder = folder_temporary(&arena);
    int failures = 0;
    for (const Scenario *s = scenarios; s < scenarios + COUNT(scenarios); s++) {
        Trial t = {.scenario = s,
                   .arena = &arena,
                   .fixture = path_join(&arena, fixtures, s->fixture),
                   .folder = folder};
        Model *model;
        t.checkpoint = strchr(s->fixture, '.') ? path_join(&arena, folder, "checkpoint") : folder;
        reset(&t, (Fault){0});
        TRY(model_open(t.checkpoint, NULL, false, &model, err));
        t.location = model_location(model);
        t.location.main = arena_printf(&arena, "%s", t.location.main);
        t.location.program =
            t.location.program ? arena_printf(&arena, "%s", t.location.program) : NULL;
        t.old = digest(model);
        bool done = commit(&t, (Fault){0});
        t.calls = simulator_calls();
        t.syncs = simulator_syncs();
        t.new = as_others_read(&t);
        for (size_t i = 0; i < COUNT(checks); i++) {
            if (checks[i].slow && argv[2])
                continue;
            t.broken = done && t.new != t.old ? NULL : "the edit was not committed";
            checks[i].run(&t);
            printf("%s - %s %s%s%s\n", t.broken ? "not ok" : "ok", s->name, checks[i].promise,
                   t.broken ? ": " : "", t.broken ? t.broken : "");
            failures += t.broken != NULL;
        }
    }
    folder_empty(folder);
    rmdir(folder);
    arena_free(&arena);
    return failures;
}

int main(int argc, char **argv)
{
    Err err;
    int rc = argc == 2 || argc == 3 ? arena_guard(run, (void *)argv, &err)
                                    : FAIL(&err, EINVAL, "usage: faults FIXTURES [quick]");
    if (rc < 0)
        printf("not ok - %s\n", err.msg);
    return rc != 0;
}
