/* The states of a name and of a file's content, and the events that lead from one to another.
 * docs/architecture.md draws the two tables that state.c holds. */
#ifndef CKPTFS_FS_TREE_STATE_H
#define CKPTFS_FS_TREE_STATE_H

#include <stdbool.h>

/* A name is live if it can be looked up. It has a place if the checkpoint holds it, under this name
 * or another. A name that has a place and is not live is gone: a commit is yet to remove it. */
typedef enum {
    NAME_STORED = 1, /* live, and just as the checkpoint has it */
    NAME_CHANGED,    /* live, with a place, but moved or naming another tensor */
    NAME_NEW,        /* live, and to be added */
    NAME_SCRATCH,    /* live, and never committed */
    NAME_REMOVED,    /* gone, and committed after a quiet second */
    NAME_VACATED,    /* gone, as it was renamed over another name; the next commit removes it */
    NAME_PARKED,     /* gone, but only to be replaced, and so never committed */
    NAME_HIDDEN,     /* in a view: it hides a tensor's file until the next quiet second */
    NAME_STATES
} NameState;

typedef enum {
    ON_MOVE, /* to a name that is not scratch, or to another tensor */
    ON_MOVE_TO_SCRATCH,
    ON_REMOVE,
    ON_VACATE,
    ON_PARK,
    ON_REFILL, /* a file or folder is made under a name that is gone */
    ON_MATCH,  /* the checkpoint has it so: it was committed, reverted or moved back */
    NAME_EVENTS
} NameEvent;

typedef enum {
    CONTENT_STORED = 1, /* it is the checkpoint's, or a plain file has none */
    CONTENT_WRITING,    /* it was written or truncated since the last flush, and is still open */
    CONTENT_MAPPED,     /* as CONTENT_WRITING, but some writes came through a mapping */
    CONTENT_CHANGED,    /* it is committed as soon as it is valid */
    CONTENT_TORN,       /* a write failed, so it is not what was meant */
    CONTENT_IMPORTED,   /* a view's file that is still open, though its tensor has its values now */
    CONTENT_STATES
} ContentState;

typedef enum {
    ON_WRITE,
    ON_MAPPED_WRITE,
    ON_FAILED_WRITE,
    ON_FLUSH,
    ON_ADJUST,  /* its size, shape or dtype is set, other than by a writer */
    ON_REPLACE, /* all of its bytes are new */
    ON_IMPORT,
    ON_COMMIT,
    ON_DISCARD,
    CONTENT_EVENTS
} ContentEvent;

/* Asserts that the event can happen to a name in this state. */
NameState name_after(NameState state, NameEvent event);
/* Asserts that the event can happen to content in this state. */
ContentState content_after(ContentState state, ContentEvent event);

static inline bool name_is_live(NameState state)
{
    return state <= NAME_SCRATCH;
}
/* Whether a name is live and not scratch. */
static inline bool name_is_real(NameState state)
{
    return state <= NAME_NEW;
}
static inline bool name_is_gone(NameState state)
{
    return state >= NAME_REMOVED && state <= NAME_PARKED;
}
static inline bool name_has_place(NameState state)
{
    return state <= NAME_CHANGED || name_is_gone(state);
}
static inline bool content_is_unflushed(ContentState state)
{
    return state == CONTENT_WRITING || state == CONTENT_MAPPED;
}

#endif
