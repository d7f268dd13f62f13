#include "core/num/stats.h"

#include "core/base/vector.h"
#include "core/base/workers.h"
#include "core/num/number.h"
#include "core/num/packed.h"

#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

enum { BATCH = 1024 };

/* Sums that outgrow a double, or fall below one, still fit a long double. */
typedef struct {
    Span values;
    DType dtype;
    XXH3_state_t *hash;
    Stats *stats;
    long double count, mean, deviations, squares;
} Totals;

typedef struct {
    double min, max, sum, zeros;
} Survey;

VECTORIZED static Survey survey(const double *x, size_t n)
{
    double min[LANES], max[LANES], sum[LANES] = {0}, zeros[LANES] = {0};
    for (size_t k = 0; k < LANES; k++)
        min[k] = max[k] = x[0];
    size_t whole = n - n % LANES;
    for (size_t i = 0; i < whole; i += LANES) {
#pragma GCC unroll 1
        for (size_t k = 0; k < LANES; k++) {
            min[k] = x[i + k] < min[k] ? x[i + k] : min[k];
            max[k] = x[i + k] > max[k] ? x[i + k] : max[k];
            sum[k] += x[i + k];
            zeros[k] += x[i + k] == 0 ? 1.0 : 0.0;
        }
    }
    Survey s = {x[0], x[0], lanes_sum(sum), lanes_sum(zeros)};
    for (size_t k = 0; k < LANES; k++)
        s = (Survey){MIN(s.min, min[k]), MAX(s.max, max[k]), s.sum, s.zeros};
    for (size_t i = whole; i < n; i++)
        s = (Survey){MIN(s.min, x[i]), MAX(s.max, x[i]), s.sum + x[i], s.zeros + (x[i] == 0)};
    return s;
}

/* The sum of squared distances from `center`. */
VECTORIZED static double spread(const double *x, size_t n, double center)
{
    double sum[LANES] = {0};
    size_t whole = n - n % LANES;
    for (size_t i = 0; i < whole; i += LANES)
        for (size_t k = 0; k < LANES; k++)
            sum[k] += (x[i + k] - center) * (x[i + k] - center);
    for (size_t i = whole; i < n; i++)
        sum[0] += (x[i] - center) * (x[i] - center);
    return lanes_sum(sum);
}

/* What a batch of elements adds. */
typedef struct {
    size_t finite, nan, inf;
    Survey survey;
    long double mean, deviations;
} Batch;

/* Counts what is not finite and takes it out. */
static void keep_finite(double *x, size_t n, Batch *batch)
{
    batch->finite = 0;
    for (size_t i = 0; i < n; i++) {
        batch->nan += isnan(x[i]) != 0;
        batch->inf += isinf(x[i]) != 0;
        if (isfinite(x[i]))
            x[batch->finite++] = x[i];
    }
}

static Batch measure_batch(double *x, size_t n)
{
    Batch b = {.finite = n, .survey = survey(x, n)};
    if (!isfinite(b.survey.sum)) {
        keep_finite(x, n, &b);
        if (!(n = b.finite))
            return b;
        b.survey = survey(x, n);
    }
    /* Extreme values are scaled by a power of two, so that their squares neither overflow nor
     * vanish. */
    double largest = MAX(fabs(b.survey.min), fabs(b.survey.max));
    int exponent = largest > 1e100 || (largest < 1e-100 && largest > 0) ? ilogb(largest) : 0;
    for (size_t i = 0; exponent && i < n; i++)
        x[i] = ldexp(x[i], -exponent);
    double center = (exponent ? survey(x, n).sum : b.survey.sum) / (double)n;
    long double scale = exponent ? ldexpl(1, exponent) : 1;
    b.mean = center * scale;
    b.deviations = spread(x, n, center) * scale * scale;
    return b;
}

static void add_batch(Totals *t, const Batch *b)
{
    size_t n = b->finite;
    t->stats->nan += b->nan;
    t->stats->inf += b->inf;
    if (n == 0)
        return;
    t->stats->min = t->count ? MIN(t->stats->min, b->survey.min) : b->survey.min;
    t->stats->max = t->count ? MAX(t->stats->max, b->survey.max) : b->survey.max;
    t->stats->zeros += (uint64_t)b->survey.zeros;
    long double shift = b->mean - t->mean, count = t->count + n;
    t->deviations += b->deviations + shift * shift * t->count * n / count;
    t->squares += b->deviations + b->mean * b->mean * n;
    t->mean += shift * n / count;
    t->count = count;
}

typedef struct {
    size_t len, n;
    Batch batches[CHUNK / BATCH];
    char bytes[];
} Chunk;

