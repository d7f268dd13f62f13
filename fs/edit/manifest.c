#include "fs/edit/manifest.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "fs/edit/keys.h"
#include "fs/edit/rules.h"
#include "fs/tree/bind.h"
#include "fs/tree/folder.h"
#include "fs/tree/link.h"

#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

static int read_newest(void *restorer, Err *err)
{
    Restorer *r = restorer;
    Source *source;
    Str text;
    Json *root = NULL;
    const Store *store = &r->tree->store;
    if (!(r->folder =
              unsaved_newest(&r->arena, &store->history.place, store->model->main, UNSAVED_PLACES)))
        return FAIL(err, ENOENT, "the checkpoint has no unsaved edits beside it");
    TRY(source_open(&r->arena, path_join(&r->arena, r->folder, MANIFEST), &source, err));
    if (source->seen.st_uid != geteuid() && source->seen.st_uid != 0)
        return FAIL(err, EPERM, "'%s' belongs to another user", r->folder);
    if (source->blob.size > LARGEST_HEADER)
        return FAIL(err, EFBIG, "'%s' is larger than the limit of %d bytes", source->path,
                    LARGEST_HEADER);
    TRY(blob_load(&r->arena, blob_whole(&source->blob), &text, err));
    int rc = json_parse(&r->arena, text, &root, err);
    if (rc == 0 && strcmp(entry_text(root, "format"), MANIFEST_FORMAT) != 0)
        rc = DAMAGED(err, "it is not a manifest of unsaved edits");
    if (rc == 0 && json_int64(json_get(root, "version")) != MANIFEST_VERSION)
        rc = FAIL(err, ENOTSUP, "it was written by a later ckptfs");
    if (rc == 0 && entry_flag(root, "nest") != tree_nests(r->tree))
        rc = REFUSE(err, "its paths are those of a mount %s -o nest, so mount in that way",
                    tree_nests(r->tree) ? "without" : "with");
    if (rc < 0)
        return FAIL_WITHIN(err, rc, "cannot read '%s'", source->path);
    r->paths = json_str(json_get(root, "paths"));
    r->names = json_get(root, "names");
    r->files = json_get(root, "files");
    r->program = json_get(root, "program");
    r->listing = entry_text(root, "listing");
    return 0;
}

int manifest_fingerprint(Arena *arena, const Tensor *tensor, const Field *field, const char **out,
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

const char *manifest_programs_fingerprint(Arena *arena, const Model *model)
{
    Buf text = {.arena = arena};
    for (size_t p = 0; p < model->programs.n; p++)
        for (size_t i = 0; i < model->programs.at[p]->ops.n; i++) {
            op_print_call(&text, model->programs.at[p]->ops.at[i]);
            buf_byte(&text, '\n');
        }
    return arena_printf(arena, "%016" PRIx64, (uint64_t)XXH3_64bits(text.at, text.n));
}

int manifest_read(Restorer *r, Err *err)
{
    return UNLOCKED(r->tree, arena_guard(read_newest, r, err));
}

bool entry_refused(Restorer *r, Json *entry, int rc, const Err *why)
{
    if (rc < 0) {
        text_line(r->report, str(arena_printf(&r->arena, "refused %s: %s",
                                              entry_text(entry, "path"), why->msg)));
        r->refused++;
    }
    return rc < 0;
}

int show_emptied(Tree *tree, const Node *folder, const char *name, Err *err)
{
    folder = node_named(folder);
    const Item *item = folder->folder && !folder_find(folder, name) ? folder_item(folder) : NULL;
    if (item && name_is_live(folder->names->state))
        EACH_CHILD (child, item)
            if (child->kind == ITEM_FOLDER && strcmp(child->name, name) == 0)
                return tree_show_item(tree, role_of(folder), child, err);
    return 0;
}

int find_folder(Restorer *r, const char *path, bool gone, Node **folder, Err *err)
{
    if (!path_stays_inside(str(path)) || !strchr(path, '/') || strlen(path_name(path)) >= NAME_ROOM)
        return REFUSE(err, "that is not a path in the tree");
    *folder = r->tree->root;
    Str rest = str(path_folder(&r->arena, path));
    for (Str token; (token = text_token(&rest, "/")).n;) {
        const char *name = arena_str(&r->arena, token).at;
        TRY(show_emptied(r->tree, *folder, name, err));
        const Link *removed =
            gone && (*folder)->folder ? folder_find_gone(*folder, name, true) : NULL;
        if (removed && !folder_find(*folder, name)) {
            *folder = removed->node;
            continue;
        }
        TRY(tree_lookup(r->tree, *folder, name, folder, err));
    }
    return (*folder)->folder ? check_writable(r->tree, *folder, err)
                             : FAIL(err, ENOTDIR, "its path leads through a file");
}

typedef struct {
    Arena *arena;
    const Node *node;
    const char *fingerprint;
} Fingerprinting;

static int take_fingerprint(void *context, Err *err)
{
    Fingerprinting *f = context;
    return manifest_fingerprint(f->arena, f->node->tensor, f->node->field, &f->fingerprint, err);
}

int check_unchanged(Restorer *r, Json *entry, const Node *node, Err *err)
{
    Fingerprinting f = {&r->arena, node ? node_named(node) : NULL, ""};
    if (f.node && (f.node->tensor || f.node->field))
        TRY(UNLOCKED(r->tree, arena_guard(take_fingerprint, &f, err)));
    if (strcmp(f.fingerprint, entry_text(entry, "was")) == 0)
        return 0;
    return FAIL(err, ESTALE, "it has changed in the checkpoint since the edit was saved");
}
