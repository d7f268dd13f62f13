#include "tests/model/states.h"

#include "fs/edit/step.h"
#include "tests/c/files.h"

enum { MOST_STEPS = 300 };

static struct {
    const char *folder;
    uint64_t digests[MOST_STEPS];
    size_t now, newest;
    bool in_step;
} states;

void states_start(const char *folder)
{
    states.folder = folder;
    states.digests[0] = folder_digest(folder);
}

uint64_t states_digest(void)
{
    return folder_digest(states.folder);
}

static size_t count_steps(Bench *bench, Stack stack)
{
    Tree *tree = &bench->editor.tree;
    Arena arena = {0};
    KeptSteps steps = {0};
    Err err;
    EXPECT(UNLOCKED(tree, past_list(&arena, &tree->store.history.place, stack, SIZE_MAX, &steps,
                                    &err)) == 0,
           "the history cannot be read: %s", err.msg);
    arena_free(&arena);
    return steps.n;
}

void states_note(Bench *bench)
{
    uint64_t digest = states_digest();
    size_t kept = count_steps(bench, UNDO);
    if (kept == states.now + 1 && !states.in_step)
        states.newest = ++states.now;
    else
        EXPECT(states.in_step || digest == states.digests[states.now], "a change is no step");
    EXPECT(kept == states.now && count_steps(bench, REDO) == states_depth(REDO),
           "the history has %zu steps to undo, and should have %zu, with %zu to redo", kept,
           states.now, states_depth(REDO));
    states.digests[states.now] = digest;
    states.in_step = edit_is_in_step(&bench->editor);
}

size_t states_depth(Stack stack)
{
    return stack == UNDO ? states.now : states.newest - states.now;
}

void states_expect(Stack stack, size_t steps)
{
    states.now += stack == UNDO ? -steps : steps;
    states.in_step = false;
    EXPECT(states_digest() == states.digests[states.now],
           "the files do not have the bytes that they had");
}
