#include "core/remote/transfer.h"

#include "core/base/clock.h"

#include <stdlib.h>

enum {
    /* A transfer runs ahead by as much as has been read of it, within these bounds. */
    LEAST_LEAD = 1 << 18,
    MOST_LEAD = 4 << 20,
    MOST_HELD = MOST_LEAD / BLOCK_SIZE,
    /* These are in milliseconds. */
    LONGEST_PAUSE = 10000,
    BRIEF = 1000,
};

/* What a transfer's thread has to itself. */
typedef struct {
    Call call;
    Transfer *transfer;
    Version seen;
    Range body;   /* what is left of the answer in hand */
    Block *block; /* that is being filled */
    Block *held[MOST_HELD];
    size_t held_count;
    int64_t began, published;
    Buf url;
    char etag[LONGEST_ETAG + 1];
} Job;

void transfer_cancel(Transfer *t)
{
    if (t->state == TRANSFER_RUNS)
        t->state = TRANSFER_CANCELLED;
    pthread_cond_signal(&t->resume);
}

bool transfers_wait(Fetcher *fetcher, pthread_cond_t *condition, int64_t deadline)
{
    struct timespec until = {deadline / 1000, deadline % 1000 * 1000000};
    return pthread_cond_timedwait(condition, &fetcher->lock, &until) != ETIMEDOUT;
}

static int go_on(Call *call, int64_t silence, Err *err)
{
    return ((Job *)call)->transfer->state == TRANSFER_RUNS ? 0 : FAIL(err, ECANCELED, "cancelled");
}

static int pin(Job *job, Err *err)
{
    Transfer *t = job->transfer;
    RemoteFile *file = t->file;
    pthread_mutex_lock(&t->fetcher->lock);
    if (file->state == FILE_UNKNOWN) {
        file->version = job->seen;
        file->state = FILE_PRESENT;
    }
    bool same = file->state == FILE_PRESENT &&
                version_confirm(&file->version, &job->seen, t->fetcher->site->is_frozen);
    if (same && job->call.shortcut) {
        free(file->shortcut);
        file->shortcut = strdup(job->call.shortcut);
    }
    file->was_answered = true;
    t->end = MIN(t->end, file->version.size);
    job->call.to = MIN(job->call.to, MAX(file->version.size, 1UL));
    pthread_cond_broadcast(&t->fetcher->news);
    pthread_mutex_unlock(&t->fetcher->lock);
    return same ? 0 : http_fail_stale(file->address, err);
}

static void drop_blocks(Job *job)
{
    Fetcher *fetcher = job->transfer->fetcher;
    pthread_mutex_lock(&fetcher->lock);
    while (job->held_count)
        cache_drop(&fetcher->cache, job->held[--job->held_count]);
    cache_drop(&fetcher->cache, job->block);
    pthread_mutex_unlock(&fetcher->lock);
    job->block = NULL;
}

/* Some servers send a page of their own for a file that they lack, or while they are down. */
static int check_no_page(const Job *job, Err *err)
{
    const Transfer *t = job->transfer;
    pthread_mutex_lock(&t->fetcher->lock);
    bool is_unknown = t->file->state == FILE_UNKNOWN,
         is_no_page = is_unknown ? t->file->page_means_missing
                                 : t->file->was_answered && !t->file->version.is_page;
    pthread_mutex_unlock(&t->fetcher->lock);
    if (!job->seen.is_page || !is_no_page)
        return 0;
    return FAIL(err, is_unknown ? ENOENT : EIO, "the server sends a web page in its place");
}

/* An answer that does not tell the file's size is pinned once all of it has come. If it is cut off,
 * its bytes are of no known version. */
static int begin(Call *call, Err *err)
{
    Job *job = (Job *)call;
    if (job->seen.size == SIZE_UNKNOWN) {
        drop_blocks(job);
        call->from = job->transfer->start;
    }
    int rc = version_read(call, &job->seen, &job->body, err);
    TRY(check_no_page(job, err));
    return rc < 0 || job->seen.size == SIZE_UNKNOWN ? rc : pin(job, err);
}

