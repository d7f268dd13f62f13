#include "core/num/compare.h"

#include "core/base/vector.h"
#include "core/base/workers.h"
#include "core/num/number.h"

#include <math.h>

enum { BATCH = 1024, STEP = 1 << 16, STRETCH = 1 << 18 };

/* A pass over all elements, or over a stretch of them. */
typedef struct {
    Operand a, b;
    const Tolerance *tolerance;
    bool stop_early;
    Difference found;
    uint64_t first; /* the first element that differs */
    long double dot, squares_a, squares_b, errors;
} Pass;

bool compare_possible(DType a, DType b)
{
    return a == b || (dtypes[a].class != CLASS_PACKED && dtypes[b].class != CLASS_PACKED);
}

static void note_errors(Pass *p, uint64_t index, double abs, double rel)
{
    if (abs > p->found.abs) {
        p->found.abs = abs;
        p->found.abs_at = index;
    }
    if (rel > p->found.rel) {
        p->found.rel = rel;
        p->found.rel_at = index;
    }
}

static void read_element(DType dtype, const char *at, long double parts[2])
{
    parts[0] = number_exact(dtype_scalar(dtype), at);
    parts[1] = dtypes[dtype].class == CLASS_COMPLEX
                   ? number_exact(dtype_scalar(dtype), at + dtype_width(dtype) / 2)
                   : 0;
}

/* Adds one element of any kind. This is the definition that add_batch() must agree with. */
static void add_element(Pass *p, const char *at_a, const char *at_b, uint64_t index)
{
    long double a[2], b[2];
    read_element(p->a.dtype, at_a, a);
    read_element(p->b.dtype, at_b, b);
    bool finite = isfinite(a[0]) && isfinite(a[1]) && isfinite(b[0]) && isfinite(b[1]);
    bool same = (a[0] == b[0] && a[1] == b[1]) ||
                ((isnan(a[0]) || isnan(a[1])) && (isnan(b[0]) || isnan(b[1])));
    double size = (double)hypotl(b[0], b[1]), abs = same ? 0
                                                    : finite
                                                        ? (double)hypotl(a[0] - b[0], a[1] - b[1])
                                                        : INFINITY;
    note_errors(p, index, abs, same ? 0 : finite ? abs / size : INFINITY);
    p->errors += (long double)abs * abs;
    if (finite) {
        p->dot += a[0] * b[0] + a[1] * b[1];
        p->squares_a += a[0] * a[0] + a[1] * a[1];
        p->squares_b += b[0] * b[0] + b[1] * b[1];
    }
    if (p->tolerance->given)
        same |= finite && abs <= p->tolerance->atol + p->tolerance->rtol * size;
    else if (p->a.dtype == p->b.dtype)
        same = memcmp(at_a, at_b, dtype_width(p->a.dtype)) == 0;
    if (!same && p->found.differing++ == 0)
        p->first = index;
}

typedef struct {
    double dot, squares_a, squares_b, errors, abs, beyond, rel_beaten, zeros;
} Sums;

/* `rel` is the largest relative error so far: telling whether it is beaten needs no division. */
VECTORIZED static Sums sum_batch(const double *a, const double *b, double rtol, double atol,
                                 double rel)
{
    double dot[LANES] = {0}, aa[LANES] = {0}, bb[LANES] = {0}, errors[LANES] = {0},
           abs[LANES] = {0}, beyond[LANES] = {0}, beaten[LANES] = {0}, zeros[LANES] = {0};
    for (size_t i = 0; i < BATCH; i += LANES) {
#pragma GCC unroll 1
        for (size_t k = 0; k < LANES; k++) {
            double x = a[i + k], y = b[i + k], error = fabs(x - y);
            dot[k] += x * y;
            aa[k] += x * x;
            bb[k] += y * y;
            errors[k] += error * error;
            abs[k] = error > abs[k] ? error : abs[k];
            beyond[k] += error > atol + rtol * fabs(y) ? 1.0 : 0.0;
            beaten[k] += error > rel * fabs(y) ? 1.0 : 0.0;
            zeros[k] += fabs(x) + fabs(y) == 0 ? 1.0 : 0.0;
        }
    }
    Sums s = {lanes_sum(dot),    lanes_sum(aa),     lanes_sum(bb),   lanes_sum(errors), 0,
              lanes_sum(beyond), lanes_sum(beaten), lanes_sum(zeros)};
    for (size_t k = 0; k < LANES; k++)
        s.abs = MAX(s.abs, abs[k]);
    return s;
}

/* Adds a whole batch of ordinary real numbers. For any other batch it adds nothing, and returns
 * false. */
