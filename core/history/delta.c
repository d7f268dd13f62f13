#include "core/history/delta.h"

#include "core/base/path.h"
#include "core/commit/journal.h"

#include <stdlib.h>

/* A run that is shorter than this takes more room to name than to keep. */
enum { SHORTEST_RUN = 24, MOST_PIECES = 1 << 25 };

DeltaFile *delta_add_file(Arena *arena, Delta *delta, const char *path)
{
    DeltaFile *file = NEW(arena, DeltaFile);
    file->path = path;
    PUSH(arena, &delta->files, file);
    *map_slot(arena, &delta->file_at, str(path)) = file;
    return file;
}

void delta_add_piece(Arena *arena, DeltaFile *file, Piece piece)
{
    Piece *last = file->pieces.n ? &file->pieces.at[file->pieces.n - 1] : NULL;
    piece.at = file->size;
    file->size += piece.len;
    if (last && last->file == piece.file && last->lost == piece.lost &&
        last->off + last->len == piece.off)
        last->len += piece.len;
    else if (piece.len)
        PUSH(arena, &file->pieces, piece);
}

/* An old file, and the runs of it that the new files still have. */
typedef struct {
    DeltaFile *file;
    Blob *old;
    VEC(Piece) runs;
} Survey;

/* With output=, the old bytes are the input's until the first commit. */
static int start_survey(Arena *arena, Delta *delta, const char *path, Source *old, Survey *survey,
                        Err *err)
{
    *survey = (Survey){.file = delta_add_file(arena, delta, path)};
    if (!old)
        return 0;
    survey->old = old->stand_in ? old->stand_in : &old->blob;
    survey->file->exists = true;
    survey->file->mode = source_stat(old).st_mode & ALLPERMS;
    return journal_stamp(survey->old, NULL, &survey->file->stamp, err);
}

static void find_unpatched(Arena *arena, const PlanFile *file, Survey *survey)
{
    uint64_t at = 0;
    for (size_t i = 0; i <= file->patches.n; i++) {
        uint64_t end = i < file->patches.n ? file->patches.at[i].off
                                           : MIN(file->content->size, survey->old->size);
        PUSH(arena, &survey->runs, (Piece){at, end - at, at, file->path, NULL});
        at = i < file->patches.n ? end + file->patches.at[i].bytes.len : end;
    }
}

static void find_moved(Arena *arena, const PlanFile *file, const Map *survey_of)
{
    for (uint64_t at = 0; at < file->content->size;) {
        Span leaf = blob_resolve((Span){file->content, at, file->content->size - at});
        Survey *from = map_get_by_address(survey_of, leaf.blob);
        if (from && leaf.len >= SHORTEST_RUN)
            PUSH(arena, &from->runs, (Piece){leaf.off, leaf.len, at, file->path, NULL});
        at += leaf.len;
    }
}

static int by_place(const void *a, const void *b)
{
    uint64_t x = ((const Piece *)a)->at, y = ((const Piece *)b)->at;
    return (x > y) - (x < y);
}

/* What no run covers is lost. */
static void cover(Arena *arena, Survey *survey)
{
    DeltaFile *file = survey->file;
    PUSH(arena, &survey->runs, (Piece){.at = survey->old->size});
    qsort(survey->runs.at, survey->runs.n, sizeof(Piece), by_place);
    for (size_t i = 0; i < survey->runs.n; i++) {
        Piece run = survey->runs.at[i];
        if (run.at > file->size)
            delta_add_piece(
                arena, file,
                (Piece){.len = run.at - file->size, .off = file->size, .lost = survey->old});
        uint64_t covered = MIN(file->size - run.at, run.len);
        delta_add_piece(
            arena, file,
            (Piece){.len = run.len - covered, .off = run.off + covered, .file = run.file});
    }
}

int delta_of_plan(const Plan *plan, const Model *model, Delta *out, Err *err)
{
    Arena *arena = plan->arena;
    size_t n = 0, sources = model ? model->sources.n : 0;
    Survey *surveys = NEW_ARRAY(arena, Survey, plan->files.n + sources);
    Map survey_of = {0};
    *out = (Delta){.keystone = plan->keystone ? plan->keystone->real : NULL};
    for (const PlanFile *file = plan->files.at; n < plan->files.n; file++)
        TRY(start_survey(arena, out, file->path, file->old, &surveys[n++], err));
    /* A file that is removed before it was ever written is in no plan. */
    for (size_t i = 0; i < sources; i++) {
        Source *source = model->sources.at[i];
        if (source->stand_in && !map_get(&out->file_at, str(source->real)))
            TRY(start_survey(arena, out, source->real, source, &surveys[n++], err));
    }
    for (size_t i = 0; i < n; i++)
        if (surveys[i].old)
            map_put_by_address(arena, &survey_of, surveys[i].old, &surveys[i]);
    for (size_t i = 0; i < plan->files.n; i++) {
        const PlanFile *file = &plan->files.at[i];
        if (file->patches.n)
            find_unpatched(arena, file, &surveys[i]);
        else if (file->content)
            find_moved(arena, file, &survey_of);
    }
    for (size_t i = 0; i < n; i++)
        if (surveys[i].old)
            cover(arena, &surveys[i]);
    return 0;
}