static int discard(Call *call, const char *bytes, size_t n, Err *err)
{
    return 0;
}

/* The caller holds the lock. */
static int prepare(Job *job, Transfer *t, Range range, Err *err)
{
    Site *site = t->fetcher->site;
    const RemoteFile *file = t->file;
    *job = (Job){.transfer = t, .began = clock_steady(), .published = clock_steady()};
    site->kind->url_of(site, file->below, &job->url);
    if (version_condition(&file->version))
        memcpy(job->etag, file->version.etag, sizeof job->etag);
    job->call = (Call){.client = &site->client,
                       .what = file->address,
                       .url = job->url.at,
                       .shortcut = file->shortcut ? strdup(file->shortcut) : NULL,
                       .etag = *job->etag ? job->etag : NULL,
                       .from = range.start,
                       .to = range.end,
                       .begin = begin,
                       .take = discard,
                       .go_on = go_on};
    return job->url.failed ? FAIL_MEMORY(err) : 0;
}

static void job_free(Job *job)
{
    drop_blocks(job);
    free(job->call.shortcut);
    buf_free(&job->url);
}

static int confirm_again(Transfer *t, Err *err)
{
    Job check;
    pthread_mutex_lock(&t->fetcher->lock);
    int rc = prepare(&check, t, (Range){0, 1}, err);
    pthread_mutex_unlock(&t->fetcher->lock);
    rc = rc < 0 ? rc : http_get(&check.call, err);
    if (rc == 0 && check.seen.size == SIZE_UNKNOWN)
        rc = pin(&check, err);
    job_free(&check);
    return rc;
}

/* A web server goes on sending a file that is being overwritten, under the old version's headers.
 * So its blocks are held back. Unless the answer has been brief so far, they go in the cache only
 * once a later request has shown that version again. */
static int publish(Job *job, Err *err)
{
    Transfer *t = job->transfer;
    Fetcher *fetcher = t->fetcher;
    bool is_put = true;
    if (!job->held_count || job->seen.size == SIZE_UNKNOWN)
        return 0;
    if (fetcher->site->kind->writes_in_place && clock_steady() > job->began + BRIEF)
        TRY(confirm_again(t, err));
    pthread_mutex_lock(&fetcher->lock);
    for (size_t i = 0; i < job->held_count; i++) {
        t->pos += job->held[i]->len;
        is_put &= cache_put(&fetcher->cache, &t->file->blocks, job->held[i]);
    }
    job->held_count = 0;
    job->published = clock_steady();
    pthread_cond_broadcast(&fetcher->news);
    pthread_mutex_unlock(&fetcher->lock);
    return is_put ? 0 : FAIL_MEMORY(err);
}

static int close_block(Job *job, Err *err)
{
    job->held[job->held_count++] = job->block;
    job->block = NULL;
    bool holds = job->transfer->fetcher->site->kind->writes_in_place &&
                 job->held_count < MOST_HELD && clock_steady() < job->published + BRIEF;
    return holds ? 0 : publish(job, err);
}

/* Whether the transfer is ahead of its readers by at least `halves` halves of its lead. The caller
 * holds the lock. */
static bool is_ahead(const Job *job, unsigned halves)
{
    const Transfer *t = job->transfer;
    uint64_t lead = MIN(MAX(t->wanted - t->start, LEAST_LEAD), MOST_LEAD);
    return job->seen.size != SIZE_UNKNOWN && job->call.from >= t->wanted + lead / 2 * halves;
}

