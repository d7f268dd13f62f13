#include "core/base/workers.h"

#include "core/base/str.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_WORKERS = 8, MOST_AHEAD = 2 * MOST_WORKERS, WORTH_A_THREAD = 4 };

/* The threads that were started here and are at work, less the callers who wait for them. */
static atomic_int helping;
static atomic_bool relays_stopped;

static int most_helpers(void)
{
    cpu_set_t usable;
    int processors = sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : 1;
    return MIN(processors, MOST_WORKERS) - 1;
}

typedef struct {
    void (*work)(void *);
    void *argument;
    int most, started;
    pthread_t threads[MOST_WORKERS];
} Crew;

static void *help(void *crew)
{
    ((Crew *)crew)->work(((Crew *)crew)->argument);
    helping--;
    return NULL;
}

/* Starts one more thread, if a processor is idle. */
static bool recruit(Crew *crew)
{
    if (crew->started == crew->most || helping >= crew->most)
        return false;
    helping++;
    bool started = pthread_create(&crew->threads[crew->started], NULL, help, crew) == 0;
    helping -= !started;
    crew->started += started;
    return started;
}

static void dismiss(Crew *crew)
{
    bool waits = crew->started;
    helping -= waits;
    while (crew->started)
        pthread_join(crew->threads[--crew->started], NULL);
    helping += waits;
}

typedef struct {
    size_t count;
    int (*job)(void *, size_t, Err *);
    void *context;
    atomic_size_t next;
    atomic_int rc;
    Err *err;
} Pool;

static void run_jobs(void *argument)
{
    Pool *pool = argument;
    for (size_t index; !pool->rc && (index = pool->next++) < pool->count;) {
        Err err;
        int rc = pool->job(pool->context, index, &err), none = 0;
        if (rc < 0 && atomic_compare_exchange_strong(&pool->rc, &none, rc))
            *pool->err = err;
    }
}

int workers_run(size_t count, int (*job)(void *, size_t, Err *), void *context, Err *err)
{
    Pool pool = {.count = count, .job = job, .context = context, .err = err};
    Crew crew = {.work = run_jobs, .argument = &pool, .most = most_helpers()};
    while ((size_t)crew.started + 1 < count && recruit(&crew))
        continue;
    run_jobs(&pool);
    dismiss(&crew);
    return pool.rc;
}

typedef struct {
    void *room;
    bool is_prepared;
    int rc;
    Err err;
} Step;

typedef struct {
    const Relay *relay;
    pthread_mutex_t lock; /* guards the rest, but for the step that a thread has in hand */
    pthread_cond_t moved;
    size_t begun, taken;     /* counts of steps */
    Step ahead[MOST_AHEAD];  /* the steps that are begun and not taken, by number */
    void *spare[MOST_AHEAD]; /* rooms that no step is using */
    size_t spares, reach;
    int rc;
    Err *err;
} Race;

static void prepare_step(Race *race)
{
    const Relay *relay = race->relay;
    size_t number = race->begun++;
    Step *step = &race->ahead[number % MOST_AHEAD];
    step->room = race->spares ? race->spare[--race->spares] : malloc(relay->room + 1);
    pthread_mutex_unlock(&race->lock);
    step->rc = step->room ? relay->prepare(relay->context, number, step->room, &step->err)
                          : FAIL_MEMORY(&step->err);
    pthread_mutex_lock(&race->lock);
    step->is_prepared = true;
}

static void take_step(Race *race, Step *step)
{
    const Relay *relay = race->relay;
    bool is_wanted = !race->rc && !step->rc && relay->take;
    size_t number = race->taken;
    step->is_prepared = false;
    pthread_mutex_unlock(&race->lock);
    if (is_wanted)
        step->rc = relay->take(relay->context, number, step->room, &step->err);
    pthread_mutex_lock(&race->lock);
    if (!race->rc && (race->rc = step->rc) < 0)
        *race->err = step->err;
    race->spare[race->spares++] = step->room;
    race->taken++;
    pthread_cond_broadcast(&race->moved);
}

/* Does whatever is next. Returns how many steps are yet to begin, or -1 if it has nothing to do. */
static ssize_t advance(Race *race)
{
    pthread_mutex_lock(&race->lock);
    Step *due = &race->ahead[race->taken % MOST_AHEAD];
    ssize_t left = race->rc ? 0 : (ssize_t)(race->relay->steps - race->begun);
    if (due->is_prepared)
        take_step(race, due);
    else if (!left)
        left = -1;
    else if (race->begun - race->taken < race->reach)
        prepare_step(race);
    else
        pthread_cond_wait(&race->moved, &race->lock);
    pthread_mutex_unlock(&race->lock);
    return left;
}

static void run_steps(void *race)
{
    while (advance(race) >= 0)
        continue;
}

int workers_relay(const Relay *relay, Err *err)
{
    Race race = {.relay = relay,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .moved = PTHREAD_COND_INITIALIZER,
                 .err = err};
    Crew crew = {.work = run_steps, .argument = &race};
    crew.most = relay->steps > WORTH_A_THREAD && !relays_stopped ? most_helpers() : 0;
    race.reach = 2 * ((size_t)crew.most + 1);
    for (ssize_t left; (left = advance(&race)) >= 0;)
        if (left >= WORTH_A_THREAD)
            recruit(&crew);
    dismiss(&crew);
    while (race.spares)
        free(race.spare[--race.spares]);
    return race.rc;
}

void workers_stop_relaying(void)
{
    relays_stopped = true;
}

sigset_t signals_block(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

void signals_restore(const sigset_t *before)
{
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

bool thread_start_quiet(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t before = signals_block();
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    signals_restore(&before);
    return started;
}
