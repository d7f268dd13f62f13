/* Messages, tables and JSON. */
#include "core/base/text.h"
#include "core/num/number.h"
#include "core/remote/url.h"
#include "fs/cmd/cmd.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void say(const char *format, ...)
{
    char text[2 * sizeof(Err)];
    Buf shown = {0}, line = {0};
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    url_hide_secrets(&shown, text);
    text_escape(&line, buf_view(&shown));
    buf_free(&shown);
    progress_clear();
    fprintf(stderr, "ckptfs: %s\n", buf_text(&line));
    buf_free(&line);
}

int write_out(Str bytes, Err *err)
{
    if (isatty(STDOUT_FILENO))
        progress_clear();
    while (bytes.n) {
        ssize_t n = write(STDOUT_FILENO, bytes.at, bytes.n);
        if (n < 0)
            return FAIL_ERRNO(err, "cannot write the output");
        bytes = str_from(bytes, (size_t)n);
    }
    return 0;
}

static int write_chunk(void *context, void *bytes, size_t len, uint64_t at, Err *err)
{
    return write_out((Str){bytes, len}, err);
}

int write_blob(Blob *bytes, Err *err)
{
    blob_will_read(blob_whole(bytes));
    return blob_scan_ahead(blob_whole(bytes), write_chunk, NULL, err);
}

bool wants_colour(void)
{
    const char *refused = getenv("NO_COLOR");
    return isatty(STDOUT_FILENO) && !(refused && *refused);
}

void table_row(Table *table, const char *colour)
{
    PUSH(table->arena, &table->rows, (struct Row){.colour = colour});
}

void table_cell(Table *table, const char *format, ...)
{
    char text[1 << 15];
    Buf cell = {.arena = table->arena};
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    text_escape(&cell, str(text));
    PUSH(table->arena, &table->rows.at[table->rows.n - 1].cells, buf_view(&cell));
}

void table_heading(Table *table, const char *words)
{
    Str rest = str(words);
    table_row(table, NULL);
    for (Str word; (word = text_token(&rest, " ")).n;)
        table_cell(table, "%.*s", STR_ARG(word));
}

void table_layout(Table *table, const Tensor *tensor)
{
    Buf shape = {.arena = table->arena};
    shape_print(&shape, tensor->shape);
    table_cell(table, "%s", dtype_name(tensor->dtype));
    table_cell(table, "[%s]", buf_text(&shape));
}

static size_t characters(Str s)
{
    size_t n = 0;
    for (size_t i = 0; i < s.n; i++)
        n += (s.at[i] & 0xc0) != 0x80;
    return n;
}

void table_print(const Table *table, Buf *out)
{
    size_t *widths = NEW_ARRAY(table->arena, size_t, strlen(table->right));
    bool coloured = wants_colour();
    for (size_t r = 0; r < table->rows.n; r++)
        for (size_t c = 0; c < table->rows.at[r].cells.n; c++)
            widths[c] = MAX(widths[c], characters(table->rows.at[r].cells.at[c]));
    for (size_t r = 0; r < table->rows.n; r++) {
        const struct Row *row = &table->rows.at[r];
        size_t owed = 0;
        for (size_t c = 0; c < row->cells.n; c++) {
            Str cell = row->cells.at[c];
            size_t padding = widths[c] - characters(cell);
            bool right = table->right[c] == 'r', paint = c == 0 && coloured && row->colour;
            if (cell.n) {
                buf_fill(out, ' ', owed + (right ? padding : 0));
                buf_printf(out, "%s%s%s%s%s", paint ? "\033[" : "", paint ? row->colour : "",
                           paint ? "m" : "", cell.at, paint ? "\033[0m" : "");
            }
            owed = (cell.n ? 0 : owed) + (right && cell.n ? 0 : padding) + (widths[c] ? 2 : 0);
        }
        buf_byte(out, '\n');
    }
}

void json_real(Buf *out, double value)
{
    char text[NUMBER_TEXT];
    real_print(text, DT_FLOAT64, value);
    buf_printf(out, isfinite(value) ? "%s" : "\"%s\"", text);
}

void json_layout(Buf *out, const Tensor *tensor)
{
    buf_printf(out, "\"dtype\": \"%s\", \"shape\": [", dtype_name(tensor->dtype));
    shape_print(out, tensor->shape);
    buf_byte(out, ']');
}
