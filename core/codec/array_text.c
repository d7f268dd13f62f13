#include "core/codec/array_text.h"

#include "core/codec/column.h"

/* NumPy's own defaults. */
enum { THRESHOLD = 1000, EDGE = 3, LINE_WIDTH = 75, MOST_SHOWN = 1 << 20 };

typedef struct {
    Blob *values;
    Layout layout;
    bool elided;
    Buf elements; /* those that are shown, in order */
    Column column;
    size_t printed;
    Buf *out;
} Printer;

/* The index that is shown after `i` along an axis. */
static uint64_t next_index(const Printer *p, size_t axis, uint64_t i)
{
    uint64_t size = (uint64_t)p->layout.dim[axis];
    return p->elided && i + 1 == EDGE && size > 2 * EDGE ? size - EDGE : i + 1;
}

static int gather(Printer *p, size_t axis, uint64_t position, Err *err)
{
    size_t width = dtype_width(p->layout.dtype);
    char element[16];
    if (axis < p->layout.rank) {
        uint64_t size = (uint64_t)p->layout.dim[axis];
        for (uint64_t i = 0; i < size; i = next_index(p, axis, i))
            TRY(gather(p, axis + 1, position * size + i, err));
        return 0;
    }
    if (p->elements.n / width == MOST_SHOWN)
        return FAIL(err, EFBIG, "more than the limit of %d elements would be printed", MOST_SHOWN);
    TRY(blob_read(p->values, element, width, position * width, err));
    buf_add(&p->elements, element, width);
    return 0;
}

static void break_line(Buf *out, size_t lines, size_t indent)
{
    while (out->n && out->at[out->n - 1] == ' ')
        buf_cut(out, out->n - 1);
    buf_fill(out, '\n', lines);
    buf_fill(out, ' ', indent);
}

/* Each closing bracket that may follow needs room too. */
static void add_word(Printer *p, Str word, bool first)
{
    Buf *out = p->out;
    size_t rank = p->layout.rank, used = 0;
    buf_puts(out, first ? "" : " ");
    while (used < out->n && out->at[out->n - 1 - used] != '\n')
        used++;
    if (!first && used + word.n + rank > LINE_WIDTH)
        break_line(out, 1, rank);
    buf_str(out, word);
}

static void print_axis(Printer *p, size_t axis)
{
    Buf word = {.arena = p->out->arena};
    size_t below = p->layout.rank - 1 - axis, width = dtype_width(p->layout.dtype);
    buf_byte(p->out, '[');
    for (uint64_t i = 0, before = 0; i < (uint64_t)p->layout.dim[axis];
         before = i + 1, i = next_index(p, axis, i)) {
        if (i != before && below)
            break_line(p->out, below, axis + 1);
        if (i != before)
            add_word(p, str("..."), below);
        if (below) {
            if (i)
                break_line(p->out, below, axis + 1);
            print_axis(p, axis + 1);
            continue;
        }
        buf_cut(&word, 0);
        column_print(&p->column, p->elements.at + p->printed++ * width, &word);
        add_word(p, buf_view(&word), i == 0);
    }
    buf_byte(p->out, ']');
}

int array_print(Blob *values, const Layout *layout, Buf *out, Err *err)
{
    Printer p = {.values = values, .layout = *layout, .elements.arena = out->arena, .out = out};
    if (dtypes[layout->dtype].class == CLASS_PACKED)
        p.layout = (Layout){DT_UINT8, 1, {(int64_t)values->size}};
    p.elided = shape_count(layout_shape(&p.layout)) > THRESHOLD;
    if (values->size == 0) {
        buf_puts(out, "[]\n");
        return 0;
    }
    TRY(gather(&p, 0, 0, err));
    if (p.layout.rank == 0) {
        scalar_print(p.layout.dtype, p.elements.at, out);
    } else {
        p.column = column_fit(p.layout.dtype, buf_view(&p.elements));
        print_axis(&p, 0);
    }
    buf_byte(out, '\n');
    return 0;
}
