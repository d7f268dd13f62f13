/* Injects an error, and a power cut, at every call of each kind of commit, undo, redo and recovery.
 * Prints TAP. Usage: faults FIXTURES [quick|whole [NAME|even|odd]], where NAME is part of a
 * scenario's name, and even and odd each take every other scenario. By default, the slow checks run
 * with a history only in the first scenario, and not at all where there are many files. quick
 * leaves them all out. */
#include "core/base/file.h"
#include "core/base/path.h"
#include "tests/c/files.h"
#include "tests/c/trial.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { SEEDS = 4, MORE_SEEDS = 60 };

static const Scenario scenarios[] = {
    {"a small patch",
     "torch/state.pt",
     ACT_REDO,
     false,
     true,
     {"0.weight", "3.bias"},
     .renamed = NULL},
    {"a patch longer than its witness",
     "torch/long.safetensors",
     ACT_STEP,
     false,
     true,
     {"w"},
     .renamed = NULL},
    {"a patch of two shards",
     "torch/shards",
     ACT_EDIT,
     false,
     true,
     {"0.weight", "3.bias"},
     .renamed = NULL},
    {"a ZIP that grows in place",
     "torch/roomy.pt",
     ACT_REDO,
     false,
     true,
     {"v"},
     .renamed = "v",
     .removed = "wide",
     .added = "n"},
    {"a safetensors file that grows in place",
     "torch/roomy.safetensors",
     ACT_UNDO,
     false,
     true,
     {"v"},
     .removed = "wide",
     .added = "n"},
    {"a replacement", "torch/state.pt", ACT_REDO, true, false, {"0.weight"}, .renamed = "3.bias"},
    {"a replacement of parameters and their program",
     "paddle2/net",
     ACT_REDO,
     false,
     false,
     {NULL},
     .renamed = "linear_1.w_0"},
    {"a replacement of two shards",
     "torch/shards",
     ACT_EDIT,
     true,
     false,
     {"0.weight", "3.bias"},
     .renamed = NULL},
    {"a variable's file made and removed",
     "paddle2/separate",
     ACT_STEP,
     false,
     false,
     {"linear_0.b_0"},
     .renamed = "linear_1.w_0",
     .files = MANY_FILES},
    {"a patch of four ranks",
     "spread-torch/dcp",
     ACT_EDIT,
     false,
     true,
     {"first", "second"},
     .files = MANY_FILES},
    {"a removal from four ranks",
     "spread-torch/dcp",
     ACT_UNDO,
     false,
     false,
     {"first"},
     .renamed = "first",
     .removed = "second",
     .files = MANY_FILES},
    {"a removal from Paddle's ranks",
     "spread-paddle2/mesh",
     ACT_EDIT,
     false,
     false,
     {"rows"},
     .renamed = "both",
     .removed = "count",
     .files = MANY_FILES},
    {"a patch of a split model",
     "gguf/pieces",
     ACT_EDIT,
     false,
     true,
     {"a.weight", "b.weight"},
     .renamed = NULL},
    {"a replacement of a split model",
     "gguf/pieces",
     ACT_EDIT,
     true,
     false,
     {"a.weight", "b.weight"},
     .renamed = NULL},
    {"a replacement of numbered shards",
     "forms/numbered",
     ACT_EDIT,
     true,
     false,
     {"b.weight", "c.weight"},
     .renamed = NULL},
    {"a replacement of a graph and its data",
     "onnx/external",
     ACT_STEP,
     false,
     false,
     {"fc.weight"},
     .renamed = "spare"},
};

static void try_cuts(Trial *t, int idle_sync, unsigned seeds)
{
    for (unsigned seed = 0; seed < seeds; seed++) {
        for (int at = 1; at <= t->calls + 1 && !t->broken; at++) {
            bool done = trial_commit(t, (Fault){at, EIO, true, idle_sync});
            simulator_cut(seed);
            trial_judge(t, done);
        }
    }
}

/* The machine stays up through the fault, and loses power after it or after recovery. */
static void try_faults(Trial *t)
{
    for (int kind = 0; kind < 8; kind++) {
        for (int at = 1; at <= t->calls && !t->broken; at++) {
            bool done = trial_commit(t, (Fault){at, kind & 1 ? ENOSPC : EIO, kind & 2, 0});
            if (kind & 4)
                simulator_cut((unsigned)at % SEEDS);
            trial_judge(t, done);
        }
    }
}

/* Cuts the power at every call of the recovery that follows a power cut, or with `killed`, that
 * follows the death of the process alone. */
