#include "fs/cmd/ls.h"

#include "core/base/json.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *const STAT_NAMES[] = {"min",   "max", "mean", "std", "l2",
                                         "zeros", "nan", "inf",  "xxh3"};
enum { REALS = 5, COUNTS = 3 };

static void json_tensors(Buf *out, Listing listing, const Stats *all)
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
}

static void print_json(Buf *out, const Ls *ls)
{
    const Total *totals = ls->totals;
    if (ls->depth)
        ls_json_prefixes(out, ls);
    else
        json_tensors(out, ls->listing, ls->stats);
    buf_puts(out, "\n], \"totals\": {");
    const char *separator = "";
    for (DType d = DT_BOOL; d < DT_COUNT; d++) {
        if (!totals[d].tensors)
            continue;
        buf_printf(out, "%s\n  \"%s\": {", separator, dtype_name(d));
        total_json(out, &totals[d]);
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

static void print_tensors(Buf *out, const Ls *ls)
{
    /* With statistics the columns have fixed widths, so a change to one tensor changes one line. */
    Table table = {.arena = out->arena, .right = "lllrrrrrrrrrl"};
    table_heading(&table, "path dtype shape bytes");
    for (size_t k = 0; ls->stats && k < COUNT(STAT_NAMES); k++)
        table_cell(&table, "%*s", k < REALS ? 12 : k < REALS + COUNTS ? 9 : 0, STAT_NAMES[k]);
    EACH (const Listed, listed, ls->listing) {
        const Tensor *tensor = listed->item->tensor;
        table_row(&table, NULL);
        table_cell(&table, "%s", listed->path);
        table_layout(&table, tensor);
        bytes_cell(&table, tensor->bytes->size, ls->human);
        if (ls->stats)
            add_stats(&table, &ls->stats[tensor->index]);
    }
    table_print(&table, out);
}

static void print_tables(Buf *out, const Ls *ls)
{
    Table summary = {.arena = out->arena, .right = "lrrr"};
    (ls->depth ? ls_print_prefixes : print_tensors)(out, ls);
    table_heading(&summary, "dtype tensors elements bytes");
    for (DType d = DT_BOOL; d < DT_COUNT; d++)
        if (ls->totals[d].tensors)
            total_row(&summary, dtype_name(d), &ls->totals[d], ls->human);
    total_row(&summary, "total", &ls->totals[DT_NONE], ls->human);
    buf_byte(out, '\n');
    table_print(&summary, out);
}

static Rank rank_of(const Listed *listed)
{
    return (Rank){listed->path, listed->item->tensor->bytes->size, listed->item->index};
}

static int by_order(const void *a, const void *b, void *order)
{
    return listing_compare(*(LsOrder *)order, rank_of(a), rank_of(b));
}

int cmd_ls(const Args *args, Err *err)
{
    Model *model;
    Stats *stats = NULL;
    Ls ls = {.human = args->option[OPT_HUMAN]};
    Buf out = {.arena = args->arena};
    int order = read_word(args, OPT_SORT, "name, size, order", err);
    TRY(order);
    TRY(read_count(args, OPT_DEPTH, &ls.depth, err));
    if (ls.depth && args->option[OPT_STATS])
        return FAIL(err, ENOEXEC, "--stats is for single tensors, so it does not go with --depth");
    TRY(open_chosen(args, args->operands + 1, args->n - 1, false, &model, err));
    if (args->option[OPT_STATS])
        TRY(compute_all_stats(args->arena, model, &stats, NULL, err));
    for (size_t i = 0; i < model->tensors.n; i++) {
        total_add(&ls.totals[model->tensors.at[i]->dtype], model->tensors.at[i]);
        total_add(&ls.totals[DT_NONE], model->tensors.at[i]);
    }
    ls.stats = stats;
    ls.listing = model_list(args->arena, model, ITEM_TENSOR);
    if ((ls.order = (LsOrder)order) && ls.listing.n)
        qsort_r(ls.listing.at, ls.listing.n, sizeof(Listed), by_order, &ls.order);
    (args->option[OPT_JSON] ? print_json : print_tables)(&out, &ls);
    return write_out(buf_view(&out), err);
}
