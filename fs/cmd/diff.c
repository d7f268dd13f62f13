#include "core/task/diff.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/model/unpacking.h"
#include "core/num/number.h"
#include "core/remote/url.h"
#include "fs/cmd/cmd.h"
#include "fs/cmd/diff_programs.h"
#include "fs/cmd/diff_summary.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* An element's place along each axis. A tensor with no values is compared as a row of bytes. */
static const char *index_text(Arena *arena, const Tensor *tensor, uint64_t index)
{
    Buf text = {.arena = arena};
    bool packed = dtypes[dtype_unpacked(tensor_readable(tensor).dtype)].class == CLASS_PACKED;
    Layout at = packed ? (Layout){.rank = 1, .dim = {(int64_t)index}}
                       : layout_of(tensor->dtype, tensor->shape);
    for (size_t k = at.rank; !packed && k--; index /= (uint64_t)tensor->shape.dim[k])
        at.dim[k] = (int64_t)(index % (uint64_t)tensor->shape.dim[k]);
    shape_print(&text, layout_shape(&at));
    return arena_printf(arena, "[%s]", buf_text(&text));
}

static const char *brief(Arena *arena, const Item *item)
{
    enum { LONGEST = 60 };
    Buf text = {.arena = arena};
    if (item->kind == ITEM_TENSOR)
        buf_puts(&text, layout_text(item->tensor->dtype, item->tensor->shape).at);
    else
        value_print_inline(&text, &item->field->value);
    return item->kind == ITEM_TENSOR || text.n <= LONGEST
               ? text.at
               : arena_printf(arena, "%.*s...", LONGEST, text.at);
}

static bool is_retyped(const DiffEntry *c)
{
    return c->a && c->b && c->a->kind == ITEM_VALUE && c->a->field->typed && c->b->field->typed &&
           !value_types_eq(&c->a->field->value, &c->b->field->value);
}

static const char *type_text(Arena *arena, const Item *item)
{
    Buf text = {.arena = arena};
    value_print_type(&text, &item->field->value);
    return text.at;
}

static void print_changes(Buf *out, Changes changes, const char *folder, bool with_l2)
{
    Arena *arena = out->arena;
    Table table = {.arena = arena, .right = "lllllllll"};
    EACH (const DiffEntry, c, changes) {
        const char *a = c->a ? brief(arena, c->a) : NULL, *b = c->b ? brief(arena, c->b) : NULL;
        bool both = a && b && strcmp(a, b) != 0;
        table_row(&table, c->kind == ADDED ? GREEN : c->kind == REMOVED ? RED : YELLOW);
        table_cell(&table, "%s", change_words[c->kind]);
        table_cell(&table, "%s%s%s%s", c->old_path ? c->old_path : "", c->old_path ? " -> " : "",
                   folder, c->path);
        table_cell(&table, "%s%s%s", a ? a : b, both ? " -> " : "", both ? b : "");
        if (c->xattr && c->a && c->b)
            table_cell(&table, "user.%s %s -> %s", c->xattr, item_note(c->a, c->xattr)->at,
                       item_note(c->b, c->xattr)->at);
        if (is_retyped(c))
            table_cell(&table, "user.dtype %s -> %s", type_text(arena, c->a),
                       type_text(arena, c->b));
        if (!c->measured || !c->b)
            continue;
        const Difference *d = &c->difference;
        table_cell(&table, "%" PRIu64 " of %" PRIu64 " differ", d->differing, d->count);
        table_cell(&table, "abs %.6g at %s", d->abs, index_text(arena, c->b->tensor, d->abs_at));
        table_cell(&table, "rel %.6g at %s", d->rel, index_text(arena, c->b->tensor, d->rel_at));
        table_cell(&table, "cosine %.9g", d->cosine);
        if (with_l2)
            table_cell(&table, "rel_l2 %.6g", d->rel_l2);
    }
    table_print(&table, out);
}

static void print_keys(Buf *out, const ModelDiff *diff)
{
    Table table = {.arena = out->arena, .right = "lll"};
    EACH (const KeyChange, key, diff->keys) {
        table_row(&table, YELLOW);
        table_cell(&table, "%s", change_words[RENAMED]);
        table_cell(&table, "%s", key->path);
        table_cell(&table, "%s key -> %s key", key->a, key->b);
    }
    table_print(&table, out);
}

