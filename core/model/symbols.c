#include "core/model/symbols.h"

#include "core/base/json.h"
#include "core/base/text.h"

#include <ctype.h>
#include <inttypes.h>

static Symbol *symbols_of(Shape shape)
{
    return (Symbol *)(shape.dim + shape.rank);
}

Shape symbols_new(Arena *arena, size_t rank)
{
    return (Shape){arena_alloc(arena, rank, sizeof(int64_t) + sizeof(Symbol)), rank};
}

void symbols_set(Shape shape, size_t axis, int64_t size, Symbol symbol)
{
    ((int64_t *)shape.dim)[axis] = symbol.kind == DIMENSION_NUMBER ? size : -1;
    symbols_of(shape)[axis] = symbol;
}

Symbol symbols_get(Shape shape, size_t axis)
{
    return symbols_of(shape)[axis];
}

bool symbols_eq(Shape a, Shape b)
{
    for (size_t i = 0; i < a.rank; i++)
        if (symbols_of(a)[i].kind != symbols_of(b)[i].kind ||
            !str_eq(symbols_of(a)[i].name, symbols_of(b)[i].name))
            return false;
    return true;
}

/* "Nx3x224" and "N 3 224" are shapes that lack their commas, and "seq + 1" is a name. */
static bool is_plain(Str name)
{
    size_t stem = name.n;
    int open = 0;
    while (stem && isdigit((uint8_t)name.at[stem - 1]))
        stem--;
    bool numbered = stem > 1 && stem < name.n && char_in(name.at[stem - 1], "xX; \t") &&
                    (name.at[stem - 1] == ' ' ? !char_in(name.at[stem - 2], "+-*/%")
                                              : isdigit((uint8_t)name.at[stem - 2]) || stem == 2);
    for (size_t i = 0; i < name.n && open >= 0; i++) {
        if ((uint8_t)name.at[i] < ' ' || char_in(name.at[i], ",\"'\\[]"))
            return false;
        open += (name.at[i] == '(') - (name.at[i] == ')');
    }
    return stem && !numbered && !open && text_trim(name).n == name.n && utf8_valid(name) &&
           !char_in(name.at[0], "?(-+.") && !str_is(name, "None") &&
           !(isdigit((uint8_t)name.at[0]) && !memchr(name.at, '*', name.n));
}

void symbols_print(Buf *out, Shape shape)
{
    for (size_t i = 0; i < shape.rank; i++) {
        Symbol symbol = symbols_of(shape)[i];
        buf_puts(out, i ? "," : "");
        if (symbol.kind == DIMENSION_NUMBER)
            buf_printf(out, "%" PRId64, shape.dim[i]);
        else if (symbol.kind == DIMENSION_OPEN)
            buf_byte(out, '?');
        else
            (is_plain(symbol.name) ? buf_str : json_quote)(out, symbol.name);
    }
}

static size_t quoted_length(Str text)
{
    size_t n = 1;
    while (n < text.n && text.at[n] != text.at[0])
        n += text.at[n] == '\\' ? 2 : 1;
    return MIN(n + 1, text.n);
}

/* Takes a dimension, and the comma after it. */
static bool take_symbol(Arena *arena, Str *rest, int64_t *size, Symbol *out)
{
    const char *comma = memchr(rest->at, ',', rest->n);
    Str word = {rest->at, comma ? (size_t)(comma - rest->at) : rest->n};
    Layout number;
    Json *json = NULL;
    Err ignored;
    bool valid = true;
    if (char_in(rest->at[0], "\"'")) {
        word.n = quoted_length(*rest);
        valid = json_parse(arena, word, &json, &ignored) == 0;
        *rest = text_trim(str_from(*rest, word.n));
        *out = (Symbol){DIMENSION_NAMED, json_str(json)};
    } else {
        *rest = str_from(*rest, word.n);
        word = text_trim(word);
        if (shape_parse(word, &number, &ignored) == 0 && number.rank == 1)
            *size = number.dim[0];
        else if (str_is(word, "?") || str_is(word, "None"))
            out->kind = DIMENSION_OPEN;
        else if ((valid = is_plain(word)))
            *out = (Symbol){DIMENSION_NAMED, arena_str(arena, word)};
    }
    valid &= !rest->n || rest->at[0] == ',';
    *rest = text_trim(str_from(*rest, rest->n > 0));
    return valid;
}

int symbols_parse(Arena *arena, Str text, Shape *out, Err *err)
{
    Symbol symbols[MOST_DIMENSIONS] = {0};
    Layout layout = {0};
    Str rest = text;
    if (shape_parse(text, &layout, err) < 0) {
        if ((str_starts(rest, "[") && str_ends(rest, "]")) ||
            (str_starts(rest, "(") && str_ends(rest, ")")))
            rest = text_trim((Str){rest.at + 1, rest.n - 2});
        for (layout.rank = 0; rest.n; layout.rank++)
            if (layout.rank == MOST_DIMENSIONS ||
                !take_symbol(arena, &rest, &layout.dim[layout.rank], &symbols[layout.rank]))
                return REFUSE(err,
                              "'%.*s' is not a shape, such as batch,3,224,224; put an odd name in "
                              "double quotes",
                              STR_ARG(text));
    }
    *out = symbols_new(arena, layout.rank);
    for (size_t i = 0; i < layout.rank; i++)
        symbols_set(*out, i, layout.dim[i], symbols[i]);
    return 0;
}
