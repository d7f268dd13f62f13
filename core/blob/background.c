#include "core/blob/background.h"

#include "core/base/workers.h"
#include "core/blob/blob.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { QUEUE = 8 };

/* The range, which may be empty, is fetched, and then the descriptor is closed. */
typedef struct {
    int fd;
    uint64_t off, len;
} Job;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the rest */
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER, finished = PTHREAD_COND_INITIALIZER;
static Job queue[QUEUE];
static uint64_t taken, done;
static bool started;

/* Sending bytes nowhere copies none, and reads them in larger pages than POSIX_FADV_WILLNEED. */
static void fetch(Job job)
{
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere < 0)
        return;
    sendfile(nowhere, job.fd, &(off_t){(off_t)job.off}, job.len);
    close(nowhere);
}

static void *run_jobs(void *unused)
{
    pthread_mutex_lock(&lock);
    for (;;) {
        while (done == taken)
            pthread_cond_wait(&posted, &lock);
        Job job = queue[done % QUEUE];
        pthread_mutex_unlock(&lock);
        if (job.len)
            fetch(job);
        close(job.fd);
        pthread_mutex_lock(&lock);
        done++;
        pthread_cond_broadcast(&finished);
    }
    return NULL;
}

static void before_fork(void)
{
    background_wait();
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

/* The thread is not copied, and may have left its mark on what it waited for. */
static void in_child(void)
{
    started = false;
    pthread_cond_init(&posted, NULL);
    pthread_mutex_unlock(&lock);
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

/* Takes over the descriptor. */
static void post(Job job)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_t thread;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&lock);
    if (!started && (started = thread_start_quiet(&thread, run_jobs, NULL)))
        pthread_detach(thread);
    bool room = started && taken - done < QUEUE;
    if (room)
        queue[taken++ % QUEUE] = job;
    pthread_mutex_unlock(&lock);
    if (room)
        pthread_cond_signal(&posted);
    else
        close(job.fd);
}

void background_fetch(int fd, uint64_t off, uint64_t len)
{
    int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (own >= 0)
        post((Job){own, off, len});
}

void background_close(int fd)
{
    struct stat st;
    if (fd >= 0 && fstat(fd, &st) == 0 && st.st_nlink == 0 && st.st_size >= CHUNK)
        post((Job){.fd = fd});
    else if (fd >= 0)
        close(fd);
}

void background_wait(void)
{
    pthread_mutex_lock(&lock);
    for (uint64_t last = taken; done < last;)
        pthread_cond_wait(&finished, &lock);
    pthread_mutex_unlock(&lock);
}
