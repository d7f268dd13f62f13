#include "core/commit/journal.h"

#include "core/base/path.h"
#include "core/blob/reader.h"

#include <limits.h>
#include <sys/file.h>
#include <xxhash.h>

static const char MAGIC[16] = "ckptfs journal\n";
/* Only a commit that changes a file's size needs RESIZING_VERSION. */
enum { PLAIN_VERSION = 1, RESIZING_VERSION = 2, CHECKSUM = 8 };

const char *journal_path(Arena *arena, const char *main)
{
    struct stat st;
    const char *real = path_real(arena, main);
    return arena_printf(arena, "%s%s" JOURNAL_SUFFIX, real,
                        stat(real, &st) == 0 && S_ISDIR(st.st_mode) ? "/" : "");
}

Journal *journal_new(Arena *arena, const char *path)
{
    Journal *journal = NEW(arena, Journal);
    journal->path = path;
    journal->folder = path_folder(arena, path);
    return journal;
}

JournalFile *journal_add(Arena *arena, Journal *journal, const char *path, Action action)
{
    JournalFile file = {.action = action, .path = path, .folder = path_folder(arena, path)};
    file.new_path = arena_printf(arena, "%s" NEW_SUFFIX, path);
    file.old_path = arena_printf(arena, "%s" OLD_SUFFIX, path);
    PUSH(arena, &journal->files, file);
    return &journal->files.at[journal->files.n - 1];
}

int journal_stamp(Blob *blob, const struct timespec *mtime, uint64_t *stamp, Err *err)
{
    enum { SAMPLES = 16, SAMPLE = 512 };
    struct {
        uint64_t size, seconds, nanoseconds;
        char samples[SAMPLES][SAMPLE];
    } facts = {.size = blob->size};
    if (mtime) {
        facts.seconds = (uint64_t)mtime->tv_sec;
        facts.nanoseconds = (uint64_t)mtime->tv_nsec;
    }
    size_t len = MIN(blob->size, (uint64_t)SAMPLE);
    for (size_t i = 0; i < SAMPLES; i++)
        TRY(blob_read(blob, facts.samples[i], len, (blob->size - len) * i / (SAMPLES - 1), err));
    *stamp = XXH3_64bits(&facts, sizeof facts);
    return 0;
}

int journal_stamp_file(Arena *arena, const char *path, uint64_t *stamp, Err *err)
{
    Source *source;
    TRY(source_open(arena, path, &source, err));
    int rc = journal_stamp(&source->blob, &source->seen.st_mtim, stamp, err);
    source_adopt(source, -1);
    return rc;
}

static void encode_file(Rope *rope, const Journal *journal, const JournalFile *file, int version)
{
    const char *below = path_below(journal->folder, file->path), *path = below ? below : file->path;
    rope_le(rope, file->action, 1);
    rope_le(rope, file->keystone, 1);
    rope_le(rope, strlen(path), 2);
    rope_bytes(rope, path, strlen(path));
    rope_le(rope, file->stamp_before, 8);
    rope_le(rope, file->stamp_after, 8);
    rope_le(rope, file->patches.n, 8);
    for (size_t i = 0; i < file->patches.n; i++) {
        rope_le(rope, file->patches.at[i].off, 8);
        rope_le(rope, file->patches.at[i].bytes.len, 8);
        rope_add(rope, file->patches.at[i].bytes);
    }
    if (file->witness)
        rope_add(rope, blob_whole(file->witness));
    if (version == PLAIN_VERSION)
        return;
    rope_le(rope, file->size_before, 8);
    rope_le(rope, file->size_after, 8);
    rope_add(rope, file->extension);
}

typedef struct {
    Output *out;
    XXH3_state_t *hash;
    uint64_t size;
} Writer;

static int write_chunk(void *context, void *bytes, size_t len, uint64_t at, Err *err)
{
    const Writer *w = context;
    size_t summed = at < w->size ? MIN(len, w->size - at) : 0;
    XXH3_64bits_update(w->hash, bytes, summed);
    uint64_t checksum = XXH3_64bits_digest(w->hash);
    for (size_t i = summed; i < len; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)(checksum >> 8 * (at + i - w->size));
    return output_bytes(w->out, bytes, len, at, err);
}

static void free_hash(void *hash)
{
    XXH3_freeState(hash);
}

int journal_write(Arena *arena, const Journal *journal, const Io *io, Output *out, Err *err)
{
    Rope *rope = rope_new(arena);
    int version = PLAIN_VERSION;
    EACH (const JournalFile, file, journal->files)
        version = journal_resizes(file) ? RESIZING_VERSION : version;
    rope_bytes(rope, MAGIC, sizeof MAGIC);
    rope_le(rope, version, 4);
    rope_le(rope, journal->files.n, 4);
    for (size_t i = 0; i < journal->files.n; i++)
        encode_file(rope, journal, &journal->files.at[i], version);
    Writer writer = {out, XXH3_createState(), rope->blob.size};
    arena_defer(arena, free_hash, writer.hash);
    rope_le(rope, 0, CHECKSUM);
    if (XXH3_64bits_reset(writer.hash) != XXH_OK)
        return FAIL_MEMORY(err);
    TRY(output_create(out, io, journal->path, 0600, err));
    flock(out->fd, LOCK_EX | LOCK_NB);
    return blob_scan(blob_whole(&rope->blob), write_chunk, &writer, err);
}

