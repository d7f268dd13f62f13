/* The model test: random operations of every kind, on the editor and on a plain model side by side.
 * Prints TAP, a line for each fixture. Usage: model FIXTURES STEPS [SEED [FIXTURE]]
 *
 * The steps of a fixture are divided into rounds, each on a fresh copy and in a process of its own.
 * A round that fails is made as short as it can be, and then replayed aloud. */
#include "core/base/path.h"
#include "fs/tree/check.h"
#include "fs/tree/content.h"
#include "tests/c/files.h"
#include "tests/model/expect.h"
#include "tests/model/moves.h"
#include "tests/model/states.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

enum { ROUND = 100, PATIENCE_SECONDS = 60 };

static const Fixture fixtures[] = {
    {"torch/nested.pt", false},
    {"torch/training.pt", false},
    {"torch/legacy-training.pt", false},
    {"torch/state.pt", true},
    {"torch/deflated.pt", true},
    {"torch/views.pt", false},
    {"torch/special.pt", false},
    {"torch/module.pt", false},
    {"torch/script.ptl", false},
    {"torch/script.flat.ptl", false},
    {"torch/parameters.zip.bin", true},
    {"torch/parameters.flat.bin", true},
    {"torch/state.safetensors", true},
    {"torch/roomy.pt", true},
    {"torch/roomy.safetensors", true},
    {"torch/shards", false},
    {"torch/shards-torch", false},
    {"forms/tensors2.pkl", false},
    {"forms/arrays0.pkl", false},
    {"forms/setter.pt", false},
    {"forms/inner.pt", false},
    {"forms/early.pth", false},
    {"forms/packed.npz", true},
    {"forms/one.npy", false},
    {"forms/numbered", false},
    {"forms/layer-values.pt", false},
    {"exported/net.pt2", false},
    {"gguf/small.gguf", false},
    {"gguf/swapped.gguf", false},
    {"gguf/pieces", false},
    {"onnx/net.onnx", false},
    {"onnx/branches.onnx", false},
    {"onnx/external", false},
    {"paddle2/net", false},
    {"paddle3/net", false},
    {"paddle2/separate", false},
    {"paddle2/separate-bare", false},
    {"paddle2/rows.pdtensor", false},
    {"paddle2/protocol2.pdparams", true},
    {"paddle3/protocol4.pdparams", true},
    {"paddle3/sliced3.pdparams", false},
    {"paddle3/nested.pdstates", false},
    {"spread-torch/dcp", false},
    {"spread-torch/dcp-zstd", false},
    {"spread-torch/hub", false},
    {"spread-paddle2/mesh", false},
    {"spread-paddle3/nested", false},
};

typedef struct {
    const char *fixtures, *folder;
    const Fixture *fixture;
    uint64_t seed;
    bool left_out[ROUND];
    bool verbose;
    Arena arenas[2]; /* each step's picture of the tree is the next one's plain model */
} Round;

static const Move *pick_move(Step *s)
{
    static const Move *const lists[] = {moves_names, moves_content, moves_mount};
    size_t total = 0;
    for (size_t i = 0; i < COUNT(lists); i++)
        for (const Move *move = lists[i]; move->weight; move++)
            total += move->weight;
    size_t left = roll(s, total);
    for (size_t i = 0; i < COUNT(lists); i++)
        for (const Move *move = lists[i]; move->weight; left -= move++->weight)
            if (left < move->weight)
                return move;
    return lists[0];
}

static void take_step(Bench *bench, Plain *plain, Arena *next, uint64_t seed)
{
    Tree *tree = &bench->editor.tree;
    Step s = {bench, &bench->editor, tree, plain->arena, plain, seed, LEAVES_CHECKPOINT, {""}};
    uint64_t writes = source_generation(), files = states_digest();
    pick_move(&s)->make(&s);
    tree_check(tree);
    tree_lock(tree, LOCK_NONE);
    trash_empty(tree);
    tree_lock(tree, LOCK_EXCLUSIVE);
    Plain found = bench_look(next, tree, bench->handles);
    bool may_commit = s.effect == COMMITS || s.effect == TRAVELS ||
                      (s.effect == MAY_COMMIT && !bench->batch),
         written = writes != source_generation();
    EXPECT(may_commit || files == states_digest(), "the checkpoint was written to");
    if (s.effect < RESETS)
        expect_shown(bench, plain, &found, may_commit);
    if (written || s.effect == COMMITS) {
        expect_stored(bench, &found);
        states_note(bench);
    }
    *plain = found;
}

