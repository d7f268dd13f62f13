#include "core/remote/fetcher.h"

#include "core/base/clock.h"
#include "core/base/workers.h"
#include "core/remote/watch.h"

#include <stdlib.h>

enum {
    MOST_WANTED = 4 << 20, /* by one read at a time, however long that is */
    NEAR = 1 << 20,        /* fetching so many bytes in vain is cheaper than another request */
    KEPT_FOR_URGENT = 4,   /* of the transfers */
    /* These are in milliseconds. */
    FAILURE_LASTS = 1000,
    TICK = 50,
};

void fetcher_init(Fetcher *fetcher, Site *site)
{
    *fetcher = (Fetcher){
        .site = site, .lock = PTHREAD_MUTEX_INITIALIZER, .news = PTHREAD_COND_INITIALIZER};
    cache_init(&fetcher->cache);
    for (size_t i = 0; i < MOST_CONNECTIONS; i++)
        fetcher->transfers[i] = (Transfer){.fetcher = fetcher, .resume = PTHREAD_COND_INITIALIZER};
}

void fetcher_stop(Fetcher *fetcher)
{
    pthread_mutex_lock(&fetcher->lock);
    for (size_t i = 0; i < MOST_CONNECTIONS; i++)
        transfer_cancel(&fetcher->transfers[i]);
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
        transfer_cancel(idlest);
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
    if (thread_start_quiet(&t->thread, transfer_run, t))
        return t;
    t->state = TRANSFER_NONE;
    transfer_fail(t, FAIL(&err, ENOMEM, "cannot start a thread"), &err);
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
        t->wanted = MAX(t->wanted, MIN(range.end, range.start + MOST_WANTED));
        if (t->is_paused) {
            t->heard = clock_steady();
            pthread_cond_signal(&t->resume);
        }
        bringing = range.start >= t->pos ? t : bringing;
    }
    return bringing;
}

bool fetcher_is_fetching_head(const Fetcher *fetcher, const RemoteFile *file)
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
    transfers_wait(fetcher, &fetcher->news, clock_read(CLOCK_REALTIME) + TICK);
    pthread_mutex_unlock(&fetcher->lock);
    int rc = watch_ask(clock_steady() - silent_since, err);
    pthread_mutex_lock(&fetcher->lock);
    return rc;
}
