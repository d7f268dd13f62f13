/* A Blob is a run of bytes that can be read at any offset: a file, a part of another blob, or
 * bytes computed from one. Tensors, staged edits and the files of a plan are all blobs, so data is
 * read only when something asks for it. Any number of threads may read one blob. */
#ifndef CKPTFS_BLOB_H
#define CKPTFS_BLOB_H

#include "core/base/buf.h"

/* The size of the pieces in which long runs are worked through. */
enum { CHUNK = 1 << 20 };
/* XFS and btrfs can share data between two files, if it has the same offset within blocks of this
 * size in both. */
enum { SHARED_BLOCK = 4096 };

typedef struct Blob Blob;

typedef struct {
    Blob *blob;
    uint64_t off, len;
} Span;

typedef struct {
    /* Fills `to` completely, or fails. The range lies within the blob. */
    int (*read)(Blob *blob, void *to, size_t len, uint64_t off, Err *err);
    /* For a blob that only passes on bytes of others: the longest span of another blob that holds
     * its bytes from `off` on. A span with no blob leaves those bytes to `read`. */
    Span (*under)(Blob *blob, uint64_t off);
    /* For a blob that is a whole open file: its descriptor, or -1 if it keeps none now. */
    int (*descriptor)(Blob *blob);
    /* Optional: see blob_will_read(). A blob that is computed from others passes it on to them. */
    void (*will_read)(Span span);
    /* Only for a blob whose reads cost requests to a server: see blob_is_reading(). */
    void (*is_reading)(Span span);
    /* The blob's bytes do not come from a checkpoint. */
    bool literal;
} BlobOps;

struct Blob {
    const BlobOps *ops;
    uint64_t size;
};

/* Reads exactly `len` bytes. A range past the end is damage. */
int blob_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err);
/* Reads a span into the arena, and puts a NUL after it. */
int blob_load(Arena *arena, Span span, Str *out, Err *err);
/* Where the start of a span really lies: a span, maybe shorter, of a blob that has no other under
 * it. */
Span blob_resolve(Span span);

/* Tells a server's file that the span will be read, after the spans that were announced since the
 * last read. Other blobs ignore the hint. */
void blob_will_read(Span span);
/* Tells a server's file that the caller is going through the span now. Other blobs ignore the hint.
 * blob_read() gives it for the rest of a slice, when much of the slice is read at once. */
void blob_is_reading(Span span);
/* Whether the blob's first bytes lie in a server's file. */
bool blob_is_remote(Blob *blob);

/* Whether all of a blob is one run of `base`. If so, `place` is set to that run. */
bool blob_lies_in(Blob *blob, const Blob *base, Span *place);

static inline Span blob_whole(Blob *blob)
{
    return (Span){blob, 0, blob->size};
}

/* Calls `visit` on each chunk of a span in turn, with the chunk's offset in the span. The bytes
 * are the visitor's to change. Stops at, and returns, the first result that is not 0. */
typedef int (*ChunkVisitor)(void *context, void *bytes, size_t len, uint64_t at, Err *err);
int blob_scan(Span span, ChunkVisitor visit, void *context, Err *err);
/* Like blob_scan(), but other threads read ahead, and any of them may call the visitor. The visitor
 * must use no arena, and change nothing that the span reads from. */
int blob_scan_ahead(Span span, ChunkVisitor visit, void *context, Err *err);
/* For a Relay whose steps are the chunks of a span. */
static inline size_t span_chunks(Span span)
{
    return (span.len + CHUNK - 1) / CHUNK;
}
static inline Span span_chunk(Span span, size_t index)
{
    return (Span){span.blob, span.off + index * CHUNK,
                  MIN(span.len - index * CHUNK, (size_t)CHUNK)};
}
/* 1 if the spans hold the same bytes, 0 if not. */
int blob_equal(Span a, Span b, Err *err);
int blob_xxh3(Span span, uint64_t *hash, Err *err);

/* For a blob that is computed in units of at most 128 bytes: reads any range through `whole`,
 * which is asked only for whole units. */
int blob_read_units(Blob *blob, size_t unit, int (*whole)(Blob *, void *, size_t, uint64_t, Err *),
                    void *to, size_t len, uint64_t off, Err *err);

/* Borrows `bytes`. */
Blob *blob_memory(Arena *arena, Str bytes);
/* Borrows the span's blob. */
Blob *blob_slice(Arena *arena, Span span);
/* As many zeros as anyone needs. */
Blob *blob_zeros(void);

/* A blob made of spans of others, end to end. */
typedef struct {
    Blob blob;
    Arena *arena;
    VEC(struct RopePiece) pieces;
    Blob *literals; /* the bytes that were copied in */
} Rope;

Rope *rope_new(Arena *arena);
void rope_add(Rope *rope, Span span);
/* Appends a copy of the bytes. */
void rope_bytes(Rope *rope, const void *bytes, size_t len);
void rope_le(Rope *rope, uint64_t value, size_t width);

#endif
