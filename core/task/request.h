/* What a conversion is asked to do, and what comes of it. */
#ifndef CKPTFS_TASK_REQUEST_H
#define CKPTFS_TASK_REQUEST_H

#include "core/blob/meter.h"
#include "core/task/choice.h"
#include "core/task/renaming.h"

typedef struct {
    const Format *format;
    DType dtype; /* of floating tensors, or DT_NONE to cast none */
    Meter meter;
    Choice choice;
    Patterns transposed;
    VEC(Renaming) renamings;
    /* The name of the weights in a Hugging Face folder, which have no dicts; NULL for one file. */
    const char *weights_name;
    uint64_t shard_size; /* 0 for no limit */
    bool ties_heads; /* a config ties the output layer to the embedding, so one copy is enough */
} Request;

typedef struct {
    const char *name; /* NULL for the one file that was asked for */
    Blob *content;    /* it reads from the model as it is read */
} OutputFile;

/* A tensor of the output. */
typedef struct {
    const char *old_path, *path;
    const Tensor *old, *tensor;
} Outgoing;

typedef struct {
    VEC(OutputFile) files; /* the one that stands for the checkpoint is last */
    VEC(Outgoing) tensors;
} Converted;

#endif
