#include "tests/model/expect.h"

#include "core/base/path.h"
#include "fs/tree/change.h"
#include "fs/tree/link.h"

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static void expect_layout(const char *path, const File *wanted, const File *found)
{
    EXPECT(is_folder(wanted) == is_folder(found), "'%s' is of another sort", path);
    EXPECT(same_text(wanted->shape, found->shape) && same_text(wanted->dtype, found->dtype),
           "'%s' is %s [%s], and should be %s [%s]", path, found->dtype, found->shape,
           wanted->dtype, wanted->shape);
}

static void expect_file(const char *path, const File *wanted, const File *found)
{
    expect_layout(path, wanted, found);
    if (wanted->derived)
        return;
    EXPECT(str_eq(wanted->bytes, found->bytes), "'%s' has other bytes: %zu, for %zu", path,
           found->bytes.n, wanted->bytes.n);
}

static bool is_shortest_form(Arena *arena, const File *typed, const File *found)
{
    Buf text = {.arena = arena};
    Value value;
    Err err;
    if (found->sort != VALUE ||
        value_parse(arena, &found->node->field->value, typed->bytes, &value, &err) < 0)
        return false;
    value_print(&text, &value);
    return str_eq(buf_view(&text), found->bytes);
}

/* Whether a folder on a path is a list that is losing an item, in params/ or in meta/. */
static bool is_in_shortened_list(const Plain *plain, const char *path)
{
    static const char *const areas[] = {"params", "meta"};
    EACH_NAME (name, plain) {
        const char *above =
            is_live(name) ? NULL : strchr(path_folder(plain->arena, name->path), '/');
        for (size_t i = 0; above && path_below(above, strchr(path, '/')) && i < COUNT(areas); i++) {
            const Name *folder =
                plain_find(plain, arena_printf(plain->arena, "%s%s", areas[i], above));
            if (folder && folder->file->sort == LIST)
                return true;
        }
    }
    return false;
}

/* Where a name of meta/ is once its folders have followed those of params/, or NULL if it is
 * removed with one. */
static const char *follow(const Plain *plain, const char *path)
{
    const char *folder = path;
    const Name *mirror;
    while (!(mirror = plain_find(plain, folder)) || !mirror->file->tensors)
        folder = path_folder(plain->arena, folder);
    EACH_NAME (name, plain)
        if (name->file == mirror->file->tensors && is_live(name))
            return arena_printf(plain->arena, "meta%s%s", name->path + strlen("params"),
                                path + strlen(folder));
    return NULL;
}

static const Name *name_with_node(const Plain *plain, const Node *node)
{
    EACH_NAME (name, plain)
        if (name->file->node == node && is_live(name))
            return name;
    return NULL;
}

/* What has become of a name in a commit, or NULL if it may be gone. */
static const Name *after_commit(const Plain *wanted, const Plain *found, const Name *name,
                                bool all_committed)
{
    bool in_meta = str_starts(str(name->path), "meta/");
    const char *path = in_meta ? follow(wanted, name->path) : name->path;
    if (!path || (in_meta && is_folder(name->file)))
        return NULL;
    bool renumbered =
        is_in_shortened_list(wanted, name->path) || is_in_shortened_list(wanted, path);
    if (renumbered || (in_meta && !all_committed && strcmp(path, name->path) != 0)) {
        const Name *moved = name_with_node(found, name->file->node);
        EXPECT(moved || !name->file->node || in_meta || is_folder(name->file), "'%s' is lost",
               name->path);
        return moved;
    }
    const Name *now = plain_find(found, path);
    /* A list with no tensor left is a value, and a name that is pending makes way for a stored one.
     */
    EXPECT(now || name->file->sort == LIST || (in_meta && name->standing == UNSTORED),
           "'%s' is not at '%s' after a commit", name->path, path);
    return now && (!in_meta || name->standing == STORED || name->scratch) ? now : NULL;
}

static void expect_after_commit(Bench *bench, const Plain *wanted, const Plain *found)
{
    bool all_committed = bench_pending(bench) == 0;
    /* The last shard takes the metadata along. */
    const Model *model = bench->editor.tree.store.model;
    if (model->parts.at[0]->format->groups && model->parts.n == 1)
        return;
    EACH_NAME (name, wanted) {
        bool handle = name->standing == OPEN;
        const Name *now = handle                     ? plain_find(found, name->path)
                          : !strchr(name->path, '/') ? NULL
                          : is_live(name) ? after_commit(wanted, found, name, all_committed)
                                          : NULL;
        if (!now || (handle && name->file->sort == VALUE))
            continue;
        expect_layout(name->path, name->file, now->file);
        if (name->file->sort != SHARING_TENSOR &&
            !is_shortest_form(wanted->arena, name->file, now->file))
            expect_file(name->path, name->file, now->file);
        bool was_tensor = name->file->sort == TENSOR || name->file->sort == SHARING_TENSOR;
        EXPECT(!was_tensor || handle || name->scratch || now->file->sort != PLAIN_FILE,
               "'%s' still shows, but has left the checkpoint", name->path);
    }
    EACH_NAME (name, found)
        EXPECT(!is_live(name) || is_folder(name->file) || name->file->sort == VALUE ||
                   plain_find(wanted, name->path) || name_with_node(wanted, name->file->node) ||
                   is_in_shortened_list(wanted, name->path) || str_starts(str(name->path), "meta/"),
               "a commit has made '%s'", name->path);
}

