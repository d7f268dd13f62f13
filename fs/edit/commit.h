/* When changes are committed. */
#ifndef CKPTFS_FS_EDIT_COMMIT_H
#define CKPTFS_FS_EDIT_COMMIT_H

#include "fs/edit/editor.h"

/* Whether anything has changed since the last edit_gather() or edit_commit(). */
static inline bool edit_has_news(const Editor *ed)
{
    return ed->tree.changes && ed->tree.revision != ed->gathered;
}
/* What the user has agreed to. Each includes those before it. */
typedef enum {
    CONSENT_NONE,
    CONSENT_TO_EMPTY, /* a checkpoint that is left with no tensor */
    CONSENT_TO_ZEROS, /* in place of bytes that were never written */
} Consent;

/* Commits all that is valid, removals too: after a quiet second, and on sync. Under batch it
 * commits nothing. */
int edit_gather(Editor *ed, Consent consent, Err *err);
/* The same when the user asks or the mount ends: under batch too, and with another try for what was
 * refused. It ends the step. */
int edit_commit(Editor *ed, Consent consent, Err *err);

/* A file was flushed, or renamed over another. If it is valid it is committed, and with it all else
 * that is, but for removals that wait for their quiet second. Fails with EINVAL if it is invalid.
 */
int commit_file(Editor *ed, Node *file, Err *err);
/* The same for a name that was given another tensor. */
int commit_name(Editor *ed, Link *link, Err *err);

#endif
