/* Making, removing, linking and renaming. */
#include "core/base/path.h"
#include "fs/edit/names.h"
#include "fs/edit/rename.h"
#include "tests/model/moves.h"

#include <stdio.h>

static bool in_params(const char *path)
{
    return path[0] == 'p';
}

/* Whether a path is a name that any checkpoint with free names takes. */
static bool is_ordinary(const Step *s, const char *path)
{
    return s->bench->fixture->free && !(s->bench->nest && strchr(path_name(path), '.')) &&
           strcmp(path_folder(s->arena, path), "params") == 0 &&
           !plain_find_gone(s->plain, path, true) && !plain_find_gone(s->plain, path, false);
}

static void make_node(Step *s)
{
    const char *path = pick_path(s, NULL);
    bool special = roll(s, 8) == 0;
    Node *node;
    narrate(s, "mknod %s%s", path, special ? " p" : "");
    int rc = edit_mknod(s->ed, folder_of(s, path), path_name(path), special ? S_IFIFO : S_IFREG,
                        &node, &s->err);
    int posix = plain_find(s->plain, path) ? EEXIST : special ? EPERM : 0;
    if (succeeded(s, rc, posix, !posix && !is_ordinary(s, path)))
        plain_create(s->plain, path);
}

static void make_folder(Step *s)
{
    const char *path = pick_path(s, NULL);
    Node *node;
    narrate(s, "mkdir %s", path);
    int rc = edit_mkdir(s->ed, folder_of(s, path), path_name(path), &node, &s->err);
    int posix = plain_find(s->plain, path) ? EEXIST : 0;
    if (succeeded(s, rc, posix, !posix && !plain_find_gone(s->plain, path, true)))
        plain_mkdir(s->plain, path);
}

static void remove_name(Step *s, Name *name, bool as_folder)
{
    const char *path = name->path;
    narrate(s, "%s %s", as_folder ? "rmdir" : "unlink", path);
    int rc =
        (as_folder ? edit_rmdir : edit_unlink)(s->ed, folder_of(s, path), path_name(path), &s->err);
    int posix = as_folder != is_folder(name->file) ? (as_folder ? ENOTDIR : EISDIR)
                : plain_has_below(s->plain, path)  ? ENOTEMPTY
                                                   : 0;
    if (succeeded(s, rc, posix, false))
        plain_remove(s->plain, name);
}

static void remove_one(Step *s)
{
    Name *name = pick_name(s);
    if (name)
        remove_name(s, name, is_folder(name->file) == (roll(s, 8) != 0));
}

static void remove_tree(Step *s, const char *top)
{
    for (size_t i = s->plain->names.n; i--;) {
        Name *name = s->plain->names.at[i];
        if (name->path && is_live(name) &&
            (strcmp(name->path, top) == 0 || path_below(top, name->path)))
            remove_name(s, name, is_folder(name->file));
    }
}

static void remove_all(Step *s)
{
    const Name *name = pick_name(s);
    if (!name)
        return;
    const char *path = name->path;
    remove_tree(s, path);
    if (in_params(path) && roll(s, 2))
        remove_tree(s, arena_printf(s->arena, "meta%s", strchr(path, '/')));
}

static void link_file(Step *s)
{
    const Name *from = pick_file(s);
    if (!from)
        return;
    const char *to = pick_path(s, from);
    Node *node = bench_resolve(s->tree, from->path), *made = NULL;
    narrate(s, "ln %s %s", from->path, to);
    int rc = edit_link(s->ed, node, folder_of(s, to), path_name(to), &made, &s->err);
    int posix = plain_find(s->plain, to) ? EEXIST : 0;
    if (succeeded(s, rc, posix, !posix && !(in_params(to) && is_ordinary(s, to))))
        plain_link(s->plain, from->file, to, made != node);
}

static int rename_error(const Step *s, const Name *from, const char *to, unsigned flags)
{
    const Name *over = plain_find(s->plain, to);
    if (flags == RENAME_NOREPLACE && over)
        return EEXIST;
    if (flags == RENAME_EXCHANGE && !over)
        return ENOENT;
    if (path_below(from->path, to) || (flags == RENAME_EXCHANGE && path_below(to, from->path)))
        return EINVAL;
    if (!over || over == from || flags == RENAME_EXCHANGE)
        return 0;
    if (is_folder(from->file) != is_folder(over->file))
        return is_folder(over->file) ? EISDIR : ENOTDIR;
    return plain_has_below(s->plain, to) ? ENOTEMPTY : 0;
}

static void rename_name(Step *s)
{
    static const unsigned all_flags[] = {0, 0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE};
    Name *from = pick_name(s);
    if (!from)
        return;
    unsigned flags = all_flags[roll(s, COUNT(all_flags))];
    const char *path = from->path, *to = pick_path(s, from);
    /* The kernel refuses a rename over a folder that the file is in. */
    if (path_below(to, path) && flags != RENAME_EXCHANGE)
        return;
    Name *over = plain_find(s->plain, to);
    const Node *node = bench_resolve(s->tree, path);
    narrate(s, "mv %s %s, flags %u", path, to, flags);
    int rc = edit_rename(s->ed, folder_of(s, path), path_name(path), folder_of(s, to),
                         path_name(to), flags, &s->err);
    int posix = rename_error(s, from, to, flags);
    EXPECT(rc != -EEXIST || posix == EEXIST, "it gave EEXIST, with no file in the way");
    bool ordinary =
        !over && !posix && is_ordinary(s, path) && is_ordinary(s, to) && !is_folder(from->file);
    /* A rename whose commit fails stays pending. */
    bool done = succeeded(s, rc, posix, !ordinary) || bench_resolve(s->tree, path) != node;
    s->effect = MAY_COMMIT;
    if (done && flags == RENAME_EXCHANGE && over && over->file != from->file)
        plain_exchange(s->plain, from, over);
    else if (done && flags != RENAME_EXCHANGE)
        plain_rename(s->plain, from, to);
}

const Move moves_names[] = {
    {make_node, 4}, {make_folder, 5},  {remove_one, 5}, {remove_all, 2},
    {link_file, 4}, {rename_name, 22}, {NULL, 0},
};
