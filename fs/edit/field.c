#include "fs/edit/field.h"

#include "core/format/format.h"
#include "fs/edit/rules.h"
#include "fs/tree/node.h"
#include "fs/tree/program.h"

static const Format *format_of(const Tree *tree)
{
    const Model *model = tree->store.model;
    return model->parts.at[model->parts.n - 1]->format;
}

bool field_is_typed(const Tree *tree, const Node *file)
{
    return role_of(file) == AREA_META && !file->folder && format_of(tree)->type_value;
}

typedef struct {
    const Tree *tree;
    const Node *file;
    Stage *stage;
    Value type;
    Arena arena;
} Question;

static int ask_format(const Tree *tree, Arena *arena, const Node *file, Value *type, Err *err)
{
    const Link *name = node_name(file);
    return name ? format_of(tree)->type_value(link_whole_key(arena, tree, name), type, err) : 0;
}

static int try_type(void *context, Err *err)
{
    Question *q = context;
    return ask_format(q->tree, &q->arena, q->file, &q->type, err);
}

int check_field_type(const Tree *tree, const Node *file, Value type, Err *err)
{
    Question question = {.tree = tree, .file = file, .type = type};
    int rc = arena_guard(try_type, &question, err);
    arena_free(&question.arena);
    return rc;
}

int parse_field(const Tree *tree, Arena *arena, const Node *file, Stage *stage, Value *out,
                Err *err)
{
    const Field *field = file->field ? file->field : program_field(file);
    Value like = file->content ? file->content->type : (Value){0};
    Str text;
    if (stage->blob.size > LARGEST_VALUE)
        return REFUSE(err, "it is longer than the limit of %d bytes", LARGEST_VALUE);
    TRY(blob_load(arena, blob_whole(&stage->blob), &text, err));
    if (field && !field->writable) {
        Buf stored = {.arena = arena};
        value_print(&stored, &field->value);
        if (!str_eq(text, buf_view(&stored)))
            return REFUSE(err, "this value cannot be changed");
    }
    if (field && var_lacks(field))
        return value_parse(arena,
                           &(Value){.type = field->role == ROLE_DTYPE ? VALUE_DTYPE : VALUE_SHAPE,
                                    .form = field->value.form},
                           text, out, err);
    if (field && (!like.type || value_types_eq(&like, &field->value)))
        return value_parse(arena, &field->value, text, out, err);
    if (!like.type && field_is_typed(tree, file))
        TRY(ask_format(tree, arena, file, &like, err));
    return value_parse(arena, like.type ? &like : &(Value){.type = VALUE_STRING}, text, out, err);
}

static int try_text(void *context, Err *err)
{
    Question *q = context;
    Value value;
    return parse_field(q->tree, &q->arena, q->file, q->stage, &value, err);
}

int check_field(const Tree *tree, const Node *file, Stage *stage, Err *err)
{
    Question question = {.tree = tree, .file = file, .stage = stage};
    int rc = arena_guard(try_text, &question, err);
    arena_free(&question.arena);
    return rc;
}
