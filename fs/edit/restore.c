#include "fs/edit/restore.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/model/nest.h"
#include "fs/edit/field.h"
#include "fs/edit/keys.h"
#include "fs/edit/places.h"
#include "fs/edit/restore_names.h"
#include "fs/edit/restore_program.h"
#include "fs/edit/rules.h"
#include "fs/edit/status.h"
#include "fs/tree/bind.h"
#include "fs/tree/change.h"
#include "fs/tree/content.h"
#include "fs/tree/folder.h"
#include "fs/tree/link.h"
#include "fs/tree/log.h"

#include <stdlib.h>

typedef struct {
    const char *folder;
    Json *entry;
    Stage *stage;
    Arena arena;
} Reading;

static int read_bytes(void *context, Err *err)
{
    Reading *in = context;
    Stage *stage = in->stage;
    Json *written = json_get(in->entry, "written");
    uint64_t size = json_uint64(json_get(in->entry, "size")),
             kept = json_uint64(json_get(in->entry, "kept"));
    const char *path = path_join(&in->arena, in->folder, entry_text(in->entry, "path"));
    Source *source;
    if (strcmp(path, path_real(&in->arena, path)) != 0)
        return REFUSE(err, "its saved file is a symbolic link");
    TRY(source_open(&in->arena, path, &source, err));
    if (source->blob.size != size || kept > MIN(size, stage->base_len))
        return DAMAGED(err, "its saved file is not of the size that the manifest gives");
    stage_truncate(stage, kept);
    for (size_t i = 0; i < json_count(written); i += 2) {
        uint64_t start = json_uint64(json_at(written, i)),
                 end = json_uint64(json_at(written, i + 1));
        if (start > end || end > size)
            return DAMAGED(err, "the manifest gives it a range that it does not have");
        TRY(stage_copy(stage, (Span){&source->blob, start, end - start}, start, err));
    }
    stage_truncate(stage, size);
    return 0;
}

static int restore_bytes(Restorer *r, Json *entry, Node *file, Err *err)
{
    if (!json_get(entry, "written") && !file->tensor)
        return DAMAGED(err, "the manifest does not give its bytes");
    if (!json_get(entry, "written"))
        return content_apply(r->tree, file, ON_ADJUST, err);
    Reading in = {r->folder, entry, stage_new(file->tensor ? file->tensor->bytes : NULL), {0}};
    int rc = in.stage ? UNLOCKED(r->tree, arena_guard(read_bytes, &in, err)) : FAIL_MEMORY(err);
    arena_free(&in.arena);
    if (rc < 0)
        trash_add(r->tree, in.stage);
    return rc < 0 ? rc : content_set_stage(r->tree, file, in.stage, ON_REPLACE, err);
}

static int restore_content(Restorer *r, Json *entry, Node *file, Err *err)
{
    Layout layout = {0};
    bool backup = entry_flag(entry, "backup");
    TRY(shape_parse(str(entry_text(entry, "shape")), &layout, err));
    if (json_get(entry, "dtype"))
        TRY(dtype_parse(str(entry_text(entry, "dtype")), &layout.dtype, err));
    Value type = {0};
    if (json_get(entry, "type") && field_is_typed(r->tree, file))
        TRY(value_parse_type(str(entry_text(entry, "type")), &type, err));
    TRY(restore_bytes(r, entry, file, err));
    Content *content = file->content;
    content->type = type;
    content->layout = layout;
    content->has_shape = json_get(entry, "shape");
    content->making = backup                      ? MADE_AS_BACKUP
                      : entry_flag(entry, "cast") ? MADE_BY_CAST
                                                  : MADE_BY_WRITING;
    if (entry_flag(entry, "torn"))
        content_advance(r->tree, file, ON_FAILED_WRITE);
    if (file->area->view && !backup)
        change_refuse(r->tree, &content->change, "it was restored; 'ckptfs commit' reads it again");
    node_changed(file);
    return 0;
}

static int restore_new_file(Restorer *r, Json *entry, Node *folder, const char *name, Err *err)
{
    Node *file = node_create(r->tree, folder->area->files, folder, name);
    if (!file)
        return FAIL_MEMORY(err);
    int rc = restore_content(r, entry, node_hold(file), err);
    if (rc == 0)
        rc = folder_find_gone(folder, name, false) ? adopt_file(r->tree, folder, name, file, err)
                                                   : name_add(r->tree, folder, name, file, err);
    /* The file gets only the shape and dtype that were saved, and none from a tensor that had its
     * name before. */
    if (rc == 0 && !json_get(entry, "dtype"))
        file->content->layout.dtype = DT_NONE;
    if (rc == 0)
        file->content->has_shape = json_get(entry, "shape");
    node_release(r->tree, file, 1);
    return rc;
}

