#include "core/codec/lines.h"

#include "core/base/text.h"
#include "core/num/cast.h"
#include "core/num/number.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char SEPARATORS[] = " \t\r\n\v\f,;[]";
enum { WINDOW = 1 << 14, LONGEST_TOKEN = 512, WIDEST = 16 };

static DType shown_as(DType dtype)
{
    dtype = dtype_unpacked(dtype);
    return dtypes[dtype].class == CLASS_PACKED ? DT_UINT8 : dtype;
}

static int print_lines(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    const LinesFile *file = (LinesFile *)blob;
    size_t size = dtype_width(file->dtype), count = len / file->width, step = WINDOW / size;
    char elements[WINDOW], text[NUMBER_TEXT], *line = memset(to, ' ', len);
    for (size_t i = 0; i < count; i++, line += file->width) {
        uint64_t index = off / file->width + i;
        if (i % step == 0)
            TRY(blob_read(file->bytes, elements, MIN(count - i, step) * size, index * size, err));
        memcpy(line, text, (size_t)snprintf(text, sizeof text, "%" PRIu64 ":", index));
        size_t n = number_print(text, file->dtype, elements + i % step * size);
        memcpy(line + file->width - 1 - n, text, n);
        line[file->width - 1] = '\n';
    }
    return 0;
}

static int lines_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    return blob_read_units(blob, ((LinesFile *)blob)->width, print_lines, to, len, off, err);
}

void lines_file_init(LinesFile *file, Blob *bytes, const Layout *layout)
{
    static const BlobOps ops = {.read = lines_read};
    Layout values = *layout;
    file->bytes = unpack(&file->unpacked, bytes, &values);
    file->dtype = shown_as(values.dtype);
    uint64_t count = file->bytes->size / dtype_width(file->dtype);
    file->width = (size_t)snprintf(NULL, 0, "%" PRIu64 ": \n", count ? count - 1 : 0) +
                  number_widest(file->dtype);
    file->blob = (Blob){&ops, count * file->width};
}

/* A cell in quotes is one token whatever is in it, and a comment is a line that starts with '#'. */
typedef enum { AT_LINE_START, IN_LINE, IN_QUOTES, IN_COMMENT } Place;

typedef struct {
    Stage *out; /* NULL if the values are only checked */
    Place place;
    DType dtype;
    uint64_t count, found, line;
    uint64_t index;
    bool has_index; /* for the value that comes next */
    uint8_t *given; /* a bit for each index, if the values have them */
    Blob *old;
    char token[LONGEST_TOKEN];
    size_t token_len;
    uint64_t window_at;
    size_t window_len;
    char window[WINDOW];
} Parser;

static int flush_window(Parser *p, Err *err)
{
    return stage_write(p->out, p->window, p->window_len, p->window_at, err);
}

static int put_element(Parser *p, uint64_t index, char *element, Err *err)
{
    size_t size = dtype_width(p->dtype);
    uint64_t at = index * size;
    if (!p->window_len || at / WINDOW != p->window_at / WINDOW) {
        TRY(flush_window(p, err));
        p->window_at = at - at % WINDOW;
        p->window_len = MIN(p->old->size - p->window_at, (uint64_t)WINDOW);
        bool seen = ranges_count(&p->out->written, at, at + 1);
        TRY(blob_read(seen ? &p->out->blob : p->old, p->window, p->window_len, p->window_at, err));
    }
    cast_keep_bits(p->dtype, element, p->window + at % WINDOW, 1);
    memcpy(p->window + at % WINDOW, element, size);
    return 0;
}

static int take_value(Parser *p, Str text, Err *err)
{
    char element[WIDEST];
    uint64_t index = p->has_index ? p->index : p->found;
    TRY(number_parse(text, p->dtype, element, err));
    if (!p->out)
        return 0;
    if (p->found == 0 && p->has_index && !(p->given = calloc(p->count / 8 + 1, 1)))
        return FAIL_MEMORY(err);
    if (p->has_index != (p->given != NULL))
        return REFUSE(err, "some values have an index, and some have none");
    if (p->given && index >= p->count)
        return REFUSE(err, "the index %" PRIu64 " is past the last of %" PRIu64 " elements", index,
                      p->count);
    if (p->given && (p->given[index / 8] >> index % 8 & 1))
        return REFUSE(err, "the index %" PRIu64 " is given twice", index);
    if (p->given)
        p->given[index / 8] |= 1 << index % 8;
    p->has_index = false;
    p->found++;
    return index < p->count ? put_element(p, index, element, err) : 0;
}