static int play(void *context, Err *err)
{
    static Arena arena;
    static Bench bench;
    Round *round = context;
    const char *original = path_join(&arena, round->fixtures, round->fixture->name),
               *copy = path_join(&arena, round->folder, "copy");
    bench = (Bench){.fixture = round->fixture,
                    .checkpoint = copy,
                    .batch = round->seed % 3 == 0,
                    .atomic = round->seed % 5 == 0,
                    .nest = round->seed % 2 == 0,
                    .large = round->seed % 7 < 3,
                    .verbose = round->verbose};
    folder_remove(round->folder);
    mkdir(round->folder, 0700);
    mkdir(copy, 0700);
    if (!folder_copy(original, copy))
        file_copy(original, bench.checkpoint = path_join(&arena, copy, path_name(original)));
    states_start(copy);
    bench_mount(&bench);
    Plain plain = bench_look(&round->arenas[0], &bench.editor.tree, NULL);
    for (uint64_t i = 0; i < ROUND; i++) {
        Arena *old = plain.arena;
        if (round->left_out[i])
            continue;
        take_step(&bench, &plain, &round->arenas[old == round->arenas],
                  XXH3_64bits_withSeed(&i, sizeof i, round->seed));
        arena_free(old);
    }
    bench_unmount(&bench);
    arena_free(plain.arena);
    arena_free(&arena);
    return 0;
}

static bool passes(Round *round)
{
    int status;
    Err err;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        dup2(round->verbose ? STDOUT_FILENO : open("/dev/null", O_WRONLY), STDERR_FILENO);
        alarm(PATIENCE_SECONDS);
        exit(arena_guard(play, round, &err) != 0);
    }
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/* Leaves out ever shorter runs of steps, for as long as the round still fails without them. */
static void shrink(Round *round)
{
    for (size_t run = ROUND / 2, idle = 0; idle < 2; idle += run == 1, run = (run + 1) / 2) {
        for (size_t start = 0; start < ROUND; start += run) {
            Round shorter = *round;
            memset(shorter.left_out + start, true, MIN(run, ROUND - start));
            if (memcmp(shorter.left_out, round->left_out, ROUND) != 0 && !passes(&shorter))
                *round = shorter;
        }
    }
}

static bool survives(Round first, uint64_t steps)
{
    for (uint64_t i = 0; i * ROUND < steps; i++) {
        Round round = first;
        round.seed += i;
        if (passes(&round))
            continue;
        printf("not ok - %s fails with the seed %" PRIu64 "%s, after these steps:\n",
               round.fixture->name, round.seed, round.seed % 3 ? "" : " (under batch)");
        shrink(&round);
        round.verbose = true;
        passes(&round);
        return false;
    }
    printf("ok - %s follows the plain model for %" PRIu64 " steps from the seed %" PRIu64 "\n",
           first.fixture->name, steps, first.seed);
    return true;
}

static int run(void *context, Err *err)
{
    static Arena arena;
    char **argv = context;
    const char *folder = folder_temporary(&arena), *only = argv[3] ? argv[4] : NULL;
    Round round = {.fixtures = argv[1],
                   .folder = path_join(&arena, folder, "round"),
                   .seed = argv[3] ? strtoull(argv[3], NULL, 10) : 1};
    int failures = 0, tried = 0;
    setenv("TMPDIR", folder, 1);
    setenv("CKPTFS_HISTORY", path_join(&arena, round.folder, "history"), 1);
    for (round.fixture = fixtures; round.fixture < fixtures + COUNT(fixtures); round.fixture++)
        if (!only || strcmp(only, round.fixture->name) == 0) {
            failures += !survives(round, strtoull(argv[2], NULL, 10));
            tried++;
        }
    folder_remove(folder);
    arena_free(&arena);
    return tried ? failures : FAIL(err, EINVAL, "the test has no fixture '%s'", only);
}

int main(int argc, char **argv)
{
    Err err;
    int rc = argc >= 3 && argc <= 5
                 ? arena_guard(run, (void *)argv, &err)
                 : FAIL(&err, EINVAL, "usage: model FIXTURES STEPS [SEED [FIXTURE]]");
    if (rc < 0)
        printf("not ok - %s\n", err.msg);
    return rc != 0;
}
