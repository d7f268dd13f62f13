#include "core/task/convert.h"

#include "core/base/path.h"
#include "fs/cmd/cmd.h"

#include <unistd.h>

static int print_chunk(void *context, void *bytes, size_t len, uint64_t at, Err *err)
{
    return write_out((Str){bytes, len}, err);
}

/* Sets `old` to the file that is to be replaced, or NULL. */
static int check_output(const Args *args, const char *path, Source **old, Err *err)
{
    struct stat st;
    *old = NULL;
    if (strcmp(path, "-") == 0)
        return isatty(STDOUT_FILENO) ? REFUSE(err, "will not write a checkpoint to a terminal") : 0;
    if (lstat(path, &st) < 0)
        return 0;
    if (!S_ISREG(st.st_mode))
        return FAIL(err, EEXIST, "'%s' exists, and is not a regular file", path);
    if (!args->option[OPT_FORCE])
        return FAIL(err, EEXIST, "'%s' exists; give --force to replace it", path);
    return source_open(args->arena, path_absolute(args->arena, path), old, err);
}

static int install(Arena *arena, const char *path, Source *old, Blob *content, Err *err)
{
    Plan plan = {.arena = arena, .new_mode = 0666};
    Commit commit = {.io = &io_system, .journal = journal_path(arena, path), .replaced = true};
    if (!old) {
        plan_create(&plan, path_absolute(arena, path), content);
        return commit_run(&commit, &plan, err);
    }
    History history = {.place = history_folder_of(arena, &io_system, path, &(HistoryOptions){0})};
    Intent intent = {.step.facts.kind = STEP_CONVERTS};
    summary_add(&intent.step.facts.summary, WAS_CHANGED, str("the whole file, by 'ckptfs convert'"),
                1);
    plan_put(&plan, old, content);
    int rc = history_commit(&history, NULL, &commit, &plan, &intent, err);
    history_end_step(&history);
    if (rc == 0 && intent.lost)
        say("'%s' is replaced, and that cannot be undone: %s", path, intent.lost);
    return rc;
}

int cmd_convert(const Args *args, Err *err)
{
    const char *path = args->operands[1];
    Export export = {.arena = args->arena, .program = args->option[OPT_PROGRAM]};
    const Format *format;
    DType dtype = DT_NONE;
    Model *model;
    Source *old;
    Blob *content;
    TRY(convert_find_format(args->option[OPT_FORMAT], path, &format, err));
    if (args->option[OPT_DTYPE] && (dtype_parse(str(args->option[OPT_DTYPE]), &dtype, err) < 0 ||
                                    dtypes[dtype].class != CLASS_FLOAT))
        return FAIL(err, ENOEXEC, "'%s' is not a floating dtype, such as float16 or bfloat16",
                    args->option[OPT_DTYPE]);
    if (export.program && !format->programs)
        return FAIL(err, ENOEXEC, "the format %s takes no --program", format->name);
    TRY(check_output(args, path, &old, err));
    TRY(open_model(args, args->operands[0], false, &model, err));
    progress_begin("reading", tensor_bytes(model));
    TRY(convert_model(model, format, dtype, progress_meter, &export, &content, err));
    progress_begin("writing", tensor_bytes(model));
    TRY(strcmp(path, "-") == 0 ? blob_scan(blob_whole(content), print_chunk, NULL, err)
                               : install(args->arena, path, old, content, err));
    for (size_t i = 0; i < export.remarks.n; i++)
        say("%s", export.remarks.at[i]);
    return 0;
}
