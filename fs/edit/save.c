/* Keeping what could not be committed, when a mount ends. */
#include "core/base/path.h"
#include "core/base/text.h"
#include "fs/edit/unsaved.h"

#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    Editor *ed;
    Buf *report;
    Arena arena;
    const char *folder; /* made when the first thing is kept */
    Json *names, *files;
} Saver;

static void unsaved_path(Buf *out, const Editor *ed, unsigned number)
{
    buf_cut(out, 0);
    buf_printf(out, number > 1 ? "%s.unsaved.%u" : "%s.unsaved", ed->tree.store.model->main,
               number);
}

/* Numbers only go up, so the newest is the highest, even if earlier ones have been removed. */
static unsigned newest_number(const Editor *ed, bool folders_only)
{
    enum { LONGEST_GAP = 100 };
    Buf path = {0};
    struct stat st;
    unsigned newest = 0;
    for (unsigned number = 1; number <= newest + LONGEST_GAP; number++) {
        unsaved_path(&path, ed, number);
        if (lstat(buf_text(&path), &st) == 0 && (!folders_only || S_ISDIR(st.st_mode)))
            newest = number;
    }
    buf_free(&path);
    return newest;
}

void edit_find_unsaved(const Editor *ed, Buf *out)
{
    unsigned number = newest_number(ed, true);
    if (number)
        unsaved_path(out, ed, number);
}

int unsaved_fingerprint(Arena *arena, const Tensor *tensor, const Field *field, const char **out,
                        Err *err)
{
    Buf text = {.arena = arena};
    uint64_t hash = 0;
    if (field)
        value_print(&text, &field->value);
    TRY(blob_xxh3(blob_whole(tensor ? tensor->bytes : blob_memory(arena, buf_view(&text))), &hash,
                  err));
    *out = arena_printf(arena, "%016" PRIx64 "%s%s", hash, tensor ? " " : "",
                        tensor ? layout_text(tensor->dtype, tensor->shape).at : "");
    return 0;
}

static int make_folder(Saver *s, Err *err)
{
    const Io *io = s->ed->tree.store.io;
    Buf path = {.arena = &s->arena};
    if (s->folder)
        return 0;
    unsaved_path(&path, s->ed, newest_number(s->ed, false) + 1);
    TRY(io_make_folders(io, path_folder(&s->arena, path.at), err));
    if (io->mkdir(path.at, 0700) < 0)
        return FAIL_ERRNO(err, "cannot make '%s'", path.at);
    s->folder = path.at;
    return io_sync_folder(io, path_folder(&s->arena, path.at), err);
}

static int write_file(Saver *s, const char *name, Blob *content, Err *err)
{
    const Io *io = s->ed->tree.store.io;
    Output out;
    TRY(make_folder(s, err));
    const char *path = path_join(&s->arena, s->folder, name),
               *folder = path_folder(&s->arena, path);
    TRY(io_make_folders(io, folder, err));
    int rc = output_create(&out, io, path, 0600, err);
    if (rc == 0)
        rc = output_span(&out, blob_whole(content), 0, err);
    TRY(output_close(&out, rc == 0 ? output_sync(&out, err) : rc, err));
    return io_sync_folder(io, folder, err);
}

static void set_text(Json *entry, const char *key, const char *text)
{
    json_set(entry, key, json_string(str(text)));
}

static void set_flag(Json *entry, const char *key, bool flag)
{
    if (flag)
        json_set(entry, key, json_made(json_object_new_boolean(true)));
}

static Json *new_entry(Json *list, const char *path)
{
    Json *entry = json_made(json_object_new_object());
    json_push(list, entry);
    set_text(entry, "path", path);
    return entry;
}

static const char *committed_path(Saver *s, const Item *item, Area area)
{
    Buf path = {.arena = &s->arena};
    buf_puts(&path, area == AREA_META ? "meta/" : "params/");
    item_path(&path, item);
    return path.at;
}

/* If the checkpoint cannot be read any more, nothing can be said of what an edit was made to. */
static void set_fingerprint(Saver *s, Json *entry, const Tensor *tensor, const Field *field)
{
    const char *was = "unknown";
    Err ignored;
    if (!tensor && !field)
        return;
    unsaved_fingerprint(&s->arena, tensor, field, &was, &ignored);
    set_text(entry, "was", was);
}

static int save_bytes(Saver *s, Json *entry, const char *path, Stage *stage, Err *err)
{
    Json *written = json_made(json_object_new_array());
    json_set(entry, "written", written);
    json_set(entry, "size", json_int((int64_t)stage->blob.size));
    json_set(entry, "kept", json_int((int64_t)stage->base_len));
    for (size_t i = 0; i < stage->written.n; i++) {
        json_push(written, json_int((int64_t)stage->written.at[i].start));
        json_push(written, json_int((int64_t)stage->written.at[i].end));
    }
    /* What is not written is filled in from the checkpoint, if that can still be read. */
    Stage alone = *stage;
    alone.base = blob_zeros();
    if (stage->base_len && write_file(s, path, &stage->blob, err) == 0)
        return 0;
    return write_file(s, path, &alone.blob, err);
}

