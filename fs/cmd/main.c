/* The command line: which command, which options, and the exit code. */
#include "fs/cmd/cmd.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct {
    const char *name, *value, *help;
    char letter;
} options[OPT_COUNT] = {
    [OPT_HELP] = {"help", NULL, "show this help", 'h'},
    [OPT_FOREGROUND] = {"foreground", NULL, "stay in the foreground until unmounted", 'f'},
    [OPT_OPTIONS] = {"options", "LIST", "the mount options below, separated by commas", 'o'},
    [OPT_DISCARD] = {"discard", NULL, "drop what cannot be committed", 0},
    [OPT_STATS] = {"stats", NULL, "add each tensor's statistics", 0},
    [OPT_JSON] = {"json", NULL, "print JSON", 0},
    [OPT_NPY] = {"npy", NULL, "write NumPy files, not raw bytes", 0},
    [OPT_RTOL] = {"rtol", "R", "relative tolerance (1e-5 if only --atol is given)", 0},
    [OPT_ATOL] = {"atol", "A", "absolute tolerance (1e-8 if only --rtol is given)", 0},
    [OPT_DTYPE] = {"dtype", "T", "cast floating tensors to this type", 0},
    [OPT_FORMAT] = {"format", "F", "pdiparams, pdparams, torch, mobile or safetensors", 0},
    [OPT_PROGRAM] = {"program", "P", "name and order the tensors for this Paddle program", 0},
    [OPT_FORCE] = {"force", NULL, "replace OUT if it exists", 0},
};

#define TAKES(option) (1U << (option))

static const char MOUNT_HELP[] =
    "Mount options (any other goes to libfuse):\n"
    "  ro            never write\n"
    "  batch         commit only on 'ckptfs commit' or 'ckptfs umount', all or nothing\n"
    "  atomic        commit by replacing the file, never by patching it\n"
    "  output=PATH   leave CKPT alone, and commit to a new checkpoint at PATH\n"
    "  program=PATH  the Paddle program that names the parameters\n"
    "  direct_io     read faster the first time, at the price of caching and mmap\n";

typedef struct {
    const char *name, *operands, *help;
    Command *run;
    size_t least, most;
    unsigned takes;
} Entry;

static const Entry commands[] = {
    {"mount", "CKPT DIR", "show a checkpoint as files; the word 'mount' may be left out", cmd_mount,
     2, 2, TAKES(OPT_FOREGROUND) | TAKES(OPT_OPTIONS)},
    {"umount", "DIR", "commit everything, and unmount", cmd_umount, 1, 1, TAKES(OPT_DISCARD)},
    {"status", "DIR", "say what is pending, and why", cmd_status, 1, 1, 0},
    {"commit", "DIR", "commit now", cmd_commit, 1, 1, 0},
    {"revert", "DIR [PATH...]", "drop pending changes", cmd_revert, 1, SIZE_MAX, 0},
    {"restore", "DIR", "bring back the edits that an earlier mount left unsaved", cmd_restore, 1, 1,
     0},
    {"ls", "CKPT", "list the tensors", cmd_ls, 1, 1, TAKES(OPT_STATS) | TAKES(OPT_JSON)},
    {"cat", "CKPT PATH", "print any file of the tree", cmd_cat, 2, 2, 0},
    {"extract", "CKPT DIR", "write one file for each tensor", cmd_extract, 2, 2, TAKES(OPT_NPY)},
    {"diff", "A B", "compare every element of two checkpoints", cmd_diff, 2, 2,
     TAKES(OPT_RTOL) | TAKES(OPT_ATOL) | TAKES(OPT_JSON)},
    {"check", "CKPT", "look for damage, NaN and Inf", cmd_check, 1, 1, 0},
    {"convert", "IN OUT", "write a checkpoint in another format; OUT may be -", cmd_convert, 2, 2,
     TAKES(OPT_DTYPE) | TAKES(OPT_FORMAT) | TAKES(OPT_PROGRAM) | TAKES(OPT_FORCE)},
    {"graph", "CKPT", "print the program for Graphviz", cmd_graph, 1, 1, 0},
};

static void print_usage(Buf *out, const Entry *command)
{
    buf_printf(out, "ckptfs %s", command->name);
    for (Option i = 0; i < OPT_COUNT; i++) {
        if (!(command->takes & TAKES(i)))
            continue;
        if (options[i].letter)
            buf_printf(out, " [-%c", options[i].letter);
        else
            buf_printf(out, " [--%s", options[i].name);
        buf_printf(out, "%s%s]", options[i].value ? " " : "",
                   options[i].value ? options[i].value : "");
    }
    buf_printf(out, " %s", command->operands);
}

