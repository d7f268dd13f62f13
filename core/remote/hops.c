#include "core/remote/hops.h"

/* The headers of two layers differ by a few bytes, as their names do. */
enum { SLACK = 256 };

void hops_note(Hops *hops, uint64_t off)
{
    hops->n = off > hops->landed ? MIN(hops->n + 1, (size_t)HOPS_KEPT) : 0;
    memmove(hops->lengths + 1, hops->lengths, (HOPS_KEPT - 1) * sizeof *hops->lengths);
    hops->lengths[0] = off - hops->landed;
    hops->landed = off;
}

/* Counts the newest hops that are each as long as the hop `period` before them. */
static size_t count_repeats(const Hops *hops, size_t period)
{
    const uint64_t *now = hops->lengths, *then = now + period;
    size_t i = 0;
    while (i + period < hops->n && MAX(now[i], then[i]) - MIN(now[i], then[i]) <= SLACK)
        i++;
    return i;
}

size_t hops_guess(const Hops *hops, uint64_t places[MOST_GUESSES])
{
    size_t period = 0, repeats = 0;
    for (size_t each = 1; each + repeats < hops->n; each++) {
        size_t count = count_repeats(hops, each);
        period = count > repeats ? each : period;
        repeats = MAX(repeats, count);
    }
    size_t n = MIN(repeats, (size_t)MOST_GUESSES);
    for (size_t i = 0; i < n; i++)
        places[i] = (i ? places[i - 1] : hops->landed) + hops->lengths[period - 1 - i % period];
    return n;
}