static int pause_for_readers(Job *job, Err *err)
{
    Transfer *t = job->transfer;
    TRY(publish(job, err));
    int64_t deadline = clock_read(CLOCK_REALTIME) + LONGEST_PAUSE;
    pthread_mutex_lock(&t->fetcher->lock);
    t->is_paused = true;
    while (t->state == TRANSFER_RUNS && is_ahead(job, 1))
        if (!transfers_wait(t->fetcher, &t->resume, deadline))
            transfer_cancel(t);
    t->is_paused = false;
    pthread_mutex_unlock(&t->fetcher->lock);
    job->published = clock_steady();
    return go_on(&job->call, 0, err);
}

static int open_block(Job *job, Err *err)
{
    Transfer *t = job->transfer;
    uint64_t off = job->call.from;
    pthread_mutex_lock(&t->fetcher->lock);
    bool pauses = is_ahead(job, 2);
    t->heard = clock_steady();
    job->block = cache_new_block(&t->fetcher->cache, off, MIN(t->end - off, BLOCK_SIZE));
    pthread_mutex_unlock(&t->fetcher->lock);
    return !job->block ? FAIL_MEMORY(err) : pauses ? pause_for_readers(job, err) : 0;
}

/* An answer that ignores the range has bytes before it and after it. */
static int take(Call *call, const char *bytes, size_t n, Err *err)
{
    Job *job = (Job *)call;
    uint64_t first = job->body.start, past = job->body.start += n;
    if (past > job->body.end || (job->seen.size == SIZE_UNKNOWN && past > HEAD_SIZE))
        return version_fail_ranges(call, err);
    while (call->from < MIN(past, call->to)) {
        TRY(job->block ? 0 : open_block(job, err));
        Block *block = job->block;
        size_t len = MIN(past - call->from, block->room - block->len);
        memcpy(block->bytes + block->len, bytes + (call->from - first), len);
        block->len += len;
        call->from += len;
        TRY(block->len == block->room ? close_block(job, err) : 0);
    }
    return 0;
}

static int fetch(Job *job, Err *err)
{
    const Transfer *t = job->transfer;
    job->call.take = take;
    TRY(http_get(&job->call, err));
    if (job->seen.size == SIZE_UNKNOWN) {
        job->seen.size = job->body.start;
        TRY(pin(job, err));
    }
    if (job->call.from == t->start && job->seen.size)
        return FAIL(err, EIO, "cannot read '%s': the server's answer is empty", t->file->address);
    TRY(job->block ? close_block(job, err) : 0);
    return publish(job, err);
}

void transfer_fail(const Transfer *transfer, int rc, const Err *err)
{
    Fetcher *fetcher = transfer->fetcher;
    RemoteFile *file = transfer->file;
    if (file->state == FILE_UNKNOWN && (rc == -ENOENT || rc == -EACCES || rc == -EISDIR)) {
        file->state = rc == -ENOENT ? FILE_MISSING : rc == -EACCES ? FILE_DENIED : FILE_IS_FOLDER;
        file->why = strdup(err->msg);
    } else if (file->state != FILE_UNKNOWN && rc == -ESTALE) {
        file->state = FILE_CHANGED;
    } else {
        /* A file that has gone may be back with the same version, so it is not given up. */
        fetcher->failure.rc = rc == -ENOENT ? -ESTALE : rc;
        fetcher->failure.time = clock_steady();
        fetcher->failure.err = *err;
    }
}

void *transfer_run(void *transfer)
{
    Transfer *t = transfer;
    Fetcher *fetcher = t->fetcher;
    Job job;
    Err err;
    pthread_mutex_lock(&fetcher->lock);
    int rc = prepare(&job, t, (Range){t->start, t->end}, &err);
    pthread_mutex_unlock(&fetcher->lock);
    rc = rc < 0 ? rc : fetch(&job, &err);
    job_free(&job);
    pthread_mutex_lock(&fetcher->lock);
    if (rc < 0 && rc != -ECANCELED)
        transfer_fail(t, rc, &err);
    t->state = TRANSFER_ENDED;
    pthread_cond_broadcast(&fetcher->news);
    pthread_mutex_unlock(&fetcher->lock);
    return NULL;
}
