#include "fs/cmd/diff_summary.h"

#include "core/base/json.h"
#include "fs/cmd/cmd.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    const char *prefix;
    size_t tensors, differing;
    double rel_l2; /* the largest, or NaN if none was measured */
} Section;
typedef VEC(Section *) Sections;

static int by_prefix(const void *a, const void *b)
{
    return strverscmp((*(Section *const *)a)->prefix, (*(Section *const *)b)->prefix);
}

static Sections sections_at(Arena *arena, const ModelDiff *diff, size_t depth)
{
    Sections sections = {0};
    Map section_of = {0};
    for (size_t i = 0; i < diff->tensors.n + diff->equal.n; i++) {
        bool differs = i < diff->tensors.n;
        const DiffEntry *c = differs ? &diff->tensors.at[i] : &diff->equal.at[i - diff->tensors.n];
        Str prefix = {c->path, path_prefix_length(c->path, depth)};
        Section **section = (Section **)map_slot(arena, &section_of, prefix);
        if (!*section) {
            *section = arena_copy(arena, &(Section){arena_str(arena, prefix).at, 0, 0, NAN},
                                  sizeof(Section));
            PUSH(arena, &sections, *section);
        }
        (*section)->tensors++;
        (*section)->differing += differs;
        if (c->measured)
            (*section)->rel_l2 = fmax((*section)->rel_l2, c->difference.rel_l2);
    }
    if (sections.n)
        qsort(sections.at, sections.n, sizeof *sections.at, by_prefix);
    return sections;
}

/* The depth is the least at which no prefix has more than half of the compared tensors. */
static Sections sections_of(Arena *arena, const ModelDiff *diff, size_t depth)
{
    enum { DEEPEST = 8 };
    if (depth)
        return sections_at(arena, diff, depth);
    ModelDiff compared = {.equal = diff->equal};
    EACH (const DiffEntry, c, diff->tensors)
        if (c->a && c->b)
            PUSH(arena, &compared.tensors, *c);
    for (bool crowded = true; crowded && depth < DEEPEST;) {
        Sections sections = sections_at(arena, &compared, ++depth);
        crowded = false;
        for (size_t i = 0; i < sections.n; i++)
            crowded |= sections.at[i]->tensors >
                       MAX((compared.tensors.n + compared.equal.n) / 2, (size_t)1);
    }
    return sections_at(arena, diff, depth);
}

static size_t count_kind(const ModelDiff *diff, ChangeKind kind)
{
    size_t count = 0;
    EACH (const DiffEntry, c, diff->tensors)
        count += c->kind == kind;
    return count;
}

static void count_row(Table *table, const char *what, size_t count)
{
    if (!count)
        return;
    table_row(table, NULL);
    table_cell(table, "%s", what);
    table_cell(table, "%zu", count);
}

void summary_print_text(Buf *out, const ModelDiff *diff, size_t depth)
{
    Table counts = {.arena = out->arena, .right = "lr"},
          table = {.arena = out->arena, .right = "lrrr"};
    Sections sections = sections_of(out->arena, diff, depth);
    for (ChangeKind kind = 0; kind < CHANGE_KINDS; kind++)
        count_row(&counts, change_words[kind], count_kind(diff, kind));
    count_row(&counts, "equal", diff->equal.n);
    count_row(&counts, "values in meta/", diff->values.n);
    count_row(&counts, "types of keys", diff->keys.n);
    count_row(&counts, "data that is not shown", diff->unshown);
    count_row(&counts, "lines of the program", diff->program.n);
    table_print(&counts, out);
    table_heading(&table, "prefix tensors differ max_rel_l2");
    for (size_t i = 0; i < sections.n; i++) {
        const Section *s = sections.at[i];
        table_row(&table, NULL);
        table_cell(&table, "%s", s->prefix);
        table_cell(&table, "%zu", s->tensors);
        table_cell(&table, "%zu", s->differing);
        if (!isnan(s->rel_l2))
            table_cell(&table, "%.4g", s->rel_l2);
    }
    buf_byte(out, '\n');
    table_print(&table, out);
}

void summary_print_json(Buf *out, const ModelDiff *diff, size_t depth)
{
    Sections sections = sections_of(out->arena, diff, depth);
    buf_puts(out, "\"summary\": {");
    for (ChangeKind kind = 0; kind < CHANGE_KINDS; kind++)
        buf_printf(out, "\"%s\": %zu, ", change_words[kind], count_kind(diff, kind));
    buf_printf(out, "\"equal\": %zu, \"prefixes\": [", diff->equal.n);
    for (size_t i = 0; i < sections.n; i++) {
        const Section *s = sections.at[i];
        buf_puts(out, i ? ",\n  {\"prefix\": " : "\n  {\"prefix\": ");
        json_quote(out, str(s->prefix));
        buf_printf(out, ", \"tensors\": %zu, \"differing\": %zu", s->tensors, s->differing);
        if (!isnan(s->rel_l2)) {
            buf_puts(out, ", \"max_rel_l2\": ");
            json_real(out, s->rel_l2);
        }
        buf_byte(out, '}');
    }
    buf_puts(out, "\n]}, ");
}
