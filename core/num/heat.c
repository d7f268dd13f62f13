#include "core/num/heat.h"

#include "core/num/number.h"

#include <math.h>
#include <stdlib.h>

enum { BATCH = 1024, SAMPLES = 4096, MOST_WATCHED_COLUMNS = 1 << 22 };
enum { MOST_RINGS = 16, RING_INSIDE = 9, RING_OUTSIDE = 11, LEAST_RINGED_SIDE = 256 };
/* A typical cell is pale, so that one that is so many times larger stands out. */
static const double TYPICAL_SHADE = 0.3, OUTLIER = 4;

typedef struct {
    HeatGrid grid;
    double *worst;      /* by cell: the element of the largest magnitude, or NaN */
    bool *column_lives; /* by column: it has a nonzero element; NULL for too many columns */
    bool row_lives;     /* the row in hand has a nonzero element */
    bool *dead;         /* by row of cells, and then by column of cells: it has a line of zeros */
    uint64_t row, column;
} Heat;

/* The cell that an index falls into, when `size` indexes are spread over so many cells. */
static size_t cell_of(uint64_t index, uint64_t size, size_t cells)
{
    return index * cells / size;
}

/* The elements lie in one row. */
static void add_run(Heat *h, const double *x, size_t n)
{
    const HeatGrid *g = &h->grid;
    double *worst = h->worst + cell_of(h->row, g->rows, g->height) * g->width;
    for (size_t i = 0, cell = cell_of(h->column, g->columns, g->width); i < n; cell++) {
        uint64_t past = ((cell + 1) * g->columns + g->width - 1) / g->width;
        double w = worst[cell];
        for (size_t end = MIN(n, past - h->column); i < end; i++)
            w = fabs(x[i]) > fabs(w) || isnan(x[i]) ? x[i] : w;
        worst[cell] = w;
    }
    for (size_t i = 0; i < n && !h->row_lives; i++)
        h->row_lives = x[i] != 0;
    for (size_t i = 0; h->column_lives && i < n; i++)
        h->column_lives[h->column + i] |= x[i] != 0;
    if ((h->column += n) < g->columns)
        return;
    h->dead[cell_of(h->row++, g->rows, g->height)] |= !h->row_lives;
    h->column = h->row_lives = false;
}

static int add_chunk(void *heat, void *bytes, size_t len, uint64_t at, Err *err)
{
    Heat *h = heat;
    double x[2 * BATCH];
    size_t width = dtype_width(h->grid.dtype);
    for (size_t done = 0, n; done < len / width; done += n) {
        n = MIN(MIN(len / width - done, (size_t)BATCH), h->grid.columns - h->column);
        number_decode_sizes(h->grid.dtype, (char *)bytes + done * width, x, n);
        add_run(h, x, n);
    }
    return 0;
}

