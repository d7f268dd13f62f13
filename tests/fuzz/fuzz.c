/* A libFuzzer target for each parser, chosen by $FUZZ_TARGET. A checkpoint that loads is read,
 * edited, committed and loaded again, and must then have the edit. scripts/fuzz runs it. */
#include "core/base/file.h"
#include "core/base/path.h"
#include "core/task/around.h"
#include "core/task/diff_ops.h"
#include "core/task/graph.h"
#include "core/task/pruning.h"
#include "fs/edit/commit.h"
#include "fs/edit/describe.h"
#include "fs/edit/files.h"
#include "fs/edit/prune.h"
#include "fs/edit/rename.h"
#include "fs/edit/restore.h"
#include "fs/edit/revert.h"
#include "fs/edit/undo.h"
#include "fs/tree/check.h"
#include "fs/tree/file.h"
#include "fs/tree/folder.h"
#include "fs/tree/link.h"
#include "tests/c/files.h"

#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { SMALL = 1 << 16, MOST_VISITS = 300 };

/* The input becomes the file $FUZZ_NAME in $FUZZ_FOLDER/work, beside copies of the files in
 * $FUZZ_FOLDER/base. A name that starts with "./" is a file of the tree, and is written there. */
static const char *target, *folder, *name, *checkpoint;

static void put_file(const char *path, const void *bytes, size_t size)
{
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT, 0644);
    if (fd < 0 || write_fully(fd, bytes, size, 0) < 0)
        abort();
    close(fd);
}

typedef struct {
    Tree *tree;
    int visits;
    Node *fields[16];
    size_t n;
} Visit;

static bool visit(void *context, const char *child, Node *node, uint64_t next)
{
    Visit *v = context;
    char bytes[512];
    size_t len = sizeof bytes;
    struct stat st;
    Handle *handle;
    Err err;
    tree_stat(v->tree, node, &st, &err);
    bool cheap = !node->subject || !node->kind->print || !node->subject->tensor ||
                 node->subject->tensor->bytes->size < SMALL;
    if (node->folder) {
        tree_list(v->tree, node, 0, visit, v, &err);
    } else if (cheap && tree_open(v->tree, node, &handle, &err) == 0) {
        tree_read(v->tree, handle, bytes, &len, (uint64_t)st.st_size / 3, &err);
        tree_close(v->tree, handle);
    }
    return ++v->visits < MOST_VISITS;
}

static void write_file(Editor *ed, Node *node, const void *bytes, size_t size)
{
    Handle *handle;
    Err err;
    if (edit_open(ed, node, true, &handle, &err) < 0)
        return;
    edit_write(ed, handle, bytes, size, 0, false, &err);
    edit_flush(ed, handle, &err);
    edit_release(ed, handle);
}

static bool find_fields(void *context, const char *child, Node *node, uint64_t next)
{
    Visit *v = context;
    if (node->folder)
        tree_list(v->tree, node, 0, find_fields, v, &(Err){0});
    else if (node->field && node->field->writable && node->field->role != ROLE_INPUT &&
             node->field->role != ROLE_DTYPE && v->n < COUNT(v->fields))
        v->fields[v->n++] = node_hold(node);
    return ++v->visits < MOST_VISITS;
}

/* Writes to some of the small files. "1" is a number, a string, a shape and a list of one number.
 */
static void edit_fields(Editor *ed)
{
    Tree *tree = &ed->tree;
    Visit v = {.tree = tree};
    Err err;
    for (AreaRole role = AREA_META; role <= AREA_PROGRAM && tree->top[role]; role++)
        tree_list(tree, tree->top[role], 0, find_fields, &v, &err);
    for (size_t i = 0; i < v.n; i++)
        write_file(ed, v.fields[i], "1", 1);
    edit_commit(ed, CONSENT_NONE, &err);
    for (size_t i = 0; i < v.n; i++)
        node_release(tree, v.fields[i], 1);
    edit_revert(ed, "", &err);
}

static void edit_and_reload(Editor *ed)
{
    static char bytes[SMALL], found[SMALL];
    Tree *tree = &ed->tree;
    const Model *model = tree->store.model;
    const Tensor *tensor = model->tensors.n ? model->tensors.at[0] : NULL;
    Node *node = tensor ? tree->node_of[0] : NULL;
    Err err;
    if (!node || !tree_is_writable(tree, node) || tensor->bytes->size > SMALL ||
        tensor->extent > SMALL)
        return;
    size_t size = tensor->bytes->size;
    memset(bytes, 0x81, size);
    write_file(ed, node_hold(node), bytes, size);
    const Link *link = node_name(node);
    edit_rename(ed, link->folder, link->name, link->folder, "renamed", 0, &err);
    if (edit_commit(ed, CONSENT_TO_EMPTY, &err) == 0 && !node->content && node->tensor) {
        Model *again;
        int rc = model_open(checkpoint, NULL, false, &again, &err);
        assert(rc == 0 && again->tensors.n == tree->store.model->tensors.n);
        rc = blob_read(again->tensors.at[node->tensor->index]->bytes, found, size, 0, &err);
        assert(rc == 0 && memcmp(bytes, found, size) == 0);
        model_free(again);
    }
    edit_setxattr(ed, node, "user.cast", str("float64"), 0, &err);
    edit_commit(ed, CONSENT_TO_EMPTY, &err);
    node_release(tree, node, 1);
}