static int print_help(Arena *arena, const Entry *only, Err *err)
{
    Buf out = {.arena = arena};
    buf_puts(&out,
             only ? ""
                  : "ckptfs: a filesystem for Paddle, PyTorch and safetensors checkpoints\n\n");
    for (const Entry *command = commands; command < commands + COUNT(commands); command++) {
        if (only && command != only)
            continue;
        print_usage(&out, command);
        buf_printf(&out, "\n    %s\n", command->help);
        for (Option i = 0; only && i < OPT_COUNT; i++)
            if (command->takes & TAKES(i))
                buf_printf(&out, "    --%-12s%s\n", options[i].name, options[i].help);
    }
    if (!only)
        buf_puts(&out, "ckptfs [COMMAND] --help\nckptfs --version\n");
    if (!only || only->run == cmd_mount)
        buf_printf(&out, "\n%s", MOUNT_HELP);
    buf_puts(&out, "\nCKPT is any file of a model, its prefix, or its folder.\nExit codes: 0 for "
                   "success, 1 for a finding or a refusal, 2 for trouble.\n");
    return write_out(buf_view(&out), err);
}

/* How many letters must be added, dropped, changed or swapped. */
static size_t distance(const char *a, const char *b)
{
    enum { LONGEST = 16 };
    size_t n = strnlen(a, LONGEST), m = strnlen(b, LONGEST), d[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= n; i++) {
        for (size_t k = 0; k <= m; k++) {
            d[i][k] = !i || !k ? i + k
                               : MIN(MIN(d[i - 1][k], d[i][k - 1]) + 1,
                                     d[i - 1][k - 1] + (a[i - 1] != b[k - 1]));
            if (i > 1 && k > 1 && a[i - 1] == b[k - 2] && a[i - 2] == b[k - 1])
                d[i][k] = MIN(d[i][k], d[i - 2][k - 2] + 1);
        }
    }
    return d[n][m];
}

static const char *nearest_command(const char *word)
{
    const char *best = strcmp(word, "list") == 0      ? "ls"
                       : strcmp(word, "unmount") == 0 ? "umount"
                                                      : NULL;
    for (size_t most = 1; most <= 2 && most < strlen(word); most++)
        for (size_t i = 0; i < COUNT(commands) && !best; i++)
            best = distance(word, commands[i].name) <= most ? commands[i].name : NULL;
    return best;
}

static int reject_option(Arena *arena, const Entry *command, const char *word, Err *err)
{
    const char *name = word + strspn(word, "-");
    name = arena_str(arena, (Str){name, strcspn(name, "=")}).at;
    for (Option i = 0; i < OPT_COUNT; i++)
        if ((command->takes & TAKES(i)) && strlen(name) > 1 && distance(name, options[i].name) <= 2)
            return FAIL(err, ENOEXEC, "%s has no option '%s'; did you mean '--%s'?", command->name,
                        word, options[i].name);
    return FAIL(err, ENOEXEC, "%s has no option '%s'; 'ckptfs %s --help' lists those that it has",
                command->name, word, command->name);
}

static int parse_options(const Entry *command, int argc, char **argv, Args *args, Err *err)
{
    enum { FIRST_CODE = 256 };
    struct option known[OPT_COUNT + 1] = {0};
    size_t n = 0;
    for (Option i = 0; i < OPT_COUNT; i++)
        if (i == OPT_HELP || (command->takes & TAKES(i)))
            known[n++] =
                (struct option){options[i].name, options[i].value ? required_argument : no_argument,
                                NULL, FIRST_CODE + (int)i};
    for (int code; (code = getopt_long(argc, argv, command->run == cmd_mount ? ":hfo:" : ":h",
                                       known, NULL)) != -1;) {
        if (code == ':')
            return FAIL(err, ENOEXEC, "'%s' needs a value", argv[optind - 1]);
        if (code == '?')
            return reject_option(args->arena, command,
                                 optopt && optopt < FIRST_CODE
                                     ? arena_printf(args->arena, "-%c", optopt)
                                     : argv[optind - 1],
                                 err);
        Option i = code == 'h'   ? OPT_HELP
                   : code == 'f' ? OPT_FOREGROUND
                   : code == 'o' ? OPT_OPTIONS
                                 : (Option)(code - FIRST_CODE);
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
    const Entry *command;
} Invocation;

static const Entry *command_named(const char *name)
{
    for (size_t i = 0; name && i < COUNT(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    return NULL;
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
    const Entry *named = command_named(word), *command = in->command = named ? named : commands;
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
    /* A checkpoint may be thousands of files, and each pending edit is one more. */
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
