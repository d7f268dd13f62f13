/* Prints a value as the text of its file, and parses that text. value.h declares the functions. */
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/model/symbols.h"
#include "core/model/value.h"
#include "core/num/number.h"

#include <inttypes.h>
#include <math.h>

static void print_real(Buf *out, const Value *value)
{
    char text[NUMBER_TEXT];
    buf_add(out, text,
            real_print(text, value->type == VALUE_FLOAT32 ? DT_FLOAT32 : DT_FLOAT64, value->real));
}

static void print_shape(Buf *out, const Value *value)
{
    (value->form == FORM_SYMBOLIC ? symbols_print : shape_print)(out, value->shape);
}

/* Escapes as text_escape() does, and also what parsing would trim or take for an escape. */
static void print_name(Buf *out, Str name)
{
    size_t start = 0;
    for (size_t i = 0; i < name.n; i++) {
        bool edge = name.at[i] == ' ' && (i == 0 || i + 1 == name.n);
        if (!edge && !str_starts(str_from(name, i), "\\x"))
            continue;
        text_escape(out, (Str){name.at + start, i - start});
        buf_printf(out, "\\x%02x", name.at[i]);
        start = i + 1;
    }
    text_escape(out, str_from(name, start));
}

/* JSON cannot hold bytes that are not UTF-8. So in a FORM_LINES list, a string goes through
 * print_name() if it has such bytes, or text that reads as the escape of one or of a backslash. */
static bool is_escaped(const Value *list, const Value *element)
{
    if (list->form != FORM_LINES || element->type != VALUE_STRING)
        return false;
    for (Str rest = element->text; rest.n >= 4; rest = str_from(rest, 1))
        if (str_starts(rest, "\\x5c") ||
            (str_starts(rest, "\\x") && char_in(rest.at[2], "89abcdef") &&
             char_in(rest.at[3], "0123456789abcdef")))
            return true;
    return !utf8_valid(element->text);
}

static void print_element(Buf *out, const Value *list, size_t index)
{
    const Value *element = &list->list.at[index];
    Buf name = {.arena = out->arena};
    if (is_escaped(list, element)) {
        print_name(&name, element->text);
        json_quote(out, buf_view(&name));
    } else {
        value_print_inline(out, element);
    }
    out->failed |= name.failed;
    buf_free(&name);
}

static void print_lines(Buf *out, const Value *list)
{
    buf_byte(out, '[');
    for (size_t i = 0; i < list->list.n; i++) {
        buf_puts(out, i ? ",\n" : "\n");
        print_element(out, list, i);
    }
    buf_puts(out, list->list.n ? "\n]" : "]");
}

void value_print_inline(Buf *out, const Value *value)
{
    switch (value->type) {
    case VALUE_NULL:
        buf_puts(out, "null");
        break;
    case VALUE_BOOL:
        buf_puts(out, value->integer ? "true" : "false");
        break;
    case VALUE_FLOAT32:
    case VALUE_FLOAT64:
        if (isfinite(value->real))
            print_real(out, value);
        else
            buf_puts(out, isnan(value->real) ? "NaN" : value->real < 0 ? "-Infinity" : "Infinity");
        break;
    case VALUE_STRING:
    case VALUE_TEXT:
        json_quote(out, value->text);
        break;
    case VALUE_DTYPE:
        json_quote(out, str(dtype_name((DType)value->integer)));
        break;
    case VALUE_SHAPE:
        buf_byte(out, '[');
        print_shape(out, value);
        buf_byte(out, ']');
        break;
    case VALUE_LIST:
    case VALUE_NAMES:
        buf_byte(out, '[');
        for (size_t i = 0; i < value->list.n; i++) {
            buf_puts(out, i ? ", " : "");
            print_element(out, value, i);
        }
        buf_byte(out, ']');
        break;
    default:
        buf_printf(out, value->dtype == DT_UINT64 ? "%" PRIu64 : "%" PRId64, value->integer);
    }
}

