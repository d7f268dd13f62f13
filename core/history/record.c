#include "core/history/record.h"

#include "core/base/limit.h"
#include "core/commit/journal.h"

#include <xxhash.h>

static const char SIGNATURE[SIGNATURE_SIZE] = "ckptfs commit\n";

int record_evidence(Blob *content, Range probe, uint64_t *evidence, Err *err)
{
    uint64_t stamp, hash = 0;
    *evidence = 0;
    if (!content)
        return 0;
    TRY(journal_stamp(content, NULL, &stamp, err));
    if (probe.start <= probe.end && probe.end <= content->size)
        TRY(blob_xxh3((Span){content, probe.start, probe.end - probe.start}, &hash, err));
    *evidence = (stamp ^ hash) | 1;
    return 0;
}

/* The lost bytes that lie in the record itself, end to end. */
static Blob *lost_bytes(Arena *arena, const Record *record)
{
    Rope *rope = rope_new(arena);
    for (size_t i = 0; i < record->delta.files.n; i++) {
        const DeltaFile *file = record->delta.files.at[i];
        for (size_t k = 0; !record->files[i].copy && k < file->pieces.n; k++)
            if (file->pieces.at[k].lost)
                rope_add(rope, (Span){file->pieces.at[k].lost, file->pieces.at[k].off,
                                      file->pieces.at[k].len});
    }
    return &rope->blob;
}

static void put_file(Buf *out, const HistoryFolder *place, const DeltaFile *file,
                     const RecordFile *extra, const Map *number_of)
{
    uint64_t facts[] = {file->stamp, extra->probe.start, extra->probe.end, extra->evidence,
                        extra->copy_stamp};
    buf_byte(out, file->exists);
    buf_le(out, file->mode, 2);
    buf_add(out, facts, sizeof facts);
    put_path(out, place, extra->copy);
    buf_le(out, file->pieces.n, 8);
    EACH (const Piece, piece, file->pieces) {
        const size_t *number = piece->file ? map_get(number_of, str(piece->file)) : NULL;
        buf_le(out, number ? *number : 0, 4);
        buf_le(out, piece->off, 8);
        buf_le(out, piece->len, 8);
    }
}

static Buf encode_head(Arena *arena, const HistoryFolder *place, const Record *record,
                       uint64_t lost_checksum)
{
    const Delta *delta = &record->delta;
    Buf out = {.arena = arena};
    Map number_of = {0};
    put_signature(&out, SIGNATURE);
    buf_le(&out, record->serial, 8);
    put_ref(&out, record->below);
    for (Stack stack = 0; stack < STACKS; stack++)
        put_ref(&out, record->top[stack]);
    buf_le(&out, (uint64_t)record->facts.time, 8);
    buf_le(&out, record->facts.kind, 1);
    for (SummaryKind kind = 0; kind < SUMMARY_KINDS; kind++) {
        buf_le(&out, record->facts.summary.count[kind], 8);
        put_text(&out, record->facts.summary.first[kind]);
    }
    put_path(&out, place, delta->keystone);
    buf_le(&out, delta->files.n, 4);
    for (size_t i = 0; i < delta->files.n; i++) {
        put_path(&out, place, delta->files.at[i]->path);
        *map_slot(arena, &number_of, str(delta->files.at[i]->path)) =
            arena_copy(arena, &(size_t){i + 1}, sizeof(size_t));
    }
    for (size_t i = 0; i < delta->files.n; i++)
        put_file(&out, place, delta->files.at[i], &record->files[i], &number_of);
    buf_le(&out, lost_checksum, 8);
    put_checksum(&out);
    return out;
}

void record_measure(Arena *arena, const HistoryFolder *place, Record *record)
{
    record->size = encode_head(arena, place, record, 0).n + lost_bytes(arena, record)->size;
}

typedef struct {
    Output *out;
    uint64_t off;
    XXH3_state_t *hash;
} Writer;

static int write_chunk(void *context, void *bytes, size_t len, uint64_t at, Err *err)
{
    const Writer *w = context;
    XXH3_64bits_update(w->hash, bytes, len);
    return output_bytes(w->out, bytes, len, w->off + at, err);
}

int record_store(Arena *arena, const HistoryFolder *place, const Record *record, Output *out,
                 uint64_t off, Err *err)
{
    Blob *lost = lost_bytes(arena, record);
    Writer writer = {out, off + record->size - lost->size, XXH3_createState()};
    int rc = XXH3_64bits_reset(writer.hash) == XXH_OK
                 ? blob_scan(blob_whole(lost), write_chunk, &writer, err)
                 : FAIL_MEMORY(err);
    uint64_t checksum = rc == 0 ? XXH3_64bits_digest(writer.hash) : 0;
    XXH3_freeState(writer.hash);
    TRY(rc);
    Buf head = encode_head(arena, place, record, checksum);
    return output_bytes(out, head.at, head.n, off, err);
}

/* A file of a history. To the commit engine its bytes are new, like those of a stage, so that
 * putting them back can be a patch. */
typedef struct {
    Blob blob;
    Source *source;
} Kept;

static int read_kept(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    return blob_read(&((Kept *)blob)->source->blob, to, len, off, err);
}

