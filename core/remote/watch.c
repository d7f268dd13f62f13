#include "core/remote/watch.h"

static _Atomic Watcher current;

void watch_set(Watcher watcher)
{
    current = watcher;
}

int watch_ask(int64_t silence, Err *err)
{
    Watcher watcher = current;
    return watcher ? watcher(silence, err) : 0;
}
