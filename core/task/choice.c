#include "core/task/choice.h"

#include "core/base/nearest.h"

#include <fnmatch.h>

enum { LONGEST_PATH = 4096 };

size_t path_prefix_length(const char *path, size_t parts)
{
    size_t n = strcspn(path, "./");
    while (parts-- > 1 && path[n])
        n += 1 + strcspn(path + n + 1, "./");
    return n;
}

/* A glob also matches its own text, as a name may have brackets in it. */
static bool glob_matches(const char *glob, const char *path)
{
    char start[LONGEST_PATH];
    size_t length = strlen(glob);
    if (strcmp(glob, path) == 0 || fnmatch(glob, path, 0) == 0)
        return true;
    /* "model/" matches as "model" does, but only where that separator follows. */
    bool with_separator = length && char_in(glob[length - 1], "./");
    for (size_t n = 0; path[n] && n + 1 < sizeof start; n++) {
        start[n] = path[n];
        if (!char_in(path[n], "./"))
            continue;
        start[n + with_separator] = '\0';
        if (strcmp(glob, start) == 0 || fnmatch(glob, start, 0) == 0)
            return true;
        start[n] = path[n];
    }
    return false;
}

static bool any_matches(Patterns patterns, const char *path, bool counts)
{
    bool any = false;
    EACH (Pattern, pattern, patterns) {
        bool matches = glob_matches(pattern->text, path);
        pattern->matched |= matches && counts;
        any |= matches;
    }
    return any;
}

bool patterns_match(Patterns patterns, const char *path)
{
    return any_matches(patterns, path, true);
}

static void offer_names(Nearest *nearest, const Model *model)
{
    Buf path = {.arena = nearest->arena};
    EACH_ITEM (item, model->root) {
        if (item->kind != ITEM_TENSOR)
            continue;
        buf_cut(&path, 0);
        item_path(&path, item);
        for (size_t n = 1; n <= path.n; n++)
            if (n == path.n || char_in(path.at[n], "./"))
                nearest_offer(nearest, (Str){path.at, n});
    }
}

const char *hint_of_names(Arena *arena, const char *typed, const Model *a, const Model *b)
{
    Nearest nearest = {.arena = arena, .typed = str(typed)};
    nearest.typed = str_from(nearest.typed, str_starts(nearest.typed, "params/") ? 7 : 0);
    nearest.typed = str_from(nearest.typed, strspn(nearest.typed.at, "*."));
    while (nearest.typed.n && char_in(nearest.typed.at[nearest.typed.n - 1], "*./"))
        nearest.typed.n--;
    offer_names(&nearest, a);
    if (b)
        offer_names(&nearest, b);
    if (nearest.n && str_is(nearest.names[0], typed))
        return "";
    return nearest.n ? nearest_hint(&nearest) : "; 'ckptfs ls' lists the tensors";
}

static int patterns_check(Arena *arena, Patterns patterns, const Model *a, const Model *b, Err *err)
{
    EACH (const Pattern, pattern, patterns)
        if (!pattern->matched)
            return FAIL(err, ENOENT, "the pattern '%s' matches no tensor%s", pattern->text,
                        hint_of_names(arena, pattern->text, a, b));
    return 0;
}

int choice_check(Arena *arena, const Choice *choice, const Model *a, const Model *b, Err *err)
{
    TRY(patterns_check(arena, choice->only, a, b, err));
    return patterns_check(arena, choice->drop, a, b, err);
}

/* An item that describes the file, such as __metadata__, stays unless it is dropped by name. */
const bool *choice_mark(Arena *arena, Choice *choice, const Model *model)
{
    bool *chosen = NEW_ARRAY(arena, bool, model->items.n);
    Buf path = {.arena = arena};
    chosen[0] = true;
    for (size_t i = model->items.n; i-- > 1;) {
        const Item *item = model->items.at[i];
        if (!item->first) {
            bool counts = choice->values || item->kind == ITEM_TENSOR;
            buf_cut(&path, 0);
            item_path(&path, item);
            chosen[i] = any_matches(choice->only, path.at, counts) || !choice->only.n ||
                        item_is_about(item);
            chosen[i] &= !any_matches(choice->drop, path.at, counts);
        }
        chosen[item->parent->index] |= chosen[i];
    }
    return chosen;
}

int choice_apply(Arena *arena, Choice *choice, Model *model, Err *err)
{
    if (!choice_is_made(choice))
        return 0;
    const bool *chosen = choice_mark(arena, choice, model);
    TRY(choice_check(arena, choice, model, NULL, err));
    size_t items = 0, tensors = 0;
    for (size_t i = 0; i < model->tensors.n; i++)
        model->tensors.at[i]->item = NULL;
    for (size_t i = 0; i < model->items.n; i++) {
        Item *item = model->items.at[i];
        if (!chosen[i]) {
            item_detach(item);
            continue;
        }
        model->items.at[item->index = (uint32_t)items++] = item;
        if (item->kind == ITEM_TENSOR && !item->tensor->item) {
            item->tensor->item = item;
            model->tensors.at[item->tensor->index = (uint32_t)tensors++] = item->tensor;
        }
    }
    model->items.n = items;
    model->tensors.n = tensors;
    return 0;
}