static int save_file(Saver *s, Pending *p, const char *path, bool backup, Err *err)
{
    const Node *node = p->node, *owner = node_owner(node);
    Json *entry = new_entry(s->files, path);
    Buf shape = {.arena = &s->arena};
    shape_print(&shape, layout_shape(&p->layout));
    if (p->has_shape)
        set_text(entry, "shape", buf_text(&shape));
    if (p->layout.dtype)
        set_text(entry, "dtype", dtype_name(p->layout.dtype));
    set_flag(entry, "cast", p->cast);
    set_flag(entry, "torn", p->torn);
    set_flag(entry, "backup", backup);
    if (!backup)
        set_fingerprint(s, entry, owner->tensor, owner->field);
    return p->stage ? save_bytes(s, entry, path, p->stage, err) : 0;
}

static void save_name(Saver *s, const Link *link, const char *path)
{
    const Node *node = link->node;
    const Link *first = node_name(node);
    if (node->area > AREA_META || link->scratch || link->parked ||
        (link->home && link->verdict == IGNORED) ||
        (!link->home && node_is_plain(node) && first == link))
        return;
    Json *entry = new_entry(s->names, path);
    if (link->origin)
        set_text(entry, "from", committed_path(s, link->origin, node->area));
    set_flag(entry, "folder", node->folder);
    set_flag(entry, "removed", link->removed);
    set_flag(entry, "displaced", link->unnamed);
    if (node->tensor && (!link->home || link_is_retargeted(link)))
        set_text(entry, "tensor", committed_path(s, node->tensor->item, AREA_PARAMS));
    if (link->origin && (link->removed || link_is_retargeted(link)) && !node->folder)
        set_fingerprint(s, entry, link->origin->kind == ITEM_TENSOR ? link->origin->tensor : NULL,
                        link->origin->kind == ITEM_VALUE ? link->origin->field : NULL);
    if (!link->home && node_is_plain(node)) {
        Buf same = {.arena = &s->arena};
        link_path(&same, first);
        set_text(entry, "same", same.at);
    }
}

static void say(Saver *s, const char *what, const char *path)
{
    buf_puts(s->report, what);
    text_escape(s->report, str(path));
    buf_byte(s->report, '\n');
}

static int save_scratch(Saver *s, const Link *link, const char *path, Err *err)
{
    Node *node = link->node;
    Pending *p = node->pending;
    if (node->folder || !p || p->saved || node_name(node))
        return 0;
    /* A tensor that was edited under a scratch name has bytes that are nowhere else, too. */
    if (p->backup || node->tensor) {
        if (snapshot(s->ed, node, err) < 0 && !node->pending->stage)
            return 0;
        TRY(save_file(s, p, path, true, err));
    } else {
        say(s, "dropped the scratch file ", path);
    }
    p->saved = true;
    return 0;
}

static int remove_entry(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
    return remove(path);
}

static int save(void *context, Err *err)
{
    Saver *s = context;
    Tree *tree = &s->ed->tree;
    Json *root = json_keep(&s->arena, json_made(json_object_new_object()));
    Buf path = {.arena = &s->arena};
    set_text(root, "format", MANIFEST_FORMAT);
    json_set(root, "version", json_int(MANIFEST_VERSION));
    json_set(root, "names", s->names = json_made(json_object_new_array()));
    json_set(root, "files", s->files = json_made(json_object_new_array()));
    judge_all(&(Judge){.tree = tree, .arena = &s->arena, .removals = true});
    for (Pending *p = tree->pending; p; p = p->next) {
        buf_cut(&path, 0);
        node_path(&path, p->node);
        if (!p->absorbed && node_name(node_owner(p->node)))
            TRY(save_file(s, p, path.at, false, err));
    }
    for (const Link *link = tree->changed; link; link = link->next_changed) {
        buf_cut(&path, 0);
        link_path(&path, link);
        if (link->scratch)
            TRY(save_scratch(s, link, path.at, err));
        else
            save_name(s, link, path.at);
    }
    if (json_count(s->names) || json_count(s->files)) {
        Buf text = {.arena = &s->arena};
        json_print(&text, root, true);
        buf_byte(&text, '\n');
        TRY(write_file(s, MANIFEST, blob_memory(&s->arena, buf_view(&text)), err));
        say(s, "kept what the checkpoint does not hold in ", s->folder);
    }
    /* All that an earlier folder brought back is now committed, reverted or kept anew. */
    if (s->ed->restored)
        nftw(s->ed->restored, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    free(s->ed->restored);
    s->ed->restored = NULL;
    return 0;
}

int edit_save(Editor *ed, Buf *report, Err *err)
{
    Saver s = {.ed = ed, .report = report};
    int rc = arena_guard(save, &s, err);
    arena_free(&s.arena);
    return rc;
}
