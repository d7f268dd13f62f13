/* Bringing saved edits back. The manifest is input like any other: each entry passes the checks
 * that the same edit would pass through the mount. */
#include "core/base/path.h"
#include "core/base/text.h"
#include "fs/edit/unsaved.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct {
    Json *json;
    const char *path;
    size_t depth, index;
    Link *link;   /* the committed name that it is about, or NULL */
    Node *tensor; /* the committed tensor that it is to name, or NULL */
    bool refused;
} Name;

typedef struct {
    Editor *ed;
    Buf *report;
    Arena arena;
    const char *folder;
    int refused;
} Restorer;

static bool flag(Json *entry, const char *key)
{
    return json_object_get_boolean(json_get(entry, key));
}

static const char *text_of(Json *entry, const char *key)
{
    return json_str(json_get(entry, key)).at;
}

static bool refuse(Restorer *r, int rc, const char *path, const Err *why)
{
    if (rc < 0) {
        text_escape(r->report, str(arena_printf(&r->arena, "refused %s: %s", path, why->msg)));
        buf_byte(r->report, '\n');
        r->refused++;
    }
    return rc < 0;
}

static int find_folder(Restorer *r, const char *path, Node **folder, Err *err)
{
    if (!path_stays_inside(str(path)) || !strchr(path, '/') || strlen(path_name(path)) > 255)
        return REFUSE(err, "that is not a path in the tree");
    *folder = r->ed->tree.root;
    /* Removed folders count, as what is removed from them is found through them. */
    Str rest = str(path_folder(&r->arena, path));
    for (Str name; (name = text_token(&rest, "/")).n;) {
        const char *text = arena_str(&r->arena, name).at;
        const Link *link = (*folder)->folder ? folder_find(*folder, text) : NULL;
        if (link)
            *folder = link->node;
        else
            TRY(tree_lookup(&r->ed->tree, *folder, text, folder, err));
    }
    return (*folder)->folder ? check_writable(r->ed, *folder, err)
                             : FAIL(err, ENOTDIR, "its folder is not one");
}

static int check_unchanged(Restorer *r, Json *entry, const Node *node, Err *err)
{
    const char *now = "";
    if (node && node->subject)
        node = node->subject;
    if (node && (node->tensor || node->field))
        TRY(unsaved_fingerprint(&r->arena, node->tensor, node->field, &now, err));
    if (strcmp(now, text_of(entry, "was")) == 0)
        return 0;
    return FAIL(err, ESTALE, "it has changed in the checkpoint since the edit was saved");
}

static int resolve_name(Restorer *r, Name *name, Err *err)
{
    Node *folder;
    const char *from = text_of(name->json, "from"), *tensor = text_of(name->json, "tensor");
    if (*tensor) {
        TRY(tree_resolve(&r->ed->tree, tensor, &name->tensor, err));
        if (!name->tensor->tensor)
            return REFUSE(err, "'%s' is not a tensor", tensor);
    }
    if (!*from)
        return 0;
    TRY(find_folder(r, from, &folder, err));
    Link *link = folder_find(folder, path_name(from));
    if (!link || !link->origin || link->unnamed || link->listed ||
        !link->node->folder != !flag(name->json, "folder"))
        return FAIL(err, ENOENT, "the checkpoint no longer has '%s'", from);
    if (json_get(name->json, "was"))
        TRY(check_unchanged(r, name->json, link->node, err));
    link_note_change(&r->ed->tree, link);
    name->link = link;
    return 0;
}

static int place_old(Restorer *r, const Name *name, Node *folder, Err *err)
{
    Tree *tree = &r->ed->tree;
    Link *link = name->link, *occupant = folder_find(folder, path_name(name->path));
    bool displaced = flag(name->json, "displaced") && flag(name->json, "removed");
    if (folder != link->home || strcmp(path_name(name->path), link->origin->name) != 0) {
        TRY(check_free(link->origin, err));
        TRY(folder->area == link->node->area
                ? check_name(tree, folder, path_name(name->path),
                             link->node->folder ? ITEM_NESTS : ITEM_OPEN | ITEM_STRINGS,
                             link->origin, err)
                : REFUSE(err, "it cannot move there"));
    }
    for (const Link *above = folder->names; above; above = above->folder->names)
        if (above == link)
            return REFUSE(err, "a folder cannot be moved into itself");
    if (occupant ||
        (name->tensor && !(link->origin->kind == ITEM_TENSOR && (link->origin->flags & ITEM_FREE))))
        return FAIL(err, EEXIST, "the checkpoint has something else in that place");
    TRY(link_move(tree, link, folder, path_name(name->path), err));
    if (name->tensor)
        link_point(tree, link, name->tensor);
    link->removed = flag(name->json, "removed");
    return displaced ? displace(r->ed, link, err) : 0;
}

