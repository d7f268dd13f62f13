#include "fs/tree/log.h"

#include "core/base/text.h"
#include "fs/tree/node.h"

#include <stdarg.h>
#include <stdio.h>

enum { LONGEST_LOG = 1 << 18 };

void tree_log(Tree *tree, const Node *about, const char *format, ...)
{
    Buf line = {0}, *log = &tree->log;
    Err text;
    va_list args;
    va_start(args, format);
    vsnprintf(text.msg, sizeof text.msg, format, args);
    va_end(args);
    if (about)
        node_path(&line, about);
    buf_printf(&line, "%s%s", line.n ? ": " : "", text.msg);
    if (log->n > LONGEST_LOG) {
        const char *rest = strchr(log->at + log->n / 2, '\n') + 1;
        size_t n = strlen(rest);
        memmove(log->at, rest, n);
        buf_cut(log, n);
    }
    size_t start = log->n;
    text_line(log, buf_view(&line));
    /* A write and its close are often refused in the same words. */
    size_t len = log->n - start;
    if (!log->failed && start >= len && (start == len || log->at[start - len - 1] == '\n') &&
        memcmp(log->at + start - len, log->at + start, len) == 0)
        buf_cut(log, start);
    if (log->failed)
        buf_free(log);
    buf_free(&line);
}