static void print_text(Buf *out, const ModelDiff *diff, bool with_l2, bool by_ops)
{
    print_changes(out, diff->tensors, "", with_l2);
    print_changes(out, diff->values, "meta/", false);
    print_keys(out, diff);
    buf_puts(out, diff->unshown ? "changed  data that is not shown\n" : "");
    programs_print_text(out, diff, by_ops);
}

/* A value is given as the text of its file, less the last newline. */
static void json_side(Buf *out, const char *key, const Item *item)
{
    Buf text = {.arena = out->arena};
    if (!item)
        return;
    buf_printf(out, ", \"%s\": ", key);
    if (item->kind == ITEM_VALUE) {
        value_print(&text, &item->field->value);
        json_quote(out, (Str){buf_text(&text), text.n - (text.n > 0)});
        return;
    }
    buf_byte(out, '{');
    json_layout(out, item->tensor);
    buf_byte(out, '}');
}

static void json_changes(Buf *out, const char *key, Changes changes)
{
    buf_printf(out, "\"%s\": [", key);
    for (size_t i = 0; i < changes.n; i++) {
        const DiffEntry *c = &changes.at[i];
        const Difference *d = &c->difference;
        buf_printf(out, "%s\n  {\"change\": \"%s\", \"path\": ", i ? "," : "",
                   change_words[c->kind]);
        json_quote(out, str(c->path));
        if (c->xattr)
            buf_printf(out, ", \"xattr\": \"user.%s\"", c->xattr);
        if (is_retyped(c))
            buf_puts(out, ", \"xattr\": \"user.dtype\"");
        if (c->old_path) {
            buf_puts(out, ", \"old_path\": ");
            json_quote(out, str(c->old_path));
        }
        json_side(out, "a", c->a);
        json_side(out, "b", c->b);
        if (c->measured && c->b) {
            buf_printf(out,
                       ", \"elements\": %" PRIu64 ", \"differing\": %" PRIu64 ", \"max_abs\": ",
                       d->count, d->differing);
            json_real(out, d->abs);
            buf_printf(out, ", \"max_abs_index\": %s, \"max_rel\": ",
                       index_text(out->arena, c->b->tensor, d->abs_at));
            json_real(out, d->rel);
            buf_printf(out, ", \"max_rel_index\": %s, \"cosine\": ",
                       index_text(out->arena, c->b->tensor, d->rel_at));
            json_real(out, d->cosine);
            buf_puts(out, ", \"rel_l2\": ");
            json_real(out, d->rel_l2);
        }
        buf_byte(out, '}');
    }
    buf_puts(out, "\n], ");
}

/* The members that follow "equal" and "summary". */
static void print_json(Buf *out, const ModelDiff *diff)
{
    json_changes(out, "tensors", diff->tensors);
    json_changes(out, "meta", diff->values);
    buf_puts(out, diff->unshown ? "\"unshown\": true, " : "");
    buf_puts(out, diff->keys.n ? "\"keys\": [" : "");
    EACH (const KeyChange, key, diff->keys) {
        buf_printf(out, "%s\n  {\"path\": ", key == diff->keys.at ? "" : ",");
        json_quote(out, str(key->path));
        buf_printf(out, ", \"a\": \"%s\", \"b\": \"%s\"}", key->a, key->b);
    }
    buf_puts(out, diff->keys.n ? "\n], " : "");
    programs_print_json(out, diff);
    buf_puts(out, "}\n");
}

static int read_tolerance(const char *text, double *value, Err *err)
{
    if (text && (number_parse(text_trim(str(text)), DT_FLOAT64, value, err) < 0 || !(*value >= 0)))
        return REFUSE(err, "'%s' is not a tolerance, such as 1e-3", text);
    return 0;
}

typedef enum { AS_FOUND, BY_NAME, BY_CHANGE } DiffOrder;

/* How the differences are shown. */
typedef struct {
    DiffOrder order;
    size_t top, depth;
    bool summary, by_ops;
    bool full; /* the output is a terminal, or an option is given that 0.1.0 lacked */
} Manner;

static int by_order(const void *a, const void *b, void *order)
{
    const DiffEntry *x = a, *y = b;
    double sizes[] = {x->measured ? x->difference.rel_l2 : -1,
                      y->measured ? y->difference.rel_l2 : -1};
    if (*(DiffOrder *)order == BY_CHANGE && sizes[0] != sizes[1])
        return sizes[0] < sizes[1] ? 1 : -1;
    return strverscmp(x->path, y->path);
}

