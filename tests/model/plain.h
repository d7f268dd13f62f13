/* A plain model of params/ and meta/, in memory: a list of paths, and what docs/writing.md says
 * each operation does to it. All of it lives in an arena, and runs below that arena's guard. */
#ifndef CKPTFS_TEST_PLAIN_H
#define CKPTFS_TEST_PLAIN_H

#include "fs/tree/tree.h"

typedef enum { FOLDER, LIST, PLAIN_FILE, TENSOR, SHARING_TENSOR, VALUE } Sort;

typedef struct File {
    Sort sort;
    const Node *node; /* the node that it was read from, or NULL if the model made it */
    Str bytes;
    const char *shape, *dtype; /* as the xattrs give them, or NULL */
    struct File *tensors;      /* of a folder of meta/: the folder of params/ with the same dict */
    bool derived;              /* it is a value that the format keeps in step by itself */
} File;

typedef enum {
    STORED,   /* live, with a place in the checkpoint */
    UNSTORED, /* live, and new or scratch */
    REMOVED,  /* gone, and a file that is made here is the same one again */
    VACATED,  /* gone, as its file was renamed over another */
    PARKED,   /* gone, as its file has a scratch name, or could not be made again */
    OPEN,     /* no name, but a handle: its path is '#' and the handle's number */
} Standing;

typedef struct {
    const char *path; /* NULL once the name is no more */
    File *file;
    Standing standing;
    bool scratch;
} Name;

typedef struct {
    Arena *arena;
    VEC(Name *) names;
} Plain;

#define EACH_NAME(name, plain)                          \
    for (size_t at_ = 0; at_ < (plain)->names.n; at_++) \
        for (Name * (name) = (plain)->names.at[at_]; (name) && (name)->path; (name) = NULL)

static inline bool is_folder(const File *file)
{
    return file->sort <= LIST;
}
static inline bool is_live(const Name *name)
{
    return name->standing <= UNSTORED;
}

Name *plain_add(Plain *plain, const char *path, File *file, Standing standing);
/* These give NULL if there is no such name. The first finds handles too. */
Name *plain_find(const Plain *plain, const char *path);
Name *plain_find_gone(const Plain *plain, const char *path, bool folder);
bool plain_has_below(const Plain *plain, const char *folder);
bool plain_is_scratch(const Plain *plain, const char *path);
/* Whether the file has as many bytes as its shape and dtype want. */
bool plain_is_whole(const File *file);

/* Each of these is what the operation does if it succeeds. */
File *plain_create(Plain *plain, const char *path);
void plain_mkdir(Plain *plain, const char *path);
void plain_remove(Plain *plain, Name *name);
void plain_link(Plain *plain, File *file, const char *path, bool as_copy);
void plain_rename(Plain *plain, Name *from, const char *to);
void plain_exchange(Plain *plain, Name *a, Name *b);
void plain_write(Plain *plain, File *file, Str bytes, size_t off);
void plain_truncate(Plain *plain, File *file, size_t size);

#endif
