#include "core/history/present.h"

#include "core/base/path.h"
#include "core/blob/source.h"

#include <sys/random.h>

static const char SIGNATURE[SIGNATURE_SIZE] = "ckptfs history\n";

static const char *present_path(Arena *arena, const HistoryFolder *place)
{
    return path_join(arena, place->folder, "present");
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static FileMark mark_of(const char *path)
{
    struct stat st;
    if (lstat(path, &st) < 0)
        return (FileMark){.path = path};
    return (FileMark){path, (uint64_t)st.st_size, nanoseconds(st.st_mtim), nanoseconds(st.st_ctim),
                      st.st_nlink};
}

/* A new ctime betrays a writer that put the mtime back. Only a backup made with ln explains one. */
int mark_check(const FileMark *mark, Err *err)
{
    FileMark now = mark_of(mark->path);
    if (!now.links == !mark->links && now.size == mark->size && now.mtime == mark->mtime &&
        (now.ctime == mark->ctime || now.links != mark->links))
        return 0;
    return FAIL(err, ESTALE,
                "'%s' was changed by another program, or with another history or none, so this "
                "history no longer applies",
                path_name(mark->path));
}

int present_check(const Present *present, Err *err)
{
    for (size_t i = 0; i < present->marks.n; i++)
        TRY(mark_check(&present->marks.at[i], err));
    return 0;
}

void present_add(Arena *arena, Present *present, const char *path)
{
    void **marked = map_slot(arena, &present->marked, str(path));
    if (!*marked)
        PUSH(arena, &present->marks, (FileMark){.path = path});
    *marked = arena;
}

static void take_mark(Decoder *d, Present *present)
{
    const char *path = take_path(d);
    decoder_require(d, path && !map_get(&present->marked, str(path)),
                    "it marks no file, or one twice");
    if (d->rc < 0 || !path)
        return;
    present_add(d->arena, present, path);
    FileMark *mark = &present->marks.at[present->marks.n - 1];
    uint64_t *facts[] = {&mark->size, &mark->mtime, &mark->ctime, &mark->links};
    for (size_t i = 0; i < COUNT(facts); i++)
        *facts[i] = take_number(d, 8);
}

int present_read(Arena *arena, const HistoryFolder *place, Present *out, Err *err)
{
    Source *file;
    *out = (Present){0};
    if (!history_folder_exists(place))
        return FAIL(err, ENOENT, "it has no history");
    TRY(source_open(arena, present_path(arena, place), &file, err));
    Decoder *d = decoder_start(arena, place, blob_whole(&file->blob), SIGNATURE, err);
    out->serial = take_number(d, 8);
    for (Stack stack = 0; stack < STACKS; stack++)
        out->top[stack] = take_ref(d);
    for (uint64_t n = take_number(d, 4); n && d->rc == 0; n--)
        take_mark(d, out);
    take_checksum(d);
    source_adopt(file, -1);
    return d->rc < 0 ? FAIL_WITHIN(err, d->rc, "cannot use the history in '%s'", place->folder) : 0;
}

/* The file is written over in place, which takes one sync. A crash during the write leaves no
 * history. */
int present_write(Arena *arena, const HistoryFolder *place, Present *present, Err *err)
{
    const char *path = present_path(arena, place);
    Buf bytes = {.arena = arena};
    Output out;
    if (getrandom(&present->serial, sizeof present->serial, 0) < 0)
        return FAIL_ERRNO(err, "cannot get a random number for the history");
    put_signature(&bytes, SIGNATURE);
    buf_le(&bytes, present->serial, 8);
    for (Stack stack = 0; stack < STACKS; stack++)
        put_ref(&bytes, present->top[stack]);
    buf_le(&bytes, present->marks.n, 4);
    for (size_t i = 0; i < present->marks.n; i++) {
        FileMark mark = present->marks.at[i] = mark_of(present->marks.at[i].path);
        uint64_t facts[] = {mark.size, mark.mtime, mark.ctime, mark.links};
        put_path(&bytes, place, mark.path);
        buf_add(&bytes, facts, sizeof facts);
    }
    put_checksum(&bytes);
    int rc = output_open(&out, place->io, path, err);
    if (rc == -ENOENT)
        rc = output_create(&out, place->io, path, 0600, err);
    if (rc == 0)
        rc = output_bytes(&out, bytes.at, bytes.n, 0, err);
    return output_close(&out, rc == 0 ? output_sync(&out, err) : rc, err);
}

void present_forget(Arena *arena, const HistoryFolder *place)
{
    Err ignored;
    if (!history_folder_exists(place))
        return;
    io_remove(place->io, present_path(arena, place), &ignored);
    history_remove_steps(arena, place);
}
