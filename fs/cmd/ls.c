#include "core/base/json.h"
#include "fs/cmd/cmd.h"

#include <inttypes.h>

/* By dtype, with the whole model under DT_NONE. A tied tensor counts once. */
typedef struct {
    uint64_t tensors, elements, bytes;
} Total;

static const char *const STAT_NAMES[] = {"min",   "max", "mean", "std", "l2",
                                         "zeros", "nan", "inf",  "xxh3"};
enum { REALS = 5, COUNTS = 3 };

static void print_json(Buf *out, Listing listing, const Stats *all, const Total *totals)
{
    buf_puts(out, "{\"tensors\": [");
    for (size_t i = 0; i < listing.n; i++) {
        const Tensor *tensor = listing.at[i].item->tensor;
        buf_puts(out, i ? ",\n  {\"path\": " : "\n  {\"path\": ");
        json_quote(out, str(listing.at[i].path));
        buf_puts(out, ", ");
        json_layout(out, tensor);
        buf_printf(out, ", \"bytes\": %" PRIu64, tensor->bytes->size);
        const Stats *s = all ? &all[tensor->index] : NULL;
        for (size_t k = 0; s && k < REALS; k++) {
            buf_printf(out, ", \"%s\": ", STAT_NAMES[k]);
            json_real(out, (double[]){s->min, s->max, s->mean, s->std, s->l2}[k]);
        }
        if (s)
            buf_printf(out,
                       ", \"zeros\": %" PRIu64 ", \"nan\": %" PRIu64 ", \"inf\": %" PRIu64
                       ", \"xxh3\": \"%016" PRIx64 "\"",
                       s->zeros, s->nan, s->inf, s->xxh3);
        buf_byte(out, '}');
    }
    buf_puts(out, "\n], \"totals\": {");
    const char *separator = "";
    for (DType d = DT_BOOL; d < DT_COUNT; d++) {
        if (!totals[d].tensors)
            continue;
        buf_printf(out,
                   "%s\n  \"%s\": {\"tensors\": %" PRIu64 ", \"elements\": %" PRIu64
                   ", \"bytes\": %" PRIu64 "}",
                   separator, dtype_name(d), totals[d].tensors, totals[d].elements,
                   totals[d].bytes);
        separator = ",";
    }
    buf_puts(out, "\n}}\n");
}

static void add_stats(Table *table, const Stats *s)
{
    for (size_t k = 0; k < REALS; k++)
        table_cell(table, "%.6g", (double[]){s->min, s->max, s->mean, s->std, s->l2}[k]);
    for (size_t k = 0; k < COUNTS; k++)
        table_cell(table, "%" PRIu64, (uint64_t[]){s->zeros, s->nan, s->inf}[k]);
    table_cell(table, "%016" PRIx64, s->xxh3);
}

static void print_tables(Buf *out, Listing listing, const Stats *all, const Total *totals)
{
    static const char *const columns[] = {"path", "dtype", "shape", "bytes"}, *const sums[] = {
                                                                                  "dtype",
                                                                                  "tensors",
                                                                                  "elements",
                                                                                  "bytes"};
    /* With statistics the columns have fixed widths, so a change to one tensor changes one line. */
    Table table = {.arena = out->arena, .right = "lllrrrrrrrrrl"},
          summary = {.arena = out->arena, .right = "lrrr"};
    Buf shape = {.arena = out->arena};
    table_row(&table, NULL);
    table_row(&summary, NULL);
    for (size_t k = 0; k < COUNT(columns); k++) {
        table_cell(&table, "%s", columns[k]);
        table_cell(&summary, "%s", sums[k]);
    }
    for (size_t k = 0; all && k < COUNT(STAT_NAMES); k++)
        table_cell(&table, "%*s", k < REALS ? 12 : k < REALS + COUNTS ? 9 : 0, STAT_NAMES[k]);
    for (size_t i = 0; i < listing.n; i++) {
        const Tensor *tensor = listing.at[i].item->tensor;
        buf_cut(&shape, 0);
        shape_print(&shape, tensor->shape);
        table_row(&table, NULL);
        table_cell(&table, "%s", listing.at[i].path);
        table_cell(&table, "%s", dtype_name(tensor->dtype));
        table_cell(&table, "[%s]", buf_text(&shape));
        table_cell(&table, "%" PRIu64, tensor->bytes->size);
        if (all)
            add_stats(&table, &all[tensor->index]);
    }
    for (int i = DT_BOOL; i <= DT_COUNT; i++) {
        const Total *total = &totals[i % DT_COUNT];
        if (!total->tensors && i < DT_COUNT)
            continue;
        table_row(&summary, NULL);
        table_cell(&summary, "%s", i < DT_COUNT ? dtype_name((DType)i) : "total");
        for (size_t k = 0; k < 3; k++)
            table_cell(&summary, "%" PRIu64,
                       (uint64_t[]){total->tensors, total->elements, total->bytes}[k]);
    }
    table_print(&table, out);
    buf_byte(out, '\n');
    table_print(&summary, out);
}

int cmd_ls(const Args *args, Err *err)
{
    Model *model;
    Stats *stats = NULL;
    Total totals[DT_COUNT] = {0};
    Buf out = {.arena = args->arena};
    TRY(open_model(args, args->operands[0], false, &model, err));
    if (args->option[OPT_STATS])
        TRY(compute_all_stats(args->arena, model, &stats, NULL, err));
    for (size_t i = 0; i < model->tensors.n; i++) {
        const Tensor *tensor = model->tensors.at[i];
        Total *sums[] = {&totals[tensor->dtype], &totals[DT_NONE]};
        for (size_t k = 0; k < COUNT(sums); k++)
            *sums[k] = (Total){sums[k]->tensors + 1, sums[k]->elements + shape_count(tensor->shape),
                               sums[k]->bytes + tensor->bytes->size};
    }
    (args->option[OPT_JSON] ? print_json : print_tables)(
        &out, model_list(args->arena, model, ITEM_TENSOR), stats, totals);
    return write_out(buf_view(&out), err);
}
