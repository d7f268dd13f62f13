/* The files beside an ONNX model that hold its tensors' raw bytes. */
#ifndef CKPTFS_ONNX_EXTERNAL_H
#define CKPTFS_ONNX_EXTERNAL_H

#include "core/format/format.h"
#include "core/format/onnx/graphs.h"

typedef struct {
    Source *source;
    Extents extents;
    bool is_whole; /* the file holds nothing but the extents, and they do not overlap */
} DataFile;

typedef struct {
    DataFile *at;
    size_t n, cap;
    Map by_location; /* the files' sources */
} DataFiles;

/* Opens the file that an external tensor names, and sets the weight's extent. */
int external_locate(Model *model, Part *part, DataFiles *files, Weight *weight, Err *err);
/* Gives the extents their storages, once all are located. */
void external_share(Model *model, Part *part, DataFiles *files);

/* Whether a data file's tensors may move. They may not if another model in the folder names it. */
bool external_can_move(Arena *arena, const Part *part, const DataFile *file);
/* Sets the offset and the length that a tensor gives for its external data. */
void external_set_place(Arena *arena, Ox__Tensor *tensor, uint64_t offset, uint64_t length);
void external_drop_checksum(Ox__Tensor *tensor);
/* Makes a tensor no longer refer to external data. */
void external_drop(Ox__Tensor *tensor);

#endif
