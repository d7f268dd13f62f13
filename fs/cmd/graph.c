#include "core/task/graph.h"

#include "core/remote/url.h"
#include "core/task/around.h"
#include "fs/cmd/cmd.h"

enum { USUAL_HOPS = 3 };

int cmd_graph(const Args *args, Err *err)
{
    Model *model;
    Buf out = {.arena = args->arena};
    const char *centre = args->option[OPT_AROUND];
    size_t hops;
    TRY(read_count(args, OPT_HOPS, &hops, err));
    if (hops && !centre)
        return FAIL(err, ENOEXEC, "--hops needs --around, which says where to start");
    TRY(open_model(args, args->operands[0], false, &model, err));
    if (model->programs.n == 0 || model->programs.at[0]->blocks.n == 0)
        return REFUSE(err, "'%s' has no program of ops to draw",
                      url_shown(args->arena, args->operands[0]));
    if (centre)
        TRY(around_print(&out, model, centre, hops ? hops : USUAL_HOPS, err));
    else
        graph_print(&out, model);
    return write_out(buf_view(&out), err);
}
