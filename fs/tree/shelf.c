/* The folders of program/, which are filled when they are first looked into. */
#include "core/base/text.h"
#include "fs/tree/tree.h"

/* What a folder's `source` is. */
typedef enum {
    SHELF_PROGRAM, /* a Program, as for the next two */
    SHELF_FUNCTIONS,
    SHELF_BLOCKS,
    SHELF_BLOCK, /* a Block, as for the next two */
    SHELF_VARS,
    SHELF_OPS,
    SHELF_VAR,
    SHELF_OP,
    SHELF_FIELDS,
    SHELF_CODE, /* the Field of some source file below it */
} Shelf;

typedef struct {
    const char *name;
    NodeKind kind;
    Shelf shelf;
    const void *source; /* a file's is its Field */
    size_t depth;
} Child;

typedef struct {
    Tree *tree;
    Node *folder;
    Arena arena;
    Map taken;
    VEC(Child) children;
} Filling;

static void add(Filling *f, Str key, NodeKind kind, Shelf shelf, const void *source)
{
    PUSH(&f->arena, &f->children,
         (Child){name_unique(&f->arena, &f->taken, key), kind, shelf, source, 0});
}

static void add_folder(Filling *f, const char *name, Shelf shelf, const void *source)
{
    add(f, str(name), NODE_FOLDER, shelf, source);
}

static void add_field(Filling *f, const Field *field)
{
    add(f, field->name, NODE_FILE, 0, field);
}

static void add_fields(Filling *f, const Fields *fields)
{
    for (size_t i = 0; i < fields->n; i++)
        add_field(f, &fields->at[i]);
}

static void list_program(Filling *f, const Program *program)
{
    const Model *model = f->tree->store.model;
    add_fields(f, &program->facts);
    add(f, str("listing.txt"), NODE_LISTING, 0, program);
    add_folder(f, "blocks", SHELF_BLOCKS, program);
    if (program == model->programs.at[0] && model->programs.n > 1)
        add_folder(f, "functions", SHELF_FUNCTIONS, program);
    if (program->code.n)
        add_folder(f, "code", SHELF_CODE, program->code.at);
}

static void list_code(Filling *f, const Field *sample, size_t depth)
{
    const Fields *code = &f->tree->store.model->programs.at[0]->code;
    Map folders = {0};
    for (const Field *file = code->at; file < code->at + code->n; file++) {
        if (file->name.n < depth || memcmp(file->name.at, sample->name.at, depth) != 0)
            continue;
        Str rest = str_from(file->name, depth);
        const char *slash = depth < 1024 ? memchr(rest.at, '/', rest.n) : NULL;
        Str name = {rest.at, slash ? (size_t)(slash - rest.at) : rest.n};
        if (slash && map_get(&folders, name))
            continue;
        if (slash)
            *map_slot(&f->arena, &folders, name) = f;
        add(f, name, slash ? NODE_FOLDER : NODE_FILE, SHELF_CODE, file);
        f->children.at[f->children.n - 1].depth = depth + name.n + 1;
    }
}

static void list_children(Filling *f)
{
    const Model *model = f->tree->store.model;
    const void *source = f->folder->source;
    const Program *program = source;
    const Block *block = source;
    const Var *var = source;
    const Op *op = source;
    switch (f->folder->shelf) {
    case SHELF_PROGRAM:
        list_program(f, program);
        break;
    case SHELF_FUNCTIONS:
        for (size_t i = 1; i < model->programs.n; i++)
            add(f, model->programs.at[i]->name, NODE_FOLDER, SHELF_PROGRAM, model->programs.at[i]);
        break;
    case SHELF_BLOCKS:
        for (size_t i = 0; i < program->blocks.n; i++)
            add_folder(f, arena_printf(&f->arena, "%zu", i), SHELF_BLOCK, program->blocks.at[i]);
        break;
    case SHELF_BLOCK:
        add_field(f, &block->parent);
        add_fields(f, &block->extras);
        add_folder(f, "vars", SHELF_VARS, block);
        add_folder(f, "ops", SHELF_OPS, block);
        break;
    case SHELF_VARS:
        for (size_t i = 0; i < block->vars.n; i++)
            add(f, block->vars.at[i]->name, NODE_FOLDER, SHELF_VAR, block->vars.at[i]);
        break;
    case SHELF_OPS:
        for (size_t i = 0; i < block->ops.n; i++)
            add_folder(f,
                       arena_printf(&f->arena, "%04zu.%.*s", i,
                                    STR_ARG(block->ops.at[i]->type.value.text)),
                       SHELF_OP, block->ops.at[i]);
        break;
    case SHELF_VAR:
        add_field(f, &var->type);
        add_field(f, &var->persistable);
        if (var->shape.value.type == VALUE_SHAPE) {
            add_field(f, &var->dtype);
            add_field(f, &var->shape);
        }
        break;
    case SHELF_OP:
        add_field(f, &op->type);
        add_folder(f, "inputs", SHELF_FIELDS, &op->inputs);
        add_folder(f, "outputs", SHELF_FIELDS, &op->outputs);
        add_folder(f, "attrs", SHELF_FIELDS, &op->attrs);
        break;
    case SHELF_FIELDS:
        add_fields(f, source);
        break;
    default:
        list_code(f, source, f->folder->depth);
    }
}

static int bind_child(Tree *tree, Node *node, const Child *child, Err *err)
{
    node->field = child->kind == NODE_FILE ? child->source : NULL;
    node->source = child->kind == NODE_FILE ? NULL : child->source;
    node->shelf = child->shelf;
    node->depth = (uint16_t)child->depth;
    node->epoch = tree->epoch;
    node->version++;
    return node->folder && node->folder->filled ? shelf_fill(tree, node, err) : 0;
}

/* Old links are matched to children by their order, which no commit changes while a file below
 * them is pending. Only their names may differ: a variable that was renamed. */
static int fill(void *context, Err *err)
{
    Filling *f = context;
    VEC(Link *) old = {0};
    bool renamed = false;
    if (f->folder->source)
        list_children(f);
    EACH_LINK (link, f->folder) {
        if (link->home && old.n == f->children.n) {
            link_drop(f->tree, link);
        } else if (link->home) {
            renamed |= strcmp(link->name, f->children.at[old.n].name) != 0;
            PUSH(&f->arena, &old, link);
        }
    }
    for (size_t i = 0; renamed && i < old.n; i++)
        link_unname(old.at[i]);
    for (size_t i = 0; i < f->children.n; i++) {
        const Child *child = &f->children.at[i];
        Link *link = i < old.n ? old.at[i] : NULL, *other = folder_find(f->folder, child->name);
        if (other && other != link)
            link_drop(f->tree, other);
        if (link && renamed)
            TRY(link_move(f->tree, link, f->folder, child->name, err));
        if (!link && !(link = link_add(f->tree, f->folder, child->name,
                                       node_new(f->tree, child->kind, AREA_PROGRAM, f->folder->ino,
                                                child->name))))
            return FAIL_MEMORY(err);
        link->home = f->folder;
        TRY(bind_child(f->tree, link->node, child, err));
    }
    f->folder->folder->filled = true;
    return 0;
}

int shelf_fill(Tree *tree, Node *folder, Err *err)
{
    Filling filling = {.tree = tree, .folder = folder};
    int rc = arena_guard(fill, &filling, err);
    arena_free(&filling.arena);
    return rc;
}

bool shelf_is_renamed(const Node *folder)
{
    return folder->shelf == SHELF_VAR || folder->shelf == SHELF_OP;
}
