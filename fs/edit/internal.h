/* What the files of the state machine share. */
#ifndef CKPTFS_EDIT_INTERNAL_H
#define CKPTFS_EDIT_INTERNAL_H

#include "fs/edit/edit.h"

/* rules.c: what a checkpoint can hold. */

bool name_is_scratch(const Node *folder, const char *name);
/* Whether a folder of the model, or a new one, takes such a name. `what` is ITEM_OPEN for a tensor,
 * ITEM_NESTS for a folder and ITEM_STRINGS for a value. `moved` is the item that is to have it, or
 * NULL for a new one. */
int check_name(const Tree *tree, const Node *folder, const char *name, unsigned what,
               const Item *moved, Err *err);
int check_free(const Item *item, Err *err);
/* Whether the format can hold `old`, which may be NULL, with this layout. */
int check_layout(const Tree *tree, const Tensor *old, const Layout *layout, Err *err);
/* Whether so many bytes are a tensor of this layout, in place of `old`. */
int check_size(const Tensor *old, const Layout *layout, uint64_t size, Err *err);
bool layout_differs(const Tensor *tensor, const Layout *layout);
bool format_has_ties(const Tree *tree, const Tensor *tensor);
/* Reads a field's new value from a stage. Below an arena guard. */
int parse_field(Arena *arena, const Value *like, Stage *stage, Value *out, Err *err);
/* The same, only to see whether it can be done. Text that stops short gives ENODATA. */
int check_field(const Field *field, Stage *stage, Err *err);

/* judge.c and agree.c: which changes can be committed. Below an arena guard. */

typedef struct {
    Tree *tree;
    Arena *arena;
    bool removals;         /* their quiet second has passed */
    VEC(Pending *) fields; /* those of programs */
} Judge;

/* What a file's own bytes, shape and dtype make of it. Sets `why` unless it is READY or IGNORED. */
Verdict judge_file(const Tree *tree, Arena *arena, Pending *p, Err *why);
/* Gives every pending file and changed link its verdict. */
void judge_all(Judge *judge);
void judge_agreement(Judge *judge);
/* Whether a tensor's declarations, as committed or as pending, allow a layout. Guards itself. */
int check_agreement(Tree *tree, const Item *item, const Layout *layout, bool cast, Err *err);
/* The key that a link's name spells. */
Str link_key(Arena *arena, const Link *link);

/* Whether the model keeps a folder of meta/ that is removed there: it holds tensors too, or is the
 * format's own place for strings. */
bool outlives_removal(const Link *link);

/* drafting.c: putting what is ready into a draft. Below an arena guard. */

typedef struct {
    Editor *ed;
    Draft *draft;
    bool blamed; /* a refusal has held back what may be to blame, so the rest can be tried again */
} Drafter;

/* Bytes, layouts and values. It reads tensors, and others may use the tree meanwhile. */
int draft_files(Drafter *d, Err *err);
/* Names, after that. */
int draft_links(Drafter *d, Err *err);

/* settle.c: committing. */

/* A flush of a file that was written: commits it if it is valid, and with it all else that is. */
int settle_file(Editor *ed, Node *node, Err *err);
/* The same for a rename over a tensor. */
int settle_names(Editor *ed, Err *err);
/* Something changed that no flush will follow. */
void note_change(Editor *ed);

/* files.c: a file's pending bytes. */

/* Its stage, which is made over its present content if it has none. */
int need_stage(Editor *ed, Node *node, Stage **out, Err *err);
/* Gives it a stage, which it takes over, even on failure. */
int replace_stage(Editor *ed, Node *node, Stage *stage, Err *err);
/* Makes its content, shape and dtype independent of the model. */
int snapshot(Editor *ed, Node *node, Err *err);
/* Fails with EBUSY if someone else is replacing it, or a view that overlaps it is pending. */
int check_idle(const Editor *ed, const Node *node, const Handle *handle, bool truncating, Err *err);
/* `heir` takes the place of `old` in the model and under all its real names. What is left of `old`
 * is a plain file with the bytes that it had. On failure nothing has changed. */
int succeed(Editor *ed, Node *old, Node *heir, Err *err);
void set_refusal(Pending *p, const char *why);
bool has_scratch_name(const Node *node);
int check_writable(const Editor *ed, const Node *node, Err *err);

/* views.c: writing through .npy and .text. */

/* Gives the values in a view's file to its tensor, or makes a tensor of a new .npy. Sets `*tensor`.
 */
int view_absorb(Editor *ed, Node *file, Node **tensor, Err *err);
/* The file of a tensor that was hidden under this name, which shows again; or NULL. */
Node *view_restore(Editor *ed, Node *folder, const char *name);
int view_unlink(Editor *ed, Node *folder, const char *name, Err *err);
int view_rename(Editor *ed, Node *folder, const char *name, Node *to_folder, const char *to_name,
                Err *err);

/* names.c */

/* The link of a name that can be looked up; NULL for what a view shows of params/. */
int find_live(Editor *ed, Node *folder, const char *name, Link **out, Err *err);
/* Drops a link that the model does not have. */
void discard_link(Editor *ed, Link *link);
/* Gives a new file a name, or the place of the removed one that had it. */
int adopt_file(Editor *ed, Node *folder, const char *name, Node *node, Err *err);
void revive(Editor *ed, Link *link);
void mark_removed(Editor *ed, Link *link);
/* Frees a removed link's name for something of another kind, which commits the removal. */
int displace(Editor *ed, Link *removed, Err *err);

#endif
