#include "core/pickle/operands.h"

#include "core/base/limit.h"
#include "core/pickle/opcodes.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum { LONGEST_LINE = 8192 };

static int bad(const Reader *reader, const char *what, Err *err)
{
    return DAMAGED(err, "the pickle has %s before byte %" PRIu64, what, reader->pos);
}

static int read_line(Arena *arena, Reader *reader, size_t longest, Str *out, Err *err)
{
    Buf line = {.arena = arena};
    for (char c; line.n <= longest; buf_byte(&line, c)) {
        TRY(reader_bytes(reader, &c, 1, "a line in the pickle", err));
        if (c == '\n') {
            *out = buf_view(&line);
            return 0;
        }
    }
    return bad(reader, "a line with no end", err);
}

int operand_line(Arena *arena, Reader *reader, Str *out, Err *err)
{
    return read_line(arena, reader, LONGEST_LINE, out, err);
}

/* Takes from `least` to `most` digits off `rest`. Gives -1 if there are too few. */
static long take_digits(Str *rest, int base, size_t least, size_t most)
{
    char digits[9] = "";
    size_t n = 0;
    for (; n < MIN(most, rest->n); n++) {
        uint8_t c = (uint8_t)(digits[n] = rest->at[n]);
        if (base == 16 ? !isxdigit(c) : c < '0' || c > '7')
            break;
    }
    digits[n] = '\0';
    *rest = str_from(*rest, n);
    return n < least ? -1 : strtol(digits, NULL, base);
}

static char take_char(Str *rest)
{
    char c = rest->at[0];
    *rest = str_from(*rest, 1);
    return c;
}

static void put_utf8(Buf *out, long code)
{
    int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    buf_byte(out, (int)(more ? (0xff80 >> more & 0xff) | code >> 6 * more : code));
    while (more--)
        buf_byte(out, (int)(0x80 | (code >> 6 * more & 0x3f)));
}

/* Latin-1, with \uXXXX and \UXXXXXXXX. Any other backslash stands for itself. */
static bool decode_unicode(Buf *out, Str rest)
{
    while (rest.n) {
        long code = (uint8_t)take_char(&rest);
        if (code == '\\' && rest.n) {
            code = (uint8_t)take_char(&rest);
            if (code == 'u' || code == 'U')
                code = take_digits(&rest, 16, code == 'u' ? 4 : 8, code == 'u' ? 4 : 8);
            else
                buf_byte(out, '\\');
        }
        if (code < 0 || code > 0x10ffff)
            return false;
        put_utf8(out, code);
    }
    return true;
}

/* What follows a backslash in Python 2's repr() of a string. */
static long take_escape(Str *rest)
{
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    if (rest->n == 0 || (rest->at[0] >= '0' && rest->at[0] <= '7'))
        return take_digits(rest, 8, 1, 3);
    const char *letter = memchr(letters, rest->at[0], sizeof letters - 1);
    if (!letter && rest->at[0] != 'x')
        return '\\';
    take_char(rest);
    return letter ? meanings[letter - letters] : take_digits(rest, 16, 2, 2);
}

static bool decode_string(Buf *out, Str line)
{
    if (line.n < 2 || line.at[0] != line.at[line.n - 1] ||
        (line.at[0] != '"' && line.at[0] != '\''))
        return false;
    for (Str rest = {line.at + 1, line.n - 2}; rest.n;) {
        long code = (uint8_t)take_char(&rest);
        if (code == '\\' && (code = take_escape(&rest)) < 0)
            return false;
        buf_byte(out, (int)(code & 0xff));
    }
    return true;
}

static int read_string(Pickle *pickle, Reader *reader, int opcode, Pk **out, Err *err)
{
    Buf text = {.arena = pickle->arena};
    Str line;
    if (reader->blob->size > LARGEST_TEXT_PICKLE)
        return FAIL(err, EFBIG, "a pickle of protocol 0 is larger than the limit of %d bytes",
                    LARGEST_TEXT_PICKLE);
    TRY(read_line(pickle->arena, reader, LARGEST_TEXT_PICKLE, &line, err));
    if (!(opcode == OP_STRING ? decode_string(&text, line) : decode_unicode(&text, line)))
        return bad(reader, "a string with a bad quote or escape", err);
    *out = pk_string(pickle, opcode == OP_STRING ? PK_STR8 : PK_STR, buf_view(&text));
    (*out)->decoded = true;
    return 0;
}

int operand_node(Pickle *pickle, Reader *reader, int opcode, Pk **out, Err *err)
{
    Str line;
    char *end;
    if (opcode == OP_STRING || opcode == OP_UNICODE)
        return read_string(pickle, reader, opcode, out, err);
    TRY(operand_line(pickle->arena, reader, &line, err));
    line.n -= opcode == OP_LONG && str_ends(line, "L");
    errno = 0;
    if (opcode == OP_FLOAT) {
        *out = pk_new(pickle, PK_FLOAT);
        (*out)->real = strtod(line.at, &end);
    } else {
        int64_t value = strtoll(line.at, &end, 10);
        bool truth = opcode == OP_INT && (str_is(line, "00") || str_is(line, "01"));
        *out = errno   ? pk_string(pickle, PK_BIGINT, line)
               : truth ? pk_bool(pickle, value)
                       : pk_int(pickle, value);
        (*out)->opcode = OP_LONG;
    }
    return line.n && end == line.at + line.n ? 0 : bad(reader, "a bad number", err);
}
