#include "core/remote/fetcher.h"

#include "core/base/clock.h"
#include "core/base/workers.h"
#include "core/remote/watch.h"

#include <stdlib.h>

enum {
    /* A transfer runs ahead by as much as has been read of it, within these bounds. */
    LEAST_LEAD = 1 << 18,
    MOST_LEAD = 4 << 20,
    NEAR = 1 << 20,      /* fetching so many bytes in vain is cheaper than another request */
    KEPT_FOR_URGENT = 4, /* of the transfers */
    /* These are in milliseconds. */
    LONGEST_PAUSE = 10000,
    FAILURE_LASTS = 1000,
    CONFIRMATION_LASTS = 1000,
    TICK = 50,
};

/* What a transfer's thread has to itself. */
typedef struct {
    Call call;
    Transfer *transfer;
    Version seen;
    Range body; /* what is left of the answer in hand */
    Block *block;
    int64_t began;
    Buf url;
    char etag[LONGEST_ETAG + 1];
} Job;

void fetcher_init(Fetcher *fetcher, Site *site)
{
    *fetcher = (Fetcher){
        .site = site, .lock = PTHREAD_MUTEX_INITIALIZER, .news = PTHREAD_COND_INITIALIZER};
    cache_init(&fetcher->cache);
    for (size_t i = 0; i < MOST_CONNECTIONS; i++)
        fetcher->transfers[i] = (Transfer){.fetcher = fetcher, .resume = PTHREAD_COND_INITIALIZER};
}

static void cancel(Transfer *t)
{
    if (t->state == TRANSFER_RUNS)
        t->state = TRANSFER_CANCELLED;
    pthread_cond_signal(&t->resume);
}

void fetcher_stop(Fetcher *fetcher)
{
    pthread_mutex_lock(&fetcher->lock);
    for (size_t i = 0; i < MOST_CONNECTIONS; i++)
        cancel(&fetcher->transfers[i]);
    pthread_mutex_unlock(&fetcher->lock);
    for (size_t i = 0; i < MOST_CONNECTIONS; i++) {
        if (fetcher->transfers[i].state != TRANSFER_NONE)
            pthread_join(fetcher->transfers[i].thread, NULL);
        fetcher->transfers[i].state = TRANSFER_NONE;
    }
}

void fetcher_close(Fetcher *fetcher)
{
    fetcher_stop(fetcher);
    cache_free(&fetcher->cache);
}

void remote_file_free(RemoteFile *file)
{
    free(file->why);
    free(file->shortcut);
    free(file->blocks.at);
}

static bool wait_until(Fetcher *fetcher, pthread_cond_t *condition, int64_t deadline)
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
    file->confirmed = same ? clock_steady() : 0;
    t->end = MIN(t->end, file->version.size);
    job->call.to = MIN(job->call.to, MAX(file->version.size, 1UL));
    pthread_cond_broadcast(&t->fetcher->news);
    pthread_mutex_unlock(&t->fetcher->lock);
    return same ? 0 : http_fail_stale(file->address, err);
}

/* An answer that does not tell the file's size is pinned once all of it has come. */
static int begin(Call *call, Err *err)
{
    Job *job = (Job *)call;
    TRY(version_read(call, &job->seen, &job->body, err));
    return job->seen.size == SIZE_UNKNOWN ? 0 : pin(job, err);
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
    *job = (Job){.transfer = t, .began = clock_steady()};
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
    free(job->call.shortcut);
    free(job->block);
    buf_free(&job->url);
}

/* A web server goes on sending a file that is being overwritten, under the old version's headers.
 * So the bytes of a long answer are used only once another request has shown that version again. */
static int confirm_again(const Job *job, Err *err)
{
    Transfer *t = job->transfer;
    Job check = {0};
    pthread_mutex_lock(&t->fetcher->lock);
    bool is_last = job->call.from >= t->end,
         is_due = t->fetcher->site->kind->writes_in_place && t->file->state == FILE_PRESENT &&
                  clock_steady() > (is_last ? job->began : t->file->confirmed) + CONFIRMATION_LASTS;
    int rc = is_due ? prepare(&check, t, (Range){0, 1}, err) : 0;
    pthread_mutex_unlock(&t->fetcher->lock);
    if (rc == 0 && is_due)
        rc = http_get(&check.call, err);
    job_free(&check);
    return rc;
}

static int publish(Job *job, Err *err)
{
    Transfer *t = job->transfer;
    Fetcher *fetcher = t->fetcher;
    TRY(confirm_again(job, err));
    pthread_mutex_lock(&fetcher->lock);
    t->pos += job->block->len;
    t->heard = clock_steady();
    bool is_put = cache_put(&fetcher->cache, &t->file->blocks, job->block);
    job->block = NULL;
    pthread_cond_broadcast(&fetcher->news);
    pthread_mutex_unlock(&fetcher->lock);
    return is_put ? 0 : FAIL_MEMORY(err);
}

/* Waits here while the transfer is far enough ahead of its readers. */
static int open_block(Job *job, Err *err)
{
    Transfer *t = job->transfer;
    int64_t deadline = clock_read(CLOCK_REALTIME) + LONGEST_PAUSE;
    pthread_mutex_lock(&t->fetcher->lock);
    t->is_paused = true;
    while (t->state == TRANSFER_RUNS &&
           t->pos >= t->wanted + MIN(MAX(t->wanted - t->start, LEAST_LEAD), MOST_LEAD))
        if (!wait_until(t->fetcher, &t->resume, deadline))
            cancel(t);
    t->is_paused = false;
    job->block = cache_new_block(&t->fetcher->cache, t->pos, MIN(t->end - t->pos, BLOCK_SIZE));
    pthread_mutex_unlock(&t->fetcher->lock);
    return job->block ? go_on(&job->call, 0, err) : FAIL_MEMORY(err);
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
        TRY(block->len == block->room ? publish(job, err) : 0);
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
    return job->block ? publish(job, err) : 0;
}