void expect_shown(Bench *bench, const Plain *wanted, const Plain *found, bool committed)
{
    Map same = {0}, back = {0};
    if (committed) {
        expect_after_commit(bench, wanted, found);
        return;
    }
    EACH_NAME (name, wanted) {
        if (!is_live(name) && name->standing != OPEN)
            continue;
        const Name *now = plain_find(found, name->path);
        EXPECT(now, "'%s' is missing", name->path);
        expect_file(name->path, name->file, now->file);
        EXPECT(now->scratch == name->scratch && now->standing == name->standing,
               "'%s' has the standing %d, and should have %d", name->path, now->standing,
               name->standing);
        const File *known = map_get_by_address(&same, name->file),
                   *known_back = map_get_by_address(&back, now->file);
        EXPECT((!known || known == now->file) && (!known_back || known_back == name->file),
               "'%s' is not tied as it should be", name->path);
        map_put_by_address(wanted->arena, &same, name->file, now->file);
        map_put_by_address(wanted->arena, &back, now->file, name->file);
    }
    EACH_NAME (name, found)
        EXPECT(!is_live(name) || plain_find(wanted, name->path), "'%s' has appeared", name->path);
}

static bool is_pending(Arena *arena, Tree *tree, const char *path)
{
    const Node *folder = bench_resolve(tree, path_folder(arena, path));
    const Link *link = folder_find(folder, path_name(path));
    bool pending = link->node->content;
    for (; link; link = link->folder->names)
        pending |= link->state != NAME_STORED;
    return pending;
}

static void expect_same_text(Arena *arena, Tree *tree, Tree *stored, const char *path)
{
    Node *file = bench_resolve(tree, path);
    EXPECT(!file || str_eq(bench_read(arena, tree, file),
                           bench_read(arena, stored, bench_resolve(stored, path))),
           "the checkpoint has another %s", path);
}

static bool spells_same_key(const char *a, const char *b)
{
    while (*a && (*a == *b || (char_in(*a, "./") && char_in(*b, "./"))))
        a++, b++;
    return !*a && !*b;
}

/* A later mount under nest splits each key by the rule, however its path was typed. */
static const Name *find_in_other_mount(const Plain *plain, const Name *wanted, bool nest)
{
    const Name *exact = plain_find(plain, wanted->path);
    if (!nest || (exact && is_folder(exact->file) == is_folder(wanted->file)))
        return exact;
    EACH_NAME (name, plain)
        if (is_live(name) && !is_folder(name->file) && spells_same_key(name->path, wanted->path))
            return name;
    return NULL;
}

void expect_stored(Bench *bench, const Plain *shown)
{
    Tree *tree = &bench->editor.tree;
    Editor fresh = {0};
    Err err;
    bool all_committed = bench_pending(bench) == 0;
    if (!bench_can_reload(bench))
        return;
    tree_lock(tree, LOCK_NONE);
    EXPECT(editor_open(&fresh, bench->checkpoint,
                       &(StoreOptions){.read_only = true, .nest = bench->nest}, &err) == 0,
           "the checkpoint does not load: %s", err.msg);
    Plain stored = bench_look(shown->arena, &fresh.tree, NULL);
    tree_lock(tree, LOCK_EXCLUSIVE);
    EACH_NAME (name, shown) {
        if (!is_live(name) || name->scratch || is_folder(name->file) ||
            (!all_committed && is_pending(shown->arena, tree, name->path)))
            continue;
        const Name *there = find_in_other_mount(&stored, name, bench->nest);
        EXPECT(there, "the checkpoint lacks '%s'", name->path);
        expect_file(name->path, name->file, there->file);
    }
    EACH_NAME (name, &stored) {
        const Name *here = find_in_other_mount(shown, name, bench->nest);
        EXPECT(!all_committed || (bench->nest && is_folder(name->file)) || (here && !here->scratch),
               "the checkpoint still has '%s'", name->path);
    }
    if (all_committed && !bench->nest)
        expect_same_text(shown->arena, tree, &fresh.tree, "index.tsv");
    if (all_committed)
        expect_same_text(shown->arena, tree, &fresh.tree, "program/listing.txt");
    editor_close(&fresh);
}

void expect_restored(const Plain *before, const Plain *after, bool split_anew)
{
    bool parked = false;
    EACH_NAME (name, before) {
        parked |= name->standing == PARKED;
        if (!is_live(name) || name->scratch || is_folder(name->file))
            continue;
        const Name *now = find_in_other_mount(after, name, split_anew);
        EXPECT(now, "'%s' was not restored", name->path);
        expect_file(name->path, name->file, now->file);
    }
    EACH_NAME (name, after)
        EXPECT(parked || !is_live(name) || name->scratch || is_folder(name->file) ||
                   find_in_other_mount(before, name, split_anew),
               "the removal of '%s' was not restored", name->path);
}