/* A backup whose folder was scratch too, or is removed, comes back at the top of its area. */
static int restore_backup(Restorer *r, Json *entry, Err *err)
{
    const char *path = entry_text(entry, "path"), *name = path_name(path);
    Node *folder, *taken;
    int rc = find_folder(r, path, false, &folder, err);
    if (rc == -ENOENT || rc == -ENOTDIR)
        rc = find_folder(r, arena_printf(&r->arena, "%.*s/%s", (int)strcspn(path, "/"), path, name),
                         false, &folder, err);
    TRY(rc);
    while (!name_is_scratch(folder, name) || folder_find_gone(folder, name, false) ||
           (rc = tree_lookup(r->tree, folder, name, &taken, err)) == 0)
        name = arena_printf(&r->arena, "%s~", name);
    return rc == -ENOENT ? restore_new_file(r, entry, folder, name, err) : rc;
}

static int restore_file(Restorer *r, Json *entry, Err *err)
{
    const char *path = entry_text(entry, "path");
    Node *folder, *file = NULL;
    if (entry_flag(entry, "backup"))
        return restore_backup(r, entry, err);
    TRY(find_folder(r, path, false, &folder, err));
    int rc = tree_lookup(r->tree, folder, path_name(path), &file, err);
    TRY(rc == -ENOENT ? 0 : rc);
    TRY(check_unchanged(r, entry, rc == 0 ? file : NULL, err));
    if (rc < 0)
        return restore_new_file(r, entry, folder, path_name(path), err);
    if (file->kind != file->area->files)
        return FAIL(err, EISDIR, "it is not a file that can be written");
    return restore_content(r, entry, file, err);
}

/* A mount under nest keeps the paths that were typed, and its manifest speaks of those. */
static int restore_paths(Restorer *r, Err *err)
{
    Tree *tree = r->tree;
    if (!r->paths.n || !tree_nests(tree))
        return 0;
    Draft *landing = draft_new(&r->arena, tree->store.model);
    tree->broken = true;
    int taken = nest_take_paths(&tree->store.model, r->paths, landing, err);
    tree->broken = tree->store.model != landing->model;
    if (taken > 0)
        tree_rebind(tree, landing, NULL, 0);
    return taken < 0 ? taken : tree_check_usable(tree, err);
}

static int restore(void *context, Err *err)
{
    Restorer *r = context;
    Err why;
    TRY(manifest_read(r, err));
    TRY(restore_paths(r, err));
    TRY(restore_names(r, err));
    TRY(restore_program(r, err));
    for (size_t i = 0; i < json_count(r->files); i++)
        entry_refused(r, json_at(r->files, i), restore_file(r, json_at(r->files, i), &why), &why);
    restore_further_names(r);
    size_t total = json_count(r->names) + json_count(r->program) + json_count(r->files);
    text_line(r->report, str(arena_printf(&r->arena, "restored %zu of %zu changes from %s",
                                          total - (size_t)r->refused, total, r->folder)));
    if (r->refused)
        buf_puts(
            r->report,
            "that folder stays, as it has the refused edits; remove it if you do not need them\n");
    free(r->ed->restored);
    r->ed->restored = r->refused ? NULL : strdup(r->folder);
    return r->refused;
}

int edit_restore(Editor *ed, Buf *report, Err *err)
{
    Restorer r = {.ed = ed, .tree = &ed->tree, .report = report};
    Buf status = {0};
    if (!ed->tree.store.writable)
        return FAIL(err, EROFS, "the mount is read-only");
    int rc = edit_status(ed, &status, err);
    buf_free(&status);
    if (rc != 0)
        return rc < 0 ? rc
                      : FAIL(err, EBUSY, "other changes are pending; commit or revert them first");
    rc = arena_guard(restore, &r, err);
    arena_free(&r.arena);
    return rc;
}

static int mention(void *context, Err *err)
{
    Restorer *r = context;
    const HistoryFolder *history = &r->tree->store.history.place;
    const char *main = r->tree->store.model->main;
    /* What a failed `ckptfs edit` left was mentioned then, and is seldom wanted. */
    if (unsaved_newest(&r->arena, history, main, UNSAVED_IN_HISTORY))
        tree_log(r->tree, NULL,
                 "'%s' holds edits that were not saved; 'ckptfs restore' brings them back into "
                 "this mount",
                 unsaved_newest(&r->arena, history, main, UNSAVED_PLACES));
    return 0;
}

void edit_mention_unsaved(Editor *ed)
{
    Restorer r = {.tree = &ed->tree};
    Err ignored;
    if (ed->tree.store.writable)
        arena_guard(mention, &r, &ignored);
    arena_free(&r.arena);
}
