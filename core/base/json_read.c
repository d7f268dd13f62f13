/* Parsing JSON with yajl, which is strict, and is handed the standard form of whatever is loose. */
#include "core/base/json.h"
#include "core/base/json_loose.h"
#include "core/base/limit.h"
#include "core/base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <yajl/yajl_parse.h>

enum { DEEPEST = 4 * MOST_NESTING, RECENT = 1024, FEW_MEMBERS = 16 };

typedef struct {
    size_t offset; /* of the 0 that yajl gets in its place */
    Str text;
} LooseNumber;

typedef struct {
    Arena *arena;   /* the tree's */
    Arena *scratch; /* the parser's own */
    yajl_handle yajl;
    VEC(Json *) done; /* the keys and values of all that is open, outermost first */
    size_t starts[DEEPEST], depth;
    Json *recent[RECENT]; /* by hash: strings and numbers that may come again */
    const char *text;     /* what yajl reads */
    VEC(LooseNumber) numbers;
    size_t numbers_met;
    JsonVisitor visit;
    void *context;
    int rc;
    Err *err;
} Parser;

/* Returns whether yajl is to go on, as every callback does. */
static int add(Parser *p, Json *json)
{
    PUSH(p->scratch, &p->done, json);
    if (p->visit && p->depth == 1 && p->done.n == 2) {
        p->rc = p->visit(p->context, (JsonMember){p->done.at[0], p->done.at[1]}, p->err);
        p->done.n = 0;
        arena_free(p->arena);
    }
    return p->rc >= 0;
}

static int add_scalar(Parser *p, JsonType type, Str text)
{
    if (p->visit)
        return add(p, json_scalar(p->arena, type, text));
    Json **same = &p->recent[map_hash(text) % RECENT];
    if (json_type(*same) != type || !str_eq((Str){(*same)->text, (*same)->n}, text))
        *same = json_scalar(p->arena, type, text);
    return add(p, *same);
}

static int on_null(void *parser)
{
    return add(parser, NULL);
}

static int on_bool(void *parser, int value)
{
    return add(parser, json_bool(value));
}

static int on_number(void *parser, const char *at, size_t n)
{
    Parser *p = parser;
    Str text = {at, n};
    JsonType type = JSON_INTEGER;
    if (p->numbers_met < p->numbers.n && at == p->text + p->numbers.at[p->numbers_met].offset)
        text = p->numbers.at[p->numbers_met++].text;
    for (size_t i = 0; i < text.n; i++)
        type = text.at[i] == '.' || text.at[i] > '9' ? JSON_REAL : type;
    return add_scalar(p, type, text);
}

static int on_string(void *parser, const unsigned char *at, size_t n)
{
    return add_scalar(parser, JSON_STRING, (Str){(const char *)at, n});
}

static int on_start(void *parser)
{
    Parser *p = parser;
    if (p->depth < DEEPEST)
        p->starts[p->depth++] = p->done.n;
    else
        p->rc = DAMAGED(p->err, "the JSON nests deeper than the limit of %d", DEEPEST);
    return p->rc >= 0;
}

/* The place of an earlier member with this key, or else `next`. */
static JsonMember *place_of(Parser *p, Map *seen, const Json *object, JsonMember *next, Json *key)
{
    if (object->n > FEW_MEMBERS) {
        void **slot = map_slot(p->scratch, seen, json_str(key));
        return *slot = *slot ? *slot : next;
    }
    JsonMember *place = object->members;
    while (place < next && !str_eq(json_str(place->key), json_str(key)))
        place++;
    return place;
}

static void merge_repeats(Parser *p, Json *object)
{
    JsonMember *next = object->members;
    Map seen = {0};
    EACH_MEMBER (member, object) {
        JsonMember *place = place_of(p, &seen, object, next, member->key);
        object->had_repeats |= place != next;
        next += place == next;
        *place = *member;
    }
    object->n = (uint32_t)(next - object->members);
}

static int finish(Parser *p, JsonType type)
{
    size_t start = p->starts[--p->depth], n = p->done.n - start;
    Json *json = json_new(p->arena, type);
    json->n = (uint32_t)(type == JSON_OBJECT ? n / 2 : n);
    if (n)
        json->items = memcpy((void *)NEW_ARRAY(p->arena, Json *, n), (void *)&p->done.at[start],
                             n * sizeof(Json *));
    p->done.n = start;
    if (type == JSON_OBJECT && json->n > 1)
        merge_repeats(p, json);
    return add(p, json);
}

static int on_end_of_object(void *parser)
{
    return finish(parser, JSON_OBJECT);
}

static int on_end_of_array(void *parser)
{
    return finish(parser, JSON_ARRAY);
}

