/* How a program ends a wait for a server: on Ctrl-C, say, or for an unmount. */
#ifndef CKPTFS_REMOTE_WATCH_H
#define CKPTFS_REMOTE_WATCH_H

#include "core/base/err.h"

#include <stdint.h>

/* Called again and again by each thread that waits for a server, with the milliseconds for which
 * that server has been silent. If it fails, so does the read that the thread is in. */
typedef int (*Watcher)(int64_t silence, Err *err);

/* The process has one watcher, or with NULL none. */
void watch_set(Watcher watcher);
int watch_ask(int64_t silence, Err *err);

#endif
