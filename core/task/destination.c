#include "core/task/destination.h"

#include "core/base/path.h"
#include "core/format/sets.h"
#include "core/store/hub.h"
#include "core/task/replace.h"
#include "core/task/sharding.h"

/* Opening the store takes the lock, and finishes a commit that was cut off. */
static int open_old(Destination *d, const char *path, Err *err)
{
    struct stat st;
    Source *source;
    if (lstat(path, &st) < 0)
        return 0;
    if (!S_ISREG(st.st_mode))
        return FAIL(err, EEXIST, "'%s' exists, and is not a regular file", path);
    d->disk = d->disk ? d->disk : disk_new(d->arena);
    if (set_depends_on(d->disk, path_absolute(d->arena, path)))
        return REFUSE(err,
                      "'%s' is one file of a distributed checkpoint that this would break, so it "
                      "is not replaced",
                      path);
    if (!d->force)
        return FAIL(err, EEXIST, "'%s' exists; give --force to replace it", path);
    if (!d->old.n) {
        int rc = store_open(&d->store, path, &(StoreOptions){0}, err);
        store_close_with(d->arena, &d->store);
        if (rc == -EBUSY)
            return FAIL(err, EBUSY, "'%s' is mounted for writing; unmount it first", path);
    }
    TRY(source_open(d->arena, path_absolute(d->arena, path), &source, err));
    PUSH(d->arena, &d->old, source);
    return 0;
}

/* All old weights of the same name must go, or a loader might take them for the new ones. */
int destination_open(Destination *d, Err *err)
{
    struct stat st;
    if (!d->weights_name)
        return open_old(d, d->path, err);
    if (stat(d->path, &st) == 0 && !S_ISDIR(st.st_mode))
        return FAIL(err, EEXIST, "'%s' exists, and is not a folder", d->path);
    TRY(hub_check_rivals(d->arena, d->path, d->weights_name, true, err));
    StrVec names = disk_list(disk_new(d->arena), path_real(d->arena, d->path));
    EACH (const Str, name, names)
        if (sharding_names(d->weights_name, name->at))
            TRY(open_old(d, path_join(d->arena, d->path, name->at), err));
    return 0;
}

static const char *path_of(const Destination *d, const OutputFile *file)
{
    return path_absolute(d->arena, file->name ? path_join(d->arena, d->path, file->name) : d->path);
}

int destination_open_files(Destination *d, const Converted *converted, Err *err)
{
    Map opened = {0};
    for (size_t i = converted->files.n; i--;)
        TRY(open_old(d, path_of(d, &converted->files.at[i]), err));
    for (size_t i = 0; i < d->old.n; i++)
        *map_slot(d->arena, &opened, str(d->old.at[i]->real)) = d;
    for (size_t i = 0; d->store.model && i < d->store.model->sources.n; i++)
        if (!map_get(&opened, str(d->store.model->sources.at[i]->real)))
            TRY(open_old(d, d->store.model->sources.at[i]->path, err));
    return 0;
}

static void plan_files(const Destination *d, const Converted *converted, Plan *plan)
{
    Map old_at = {0};
    for (size_t i = 0; i < d->old.n; i++)
        *map_slot(d->arena, &old_at, str(d->old.at[i]->path)) = d->old.at[i];
    EACH (const OutputFile, file, converted->files) {
        Source **old = (Source **)map_slot(d->arena, &old_at, str(path_of(d, file)));
        if (*old)
            plan_put(plan, *old, file->content);
        else
            plan_create(plan, path_of(d, file), file->content);
        *old = NULL;
    }
    for (size_t i = 0; i < d->old.n; i++) {
        Source *old = d->old.at[i];
        if (map_get(&old_at, str(old->path)))
            plan_put(plan, old, NULL);
        if (d->store.model && d->store.model->keystone && d->weights_name &&
            strcmp(old->real, d->store.model->keystone->real) == 0)
            plan->keystone = old;
    }
}

int destination_write(Destination *d, const Converted *converted, Export *export, Err *err)
{
    Arena *arena = d->arena;
    const OutputFile *last = &converted->files.at[converted->files.n - 1];
    const char *main = path_of(d, last);
    Plan plan = {.arena = arena, .new_mode = 0666};
    Commit commit = {.io = &io_system, .journal = journal_path(arena, main), .replaced = true};
    plan_files(d, converted, &plan);
    if (!d->old.n)
        return commit_run(&commit, &plan, err);
    /* Replacing one file of several is a step in the history of the checkpoint that has it. */
    const Model *owner = d->weights_name ? NULL : d->store.model;
    Source *file = owner && owner->sources.n > 1 ? model_source(owner, d->old.at[0]->real) : NULL;
    if (file && plan.files.at) {
        TRY(replace_check(owner, file, converted, export, err));
        plan.files.at[0].old = file;
        main = owner->main;
    }
    History history = {.place = history_folder_of(arena, &io_system, main, &(HistoryOptions){0})};
    Intent intent = {.step.facts.kind = STEP_CONVERTS};
    summary_add(&intent.step.facts.summary, WAS_CHANGED, str("the whole file, by 'ckptfs convert'"),
                1);
    int rc = history_commit(&history, file ? owner : NULL, &commit, &plan, &intent, err);
    history_end_step(&history);
    if (rc == 0 && intent.lost)
        PUSH(arena, &export->remarks,
             arena_printf(arena, "'%s' is replaced, and that cannot be undone: %s", d->path,
                          intent.lost));
    return rc;
}
