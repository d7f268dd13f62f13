#include "core/format/paddle/codec.h"

#include <inttypes.h>
#include <xxhash.h>

enum { MOST_COLUMNS = 1 << 16, HASH_SEED = 1 };

Field *codec_add_attr(Arena *arena, Op *op, Str name, Value value, bool writable, void *own)
{
    Field *field = fields_add(arena, &op->attrs, arena_str(arena, name), value);
    field->writable = writable;
    field->incidental =
        str_is(name, "op_callstack") || str_is(name, "op_namescope") || str_is(name, "struct_name");
    field->own = own;
    return field;
}

int columns_set(Arena *arena, Columns *columns, int64_t column, Str name, Err *err)
{
    if (column < 0 || column >= MOST_COLUMNS)
        return DAMAGED(err, "a feed or fetch has the position %" PRId64, column);
    while (columns->n <= (size_t)column)
        PUSH(arena, columns, value_str(VALUE_STRING, str("")));
    columns->at[column].text = name;
    return 0;
}

void codec_add_facts(Arena *arena, Program *program, int64_t version, Str canonical,
                     StrVec op_versions, Columns feeds, Columns fetches)
{
    Fields *facts = &program->facts;
    Buf lines = {.arena = arena};
    strvec_sort(&op_versions);
    for (size_t i = 0; i < op_versions.n; i++) {
        buf_puts(&lines, i ? "\n" : "");
        buf_str(&lines, op_versions.at[i]);
    }
    const char *hash =
        arena_printf(arena, "%" PRIu64, (uint64_t)XXH64(canonical.at, canonical.n, HASH_SEED));
    fields_add(arena, facts, str("version"), value_int(VALUE_INT64, version));
    fields_add(arena, facts, str("hash"), value_str(VALUE_TEXT, str(hash)));
    fields_add(arena, facts, str("op_versions"),
               lines.n ? value_str(VALUE_TEXT, buf_view(&lines)) : (Value){.type = VALUE_NAMES});
    program->operable = true;
    program_add_ends(arena, program, "feeds",
                     (Value){.type = VALUE_NAMES, .list = {feeds.at, feeds.n}});
    program_add_ends(arena, program, "fetches",
                     (Value){.type = VALUE_NAMES, .list = {fetches.at, fetches.n}});
}