static void note_failure(Fetcher *fetcher, RemoteFile *file, int rc, const Err *err)
{
    if (file->state == FILE_UNKNOWN && (rc == -ENOENT || rc == -EACCES || rc == -EISDIR)) {
        file->state = rc == -ENOENT ? FILE_MISSING : rc == -EACCES ? FILE_DENIED : FILE_IS_FOLDER;
        file->why = strdup(err->msg);
    } else if (file->state != FILE_UNKNOWN && (rc == -ESTALE || rc == -ENOENT)) {
        file->state = FILE_CHANGED;
    } else {
        fetcher->failure.rc = rc;
        fetcher->failure.time = clock_steady();
        fetcher->failure.err = *err;
    }
}

static void *run(void *transfer)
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
        note_failure(fetcher, t->file, rc, &err);
    t->state = TRANSFER_ENDED;
    pthread_cond_broadcast(&fetcher->news);
    pthread_mutex_unlock(&fetcher->lock);
    return NULL;
}

static Transfer *find_room(Fetcher *fetcher, bool urgent)
{
    Transfer *unused = NULL, *idlest = NULL;
    size_t count = 0;
    bool is_making_room = false;
    for (Transfer *t = fetcher->transfers; t < fetcher->transfers + MOST_CONNECTIONS; t++) {
        is_making_room |= t->state == TRANSFER_CANCELLED;
        if (t->state == TRANSFER_NONE || t->state == TRANSFER_ENDED) {
            unused = t;
            count++;
        } else if (t->is_paused && (!idlest || t->heard < idlest->heard)) {
            idlest = t;
        }
    }
    if (!unused && urgent && idlest && !is_making_room)
        cancel(idlest);
    return urgent || count > KEPT_FOR_URGENT ? unused : NULL;
}

Transfer *fetcher_start(Fetcher *fetcher, RemoteFile *file, Range range, uint64_t wanted,
                        bool urgent)
{
    Err err;
    Transfer *t = fetcher_check(fetcher, &err) < 0 ? NULL : find_room(fetcher, urgent);
    if (!t)
        return NULL;
    if (t->state == TRANSFER_ENDED)
        pthread_join(t->thread, NULL);
    t->file = file;
    t->start = t->pos = range.start;
    t->end = range.end;
    t->wanted = MAX(wanted, range.start);
    t->heard = clock_steady();
    t->state = TRANSFER_RUNS;
    if (thread_start_quiet(&t->thread, run, t))
        return t;
    t->state = TRANSFER_NONE;
    note_failure(fetcher, file, FAIL(&err, ENOMEM, "cannot start a thread"), &err);
    return NULL;
}

static bool is_fetching(const Transfer *t, const RemoteFile *file)
{
    return t->state == TRANSFER_RUNS && t->file == file && t->pos < t->end;
}

Transfer *fetcher_want(Fetcher *fetcher, const RemoteFile *file, Range range)
{
    Transfer *bringing = NULL;
    for (Transfer *t = fetcher->transfers; t < fetcher->transfers + MOST_CONNECTIONS; t++) {
        if (!is_fetching(t, file) || range.start < t->start || range.start >= t->end ||
            range.start > MAX(t->pos, t->wanted) + NEAR)
            continue;
        t->wanted = MAX(t->wanted, MIN(range.end, range.start + MOST_LEAD));
        if (t->is_paused) {
            t->heard = clock_steady();
            pthread_cond_signal(&t->resume);
        }
        bringing = range.start >= t->pos ? t : bringing;
    }
    return bringing;
}

bool fetcher_is_asking(const Fetcher *fetcher, const RemoteFile *file)
{
    for (const Transfer *t = fetcher->transfers; t < fetcher->transfers + MOST_CONNECTIONS; t++)
        if (t->state == TRANSFER_RUNS && t->file == file && t->start == 0)
            return true;
    return false;
}

Range fetcher_gap(const Fetcher *fetcher, const RemoteFile *file, Range range)
{
    const Blocks *blocks = &file->blocks;
    for (uint64_t at = range.start;;) {
        Range gap = {at, range.end};
        size_t i = blocks_seek(blocks, at);
        for (; i < blocks->n && blocks->at[i]->off <= at && at < range.end; i++)
            at = blocks->at[i]->off + blocks->at[i]->len;
        gap.end = i < blocks->n ? MIN(gap.end, blocks->at[i]->off) : gap.end;
        for (const Transfer *t = fetcher->transfers; t < fetcher->transfers + MOST_CONNECTIONS; t++)
            if (is_fetching(t, file) && t->pos <= at)
                at = MAX(at, t->end);
            else if (is_fetching(t, file))
                gap.end = MIN(gap.end, t->pos);
        if (at >= range.end)
            return (Range){range.end, range.end};
        if (at == gap.start)
            return gap;
    }
}

int fetcher_check(const Fetcher *fetcher, Err *err)
{
    if (!fetcher->failure.rc || clock_steady() > fetcher->failure.time + FAILURE_LASTS)
        return 0;
    *err = fetcher->failure.err;
    return fetcher->failure.rc;
}

int fetcher_wait(Fetcher *fetcher, int64_t silent_since, Err *err)
{
    wait_until(fetcher, &fetcher->news, clock_read(CLOCK_REALTIME) + TICK);
    pthread_mutex_unlock(&fetcher->lock);
    int rc = watch_ask(clock_steady() - silent_since, err);
    pthread_mutex_lock(&fetcher->lock);
    return rc;
}
