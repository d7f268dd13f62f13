#include "core/history/summary.h"

#include <inttypes.h>
#include <stdio.h>

const char *const summary_words[SUMMARY_KINDS] = {"changed", "added", "removed", "renamed"};

void summary_add(Summary *summary, SummaryKind kind, Str path, uint64_t count)
{
    if (!summary->count[kind])
        snprintf(summary->first[kind], sizeof summary->first[kind], "%.*s", STR_ARG(path));
    summary->count[kind] += count;
}

void summary_merge(Summary *summary, const Summary *later)
{
    for (SummaryKind kind = 0; kind < SUMMARY_KINDS; kind++)
        summary_add(summary, kind, str(later->first[kind]),
                    later->count[kind] - (summary->count[kind] && later->count[kind] &&
                                          strcmp(summary->first[kind], later->first[kind]) == 0));
}

bool summary_is_empty(const Summary *summary)
{
    for (SummaryKind kind = 0; kind < SUMMARY_KINDS; kind++)
        if (summary->count[kind])
            return false;
    return true;
}

void summary_print(Buf *out, const Summary *summary)
{
    const char *separator = "";
    for (SummaryKind kind = 0; kind < SUMMARY_KINDS; kind++) {
        if (!summary->count[kind])
            continue;
        buf_printf(out, "%s%s %s", separator, summary_words[kind], summary->first[kind]);
        if (summary->count[kind] > 1)
            buf_printf(out, " and %" PRIu64 " more", summary->count[kind] - 1);
        separator = "; ";
    }
}
