#include "core/format/pieces.h"

#include "core/base/path.h"
#include "core/blob/unzstd.h"

#include <inttypes.h>

/* An archive of one tensor is larger than the tensor by less than this. */
enum { LARGEST_WRAPPING = 1 << 20 };

static const char *name_of(const Holder *holder)
{
    return path_name(holder->file->path);
}

Spread *spread_new(Model *model, Part *part)
{
    Spread *spread = part->own = NEW(&model->arena, Spread);
    *spread = (Spread){.model = model,
                       .part = part,
                       .budget = MOST_CUTS,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .late = arena_child(&model->arena)};
    return spread;
}

/* The files of the other ranks, which end as this one does, are to be opened next. */
static void prepare_alike(Spread *spread, const char *folder, const char *path)
{
    Model *model = spread->model;
    const char *ending = strrchr(path_name(path), '.');
    if (!ending || !path_is_address(path) ||
        (spread->prepared && !strcmp(ending, spread->prepared)))
        return;
    StrVec names = disk_list(model->disk, folder), alike = {0};
    EACH (const Str, name, names)
        if (str_ends(*name, ending))
            PUSH(&model->arena, &alike, *name);
    spread->prepared = ending;
    format_prepare_files(model, folder, alike);
}

int spread_open(Spread *spread, const char *folder, Str name, bool later, Source **out, Err *err)
{
    Model *model = spread->model;
    TRY(format_check_path(name, "file", "checkpoint", err));
    const char *path = path_join(&model->arena, folder, arena_str(&model->arena, name).at);
    if (!disk_has_file(model->disk, path))
        return DAMAGED(err, "the file '%.*s' is missing", STR_ARG(name));
    if (!later)
        prepare_alike(spread, folder, path);
    TRY(disk_open_as(model->disk, &model->arena, path, later ? source_open_later : source_open, out,
                     err));
    model_add_source(model, *out);
    return 0;
}

int spread_load(Spread *spread, Str name, Holder *out, Err *err)
{
    Model *model = spread->model;
    *out = (Holder){0};
    TRY(spread_open(spread, model->main, name, false, &out->file, err));
    out->len = out->file->blob.size;
    int rc = format_load_piecemeal(&model->arena, model, out->file, &out->model, err);
    if (rc < 0)
        return FAIL_WITHIN(err, rc == -ENOEXEC ? -EBADMSG : rc, "'%.*s'", STR_ARG(name));
    PUSH(&model->arena, &spread->files, *out);
    return 0;
}

static int load_range(Arena *arena, const Spread *spread, Holder *holder, uint64_t most, Err *err)
{
    Span range = {&holder->file->blob, holder->off, holder->len};
    Blob *bytes = blob_slice(arena, range);
    Str head;
    blob_is_reading(range);
    TRY(holder->zstd ? blob_unzstd(arena, range, most, &bytes, err) : 0);
    TRY(probe_read_head(arena, bytes, &head, err));
    const Format *format = format_of_head(arena, spread->model, head);
    /* In a format of many tensors, the inner checkpoint starts where each tensor's range does, and
     * runs to the end of the file. */
    if (!holder->zstd && !str_starts(head, "PK")) {
        range.len = range.blob->size - range.off;
        bytes = blob_slice(arena, range);
        TRY(probe_read_head(arena, bytes, &head, err));
        format = format_of_head(arena, spread->model, head);
    }
    return format ? format_load_blob(arena, spread->model, bytes, &holder->model, err)
                  : DAMAGED(err, "nothing that a rank saves starts there");
}

static int blame_range(const Holder *holder, int rc, Err *err)
{
    if (rc != -EBADMSG && rc != -ENOEXEC && rc != -EFBIG)
        return rc;
    return FAIL_WITHIN(err, -EBADMSG, "'%s' is damaged at byte %" PRIu64 ", or is of another save",
                       name_of(holder), holder->off);
}

int holder_load(Arena *arena, const Spread *spread, Holder *holder, uint64_t most, Err *err)
{
    return blame_range(holder, load_range(arena, spread, holder, most, err), err);
}