void value_print(Buf *out, const Value *value)
{
    switch (value->type) {
    case VALUE_NAMES:
        for (size_t i = 0; i < value->list.n; i++) {
            print_name(out, value->list.at[i].text);
            buf_byte(out, '\n');
        }
        return;
    case VALUE_STRING:
    case VALUE_TEXT:
        buf_str(out, value->text);
        break;
    case VALUE_FLOAT32:
    case VALUE_FLOAT64:
        print_real(out, value);
        break;
    case VALUE_DTYPE:
        buf_puts(out, dtype_name((DType)value->integer));
        break;
    case VALUE_SHAPE:
        print_shape(out, value);
        break;
    default:
        (value->form == FORM_LINES ? print_lines : value_print_inline)(out, value);
    }
    buf_byte(out, '\n');
}

static int parse_scalar(const Value *like, Str text, Value *out, Err *err)
{
    static const DType as_dtype[] = {[VALUE_BOOL] = DT_BOOL,
                                     [VALUE_INT32] = DT_INT32,
                                     [VALUE_INT64] = DT_INT64,
                                     [VALUE_FLOAT32] = DT_FLOAT32,
                                     [VALUE_FLOAT64] = DT_FLOAT64};
    ValueType type = like->type;
    *out = (Value){.type = type, .dtype = like->dtype};
    if (type == VALUE_NULL && (str_is_nocase(text, "null") || str_is_nocase(text, "none")))
        return 0;
    if (type == VALUE_NULL || type >= COUNT(as_dtype))
        return REFUSE(err, "'%.*s' is not of the type that this value has", STR_ARG(text));
    char element[8];
    DType dtype = like->dtype ? like->dtype : as_dtype[type];
    TRY(number_parse(text, dtype, element, err));
    value_load(out, dtype, element);
    return 0;
}

static ValueType type_of_json(Json *json)
{
    static const ValueType types[] = {
        [JSON_BOOL] = VALUE_BOOL,     [JSON_INTEGER] = VALUE_INT64, [JSON_REAL] = VALUE_FLOAT64,
        [JSON_STRING] = VALUE_STRING, [JSON_ARRAY] = VALUE_LIST,    [JSON_OBJECT] = VALUE_NULL};
    return types[json_type(json)];
}

static Str text_of_json(Arena *arena, const Json *json)
{
    Buf text = {.arena = arena};
    if (json && json->type < JSON_ARRAY)
        return (Str){json->text, json->n};
    json_print(&text, json, false);
    return buf_view(&text);
}

/* A list's element gets the type of the old element in its place, or else of the last old one. */
static int from_json(Arena *arena, const Value *like, Json *json, Value *out, Err *err)
{
    ValueType found = type_of_json(json);
    if (like->type == VALUE_STRING && found == VALUE_STRING) {
        *out = value_str(VALUE_STRING, json_str(json));
        return utf8_valid(out->text) ? 0 : REFUSE(err, "a string has half of a surrogate pair");
    }
    if (like->type != VALUE_LIST)
        return parse_scalar(like, text_of_json(arena, json), out, err);
    if (found != VALUE_LIST)
        return REFUSE(err, "'%.*s' is not a list, such as [2, 2]",
                      STR_ARG(text_of_json(arena, json)));
    *out = value_list(arena, VALUE_LIST, like->element, json_count(json));
    out->dtype = like->dtype;
    out->form = like->form == FORM_LINES ? FORM_LINES : FORM_PLAIN;
    for (size_t i = 0; i < out->list.n; i++) {
        Value like_element = {.type =
                                  like->element ? like->element : type_of_json(json_at(json, i)),
                              .dtype = like->dtype};
        if (!like->element && like->list.n)
            like_element = like->list.at[MIN(i, like->list.n - 1)];
        TRY(from_json(arena, &like_element, json_at(json, i), &out->list.at[i], err));
        Buf raw = {.arena = arena};
        if (is_escaped(out, &out->list.at[i])) {
            text_unescape(&raw, out->list.at[i].text);
            out->list.at[i].text = buf_view(&raw);
        }
    }
    return 0;
}

