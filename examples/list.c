/* Lists a checkpoint's tensors with core/ alone: `make build/examples/list`. */
#include "core/base/text.h"
#include "core/store/load.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    Model *model;
    Buf path = {0};
    Err err = {"usage: list CKPT"};
    if (argc != 2 || model_open(argv[1], NULL, false, &model, &err) < 0) {
        text_escape(&path, str(err.msg));
        fprintf(stderr, "%s\n", buf_text(&path));
        buf_free(&path);
        return 1;
    }
    EACH_ITEM (item, model->root) {
        if (item->kind != ITEM_TENSOR)
            continue;
        buf_cut(&path, 0);
        item_path(&path, item);
        printf("%s %s\n", buf_text(&path),
               layout_text(item->tensor->dtype, item->tensor->shape).at);
    }
    buf_free(&path);
    model_free(model);
    return 0;
}