/* yajl does not check its allocations, so they unwind as an arena's do. */
static void *reallocate(void *unused, void *old, size_t size)
{
    void *bytes = realloc(old, size);
    if (!bytes)
        arena_exhausted();
    return bytes;
}

static void *allocate(void *unused, size_t size)
{
    return reallocate(NULL, NULL, size);
}

static void release(void *unused, void *bytes)
{
    free(bytes);
}

static void free_yajl(void *yajl)
{
    yajl_free(yajl);
}

/* With `builds` false, the parser only checks the text. */
static Parser *new_parser(Arena *arena, bool builds, Err *err)
{
    static const yajl_callbacks callbacks = {on_null,          on_bool,   NULL,           NULL,
                                             on_number,        on_string, on_start,       on_string,
                                             on_end_of_object, on_start,  on_end_of_array};
    Arena *scratch = arena_child(arena);
    Parser *p = NEW(scratch, Parser);
    p->arena = arena;
    p->scratch = scratch;
    p->err = err;
    p->yajl = yajl_alloc(builds ? &callbacks : NULL,
                         &(yajl_alloc_funcs){allocate, reallocate, release, NULL}, p);
    arena_defer(scratch, free_yajl, p->yajl);
    yajl_config(p->yajl, yajl_dont_validate_strings, 1);
    return p;
}

/* Gives the text itself if nothing in it is loose. */
static Str standard_form(Parser *p, LooseText *loose)
{
    Str text = loose->text;
    Buf copy = {.arena = p->scratch};
    size_t copied = 0;
    for (Looseness next; json_next_looseness(loose, &next); copied = loose->at) {
        buf_add(&copy, text.at + copied, loose->at - next.found.n - copied);
        if (!next.standard)
            PUSH(p->scratch, &p->numbers, (LooseNumber){copy.n, next.found});
        buf_puts(&copy, next.standard ? next.standard : "0 ");
    }
    if (!copied)
        return text;
    buf_str(&copy, str_from(text, copied));
    return buf_view(&copy);
}

static int parse(Parser *p, Str text)
{
    if (text.n >= INT32_MAX)
        return FAIL(p->err, EFBIG, "JSON of %zu bytes is too large; the limit is 2 GiB", text.n);
    LooseText loose = {.text = text};
    Str standard = standard_form(p, &loose);
    p->text = standard.at;
    bool is_read = yajl_parse(p->yajl, (const uint8_t *)standard.at, standard.n) == yajl_status_ok;
    size_t used = yajl_get_bytes_consumed(p->yajl);
    bool was_whole = !p->depth && p->done.n;
    /* After a whole value, yajl overlooks a string that is not closed. */
    if (is_read && !loose.quote && yajl_complete_parse(p->yajl) == yajl_status_ok)
        return 0;
    TRY(p->rc);
    if (was_whole)
        return DAMAGED(p->err, "other text follows the JSON");
    if (is_read || (p->depth && isalpha((uint8_t)text.at[text.n - 1])))
        return FAIL(p->err, ENODATA, "it ends at byte %zu, where more JSON was expected", text.n);
    uint8_t *why = yajl_get_error(p->yajl, 0, NULL, 0);
    err_say(p->err, "bad JSON at byte %zu: %.*s", used, STR_ARG(text_trim(str((char *)why))));
    yajl_free_error(p->yajl, why);
    return -EBADMSG;
}

int json_parse_partial(Arena *arena, Str text, Json **out, Err *err)
{
    Parser *p = new_parser(arena, true, err);
    int rc = parse(p, text_trim(text));
    *out = rc == 0 ? p->done.at[0] : NULL;
    arena_free(p->scratch);
    return rc;
}

int json_parse(Arena *arena, Str text, Json **out, Err *err)
{
    int rc = json_parse_partial(arena, text, out, err);
    return rc == -ENODATA ? -EBADMSG : rc;
}

int json_visit(Arena *arena, Str text, JsonVisitor visit, void *context, Err *err)
{
    if (!str_starts(text = text_trim(text), "{"))
        return DAMAGED(err, "it is not a JSON object");
    Parser *p = new_parser(arena, true, err);
    p->arena = arena_child(p->scratch);
    p->visit = visit;
    p->context = context;
    int rc = parse(p, text);
    arena_free(p->scratch);
    return rc == -ENODATA ? -EBADMSG : rc;
}

int json_check_strict(Arena *arena, Str text, Err *err)
{
    Parser *p = new_parser(arena, false, err);
    bool valid = utf8_valid(text) &&
                 !json_next_looseness(&(LooseText){.text = text}, &(Looseness){0}) &&
                 parse(p, text) == 0;
    arena_free(p->scratch);
    return valid
               ? 0
               : DAMAGED(err, "it is not JSON as its framework reads it, which allows no comments, "
                              "single quotes, trailing commas or bytes that are not UTF-8");
}