static int place_name(Restorer *r, const Name *name, Err *err)
{
    Node *folder, *made;
    TRY(find_folder(r, name->path, &folder, err));
    if (name->link)
        return place_old(r, name, folder, err);
    if (flag(name->json, "folder"))
        return edit_mkdir(r->ed, folder, path_name(name->path), &made, err);
    if (name->tensor)
        return edit_link(r->ed, name->tensor, folder, path_name(name->path), &made, err);
    TRY(tree_resolve(&r->ed->tree, text_of(name->json, "same"), &made, err));
    return edit_link(r->ed, made, folder, path_name(name->path), &made, err);
}

/* Folders before their content, and a removal before what took its name. */
static int by_depth(const void *a, const void *b)
{
    const Name *x = a, *y = b;
    size_t i = 2 * x->depth + !flag(x->json, "displaced"),
           k = 2 * y->depth + !flag(y->json, "displaced");
    return i != k ? (i > k) - (i < k) : (x->index > y->index) - (x->index < y->index);
}

/* One that was refused goes back, in place of any that has taken its name. */
static int put_back(Restorer *r, Link *link, Err *err)
{
    while (link) {
        Link *occupant = folder_find(link->home, link->origin->name);
        if (occupant == link)
            return 0;
        if (occupant && !occupant->home) {
            discard_link(r->ed, occupant);
            occupant = NULL;
        } else if (occupant) {
            link_unname(occupant);
        }
        TRY(link_move(&r->ed->tree, link, link->home, link->origin->name, err));
        link->removed = link->due = false;
        link = occupant;
    }
    return 0;
}

static int restore_names(Restorer *r, Name *names, size_t n, Err *err)
{
    Err why;
    for (size_t i = 0; i < n; i++)
        if ((names[i].refused = refuse(r, resolve_name(r, &names[i], &why), names[i].path, &why)))
            names[i].tensor = NULL;
    for (size_t i = 0; i < n; i++) {
        if (names[i].link)
            link_unname(names[i].link);
        if (names[i].tensor)
            node_hold(names[i].tensor);
    }
    for (size_t i = 0; i < n; i++)
        if (!names[i].refused && !json_get(names[i].json, "same"))
            names[i].refused = refuse(r, place_name(r, &names[i], &why), names[i].path, &why);
    for (size_t i = 0; i < n; i++) {
        if (names[i].refused && names[i].link)
            TRY(put_back(r, names[i].link, err));
        if (names[i].tensor)
            node_release(&r->ed->tree, names[i].tensor, 1);
    }
    return 0;
}

static int read_bytes(Restorer *r, Json *entry, Stage *stage, Err *err)
{
    Json *written = json_get(entry, "written");
    uint64_t size = json_object_get_uint64(json_get(entry, "size")),
             kept = json_object_get_uint64(json_get(entry, "kept"));
    const char *path = path_join(&r->arena, r->folder, text_of(entry, "path"));
    Arena *scratch = arena_child(&r->arena);
    Source *source;
    if (strcmp(path, path_real(scratch, path)) != 0)
        return REFUSE(err, "its saved file is a symbolic link");
    TRY(source_open(scratch, path, &source, err));
    if (source->blob.size != size || kept > MIN(size, stage->base_len))
        return DAMAGED(err, "its saved file is not of the size that the manifest gives");
    stage_truncate(stage, kept);
    for (size_t i = 0; i < json_count(written); i += 2) {
        uint64_t start = json_object_get_uint64(json_at(written, i)),
                 end = json_object_get_uint64(json_at(written, i + 1));
        if (start > end || end > size)
            return DAMAGED(err, "the manifest gives it a range that it does not have");
        TRY(stage_copy(stage, (Span){&source->blob, start, end - start}, start, err));
    }
    stage_truncate(stage, size);
    arena_free(scratch);
    return 0;
}

static int fill_file(Restorer *r, Json *entry, Node *node, Err *err)
{
    Layout layout = {0};
    TRY(shape_parse(str(text_of(entry, "shape")), &layout, err));
    if (json_get(entry, "dtype"))
        TRY(dtype_parse(str(text_of(entry, "dtype")), &layout.dtype, err));
    if (json_get(entry, "written")) {
        Stage *stage = stage_new(node->tensor ? node->tensor->bytes : NULL);
        int rc = stage ? read_bytes(r, entry, stage, err) : FAIL_MEMORY(err);
        if (rc < 0)
            stage_free(stage);
        TRY(rc < 0 ? rc : replace_stage(r->ed, node, stage, err));
    }
    Pending *p = node_pend(&r->ed->tree, node);
    if (!p)
        return FAIL_MEMORY(err);
    p->layout = layout;
    p->has_shape = json_get(entry, "shape");
    p->cast = flag(entry, "cast");
    p->torn = flag(entry, "torn");
    p->backup = flag(entry, "backup");
    if (area_is_view(node->area) && !p->backup)
        set_refusal(p, "it was restored; 'ckptfs commit' reads it again");
    node_changed(node);
    return 0;
}

