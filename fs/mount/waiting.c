#include "fs/mount/waiting.h"

#include "core/remote/watch.h"

/* In milliseconds. A shorter silence is only a slow answer, which no signal is a reason to drop. */
enum { STALL = 1000, DISMISSAL = 3000, STILL_WAITING = 200, MOMENT = 20 };

static _Thread_local struct {
    Daemon *daemon;
    fuse_req_t req;
} mine;

static _Atomic int64_t last_wait;
static _Atomic int discarders;

static int watch(int64_t silence, Err *err)
{
    Daemon *d = mine.daemon;
    if (silence >= STALL && discarders)
        return FAIL(err, EIO, "the server is silent, and the edits are being discarded");
    if (!d)
        return 0;
    last_wait = clock_steady();
    if (silence >= STALL && (fuse_session_exited(d->session) || clock_steady() < d->closing_until))
        return FAIL(err, EIO, "the server is silent, and the mount is being unmounted");
    if (silence >= STALL && fuse_req_interrupted(mine.req))
        return FAIL(err, EINTR, "the server is silent, and the reader was interrupted");
    return daemon_keeps_others_waiting(d) ? FAIL(err, ERESTART, "others need the tree") : 0;
}

void waiting_init(void)
{
    watch_set(watch);
}

void waiting_begin(Daemon *d, fuse_req_t req)
{
    mine.daemon = d;
    mine.req = req;
}

void waiting_discard(bool discards)
{
    discarders += discards ? 1 : -1;
}

void waiting_end(void)
{
    mine.daemon = NULL;
}

/* One handle is the control file's, through which the unmount was asked for. A reader who is still
 * opening a file has none, and shows only by waiting. */
static bool has_readers(const Tree *tree)
{
    bool has_files = tree->handles && tree->handles->next;
    return clock_steady() < last_wait + (has_files ? STALL : STILL_WAITING);
}

void waiting_dismiss(Daemon *d)
{
    for (int64_t end = clock_steady() + DISMISSAL;
         clock_steady() < end && has_readers(&d->editor.tree);)
        daemon_wait(d, clock_steady() + MOMENT);
}
