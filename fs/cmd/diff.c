#include "core/task/diff.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/num/number.h"
#include "fs/cmd/cmd.h"

#include <inttypes.h>

#define RED "31"
#define GREEN "32"
#define YELLOW "33"

static const char *const KINDS[] = {"added", "removed",    "renamed", "reshaped",
                                    "cast",  "transposed", "changed"};

/* An element's place along each axis. A packed tensor is compared as a row of bytes. */
static const char *index_text(Arena *arena, const Tensor *tensor, uint64_t index)
{
    Buf text = {.arena = arena};
    bool packed = dtypes[tensor->dtype].class == CLASS_PACKED;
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

static void print_changes(Buf *out, Changes changes, const char *folder)
{
    Arena *arena = out->arena;
    Table table = {.arena = arena, .right = "lllllll"};
    EACH (const DiffEntry, c, changes) {
        const char *a = c->a ? brief(arena, c->a) : NULL, *b = c->b ? brief(arena, c->b) : NULL;
        bool both = a && b && strcmp(a, b) != 0;
        table_row(&table, c->kind == ADDED ? GREEN : c->kind == REMOVED ? RED : YELLOW);
        table_cell(&table, "%s", KINDS[c->kind]);
        table_cell(&table, "%s%s%s%s", c->old_path ? c->old_path : "", c->old_path ? " -> " : "",
                   folder, c->path);
        table_cell(&table, "%s%s%s", a ? a : b, both ? " -> " : "", both ? b : "");
        if (c->xattr && c->a && c->b)
            table_cell(&table, "user.%s %s -> %s", c->xattr, item_note(c->a, c->xattr)->at,
                       item_note(c->b, c->xattr)->at);
        if (!c->measured || !c->b)
            continue;
        const Difference *d = &c->difference;
        table_cell(&table, "%" PRIu64 " of %" PRIu64 " differ", d->differing, d->count);
        table_cell(&table, "abs %.6g at %s", d->abs, index_text(arena, c->b->tensor, d->abs_at));
        table_cell(&table, "rel %.6g at %s", d->rel, index_text(arena, c->b->tensor, d->rel_at));
        table_cell(&table, "cosine %.9g", d->cosine);
    }
    table_print(&table, out);
}

static void print_keys(Buf *out, const ModelDiff *diff)
{
    Table table = {.arena = out->arena, .right = "lll"};
    EACH (const KeyChange, key, diff->keys) {
        table_row(&table, YELLOW);
        table_cell(&table, "%s", KINDS[RENAMED]);
        table_cell(&table, "%s", key->path);
        table_cell(&table, "%s key -> %s key", key->a, key->b);
    }
    table_print(&table, out);
}

static void print_text(Buf *out, const ModelDiff *diff)
{
    bool coloured = wants_colour();
    print_changes(out, diff->tensors, "");
    print_changes(out, diff->values, "meta/");
    print_keys(out, diff);
    buf_puts(out, diff->unshown ? "changed  data that is not shown\n" : "");
    buf_puts(out, diff->program.n ? "program:\n" : "");
    for (size_t i = 0; i < diff->program.n; i++) {
        const LineChange *line = &diff->program.at[i];
        buf_printf(out, "%s%c ",
                   !coloured     ? ""
                   : line->added ? "\033[" GREEN "m"
                                 : "\033[" RED "m",
                   line->added ? '+' : '-');
        text_escape(out, text_trim(line->text));
        buf_puts(out, coloured ? "\033[0m\n" : "\n");
    }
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
        buf_printf(out, "%s\n  {\"change\": \"%s\", \"path\": ", i ? "," : "", KINDS[c->kind]);
        json_quote(out, str(c->path));
        if (c->xattr)
            buf_printf(out, ", \"xattr\": \"user.%s\"", c->xattr);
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
        }
        buf_byte(out, '}');
    }
    buf_puts(out, "\n], ");
}

static void print_json(Buf *out, const ModelDiff *diff, bool equal)
{
    buf_printf(out, "{\"equal\": %s, ", equal ? "true" : "false");
    json_changes(out, "tensors", diff->tensors);
    json_changes(out, "meta", diff->values);
    buf_puts(out, diff->unshown ? "\"unshown\": true, " : "");
    buf_puts(out, diff->keys.n ? "\"keys\": [" : "");
    EACH (const KeyChange, key, diff->keys) {
        buf_printf(out, "%s\n  {\"path\": ", key == diff->keys.at ? "" : ",");
        json_quote(out, str(key->path));
        buf_printf(out, ", \"a\": \"%s\", \"b\": \"%s\"}", key->a, key->b);
    }
    buf_puts(out, diff->keys.n ? "\n], \"program\": [" : "\"program\": [");
    for (size_t i = 0; i < diff->program.n; i++) {
        buf_printf(out, "%s\n  {\"change\": \"%s\", \"line\": ", i ? "," : "",
                   KINDS[diff->program.at[i].added ? ADDED : REMOVED]);
        json_quote(out, text_trim(diff->program.at[i].text));
        buf_byte(out, '}');
    }
    buf_puts(out, "\n]}\n");
}

static int read_tolerance(const char *text, double *value, Err *err)
{
    if (text && (number_parse(text_trim(str(text)), DT_FLOAT64, value, err) < 0 || !(*value >= 0)))
        return REFUSE(err, "'%s' is not a tolerance, such as 1e-3", text);
    return 0;
}

int cmd_diff(const Args *args, Err *err)
{
    Tolerance tolerance = {args->option[OPT_RTOL] || args->option[OPT_ATOL], 1e-5, 1e-8};
    Model *a, *b;
    ModelDiff diff;
    Buf out = {.arena = args->arena};
    TRY(read_tolerance(args->option[OPT_RTOL], &tolerance.rtol, err));
    TRY(read_tolerance(args->option[OPT_ATOL], &tolerance.atol, err));
    TRY(open_model(args, args->operands[0], false, &a, err));
    TRY(open_model(args, args->operands[1], false, &b, err));
    if (!a->programs.n != !b->programs.n)
        say("only '%s' has a program, so programs are not compared",
            args->operands[!a->programs.n]);
    progress_begin("comparing", tensor_bytes(b));
    TRY(model_diff(args->arena, a, b, &tolerance, progress_meter, &diff, err));
    bool equal =
        diff.tensors.n + diff.values.n + diff.keys.n + diff.program.n == 0 && !diff.unshown;
    if (args->option[OPT_JSON])
        print_json(&out, &diff, equal);
    else
        print_text(&out, &diff);
    TRY(write_out(buf_view(&out), err));
    return equal ? 0 : EXIT_FINDING;
}
