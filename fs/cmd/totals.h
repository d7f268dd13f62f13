/* Counts of tensors, elements and bytes, for people and as JSON. */
#ifndef CKPTFS_FS_CMD_TOTALS_H
#define CKPTFS_FS_CMD_TOTALS_H

#include "fs/cmd/cmd.h"

typedef struct {
    uint64_t tensors, elements, bytes;
} Total;

void total_add(Total *total, const Tensor *tensor);
/* With `human`, a size is printed like "1.5 MiB". */
void bytes_cell(Table *table, uint64_t bytes, bool human);
/* With `human`, the count of elements is printed like "124M", and the size as by bytes_cell(). */
void total_row(Table *table, const char *label, const Total *total, bool human);
/* Appends the total's members, and the brace that closes their object. */
void total_json(Buf *out, const Total *total);

#endif
