/* What a history keeps of one commit. A step's file is the records of its commits, end to end.
 * docs/storage.md gives their bytes. All of this runs below an arena guard. */
#ifndef CKPTFS_HISTORY_RECORD_H
#define CKPTFS_HISTORY_RECORD_H

#include "core/history/coding.h"
#include "core/history/delta.h"
#include "core/history/summary.h"

typedef enum {
    STEP_EDITS,
    STEP_EMPTIES,  /* it leaves no tensor, and so is kept whatever the budget */
    STEP_CONVERTS, /* it puts another checkpoint in the file, maybe of another format */
    STEP_KINDS
} StepKind;

/* What a step is, which stays the same when it is undone and redone. */
typedef struct {
    int64_t time; /* in seconds since 1970 */
    Summary summary;
    StepKind kind;
} StepFacts;

/* What a record has on a file beside its delta. */
typedef struct {
    /* `probe` and `evidence` tell the file that the commit leaves from any other. */
    Range probe;
    uint64_t evidence; /* 0 if the commit leaves no file */
    /* A whole copy of the old file outside the history, from which its lost bytes are read. */
    const char *copy; /* NULL if the lost bytes are in the record */
    uint64_t copy_stamp;
} RecordFile;

typedef struct {
    uint64_t serial;     /* of the present that the commit started from */
    StepRef below;       /* the step under its own, on their stack */
    StepRef top[STACKS]; /* once the commit is done */
    StepFacts facts;
    Delta delta;
    RecordFile *files; /* one for each of the delta's */
    uint64_t size;     /* set by record_measure() and record_decode() */
} Record;

/* `content` is NULL for a file that is missing. */
int record_evidence(Blob *content, Range probe, uint64_t *evidence, Err *err);

void record_measure(Arena *arena, const HistoryFolder *place, Record *record);
/* Writes the record at `off`, and does not sync it. */
int record_store(Arena *arena, const HistoryFolder *place, const Record *record, Output *out,
                 uint64_t off, Err *err);
/* Opens a step's file, until the arena is freed. Fails with ENOENT if it is gone or too old. */
int record_open_step(Arena *arena, const HistoryFolder *place, uint64_t id, Blob **out, Err *err);
/* Only with `whole` are the lost bytes checked, and only then may the delta be applied. */
int record_decode(Arena *arena, const HistoryFolder *place, Blob *step, uint64_t off, bool whole,
                  Record *out, Err *err);

#endif