static int read_manner(const Args *args, Manner *out, Err *err)
{
    int order = read_word(args, OPT_SORT, "name, change", err);
    TRY(order);
    TRY(read_count(args, OPT_TOP, &out->top, err));
    TRY(read_count(args, OPT_DEPTH, &out->depth, err));
    out->order = order || !out->top ? (DiffOrder)order : BY_CHANGE;
    out->summary = args->option[OPT_SUMMARY] || out->depth;
    out->full = isatty(STDOUT_FILENO);
    out->by_ops = out->full || args->option[OPT_OPS];
    EACH (const Given, given, args->given)
        out->full |= given->option >= OPT_ONLY;
    return 0;
}

static size_t count_differences(const ModelDiff *diff)
{
    return diff->tensors.n + diff->values.n + diff->keys.n + diff->program.n + diff->unshown;
}

static void print_diff(Buf *out, const ModelDiff *diff, Manner manner, bool json)
{
    ModelDiff shown = manner.top ? (ModelDiff){.tensors = diff->tensors} : *diff;
    if (manner.order && shown.tensors.n)
        qsort_r(shown.tensors.at, shown.tensors.n, sizeof(DiffEntry), by_order, &manner.order);
    if (manner.top &&
        count_differences(diff) > (shown.tensors.n = MIN(shown.tensors.n, manner.top)) &&
        !manner.summary)
        say("%zu more differences are not printed", count_differences(diff) - shown.tensors.n);
    if (json) {
        buf_printf(out, "{\"equal\": %s, ", count_differences(diff) ? "false" : "true");
        if (manner.summary)
            summary_print_json(out, diff, manner.depth);
        print_json(out, &shown);
        return;
    }
    if (!manner.summary || manner.top)
        print_text(out, &shown, manner.full, manner.by_ops);
    buf_puts(out, manner.summary && out->n ? "\n" : "");
    if (manner.summary)
        summary_print_text(out, diff, manner.depth);
}

/* Says why the first tensor that differs and has no values gets no figures. */
static void say_unmeasured(Changes changes)
{
    Err why;
    EACH (const DiffEntry, c, changes) {
        if (c->a && c->b && c->kind != RENAMED &&
            (tensor_check_values(c->a->tensor, c->a->tensor->dtype, &why) < 0 ||
             tensor_check_values(c->b->tensor, c->b->tensor->dtype, &why) < 0)) {
            say("some tensors are compared only as bytes, such as '%s': %s", c->path, why.msg);
            return;
        }
    }
}

/* Whoever gives a tolerance asks about values, and may take exit code 1 for the answer. */
static void say_if_only_renamed(const ModelDiff *diff)
{
    size_t renamed = 0;
    EACH (const DiffEntry, c, diff->tensors)
        renamed += c->kind == RENAMED;
    if (renamed && renamed == count_differences(diff))
        say("the values are within the tolerance, and only names differ; --ignore-names accepts "
            "that");
}

int cmd_diff(const Args *args, Err *err)
{
    DiffOptions options = {
        .tolerance = {args->option[OPT_RTOL] || args->option[OPT_ATOL], 1e-5, 1e-8},
        .meter = progress_meter,
        .choice = read_choice(args),
        .ignore_names = args->option[OPT_IGNORE_NAMES],
        .no_program = args->option[OPT_NO_PROGRAM]};
    Model *a, *b;
    Manner manner;
    ModelDiff diff;
    Buf out = {.arena = args->arena};
    TRY(read_tolerance(args->option[OPT_RTOL], &options.tolerance.rtol, err));
    TRY(read_tolerance(args->option[OPT_ATOL], &options.tolerance.atol, err));
    TRY(read_manner(args, &manner, err));
    options.by_training_names = manner.full;
    TRY(open_model(args, args->operands[0], false, &a, err));
    TRY(open_model(args, args->operands[1], false, &b, err));
    if (!a->programs.n != !b->programs.n && !options.no_program)
        say("only '%s' has a program, so programs are not compared",
            url_shown(args->arena, args->operands[!a->programs.n]));
    progress_begin("comparing", tensor_bytes(b));
    TRY(model_diff(args->arena, a, b, &options, &diff, err));
    if (diff.remark)
        say("%s", diff.remark);
    say_unmeasured(diff.tensors);
    print_diff(&out, &diff, manner, args->option[OPT_JSON]);
    TRY(write_out(buf_view(&out), err));
    if (options.tolerance.given)
        say_if_only_renamed(&diff);
    return count_differences(&diff) ? EXIT_FINDING : 0;
}
