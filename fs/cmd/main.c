/* The command line: which command, which options, and the exit code. */
#include "fs/cmd/usage.h"

#include <dirent.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum { FIRST_CODE = 256 };
typedef VEC(struct option) Known;

static void add_known(Arena *arena, Known *known, Option i, size_t length)
{
    PUSH(arena, known,
         (struct option){arena_str(arena, (Str){options[i].name, length}).at,
                         options[i].value ? required_argument : no_argument, NULL,
                         FIRST_CODE + (int)i});
}

/* A script may have "--d" for "--dtype", which a later option must not make ambiguous. */
static void add_abbreviations(Arena *arena, const CommandInfo *command, Known *known, Option i)
{
    for (size_t length = 1; length < strlen(options[i].name); length++) {
        size_t sharing = 0;
        for (Option k = 0; k < OPT_STEPS; k++)
            sharing +=
                command_takes(command, k) && strncmp(options[k].name, options[i].name, length) == 0;
        if (sharing == 1)
            add_known(arena, known, i, length);
    }
}

static int parse_options(const CommandInfo *command, int argc, char **argv, Args *args, Err *err)
{
    Known known = {0};
    Buf letters = {.arena = args->arena};
    buf_byte(&letters, ':');
    for (Option i = 0; i < OPT_COUNT; i++) {
        if (!command_takes(command, i))
            continue;
        add_known(args->arena, &known, i, strlen(options[i].name));
        if (i < OPT_STEPS)
            add_abbreviations(args->arena, command, &known, i);
        if (options[i].letter)
            buf_printf(&letters, "%c%s", options[i].letter, options[i].value ? ":" : "");
    }
    PUSH(args->arena, &known, (struct option){0});
    for (int i = 1; command->run == cmd_edit && i < argc; i++) {
        if (strcmp(argv[i], "--") == 0) {
            args->command = argv + i + 1;
            argc = i;
        }
    }
    for (int code; (code = getopt_long(argc, argv, letters.at, known.at, NULL)) != -1;) {
        if (code == ':')
            return FAIL(err, ENOEXEC, "'%s' needs a value", argv[optind - 1]);
        if (code == '?')
            return reject_option(command,
                                 optopt && optopt < FIRST_CODE
                                     ? arena_printf(args->arena, "-%c", optopt)
                                     : argv[optind - 1],
                                 err);
        Option i = code < FIRST_CODE ? 0 : (Option)(code - FIRST_CODE);
        while (code < FIRST_CODE && options[i].letter != code)
            i++;
        PUSH(args->arena, &args->given, (Given){i, optarg});
        args->option[i] = !optarg ? ""
                          : i == OPT_OPTIONS && args->option[i]
                              ? arena_printf(args->arena, "%s,%s", args->option[i], optarg)
                              : optarg;
    }
    args->operands = argv + optind;
    args->n = (size_t)(argc - optind);
    return 0;
}

typedef struct {
    int argc;
    char **argv;
    Arena arena;
    const CommandInfo *command;
} Invocation;

static bool is_empty_folder(const char *path)
{
    DIR *folder = opendir(path);
    size_t entries = 0;
    while (folder && entries <= 2 && readdir(folder))
        entries++;
    return folder && closedir(folder) == 0 && entries <= 2;
}

/* "ckptfs history DIR" mounted a checkpoint of that name before the word was a command, and still
 * does. None of these commands has any use for an empty folder. */
static bool is_mount_of(const CommandInfo *named, char **argv)
{
    Model *model = NULL;
    Err ignored;
    bool has_folder = false;
    if (named->run != cmd_edit && named->run != cmd_history && named->run != cmd_undo &&
        named->run != cmd_redo && named->run != cmd_show && named->run != cmd_prune)
        return false;
    for (char **word = argv + 2; *word && strcmp(*word, "--") != 0; word++)
        has_folder |= is_empty_folder(*word);
    bool loads = has_folder && model_open(named->name, NULL, false, &model, &ignored) == 0;
    model_free(model);
    return loads;
}

static int dispatch(void *context, Err *err)
{
    Invocation *in = context;
    Args args = {.arena = &in->arena};
    const char *word = in->argv[1];
    if (!word)
        return FAIL(
            err, ENOEXEC,
            "usage: ckptfs CKPT DIR, or ckptfs COMMAND ...; 'ckptfs --help' lists the commands");
    if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0)
        return write_out(str("ckptfs " CKPTFS_VERSION "\n"), err);
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        return print_help(args.arena, command_named(in->argv[2]), err);
    const CommandInfo *named = command_named(word);
    named = named && is_mount_of(named, in->argv) ? NULL : named;
    const CommandInfo *command = in->command = named ? named : commands;
    const char *meant =
        named || word[0] == '-' || access(word, F_OK) == 0 ? NULL : nearest_command(word);
    int rc = parse_options(command, in->argc - !!named, in->argv + !!named, &args, err);
    if (rc == 0 && args.option[OPT_HELP])
        return print_help(args.arena, command, err);
    if (rc == 0 && (args.n < command->least || args.n > command->most)) {
        Buf usage = {.arena = args.arena};
        print_usage(&usage, command);
        rc = FAIL(err, ENOEXEC, "usage: %s", usage.at);
    }
    /* A word that is no command may be a checkpoint's prefix, which is no file either. */
    Model *model = NULL;
    Err ignored;
    if (meant && (rc < 0 || model_open(word, NULL, false, &model, &ignored) == -ENOENT))
        return FAIL(err, ENOEXEC, "'%s' is neither a command nor a checkpoint; did you mean '%s'?",
                    word, meant);
    model_free(model);
    return rc < 0 ? rc : command->run(&args, err);
}

int main(int argc, char **argv)
{
    Invocation in = {.argc = argc, .argv = argv};
    struct rlimit files;
    Err err;
    /* A checkpoint may be thousands of files. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGXFSZ, SIG_IGN);
    int rc = arena_guard(dispatch, &in, &err);
    progress_clear();
    arena_free(&in.arena);
    if (progress_signal()) {
        signal(progress_signal(), SIG_DFL);
        raise(progress_signal());
    }
    if (rc >= 0)
        return rc;
    say("%s", err.msg);
    /* For diff, as for diff(1), 1 means only that the two differ. */
    bool refusal = rc == -EBADMSG || rc == -EBUSY || rc == -EEXIST || rc == -EINVAL || rc == -EFBIG;
    return refusal && !(in.command && in.command->run == cmd_diff) ? EXIT_FINDING : EXIT_TROUBLE;
}
