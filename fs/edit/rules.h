/* What a checkpoint can hold: the checks that both a request and a judgement make. They change
 * nothing, and the caller that edits needs no lock for them. */
#ifndef CKPTFS_FS_EDIT_RULES_H
#define CKPTFS_FS_EDIT_RULES_H

#include "fs/tree/tree.h"

int check_writable(const Tree *tree, const Node *node, Err *err);
/* Whether a new name is one that is never committed. */
bool name_is_scratch(const Node *folder, const char *name);
/* Whether a folder of the model, or a new one, takes such a name. `what` is ITEM_OPEN for a tensor,
 * ITEM_NESTS for a dict, ITEM_PREFIX for a prefix and ITEM_STRINGS for a value. `moved` is the item
 * that is to have the name, or NULL for a new one. */
int check_name(const Tree *tree, const Node *folder, const char *name, unsigned what,
               const Item *moved, Err *err);
/* Whether the checkpoint has the link under this name in this folder. */
bool is_stored_name(const Tree *tree, const Link *link, const Node *folder, const char *name);
/* Whether a link can leave its name for this one. */
int check_movable(const Tree *tree, const Link *link, const Node *folder, const char *name,
                  Err *err);
/* As check_movable(), and also whether the folder takes the name. */
int check_move(const Tree *tree, const Link *link, const Node *folder, const char *name, Err *err);
/* Whether the removal of a link with a place can be committed without that of its folder. */
int check_removable(const Tree *tree, const Link *link, Err *err);
/* Whether a link with a place can name another tensor. */
int check_retargetable(const Link *link, Err *err);
/* Whether the checkpoint keeps the dict that a folder of meta/ shows, when that folder is removed.
 */
bool link_is_mirror(const Tree *tree, Link *link);
/* The key that a link's name spells. It runs below an arena guard. */
Str link_key(Arena *arena, const Link *link);
/* As link_key(), but the key starts with the prefixes that the link is in. */
Str link_whole_key(Arena *arena, const Tree *tree, const Link *link);

bool format_has_ties(const Tree *tree, const Tensor *tensor);
bool layout_differs(const Tensor *tensor, const Layout *layout);
/* Whether the format can hold `old`, which may be NULL, with this layout. */
int check_layout(const Tree *tree, const Tensor *old, const Layout *layout, Err *err);
/* Whether so many bytes are a tensor of this layout, in place of `old`. */
int check_size(const Tensor *old, const Layout *layout, uint64_t size, Err *err);

#endif
