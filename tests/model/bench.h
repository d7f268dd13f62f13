/* The editor under test, on a copy of a fixture, with a lock that is watched and a disk that can be
 * made to fail. Everything here runs below an arena guard. */
#ifndef CKPTFS_TEST_BENCH_H
#define CKPTFS_TEST_BENCH_H

#include "fs/edit/editor.h"
#include "tests/model/plain.h"

enum { HANDLES = 3 };

typedef struct {
    const char *name; /* below the folder of fixtures */
    bool free;        /* any tensor can be renamed, removed, added or given another shape */
} Fixture;

typedef struct {
    Editor editor;
    const Fixture *fixture;
    const char *checkpoint;
    bool batch, atomic, nest, large;
    Handle *handles[HANDLES];
    Node *op;            /* a folder of program/ that is held as an open one is, or NULL */
    size_t op_rank;      /* that op's place among those of its block that declare nothing */
    uint64_t refused[8]; /* change_digest() of the last writes to views that were refused */
    size_t refusals;
    bool verbose;
} Bench;

static inline uint64_t change_digest(Str old, Str new)
{
    return (map_hash(old) + 1) * (map_hash(new) | 1) + map_hash(new);
}

/* While these are set, no commit can make a file, and no pending byte can be written. */
extern bool disk_is_full, spill_is_full;

_Noreturn void finding(const char *format, ...) PRINTF(1, 2);
#define EXPECT(condition, ...) ((condition) ? (void)0 : finding(__VA_ARGS__))

/* These two begin and end a mount of the checkpoint. In between, the tree's lock is held. */
void bench_mount(Bench *bench);
void bench_unmount(Bench *bench);

/* Returns the node at a path, or NULL if there is none. */
Node *bench_resolve(Tree *tree, const char *path);
Str bench_read(Arena *arena, Tree *tree, Node *file);
/* What a user would find in params/ and meta/ and through the handles, and the names that are gone.
 * `handles` may be NULL. */
Plain bench_look(Arena *arena, Tree *tree, Handle *const *handles);
/* A folder of variables that has fewer than two left no longer opens as such a folder. */
bool bench_can_reload(const Bench *bench);
/* The number of lines in the status. */
int bench_pending(Bench *bench);

#endif
