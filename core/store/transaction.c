/* From a draft to a plan, through the engine, to the model that follows. */
#include "core/store/store.h"

#include "core/base/path.h"
#include "core/model/identity.h"
#include "core/model/landing.h"
#include "core/model/nest.h"
#include "core/store/hub.h"
#include "core/surgery/outcome.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

typedef struct {
    Source *source;
    const Part *part;
    Patches patches;
} FilePatches;

typedef struct {
    Map of_source;
    VEC(FilePatches *) files;
} InPlace;

/* Whether the model reads through an input that is itself pieced together from other files. */
static bool has_indirect_input(const Store *store)
{
    for (size_t i = 0; store->input && i < store->input->sources.n; i++)
        if (store->input->sources.at[i]->stand_in)
            return true;
    return false;
}

/* A storage's bytes must lie in files just as they read, unless its format places the patches
 * itself. */
static bool can_be_patched(const Storage *storage)
{
    Blob *blob = storage->blob;
    for (uint64_t at = 0; at < blob->size && !storage->part->format->patch;) {
        Span leaf = blob_resolve((Span){blob, at, blob->size - at});
        if (!source_beneath(leaf))
            return false;
        at += leaf.len;
    }
    return !storage->rewrite_only;
}

/* With output=, bytes lie in the input's files until the first commit. */
static Source *source_over(const Model *model, Blob *file)
{
    for (size_t i = 0; i < model->sources.n; i++)
        if (model->sources.at[i]->stand_in == file)
            return model->sources.at[i];
    return (Source *)file;
}

static void place_patch(const Draft *draft, InPlace *in_place, const Storage *storage, Patch patch)
{
    Arena *arena = draft->arena;
    while (patch.bytes.len) {
        Span leaf = blob_resolve((Span){storage->blob, patch.off, patch.bytes.len});
        Source *source = (Source *)leaf.blob;
        FilePatches **file =
            (FilePatches **)map_slot(arena, &in_place->of_source, str(source->real));
        if (!*file) {
            *file = arena_copy(arena,
                               &(FilePatches){.source = source_over(draft->model, leaf.blob),
                                              .part = storage->part},
                               sizeof **file);
            PUSH(arena, &in_place->files, *file);
        }
        PUSH(arena, &(*file)->patches,
             (Patch){leaf.off, {patch.bytes.blob, patch.bytes.off, leaf.len}});
        patch = (Patch){patch.off + leaf.len,
                        {patch.bytes.blob, patch.bytes.off + leaf.len, patch.bytes.len - leaf.len}};
    }
}

/* Bytes that lie in a file as they are need nothing from their format but its checksums. */
static int plan_in_place(const Draft *draft, const bool *rewritten, Plan *plan, Err *err)
{
    const Part *first = draft->model->parts.at[0];
    InPlace in_place = {0};
    if (first->format->patch)
        return rewritten[0] ? 0 : first->format->patch(first, draft, plan, err);
    for (size_t i = 0; i < draft->edits.n; i++) {
        const StorageEdit *edit = draft->edits.at[i];
        for (size_t k = 0; !rewritten[edit->storage->part->index] && k < edit->patches.n; k++)
            place_patch(draft, &in_place, edit->storage, edit->patches.at[k]);
    }
    for (size_t i = 0; i < in_place.files.n; i++) {
        FilePatches *file = in_place.files.at[i];
        Blob *content;
        TRY(blob_patched(plan->arena, &file->source->blob, &file->patches, &content, err));
        if (file->part->format->update_checksums) {
            TRY(file->part->format->update_checksums(file->part, plan->arena, &file->patches, err));
            TRY(blob_patched(plan->arena, &file->source->blob, &file->patches, &content, err));
        }
        plan_put(plan, file->source, content);
    }
    return 0;
}

/* With output=, the first commit brings every file into being, edited or not. */
static void plan_copies(const Model *model, Plan *plan)
{
    Map planned = {0};
    size_t kept = 0;
    for (size_t i = 0; i < plan->files.n; i++) {
        *map_slot(plan->arena, &planned, str(plan->files.at[i].path)) = plan;
        if (plan->files.at[i].content)
            plan->files.at[kept++] = plan->files.at[i];
    }
    plan->files.n = kept;
    for (size_t i = 0; i < model->sources.n; i++)
        if (!map_get(&planned, str(model->sources.at[i]->real)))
            plan_put(plan, model->sources.at[i], &model->sources.at[i]->blob);
}

