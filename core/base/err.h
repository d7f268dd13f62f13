/* The one error convention: a function returns 0 or a negative errno, and on failure leaves a
 * sentence in an Err, written where the cause is known.
 *
 * EBADMSG means a damaged checkpoint, EINVAL a change that cannot be made, EFBIG input past a
 * limit, and ESTALE a file that another program changed. A message may hold names from a file, so
 * it goes through text_escape() on its way to a terminal or a log. */
#ifndef CKPTFS_ERR_H
#define CKPTFS_ERR_H

#include <errno.h>

typedef struct {
    char msg[1024];
} Err;

#define PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

void err_say(Err *err, const char *format, ...) PRINTF(2, 3);
/* Says "<format>: <strerror(errno)>" and returns errno. */
int err_say_errno(Err *err, const char *format, ...) PRINTF(2, 3);
/* Puts "<format>: " before the message that `err` already holds. */
void err_prefix(Err *err, const char *format, ...) PRINTF(2, 3);

static inline int err_code(int number)
{
    return number > 0 ? -number : -EIO;
}

/* Each is an expression whose value is the negative errno to return. */
#define FAIL(err, code, ...) (err_say(err, __VA_ARGS__), -(code))
#define FAIL_ERRNO(err, ...) err_code(err_say_errno(err, __VA_ARGS__))
#define FAIL_MEMORY(err) FAIL(err, ENOMEM, "out of memory")
#define FAIL_WITHIN(err, rc, ...) (err_prefix(err, __VA_ARGS__), (rc))
#define DAMAGED(err, ...) FAIL(err, EBADMSG, __VA_ARGS__)
#define REFUSE(err, ...) FAIL(err, EINVAL, __VA_ARGS__)

/* Returns from the calling function if `call` fails. */
#define TRY(call)             \
    do {                      \
        int try_rc_ = (call); \
        if (try_rc_ < 0)      \
            return try_rc_;   \
    } while (0)

#endif