static size_t piece_at(const DeltaFile *file, uint64_t at)
{
    size_t low = 0, high = file->pieces.n;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(file->pieces.at[middle].at <= at ? &low : &high) = middle;
    }
    return low;
}

/* Adds a piece that names a file which `first` makes, as the pieces that make that part of it. */
static int add_through(Arena *arena, DeltaFile *file, Piece piece, const Delta *first, Err *err)
{
    const DeltaFile *made = piece.file ? map_get(&first->file_at, str(piece.file)) : NULL;
    if (!made) {
        delta_add_piece(arena, file, piece);
        return 0;
    }
    if (!within(piece.off, piece.len, made->size))
        return DAMAGED(err, "two of its steps do not fit together");
    for (size_t i = piece_at(made, piece.off); piece.len; i++) {
        Piece part = made->pieces.at[i];
        part.off += piece.off - part.at;
        part.len = MIN(part.len - (piece.off - part.at), piece.len);
        delta_add_piece(arena, file, part);
        piece.off += part.len;
        piece.len -= part.len;
    }
    return file->pieces.n > MOST_PIECES
               ? FAIL(err, EFBIG, "a file is in more than the limit of %d pieces", MOST_PIECES)
               : 0;
}

/* Composing halves, and not one delta after another, avoids quadratic time for a long step. */
int delta_compose(Arena *arena, const Delta *deltas, size_t n, Delta *out, Err *err)
{
    Delta first, second;
    if (n <= 1) {
        *out = n ? deltas[0] : (Delta){0};
        return 0;
    }
    TRY(delta_compose(arena, deltas, n / 2, &first, err));
    TRY(delta_compose(arena, deltas + n / 2, n - n / 2, &second, err));
    *out = (Delta){.keystone = first.keystone ? first.keystone : second.keystone};
    for (size_t i = 0; i < second.files.n; i++) {
        const DeltaFile *from = second.files.at[i];
        DeltaFile *file = delta_add_file(arena, out, from->path);
        *file = (DeltaFile){
            .path = from->path, .exists = from->exists, .mode = from->mode, .stamp = from->stamp};
        for (size_t k = 0; k < from->pieces.n; k++)
            TRY(add_through(arena, file, from->pieces.at[k], &first, err));
    }
    for (size_t i = 0; i < first.files.n; i++)
        if (!map_get(&out->file_at, str(first.files.at[i]->path)))
            *delta_add_file(arena, out, first.files.at[i]->path) = *first.files.at[i];
    return 0;
}

typedef struct {
    Arena *arena;
    Map source_at;
} OpenFiles;

/* Sets `*out` to NULL for a file that is missing. */
static int open_present(OpenFiles *files, const char *path, Source **out, Err *err)
{
    if ((*out = map_get(&files->source_at, str(path))))
        return 0;
    int rc = source_open(files->arena, path, out, err);
    if (rc == 0)
        *map_slot(files->arena, &files->source_at, str(path)) = *out;
    return rc == -ENOENT ? 0 : rc;
}

static int make_content(OpenFiles *files, const DeltaFile *file, Blob **out, Err *err)
{
    Rope *rope = rope_new(files->arena);
    uint64_t stamp;
    EACH (const Piece, piece, file->pieces) {
        Source *source = NULL;
        if (piece->file)
            TRY(open_present(files, piece->file, &source, err));
        Blob *from = source ? &source->blob : piece->lost;
        if (!from || !within(piece->off, piece->len, from->size))
            return DAMAGED(err, "it does not fit '%s'", path_name(file->path));
        rope_add(rope, (Span){from, piece->off, piece->len});
    }
    *out = &rope->blob;
    TRY(journal_stamp(*out, NULL, &stamp, err));
    return stamp == file->stamp
               ? 0
               : DAMAGED(err, "it would not give '%s' back as it was", path_name(file->path));
}

int delta_plan(const Delta *delta, const Model *model, Plan *plan, Err *err)
{
    OpenFiles files = {.arena = plan->arena};
    for (size_t i = 0; model && i < model->sources.n; i++)
        *map_slot(plan->arena, &files.source_at, str(model->sources.at[i]->real)) =
            model->sources.at[i];
    plan->new_mode = 0666;
    plan->patch_keystone = model && model->patch_keystone;
    if (delta->keystone)
        TRY(open_present(&files, delta->keystone, &plan->keystone, err));
    for (size_t i = 0; i < delta->files.n; i++) {
        const DeltaFile *file = delta->files.at[i];
        Source *old;
        Blob *content = NULL;
        TRY(open_present(&files, file->path, &old, err));
        if (file->exists)
            TRY(make_content(&files, file, &content, err));
        if (old)
            plan_put(plan, old, content);
        else if (content)
            plan_create(plan, file->path, content);
        /* Files that come back share one mode, which lets in nobody whom any of them kept out. */
        if (!old && content)
            plan->new_mode &= file->mode;
    }
    return 0;
}
