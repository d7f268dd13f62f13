/* Makes random edits of a program's structure, in any order and whether or not they are valid.
 * After each, the tree's invariants must hold. With nothing pending, program/ must be what a fresh
 * mount shows, and each value that an op reads must be made before it. At the end, undo must give
 * the first bytes back. Prints TAP. Usage: operations FIXTURES ROUNDS [SEED] */
#include "core/base/file.h"
#include "core/base/path.h"
#include "core/surgery/flow.h"
#include "fs/edit/commit.h"
#include "fs/edit/files.h"
#include "fs/edit/names.h"
#include "fs/edit/prune.h"
#include "fs/edit/rename.h"
#include "fs/edit/restore.h"
#include "fs/edit/revert.h"
#include "fs/edit/save.h"
#include "fs/edit/status.h"
#include "fs/edit/undo.h"
#include "fs/tree/check.h"
#include "fs/tree/file.h"
#include "fs/tree/folder.h"
#include "fs/tree/link.h"
#include "fs/tree/program.h"
#include "tests/c/files.h"

#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 30 };

typedef struct {
    Arena arena;
    Editor ed;
    StoreOptions options;
    const char *fixture, *folder;
    unsigned seed;
    Buf story;
    Err err; /* of edits, which may be refused */
} Round;

typedef VEC(Link *) Links;

typedef struct {
    Arena *arena;
    Links ops, vars;
} Members;

static size_t roll(Round *r, size_t n)
{
    return (size_t)rand_r(&r->seed) % n;
}

static void note_member(void *context, Link *link)
{
    Members *m = context;
    if (name_is_live(link->state))
        PUSH(m->arena, link_op(link) ? &m->ops : &m->vars, link);
}

static const char *path_of(Round *r, const Link *link)
{
    Buf path = {.arena = &r->arena};
    link_path(&path, link);
    return path.at;
}

static void remove_all(Round *r, Node *folder, const char *name)
{
    Node *node = folder_find(folder, name)->node;
    name = arena_str(&r->arena, str(name)).at;
    if (!node->folder) {
        edit_unlink(&r->ed, folder, name, &r->err);
        return;
    }
    program_fill(&r->ed.tree, node, &r->err);
    EACH_LINK (child, node)
        if (name_is_live(child->state))
            remove_all(r, node, child->name);
    edit_rmdir(&r->ed, folder, name, &r->err);
}

static void write_text(Round *r, const char *path, const char *text)
{
    Node *node;
    Handle *handle;
    buf_printf(&r->story, "#   echo '%s' > %s\n", text, path);
    text = arena_printf(&r->arena, "%s\n", text);
    if (tree_resolve(&r->ed.tree, path, &node, &r->err) == 0
            ? edit_open(&r->ed, node, true, &handle, &r->err) < 0
            : tree_resolve(&r->ed.tree, path_folder(&r->arena, path), &node, &r->err) < 0 ||
                  edit_create(&r->ed, node, path_name(path), &handle, &r->err) < 0)
        return;
    edit_write(&r->ed, handle, text, strlen(text), 0, false, &r->err);
    edit_flush(&r->ed, handle, &r->err);
    edit_release(&r->ed, handle);
}

static void edit_member(Round *r, Link *op, Link *var, const char *other)
{
    const char *folder = path_of(r, var), *name = arena_str(&r->arena, str(var->name)).at;
    const Op *its = link_op(op);
    size_t kind = roll(r, 7);
    if (kind < 2) {
        Link *gone = kind || roll(r, 2) ? op : var;
        buf_printf(&r->story, "#   rm -r %s\n", path_of(r, gone));
        remove_all(r, gone->folder, gone->name);
    } else if (kind == 2) {
        const char *to = roll(r, 3) ? arena_printf(&r->arena, "n.%zu", roll(r, 4)) : other;
        buf_printf(&r->story, "#   mv %s %s\n", folder, to);
        edit_rename(&r->ed, var->folder, name, var->folder, to, roll(r, 4) ? 0 : RENAME_EXCHANGE,
                    &r->err);
    } else if (kind == 3 && its->inputs.n) {
        Str slot = its->inputs.at[roll(r, its->inputs.n)].name;
        write_text(r, arena_printf(&r->arena, "%s/inputs/%.*s", path_of(r, op), STR_ARG(slot)),
                   name);
    } else {
        if (!link_var(var)->dtype.value.type || !roll(r, 6)) {
            write_text(r, path_join(&r->arena, folder, "dtype"), "float32");
            write_text(r, path_join(&r->arena, folder, "shape"), roll(r, 2) ? "2,3" : "3");
        }
        write_text(r, kind == 4 ? "program/feeds" : "program/fetches",
                   roll(r, 2) ? name : arena_printf(&r->arena, "%s\n%s", name, other));
    }
}

