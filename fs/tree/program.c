#include "fs/tree/program.h"

#include "fs/tree/folder.h"
#include "fs/tree/items.h"
#include "fs/tree/link.h"
#include "fs/tree/reports.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    const char *name;
    const NodeKind *kind;
    const void *part; /* a value's is its Field */
    Link *link;       /* the one that shows it already, or NULL */
} Child;

typedef struct {
    Tree *tree;
    Node *folder;
    const Map *was;
    Arena arena;
    Map taken;
    VEC(Child) children;
} Filling;

typedef struct {
    NodeKind kind; /* first, so that a node's kind leads here */
    void (*add_children)(Filling *f, const void *part);
    /* NULL for a folder that is known by its name. */
    uint64_t (*identity)(const void *part);
} PartKind;

static const PartKind program_folder, functions_folder, blocks_folder, block_folder, vars_folder,
    ops_folder, var_folder, op_folder, fields_folder, code_folder;

static void add(Filling *f, Str key, const NodeKind *kind, const void *part)
{
    PUSH(&f->arena, &f->children,
         (Child){name_unique(&f->arena, &f->taken, key), kind, part, NULL});
}

static void add_field(Filling *f, const Field *field)
{
    add(f, field->name, &value_file, field);
}

static void add_fields(Filling *f, const void *part)
{
    const Fields *fields = part;
    for (size_t i = 0; i < fields->n; i++)
        add_field(f, &fields->at[i]);
}

static void add_program(Filling *f, const void *part)
{
    const Model *model = f->tree->store.model;
    const Program *program = part;
    add_fields(f, &program->facts);
    add_fields(f, &program->details);
    add(f, str("listing.txt"), &listing_file, program);
    add(f, str("blocks"), &blocks_folder.kind, program);
    if (program == model->programs.at[0] && model->programs.n > 1)
        add(f, str("functions"), &functions_folder.kind, model);
    if (program->code.n)
        add(f, str("code"), &code_folder.kind, program->code.at);
}

static void add_functions(Filling *f, const void *part)
{
    const Model *model = part;
    for (size_t i = 1; i < model->programs.n; i++)
        add(f, model->programs.at[i]->name, &program_folder.kind, model->programs.at[i]);
}

static void add_blocks(Filling *f, const void *part)
{
    const Program *program = part;
    for (size_t i = 0; i < program->blocks.n; i++)
        add(f, str(arena_printf(&f->arena, "%zu", i)), &block_folder.kind, program->blocks.at[i]);
}

static void add_block(Filling *f, const void *part)
{
    const Block *block = part;
    add_field(f, &block->parent);
    add_fields(f, &block->extras);
    add(f, str("vars"), &vars_folder.kind, block);
    add(f, str("ops"), &ops_folder.kind, block);
}

static void add_vars(Filling *f, const void *part)
{
    const Block *block = part;
    for (size_t i = 0; i < block->vars.n; i++)
        add(f, block->vars.at[i]->name, &var_folder.kind, block->vars.at[i]);
}

static void add_ops(Filling *f, const void *part)
{
    const Block *block = part;
    for (size_t i = 0; i < block->ops.n; i++) {
        const Op *op = block->ops.at[i];
        add(f, str(arena_printf(&f->arena, "%04zu.%.*s", i, STR_ARG(op->type.value.text))),
            &op_folder.kind, op);
    }
}

static void add_var(Filling *f, const void *part)
{
    const Var *var = part;
    add_field(f, &var->type);
    add_field(f, &var->persistable);
    if (var->dtype.value.type)
        add_field(f, &var->dtype);
    if (var->shape.value.type)
        add_field(f, &var->shape);
}

static void add_op(Filling *f, const void *part)
{
    const Op *op = part;
    add_field(f, &op->type);
    add_fields(f, &op->extras);
    add(f, str("inputs"), &fields_folder.kind, &op->inputs);
    add(f, str("outputs"), &fields_folder.kind, &op->outputs);
    add(f, str("attrs"), &fields_folder.kind, &op->attrs);
}

/* The `part` of a folder of code is any one file below it. This gives the length of that file's
 * path as far as the folder. */
