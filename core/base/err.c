#include "core/base/err.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Formats apart from `err`, since the arguments may point into it. */
static void compose(Err *err, const char *cause, const char *format, va_list args)
{
    Err next;
    int n = vsnprintf(next.msg, sizeof next.msg, format, args);
    if (cause && n >= 0 && (size_t)n + 3 < sizeof next.msg) {
        int room = (int)sizeof next.msg - n - 3;
        snprintf(next.msg + n, sizeof next.msg - (size_t)n, ": %.*s", room, cause);
    }
    *err = next;
}

void err_say(Err *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, NULL, format, args);
    va_end(args);
}

int err_say_errno(Err *err, const char *format, ...)
{
    int number = errno;
    char text[128];
    va_list args;
    va_start(args, format);
    compose(err, strerror_r(number, text, sizeof text), format, args);
    va_end(args);
    return number;
}

void err_prefix(Err *err, const char *format, ...)
{
    Err cause = *err;
    va_list args;
    va_start(args, format);
    compose(err, cause.msg, format, args);
    va_end(args);
}
