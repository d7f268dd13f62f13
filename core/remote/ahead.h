/* Decides which ranges to fetch, from what is known of the reads to come. From the most knowledge
 * to the least, that is:
 *
 * - The ranges that a command has announced, in order. They are fetched ahead and in parallel.
 * - A sweep, which is a reader that has gone through several neighbouring tensors. What follows in
 *   the file is fetched in the same way.
 * - The extent that a reader is in, such as a tensor. One request asks for all the rest of it.
 * - Nothing, as for a parser. A request is as long as the run of reads that led up to it, and
 *   the parser's next hops are guessed.
 *
 * The callers hold the fetcher's lock. */
#ifndef CKPTFS_REMOTE_AHEAD_H
#define CKPTFS_REMOTE_AHEAD_H

#include "core/remote/fetcher.h"
#include "core/remote/hops.h"

enum { MOST_RUNS = 64 };

/* Reads that follow each other in one file. */
typedef struct {
    RemoteFile *file;
    uint64_t start, pos;
    Range extent;     /* the last extent that the run was in */
    unsigned extents; /* how many extents it has been in */
    uint64_t used;    /* the value of `bytes_read` at its last use */
} Run;

typedef struct {
    RemoteFile *file;
    Range range;
    uint64_t after; /* how many announced bytes come before it */
} Announced;

/* Ready when zeroed, but for its fetcher. */
typedef struct {
    Fetcher *fetcher;
    Run runs[MOST_RUNS];
    uint64_t bytes_read;
    const RemoteFile *hops_file;
    Hops hops;
    Announced *announced; /* neighbours are merged */
    size_t n, cap, announcements;
    uint64_t announced_bytes;
    Announced **by_place; /* NULL until a read follows the announcements */
} Ahead;

/* Forgets what was announced, and frees its memory. */
void ahead_forget(Ahead *ahead);
/* The first announcement after a read replaces those before it. */
void ahead_announce(Ahead *ahead, RemoteFile *file, Range range);
void ahead_note_extent(Ahead *ahead, RemoteFile *file, Range extent);
/* Gives the run that the read is part of. */
Run ahead_note_read(Ahead *ahead, RemoteFile *file, Range read);

/* Starts the transfer for a read whose first byte is not on its way. NULL if it cannot now. */
Transfer *ahead_fetch_missing(Ahead *ahead, const Run *run, Range read);
/* Starts the transfers for what will be read after this byte. */
void ahead_fetch_next(Ahead *ahead, const Run *run, uint64_t off);

#endif