static int open_kept(Arena *arena, const char *path, Kept **out, Err *err)
{
    static const BlobOps ops = {.read = read_kept, .literal = true};
    Source *source;
    TRY(source_open(arena, path, &source, err));
    /* A step's file may grow, or be evicted, while it is read. What was read of it stays right. */
    source_begin_commit(source);
    *out = arena_copy(arena, &(Kept){{&ops, source->blob.size}, source}, sizeof(Kept));
    return 0;
}

int record_open_step(Arena *arena, const HistoryFolder *place, uint64_t id, Blob **out, Err *err)
{
    Kept *step;
    TRY(open_kept(arena, history_step_path(arena, place, id), &step, err));
    *out = &step->blob;
    return history_is_expired(&step->source->seen) ? FAIL(err, ENOENT, "the step is too old") : 0;
}

static int open_copy(Arena *arena, const RecordFile *extra, Blob **out, Err *err)
{
    Kept *copy;
    uint64_t stamp;
    int rc = open_kept(arena, extra->copy, &copy, err);
    TRY(rc == -ENOENT ? -EBADMSG : rc);
    *out = &copy->blob;
    TRY(journal_stamp(*out, &copy->source->seen.st_mtim, &stamp, err));
    return stamp == extra->copy_stamp ? 0 : DAMAGED(err, "'%s' has changed", extra->copy);
}

/* Lost bytes in the record get offsets that count from the first lost byte, and `step` as their
 * blob. */
static void take_file(Decoder *d, Record *record, size_t index, bool whole, uint64_t *lost)
{
    DeltaFile *file = record->delta.files.at[index];
    RecordFile *extra = &record->files[index];
    uint64_t *facts[] = {&file->stamp, &extra->probe.start, &extra->probe.end, &extra->evidence,
                         &extra->copy_stamp};
    Blob *from = d->reader.blob;
    file->exists = take_number(d, 1);
    file->mode = (mode_t)take_number(d, 2) & ALLPERMS;
    for (size_t i = 0; i < COUNT(facts); i++)
        *facts[i] = take_number(d, 8);
    if ((extra->copy = take_path(d)) && whole)
        d->rc = open_copy(d->arena, extra, &from, d->err);
    for (uint64_t n = take_number(d, 8); n && d->rc == 0; n--) {
        uint64_t number = take_number(d, 4), off = take_number(d, 8), len = take_number(d, 8);
        decoder_require(d,
                        number <= record->delta.files.n && within(off, len, INT64_MAX) &&
                            within(file->size, len, 64 * LARGEST_TENSOR) &&
                            (number || extra->copy || within(*lost, len, from->size)),
                        "it has a piece that is not valid");
        if (d->rc < 0)
            return;
        Piece piece = {.len = len, .off = number || extra->copy ? off : *lost};
        piece.file = number ? record->delta.files.at[number - 1]->path : NULL;
        piece.lost = number ? NULL : from;
        delta_add_piece(d->arena, file, piece);
        *lost += number || extra->copy ? 0 : len;
    }
}

static void take_facts(Decoder *d, StepFacts *facts)
{
    facts->time = (int64_t)take_number(d, 8);
    facts->kind = (StepKind)take_number(d, 1);
    decoder_require(d, facts->kind < STEP_KINDS, "it has a step of an unknown kind");
    for (SummaryKind kind = 0; kind < SUMMARY_KINDS; kind++) {
        uint64_t count = take_number(d, 8);
        summary_add(&facts->summary, kind, take_text(d), count);
    }
}

static void take_paths(Decoder *d, Delta *delta)
{
    delta->keystone = take_path(d);
    for (uint64_t n = take_number(d, 4); n && d->rc == 0; n--) {
        const char *path = take_path(d);
        decoder_require(d, path && !map_get(&delta->file_at, str(path)),
                        "it names no file, or one twice");
        if (d->rc == 0 && path)
            delta_add_file(d->arena, delta, path);
    }
}

int record_decode(Arena *arena, const HistoryFolder *place, Blob *step, uint64_t off, bool whole,
                  Record *out, Err *err)
{
    Decoder *d = decoder_start(arena, place, (Span){step, off, 0}, SIGNATURE, err);
    uint64_t lost = 0, computed;
    *out = (Record){.serial = take_number(d, 8)};
    out->below = take_ref(d);
    for (Stack stack = 0; stack < STACKS; stack++)
        out->top[stack] = take_ref(d);
    take_facts(d, &out->facts);
    take_paths(d, &out->delta);
    out->files = NEW_ARRAY(arena, RecordFile, out->delta.files.n);
    for (size_t i = 0; i < out->delta.files.n && d->rc == 0; i++)
        take_file(d, out, i, whole, &lost);
    uint64_t checksum = take_number(d, 8);
    take_checksum(d);
    decoder_require(d, lost <= reader_left(&d->reader), "it is cut short");
    TRY(d->rc);
    uint64_t start = d->reader.pos;
    out->size = start + lost - off;
    for (size_t i = 0; i < out->delta.files.n; i++)
        for (size_t k = 0; k < out->delta.files.at[i]->pieces.n; k++)
            if (out->delta.files.at[i]->pieces.at[k].lost == step)
                out->delta.files.at[i]->pieces.at[k].off += start;
    if (!whole)
        return 0;
    TRY(blob_xxh3((Span){step, start, lost}, &computed, err));
    return checksum_fits(checksum, computed) ? 0
                                             : DAMAGED(err, "the checksum of its bytes is wrong");
}