static int by_size(const void *a, const void *b)
{
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

/* The median of the magnitudes that are finite and not zero, from a sample, and the largest. */
static void measure(const double *worst, size_t n, double *typical, double *largest)
{
    double sample[SAMPLES];
    size_t taken = 0, step = (n / SAMPLES + 1) | 1;
    *largest = 0;
    for (size_t i = 0; i < n; i++) {
        if (!isfinite(worst[i]) || worst[i] == 0)
            continue;
        *largest = MAX(*largest, fabs(worst[i]));
        if (i % step == 0)
            sample[taken++] = fabs(worst[i]);
    }
    qsort(sample, taken, sizeof *sample, by_size);
    *typical = MIN(taken ? sample[taken / 2] : *largest, *largest * TYPICAL_SHADE);
}

static uint8_t shade_of(double value, double typical, double largest)
{
    double size = fabs(value);
    if (!isfinite(value) || value == 0)
        return value == 0 ? HEAT_ZERO : HEAT_NOT_FINITE;
    double depth = size <= typical ? TYPICAL_SHADE * (size / typical)
                                   : TYPICAL_SHADE + (1 - TYPICAL_SHADE) *
                                                         ((size - typical) / (largest - typical));
    int level = MAX((int)lround(depth * HEAT_LEVELS), 1);
    return (uint8_t)(HEAT_ZERO + (value < 0 ? -level : level));
}

/* Lines of zeros are news only while they are few. Many of them would hide all else. */
static void forget_if_common(bool *dead, size_t n)
{
    size_t count = 0;
    for (size_t i = 0; i < n; i++)
        count += dead[i];
    if (count > n / 8)
        memset(dead, 0, n);
}

static bool stands_out(double value, double typical, bool finite)
{
    return finite ? isfinite(value) && fabs(value) > OUTLIER * typical : !isfinite(value);
}

/* A ring never covers a cell that stands out. */
static void draw_ring(const Heat *h, size_t centre, double typical, uint8_t *shades)
{
    long height = (long)h->grid.height, width = (long)h->grid.width, row = (long)centre / width,
         column = (long)centre % width;
    for (long y = MAX(row - RING_OUTSIDE, 0L); y < MIN(row + RING_OUTSIDE, height); y++) {
        for (long x = MAX(column - RING_OUTSIDE, 0L); x < MIN(column + RING_OUTSIDE, width); x++) {
            double distance = hypot((double)(y - row), (double)(x - column));
            if (distance >= RING_INSIDE && distance < RING_OUTSIDE &&
                fabs(h->worst[y * width + x]) <= OUTLIER * typical)
                shades[y * width + x] = HEAT_RING;
        }
    }
}

/* The eye does not find one pixel in a million. */
static void ring_if_few(const Heat *h, double typical, bool finite, uint8_t *shades)
{
    size_t cells = h->grid.height * h->grid.width, count = 0;
    for (size_t i = 0; i < cells; i++)
        count += stands_out(h->worst[i], typical, finite);
    for (size_t i = 0; count && count <= MOST_RINGS && i < cells; i++)
        if (stands_out(h->worst[i], typical, finite))
            draw_ring(h, i, typical, shades);
}

static void shade_all(Heat *h, uint8_t *shades)
{
    const HeatGrid *g = &h->grid;
    bool *dead_columns = h->dead + g->height;
    double typical, largest;
    for (uint64_t i = 0; h->column_lives && i < g->columns; i++)
        dead_columns[cell_of(i, g->columns, g->width)] |= !h->column_lives[i];
    forget_if_common(h->dead, g->height);
    forget_if_common(dead_columns, g->width);
    measure(h->worst, g->height * g->width, &typical, &largest);
    for (size_t y = 0, i = 0; y < g->height; y++) {
        for (size_t x = 0; x < g->width; x++, i++) {
            bool blank = (h->dead[y] || dead_columns[x]) && fabs(h->worst[i]) <= OUTLIER * typical;
            shades[i] = blank ? HEAT_ZERO : shade_of(h->worst[i], typical, largest);
        }
    }
    for (int finite = 0; finite < 2 && MIN(g->height, g->width) > LEAST_RINGED_SIDE; finite++)
        ring_if_few(h, typical, finite, shades);
}

int heat_compute(Blob *values, HeatGrid grid, uint8_t *shades, Err *err)
{
    Heat h = {.grid = grid,
              .worst = calloc(grid.height * grid.width, sizeof(double)),
              .column_lives = grid.columns <= MOST_WATCHED_COLUMNS ? calloc(grid.columns, 1) : NULL,
              .dead = calloc(grid.height + grid.width, 1)};
    int rc =
        h.worst && h.dead ? blob_scan(blob_whole(values), add_chunk, &h, err) : FAIL_MEMORY(err);
    if (rc == 0 && h.worst && h.dead)
        shade_all(&h, shades);
    free(h.worst);
    free(h.column_lives);
    free(h.dead);
    return rc;
}
