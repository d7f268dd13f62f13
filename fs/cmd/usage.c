#include "fs/cmd/usage.h"

#include "core/task/convert.h"

#define CHOOSES (TAKES(OPT_ONLY) | TAKES(OPT_DROP))

enum { MOST_IN_USAGE = 4 };

const CommandInfo commands[] = {
    {"mount", "CKPT DIR", "show a checkpoint as files in DIR; the word 'mount' may be left out",
     cmd_mount, 2, 2, TAKES(OPT_FOREGROUND) | TAKES(OPT_OPTIONS)},
    {"umount", "DIR", "commit the pending changes, and unmount", cmd_umount, 1, 1,
     TAKES(OPT_DISCARD)},
    {"status", "DIR", "list the changes that are pending, and why", cmd_status, 1, 1, 0},
    {"commit", "DIR", "commit the pending changes now", cmd_commit, 1, 1, 0},
    {"revert", "DIR [PATH...]", "drop the pending changes below each PATH, or all of them",
     cmd_revert, 1, SIZE_MAX, 0},
    {"restore", "DIR", "bring back the edits that an earlier mount left unsaved", cmd_restore, 1, 1,
     0},
    {"edit", "CKPT [-- COMMAND...]",
     "run a command or a shell in a private mount, and commit all of its changes or none", cmd_edit,
     1, 1, TAKES(OPT_OPTIONS)},
    {"history", "CKPT|DIR", "list the steps that can be undone", cmd_history, 1, 1,
     TAKES(OPT_OPTIONS) | TAKES(OPT_JSON) | TAKES(OPT_CLEAR)},
    {"undo", "CKPT|DIR", "take back the last step", cmd_undo, 1, 1,
     TAKES(OPT_OPTIONS) | TAKES(OPT_STEPS) | TAKES(OPT_FORCE)},
    {"redo", "CKPT|DIR", "repeat the step that was last undone", cmd_redo, 1, 1,
     TAKES(OPT_OPTIONS) | TAKES(OPT_STEPS)},
    {"ls", "CKPT [PATTERN...]",
     "list the tensors; in the totals, a tensor with several names counts once", cmd_ls, 1,
     SIZE_MAX,
     TAKES(OPT_STATS) | TAKES(OPT_JSON) | TAKES(OPT_ALONE) | CHOOSES | TAKES(OPT_HUMAN) |
         TAKES(OPT_DEPTH) | TAKES(OPT_SORT)},
    {"show", "CKPT NAME[INDEX]", "describe one tensor, or a part of it such as 'w[0:4, ::2]'",
     cmd_show, 2, 2, TAKES(OPT_NPY) | TAKES(OPT_VALUES) | TAKES(OPT_PNG)},
    {"cat", "CKPT PATH", "print any file that a mount would show, such as index.tsv", cmd_cat, 2, 2,
     0},
    {"extract", "CKPT DIR", "write one file for each tensor into DIR", cmd_extract, 2, 2,
     TAKES(OPT_NPY) | CHOOSES},
    {"diff", "A B", "compare the names, shapes, dtypes and values of two checkpoints", cmd_diff, 2,
     2,
     TAKES(OPT_RTOL) | TAKES(OPT_ATOL) | TAKES(OPT_JSON) | TAKES(OPT_ALONE) | CHOOSES |
         TAKES(OPT_SUMMARY) | TAKES(OPT_DEPTH) | TAKES(OPT_SORT) | TAKES(OPT_TOP) |
         TAKES(OPT_IGNORE_NAMES) | TAKES(OPT_NO_PROGRAM) | TAKES(OPT_OPS)},
    {"check", "CKPT", "look for damage, NaN and Inf", cmd_check, 1, 1, CHOOSES},
    {"convert", "IN OUT",
     "write a copy with other tensors, names or dtypes, or in another format;\n"
     "    OUT is a file, a folder, or - for standard output",
     cmd_convert, 2, 2,
     TAKES(OPT_DTYPE) | TAKES(OPT_FORMAT) | TAKES(OPT_PROGRAM) | TAKES(OPT_FORCE) |
         TAKES(OPT_ALONE) | CHOOSES | TAKES(OPT_TRANSPOSE) | TAKES(OPT_STRIP) | TAKES(OPT_PREFIX) |
         TAKES(OPT_RENAME) | TAKES(OPT_NAMES_FROM) | TAKES(OPT_SHARD_SIZE) | TAKES(OPT_DRY_RUN) |
         TAKES(OPT_FEEDS) | TAKES(OPT_FETCHES)},
    {"graph", "CKPT", "print the model's program as a Graphviz graph", cmd_graph, 1, 1,
     TAKES(OPT_AROUND) | TAKES(OPT_HOPS)},
    {"prune", "CKPT|DIR", "remove the ops, variables and tensors that no output needs", cmd_prune,
     1, 1, TAKES(OPT_OPTIONS)},
    {0},
};

const CommandInfo *command_named(const char *name)
{
    for (const CommandInfo *command = commands; name && command->name; command++)
        if (strcmp(name, command->name) == 0)
            return command;
    return NULL;
}

