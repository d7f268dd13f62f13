#include "core/remote/ahead.h"

#include <stdlib.h>

enum {
    SHORTEST_REQUEST = 1 << 16,
    SEGMENT = 4 << 20,           /* the longest of the requests that are made in parallel */
    MOST_BYTES_AHEAD = 24 << 20, /* for all readers together; well within the cache */
    MOST_RANGES_AHEAD = 64,      /* of those that are announced */
    LONGEST_SKIP = 1 << 18,      /* a read that skips no more than this goes on with its run */
    OVERTAKING = 1 << 19,        /* the kernel's reads come out of order by less than this */
    TRAILER = 1 << 12, /* after an extent, where a format may have a few more small things */
    SWEEP_EXTENTS = 3, /* a run that has been in this many extents is a sweep */
};

void ahead_forget(Ahead *ahead)
{
    free(ahead->announced);
    free(ahead->by_place);
    ahead->announced = NULL;
    ahead->by_place = NULL;
    ahead->n = ahead->cap = ahead->announcements = ahead->announced_bytes = 0;
}

/* Without memory an announcement is lost, which only costs time. */
void ahead_announce(Ahead *ahead, RemoteFile *file, Range range)
{
    if (ahead->by_place)
        ahead_forget(ahead);
    Announced *last = file->announced < ahead->n ? &ahead->announced[file->announced] : NULL;
    uint64_t after = ahead->announced_bytes;
    ahead->announced_bytes += range.end - range.start;
    ahead->announcements++;
    /* Small ranges of many files may take turns. They still merge, as far as the cache holds. */
    if (last && last->file == file &&
        (file->announced + 1 == ahead->n ||
         ahead->announced_bytes - last->after <= MOST_BYTES_AHEAD / 2) &&
        range.start >= last->range.start && range.start <= last->range.end + SHORTEST_REQUEST) {
        last->range.end = MAX(last->range.end, range.end);
        return;
    }
    if (!ahead->announced || ahead->n == ahead->cap) {
        Announced *more = reallocarray(ahead->announced, 2 * ahead->cap + 16, sizeof *more);
        if (!more)
            return;
        ahead->announced = more;
        ahead->cap = 2 * ahead->cap + 16;
    }
    ahead->announced[file->announced = ahead->n++] = (Announced){file, range, after};
}

static int compare_places(const Announced *a, const RemoteFile *file, uint64_t off)
{
    if (a->file != file)
        return (uintptr_t)a->file < (uintptr_t)file ? -1 : 1;
    return (a->range.start > off) - (a->range.start < off);
}

static int by_place(const void *a, const void *b)
{
    const Announced *other = *(Announced *const *)b;
    return compare_places(*(Announced *const *)a, other->file, other->range.start);
}

static void sort_announced(Ahead *ahead)
{
    if (ahead->by_place || !ahead->n || !(ahead->by_place = calloc(ahead->n, sizeof(Announced *))))
        return;
    for (size_t i = 0; i < ahead->n; i++)
        ahead->by_place[i] = &ahead->announced[i];
    qsort(ahead->by_place, ahead->n, sizeof(Announced *), by_place);
}

static const Announced *announced_at(const Ahead *ahead, const RemoteFile *file, uint64_t off)
{
    size_t low = 0, high = ahead->by_place ? ahead->n : 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_places(ahead->by_place[middle], file, off) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    const Announced *found = low ? ahead->by_place[low - 1] : NULL;
    return found && found->file == file && off < found->range.end ? found : NULL;
}

static bool has(Range range, uint64_t off)
{
    return off >= range.start && off < range.end;
}

/* The run whose extent has the byte, or one that has come near it, or else a new one. */
static Run *run_at(Ahead *ahead, RemoteFile *file, uint64_t off)
{
    Run *inside = NULL, *near = NULL, *oldest = ahead->runs;
    for (Run *run = ahead->runs; run < ahead->runs + MOST_RUNS; run++) {
        if (run->file == file && has(run->extent, off) && (!inside || run->used > inside->used))
            inside = run;
        if (run->file == file && off >= run->start && off + OVERTAKING >= run->pos &&
            off <= run->pos + LONGEST_SKIP && (!near || run->used > near->used))
            near = run;
        oldest = run->used < oldest->used ? run : oldest;
    }
    Run *run = inside ? inside : near ? near : oldest;
    if (!inside && !near)
        *run = (Run){.file = file, .start = off, .pos = off};
    /* If a sweep waits this long for its turn, what is fetched for it leaves the cache unread. */
    else if (ahead->bytes_read - run->used > MOST_BYTES_AHEAD / 4)
        run->extents = MIN(run->extents, 1U);
    run->used = ++ahead->bytes_read;
    return run;
}

void ahead_note_extent(Ahead *ahead, RemoteFile *file, Range extent)
{
    Run *run = run_at(ahead, file, extent.start);
    if (has(run->extent, extent.start)) {
        run->extent.end = extent.end;
        return;
    }
    run->extents = extent.start >= run->extent.end ? run->extents + 1 : 1;
    run->extent = extent;
}

static void fetch_guesses(Ahead *ahead, RemoteFile *file, uint64_t landed)
{
    uint64_t places[MOST_GUESSES], size = file->version.size;
    if (ahead->hops_file != file)
        ahead->hops = (Hops){0};
    ahead->hops_file = file;
    hops_note(&ahead->hops, landed);
    for (size_t i = 0, n = hops_guess(&ahead->hops, places); i < n && places[i] < size; i++) {
        uint64_t start = places[i] - MIN(places[i], TRAILER);
        Range all = {start, MIN(start + SHORTEST_REQUEST, size)},
              gap = fetcher_gap(ahead->fetcher, file, (Range){places[i], all.end});
        if (gap.start == places[i])
            fetcher_start(ahead->fetcher, file, all, all.end, false);
    }
}

