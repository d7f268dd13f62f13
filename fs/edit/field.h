/* What the text of a small file means. */
#ifndef CKPTFS_FS_EDIT_FIELD_H
#define CKPTFS_FS_EDIT_FIELD_H

#include "fs/tree/tree.h"

/* Whether the file is a value whose type user.dtype can set. */
bool field_is_typed(const Tree *tree, const Node *file);
/* Whether the format lets the file have this type. */
int check_field_type(const Tree *tree, const Node *file, Value type, Err *err);

/* Reads a stage as the content of `file`, which may be new. It fails as value_parse() does, and
 * runs below an arena guard. */
int parse_field(const Tree *tree, Arena *arena, const Node *file, Stage *stage, Value *out,
                Err *err);
/* Fails where parse_field() would, and needs no arena guard. */
int check_field(const Tree *tree, const Node *file, Stage *stage, Err *err);

#endif