static int measure_chunk(void *totals, size_t step, void *room, Err *err)
{
    const Totals *t = totals;
    Span span = span_chunk(t->values, step);
    Chunk *c = room;
    size_t width = dtype_width(t->dtype),
           count = dtypes[t->dtype].class == CLASS_PACKED ? 0 : span.len / width;
    double x[2 * BATCH];
    TRY(blob_read(span.blob, c->bytes, c->len = span.len, span.off, err));
    for (c->n = 0; c->n * BATCH < count; c->n++) {
        size_t n = MIN(count - c->n * BATCH, (size_t)BATCH);
        number_decode_sizes(t->dtype, c->bytes + c->n * BATCH * width, x, n);
        c->batches[c->n] = measure_batch(x, n);
    }
    return 0;
}

static int add_chunk(void *totals, size_t step, void *room, Err *err)
{
    const Chunk *c = room;
    XXH3_64bits_update(((Totals *)totals)->hash, c->bytes, c->len);
    for (size_t i = 0; i < c->n; i++)
        add_batch(totals, &c->batches[i]);
    return 0;
}

int stats_compute(Blob *bytes, const Layout *layout, Stats *out, Err *err)
{
    Layout shown = *layout;
    Unpacked room;
    Blob *values = unpack(&room, bytes, &shown);
    DType dtype = shown.dtype;
    Totals t = {
        .values = blob_whole(values), .dtype = dtype, .hash = XXH3_createState(), .stats = out};
    *out = (Stats){.min = NAN, .max = NAN};
    if (!t.hash)
        return FAIL_MEMORY(err);
    XXH3_64bits_reset(t.hash);
    int rc = workers_relay(&(Relay){span_chunks(t.values),
                                    sizeof(Chunk) + MIN(values->size, (uint64_t)CHUNK),
                                    measure_chunk, add_chunk, &t},
                           err);
    out->mean = t.count ? (double)t.mean : NAN;
    out->std = t.count ? (double)sqrtl(t.deviations / t.count) : NAN;
    out->l2 = dtypes[dtype].class == CLASS_PACKED ? NAN : (double)sqrtl(t.squares);
    out->xxh3 = XXH3_64bits_digest(t.hash);
    XXH3_freeState(t.hash);
    return rc < 0 || values == bytes ? rc : blob_xxh3(blob_whole(bytes), &out->xxh3, err);
}

double stats_edge(const Stats *stats, size_t bin, size_t bins)
{
    return bin == bins ? stats->max
                       : (double)(stats->min + ((long double)stats->max - stats->min) * bin / bins);
}

typedef struct {
    DType dtype;
    double half_min, scale; /* halves, so that no range overflows */
    uint64_t *counts;
    size_t bins;
} Histogram;

static int count_chunk(void *histogram, void *bytes, size_t len, uint64_t at, Err *err)
{
    const Histogram *h = histogram;
    size_t width = dtype_width(h->dtype);
    double x[2 * BATCH];
    for (size_t done = 0; done < len / width; done += BATCH) {
        size_t n = MIN(len / width - done, (size_t)BATCH);
        number_decode_sizes(h->dtype, (char *)bytes + done * width, x, n);
        for (size_t i = 0; i < n; i++) {
            double place = (x[i] / 2 - h->half_min) * h->scale;
            h->counts[place >= (double)h->bins ? h->bins - 1
                      : place > 0              ? (size_t)place
                                               : 0] += isfinite(x[i]) != 0;
        }
    }
    return 0;
}

int stats_histogram(Blob *bytes, DType dtype, const Stats *stats, uint64_t *counts, size_t bins,
                    Err *err)
{
    Histogram h = {dtype, stats->min / 2, (double)bins / (stats->max / 2 - stats->min / 2), counts,
                   bins};
    memset(counts, 0, bins * sizeof *counts);
    return blob_scan(blob_whole(bytes), count_chunk, &h, err);
}

void stats_print(Buf *out, const Stats *s)
{
    static const char *const keys[] = {"min", "max", "mean", "std", "l2"};
    const double reals[] = {s->min, s->max, s->mean, s->std, s->l2};
    char text[NUMBER_TEXT];
    for (size_t i = 0; i < COUNT(keys); i++) {
        real_print(text, DT_FLOAT64, reals[i]);
        buf_printf(out, "%s=%s\n", keys[i], text);
    }
    buf_printf(out, "zeros=%" PRIu64 "\nnan=%" PRIu64 "\ninf=%" PRIu64 "\nxxh3=%016" PRIx64 "\n",
               s->zeros, s->nan, s->inf, s->xxh3);
}