Run ahead_note_read(Ahead *ahead, RemoteFile *file, Range read)
{
    Run *run = run_at(ahead, file, read.start);
    sort_announced(ahead);
    if (run->pos == run->start && !run->extents && !announced_at(ahead, file, read.start))
        fetch_guesses(ahead, file, read.start);
    run->pos = read.end + OVERTAKING < run->pos ? read.end : MAX(run->pos, read.end);
    run->used = ahead->bytes_read += read.end - read.start;
    return *run;
}

/* Several threads, or the pieces of a gathered tensor, share the room. A reader is a run that has
 * not come to its end, and was used recently. */
static uint64_t reach_of_each(const Ahead *ahead)
{
    uint64_t readers = 0;
    for (const Run *run = ahead->runs; run < ahead->runs + MOST_RUNS; run++)
        readers += (run->pos + LONGEST_SKIP < run->extent.end ||
                    (run->extents >= SWEEP_EXTENTS && !ahead->n)) &&
                   ahead->bytes_read - run->used < MOST_BYTES_AHEAD / 2;
    return MOST_BYTES_AHEAD / MAX(readers, 1UL);
}

/* A sweep earns its reach: it is fetched no further ahead than it has come. */
static uint64_t reach_of_sweep(const Ahead *ahead, const Run *run)
{
    return MIN(MAX(run->pos - MIN(run->start, run->pos), SHORTEST_REQUEST), reach_of_each(ahead));
}

/* One announced range, like any one extent, gets one request. */
static const Announced *planned_at(const Ahead *ahead, const RemoteFile *file, uint64_t off)
{
    return ahead->announcements > 1 ? announced_at(ahead, file, off) : NULL;
}

/* Sets `is_eager` if all of the range is to be fetched, however little of it is read. */
static Range choose(const Ahead *ahead, const Run *run, Range read, bool *is_eager)
{
    const Announced *announced = announced_at(ahead, run->file, read.start);
    uint64_t at = read.start, size = run->file->version.size;
    *is_eager = planned_at(ahead, run->file, at) || (!announced && run->extents >= SWEEP_EXTENTS);
    if (*is_eager && announced) {
        uint64_t start = at - announced->range.start < OVERTAKING ? announced->range.start : at;
        return (Range){start, MIN(at + MIN(reach_of_each(ahead), SEGMENT), announced->range.end)};
    }
    if (*is_eager)
        return (Range){at, at + MIN(reach_of_sweep(ahead, run), SEGMENT)};
    Range extent = announced ? announced->range : run->extent;
    if (has(extent, at))
        return (Range){at - extent.start < OVERTAKING ? extent.start : at, extent.end + TRAILER};
    /* What a format has at the end of a file, it reads from the back. */
    if (size - at <= HEAD_SIZE)
        return (Range){size - MIN(size, HEAD_SIZE), size};
    uint64_t length = at == 0 ? HEAD_SIZE : MIN(at - MIN(run->start, at), SEGMENT);
    return (Range){at, MAX(read.end + TRAILER, at + length)};
}

Transfer *ahead_fetch_missing(Ahead *ahead, const Run *run, Range read)
{
    bool is_eager;
    Range all = choose(ahead, run, read, &is_eager), gap = {all.start, all.start};
    all.end = MIN(MAX(all.end, read.start + SHORTEST_REQUEST), run->file->version.size);
    while (gap.end <= read.start)
        gap = fetcher_gap(ahead->fetcher, run->file, (Range){gap.end, all.end});
    /* A transfer that is still far from the byte is not waited for. */
    if (gap.start > read.start)
        gap = (Range){read.start, all.end};
    return fetcher_start(ahead->fetcher, run->file, gap, is_eager ? gap.end : read.start, true);
}

/* Fetches the segments of a range that start within `reach` of its own start. Returns false if a
 * transfer cannot be started. */
static bool fetch_segments(Ahead *ahead, RemoteFile *file, Range range, uint64_t reach,
                           uint64_t segment)
{
    for (Range gap = {range.start, range.start}; file->state == FILE_PRESENT;) {
        uint64_t end = MIN(range.end, range.start + reach + segment);
        gap = fetcher_gap(ahead->fetcher, file, (Range){gap.end, end});
        if (gap.start >= MIN(end, range.start + reach))
            break;
        gap.end = MIN(gap.end, gap.start + segment);
        if (!fetcher_start(ahead->fetcher, file, gap, gap.end, false))
            return false;
    }
    return true;
}

void ahead_fetch_next(Ahead *ahead, const Run *run, uint64_t off)
{
    const Announced *first = planned_at(ahead, run->file, off);
    if (!first && run->extents >= SWEEP_EXTENTS && !announced_at(ahead, run->file, off)) {
        uint64_t reach = reach_of_sweep(ahead, run);
        fetch_segments(ahead, run->file, (Range){off, run->file->version.size}, reach,
                       MIN(reach, SEGMENT));
    }
    uint64_t reach = first ? reach_of_each(ahead) : 0, segment = MIN(reach, SEGMENT);
    for (const Announced *each = first;
         reach && each < ahead->announced + ahead->n && each - first < MOST_RANGES_AHEAD; each++) {
        Range range = {each == first ? off : each->range.start, each->range.end};
        if (!fetch_segments(ahead, each->file, range, reach, segment))
            break;
        reach -= MIN(reach, range.end - range.start);
    }
}
