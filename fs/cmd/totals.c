#include "fs/cmd/totals.h"

#include <inttypes.h>

void total_add(Total *total, const Tensor *tensor)
{
    total->tensors++;
    total->elements += shape_count(tensor->shape);
    total->bytes += tensor->bytes->size;
}

static void scaled_cell(Table *table, uint64_t number, double base, const char *const units[5])
{
    double value = (double)number;
    size_t power = 0;
    for (; power < 4 && value >= base - 0.5; power++)
        value /= base;
    table_cell(table, "%.*f%s", power && value < 99.95, value, units[power]);
}

void bytes_cell(Table *table, uint64_t bytes, bool human)
{
    if (human)
        scaled_cell(table, bytes, 1024, (const char *[]){" B", " KiB", " MiB", " GiB", " TiB"});
    else
        table_cell(table, "%" PRIu64, bytes);
}

void total_row(Table *table, const char *label, const Total *total, bool human)
{
    table_row(table, NULL);
    table_cell(table, "%s", label);
    table_cell(table, "%" PRIu64, total->tensors);
    if (human)
        scaled_cell(table, total->elements, 1000, (const char *[]){"", "K", "M", "B", "T"});
    else
        table_cell(table, "%" PRIu64, total->elements);
    bytes_cell(table, total->bytes, human);
}

void total_json(Buf *out, const Total *total)
{
    buf_printf(out, "\"tensors\": %" PRIu64 ", \"elements\": %" PRIu64 ", \"bytes\": %" PRIu64 "}",
               total->tensors, total->elements, total->bytes);
}