static void operate(Arena *arena, const Model *model)
{
    const Program *program = model->programs.n ? model->programs.at[0] : NULL;
    TypedEnds ends = {0};
    const Model *cut;
    Err err;
    if (!program || !program->blocks.n || !program->vars.n)
        return;
    PUSH(arena, &ends.fetches, program->vars.at[program->vars.n * 2 / 3]->name);
    if (program->vars.n % 2)
        PUSH(arena, &ends.feeds, program->vars.at[program->vars.n / 2]->name);
    around_print(&(Buf){.arena = arena}, model, "1", 2, &err);
    if (prune_to_ends(arena, model, &ends, &(StrVec){0}, &cut, &err) == 0)
        diff_ops(arena, model, cut);
}

/* The input takes the place of a file in the history that one step has just made. The numbers that
 * were drawn for that history are put into it, or it would be refused at once. */
static void travel_through(Arena *arena, Editor *ed, Str input)
{
    const HistoryFolder *place = &ed->tree.store.history.place;
    Buf out = {.arena = arena};
    Present present;
    Model *earlier;
    Err err;
    Node *params = ed->tree.top[AREA_PARAMS];
    edit_rename(ed, params, "0.bias", params, "moved", 0, &err);
    edit_commit(ed, CONSENT_NONE, &err);
    if (present_read(arena, place, &present, &err) < 0)
        abort();
    bool is_step = str_starts(input, "ckptfs commit");
    if (is_step && input.n >= SIGNATURE_SIZE + 12)
        store_le((char *)input.at + SIGNATURE_SIZE + 4, present.top[UNDO].id, 8);
    put_file(is_step ? history_step_path(arena, place, present.top[UNDO].id)
                     : path_join(arena, place->folder, "present"),
             input.at, input.n);
    edit_history(ed, true, &out, &err);
    model_open(arena_printf(arena, "%s@1", checkpoint), NULL, false, &earlier, &err);
    model_free(earlier);
    for (Stack stack = 0; stack < STACKS; stack++) {
        edit_undo(ed, (Travel){stack, 1, false}, &out, &err);
        tree_check(&ed->tree);
    }
}

typedef struct {
    Arena arena;
    Str input;
} Run;

static int run(void *context, Err *err)
{
    Run *r = context;
    Editor ed = {.batch = true};
    Buf out = {.arena = &r->arena};
    Node *node;
    Model *salvaged;
    bool in_tree = str_starts(str(name), "./"), in_history = strcmp(target, "history") == 0;
    const char *work = path_join(&r->arena, folder, "work");
    folder_empty(work);
    folder_remove(getenv("CKPTFS_HISTORY"));
    folder_copy(path_join(&r->arena, folder, "base"), work);
    Str input = arena_str(&r->arena, r->input);
    if (strcmp(target, "journal") == 0 && input.n > 8)
        store_le((char *)input.at + input.n - 8, XXH3_64bits(input.at, input.n - 8), 8);
    if (!in_tree && !in_history)
        put_file(path_join(&r->arena, work, name), input.at, input.n);
    if (editor_open(&ed, checkpoint, &(StoreOptions){0}, err) < 0) {
        model_open(checkpoint, NULL, true, &salvaged, err);
        model_free(salvaged);
    } else if (in_tree) {
        if (tree_resolve(&ed.tree, name + 2, &node, err) == 0)
            write_file(&ed, node, input.at, input.n);
        edit_commit(&ed, CONSENT_TO_EMPTY, err);
    } else if (in_history) {
        travel_through(&r->arena, &ed, input);
    } else if (strcmp(target, "manifest") == 0) {
        edit_restore(&ed, &out, err);
        tree_check(&ed.tree);
        edit_commit(&ed, CONSENT_TO_EMPTY, err);
        tree_check(&ed.tree);
        edit_revert(&ed, "", err);
        tree_check(&ed.tree);
    } else {
        EACH_LINK (top, ed.tree.root)
            visit(&(Visit){.tree = &ed.tree}, "", top->node, 0);
        graph_print(&out, ed.tree.store.model);
        Arena *scratch = arena_child(&r->arena);
        operate(scratch, ed.tree.store.model);
        arena_free(scratch);
        edit_and_reload(&ed);
        edit_fields(&ed);
        edit_prune(&ed, &out, err);
        edit_commit(&ed, CONSENT_TO_EMPTY, err);
        tree_check(&ed.tree);
    }
    editor_close(&ed);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Run r = {.input = {(const char *)data, size}};
    Err err;
    target = getenv("FUZZ_TARGET");
    folder = getenv("FUZZ_FOLDER");
    name = getenv("FUZZ_NAME");
    checkpoint = getenv("FUZZ_CHECKPOINT");
    assert(target && folder && name && checkpoint && getenv("CKPTFS_HISTORY"));
    arena_guard(run, &r, &err);
    arena_free(&r.arena);
    return 0;
}
