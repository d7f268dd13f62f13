/* Printing what differs between two programs. */
#ifndef CKPTFS_FS_CMD_DIFF_PROGRAMS_H
#define CKPTFS_FS_CMD_DIFF_PROGRAMS_H

#include "core/task/diff.h"

#define RED "31"
#define GREEN "32"
#define YELLOW "33"

/* With `by_ops`, lines of the listing are printed only if no op tells the difference. */
void programs_print_text(Buf *out, const ModelDiff *diff, bool by_ops);
/* Appends the members "program" and "ops". */
void programs_print_json(Buf *out, const ModelDiff *diff);

#endif