int piece_open(Arena *arena, const Piece *piece, Holder *holder, const Tensor **out, Err *err)
{
    const Whole *whole = piece->whole;
    Shape shape = {piece->size, whole->gathering.rank};
    *holder = piece->holder;
    if ((*out = piece->tensor))
        return 0;
    TRY(holder_load(arena, whole->spread, holder, piece->blob.size + LARGEST_WRAPPING, err));
    const Item *root = holder->model->root;
    EACH_CHILD (item, root)
        if (item->kind == ITEM_TENSOR &&
            ((root->flags & ITEM_LONE) || str_eq(item->key, whole->key)))
            *out = item->tensor;
    if (*out && (*out)->dtype == whole->dtype && shape_eq((*out)->shape, shape))
        return 0;
    return blame_range(holder,
                       DAMAGED(err, "it holds %s there, where a piece of '%.*s' that is %s belongs",
                               *out ? layout_text((*out)->dtype, (*out)->shape).at : "no tensor",
                               STR_ARG(whole->key), layout_text(whole->dtype, shape).at),
                       err);
}

typedef struct {
    Piece *piece;
    Arena scratch;
} Finding;

/* If a piece lies in its file as it reads, only its place is kept, and its holder is freed. */
static int find_bytes(void *context, Err *err)
{
    Finding *f = context;
    Piece *piece = f->piece;
    Holder holder;
    const Tensor *tensor;
    TRY(piece_open(&f->scratch, piece, &holder, &tensor, err));
    if (!blob_lies_in(tensor->bytes, &holder.file->blob, &piece->found)) {
        Arena *kept = arena_child(piece->whole->spread->late);
        *kept = f->scratch;
        f->scratch = (Arena){0};
        piece->found = blob_whole(tensor->bytes);
    }
    piece->is_known = true;
    return 0;
}

static int find(Piece *piece, Err *err)
{
    if (piece->is_known)
        return 0;
    Finding f = {.piece = piece};
    pthread_mutex_lock(&piece->whole->spread->lock);
    int rc = piece->is_known ? 0 : arena_guard(find_bytes, &f, err);
    pthread_mutex_unlock(&piece->whole->spread->lock);
    arena_free(&f.scratch);
    return rc;
}

static int piece_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    Piece *piece = (Piece *)blob;
    TRY(find(piece, err));
    return blob_read(piece->found.blob, to, len, piece->found.off + off, err);
}

/* Finding a piece takes reads, which can fail, so that is left to piece_read(). */
static Span piece_under(Blob *blob, uint64_t off)
{
    Piece *piece = (Piece *)blob;
    if (!piece->is_known)
        return (Span){0};
    return (Span){piece->found.blob, piece->found.off + off, blob->size - off};
}

static void piece_will_read(Span span)
{
    const Piece *piece = (Piece *)span.blob;
    const Holder *holder = &piece->holder;
    blob_will_read(piece->tensor ? (Span){piece->found.blob, span.off, span.len}
                                 : (Span){&holder->file->blob, holder->off, holder->len});
}

int whole_new(Spread *spread, Str key, DType dtype, Shape shape, Whole **out, Err *err)
{
    Arena *arena = &spread->model->arena;
    uint64_t size;
    if (!dtypes[dtype].bits || dtypes[dtype].bits % 8)
        return DAMAGED(err, "its dtype is unknown, or has elements of less than a byte");
    TRY(shape_bytes(shape, dtype, &size, err));
    *out = NEW(arena, Whole);
    **out = (Whole){spread,
                    arena_str(arena, key),
                    dtype,
                    {shape_copy(arena, shape).dim, shape.rank, dtype_width(dtype), {0}}};
    return 0;
}

int whole_box(Whole *whole, Holder holder, const Tensor *tensor, const int64_t *start,
              const int64_t *size, Box *out, Err *err)
{
    static const BlobOps ops = {
        .read = piece_read, .under = piece_under, .will_read = piece_will_read};
    Arena *arena = &whole->spread->model->arena;
    size_t rank = whole->gathering.rank;
    Piece *piece = NEW(arena, Piece);
    *piece = (Piece){.blob.ops = &ops,
                     .whole = whole,
                     .holder = holder,
                     .tensor = tensor,
                     .size = shape_copy(arena, (Shape){size, rank}).dim};
    TRY(shape_bytes((Shape){size, rank}, whole->dtype, &piece->blob.size, err));
    if (tensor) {
        piece->found = blob_whole(tensor->bytes);
        piece->blob.size = tensor->bytes->size;
        piece->is_known = true;
    }
    *out = (Box){shape_copy(arena, (Shape){start, rank}).dim, piece->size, blob_whole(&piece->blob),
                 piece, NULL};
    return 0;
}