void print_usage(Buf *out, const CommandInfo *command)
{
    buf_printf(out, "ckptfs %s", command->name);
    bool many = __builtin_popcountll(command->takes) > MOST_IN_USAGE;
    buf_puts(out, many ? " [OPTION...]" : "");
    for (Option i = 0; i < OPT_COUNT && !many; i++) {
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

/* The heading of the group that a command begins in the list of all commands, or "". */
static const char *heading_before(const CommandInfo *command)
{
    if (command->run == cmd_mount)
        return "\nMounts (a change is pending until a commit writes it to the checkpoint):\n";
    if (command->run == cmd_edit)
        return "\nEdits and undo (changes less than a second apart are one step, and are undone "
               "together):\n";
    return command->run == cmd_ls ? "\nWithout a mount:\n" : "";
}

static const char MOUNTED_FILES[] =
    "\nFiles in a mount (write one to edit it; use mv, rm and ln to rename, remove and tie):\n"
    "    index.tsv              each tensor's path, dtype, shape and size; read-only\n"
    "    params/NAME            a tensor's raw bytes; a new file needs the xattrs user.shape and\n"
    "                           user.dtype, and 'setfattr -n user.cast -v float16' converts one\n"
    "    meta/NAME              another value, such as an epoch, as text; a new GGUF key is a\n"
    "                           string unless you set its user.dtype\n"
    "    program/               the graph: read listing.txt, and edit feeds, fetches and blocks/;\n"
    "                           a new output needs a dtype and a shape in blocks/0/vars/NAME/\n"
    "    .npy/NAME.npy          a tensor as a NumPy file\n"
    "    .text/NAME             a tensor's values as text\n"
    "    .stats/NAME            a tensor's statistics; read-only\n"
    "    .png/NAME.png          a tensor as a heat map; read-only\n"
    "    .safetensors/          all tensors as model.safetensors; read-only\n"
    "    .ckptfs/log            the reason for each write that was refused\n"
    "\nThe folders that start with a dot can be entered, but 'ls -a' does not list them.\n"
    "Removing or renaming a folder of params/ takes its values in meta/ along.\n"
    "A file is committed when it is closed, and any other change after a quiet second.\n"
    "A change that is incomplete or invalid stays pending, and 'ckptfs status' says why.\n";

/* Two options mean something else to one of the commands that take them. */
static OptionInfo option_for(const CommandInfo *command, Option i)
{
    OptionInfo option = options[i];
    if (i == OPT_FORCE && command->run == cmd_undo)
        option.help = "undo a step even if it cannot then be redone";
    if (i == OPT_SORT && command->run == cmd_diff)
        option.help = "sort by 'name' or 'change' (largest first)";
    return option;
}

static void print_option(Buf *out, OptionInfo option, const char *dashes)
{
    const char *typed = arena_printf(out->arena, "%s%s%s%s%s",
                                     option.letter ? (char[]){'-', option.letter, ',', ' ', 0} : "",
                                     dashes, option.name,
                                     !option.value ? ""
                                     : *dashes     ? " "
                                                   : "=",
                                     option.value ? option.value : "");
    buf_printf(out, "    %-23s%s\n", typed, option.help);
}

int print_help(Arena *arena, const CommandInfo *only, Err *err)
{
    Buf out = {.arena = arena};
    buf_puts(&out, only ? ""
                        : "ckptfs: a filesystem for PyTorch, safetensors, GGUF, ONNX, Paddle and "
                          "NumPy checkpoints\n");
    for (const CommandInfo *command = commands; command->name; command++) {
        if (only && command != only)
            continue;
        buf_puts(&out, only ? "" : heading_before(command));
        print_usage(&out, command);
        buf_printf(&out, "\n    %s\n%s", command->help, only && command->takes ? "\n" : "");
        for (Option i = 0; only && i < OPT_COUNT; i++)
            if (command->takes & TAKES(i))
                print_option(&out, option_for(command, i), "--");
    }
    if (!only)
        buf_puts(&out, "\nckptfs [COMMAND] --help\n    show this help, or a command's options\n"
                       "ckptfs --version\n    print the version\n");
    if (!only || only->run == cmd_mount || only->run == cmd_edit || only->run == cmd_cat)
        buf_puts(&out, MOUNTED_FILES);
    if (!only || (only->takes & TAKES(OPT_OPTIONS))) {
        buf_puts(&out, "\nMount options, for -o LIST (any other option goes to libfuse):\n");
        for (MountOption i = 0; i < MOUNT_COUNT; i++)
            print_option(&out, mount_options[i], "");
    }
    if (only && (only->takes & TAKES(OPT_FORMAT))) {
        buf_puts(&out,
                 "\nIf the program declares no type for a new input or output, give it as in\n"
                 "'hidden=float32[batch,3]'. ckptfs cannot check that type.\n"
                 "A tensor that is larger than --shard-size gets a shard of its own.\n");
        buf_puts(&out, "\nFormats: ");
        convert_list_formats(&out);
        buf_byte(&out, '\n');
    }
    if (only && (only->takes & TAKES(OPT_ONLY)))
        buf_puts(
            &out,
            "\nA PATTERN is a shell glob on a tensor's path. One that matches a folder, or a name\n"
            "up to a dot, takes everything below it.\n");
    buf_puts(&out,
             "\nCKPT is any file of a model, the prefix that its files share, or its folder.\n"
             "CKPT@N is the checkpoint as it was N steps ago.\n"
             "To read a checkpoint on a server, give https://HOST/FILE, http://HOST/FILE,\n"
             "hf://OWNER/REPO[@REV][/FILE] or s3://BUCKET/KEY-OR-PREFIX.\n"
             "\nExit codes: 0 for success; 1 for a refusal or a finding, such as a difference\n"
             "or damage; 2 for trouble, such as a missing file or a mistyped command.\n");
    return write_out(buf_view(&out), err);
}