static void free_next(void *transaction)
{
    model_free(((Transaction *)transaction)->next);
}

static int load_next(const Model *model, Location location, Transaction *t, Err *err)
{
    VEC(Outcome) outcomes = {0};
    Arena *arena = t->plan.arena;
    for (size_t i = 0; i < model->sources.n; i++)
        PUSH(arena, &outcomes,
             (Outcome){model->sources.at[i]->real, &model->sources.at[i]->blob,
                       source_stat(model->sources.at[i])});
    for (size_t i = 0; i < t->plan.files.n; i++)
        PUSH(arena, &outcomes,
             (Outcome){.path = t->plan.files.at[i].path, .content = t->plan.files.at[i].content});
    arena_defer(arena, free_next, t);
    return model_open_planned(&location, outcomes.at, outcomes.n, &t->next, err);
}

static int preview(Draft *draft, Transaction *t, Err *err)
{
    const Model *model = draft->model;
    int rc = load_next(model, model_location(model), t, err);
    if (rc < 0)
        return FAIL_WITHIN(err, rc == -EBADMSG || rc == -EFBIG ? -EINVAL : rc,
                           "the result would not load");
    TRY(model->format->implies_folders ? draft_add_empty_folders(draft, t->next, err) : 0);
    TRY(draft_land(draft, t->next, err));
    identities_inherit(t->next, draft);
    return outcome_check(draft, t->next, err);
}

/* Gives 1 if a format has rewritten a part, and 0 if only bytes are patched. */
static int plan_parts(Draft *draft, bool indirect, Plan *plan, Err *err)
{
    const Model *model = draft->model;
    bool *rewritten = arena_copy(draft->arena, draft->touched, model->parts.n), any = false;
    for (size_t i = 0; i < draft->edits.n; i++)
        rewritten[draft->edits.at[i]->storage->part->index] |=
            indirect || !can_be_patched(draft->edits.at[i]->storage);
    /* The first part goes last, as it may describe the others. */
    for (size_t i = model->parts.n; i--;) {
        if (!rewritten[i])
            continue;
        draft_item(draft, model->root);
        TRY(any ? 0 : outcome_prepare(draft, err));
        TRY(model->parts.at[i]->format->rewrite(model->parts.at[i], draft, plan, err));
        any = true;
    }
    TRY(plan_in_place(draft, rewritten, plan, err));
    return any;
}

int draft_preview(Draft *draft, const Model **out, Err *err)
{
    Transaction *t = NEW(draft->arena, Transaction);
    *t = (Transaction){.draft = draft, .plan.arena = draft->arena};
    TRY(plan_parts(draft, false, &t->plan, err));
    TRY(preview(draft, t, err));
    *out = t->next;
    return 0;
}

/* `draft` is of a flat model. */
static int plan_draft(Store *store, Draft *draft, Transaction *t, Err *err)
{
    const Model *model = draft->model;
    Arena *arena = draft->arena;
    t->plan = (Plan){.arena = arena,
                     .keystone = model->keystone,
                     .patch_keystone = model->patch_keystone,
                     .is_copy = store->input,
                     .all_large = store->all_large};
    t->commit = (Commit){.io = store->io, .replacing = store->replacing};
    t->plan.new_mode = model->sources.n ? source_stat(model->sources.at[0]).st_mode & 0666 : 0666;
    TRY(store_check_whole(store, err));
    TRY(store_check(store, err));
    int rewritten = plan_parts(draft, has_indirect_input(store), &t->plan, err);
    TRY(rewritten);
    t->plan.moves_items = rewritten || store->input || t->draft->reshaped;
    if (store->input)
        plan_copies(model, &t->plan);
    TRY(commit_prepare(&t->commit, &t->plan, err));
    t->commit.journal = model->parts.at[0]->source ? journal_path(arena, model->main)
                                                   : path_join(arena, model->main, JOURNAL_SUFFIX);
    return t->plan.moves_items ? preview(draft, t, err) : 0;
}

