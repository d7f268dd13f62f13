/* What a commit or a step has changed, in few words. Empty when zeroed. */
#ifndef CKPTFS_HISTORY_SUMMARY_H
#define CKPTFS_HISTORY_SUMMARY_H

#include "core/base/buf.h"

typedef enum { WAS_CHANGED, WAS_ADDED, WAS_REMOVED, WAS_RENAMED, SUMMARY_KINDS } SummaryKind;

typedef struct {
    uint64_t count[SUMMARY_KINDS];
    char first[SUMMARY_KINDS][256]; /* a path, which may be cut short */
} Summary;

extern const char *const summary_words[SUMMARY_KINDS];

void summary_add(Summary *summary, SummaryKind kind, Str path, uint64_t count);
void summary_merge(Summary *summary, const Summary *later);
bool summary_is_empty(const Summary *summary);
/* Appends a text such as "changed params/w and 3 more; removed params/b", with no escaping. */
void summary_print(Buf *out, const Summary *summary);

#endif