/* Takes "12:" off the front of a token. */
static bool take_index(Str *token, uint64_t *index)
{
    size_t n = 0;
    for (*index = 0; n < MIN(token->n, (size_t)19) && token->at[n] >= '0' && token->at[n] <= '9';
         n++)
        *index = 10 * *index + (uint64_t)(token->at[n] - '0');
    if (n == 0 || n == token->n || token->at[n] != ':')
        return false;
    *token = str_from(*token, n + 1);
    return true;
}

static int end_token(Parser *p, Err *err)
{
    Str token = text_trim((Str){p->token, p->token_len});
    uint64_t index;
    p->token_len = 0;
    if (take_index(&token, &index)) {
        if (p->has_index && p->out)
            return REFUSE(err, "the index %" PRIu64 " has no value", p->index);
        p->has_index = true;
        p->index = index;
    }
    return token.n ? take_value(p, token, err) : 0;
}

static int parse_char(Parser *p, char c, Err *err)
{
    bool ends_line = c == '\n' || c == '\r', quote = c == '"' || c == '\'';
    bool separates =
        ends_line || (p->place != IN_QUOTES && memchr(SEPARATORS, c, sizeof SEPARATORS - 1));
    if (c == '#' && p->place == AT_LINE_START)
        p->place = IN_COMMENT;
    if (p->place == IN_COMMENT && !ends_line)
        return 0;
    if (ends_line)
        p->place = AT_LINE_START;
    else if (quote)
        p->place = p->place == IN_QUOTES ? IN_LINE : IN_QUOTES;
    else if (p->place == AT_LINE_START && !strchr(" \t\xef\xbb\xbf", c))
        p->place = IN_LINE;
    if (separates || quote)
        return p->token_len && separates ? end_token(p, err) : 0;
    if (p->token_len == sizeof p->token)
        return REFUSE(err, "'%.20s...' is not a number", p->token);
    p->token[p->token_len++] = c;
    return 0;
}

static int parse_chunk(void *parser, void *bytes, size_t len, uint64_t at, Err *err)
{
    Parser *p = parser;
    for (const char *c = bytes; c < (char *)bytes + len; c++) {
        if (*c == '\0')
            return REFUSE(err, "it has NUL bytes, so it is raw data or UTF-16, and not UTF-8 text");
        TRY(parse_char(p, *c, err));
        p->line += *c == '\n';
    }
    return 0;
}

static int import_values(Blob *text, Blob *old, DType dtype, Stage *out, Err *err)
{
    Parser p = {.out = out, .dtype = shown_as(dtype), .old = old, .line = 1};
    p.count = old->size / dtype_width(p.dtype);
    int rc = blob_scan(blob_whole(text), parse_chunk, &p, err);
    if (rc == 0)
        rc = end_token(&p, err);
    free(p.given);
    if (rc < 0)
        return rc == -EINVAL ? FAIL_WITHIN(err, rc, "line %" PRIu64, p.line) : rc;
    if (p.has_index)
        return REFUSE(err, "the index %" PRIu64 " has no value", p.index);
    if (p.found != p.count)
        return REFUSE(err, "it has %" PRIu64 " values, and the tensor has %" PRIu64, p.found,
                      p.count);
    return flush_window(&p, err);
}

int lines_import(Blob *text, Blob *old, const Layout *layout, Stage *out, Err *err)
{
    if (!packings[layout->dtype].values)
        return import_values(text, old, layout->dtype, out, err);
    Layout shown = *layout;
    Unpacked room;
    Stage *values = stage_new(NULL);
    int rc = values ? import_values(text, unpack(&room, old, &shown), layout->dtype, values, err)
                    : FAIL_MEMORY(err);
    rc = rc < 0 ? rc : pack(layout->dtype, &values->blob, old, out, err);
    stage_free(values);
    return rc;
}

int lines_check(Str text, DType dtype, Err *err)
{
    Parser p = {.dtype = shown_as(dtype)};
    int rc = parse_chunk(&p, (char *)text.at, text.n, 0, err);
    rc = rc == 0 ? end_token(&p, err) : rc;
    free(p.given);
    return rc;
}
