/* show: one tensor, or a part of it. */
#include "core/base/text.h"
#include "core/codec/array_text.h"
#include "core/codec/npy.h"
#include "core/codec/picture.h"
#include "core/model/selection.h"
#include "core/model/unpacking.h"
#include "fs/cmd/cmd.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

enum { BINS = 10, LONGEST_BAR = 40 };

static const Item *tensor_at(Arena *arena, const Model *model, Str wanted)
{
    Buf path = {.arena = arena};
    EACH_ITEM (item, model->root) {
        if (item->kind != ITEM_TENSOR || !str_ends(wanted, item->name))
            continue;
        buf_cut(&path, 0);
        item_path(&path, item);
        if (str_eq(buf_view(&path), wanted))
            return item;
    }
    return str_starts(wanted, "params/") ? tensor_at(arena, model, str_from(wanted, 7)) : NULL;
}

/* A name that really ends in brackets wins over an index. */
static int select_part(Arena *arena, const Model *model, const char *typed, const Tensor **tensor,
                       Selection *out, Err *err)
{
    Str name = str(typed), index = str("");
    const char *bracket = strrchr(typed, '[');
    const Item *item = tensor_at(arena, model, name);
    if (!item && bracket && str_ends(text_trim(name), "]")) {
        index = text_trim(str(bracket + 1));
        index.n--;
        name = arena_str(arena, text_trim((Str){typed, (size_t)(bracket - typed)}));
        item = tensor_at(arena, model, name);
    }
    if (!item)
        return FAIL(err, ENOENT, "there is no tensor '%s'%s", name.at,
                    hint_of_names(arena, name.at, model, NULL));
    *tensor = item->tensor;
    int rc = tensor_check_values(*tensor, (*tensor)->dtype, err);
    rc = rc < 0 ? rc : tensor_select(arena, tensor_unpacked(arena, *tensor), index, out, err);
    return rc < 0 ? FAIL_WITHIN(err, rc, "'%s'", typed) : 0;
}

static int print_histogram(const Selection *part, const Stats *stats, Buf *out, Err *err)
{
    Table table = {.arena = out->arena, .right = "rlrrl"};
    uint64_t counts[BINS], most = 1;
    size_t bins = stats->min < stats->max ? BINS : 1;
    TRY(stats_histogram(part->bytes, part->layout.dtype, stats, counts, bins, err));
    for (size_t i = 0; i < bins; i++)
        most = MAX(most, counts[i]);
    for (size_t i = 0; i < bins; i++) {
        Buf bar = {.arena = out->arena};
        buf_fill(&bar, '#', (size_t)ceil((double)counts[i] / (double)most * LONGEST_BAR));
        table_row(&table, NULL);
        table_cell(&table, "%.4g", stats_edge(stats, i, bins));
        table_cell(&table, "to");
        table_cell(&table, "%.4g", stats_edge(stats, i + 1, bins));
        table_cell(&table, "%" PRIu64, counts[i]);
        table_cell(&table, "%s", buf_text(&bar));
    }
    buf_byte(out, '\n');
    table_print(&table, out);
    return 0;
}

/* The hash of a whole tensor is of its raw bytes, as in .stats/. */
static int describe(const Tensor *tensor, Selection part, Buf *out, Err *err)
{
    Stats stats;
    progress_begin("reading", 2 * part.bytes->size);
    part.bytes = blob_metered(out->arena, part.bytes, progress_meter);
    TRY(stats_compute(part.bytes, &part.layout, &stats, err));
    if (tensor->dtype != part.layout.dtype && shape_eq(tensor->shape, layout_shape(&part.layout)))
        TRY(blob_xxh3(blob_whole(tensor->bytes), &stats.xxh3, err));
    buf_printf(out, "dtype=%s\nshape=", dtype_name(tensor->dtype));
    shape_print(out, layout_shape(&part.layout));
    buf_byte(out, '\n');
    stats_print(out, &stats);
    if (!isnan(stats.min))
        TRY(print_histogram(&part, &stats, out, err));
    buf_byte(out, '\n');
    return 0;
}

int cmd_show(const Args *args, Err *err)
{
    bool values = args->option[OPT_VALUES], npy = args->option[OPT_NPY],
         png = args->option[OPT_PNG];
    Buf out = {.arena = args->arena};
    Model *model;
    const Tensor *tensor;
    Selection part;
    NpyFile file;
    if (values + npy + png > 1)
        return FAIL(err, ENOEXEC, "give only one of --values, --npy and --png");
    TRY(open_model(args, args->operands[0], false, &model, err));
    TRY(select_part(args->arena, model, args->operands[1], &tensor, &part, err));
    if ((npy || png) && isatty(STDOUT_FILENO))
        return REFUSE(err, "will not write a file to a terminal; add '> FILE'");
    if (npy) {
        npy_file_init(&file, part.bytes, &part.layout);
        return write_blob(&file.blob, err);
    }
    if (!values && !png)
        TRY(describe(tensor, part, &out, err));
    TRY((png ? picture_print : array_print)(part.bytes, &part.layout, &out, err));
    return write_out(buf_view(&out), err);
}
