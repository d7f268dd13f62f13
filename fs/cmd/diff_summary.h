/* diff --summary: how many changes there are of each kind, and under each prefix. */
#ifndef CKPTFS_FS_CMD_DIFF_SUMMARY_H
#define CKPTFS_FS_CMD_DIFF_SUMMARY_H

#include "core/task/diff.h"

/* With 0 for `depth`, the prefixes are as long as it takes to tell the model's parts apart. */
void summary_print_text(Buf *out, const ModelDiff *diff, size_t depth);
/* Appends the member "summary", and a comma. */
void summary_print_json(Buf *out, const ModelDiff *diff, size_t depth);

#endif