static int mount(Round *r, bool batch, Err *err)
{
    r->ed = (Editor){.batch = batch};
    return editor_open(&r->ed, r->folder, &r->options, err);
}

static int pending(Round *r)
{
    return edit_status(&r->ed, &(Buf){.arena = &r->arena}, &r->err);
}

static int remount(Round *r, Err *err)
{
    Buf report = {.arena = &r->arena};
    int kept = edit_save(&r->ed, UNSAVED_IN_HISTORY, &report, err);
    TRY(kept);
    editor_close(&r->ed);
    TRY(mount(r, r->ed.batch, err));
    if (kept && edit_restore(&r->ed, &report, err) != 0)
        return REFUSE(err, "not all was restored: %s", report.at);
    return 0;
}

static int take_step(Round *r, Err *err)
{
    static const char *const words[] = {"commit", "a quiet second", "prune",
                                        "revert", "undo",           "remount"};
    Members m = {.arena = &r->arena};
    Buf out = {.arena = &r->arena};
    size_t kind = roll(r, 16);
    TRY(program_visit(&r->ed.tree, r->ed.tree.top[AREA_PROGRAM], note_member, &m, err));
    if (kind < COUNT(words))
        buf_printf(&r->story, "#   %s\n", words[kind]);
    else if (m.ops.n && m.vars.n)
        edit_member(r, m.ops.at[roll(r, m.ops.n)], m.vars.at[roll(r, m.vars.n)],
                    arena_str(&r->arena, str(m.vars.at[roll(r, m.vars.n)]->name)).at);
    if (kind == 0)
        edit_commit(&r->ed, CONSENT_TO_EMPTY, &r->err);
    if (kind == 1)
        edit_gather(&r->ed, CONSENT_NONE, &r->err);
    if (kind == 2)
        edit_prune(&r->ed, &out, &r->err);
    if (kind == 3)
        edit_revert(&r->ed, "", &r->err);
    if (kind == 4)
        edit_undo(&r->ed, (Travel){UNDO, 1, false}, &out, &r->err);
    return kind == 5 ? remount(r, err) : 0;
}

/* The sum over all files of a hash of the path and the text, which their order does not change. */
static uint64_t digest(Arena *arena, Tree *tree, Node *node)
{
    Buf text = {.arena = arena};
    uint64_t sum = 0;
    Err err;
    node_path(&text, node);
    if (node->folder) {
        program_fill(tree, node, &err);
        EACH_LINK (child, node)
            sum += digest(arena, tree, child->node);
    } else {
        node->kind->print(tree, node, &text, &err);
    }
    return sum + map_hash(buf_view(&text));
}

static int check_made(const Flow *flow, const Block *block, bool *made, Err *err)
{
    for (size_t i = 0; i < block->ops.n; i++) {
        const Op *op = block->ops.at[i];
        EACH (const Field, slot, op->inputs) {
            EACH (const Value, name, slot->value.list) {
                const Var *var = flow_value(block, name->text, op);
                bool given = var && !var->born && flow->program->naming == NAMES_BY_SCOPE;
                if (!var || !(made[var->number] || given || var->persistable.value.integer))
                    return REFUSE(err, "op %zu of block %zu reads '%.*s', which nothing makes", i,
                                  block->index, STR_ARG(name->text));
            }
        }
        for (size_t b = 0; b < op->blocks.n; b++)
            TRY(check_made(flow, op->blocks.at[b], made, err));
        EACH_USE (use, flow, op)
            made[use->var->number] |= use->kind == USE_MAKES;
    }
    return 0;
}

