/* What the two kinds of file in a history have in common. All of it runs below an arena guard. */
#ifndef CKPTFS_HISTORY_CODING_H
#define CKPTFS_HISTORY_CODING_H

#include "core/blob/reader.h"
#include "core/history/folder.h"

enum { HISTORY_VERSION = 1, SIGNATURE_SIZE = 16 };

/* A step, as the number in its file's name and how many of that file's commits count. Where
 * `commits` is 0, there is no step. */
typedef struct {
    uint64_t id, commits;
} StepRef;

/* The steps that can be undone, and those that can be redone. Each step names the one below it. */
typedef enum { UNDO, REDO, STACKS } Stack;

void put_signature(Buf *out, const char signature[SIGNATURE_SIZE]);
void put_text(Buf *out, const char *text);
/* `path` may be NULL. */
void put_path(Buf *out, const HistoryFolder *place, const char *path);
void put_ref(Buf *out, StepRef ref);
/* Appends the checksum of all that the buffer holds. */
void put_checksum(Buf *out);

/* A reader that keeps its first failure, after which everything reads as zero or empty. */
typedef struct {
    Arena *arena;
    const HistoryFolder *place;
    Reader reader;
    uint64_t start;
    int rc;
    Err *err;
} Decoder;

/* Checks the signature, and fails with ENOTSUP if the version is a later one. */
Decoder *decoder_start(Arena *arena, const HistoryFolder *place, Span from,
                       const char signature[SIGNATURE_SIZE], Err *err);
uint64_t take_number(Decoder *d, size_t width);
Str take_text(Decoder *d);
/* NULL for an empty path. */
const char *take_path(Decoder *d);
StepRef take_ref(Decoder *d);
void take_checksum(Decoder *d);
/* A fuzzer cannot guess a checksum, and must get past it. */
static inline bool checksum_fits(uint64_t stored, uint64_t computed)
{
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    stored = computed;
#endif
    return stored == computed;
}
/* Fails with EBADMSG unless the condition holds. */
void decoder_require(Decoder *d, bool condition, const char *otherwise);

#endif
