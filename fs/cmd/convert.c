#include "core/task/convert.h"

#include "core/base/path.h"
#include "core/store/store.h"
#include "core/task/replace.h"
#include "fs/cmd/cmd.h"

#include <unistd.h>

static int print_chunk(void *context, void *bytes, size_t len, uint64_t at, Err *err)
{
    return write_out((Str){bytes, len}, err);
}

/* The file that is replaced, and the checkpoint that it belongs to, if it loads as part of one. */
typedef struct {
    Source *file; /* NULL if the output is new */
    Store store;
} Replaced;

static void close_store(void *store)
{
    store_close(store);
}

/* Opening the store takes the lock, and finishes a commit that was cut off. */
static int open_replaced(Arena *arena, const char *path, Replaced *old, Err *err)
{
    int rc = store_open(&old->store, path, &(StoreOptions){0}, err);
    arena_defer(arena, close_store, &old->store);
    if (rc == -EBUSY)
        return FAIL(err, EBUSY, "'%s' is mounted for writing; unmount it first", path);
    return source_open(arena, path_absolute(arena, path), &old->file, err);
}

static int check_output(const Args *args, const char *path, Replaced *old, Err *err)
{
    struct stat st;
    if (strcmp(path, "-") == 0)
        return isatty(STDOUT_FILENO) ? REFUSE(err, "will not write a checkpoint to a terminal") : 0;
    if (lstat(path, &st) < 0)
        return 0;
    if (!S_ISREG(st.st_mode))
        return FAIL(err, EEXIST, "'%s' exists, and is not a regular file", path);
    if (!args->option[OPT_FORCE])
        return FAIL(err, EEXIST, "'%s' exists; give --force to replace it", path);
    return open_replaced(args->arena, path, old, err);
}

static int install(Export *export, const char *path, const Replaced *old, Blob *content, Err *err)
{
    Arena *arena = export->arena;
    Plan plan = {.arena = arena, .new_mode = 0666};
    Commit commit = {.io = &io_system, .journal = journal_path(arena, path), .replaced = true};
    if (!old->file) {
        plan_create(&plan, path_absolute(arena, path), content);
        return commit_run(&commit, &plan, err);
    }
    const Model *owner = old->store.model;
    Source *file = owner && owner->sources.n > 1 ? model_source(owner, old->file->real) : NULL;
    owner = file ? owner : NULL;
    if (owner)
        TRY(replace_check(owner, file, content, export, err));
    History history = {.place = history_folder_of(arena, &io_system, owner ? owner->main : path,
                                                  &(HistoryOptions){0})};
    Intent intent = {.step.facts.kind = STEP_CONVERTS};
    summary_add(&intent.step.facts.summary, WAS_CHANGED, str("the whole file, by 'ckptfs convert'"),
                1);
    plan_put(&plan, owner ? file : old->file, content);
    int rc = history_commit(&history, owner, &commit, &plan, &intent, err);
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
    Replaced *old = NEW(args->arena, Replaced);
    Blob *content;
    TRY(convert_find_format(args->option[OPT_FORMAT], path, &format, err));
    if (args->option[OPT_DTYPE] && (dtype_parse(str(args->option[OPT_DTYPE]), &dtype, err) < 0 ||
                                    dtypes[dtype].class != CLASS_FLOAT))
        return FAIL(err, ENOEXEC, "'%s' is not a floating dtype, such as float16 or bfloat16",
                    args->option[OPT_DTYPE]);
    if (export.program && !format->programs)
        return FAIL(err, ENOEXEC, "the format %s takes no --program", format->name);
    TRY(check_output(args, path, old, err));
    TRY(open_model(args, args->operands[0], false, &model, err));
    if (old->file && !tensor_bytes(model) && !model->incomplete)
        return REFUSE(err, "'%s' has no tensor data, so it is not written over '%s'",
                      args->operands[0], path);
    progress_begin("reading", tensor_bytes(model));
    TRY(convert_model(model, format, dtype, progress_meter, &export, &content, err));
    progress_begin("writing", tensor_bytes(model));
    TRY(strcmp(path, "-") == 0 ? blob_scan(blob_whole(content), print_chunk, NULL, err)
                               : install(&export, path, old, content, err));
    for (size_t i = 0; i < export.remarks.n; i++)
        say("%s", export.remarks.at[i]);
    return 0;
}