static int check_committed(Round *r, Err *err)
{
    Tree *tree = &r->ed.tree;
    const Program *program = tree->store.model->programs.at[0];
    Editor fresh = {0};
    Flow flow;
    int rc = editor_open(&fresh, r->folder, &(StoreOptions){.read_only = true}, err);
    if (rc == 0 && digest(&r->arena, tree, tree->top[AREA_PROGRAM]) !=
                       digest(&r->arena, &fresh.tree, fresh.tree.top[AREA_PROGRAM]))
        rc = REFUSE(err, "program/ is not what a fresh mount shows");
    editor_close(&fresh);
    TRY(rc);
    TRY(flow_find(&r->arena, &(Proposal){0}, program, &flow, err));
    return check_made(&flow, program->blocks.at[0], NEW_ARRAY(&r->arena, bool, program->vars.n),
                      err);
}

static int play(void *context, Err *err)
{
    Round *r = context;
    Buf out = {.arena = &r->arena};
    folder_empty(r->folder);
    folder_remove(getenv("CKPTFS_HISTORY"));
    if (!folder_copy(r->fixture, r->folder))
        file_copy(r->fixture, path_join(&r->arena, r->folder, path_name(r->fixture)));
    uint64_t first = folder_digest(r->folder);
    r->options.nest = !roll(r, 3);
    TRY(mount(r, !roll(r, 3), err));
    for (size_t i = 0; i < STEPS; i++) {
        TRY(take_step(r, err));
        tree_check(&r->ed.tree);
        TRY(MIN(pending(r), 0));
        TRY(r->ed.tree.changes ? 0 : check_committed(r, err));
    }
    TRY(edit_revert(&r->ed, "", err));
    while (edit_undo(&r->ed, (Travel){UNDO, 1, false}, &out, &r->err) == 0)
        TRY(check_committed(r, err));
    return folder_digest(r->folder) == first
               ? 0
               : REFUSE(err, "undo ends with other bytes: %s", r->err.msg);
}

static int run(void *context, Err *err)
{
    static const char *const fixtures[] = {"paddle2/net",   "paddle2/loop",      "paddle2/separate",
                                           "paddle3/net",   "paddle3/loop",      "onnx/net.onnx",
                                           "onnx/external", "onnx/branches.onnx"};
    char **argv = context;
    Arena arena = {0};
    const char *folder = folder_temporary(&arena), *history = folder_temporary(&arena);
    unsigned rounds = strtoul(argv[2], NULL, 10), seed = argv[3] ? strtoul(argv[3], NULL, 10) : 1;
    int failures = 0;
    setenv("CKPTFS_HISTORY", history, true);
    for (size_t f = 0; f < COUNT(fixtures); f++) {
        int rc = 0;
        for (unsigned i = seed; i < seed + rounds && rc == 0; i++) {
            Round r = {
                .fixture = path_join(&arena, argv[1], fixtures[f]), .folder = folder, .seed = i};
            r.story.arena = &r.arena;
            if ((rc = arena_guard(play, &r, err)) < 0)
                printf("not ok - %s with seed %u: %s\n%s", fixtures[f], i, err->msg,
                       buf_text(&r.story));
            editor_close(&r.ed);
            arena_free(&r.arena);
        }
        failures += rc < 0;
        if (rc == 0)
            printf("ok - %u rounds of random surgery on %s\n", rounds, fixtures[f]);
    }
    folder_remove(folder);
    folder_remove(history);
    arena_free(&arena);
    return failures;
}

int main(int argc, char **argv)
{
    Err err;
    if (argc < 3) {
        puts("not ok - usage: operations FIXTURES ROUNDS [SEED]");
        return 1;
    }
    return arena_guard(run, argv, &err) != 0;
}