/* Whether a list has a string whose printed form would be read as another. */
static bool has_stray_bytes(const Value *list)
{
    for (size_t i = 0; list->form != FORM_LINES && i < list->list.n; i++) {
        const Value *element = &list->list.at[i];
        if (element->type == VALUE_LIST
                ? has_stray_bytes(element)
                : element->type == VALUE_STRING && !utf8_valid(element->text))
            return true;
    }
    return false;
}

/* Takes Python's "(2, 2)" and a bare "2,2" too. */
static int parse_list(Arena *arena, const Value *like, Str text, Value *out, Err *err)
{
    Str rest = text;
    if (has_stray_bytes(like))
        return REFUSE(err, "the list has a string that is not UTF-8 and cannot be typed back, so "
                           "it cannot be edited");
    if (text.n >= 2 && str_starts(text, "(") && str_ends(text, ")"))
        rest = (Str){text.at + 1, text.n - 2};
    if (!str_starts(text, "[") && !memchr(text.at, '\0', text.n))
        rest = str(arena_printf(arena, "[%.*s]", (int)rest.n, rest.at));
    Json *json;
    int rc = json_parse_partial(arena, rest, &json, err);
    if (rc < 0)
        return FAIL(err, rc == -ENODATA ? ENODATA : EINVAL, "'%.*s' is not a list, such as [2, 2]",
                    STR_ARG(text));
    return from_json(arena, like, json, out, err);
}

static Value parse_names(Arena *arena, Str text)
{
    VEC(Value) names = {0};
    for (Str line; (line = text_token(&text, "\r\n")).n;) {
        Buf name = {.arena = arena};
        text_unescape(&name, text_trim(line));
        if (name.n)
            PUSH(arena, &names, value_str(VALUE_STRING, buf_view(&name)));
    }
    return (Value){.type = VALUE_NAMES, .element = VALUE_STRING, .list = {names.at, names.n}};
}

/* Takes off the byte-order mark and line end that an editor adds, but keeps a mark or a carriage
 * return that the old string had too. */
static Value parse_string(Arena *arena, Str old, Str text)
{
    if (str_starts(text, "\xef\xbb\xbf") && !str_starts(old, "\xef\xbb\xbf"))
        text = str_from(text, 3);
    text.n -= str_ends(text, "\r\n") && !str_ends(old, "\r") ? 2 : str_ends(text, "\n");
    return value_str(VALUE_STRING, arena_str(arena, text));
}

int value_parse(Arena *arena, const Value *like, Str text, Value *out, Err *err)
{
    Buf printed = {.arena = arena};
    value_print(&printed, like);
    *out = *like;
    if (str_eq(text, buf_view(&printed)))
        return 0;
    if (!utf8_valid(text))
        return REFUSE(err, "the text is not UTF-8");
    if (like->type == VALUE_STRING || like->type == VALUE_NAMES) {
        *out = like->type == VALUE_STRING ? parse_string(arena, like->text, text)
                                          : parse_names(arena, text);
        return 0;
    }
    Str trimmed = text_trim(text);
    if (trimmed.n == 0 && !(like->type == VALUE_SHAPE && text.n))
        return FAIL(err, ENODATA, "it is empty");
    Layout layout;
    switch (like->type) {
    case VALUE_LIST:
        return parse_list(arena, like, trimmed, out, err);
    case VALUE_DTYPE:
        TRY(dtype_parse(trimmed, &layout.dtype, err));
        *out = value_int(VALUE_DTYPE, layout.dtype);
        return 0;
    case VALUE_SHAPE:
        if (like->form == FORM_SYMBOLIC)
            return symbols_parse(arena, trimmed, &out->shape, err);
        TRY(shape_parse(trimmed, &layout, err));
        *out = value_shape(shape_copy(arena, layout_shape(&layout)));
        return 0;
    default:
        return parse_scalar(like, trimmed, out, err);
    }
}