static bool takes_patches(const Piece *piece)
{
    const Storage *storage = piece->tensor ? piece->tensor->storage : NULL;
    return storage ? !storage->rewrite_only &&
                         blob_lies_in(storage->blob, &piece->holder.file->blob, &(Span){0})
                   : !piece->holder.zstd;
}

int whole_finish(Whole *whole, Tensor **out, Err *err)
{
    Spread *spread = whole->spread;
    const Gathering *g = &whole->gathering;
    Blob *bytes;
    TRY(blob_gathered(&spread->model->arena, *g, &spread->budget, &bytes, err));
    TRY(model_add_plain(spread->model, spread->part, whole->dtype, (Shape){g->dim, g->rank}, bytes,
                        out, err));
    (*out)->storage->own = whole;
    EACH (const Box, box, g->boxes) {
        (*out)->storage->rewrite_only |= box->bytes.len && !takes_patches(box->own);
        if (box->next_replica)
            ((Piece *)box->next_replica->own)->is_replica = true;
    }
    return 0;
}

int box_check_replicas(const Box *box, Err *err)
{
    const Piece *piece = box->own;
    for (const Box *replica = box->next_replica; replica; replica = replica->next_replica) {
        int same = blob_equal(box->bytes, replica->bytes, err);
        TRY(same);
        if (!same)
            return DAMAGED(err, "'%s' and '%s' hold replicas of '%.*s' that disagree",
                           name_of(&piece->holder), name_of(&((Piece *)replica->own)->holder),
                           STR_ARG(piece->whole->key));
    }
    return 0;
}

static bool is_replica(const Box *box)
{
    return ((const Piece *)box->own)->is_replica;
}

int spread_check_replicas(const Storage *storage, Err *err)
{
    const Whole *whole = storage->own;
    for (size_t i = 0; whole && i < whole->gathering.boxes.n; i++) {
        const Box *box = &whole->gathering.boxes.at[i];
        TRY(is_replica(box) ? 0 : box_check_replicas(box, err));
    }
    return 0;
}

typedef struct {
    Arena *arena, *scratch;
    StrVec *faults;
} Verifier;

static int note_damage(Verifier *v, int rc, Err *err)
{
    if (rc == -EBADMSG)
        PUSH(v->arena, v->faults, arena_str(v->arena, str(err->msg)));
    arena_free(v->scratch);
    return rc == -EBADMSG ? 0 : rc;
}

static int verify_holder(const Verifier *v, const Holder *holder, Err *err)
{
    const Part *part = holder->model->parts.at[0];
    StrVec found = {0};
    TRY(part->format->verify ? part->format->verify(part, v->scratch, &found, err) : 0);
    if (!found.n)
        return 0;
    return holder->len == holder->file->blob.size
               ? DAMAGED(err, "'%s': %s", name_of(holder), found.at[0].at)
               : blame_range(holder, DAMAGED(err, "%s", found.at[0].at), err);
}

static int verify_piece(const Verifier *v, const Piece *piece, Err *err)
{
    Holder holder;
    const Tensor *tensor;
    TRY(piece_open(v->scratch, piece, &holder, &tensor, err));
    return piece->tensor ? 0 : verify_holder(v, &holder, err);
}

static int verify_whole(Verifier *v, const Whole *whole, Err *err)
{
    EACH (const Box, box, whole->gathering.boxes) {
        TRY(note_damage(v, verify_piece(v, box->own, err), err));
        TRY(is_replica(box) ? 0 : note_damage(v, box_check_replicas(box, err), err));
    }
    return 0;
}

int spread_verify(const Part *part, Arena *arena, StrVec *faults, Err *err)
{
    const Spread *spread = part->own;
    Verifier v = {arena, arena_child(arena), faults};
    EACH (const Holder, file, spread->files)
        TRY(note_damage(&v, verify_holder(&v, file, err), err));
    for (size_t i = 0; i < spread->model->storages.n; i++) {
        const Whole *whole = spread->model->storages.at[i]->own;
        for (size_t k = 0; whole && k < whole->gathering.boxes.n; k++)
            blob_will_read(whole->gathering.boxes.at[k].bytes);
    }
    for (size_t i = 0; i < spread->model->storages.n; i++) {
        const Whole *whole = spread->model->storages.at[i]->own;
        TRY(whole ? verify_whole(&v, whole, err) : 0);
    }
    return 0;
}
