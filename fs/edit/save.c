#include "fs/edit/save.h"

#include "core/base/json.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "core/model/nest.h"
#include "fs/edit/keys.h"
#include "fs/edit/manifest.h"
#include "fs/tree/change.h"
#include "fs/tree/content.h"
#include "fs/tree/link.h"
#include "fs/tree/program.h"

#include <stdlib.h>

typedef struct {
    const Tree *tree;
    UnsavedPlace place;
    Arena arena;
    Buf report;
    const char *folder; /* made when the first thing is kept */
    Json *names, *files, *program;
    size_t empty_prefixes; /* among the names; they alone are not worth keeping */
    Map folders;           /* those that are still to be synced */
    StrVec to_sync;
} Saver;

static int write_file(Saver *s, const char *name, Blob *content, Err *err)
{
    const Store *store = &s->tree->store;
    Output out;
    if (!s->folder)
        TRY(unsaved_make(&s->arena, &store->history.place, store->model->main, s->place, &s->folder,
                         err));
    const char *path = path_join(&s->arena, s->folder, name),
               *folder = path_folder(&s->arena, path);
    void **known = map_slot(&s->arena, &s->folders, str(folder));
    if (!*known) {
        *known = s;
        PUSH(&s->arena, &s->to_sync, str(folder));
        TRY(io_make_folders(store->io, folder, err));
    }
    int rc = output_create(&out, store->io, path, 0600, err);
    if (rc == 0)
        rc = output_span(&out, blob_whole(content), 0, err);
    return output_close(&out, rc == 0 ? output_sync(&out, err) : rc, err);
}

/* The manifest gets its name only when it, and all that it lists, is durable. */
static int write_manifest(Saver *s, Json *root, Err *err)
{
    const Io *io = s->tree->store.io;
    Buf text = {.arena = &s->arena};
    json_print(&text, root, true);
    buf_byte(&text, '\n');
    TRY(write_file(s, MANIFEST NEW_SUFFIX, blob_memory(&s->arena, buf_view(&text)), err));
    for (size_t i = 0; i < s->to_sync.n; i++)
        TRY(io_sync_folder(io, s->to_sync.at[i].at, err));
    TRY(io_rename(io, path_join(&s->arena, s->folder, MANIFEST NEW_SUFFIX),
                  path_join(&s->arena, s->folder, MANIFEST), err));
    return io_sync_folder(io, s->folder, err);
}

static void set_text(Saver *s, Json *entry, const char *key, const char *text)
{
    json_set(&s->arena, entry, key, json_string(&s->arena, str(text)));
}

static void set_flag(Saver *s, Json *entry, const char *key, bool flag)
{
    if (flag)
        json_set(&s->arena, entry, key, json_bool(true));
}

static Json *new_entry(Saver *s, Json *list, const char *path)
{
    Json *entry = json_new(&s->arena, JSON_OBJECT);
    json_push(&s->arena, list, entry);
    set_text(s, entry, "path", path);
    return entry;
}

static const char *stored_path(Saver *s, const Item *item, const Area *area)
{
    Buf path = {.arena = &s->arena};
    buf_printf(&path, "%s/", area->name);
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
    manifest_fingerprint(&s->arena, tensor, field, &was, &ignored);
    set_text(s, entry, "was", was);
}

static void set_ranges(Saver *s, Json *entry, uint64_t size, uint64_t kept, Ranges ranges)
{
    Json *written = json_new(&s->arena, JSON_ARRAY);
    json_set(&s->arena, entry, "written", written);
    json_set(&s->arena, entry, "size", json_int(&s->arena, (int64_t)size));
    json_set(&s->arena, entry, "kept", json_int(&s->arena, (int64_t)kept));
    for (size_t i = 0; i < ranges.n; i++) {
        json_push(&s->arena, written, json_int(&s->arena, (int64_t)ranges.at[i].start));
        json_push(&s->arena, written, json_int(&s->arena, (int64_t)ranges.at[i].end));
    }
}

/* What is not written is filled in from the checkpoint, if that can still be read. */
static int write_stage(Saver *s, const char *path, Stage *stage, bool *is_whole, Err *err)
{
    Stage alone = *stage;
    alone.base = blob_zeros();
    *is_whole = true;
    if (stage->base_len && write_file(s, path, &stage->blob, err) == 0)
        return 0;
    *is_whole = !stage->base_len;
    return write_file(s, path, &alone.blob, err);
}