/* Under nest, the editor has seen only the last part of a key that comes of a renamed prefix. */
static int check_new_keys(const Draft *draft, Err *err)
{
    for (const Item *item = draft->root; item; item = item_after(item, draft->root))
        if (item->part && item->part->format->takes_key && item->kind == ITEM_TENSOR &&
            !(item->origin && str_eq(item->key, item->origin->key)))
            TRY(item->part->format->takes_key(item->part, item->key, err));
    return 0;
}

int store_plan(Store *store, Draft *draft, Transaction *t, Err *err)
{
    Flattening f;
    *t = (Transaction){.draft = draft};
    if (!draft->model->flat)
        return plan_draft(store, draft, t, err);
    TRY(nest_flatten(draft, &f, err));
    TRY(check_new_keys(f.flat, err));
    TRY(plan_draft(store, f.flat, t, err));
    return t->next ? nest_land(&f, true, &t->next, err) : 0;
}

int store_plan_past(Store *store, Draft *draft, Stack stack, Transaction *t, Err *err)
{
    const Model *model = store->model;
    Location location = model_location(model);
    *t = (Transaction){.draft = draft};
    t->plan = (Plan){.arena = draft->arena, .moves_items = true, .all_large = store->all_large};
    t->commit = (Commit){.io = store->io, .replacing = store->replacing};
    TRY(store_check_whole(store, err));
    TRY(store_check(store, err));
    TRY(history_plan(&store->history, stack, model, &t->commit, &t->plan, &t->intent, err));
    if (t->intent.step.facts.kind == STEP_CONVERTS)
        location.format = NULL;
    int rc = load_next(model, location, t, err);
    if (rc == 0 &&
        (strcmp(t->next->main, model->main) != 0 || t->next->programs.n != model->programs.n))
        rc = REFUSE(err, "it is another kind of checkpoint");
    if (rc < 0)
        return FAIL_WITHIN(err, -EINVAL, "a mount cannot show the result, so unmount first");
    Flattening f = {.flat = draft};
    if (model->flat)
        TRY(nest_flatten(draft, &f, err));
    draft_land_loosely(f.flat, t->next);
    identities_inherit(t->next, f.flat);
    return model->flat ? nest_land(&f, false, &t->next, err) : 0;
}

int store_write(Store *store, Transaction *t, Err *err)
{
    if (store->input && store->output_folder)
        TRY(hub_copy_companions(t->plan.arena, store->input,
                                (CompanionCopy){.io = store->io, .folder = store->output_folder},
                                NULL, err));
    int rc = history_commit(&store->history, store->model, &t->commit, &t->plan, &t->intent, err);
    store->unfinished = t->commit.unfinished;
    return rc;
}

static void take_descriptor(Source *to, int *fd)
{
    source_adopt(to, *fd);
    *fd = -1;
}

void store_adopt(Store *store, Transaction *t)
{
    Model *old = store->model, *model = t->next ? t->next : old;
    for (size_t i = 0; i < t->plan.files.n; i++) {
        PlanFile *file = &t->plan.files.at[i];
        Source *source = t->next ? model_source(model, file->path) : file->old;
        if (file->fd >= 0 && source == model->parts.at[0]->source) {
            if (store->lock >= 0)
                close(store->lock);
            store->lock = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
        }
        if (file->fd >= 0 && source)
            take_descriptor(source, &file->fd);
        else if (!t->next)
            source_end_commit(source);
    }
    for (size_t i = 0; t->next && i < model->sources.n; i++) {
        Source *source = model->sources.at[i];
        Source *was = !source->stand_in ? NULL
                      : i < old->sources.n && strcmp(old->sources.at[i]->real, source->real) == 0
                          ? old->sources.at[i]
                          : model_source(old, source->real);
        if (was)
            source_succeed(source, was);
    }
    if (model->keystone && t->plan.files.n)
        source_end_commit(model->keystone);
    if (!t->next)
        return;
    /* A checkpoint that is a folder has just come into being, with output=. */
    if (store->lock < 0 && (store->lock = open(model->main, O_RDONLY | O_CLOEXEC)) >= 0)
        flock(store->lock, LOCK_EX | LOCK_NB);
    store->model = model;
    t->next = old;
    model_free(store->input);
    store->input = NULL;
}