static bool add_batch(Pass *p, const char *bytes_a, const char *bytes_b, uint64_t index)
{
    const Tolerance *t = p->tolerance;
    double a[BATCH], b[BATCH];
    if (dtypes[p->a.dtype].class != CLASS_FLOAT || dtypes[p->b.dtype].class != CLASS_FLOAT)
        return false;
    number_decode(p->a.dtype, bytes_a, a, BATCH);
    number_decode(p->b.dtype, bytes_b, b, BATCH);
    double rtol = t->given ? t->rtol : 0, atol = t->given ? t->atol : 0;
    Sums s = sum_batch(a, b, rtol, atol, p->found.rel * (1 - 1e-15));
    bool ordinary = s.squares_a < 1e200 && s.squares_b < 1e200 &&
                    ((s.squares_a > 1e-200 && s.squares_b > 1e-200) || s.zeros == BATCH);
    if (!ordinary)
        return false;
    /* Zeros of two signs are one value in different bits. */
    for (size_t i = 0; s.zeros && !t->given && p->a.dtype == p->b.dtype && i < BATCH; i++)
        if (a[i] == 0 && b[i] == 0 && !signbit(a[i]) != !signbit(b[i]))
            return false;
    for (size_t i = 0; (s.abs > p->found.abs || s.rel_beaten) && i < BATCH; i++)
        note_errors(p, index + i, fabs(a[i] - b[i]),
                    a[i] == b[i] ? 0 : fabs(a[i] - b[i]) / fabs(b[i]));
    for (size_t i = BATCH; s.beyond && !p->found.differing && i--;)
        p->first = fabs(a[i] - b[i]) > atol + rtol * fabs(b[i]) ? index + i : p->first;
    p->found.differing += (uint64_t)s.beyond;
    p->dot += s.dot;
    p->squares_a += s.squares_a;
    p->squares_b += s.squares_b;
    p->errors += s.errors;
    return true;
}

typedef struct {
    const Pass blank;
    Pass whole;
    /* The largest errors of the stretches that are taken, so a later one looks only for more. */
    _Atomic double abs, rel;
} Comparison;

static int compare_stretch(void *comparison, size_t stretch, void *room, Err *err)
{
    const Comparison *c = comparison;
    Pass *p = room;
    char a[STEP], b[STEP];
    *p = c->blank;
    p->found.abs = c->abs;
    p->found.rel = c->rel;
    size_t width_a = dtype_width(p->a.dtype), width_b = dtype_width(p->b.dtype),
           step = STEP / MAX(width_a, width_b);
    uint64_t end = MIN(p->found.count, (stretch + 1) * STRETCH);
    for (uint64_t at = stretch * STRETCH; at < end && !(p->stop_early && p->found.differing);
         at += step) {
        size_t n = MIN(end - at, (uint64_t)step);
        TRY(blob_read(p->a.bytes, a, n * width_a, at * width_a, err));
        TRY(blob_read(p->b.bytes, b, n * width_b, at * width_b, err));
        for (size_t i = 0; i < n; i += BATCH)
            if (n - i < BATCH || !add_batch(p, a + i * width_a, b + i * width_b, at + i))
                for (size_t k = i; k < MIN(n, i + BATCH); k++)
                    add_element(p, a + k * width_a, b + k * width_b, at + k);
    }
    return 0;
}

static int add_stretch(void *comparison, size_t stretch, void *room, Err *err)
{
    Comparison *c = comparison;
    Pass *whole = &c->whole;
    const Pass *p = room;
    note_errors(whole, p->found.abs_at, p->found.abs, 0);
    note_errors(whole, p->found.rel_at, 0, p->found.rel);
    c->abs = whole->found.abs;
    c->rel = whole->found.rel;
    whole->first = whole->found.differing ? whole->first : p->first;
    whole->found.differing += p->found.differing;
    whole->dot += p->dot;
    whole->squares_a += p->squares_a;
    whole->squares_b += p->squares_b;
    whole->errors += p->errors;
    return whole->stop_early && whole->found.differing;
}

static int run(Pass *p, Err *err)
{
    if (dtypes[p->a.dtype].class == CLASS_PACKED)
        p->a.dtype = p->b.dtype = DT_UINT8;
    p->found.count = p->a.bytes->size / dtype_width(p->a.dtype);
    Comparison c = {.blank = *p, .whole = *p};
    int rc = workers_relay(&(Relay){(p->found.count + STRETCH - 1) / STRETCH, sizeof(Pass),
                                    compare_stretch, add_stretch, &c},
                           err);
    *p = c.whole;
    return rc;
}

int compare_equal(Operand a, Operand b, const Tolerance *tolerance, Err *err)
{
    Pass p = {.a = a, .b = b, .tolerance = tolerance, .stop_early = true};
    int same = a.dtype == b.dtype ? blob_equal(blob_whole(a.bytes), blob_whole(b.bytes), err) : 0;
    if (same || (a.dtype == b.dtype && !tolerance->given))
        return same;
    TRY(run(&p, err));
    return p.found.differing == 0;
}

int compare_fully(Operand a, Operand b, const Tolerance *tolerance, Difference *out, Err *err)
{
    Pass p = {.a = a, .b = b, .tolerance = tolerance};
    TRY(run(&p, err));
    *out = p.found;
    if (out->abs == 0)
        out->abs_at = out->rel_at = p.first;
    out->rel_l2 = p.errors == 0 ? 0 : (double)(sqrtl(p.errors) / sqrtl(p.squares_a));
    out->cosine = (double)(p.dot / (sqrtl(p.squares_a) * sqrtl(p.squares_b)));
    if (isnan(out->cosine))
        out->cosine = NAN;
    else if (fabs(out->cosine) > 1)
        out->cosine = copysign(1, out->cosine);
    return 0;
}
