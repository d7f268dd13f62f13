#include "core/base/arena.h"

#include <assert.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Under AddressSanitizer each allocation is a block of its own, so that overruns are seen. */
#if defined(__SANITIZE_ADDRESS__) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
enum { LARGEST_BLOCK = 1 };
#else
enum { LARGEST_BLOCK = 1 << 20 };
#endif
enum { SMALLEST_BLOCK = 1024, ALIGNMENT = 8 };
static const size_t LARGEST_ALLOCATION = (size_t)1 << 36;

struct ArenaBlock {
    struct ArenaBlock *next;
    char bytes[];
};

struct ArenaCleanup {
    struct ArenaCleanup *next;
    void (*run)(void *);
    void *argument;
};

static _Thread_local jmp_buf *innermost_guard;

int arena_guard(int (*work)(void *, Err *), void *context, Err *err)
{
    jmp_buf here;
    jmp_buf *outer = innermost_guard;
    if (setjmp(here)) {
        innermost_guard = outer;
        return FAIL_MEMORY(err);
    }
    innermost_guard = &here;
    int rc = work(context, err);
    innermost_guard = outer;
    return rc;
}

void arena_exhausted(void)
{
    longjmp(*innermost_guard, 1);
}

void arena_free(Arena *arena)
{
    for (struct ArenaCleanup *c = arena->cleanups, *next; c; c = next) {
        next = c->next;
        c->run(c->argument);
        free(c);
    }
    for (struct ArenaBlock *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *arena = (Arena){0};
}

void arena_defer(Arena *arena, void (*cleanup)(void *), void *argument)
{
    struct ArenaCleanup *c = malloc(sizeof *c);
    if (!c) {
        cleanup(argument);
        arena_exhausted();
    }
    *c = (struct ArenaCleanup){arena->cleanups, cleanup, argument};
    arena->cleanups = c;
}

static void free_child(void *child)
{
    arena_free(child);
}

Arena *arena_child(Arena *parent)
{
    Arena *child = NEW(parent, Arena);
    arena_defer(parent, free_child, child);
    return child;
}

static char *add_block(Arena *arena, size_t size)
{
    struct ArenaBlock *block = calloc(1, sizeof *block + size);
    if (!block)
        arena_exhausted();
    block->next = arena->blocks;
    arena->blocks = block;
    arena->total += size;
    return block->bytes;
}

void *arena_alloc(Arena *arena, size_t count, size_t size)
{
    assert(innermost_guard);
    if (__builtin_mul_overflow(count, size, &size) || size > LARGEST_ALLOCATION)
        arena_exhausted();
    size_t block_size = MIN(MAX(arena->total, (size_t)SMALLEST_BLOCK), (size_t)LARGEST_BLOCK);
    if (size >= block_size / 4)
        return add_block(arena, size);
    size = (size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (size >= arena->left) {
        arena->next = add_block(arena, block_size);
        arena->left = block_size;
    }
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

void *arena_copy(Arena *arena, const void *from, size_t size)
{
    void *to = arena_alloc(arena, size, 1);
    return size ? memcpy(to, from, size) : to;
}

Str arena_str(Arena *arena, Str s)
{
    char *text = arena_alloc(arena, s.n + 1, 1);
    return (Str){s.n ? memcpy(text, s.at, s.n) : text, s.n};
}

char *arena_printf(Arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = arena_alloc(arena, size, 1);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

void *arena_grow(Arena *arena, void *at, size_t n, size_t *cap, size_t size)
{
    if (n < *cap)
        return at;
    void *larger = arena_alloc(arena, n ? 2 * n : 2, size);
    *cap = n ? 2 * n : 2;
    return n ? memcpy(larger, at, n * size) : larger;
}

static int by_bytes(const void *a, const void *b)
{
    return str_cmp(*(const Str *)a, *(const Str *)b);
}

void strvec_sort(StrVec *strings)
{
    if (strings->n)
        qsort(strings->at, strings->n, sizeof(Str), by_bytes);
}

StrVec strvec_starting(StrVec sorted, const char *prefix)
{
    size_t first = 0, end = sorted.n;
    while (first < end) {
        size_t middle = first + (end - first) / 2;
        if (str_cmp(sorted.at[middle], str(prefix)) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    while (end < sorted.n && str_starts(sorted.at[end], prefix))
        end++;
    return end > first ? (StrVec){sorted.at + first, end - first, end - first} : (StrVec){0};
}
