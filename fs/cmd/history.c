/* history, undo and redo, for a checkpoint or for its mount. */
#include "core/history/report.h"
#include "core/store/earlier.h"
#include "core/task/undo.h"
#include "fs/cmd/client.h"
#include "fs/cmd/options.h"

#include <stdlib.h>
#include <unistd.h>

int cmd_history(const Args *args, Err *err)
{
    bool json = args->option[OPT_JSON], clear = args->option[OPT_CLEAR];
    Buf out = {.arena = args->arena};
    MountOptions chosen;
    History history = {0};
    TRY(parse_mount_options(args, &chosen, err));
    int rc = ask_if_mount(args,
                          clear  ? ASK_CLEAR_HISTORY
                          : json ? ASK_HISTORY_AS_JSON
                                 : ASK_HISTORY,
                          "", &out, err);
    if (rc == -ENOTTY) {
        TRY(earlier_find(args->arena, args->operands[0], chosen.store.program,
                         &chosen.store.history, &history.place, err));
        rc = past_refusal(clear ? history_clear(&history, err)
                                : report_steps(args->arena, &history.place, json, &out, err));
    }
    if (rc == 0 && !out.n && !clear && isatty(STDOUT_FILENO))
        say("there is no step to undo");
    if (rc == 0)
        return write_out(buf_view(&out), err);
    say_lines(&out, "ckptfs: ");
    return rc;
}

static int travel(const Args *args, Stack stack, Err *err)
{
    const char *steps = args->option[OPT_STEPS] ? args->option[OPT_STEPS] : "1";
    Travel how = {stack, strtoull(steps, NULL, 10), args->option[OPT_FORCE]};
    Buf report = {.arena = args->arena};
    MountOptions chosen;
    if (steps[strspn(steps, "0123456789")] || !how.steps)
        return FAIL(err, ENOEXEC, "'%s' is not a number of steps, which is 1 or more", steps);
    TRY(parse_mount_options(args, &chosen, err));
    if (chosen.store.output)
        return FAIL(err, ENOEXEC,
                    "undo and redo take no -o output=; 'ckptfs edit CKPT@N -o output=PATH -- true' "
                    "copies an earlier state");
    int rc = ask_if_mount(args,
                          stack == REDO ? ASK_REDO
                          : how.force   ? ASK_UNDO_BY_FORCE
                                        : ASK_UNDO,
                          steps, &report, err);
    if (rc == -ENOTTY)
        rc = past_refusal(
            undo_unmounted(args->arena, args->operands[0], &chosen.store, how, &report, err));
    say_lines(&report, "ckptfs: ");
    return rc;
}

int cmd_undo(const Args *args, Err *err)
{
    return travel(args, UNDO, err);
}

int cmd_redo(const Args *args, Err *err)
{
    return travel(args, REDO, err);
}
