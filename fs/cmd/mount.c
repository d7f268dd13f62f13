#include "fs/mount/mount.h"
#include "core/base/path.h"
#include "core/remote/url.h"
#include "fs/cmd/options.h"

#include <stdlib.h>

/* A backslash makes the next character, such as a comma in a path, part of the option. */
static const char *take_option(Arena *arena, const char **list, Str *as_typed)
{
    Buf option = {.arena = arena};
    const char *c = as_typed->at = *list;
    for (; *c && *c != ','; c++)
        buf_byte(&option, *c == '\\' && c[1] ? *++c : *c);
    as_typed->n = (size_t)(c - *list);
    *list = c + (*c == ',');
    return buf_text(&option);
}

/* Returns 0 if the option is libfuse's. Otherwise notes it in `given`, and returns 1. */
static int note_option(const char *option, const char *given[MOUNT_COUNT], Err *err)
{
    /* An fstab may give these, which libfuse 3.14 refuses. A mount keeps no access times. */
    static const char *const idle[] = {"defaults", "relatime", "norelatime", "strictatime",
                                       "lazytime"};
    for (size_t i = 0; i < COUNT(idle); i++)
        if (strcmp(option, idle[i]) == 0)
            return 1;
    if (strcmp(option, "rw") == 0) {
        given[MOUNT_RO] = NULL;
        return 1;
    }
    MountOption i = nearest_mount_option(option);
    if (i == MOUNT_COUNT)
        return 0;
    const OptionInfo *meant = &mount_options[i];
    const char *rest = str_starts(str(option), meant->name) ? option + strlen(meant->name) : NULL;
    if (!rest || (meant->value ? rest[0] != '=' || !rest[1] : rest[0] != '\0'))
        return FAIL(err, ENOEXEC, "there is no mount option '%s'; did you mean '%s%s%s'?", option,
                    meant->name, meant->value ? "=" : "", meant->value ? meant->value : "");
    given[i] = meant->value ? rest + 1 : "";
    return 1;
}

/* No shell expands the tilde in "-o batch,output=~/a.pt", and nobody wants a folder named "~". */
static const char *expand_home(Arena *arena, const char *path)
{
    const char *home = getenv("HOME");
    bool from_home = path && path[0] == '~' && (path[1] == '/' || !path[1]);
    return from_home && home && *home ? arena_printf(arena, "%s%s", home, path + 1) : path;
}

static int check_conflicts(const char *const given[MOUNT_COUNT], Err *err)
{
    static const MountOption pairs[][2] = {{MOUNT_ATOMIC, MOUNT_INPLACE},
                                           {MOUNT_NOHISTORY, MOUNT_HISTORY},
                                           {MOUNT_NOHISTORY, MOUNT_HISTORY_SIZE}};
    if (given[MOUNT_RO] && given[MOUNT_OUTPUT])
        return FAIL(err, ENOEXEC, "a read-only mount cannot have an output; leave out 'ro'");
    for (size_t i = 0; i < COUNT(pairs); i++)
        if (given[pairs[i][0]] && given[pairs[i][1]])
            return FAIL(err, ENOEXEC, "the mount options '%s' and '%s' contradict each other",
                        mount_options[pairs[i][0]].name, mount_options[pairs[i][1]].name);
    return 0;
}

int parse_mount_options(const Args *args, MountOptions *out, Err *err)
{
    const char *given[MOUNT_COUNT] = {0};
    unsigned max_read = 0;
    Buf others = {.arena = args->arena};
    for (const char *list = args->option[OPT_OPTIONS]; list && *list;) {
        Str as_typed;
        const char *option = take_option(args->arena, &list, &as_typed);
        int ours = note_option(option, given, err);
        TRY(ours);
        if (str_starts(str(option), "max_read="))
            max_read = (unsigned)strtoul(option + strlen("max_read="), NULL, 10);
        if (!ours && as_typed.n) {
            buf_puts(&others, others.n ? "," : "");
            buf_str(&others, as_typed);
        }
    }
    TRY(check_conflicts(given, err));
    static const MountOption paths[] = {MOUNT_PROGRAM, MOUNT_OUTPUT, MOUNT_HISTORY};
    for (size_t i = 0; i < COUNT(paths); i++)
        given[paths[i]] = expand_home(args->arena, given[paths[i]]);
    *out = (MountOptions){
        .store = {.program = given[MOUNT_PROGRAM],
                  .output = given[MOUNT_OUTPUT],
                  .read_only = given[MOUNT_RO],
                  .nest = given[MOUNT_NEST],
                  .replacing = given[MOUNT_ATOMIC]    ? REPLACE_ALWAYS
                               : given[MOUNT_INPLACE] ? REPLACE_NEVER
                                                      : REPLACE_IF_IN_USE,
                  .history = {.root = given[MOUNT_HISTORY], .off = given[MOUNT_NOHISTORY]}},
        .batch = given[MOUNT_BATCH],
        .foreground = args->option[OPT_FOREGROUND],
        .direct_io = given[MOUNT_DIRECT_IO],
        .device = path_absolute(args->arena, url_shown(args->arena, args->operands[0])),
        .fuse_options = others.at,
        .max_read = max_read,
    };
    uint64_t *budget = given[MOUNT_HISTORY_SIZE] ? NEW(args->arena, uint64_t) : NULL;
    out->store.history.budget = budget;
    return budget ? parse_size(given[MOUNT_HISTORY_SIZE], false, budget, err) : 0;
}

int cmd_mount(const Args *args, Err *err)
{
    MountOptions chosen;
    TRY(parse_mount_options(args, &chosen, err));
    return mount_run(args->operands[0], args->operands[1], &chosen, err);
}