static int decode_patches(Arena *arena, Reader *r, JournalFile *file, Err *err)
{
    uint64_t count, total = 0, end = 0;
    TRY(reader_le(r, 8, &count, "a count", err));
    if ((count > 0) != (file->action == ACTION_PATCH))
        return DAMAGED(err, "its patches do not agree with its action");
    for (uint64_t i = 0; i < count; i++) {
        Patch patch = {.bytes.blob = r->blob};
        TRY(reader_le(r, 8, &patch.off, "an offset", err));
        TRY(reader_le(r, 8, &patch.bytes.len, "a length", err));
        patch.bytes.off = r->pos;
        TRY(reader_skip(r, patch.bytes.len, "a patch", err));
        if (patch.off < end || !within(patch.off, patch.bytes.len, INT64_MAX))
            return DAMAGED(err, "its patches are out of order");
        end = patch.off + patch.bytes.len;
        total += patch.bytes.len;
        PUSH(arena, &file->patches, patch);
    }
    Span witness = {r->blob, r->pos, MIN(total, (uint64_t)WITNESS_SIZE)};
    file->witness = blob_slice(arena, witness);
    return reader_skip(r, witness.len, "the old bytes", err);
}

static int decode_sizes(Reader *r, JournalFile *file, Err *err)
{
    TRY(reader_le(r, 8, &file->size_before, "a size", err));
    TRY(reader_le(r, 8, &file->size_after, "a size", err));
    uint64_t common = MIN(file->size_before, file->size_after);
    const Patch *last = file->patches.n ? &file->patches.at[file->patches.n - 1] : NULL;
    if (journal_resizes(file) && !(last && within(last->off, last->bytes.len, common)))
        return DAMAGED(err, "its patches do not agree with its sizes");
    file->extension = (Span){r->blob, r->pos, file->size_after - common};
    return reader_skip(r, file->extension.len, "the bytes to be added", err);
}

static int decode_file(Arena *arena, Reader *r, Journal *journal, Err *err)
{
    uint8_t head[4];
    Str path;
    TRY(reader_bytes(r, head, sizeof head, "an action", err));
    TRY(reader_str(r, arena, load_le(head + 2, 2), &path, "a path", err));
    bool absolute = str_starts(path, "/");
    if (head[0] < ACTION_PATCH || head[0] > ACTION_KEEP || path.n >= PATH_MAX ||
        !path_stays_inside(str_from(path, absolute)))
        return DAMAGED(err, "it names no valid action and file");
    JournalFile *file = journal_add(
        arena, journal, absolute ? path.at : path_join(arena, journal->folder, path.at), head[0]);
    file->keystone = head[1];
    TRY(reader_le(r, 8, &file->stamp_before, "a stamp", err));
    TRY(reader_le(r, 8, &file->stamp_after, "a stamp", err));
    return decode_patches(arena, r, file, err);
}

int journal_read(Arena *arena, const char *path, Journal **out, Err *err)
{
    Journal *journal = *out = journal_new(arena, path);
    TRY(source_open(arena, path, &journal->source, err));
    Blob *blob = &journal->source->blob;
    Reader r;
    char magic[sizeof MAGIC];
    uint64_t version, count, stored, computed;
    reader_start(&r, blob, 0);
    TRY(reader_bytes(&r, magic, sizeof magic, "a signature", err));
    TRY(reader_le(&r, 4, &version, "a version", err));
    TRY(reader_le(&r, 4, &count, "a count", err));
    TRY(blob_read(blob, &stored, CHECKSUM, blob->size - CHECKSUM, err));
    TRY(blob_xxh3((Span){blob, 0, blob->size - CHECKSUM}, &computed, err));
    if (memcmp(magic, MAGIC, sizeof magic) != 0 || stored != computed)
        return DAMAGED(err, "its checksum is wrong");
    if (version != PLAIN_VERSION && version != RESIZING_VERSION)
        return FAIL(err, ENOTSUP,
                    "'%s' was written by a later ckptfs, which must finish that commit", path);
    for (uint64_t i = 0; i < count; i++) {
        TRY(decode_file(arena, &r, journal, err));
        if (version == RESIZING_VERSION)
            TRY(decode_sizes(&r, &journal->files.at[i], err));
    }
    return reader_left(&r) == CHECKSUM ? 0 : DAMAGED(err, "it has bytes left over");
}