static int restore_file(Restorer *r, Json *entry, Err *err)
{
    Tree *tree = &r->ed->tree;
    const char *path = text_of(entry, "path");
    Node *folder, *node = NULL;
    TRY(find_folder(r, path, &folder, err));
    int rc = tree_lookup(tree, folder, path_name(path), &node, err);
    TRY(rc == -ENOENT ? 0 : rc);
    TRY(check_unchanged(r, entry, rc == 0 ? node : NULL, err));
    if (rc == 0) {
        TRY(node->folder ? FAIL(err, EISDIR, "it is a folder now")
                         : check_writable(r->ed, node, err));
        return fill_file(r, entry, node, err);
    }
    if (!(node = node_new(tree, NODE_FILE, folder->area, folder->ino, path_name(path))))
        return FAIL_MEMORY(err);
    rc = fill_file(r, entry, node_hold(node), err);
    if (rc == 0)
        rc = adopt_file(r->ed, folder, path_name(path), node, err);
    if (rc == 0 && flag(entry, "backup") && !node->names->home)
        node->names->scratch = true;
    node_release(tree, node, 1);
    return rc;
}

static int read_manifest(Restorer *r, Json **root, Err *err)
{
    Buf folder = {.arena = &r->arena};
    Source *source;
    Str text;
    edit_find_unsaved(r->ed, &folder);
    if (!folder.n)
        return FAIL(err, ENOENT, "the checkpoint has no unsaved edits beside it");
    r->folder = folder.at;
    TRY(source_open(&r->arena, path_join(&r->arena, r->folder, MANIFEST), &source, err));
    if (source->seen.st_uid != geteuid() && source->seen.st_uid != 0)
        return FAIL(err, EPERM, "'%s' belongs to another user", r->folder);
    if (source->blob.size > LARGEST_HEADER)
        return FAIL(err, EFBIG, "'%s' is larger than the limit of %d bytes", source->path,
                    LARGEST_HEADER);
    TRY(blob_load(&r->arena, blob_whole(&source->blob), &text, err));
    int rc = json_parse(&r->arena, text, root, err);
    if (rc == 0 && strcmp(text_of(*root, "format"), MANIFEST_FORMAT) != 0)
        rc = DAMAGED(err, "it is not a manifest of unsaved edits");
    if (rc == 0 && json_object_get_int64(json_get(*root, "version")) != MANIFEST_VERSION)
        rc = FAIL(err, ENOTSUP, "it was written by a later ckptfs");
    return rc < 0 ? FAIL_WITHIN(err, rc, "cannot read '%s'", source->path) : 0;
}

static int restore(void *context, Err *err)
{
    Restorer *r = context;
    Buf status = {.arena = &r->arena};
    Json *root;
    Err why;
    int pending = edit_status(r->ed, &status, err);
    if (pending != 0)
        return pending < 0
                   ? pending
                   : FAIL(err, EBUSY, "other changes are pending; commit or revert them first");
    TRY(read_manifest(r, &root, err));
    Json *list = json_get(root, "names"), *files = json_get(root, "files");
    size_t n = json_count(list);
    Name *names = NEW_ARRAY(&r->arena, Name, n);
    for (size_t i = 0; i < n; i++) {
        names[i] =
            (Name){.json = json_at(list, i), .path = text_of(json_at(list, i), "path"), .index = i};
        for (const char *c = names[i].path; *c; c++)
            names[i].depth += *c == '/';
    }
    qsort(names, n, sizeof *names, by_depth);
    note_change(r->ed);
    TRY(restore_names(r, names, n, err));
    for (size_t i = 0; i < json_count(files); i++)
        refuse(r, restore_file(r, json_at(files, i), &why), text_of(json_at(files, i), "path"),
               &why);
    for (size_t i = 0; i < n; i++)
        if (!names[i].refused && json_get(names[i].json, "same"))
            refuse(r, place_name(r, &names[i], &why), names[i].path, &why);
    text_escape(r->report, str(arena_printf(&r->arena, "restored %zu of %zu changes from %s",
                                            n + json_count(files) - (size_t)r->refused,
                                            n + json_count(files), r->folder)));
    buf_byte(r->report, '\n');
    free(r->ed->restored);
    r->ed->restored = r->refused ? NULL : strdup(r->folder);
    return r->refused;
}

int edit_restore(Editor *ed, Buf *report, Err *err)
{
    Restorer r = {.ed = ed, .report = report};
    if (!ed->tree.store.writable)
        return FAIL(err, EROFS, "the mount is read-only");
    int rc = arena_guard(restore, &r, err);
    arena_free(&r.arena);
    return rc;
}
