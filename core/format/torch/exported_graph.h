/* The graph of a torch.export archive, as a program that cannot be edited. */
#ifndef CKPTFS_TORCH_EXPORTED_GRAPH_H
#define CKPTFS_TORCH_EXPORTED_GRAPH_H

#include "core/base/json.h"
#include "core/model/program.h"

/* The archive numbers dtypes in a way of its own. DT_NONE for a number that is unknown. */
DType exported_dtype(Json *number);
/* `json` is all of a model's file. The program borrows nothing from it. */
Program *exported_program(Arena *arena, Json *json);

#endif
