#include "core/store/load.h"

#include "core/base/path.h"
#include "core/format/registry.h"
#include "core/format/sets.h"
#include "core/store/earlier.h"

#include <stdlib.h>

typedef struct {
    Model *model;
    const char *path; /* or NULL, if the location is known */
    Location location;
    const Outcome *outcomes;
    size_t n;
    HistoryOptions history;
    bool alone;
} Load;

bool model_owns_journal(Model *model, const FoundJournal *found)
{
    if (strcmp(found->path, journal_path(&model->arena, model->main)) != 0)
        return false;
    /* A journal that came with a download must not reach files that are not the checkpoint's. */
    const Journal *journal = found->recovery.journal;
    for (size_t i = 0;
         found->rc == 0 && found->recovery.state == JOURNAL_DUE && i < journal->files.n; i++) {
        const JournalFile *file = &journal->files.at[i];
        if (file->action == ACTION_REMOVE ? !path_below(journal->folder, file->path)
                                          : !model_source(model, file->path))
            return false;
    }
    return true;
}

static int report_journals(Model *model, Err *err)
{
    for (size_t i = 0; i < model->disk->journals.n; i++) {
        const FoundJournal *found = model->disk->journals.at[i];
        if (!model_owns_journal(model, found))
            continue;
        if (found->rc < 0) {
            *err = found->err;
            return FAIL_WITHIN(err, found->rc, "a commit is unfinished");
        }
        if (found->recovery.state == JOURNAL_FOREIGN)
            model_warn(model, "'%s' was written for another checkpoint, and is not applied",
                       path_name(found->path));
    }
    return 0;
}

static const char *keep(Model *model, const char *path)
{
    return path ? path_absolute(&model->arena, arena_str(&model->arena, str(path)).at) : NULL;
}

static int locate_in_time(Load *l, Err *err)
{
    Disk *disk = l->model->disk;
    const char *path;
    size_t steps;
    int rc = locate(disk, l->path, &l->location, err);
    if (rc != -ENOENT || path_is_address(l->path) ||
        !earlier_parse(disk->arena, l->path, &path, &steps))
        return rc;
    l->model->past = true;
    TRY(earlier_lay(disk, path, l->location.program, &l->history, steps, err));
    return locate(disk, path, &l->location, err);
}

static int load_from_disk(Load *l, Err *err)
{
    Model *model = l->model;
    Source *source = NULL;
    model->disk->alone = l->alone ? keep(model, l->path) : NULL;
    if (l->alone && !disk_has_file(model->disk, model->disk->alone))
        return FAIL(err, ENOENT, "'%s' is not a file, so it cannot be opened alone", l->path);
    for (size_t i = 0; i < l->n; i++)
        disk_lay(model->disk, l->outcomes[i]);
    const char *named_program = l->location.program = keep(model, l->location.program);
    if (l->path)
        TRY(locate_in_time(l, err));
    else if (!l->location.format)
        TRY(locate(model->disk, l->location.main, &l->location, err));
    model->main = keep(model, l->location.main);
    model->program_path = l->location.program;
    model->root = model_add_item(model, NULL, NULL, ITEM_FOLDER, str(""));
    if (!disk_has_folder(model->disk, model->main) && !l->location.format->probe_folder)
        TRY(format_open_source(model, model->main, &source, err));
    Part *part = model_add_part(model, model->format = l->location.format, source);
    int rc = part->format->load(model, part, err);
    if (rc == 0 && source && model->sources.n == 1 && !l->alone)
        set_note(model);
    if (rc == 0)
        rc = model_finish(model, err);
    if (rc == -EBADMSG || rc == -EFBIG)
        return FAIL_WITHIN(err, rc, "cannot load '%s'", path_name(model->main));
    TRY(rc);
    if (named_program && !model_source(model, named_program))
        return REFUSE(err, "'%s' is of a format that takes no separate program",
                      path_name(model->main));
    return report_journals(model, err);
}

/* A file that the server denies is no damage, and a checkpoint that needs it is not to be salvaged.
 */
static int end_loading_from(Remote *remote, Model *model, Err *err)
{
    const char *unwatched = remote_end_loading(remote), *denial = remote_denial(remote);
    model->why_read_only =
        path_is_address(model->main) ? "it is on a server" : "its program is on a server";
    if (denial && (model->damage.n || model->incomplete))
        return FAIL(err, EACCES, "%s", denial);
    if (denial)
        model_warn(model, "a file that may belong to the checkpoint is taken to be absent: %s",
                   denial);
    if (unwatched)
        model_warn(model,
                   "the server gives no ETag or date for '%s', so ckptfs would not notice if the "
                   "file changed and kept its size",
                   unwatched);
    return 0;
}

static int load(void *context, Err *err)
{
    Load *l = context;
    Disk *disk = l->model->disk = disk_new(&l->model->arena);
    const char **typed[] = {&l->path, &l->location.program};
    disk->formats = formats;
    disk->planned = !l->path;
    for (size_t i = 0; i < COUNT(typed) && l->path; i++)
        if (*typed[i] && path_is_address(*typed[i]))
            TRY(disk_reach(disk, *typed[i], typed[i], err));
    TRY(disk_check(disk, load_from_disk(l, err), err));
    for (size_t i = 0; i < disk->remotes.n; i++)
        TRY(end_loading_from(disk->remotes.at[i], l->model, err));
    return 0;
}

static int run(Load *l, bool salvage, Model **out, Err *err)
{
    if (!(*out = l->model = calloc(1, sizeof(Model))))
        return FAIL_MEMORY(err);
    l->model->salvage = salvage;
    int rc = arena_guard(load, l, err);
    if (rc < 0) {
        model_free(l->model);
        *out = NULL;
    }
    return rc;
}

int model_open(const char *path, const char *program, bool salvage, Model **out, Err *err)
{
    return run(&(Load){.path = path, .location.program = program}, salvage, out, err);
}

int model_open_with(const char *path, const char *program, const HistoryOptions *history,
                    Model **out, Err *err)
{
    return run(&(Load){.path = path, .location.program = program, .history = *history}, false, out,
               err);
}

int model_open_alone(const char *path, Model **out, Err *err)
{
    return run(&(Load){.path = path, .alone = true}, false, out, err);
}

int model_open_planned(const Location *location, const Outcome *outcomes, size_t n, Model **out,
                       Err *err)
{
    return run(&(Load){.location = *location, .outcomes = outcomes, .n = n}, false, out, err);
}

Location model_location(const Model *model)
{
    return (Location){model->format, model->main, model->program_path};
}
