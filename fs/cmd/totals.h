/* Counts of tensors, elements and bytes, for people and as JSON. */
#ifndef CKPTFS_FS_CMD_TOTALS_H
#define CKPTFS_FS_CMD_TOTALS_H

#include "fs/cmd/cmd.h"

typedef struct {
    uint64_t tensors, elements, bytes;
} Total;

void total_add(Total *total, const Tensor *tensor);
/* With `human`, a size is as "1.5 MiB", and a count of elements as "124M". */
void bytes_cell(Table *table, uint64_t bytes, bool human);
void total_row(Table *table, const char *label, const Total *total, bool human);
/* Its members, and the brace that closes their object. */
void total_json(Buf *out, const Total *total);

#endif
