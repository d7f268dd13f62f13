#include "tests/model/step.h"

#include "core/base/path.h"
#include "fs/tree/change.h"

#include <stdarg.h>
#include <stdio.h>
#include <xxhash.h>

size_t roll(Step *s, size_t bound)
{
    s->dice = XXH3_64bits(&s->dice, sizeof s->dice);
    return bound ? s->dice % bound : 0;
}

void narrate(const Step *s, const char *format, ...)
{
    va_list args;
    if (!s->bench->verbose)
        return;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
}

static Name *pick(Step *s, bool (*fits)(const Name *), const char *area)
{
    VEC(Name *) fitting = {0};
    EACH_NAME (name, s->plain)
        if (fits(name) && str_starts(str(name->path), area))
            PUSH(s->arena, &fitting, name);
    /* What was touched last is touched again more often than the rest. */
    for (size_t i = 0, n = fitting.n; i < n; i++)
        for (size_t k = 0; fitting.at[i]->standing != STORED && k < 2; k++)
            PUSH(s->arena, &fitting, fitting.at[i]);
    return fitting.n ? fitting.at[roll(s, fitting.n)] : NULL;
}

static const char *pick_area(Step *s)
{
    return roll(s, 4) ? "params" : "meta";
}

static bool is_inside(const Name *name)
{
    return is_live(name) && strchr(name->path, '/');
}

static bool is_live_file(const Name *name)
{
    return is_live(name) && !is_folder(name->file);
}

static bool is_live_folder(const Name *name)
{
    return is_live(name) && is_folder(name->file);
}

static bool is_whole_tensor(const Name *name)
{
    return is_live_file(name) && !name->scratch && plain_is_whole(name->file);
}

static bool is_gone(const Name *name)
{
    return !is_live(name) && name->standing != OPEN;
}

Name *pick_name(Step *s)
{
    return pick(s, is_inside, pick_area(s));
}

Name *pick_file(Step *s)
{
    return pick(s, is_live_file, pick_area(s));
}

Name *pick_tensor(Step *s)
{
    return pick(s, is_whole_tensor, "params");
}

/* A path that the checkpoint has and that a pending rename has left, or NULL. */
static const char *pick_left(Step *s, const char *area)
{
    Buf path = {.arena = s->arena};
    EACH_CHANGE (change, s->tree) {
        const Link *link = change_link(change);
        if (link && link->state == NAME_CHANGED && strcmp(link->node->area->name, area) == 0 &&
            roll(s, 2)) {
            buf_printf(&path, "%s/", area);
            item_path(&path, link->origin);
            break;
        }
    }
    return path.at;
}

const char *pick_path(Step *s, const Name *near)
{
    static const char *const names[] = {"a",  "b",  "c",         "0",     "1",   "epoch", "model",
                                        ".t", "a~", "__model__", "state", "a.b", "0.bias"};
    const char *area = !near ? pick_area(s) : near->path[0] == 'p' ? "params" : "meta";
    size_t way = roll(s, 4);
    const Name *name = way == 0   ? pick(s, is_inside, area)
                       : way == 1 ? pick(s, is_gone, area)
                                  : NULL;
    if (name && folder_of(s, name->path))
        return name->path;
    const char *left = way == 2 ? pick_left(s, area) : NULL;
    if (left && folder_of(s, left))
        return left;
    const char *folder = near && roll(s, 2) ? path_folder(s->arena, near->path)
                                            : pick(s, is_live_folder, area)->path;
    return path_join(s->arena, folder, names[roll(s, COUNT(names))]);
}

Node *folder_of(Step *s, const char *path)
{
    Node *folder = bench_resolve(s->tree, path_folder(s->arena, path));
    return folder && folder->folder ? folder : NULL;
}

bool succeeded(Step *s, int rc, int posix, bool may_refuse)
{
    bool refusal = rc == -EPERM || rc == -EINVAL || rc == -EACCES || rc == -EBUSY ||
                   rc == -EEXIST || rc == -EXDEV || (rc == -ENOSPC && disk_is_full);
    if (rc < 0)
        narrate(s, "    %s: %s", strerror(-rc), s->err.msg);
    EXPECT(rc == -posix || (may_refuse && refusal), "it gave %d (%s), and should give %d", -rc,
           rc < 0 ? s->err.msg : "success", posix);
    return rc == 0;
}
