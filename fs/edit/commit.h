/* When changes are committed. */
#ifndef CKPTFS_FS_EDIT_COMMIT_H
#define CKPTFS_FS_EDIT_COMMIT_H

#include "fs/edit/editor.h"

/* Whether anything has changed since the last edit_gather() or edit_commit(). */
static inline bool edit_has_news(const Editor *ed)
{
    return ed->tree.changes && ed->tree.revision != ed->gathered;
}

/* What the user has agreed to. Each value includes those before it. */
typedef enum {
    CONSENT_NONE,
    CONSENT_TO_EMPTY, /* a checkpoint that is left with no tensor */
    CONSENT_TO_ZEROS, /* in place of bytes that were never written */
} Consent;

/* Commits all that is valid, removals too: after a quiet second, and on sync. Under batch it
 * commits nothing. */
int edit_gather(Editor *ed, Consent consent, Err *err);
/* Commits all that is valid when the user asks or the mount ends. Unlike edit_gather(), it commits
 * under batch too, tries again what was refused, and ends the step. */
int edit_commit(Editor *ed, Consent consent, Err *err);

/* Commits a file that was flushed or renamed over another, if it is valid. All other valid changes
 * go with it, but for removals that wait for their quiet second. Fails with EINVAL if the file is
 * invalid. */
int commit_file(Editor *ed, Node *file, Err *err);
/* As commit_file(), for a name that was given another tensor. */
int commit_name(Editor *ed, Link *link, Err *err);

#endif
