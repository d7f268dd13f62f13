#include "core/task/pruning.h"
#include "fs/cmd/client.h"
#include "fs/cmd/options.h"

int cmd_prune(const Args *args, Err *err)
{
    Buf reply = {.arena = args->arena};
    StrVec report = {0};
    MountOptions chosen;
    TRY(parse_mount_options(args, &chosen, err));
    chosen.store.nest = false;
    int rc = ask_if_mount(args, ASK_PRUNE, "", &reply, err);
    if (rc == -ENOTTY)
        rc = prune_unmounted(args->arena, args->operands[0], &chosen.store, &report, err);
    say_lines(&reply, "ckptfs: ");
    EACH (const Str, line, report)
        say("%.*s", (int)line->n, line->at);
    return rc;
}
