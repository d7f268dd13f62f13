/* Helpers for the formats that spread each tensor over the files of many ranks. A piece is what one
 * rank has saved of a tensor. It lies in an inner checkpoint of another format, which is a whole
 * file or a range of one. The pieces of a tensor make a whole. */
#ifndef CKPTFS_PIECES_H
#define CKPTFS_PIECES_H

#include "core/blob/gather.h"
#include "core/format/format.h"

typedef struct Spread Spread;
typedef struct Whole Whole;

/* Where an inner checkpoint lies. */
typedef struct {
    Source *file;
    uint64_t off, len;
    bool zstd;    /* the range is a zstd stream of it */
    Model *model; /* NULL for a range that is loaded only when it is needed */
} Holder;

typedef struct {
    Blob blob; /* its elements, in C order */
    const Whole *whole;
    Holder holder;
    const Tensor *tensor; /* in the holder's model, if it has one */
    const int64_t *size;
    Span found; /* what `blob` passes on, once it is known */
    _Atomic bool is_known;
    bool is_replica; /* an earlier piece has the same box */
} Piece;

/* The `own` of a gathered tensor's storage. */
struct Whole {
    Spread *spread;
    Str key; /* by which the files know it */
    DType dtype;
    Gathering gathering; /* each box's `own` is its piece */
};

/* The part's `own`. */
struct Spread {
    Model *model;
    Part *part;
    VEC(Holder) files;    /* those that are each one inner checkpoint */
    uint64_t budget;      /* for blob_gathered() */
    pthread_mutex_t lock; /* guards `late`, and the finding of pieces */
    Arena *late;          /* for what is found once the model is loaded */
    const char *prepared; /* the ending of the files that were last prepared for opening */
    void *own;            /* the format's */
};

Spread *spread_new(Model *model, Part *part);
/* Opens a file of the checkpoint's folder, which must be there. With `later`, it is only looked at
 * until it is read. */
int spread_open(Spread *spread, const char *folder, Str name, bool later, Source **out, Err *err);
/* Loads a file of the checkpoint's folder as an inner checkpoint, and adds it to `files`. */
int spread_load(Spread *spread, Str name, Holder *out, Err *err);
/* Loads a holder's range into the arena. The range may unpack to `most` bytes. */
int holder_load(Arena *arena, const Spread *spread, Holder *holder, uint64_t most, Err *err);

/* Copies the key and the shape. */
int whole_new(Spread *spread, Str key, DType dtype, Shape shape, Whole **out, Err *err);
/* Makes a box for a piece, to be added to the whole's. `tensor` is NULL for a holder that is not
 * loaded, and must otherwise have the whole's width. Copies the start and the size. */
int whole_box(Whole *whole, Holder holder, const Tensor *tensor, const int64_t *start,
              const int64_t *size, Box *out, Err *err);
/* Makes the model's tensor of a whole that has all its boxes. */
int whole_finish(Whole *whole, Tensor **out, Err *err);

/* Gives a piece's holder, loaded into the arena if need be, and its tensor there. */
int piece_open(Arena *arena, const Piece *piece, Holder *holder, const Tensor **out, Err *err);
/* Fails with EBADMSG if a replica of the box has other bytes. */
int box_check_replicas(const Box *box, Err *err);

/* Format.check_replicas. */
int spread_check_replicas(const Storage *storage, Err *err);
/* Format.verify: the inner checkpoints' checksums, and the replicas. */
int spread_verify(const Part *part, Arena *arena, StrVec *faults, Err *err);

#endif
