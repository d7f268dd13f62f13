/* What a format hands to the commit engine: the whole future content of each file that may
 * change. Content is a blob, so it is made of literal bytes, ranges of the old files and staged
 * bytes without any of them being copied. */
#ifndef CKPTFS_PLAN_H
#define CKPTFS_PLAN_H

#include "core/blob/patch.h"
#include "core/blob/source.h"

/* A file of this size is laid out so that later edits move few of its bytes, and may change its
 * size in place. A smaller one stays just as its framework would write it. */
enum { LARGE_FILE = 64 << 20 };

typedef struct {
    const char *path; /* the real path */
    Source *old;      /* NULL, or a stand-in, for a file that is not there yet */
    Blob *content;    /* NULL removes the file */
    /* The engine sets the fields below. */
    Patches patches; /* of the bytes that the old and the new file both have room for */
    int fd; /* the installed file, open for reading and locked; -1 if it was not replaced */
} PlanFile;

typedef struct {
    Arena *arena;
    VEC(PlanFile) files;
    Source *keystone;    /* see Model */
    bool patch_keystone; /* see Model */
    mode_t new_mode;     /* for files that are not there yet */
    bool is_copy;        /* its files are copies, and do not take the place of the model's */
    bool moves_items;    /* the old model cannot read the new files */
    bool all_large;      /* see StoreOptions */
} Plan;

static inline bool plan_is_large(const Plan *plan, uint64_t size)
{
    return plan->all_large || size >= LARGE_FILE;
}

static inline void plan_put(Plan *plan, Source *old, Blob *content)
{
    PUSH(plan->arena, &plan->files,
         (PlanFile){.path = old->real, .old = old, .content = content, .fd = -1});
}

static inline void plan_create(Plan *plan, const char *path, Blob *content)
{
    PUSH(plan->arena, &plan->files, (PlanFile){.path = path, .content = content, .fd = -1});
}

static inline bool plan_file_exists(const PlanFile *file)
{
    return file->old && !file->old->stand_in;
}

#endif
