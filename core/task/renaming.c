#include "core/task/renaming.h"

#include "core/base/text.h"
#include "core/task/lookalikes.h"

#include <ctype.h>

enum { GROUPS = 10 };

static void free_pattern(void *pattern)
{
    regfree(pattern);
}

/* Where the bracket expression that starts at `c` ends. */
static const char *after_bracket(const char *c)
{
    c += 1 + (c[1] == '^');
    for (c += *c == ']'; *c && *c != ']'; c++) {
        const char *class_end = c[0] == '[' && c[1] == ':' ? strstr(c, ":]") : NULL;
        c = class_end ? class_end + 1 : c;
    }
    return c + (*c != '\0');
}

/* Takes what stands before the next delimiter, or gives NULL if there is none. */
static const char *take_part(Arena *arena, const char **rest, char delimiter, bool is_pattern)
{
    Buf part = {.arena = arena};
    const char *c = *rest;
    for (const char *bracket_end = c; *c && *c != delimiter; c++) {
        if (is_pattern && c[0] == '\\' && c[1] == 'd') {
            buf_puts(&part, c < bracket_end ? "[:digit:]" : "[0-9]");
            c++;
            continue;
        }
        if (*c == '[' && c >= bracket_end)
            bracket_end = after_bracket(c);
        if (c[0] == '\\' && c[1] && *++c != delimiter)
            buf_byte(&part, '\\');
        buf_byte(&part, *c);
    }
    *rest = c + (*c != '\0');
    return *c ? buf_text(&part) : NULL;
}

int renaming_parse(Arena *arena, Renaming *r, Err *err)
{
    const char *text = r->text, *rest = text + MIN(strlen(text), (size_t)2);
    char reason[100];
    bool starts = text[0] == 's' && ispunct((uint8_t)text[1]);
    const char *pattern = starts ? take_part(arena, &rest, text[1], true) : NULL;
    r->replacement = pattern ? take_part(arena, &rest, text[1], false) : NULL;
    if (!pattern || !r->replacement || rest[strspn(rest, "giI")])
        return FAIL(err, ENOEXEC, "'%s' is not a renaming, such as 's/old/new/' or 's|a/|b/|g'",
                    text);
    r->every = strchr(rest, 'g');
    r->pattern = NEW(arena, regex_t);
    int code = regcomp(r->pattern, pattern, REG_EXTENDED | (strpbrk(rest, "iI") ? REG_ICASE : 0));
    if (code) {
        regerror(code, r->pattern, reason, sizeof reason);
        return FAIL(err, ENOEXEC, "'%s' has no valid regular expression: %s", text, reason);
    }
    arena_defer(arena, free_pattern, r->pattern);
    for (const char *c = r->replacement; *c; c++) {
        if (*c == '$' && isdigit((uint8_t)c[1]))
            return FAIL(err, ENOEXEC, "'%s' has $%c, but a group is written \\%c", text, c[1],
                        c[1]);
        if (*c == '\\' && isalpha((uint8_t)c[1]))
            return FAIL(err, ENOEXEC, "'%s' has \\%c, but a new name takes only \\1 to \\9 and &",
                        text, c[1]);
        if (*c == '\\' && isdigit((uint8_t) * ++c) && (size_t)(*c - '0') > r->pattern->re_nsub)
            return FAIL(err, ENOEXEC,
                        "'%s' has no group %c; a group is in plain parentheses, as for sed -E",
                        text, *c);
    }
    return 0;
}

static void add_replacement(Buf *out, const char *replacement, const char *path,
                            const regmatch_t *found)
{
    for (const char *c = replacement; *c; c++) {
        bool escaped = *c == '\\' && *++c;
        const regmatch_t *group = escaped && isdigit((uint8_t)*c) ? &found[*c - '0']
                                  : !escaped && *c == '&'         ? found
                                                                  : NULL;
        if (!group)
            buf_byte(out, *c);
        else if (group->rm_so >= 0)
            buf_add(out, path + group->rm_so, (size_t)(group->rm_eo - group->rm_so));
    }
}

