#include "core/codec/column.h"

#include "core/num/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PRECISION = 8, ROOM = 2 * NUMBER_TEXT };

/* The floats that NumPy lacks are printed as the float32 that they widen to. */
static DType printed_as(DType dtype)
{
    return dtypes[dtype_scalar(dtype)].numpy ? dtype_scalar(dtype) : DT_FLOAT32;
}

static size_t parts_of(DType dtype)
{
    return dtypes[dtype].class == CLASS_COMPLEX ? 2 : 1;
}

static double part_of(DType dtype, const char *element, size_t part)
{
    return (double)number_exact(dtype_scalar(dtype), element + part * dtype_width(dtype) / 2);
}

/* How many digits after the point tell a finite value from its neighbours. */
static int digits_needed(DType dtype, double value, bool scientific)
{
    char text[ROOM];
    int digits = 0;
    real_print(text, dtype, value);
    const char *end = text + strcspn(text, "e");
    while (end > text && char_in(end[-1], "0."))
        end--;
    for (const char *c = text + strspn(text, "-0."); c < end; c++)
        digits += *c != '.';
    snprintf(text, sizeof text, "%.*e", MAX(digits - 1, 0), value);
    return MAX(digits - 1 - (scientific ? 0 : (int)strtol(strchr(text, 'e') + 1, NULL, 10)), 0);
}

/* With no zeros at the end of the digits, and always with a point. */
static void print_trimmed(char text[ROOM], DType dtype, double value, bool scientific, bool sign)
{
    int digits = MIN(digits_needed(dtype, value, scientific), PRECISION);
    if (scientific)
        snprintf(text, ROOM, sign ? "%+#.*e" : "%#.*e", digits, value);
    else
        snprintf(text, ROOM, sign ? "%+#.*f" : "%#.*f", digits, value);
    char *end = text + strcspn(text, "e"), *last = end;
    while (last[-1] == '0')
        last--;
    memmove(last, end, strlen(end) + 1);
}

static const char *word_for(double value, bool sign)
{
    return isnan(value) ? &"+nan"[!sign] : value < 0 ? "-inf" : &"+inf"[!sign];
}

static bool wants_exponents(DType dtype, Str elements, size_t part)
{
    DType as = printed_as(dtype);
    double least = INFINITY, most = 0;
    for (size_t at = 0; at < elements.n; at += dtype_width(dtype)) {
        double size = fabs(part_of(dtype, elements.at + at, part));
        least = isfinite(size) && size != 0 ? MIN(least, size) : least;
        most = isfinite(size) ? MAX(most, size) : most;
    }
    return most >= (as == DT_FLOAT16   ? 1e3
                    : as == DT_FLOAT32 ? 1e6
                                       : 1e8) ||
           least < 1e-4 || most / least > 1000;
}

static int width_after_point(const RealStyle *style)
{
    return style->right + (style->scientific ? 2 + style->exponent : 0);
}

static RealStyle fit_reals(DType dtype, Str elements, size_t part)
{
    RealStyle style = {.scientific = wants_exponents(dtype, elements, part)};
    int longest_word = 0;
    char text[ROOM];
    for (size_t at = 0; at < elements.n; at += dtype_width(dtype)) {
        double value = part_of(dtype, elements.at + at, part);
        if (!isfinite(value)) {
            longest_word = MAX(longest_word, (int)strlen(word_for(value, part)));
            continue;
        }
        print_trimmed(text, printed_as(dtype), value, style.scientific, part);
        int point = (int)strcspn(text, "."), end = (int)strcspn(text, "e");
        style.left = MAX(style.left, point);
        style.right = MAX(style.right, end - point - 1);
        style.exponent = MAX(style.exponent, (int)strlen(text) - end - 2);
    }
    style.left = MAX(style.left, longest_word - 1 - width_after_point(&style));
    return style;
}

Column column_fit(DType dtype, Str elements)
{
    Column column = {.dtype = dtype};
    char text[NUMBER_TEXT];
    for (size_t part = 0; dtypes[dtype].class >= CLASS_FLOAT && part < parts_of(dtype); part++)
        column.parts[part] = fit_reals(dtype, elements, part);
    for (size_t at = 0; dtypes[dtype].class < CLASS_FLOAT && at < elements.n;
         at += dtype_width(dtype))
        column.width = MAX(column.width, (int)number_print(text, dtype, elements.at + at));
    return column;
}

static void print_real(const Column *column, double value, size_t part, Buf *out)
{
    const RealStyle *style = &column->parts[part];
    const char *unit = part ? "j" : "";
    char text[ROOM];
    if (!isfinite(value)) {
        buf_printf(out, "%*s%s", style->left + 1 + width_after_point(style), word_for(value, part),
                   unit);
    } else if (style->scientific) {
        snprintf(text, sizeof text, part ? "%+#.*e" : "%#.*e", style->right, value);
        int point = (int)strcspn(text, "."), end = (int)strcspn(text, "e");
        buf_printf(out, "%*s%.*s%0*ld%s", style->left - point, "", end + 2, text, style->exponent,
                   strtol(text + end + 2, NULL, 10), unit);
    } else {
        print_trimmed(text, printed_as(column->dtype), value, false, part);
        int point = (int)strcspn(text, ".");
        buf_printf(out, "%*s%s%s%*s", style->left - point, "", text, unit,
                   style->right + point + 1 - (int)strlen(text), "");
    }
}

void column_print(const Column *column, const char *element, Buf *out)
{
    char text[NUMBER_TEXT];
    DType dtype = column->dtype;
    if (dtypes[dtype].class == CLASS_BOOL)
        buf_puts(out, *element ? " True" : "False");
    else if (dtypes[dtype].class < CLASS_FLOAT && number_print(text, dtype, element))
        buf_printf(out, "%*s", column->width, text);
    for (size_t part = 0; dtypes[dtype].class >= CLASS_FLOAT && part < parts_of(dtype); part++)
        print_real(column, part_of(dtype, element, part), part, out);
}

static void print_lone_real(DType dtype, double value, bool sign, int least_digits, Buf *out)
{
    double largest = dtype == DT_FLOAT16 ? 1e3 : dtype == DT_FLOAT32 ? 1e6 : 1e16;
    bool scientific = value != 0 && (fabs(value) < 1e-4 || fabs(value) >= largest);
    buf_puts(out, sign && isfinite(value) && !signbit(value) ? "+" : "");
    if (!isfinite(value))
        buf_puts(out, word_for(value, sign));
    else if (scientific)
        buf_printf(out, "%.*e", digits_needed(dtype, value, true), value);
    else
        buf_printf(out, "%.*f", MAX(digits_needed(dtype, value, false), least_digits), value);
}

void scalar_print(DType dtype, const char *element, Buf *out)
{
    char text[NUMBER_TEXT];
    if (dtypes[dtype].class == CLASS_BOOL) {
        buf_puts(out, *element ? "True" : "False");
    } else if (dtypes[dtype].class < CLASS_FLOAT) {
        buf_add(out, text, number_print(text, dtype, element));
    } else if (dtypes[dtype].class == CLASS_FLOAT) {
        print_lone_real(printed_as(dtype), part_of(dtype, element, 0), false, 1, out);
    } else {
        buf_byte(out, '(');
        for (size_t part = 0; part < 2; part++)
            print_lone_real(printed_as(dtype), part_of(dtype, element, part), part, 0, out);
        buf_puts(out, "j)");
    }
}
