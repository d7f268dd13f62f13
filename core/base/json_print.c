/* Printing JSON. yajl's printer spells escapes in another letter case than the frameworks do. */
#include "core/base/json.h"
#include "core/base/text.h"

/* Whether `s` starts with half of a surrogate pair, as the parser keeps one. */
static bool is_half(Str s)
{
    return s.at[0] == '\xed' && s.n > 2 && (s.at[1] & 0xe0) == 0xa0 && (s.at[2] & 0xc0) == 0x80;
}

static void print_string(Buf *out, Str s)
{
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    size_t start = 0;
    buf_byte(out, '"');
    for (size_t i = 0; i < s.n; i++) {
        bool half = is_half(str_from(s, i));
        if ((uint8_t)s.at[i] >= ' ' && s.at[i] != '"' && s.at[i] != '\\' && !half)
            continue;
        buf_add(out, s.at + start, i - start);
        start = i + (half ? 3 : 1);
        if (half)
            buf_printf(out, "\\ud%03x", (s.at[i + 1] & 0x3f) << 6 | (s.at[i + 2] & 0x3f));
        else if (char_in(s.at[i], special))
            buf_printf(out, "\\%c", letters[strchr(special, s.at[i]) - special]);
        else
            buf_printf(out, "\\u%04x", s.at[i]);
    }
    buf_str(out, str_from(s, start));
    buf_byte(out, '"');
}

/* `depth` is negative for no indenting. */
static void break_line(Buf *out, int depth)
{
    if (depth < 0)
        return;
    buf_byte(out, '\n');
    buf_fill(out, ' ', 2 * (size_t)depth);
}

static void print(Buf *out, const Json *json, int depth)
{
    JsonType type = json_type(json);
    int inner = depth + (depth >= 0);
    if (type < JSON_ARRAY) {
        (type == JSON_STRING ? print_string : buf_str)(out, json ? (Str){json->text, json->n}
                                                                 : str("null"));
        return;
    }
    buf_byte(out, type == JSON_ARRAY ? '[' : '{');
    for (size_t i = 0; i < json->n; i++) {
        if (i)
            buf_byte(out, ',');
        break_line(out, inner);
        if (type == JSON_OBJECT) {
            print_string(out, json_str(json->members[i].key));
            buf_add(out, ": ", depth < 0 ? 1 : 2);
        }
        print(out, type == JSON_ARRAY ? json->items[i] : json->members[i].value, inner);
    }
    break_line(out, json->n ? depth : -1);
    buf_byte(out, type == JSON_ARRAY ? ']' : '}');
}

void json_print(Buf *out, const Json *json, bool indented)
{
    print(out, json, indented ? 0 : -1);
}

void json_quote(Buf *out, Str s)
{
    Buf escaped = {.arena = out->arena};
    if (!utf8_valid(s)) {
        text_escape(&escaped, s);
        s = buf_view(&escaped);
    }
    print_string(out, s);
    out->failed |= escaped.failed;
    buf_free(&escaped);
}
