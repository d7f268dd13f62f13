/* The progress bar, and stopping cleanly when interrupted. */
#include "core/base/clock.h"
#include "core/remote/watch.h"
#include "fs/cmd/cmd.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { WIDTH = 30, FIRST_AFTER = 1000, EVERY = 100 };

static atomic_int interrupted;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards `bar` */
static struct {
    const char *label; /* NULL if there is no terminal to show it on */
    uint64_t total, done;
    int64_t next;
    bool shown;
} bar;

static void on_signal(int number)
{
    interrupted = number;
}

static int check_interrupt(int64_t silence, Err *err)
{
    return interrupted ? FAIL(err, EINTR, "interrupted") : 0;
}

void progress_begin(const char *label, uint64_t total)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction before;
    for (size_t i = 0; i < COUNT(signals); i++)
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    watch_set(check_interrupt);
    bar.label = isatty(STDERR_FILENO) ? label : NULL;
    bar.total = MAX(total, 1U);
    bar.done = 0;
    bar.next = bar.next ? bar.next : clock_steady() + FIRST_AFTER;
}

int progress_meter(uint64_t bytes, Err *err)
{
    TRY(check_interrupt(0, err));
    if (!bar.label)
        return 0;
    pthread_mutex_lock(&lock);
    bar.done = MIN(bar.done + bytes, bar.total);
    if (clock_steady() >= bar.next) {
        int percent = (int)(100.0 * (double)bar.done / (double)bar.total);
        fprintf(stderr, "\r\033[K%s [%-*.*s] %3d%%", bar.label, WIDTH, percent * WIDTH / 100,
                "##############################", percent);
        bar.shown = true;
        bar.next = clock_steady() + EVERY;
    }
    pthread_mutex_unlock(&lock);
    return 0;
}

void progress_clear(void)
{
    if (bar.shown)
        fputs("\r\033[K", stderr);
    bar.shown = false;
}

int progress_signal(void)
{
    return interrupted;
}
