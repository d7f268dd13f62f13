#include "core/format/pieces_write.h"

#include "core/base/path.h"
#include "core/blob/stage.h"

typedef struct InnerDraft {
    Holder holder;
    Draft *draft;
} InnerDraft;

Draft *spread_inner_draft(SpreadWriter *w, const Holder *holder)
{
    InnerDraft *inner = map_get_by_address(&w->inner_of, holder->model);
    if (!inner) {
        inner = NEW(w->arena, InnerDraft);
        *inner = (InnerDraft){*holder, draft_new(w->arena, holder->model)};
        map_put_by_address(w->arena, &w->inner_of, holder->model, inner);
        PUSH(w->arena, &w->inner, inner);
    }
    return inner->draft;
}

FutureFile *spread_future(SpreadWriter *w, Source *file)
{
    FutureFile *future = map_get_by_address(&w->future_of, file);
    if (!future) {
        future = arena_copy(w->arena, &(FutureFile){.file = file, .content = &file->blob},
                            sizeof *future);
        map_put_by_address(w->arena, &w->future_of, file, future);
        PUSH(w->arena, &w->files, future);
    }
    return future;
}

/* One tensor's new bytes, on their way into a stage for each piece. */
typedef struct {
    Arena *arena;
    const Blob *gathered;
    Map stage_of, checked;
    VEC(Piece *) pieces;
} Scatter;

static int stage_for(Scatter *s, Piece *piece, Stage **out, Err *err)
{
    if ((*out = map_get_by_address(&s->stage_of, piece)))
        return 0;
    if (!(*out = stage_new(&piece->blob)))
        return FAIL_MEMORY(err);
    arena_defer(s->arena, stage_free, *out);
    map_put_by_address(s->arena, &s->stage_of, piece, *out);
    PUSH(s->arena, &s->pieces, piece);
    return 0;
}

/* Only what changes is written, so replicas that differed would go on differing. */
static int check_once(Scatter *s, const Box *box, Err *err)
{
    if (!box->next_replica || map_get_by_address(&s->checked, box))
        return 0;
    map_put_by_address(s->arena, &s->checked, box, box);
    int rc = box_check_replicas(box, err);
    return rc == -EBADMSG ? -EINVAL : rc;
}

static int scatter(Scatter *s, const Patch *patch, char *chunk, Err *err)
{
    for (uint64_t at = 0, held = 0, len; at < patch->bytes.len; at += len) {
        if (at == held) {
            held = MIN(at + CHUNK, patch->bytes.len);
            TRY(blob_read(patch->bytes.blob, chunk, held - at, patch->bytes.off + at, err));
        }
        BoxRun run = gather_locate(s->gathered, patch->off + at);
        len = MIN(run.len, held - at);
        TRY(check_once(s, run.box, err));
        for (const Box *box = run.box; box; box = box->next_replica) {
            Stage *stage;
            TRY(stage_for(s, box->own, &stage, err));
            TRY(stage_write(stage, chunk + at % CHUNK, len, box->bytes.off + run.off, err));
        }
    }
    return 0;
}

int spread_write(SpreadWriter *w, const StorageEdit *edit, Err *err)
{
    Scatter s = {.arena = w->arena, .gathered = edit->storage->blob};
    Arena *scratch = arena_child(w->arena);
    char *chunk = arena_alloc(scratch, MIN(s.gathered->size, (uint64_t)CHUNK), 1);
    EACH (const Patch, patch, edit->patches)
        TRY(scatter(&s, patch, chunk, err));
    arena_free(scratch);
    for (size_t i = 0; i < s.pieces.n; i++) {
        Stage *stage = map_get_by_address(&s.stage_of, s.pieces.at[i]);
        const Tensor *tensor;
        Holder holder;
        TRY(piece_open(w->arena, s.pieces.at[i], &holder, &tensor, err));
        TRY(draft_write(spread_inner_draft(w, &holder), tensor, &stage->blob, &stage->written,
                        err));
    }
    return 0;
}

/* Gives 1 if the draft is nothing but patches, which it adds to those of the file. */
static int settle_patches(SpreadWriter *w, const InnerDraft *inner, Err *err)
{
    const Part *part = inner->holder.model->parts.at[0];
    Patches patches = {0};
    Blob *sorted;
    Span place;
    for (size_t i = 0; i < inner->draft->edits.n; i++) {
        const StorageEdit *edit = inner->draft->edits.at[i];
        if (edit->storage->rewrite_only ||
            !blob_lies_in(edit->storage->blob, &part->source->blob, &place))
            return 0;
        EACH (const Patch, patch, edit->patches)
            PUSH(w->arena, &patches, (Patch){place.off + patch->off, patch->bytes});
    }
    TRY(blob_patched(w->arena, &part->source->blob, &patches, &sorted, err));
    if (part->format->update_checksums)
        TRY(part->format->update_checksums(part, w->arena, &patches, err));
    FutureFile *future = spread_future(w, inner->holder.file);
    EACH (const Patch, patch, patches)
        PUSH(w->arena, &future->patches, (Patch){inner->holder.off + patch->off, patch->bytes});
    return 1;
}

static int settle_inner(SpreadWriter *w, const InnerDraft *inner, Err *err)
{
    const Model *model = inner->holder.model;
    TRY(draft_finish(inner->draft, err));
    int patched = inner->draft->reshaped ? 0 : settle_patches(w, inner, err);
    if (patched)
        return MIN(patched, 0);
    if (model->parts.at[0]->source != inner->holder.file)
        return REFUSE(err, "a piece in '%s' is stored in a way that cannot be patched",
                      path_name(inner->holder.file->path));
    draft_item(inner->draft, model->root);
    return format_copy_by_rewrite(model->parts.at[0], inner->draft,
                                  &spread_future(w, inner->holder.file)->content, err);
}

int spread_settle(SpreadWriter *w, Err *err)
{
    for (size_t i = 0; i < w->inner.n; i++)
        TRY(settle_inner(w, w->inner.at[i], err));
    for (size_t i = 0; i < w->files.n; i++) {
        FutureFile *future = w->files.at[i];
        if (future->patches.n)
            TRY(blob_patched(w->arena, future->content, &future->patches, &future->content, err));
    }
    return 0;
}

void spread_plan(const SpreadWriter *w, Plan *plan)
{
    for (size_t i = 0; i < w->files.n; i++)
        plan_put(plan, w->files.at[i]->file, w->files.at[i]->content);
}

int spread_patch(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    SpreadWriter w = {.arena = plan->arena, .draft = draft};
    for (size_t i = 0; i < draft->edits.n; i++)
        TRY(spread_write(&w, draft->edits.at[i], err));
    TRY(spread_settle(&w, err));
    spread_plan(&w, plan);
    return 0;
}