static size_t code_prefix_length(const Node *folder, Str path)
{
    size_t length = 0;
    while ((folder = folder->names->folder)->kind == &code_folder.kind)
        length += strcspn(path.at + length, "/") + 1;
    return length;
}

static void add_code(Filling *f, const void *part)
{
    enum { LONGEST_PREFIX = 1024 };
    const Fields *code = &f->tree->store.model->programs.at[0]->code;
    Str sample = arena_str(&f->arena, ((const Field *)part)->name);
    size_t prefix = code_prefix_length(f->folder, sample);
    Map folders = {0};
    EACH (const Field, file, *code) {
        if (file->name.n < prefix || memcmp(file->name.at, sample.at, prefix) != 0)
            continue;
        Str rest = str_from(file->name, prefix);
        bool splits = prefix < LONGEST_PREFIX && !memchr(rest.at, '\0', rest.n);
        const char *slash = splits ? memchr(rest.at, '/', rest.n) : NULL;
        Str name = {rest.at, slash ? (size_t)(slash - rest.at) : rest.n};
        if (slash && map_get(&folders, name))
            continue;
        if (slash)
            *map_slot(&f->arena, &folders, name) = f;
        add(f, name, slash ? &code_folder.kind : &value_file, file);
    }
}

static uint64_t var_identity(const void *part)
{
    return ((const Var *)part)->identity;
}

static uint64_t block_identity(const void *part)
{
    return ((const Block *)part)->identity;
}

static uint64_t op_identity(const void *part)
{
    return ((const Op *)part)->identity;
}

/* What an old link and a child have in common if they are the same thing. No name has a slash. */
static Str match_key(Filling *f, const NodeKind *kind, const char *name, const void *part)
{
    const PartKind *folder = S_ISDIR(kind->mode) ? (const PartKind *)kind : NULL;
    return str(folder && folder->identity
                   ? arena_printf(&f->arena, "/%" PRIu64, folder->identity(part))
                   : name);
}

/* Gives each child the link that showed it, and drops the links that show nothing any more. Returns
 * whether any name has changed. */
static bool match_links(Filling *f)
{
    Map child_of = {0};
    bool renamed = false;
    EACH (Child, child, f->children)
        *map_slot(&f->arena, &child_of, match_key(f, child->kind, child->name, child->part)) =
            child;
    EACH_LINK (link, f->folder) {
        if (!name_has_place(link->state))
            continue;
        const Node *node = link->node;
        Child *child = map_get(
            &child_of, match_key(f, node->kind, link->name, map_get_by_address(f->was, node)));
        if (child && !child->link && child->kind == node->kind) {
            child->link = link;
            renamed |= strcmp(link_stored_name(link), child->name) != 0;
        } else {
            link_drop(f->tree, link);
        }
    }
    return renamed;
}

static int fill(Tree *tree, Node *folder, const Map *was, Err *err);

/* A folder whose renaming is held back keeps the name that it was given. */
static int follow_name(Filling *f, const Child *child, Err *err)
{
    Link *link = child->link;
    if (!link->stored_name)
        return link_move(f->tree, link, f->folder, child->name, err);
    char *name = strdup(child->name);
    if (!name)
        return FAIL_MEMORY(err);
    free(link->stored_name);
    link->stored_name = name;
    return 0;
}

static int add_link(Filling *f, Child *child, Err *err)
{
    Node *node = node_new(f->tree, child->kind, &area_program, f->folder->ino, child->name);
    if (!(child->link = link_add(f->tree, f->folder, child->name, node, NAME_STORED)))
        return FAIL_MEMORY(err);
    if (name_is_gone(f->folder->names->state))
        link_apply(f->tree, child->link, ON_REMOVE);
    return 0;
}

static int bind_children(void *context, Err *err)
{
    Filling *f = context;
    ((const PartKind *)f->folder->kind)->add_children(f, f->folder->part);
    bool renamed = f->was && match_links(f);
    EACH (Child, child, f->children) {
        /* Moving them all keeps the listing in order. */
        if (child->link && renamed)
            TRY(follow_name(f, child, err));
        if (!child->link)
            TRY(add_link(f, child, err));
        Node *node = child->link->node;
        if (child->kind == &value_file)
            node->field = child->part;
        else
            node->part = child->part;
        node->version++;
        if (node->folder && node->folder->present)
            TRY(fill(f->tree, node, f->was, err));
    }
    return 0;
}