static void try_cuts_in_recovery(Trial *t)
{
    for (int killed = 0; killed < 2; killed++) {
        for (int at = 1; at <= t->calls && !t->broken; at++) {
            bool recovered = false;
            for (int again = 1; !recovered && !t->broken; again++) {
                bool done = trial_commit(t, (Fault){at, EIO, true, 0});
                if (!killed)
                    simulator_cut(2 + (unsigned)at);
                recovered = !trial_has_journal(t) || trial_recover(t, (Fault){again, EIO, true, 0});
                simulator_cut(2 + (unsigned)(at + again));
                trial_judge(t, done);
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

/* A journal that is due must not be replayed onto another checkpoint, even one that differs only
 * where the journal would write. */
static void try_a_stranger(Trial *t)
{
    bool was_due = false;
    for (int at = 1; at <= t->calls && !t->broken; at++) {
        trial_commit(t, (Fault){at, EIO, true, 0});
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
        uint64_t before = trial_as_others_read(t);
        if (recovery.state == JOURNAL_DUE &&
            (trial_recover(t, (Fault){0}), trial_as_others_read(t) != before))
            t->broken = "the journal was applied";
        was_due |= recovery.state == JOURNAL_DUE;
        arena_free(scratch);
    }
    if (t->scenario->patches && !was_due && !t->broken)
        t->broken = "no fault left a journal that was due";
}

static void try_all_cuts(Trial *t)
{
    try_cuts(t, 0, SEEDS);
}

static const struct {
    void (*run)(Trial *);
    const char *promise;
    bool slow;
    Act last; /* the check is tried with each act up to this one */
} checks[] = {
    {try_all_cuts, "survives a power cut at every call", false, ACT_REDO},
    {try_faults, "survives EIO and ENOSPC at every call", false, ACT_REDO},
    {try_cuts_in_recovery, "survives a second cut at every call of recovery", true, ACT_STEP},
    {try_without_each_sync, "needs every one of its syncs", true, ACT_STEP},
    {try_a_stranger, "is never replayed onto another checkpoint", false, ACT_EDIT},
};

typedef enum { QUICK, USUAL, WHOLE } Extent;

static int run_checks(Trial *t, Extent extent)
{
    static const char *const acts[ACTS] = {"", ", with history,", ", undone,", ", redone,"};
    int failures = 0;
    for (size_t i = 0; i < COUNT(checks); i++) {
        Extent needed = (Extent)(checks[i].slow + (t->act != ACT_EDIT && t->scenario > scenarios));
        if (checks[i].slow && t->scenario->files == MANY_FILES)
            needed = WHOLE;
        if (extent < needed || t->act > checks[i].last)
            continue;
        t->broken = NULL;
        checks[i].run(t);
        printf("%s - %s%s %s%s%s\n", t->broken ? "not ok" : "ok", t->scenario->name, acts[t->act],
               checks[i].promise, t->broken ? ": " : "", t->broken ? t->broken : "");
        failures += t->broken != NULL;
    }
    return failures;
}

static bool is_chosen(const Scenario *s, const char *choice)
{
    if (strcmp(choice, "even") == 0 || strcmp(choice, "odd") == 0)
        return (s - scenarios) % 2 == (strcmp(choice, "odd") == 0);
    return strstr(s->name, choice);
}

static int run(void *arguments, Err *err)
{
    static Arena arena;
    char **argv = arguments;
    setlinebuf(stdout);
    const char *top = folder_temporary(&arena);
    Extent extent = !argv[2] ? USUAL : strcmp(argv[2], "whole") == 0 ? WHOLE : QUICK;
    int failures = 0, chosen = 0;
    for (const Scenario *s = scenarios; s < scenarios + COUNT(scenarios); s++) {
        if (argv[2] && argv[3] && !is_chosen(s, argv[3]))
            continue;
        chosen++;
        for (Act act = 0; act <= (extent == WHOLE ? ACT_REDO : s->last); act++) {
            Trial t = {s, act, &arena, path_join(&arena, argv[1], s->fixture), .top = top};
            TRY(trial_prepare(&t, err));
            failures += run_checks(&t, extent);
        }
    }
    folder_remove(top);
    arena_free(&arena);
    return chosen ? failures : FAIL(err, EINVAL, "no scenario has '%s' in its name", argv[3]);
}

int main(int argc, char **argv)
{
    Err err;
    int rc = argc >= 2 && argc <= 4
                 ? arena_guard(run, (void *)argv, &err)
                 : FAIL(&err, EINVAL, "usage: faults FIXTURES [quick|whole [NAME|even|odd]]");
    if (rc < 0)
        printf("not ok - %s\n", err.msg);
    return rc != 0;
}
