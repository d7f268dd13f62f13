#include "core/remote/reading.h"

#include "core/base/clock.h"

static int kept_failure(const Reading *reading, Err *err)
{
    if (reading->rc < 0)
        *err = reading->err;
    return reading->rc;
}

static void keep(Reading *reading, int rc, const Err *err)
{
    if (rc < 0 && reading->rc == 0) {
        reading->rc = rc;
        reading->err = *err;
    }
}

void reading_keep_failure(Reading *reading, int rc, const Err *err)
{
    pthread_mutex_lock(&reading->fetcher.lock);
    keep(reading, rc, err);
    pthread_mutex_unlock(&reading->fetcher.lock);
}

int reading_check(Reading *reading, Err *err)
{
    pthread_mutex_lock(&reading->fetcher.lock);
    int rc = kept_failure(reading, err);
    pthread_mutex_unlock(&reading->fetcher.lock);
    return rc;
}

static int check_usable(const RemoteBlob *b, Err *err)
{
    if (b->file.state == FILE_CHANGED)
        return http_fail_stale(b->file.address, err);
    return b->reading->is_loading ? kept_failure(b->reading, err) : 0;
}

/* Sees to it that the first byte of a read is on its way, and waits for news. */
static int await(RemoteBlob *b, const Run *run, Range read, int64_t since, Err *err)
{
    Reading *r = b->reading;
    const Transfer *transfer = fetcher_want(&r->fetcher, &b->file, read);
    if (!transfer) {
        TRY(fetcher_check(&r->fetcher, err));
        if (ahead_fetch_missing(&r->ahead, run, read))
            transfer = fetcher_want(&r->fetcher, &b->file, read);
    }
    ahead_fetch_next(&r->ahead, run, read.start);
    return fetcher_wait(&r->fetcher, transfer ? transfer->heard : since, err);
}

static int copy_out(RemoteBlob *b, char *to, Range read, Err *err)
{
    Reading *r = b->reading;
    Run run = ahead_note_read(&r->ahead, &b->file, read);
    for (int64_t since = clock_steady(); read.start < read.end;) {
        Block *block = blocks_find(&b->file.blocks, read.start);
        if (!block) {
            TRY(await(b, &run, read, since, err));
            TRY(check_usable(b, err));
            continue;
        }
        size_t skip = read.start - block->off, n = MIN(read.end - read.start, block->len - skip);
        to = mempcpy(to, block->bytes + skip, n);
        if (!block->was_read) {
            fetcher_want(&r->fetcher, &b->file, read);
            ahead_fetch_next(&r->ahead, &run, read.start);
        }
        block->was_read = true;
        read.start += n;
    }
    return 0;
}

static int read_bytes(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    RemoteBlob *b = (RemoteBlob *)blob;
    Reading *r = b->reading;
    pthread_mutex_lock(&r->fetcher.lock);
    int rc = check_usable(b, err);
    if (rc == 0 && len)
        rc = copy_out(b, to, (Range){off, off + len}, err);
    if (r->is_loading)
        keep(r, rc, err);
    pthread_mutex_unlock(&r->fetcher.lock);
    return rc;
}

static void tell(void (*note)(Ahead *, RemoteFile *, Range), Span span)
{
    RemoteBlob *b = (RemoteBlob *)span.blob;
    pthread_mutex_lock(&b->reading->fetcher.lock);
    note(&b->reading->ahead, &b->file, (Range){span.off, span.off + span.len});
    pthread_mutex_unlock(&b->reading->fetcher.lock);
}

static void will_read(Span span)
{
    tell(ahead_announce, span);
}

static void is_reading(Span span)
{
    tell(ahead_note_extent, span);
}

void remote_blob_init(RemoteBlob *blob, Reading *reading, const char *address, const char *below)
{
    static const BlobOps ops = {
        .read = read_bytes, .will_read = will_read, .is_reading = is_reading};
    *blob = (RemoteBlob){{&ops, 0}, reading, {.address = address, .below = below}};
}

/* With `until_known`, it waits for the answer's headers too. */
static int fetch_head(RemoteBlob *b, uint64_t len, bool until_known, Err *err)
{
    Fetcher *fetcher = &b->reading->fetcher;
    RemoteFile *file = &b->file;
    for (int64_t since = clock_steady();;) {
        bool is_unknown = file->state == FILE_UNKNOWN;
        Range head = {0, is_unknown ? len : MIN(len, file->version.size)};
        if (!is_unknown && (until_known || file->state != FILE_PRESENT || !head.end ||
                            blocks_find(&file->blocks, 0)))
            return 0;
        TRY(check_usable(b, err));
        bool is_coming = fetcher_is_fetching_head(fetcher, file);
        if (!is_coming)
            TRY(fetcher_check(fetcher, err));
        if ((is_coming || fetcher_start(fetcher, file, head, head.end, true)) && !until_known)
            return 0;
        TRY(fetcher_wait(fetcher, since, err));
    }
}

int reading_start_head(RemoteBlob *blob, uint64_t len, Err *err)
{
    pthread_mutex_lock(&blob->reading->fetcher.lock);
    int rc = fetch_head(blob, len, false, err);
    pthread_mutex_unlock(&blob->reading->fetcher.lock);
    return rc;
}

int reading_find(RemoteBlob *blob, Err *err)
{
    pthread_mutex_lock(&blob->reading->fetcher.lock);
    int rc = fetch_head(blob, HEAD_SIZE, true, err);
    rc = rc < 0 ? rc : (int)blob->file.state;
    if (rc == FILE_PRESENT && blob->blob.size != blob->file.version.size)
        blob->blob.size = blob->file.version.size;
    pthread_mutex_unlock(&blob->reading->fetcher.lock);
    return rc;
}
