#include "core/task/graph.h"

#include "fs/cmd/cmd.h"

int cmd_graph(const Args *args, Err *err)
{
    Model *model;
    Buf out = {.arena = args->arena};
    TRY(open_model(args, args->operands[0], false, &model, err));
    if (model->programs.n == 0 || model->programs.at[0]->blocks.n == 0)
        return REFUSE(err, "'%s' has no program of ops to draw", args->operands[0]);
    graph_print(&out, model);
    return write_out(buf_view(&out), err);
}
