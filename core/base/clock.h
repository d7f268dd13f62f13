/* Clocks, in milliseconds. */
#ifndef CKPTFS_CLOCK_H
#define CKPTFS_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t milliseconds(struct timespec time)
{
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static inline int64_t clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return milliseconds(now);
}

/* For deadlines: it never jumps. */
static inline int64_t clock_steady(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

#endif