static Json *describe_file(Saver *s, const Node *file, const char *path)
{
    const Content *content = file->content;
    Json *entry = new_entry(s, s->files, path);
    Buf shape = {.arena = &s->arena};
    Layout layout;
    bool has_shape = node_layout(file, &layout) || content->has_shape;
    shape_print(&shape, layout_shape(&layout));
    if (has_shape)
        set_text(s, entry, "shape", buf_text(&shape));
    if (layout.dtype)
        set_text(s, entry, "dtype", dtype_name(layout.dtype));
    if (content->type.type) {
        Buf type = {.arena = &s->arena};
        value_print_type(&type, &content->type);
        set_text(s, entry, "type", type.at);
    }
    set_flag(s, entry, "cast", content_is_cast(file));
    set_flag(s, entry, "torn", content->state == CONTENT_TORN);
    return entry;
}

static int save_content(Saver *s, const Node *file, const char *path, Err *err)
{
    const Node *named = node_named(file);
    Stage *stage = content_stage(file);
    Json *entry = describe_file(s, file, path);
    set_fingerprint(s, entry, named->tensor, named->field);
    if (!stage)
        return 0;
    set_ranges(s, entry, stage->blob.size, stage->base_len, stage->written);
    return write_stage(s, path, stage, &(bool){0}, err);
}

/* A tensor that was edited under a scratch name has bytes that are nowhere else, as a backup has.
 */
static int save_scratch(Saver *s, const Link *link, const char *path, Err *err)
{
    const Node *file = link->node;
    Stage *stage = content_stage(file);
    if (!file->content || node_name(file) || link != node_name_in(file, NAME_SCRATCH))
        return 0;
    bool readable = !file->tensor || store_check_tensor(&s->tree->store, file->tensor, err) == 0;
    if (!(file->tensor || file->content->making == MADE_AS_BACKUP) || !(stage || readable)) {
        text_line_after(&s->report, "dropped the scratch file ", str(path));
        return 0;
    }
    Json *entry = describe_file(s, file, path);
    Range all = {0, stage ? stage->blob.size : file->tensor->bytes->size};
    set_flag(s, entry, "backup", true);
    bool is_whole = true;
    TRY(stage ? write_stage(s, path, stage, &is_whole, err)
              : write_file(s, path, file->tensor->bytes, err));
    set_ranges(s, entry, all.end, 0, stage && !is_whole ? stage->written : (Ranges){&all, 1, 1});
    return 0;
}

/* Whether a removed link's path is another's, or leads through another's. */
static bool is_displaced(const Link *link)
{
    for (; link && name_is_gone(link->state); link = link->folder->names)
        if (link->state == NAME_VACATED || strchr(link->name, '/') ||
            folder_find(link->folder, link->name))
            return true;
    return false;
}

/* A name that is parked is never removed but with its folder, so it is saved as if it were there.
 */
static bool is_removed(const Link *link)
{
    return link->state == NAME_PARKED ? name_is_gone(link->folder->names->state)
                                      : name_is_gone(link->state);
}

static const char *tensor_path(Saver *s, const Node *node)
{
    return stored_path(s, model_shown(s->tree->store.model, node->tensor->item), node->area);
}

/* A place that is to hold a new tensor is saved as a removal, and that tensor as a new file. */
static void save_place(Saver *s, const Link *link, const char *path)
{
    const Node *node = link->node;
    const Item *origin = link->origin;
    bool gone = is_removed(link), refilled = !gone && node_is_plain(node);
    Json *entry = new_entry(s, s->names, path);
    set_text(s, entry, "from", stored_path(s, origin, node->area));
    set_flag(s, entry, "folder", node->folder);
    set_flag(s, entry, "removed", gone || refilled);
    set_flag(s, entry, "displaced", refilled || is_displaced(link));
    if (node->tensor && link_is_retargeted(link))
        set_text(s, entry, "tensor", tensor_path(s, node));
    if ((gone || link_is_retargeted(link)) && !node->folder)
        set_fingerprint(s, entry, origin->kind == ITEM_TENSOR ? origin->tensor : NULL,
                        origin->kind == ITEM_VALUE ? origin->field : NULL);
}