static const char *substitute(Arena *arena, const Renaming *r, const char *path)
{
    Buf out = {.arena = arena};
    regmatch_t found[GROUPS];
    regoff_t copied = 0, length = (regoff_t)strlen(path);
    for (regoff_t at = 0; at <= length; at = found->rm_eo + (found->rm_so == found->rm_eo)) {
        *found = (regmatch_t){at, length};
        if (regexec(r->pattern, path, GROUPS, found, REG_STARTEND) != 0)
            break;
        if (at && found->rm_eo == copied)
            continue;
        buf_add(&out, path + copied, (size_t)(found->rm_so - copied));
        add_replacement(&out, r->replacement, path, found);
        copied = found->rm_eo;
        if (!r->every)
            break;
    }
    buf_puts(&out, path + copied);
    return buf_text(&out);
}

/* What follows the prefix and any separator after it, or NULL. A dot and a slash are alike, and
 * "model" is no prefix of "model_ema". */
static const char *after_prefix(const char *path, const char *prefix)
{
    bool ends_in_word = *prefix && isalnum((uint8_t)prefix[strlen(prefix) - 1]);
    for (; *prefix; path++, prefix++)
        if (*path != *prefix && !(char_in(*path, "./") && char_in(*prefix, "./")))
            return NULL;
    if (ends_in_word && !char_in(*path, "./"))
        return NULL;
    path += char_in(*path, "./");
    return *path ? path : NULL;
}

static const char *strip_in_folder(Arena *arena, const char *path, const char *prefix)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        if (after_prefix(slash + 1, prefix))
            return arena_printf(arena, "%.*s%s", (int)(slash + 1 - path), path,
                                after_prefix(slash + 1, prefix));
    return path;
}

const char *training_path(Arena *arena, const Item *item)
{
    Buf path = {.arena = arena};
    const Str *name = item->var ? item_note(item, "structured_name") : NULL;
    if (name)
        name_encode(&path, *name);
    else
        item_path(&path, item);
    return buf_text(&path);
}

static const char *new_path(Arena *arena, const Renaming *r, const Leaf *leaf, bool at_start)
{
    const char *path = leaf->path;
    if (r->kind == BY_SUBSTITUTING)
        return substitute(arena, r, path);
    if (r->kind == BY_PREFIXING)
        return arena_printf(arena, "%s%s", r->text,
                            path + (path[0] == '%' && (!path[1] || path[1] == '/') &&
                                    !str_ends(str(r->text), "/")));
    if (!at_start)
        return strip_in_folder(arena, path, r->text);
    return after_prefix(path, r->text) ? after_prefix(path, r->text) : path;
}

static int take_names(const Renaming *r, Leaves leaves, Export *export, Err *err)
{
    enum { MOST_NAMED = 20 };
    Arena *arena = export->arena;
    const Item **items = NEW_ARRAY(arena, const Item *, leaves.n),
               **found = NEW_ARRAY(arena, const Item *, leaves.n);
    size_t placed = 0, unplaced = 0;
    for (size_t i = 0; i < leaves.n; i++)
        items[i] = leaves.at[i].item;
    TRY(lookalikes_find(arena, items, leaves.n, r->like, found, err));
    for (size_t i = 0; i < leaves.n; i++) {
        placed += found[i] != NULL;
        if (found[i])
            leaves.at[i].path = training_path(arena, found[i]);
        else if (items[i]->kind == ITEM_TENSOR && unplaced++ < MOST_NAMED)
            PUSH(arena, &export->remarks,
                 arena_printf(arena,
                              "'%s' keeps its name, as no single tensor of '%s' has its bytes",
                              leaves.at[i].path, r->text));
    }
    if (unplaced > MOST_NAMED)
        PUSH(arena, &export->remarks,
             arena_printf(arena, "%zu more tensors keep their names for that reason",
                          unplaced - MOST_NAMED));
    return placed
               ? 0
               : REFUSE(err,
                        "--names-from: no tensor has the same bytes as exactly one tensor of '%s'",
                        r->text);
}

int renaming_apply(const Renaming *r, Leaves leaves, Export *export, Err *err)
{
    bool at_start = false, changed = false;
    if (r->kind == BY_EQUAL_BYTES)
        return take_names(r, leaves, export, err);
    EACH (const Leaf, leaf, leaves)
        at_start |= after_prefix(leaf->path, r->text) != NULL;
    EACH (Leaf, leaf, leaves) {
        const char *path = new_path(export->arena, r, leaf, at_start);
        changed |= strcmp(path, leaf->path) != 0;
        leaf->path = path;
    }
    if (!changed)
        PUSH(export->arena, &export->remarks,
             arena_printf(export->arena, "'%s' changes no name", r->text));
    return 0;
}
