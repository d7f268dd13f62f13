#include "fs/edit/editor.h"

#include "fs/tree/build.h"

#include <stdlib.h>

int editor_open(Editor *ed, const char *path, const StoreOptions *options, Err *err)
{
    TRY(store_open(&ed->tree.store, path, options, err));
    return tree_build(&ed->tree, err);
}

void editor_close(Editor *ed)
{
    tree_free(&ed->tree);
    free(ed->failure);
    free(ed->restored);
    for (Remark remark = 0; remark < REMARKS; remark++)
        free(ed->remarks[remark]);
}
