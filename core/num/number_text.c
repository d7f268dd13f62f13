/* Elements as text. */
#include "core/num/number.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Reads the number that `text` starts with, rounding once. */
static bool real_scan(const char *text, char **end, DType dtype, void *to)
{
    errno = 0;
    if (dtype == DT_FLOAT32) {
        float single = strtof(text, end);
        memcpy(to, &single, 4);
        return !(isinf(single) && errno);
    }
    double value = strtod(text, end), stored;
    bool overflowed = isinf(value) && errno;
    if (!real_encode(dtype, value, to) || overflowed)
        return false;
    number_decode(dtype, to, &stored, 1);
    return !isinf(value) == !isinf(stored) && !(value < 0 && stored > 0);
}

size_t real_print(char text[NUMBER_TEXT], DType dtype, double value)
{
    if (!isfinite(value))
        return (size_t)sprintf(text, "%s", isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    /* So few digits always survive a trip through a normal value, and %g drops those not needed. */
    int digits = dtype == DT_FLOAT64 && fabs(value) >= DBL_MIN   ? DBL_DIG
                 : dtype == DT_FLOAT32 && fabs(value) >= FLT_MIN ? FLT_DIG
                                                                 : 1;
    for (;; digits++) {
        char element[8];
        double again = NAN;
        int n = snprintf(text, NUMBER_TEXT, "%.*g", digits, value);
        if (real_scan(text, NULL, dtype, element))
            number_decode(dtype, element, &again, 1);
        if (again != value && digits < DBL_DECIMAL_DIG)
            continue;
        if (strchr(text, '+') && fabs(value) < 1e5)
            n = snprintf(text, NUMBER_TEXT, "%.0f", value);
        return (size_t)n;
    }
}

size_t number_print(char text[NUMBER_TEXT], DType dtype, const void *element)
{
    DType scalar = dtype_scalar(dtype);
    double parts[2];
    if (dtypes[dtype].class < CLASS_FLOAT)
        return (size_t)snprintf(text, NUMBER_TEXT, "%.0Lf", number_exact(dtype, element));
    number_decode(scalar, element, parts, dtype == scalar ? 1 : 2);
    size_t n = real_print(text, scalar, parts[0]);
    if (dtype == scalar)
        return n;
    char imaginary[NUMBER_TEXT];
    real_print(imaginary, scalar, parts[1]);
    return n + (size_t)snprintf(text + n, NUMBER_TEXT - n, "%s%.30sj",
                                imaginary[0] == '-' ? "" : "+", imaginary);
}

size_t number_widest(DType dtype)
{
    static const uint8_t integer[] = {[1] = 4, [2] = 6, [4] = 11, [8] = 20};
    static const uint8_t real[] = {[1] = 9, [2] = 12, [4] = 15, [8] = 24};
    size_t width = dtype_width(dtype_scalar(dtype));
    switch (dtypes[dtype].class) {
    case CLASS_COMPLEX:
        return 2 * (size_t)real[width] + 1;
    case CLASS_FLOAT:
        return real[width];
    default:
        return integer[width];
    }
}

/* Takes 1, 2j and 1+2j, with or without parentheses. */
static bool complex_scan(char *text, char **end, DType part, char *element)
{
    size_t width = dtype_width(part), n = strlen(text);
    if (text[0] == '(' && text[n - 1] == ')') {
        text[n - 1] = '\0';
        text++;
    }
    memset(element, 0, 2 * width);
    bool fits = real_scan(text, end, part, element);
    if (*end == text || **end == '\0')
        return fits;
    if (tolower((uint8_t) * *end) == 'j') {
        memcpy(element + width, element, width);
        memset(element, 0, width);
    } else if (**end == '+' || **end == '-') {
        fits &= real_scan(*end, end, part, element + width);
    }
    *end = tolower((uint8_t) * *end) == 'j' ? *end + 1 : text;
    return fits;
}

int number_parse(Str text, DType dtype, void *element, Err *err)
{
    static const char *const truths[] = {"false", "true"};
    char copy[512], *end = copy;
    bool fits = false;
    for (size_t i = 0; dtype == DT_BOOL && i < 2; i++)
        if (str_is_nocase(text, truths[i]))
            text = str(i ? "1" : "0");
    copy[0] = '?';
    if (text.n && text.n < sizeof copy && !memchr(text.at, '\0', text.n)) {
        memcpy(copy, text.at, text.n);
        copy[text.n] = '\0';
        if (dtypes[dtype].class == CLASS_COMPLEX)
            fits = complex_scan(copy, &end, dtype_scalar(dtype), element);
        else if (dtypes[dtype].class == CLASS_FLOAT)
            fits = real_scan(copy, &end, dtype, element);
        else
            fits = number_encode(dtype, strtold(copy, &end), element);
    }
    if (*end || end == copy)
        return REFUSE(err, "'%.*s' is not %s", STR_ARG(text),
                      dtype == DT_BOOL ? "true or false" : "a number");
    return fits ? 0 : REFUSE(err, "%s cannot hold '%.*s'", dtype_name(dtype), STR_ARG(text));
}
