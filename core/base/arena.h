/* Memory that is freed all at once: whatever a load or a plan allocates.
 *
 * An allocation never returns NULL. It is made only below arena_guard(), to which it unwinds when
 * memory runs out. Code below a guard therefore holds no lock across an allocation, and gives
 * every other resource to arena_defer(). An arena belongs to one thread at a time. */
#ifndef CKPTFS_ARENA_H
#define CKPTFS_ARENA_H

#include "core/base/err.h"
#include "core/base/str.h"

/* Ready for use when zeroed. */
typedef struct {
    struct ArenaBlock *blocks;
    struct ArenaCleanup *cleanups;
    char *next;
    size_t left, total;
} Arena;

/* Returns what `work` returns, or -ENOMEM. Guards nest. */
int arena_guard(int (*work)(void *context, Err *err), void *context, Err *err);
/* Unwinds to the guard: for a library that has reported a failed allocation. */
_Noreturn void arena_exhausted(void);

/* Runs the cleanups, last first, and leaves the arena empty. */
void arena_free(Arena *arena);
/* An arena that can be freed early, and is freed with `parent` at the latest. */
Arena *arena_child(Arena *parent);
/* `cleanup` runs at once if it cannot be registered. */
void arena_defer(Arena *arena, void (*cleanup)(void *), void *argument);

/* Zeroed memory for `count` things. */
void *arena_alloc(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define NEW(arena, Type) ((Type *)arena_alloc(arena, 1, sizeof(Type)))
#define NEW_ARRAY(arena, Type, count) ((Type *)arena_alloc(arena, count, sizeof(Type)))

void *arena_copy(Arena *arena, const void *from, size_t size) __attribute__((returns_nonnull));
/* The copy ends in NUL. */
Str arena_str(Arena *arena, Str s);
char *arena_printf(Arena *arena, const char *format, ...) PRINTF(2, 3)
    __attribute__((returns_nonnull));

/* A growing array, empty when zeroed. Pushing may move its elements. */
#define VEC(Type)      \
    struct {           \
        Type *at;      \
        size_t n, cap; \
    }
#define PUSH(arena, vec, ...)                                                                 \
    ((vec)->at =                                                                              \
         arena_grow(arena, (vec)->at, (vec)->n, &(vec)->cap, sizeof(__typeof__(*(vec)->at))), \
     (vec)->at[(vec)->n] = (__VA_ARGS__), (void)(vec)->n++)
/* Gives an empty array room for `count` elements. */
#define RESERVE(arena, vec, count) \
    ((vec)->cap = (count),         \
     (vec)->at = arena_alloc(arena, (vec)->cap, sizeof(__typeof__(*(vec)->at))))
/* An empty array has no address, and C allows no arithmetic on NULL. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */
#define EACH(Type, item, vec) \
    for (Type * (item) = (vec).at; (item) && (item) < (vec).at + (vec).n; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */
void *arena_grow(Arena *arena, void *at, size_t n, size_t *cap, size_t size)
    __attribute__((returns_nonnull));

typedef VEC(Str) StrVec;
/* Sorts in byte order. */
void strvec_sort(StrVec *strings);
/* The strings of `sorted` that start with `prefix`. The result borrows the array of `sorted`. */
StrVec strvec_starting(StrVec sorted, const char *prefix);

#endif
