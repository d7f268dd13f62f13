#include "core/base/nearest.h"

#include <ctype.h>

enum { LONGEST = 128 };

static bool alike(char a, char b)
{
    return tolower((uint8_t)a) == tolower((uint8_t)b);
}

/* Gives up, with more than `most`, as soon as the distance must be that large. */
static size_t distance_within(Str a, Str b, size_t most)
{
    size_t n = MIN(a.n, (size_t)LONGEST), m = MIN(b.n, (size_t)LONGEST);
    uint8_t rows[3][LONGEST + 1] = {{0}};
    if (MAX(n, m) - MIN(n, m) > most)
        return most + 1;
    for (size_t i = 0; i <= n; i++) {
        uint8_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *before = rows[(i + 1) % 3];
        size_t least = SIZE_MAX;
        for (size_t k = 0; k <= m; least = MIN(least, (size_t)row[k]), k++) {
            row[k] =
                (uint8_t)(!i || !k ? i + k
                                   : (size_t)MIN(MIN(above[k], row[k - 1]) + 1,
                                                 above[k - 1] + !alike(a.at[i - 1], b.at[k - 1])));
            if (i > 1 && k > 1 && a.at[i - 1] == b.at[k - 2] && a.at[i - 2] == b.at[k - 1])
                row[k] = (uint8_t)MIN(row[k], before[k - 2] + 1);
        }
        if (least > most + 1)
            return least;
    }
    return rows[n % 3][m];
}

size_t text_distance(Str a, Str b)
{
    return distance_within(a, b, LONGEST);
}

void nearest_offer(Nearest *nearest, Str name)
{
    Str typed = nearest->typed;
    size_t far = typed.n / 3 + 1,
           distance = distance_within(typed, name, nearest->n ? nearest->distance : far);
    if (distance >= far && typed.n > 1 && memmem(name.at, name.n, typed.at, typed.n))
        distance = MIN(far, (size_t)2);
    if (distance > (nearest->n ? nearest->distance : far) || distance >= MAX(typed.n, name.n))
        return;
    if (distance < nearest->distance)
        nearest->n = 0;
    nearest->distance = distance;
    for (size_t i = 0; i < nearest->n; i++)
        if (str_eq(nearest->names[i], name))
            return;
    if (nearest->n < MOST_NEAREST)
        nearest->names[nearest->n++] = arena_str(nearest->arena, name);
}

const char *nearest_hint(const Nearest *nearest)
{
    Buf hint = {.arena = nearest->arena};
    for (size_t i = 0; i < nearest->n; i++)
        buf_printf(&hint, "%s'%.*s'%s",
                   i == 0               ? "; did you mean "
                   : i + 1 < nearest->n ? ", "
                                        : " or ",
                   STR_ARG(nearest->names[i]), i + 1 < nearest->n ? "" : "?");
    return buf_text(&hint);
}