static int fill(Tree *tree, Node *folder, const Map *was, Err *err)
{
    Filling filling = {.tree = tree, .folder = folder, .was = was};
    int rc = arena_guard(bind_children, &filling, err);
    arena_free(&filling.arena);
    return rc;
}

/* A folder is filled whole or not at all, and before anything else can be put in it. */
int program_fill(Tree *tree, Node *folder, Err *err)
{
    bool due = folder->part && !folder->folder->present && name_is_live(folder->names->state);
    int rc = due ? fill(tree, folder, NULL, err) : 0;
    if (rc < 0)
        EACH_LINK (link, folder)
            link_drop(tree, link);
    return rc;
}

static int lookup(Tree *tree, Node *folder, const char *name, Node **out, Err *err)
{
    TRY(program_fill(tree, folder, err));
    return folder_lookup(tree, folder, name, out, err);
}

static int list(Tree *tree, Node *folder, uint64_t position, TreeVisitor visit, void *context,
                Err *err)
{
    TRY(program_fill(tree, folder, err));
    return folder_list(tree, folder, position, visit, context, err);
}

const Op *link_op(const Link *link)
{
    return link->node->kind == &op_folder.kind ? link->node->part : NULL;
}

const Var *link_var(const Link *link)
{
    return link->node->kind == &var_folder.kind ? link->node->part : NULL;
}

Link *link_of_member(Link *link)
{
    for (; link && role_of(link->node) == AREA_PROGRAM; link = link->folder->names) {
        const Block *block = link_op(link)    ? link_op(link)->block
                             : link_var(link) ? link_var(link)->block
                                              : NULL;
        if (block)
            return block->program->operable ? link : NULL;
    }
    return NULL;
}

const Field *program_field(const Node *file)
{
    if (!file || role_of(file) != AREA_PROGRAM)
        return NULL;
    const Link *name = node_is_plain(file) ? node_name(file) : NULL;
    const Var *var = name ? link_var(name->folder->names) : NULL;
    const Field *named = !var                                  ? NULL
                         : str_is(var->dtype.name, name->name) ? &var->dtype
                         : str_is(var->shape.name, name->name) ? &var->shape
                                                               : NULL;
    return named && var_lacks(named) ? named : file->field;
}

int program_visit(Tree *tree, Node *folder, void (*visit)(void *context, Link *link), void *context,
                  Err *err)
{
    TRY(program_fill(tree, folder, err));
    EACH_LINK (link, folder) {
        if (link_op(link) || link_var(link))
            visit(context, link);
        else if (link->node->folder && link->node->kind != &code_folder.kind)
            TRY(program_visit(tree, link->node, visit, context, err));
    }
    return 0;
}

int program_rebind(Tree *tree, const Map *was, Err *err)
{
    Node *top = tree->top[AREA_PROGRAM];
    if (!top)
        return 0;
    top->part = tree->store.model->programs.at[0];
    return top->folder->present ? fill(tree, top, was, err) : 0;
}

#define FOLDER(lasts)                                                                 \
    {                                                                                 \
        .lookup = lookup, .list = list, .mode = S_IFDIR | 0755, .name_lasts = (lasts) \
    }
static const PartKind program_folder = {FOLDER(true), add_program, NULL};
static const PartKind functions_folder = {FOLDER(true), add_functions, NULL};
static const PartKind blocks_folder = {FOLDER(true), add_blocks, NULL};
static const PartKind block_folder = {FOLDER(false), add_block, block_identity};
static const PartKind vars_folder = {FOLDER(true), add_vars, NULL};
static const PartKind ops_folder = {FOLDER(true), add_ops, NULL};
static const PartKind var_folder = {FOLDER(false), add_var, var_identity};
static const PartKind op_folder = {FOLDER(false), add_op, op_identity};
static const PartKind fields_folder = {FOLDER(true), add_fields, NULL};
static const PartKind code_folder = {FOLDER(true), add_code, NULL};

const Area area_program = {"program", AREA_PROGRAM, &program_folder.kind, &value_file, NULL};