static void save_name(Saver *s, const Link *link, const char *path)
{
    const Node *node = link->node;
    bool differs = link->origin && !strchr(link->name, '/') && !node_is_plain(node) &&
                   (link_is_moved(s->tree, link) || link_is_retargeted(link));
    if (role_of(node) > AREA_META || (link->state == NAME_PARKED && !is_removed(link) && !differs))
        return;
    if (link->origin)
        save_place(s, link, path);
    if (!name_is_live(link->state))
        return;
    if (node_is_plain(node) && node_name(node) != link) {
        Buf same = {.arena = &s->arena};
        link_path(&same, node_name(node));
        set_text(s, new_entry(s, s->names, path), "same", same.at);
    } else if (!link->origin && node->tensor) {
        set_text(s, new_entry(s, s->names, path), "tensor", tensor_path(s, node));
    } else if (!link->origin && node->folder) {
        set_flag(s, new_entry(s, s->names, path), "folder", true);
    }
}

static void save_member(Saver *s, const Link *link, const char *path)
{
    Json *entry = new_entry(s, s->program, path);
    set_text(s, entry, "from",
             path_join(&s->arena, path_folder(&s->arena, path), link_stored_name(link)));
    set_flag(s, entry, "removed", name_is_gone(link->state));
}

static int save_change(Saver *s, const Change *change, Buf *path, Err *err)
{
    const Link *link = change_link(change);
    const Node *file = link ? NULL : change_content(change)->node;
    buf_cut(path, 0);
    if (file) {
        node_path(path, file);
        bool pending = content_state(file) != CONTENT_IMPORTED && node_name(node_named(file));
        return pending ? save_content(s, file, path->at, err) : 0;
    }
    link_path(path, link);
    if (link->state == NAME_SCRATCH)
        return save_scratch(s, link, path->at, err);
    if (link_op(link) || link_var(link))
        save_member(s, link, path->at);
    size_t before = json_count(s->names);
    save_name(s, link, path->at);
    s->empty_prefixes += link_is_empty_prefix(s->tree, link) ? json_count(s->names) - before : 0;
    return 0;
}

static int save(void *context, Err *err)
{
    Saver *s = context;
    Json *root = json_new(&s->arena, JSON_OBJECT);
    Buf path = {.arena = &s->arena};
    set_text(s, root, "format", MANIFEST_FORMAT);
    json_set(&s->arena, root, "version", json_int(&s->arena, MANIFEST_VERSION));
    set_flag(s, root, "nest", tree_nests(s->tree));
    json_set(&s->arena, root, "names", s->names = json_new(&s->arena, JSON_ARRAY));
    json_set(&s->arena, root, "files", s->files = json_new(&s->arena, JSON_ARRAY));
    s->program = json_new(&s->arena, JSON_ARRAY);
    EACH_CHANGE (change, s->tree)
        TRY(save_change(s, change, &path, err));
    if (json_count(s->names) == s->empty_prefixes && !json_count(s->files) &&
        !json_count(s->program))
        return 0;
    if (json_count(s->program)) {
        json_set(&s->arena, root, "program", s->program);
        set_text(s, root, "listing",
                 manifest_programs_fingerprint(&s->arena, s->tree->store.model));
    }
    if (tree_nests(s->tree)) {
        buf_cut(&path, 0);
        nest_print_paths(&path, s->tree->store.model);
        json_set(&s->arena, root, "paths", json_string(&s->arena, buf_view(&path)));
    }
    TRY(write_manifest(s, root, err));
    text_line_after(&s->report, "kept the uncommitted changes in ", str(s->folder));
    return 1;
}

static int save_in(const Tree *tree, UnsavedPlace place, Buf *report, Err *err)
{
    Saver s = {.tree = tree, .place = place, .report.arena = &s.arena};
    int rc = arena_guard(save, &s, err);
    if (rc >= 0)
        buf_str(report, buf_view(&s.report));
    else if (s.folder)
        folder_remove(s.folder);
    arena_free(&s.arena);
    return rc;
}

static int save_anywhere(Editor *ed, UnsavedPlace place, Buf *report, Err *err)
{
    Err first;
    int rc = save_in(&ed->tree, place, report, &first);
    if (rc < 0 && (rc = save_in(&ed->tree, UNSAVED_ELSEWHERE, report, err)) < 0)
        return FAIL_WITHIN(err, rc, "%s; saving the changes elsewhere failed too", first.msg);
    /* All that an earlier folder brought back is now committed, reverted or kept anew. */
    if (ed->restored)
        folder_remove(ed->restored);
    free(ed->restored);
    ed->restored = NULL;
    return rc;
}

int edit_save(Editor *ed, UnsavedPlace place, Buf *report, Err *err)
{
    TRY(tree_check_usable(&ed->tree, err));
    return UNLOCKED(&ed->tree, save_anywhere(ed, place, report, err));
}
