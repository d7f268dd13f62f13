/* The records that Paddle's save and save_combine write: one variable each, with no name. */
#ifndef CKPTFS_PADDLE_RECORD_H
#define CKPTFS_PADDLE_RECORD_H

#include "core/blob/reader.h"
#include "core/model/draft.h"

typedef enum { RECORD_DENSE, RECORD_ROWS, RECORD_VOCAB, RECORD_ANY } RecordKind;

typedef struct {
    RecordKind kind;
    Source *source;
    uint64_t start; /* where the record starts */
    uint64_t body;  /* where its tensor's header starts */
    uint64_t data;  /* where the elements start */
    uint64_t end;
    DType dtype;
    Shape shape;
    Str text; /* a dense tensor's LoD as JSON, if it has one; a vocabulary's lines */
    uint64_t rows;
    int64_t height;
} Record;

typedef struct {
    Str token;
    int64_t id;
} Word;

/* Whether the file starts with the header of a tensor's record. */
bool record_recognizes(Arena *arena, Blob *blob, bool *more_follow);
/* Whether the file starts as a record does, and ends within the header. */
bool record_is_cut(Arena *arena, Blob *blob);
/* Reads the record at the reader's place and moves past it. */
int record_read(Arena *arena, Reader *reader, RecordKind kind, Record *out, Err *err);
/* Adds the record's item. The record is the `own` of the item, and of a dense tensor. */
int record_add(Model *model, Part *part, Record *record, Str name, Item **out, Err *err);
/* Appends the record of a draft's item, or with no draft, of a new tensor. */
void record_write(const Draft *draft, const Item *item, Rope *out);

/* Sorts the words and gives them as lines of id, tab, token. */
Str vocab_text(Arena *arena, Word *words, size_t n);

#endif
