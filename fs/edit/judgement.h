/* A judgement is a ruling on each pending change. It lives in an arena and leaves no mark on the
 * tree. The caller that edits makes it without the lock, below an arena guard. */
#ifndef CKPTFS_FS_EDIT_JUDGEMENT_H
#define CKPTFS_FS_EDIT_JUDGEMENT_H

#include "core/surgery/operation.h"
#include "fs/tree/change.h"

typedef enum {
    IGNORED, /* it is scratch, or another change speaks for it */
    READY,
    WAITING, /* it is incomplete, in a way that is no fault of whoever wrote it */
    INVALID,
} Verdict;

/* When a judgement is made, which decides the removals that are due. */
typedef enum {
    AT_FLUSH,   /* only those that a rename has made */
    AT_QUIET,   /* all, unless they empty the checkpoint */
    AT_REQUEST, /* all, as the user has said so */
} Moment;

typedef struct {
    Change *change;
    Link *link; /* one of these two is NULL */
    Node *file;
    Verdict verdict;
    const char *why; /* for WAITING and INVALID */
    Value value;     /* what a small file's text means */
    /* What a draft has made of it: an item for a new name, or a tensor for a new layout. */
    Item *item;
    Tensor *tensor;
} Ruling;

typedef struct {
    Tree *tree;
    Arena *arena;
    VEC(Ruling) rulings; /* in the order of the list */
    Map ruling_of;
    bool empties; /* its removals would leave no tensor that can be removed, or a program no op */
    /* The ready changes as the program sees them. The plan has no surgeries if they need none. */
    Proposal proposal;
    SurgeryPlan plan;
} Judgement;

#define EACH_RULING(ruling, judgement) EACH (Ruling, ruling, (judgement)->rulings)

/* Gives NULL if the name has no change. */
static inline Ruling *name_ruling(const Judgement *j, const Link *link)
{
    return link->state == NAME_STORED ? NULL : map_get_by_address(&j->ruling_of, &link->change);
}
/* Gives NULL if the content has no change. */
static inline Ruling *content_ruling(const Judgement *j, const Node *file)
{
    return file->content ? map_get_by_address(&j->ruling_of, &file->content->change) : NULL;
}

static inline bool is_ready(const Ruling *ruling)
{
    return ruling && ruling->verdict == READY;
}
/* Whether the checkpoint is to have the name, or to lack it, just as the tree does. */
static inline bool name_is_ready(const Judgement *j, const Link *link)
{
    return link->state == NAME_STORED || is_ready(name_ruling(j, link));
}

/* Always returns true. */
static inline bool hold_back(Judgement *j, Ruling *ruling, Verdict verdict, const char *why)
{
    ruling->verdict = verdict;
    ruling->why = verdict > READY ? arena_str(j->arena, str(why)).at : NULL;
    return true;
}

#endif
