#include "core/base/path.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

bool path_is_address(const char *path)
{
    static const char *const schemes[] = {"http://", "https://", "hf://", "s3://"};
    for (size_t i = 0; i < COUNT(schemes); i++)
        if (strncasecmp(path, schemes[i], strlen(schemes[i])) == 0)
            return true;
    return false;
}

int path_check_local(const char *path, Err *err)
{
    if (path_is_address(path))
        return FAIL(err, EROFS,
                    "ckptfs only reads from addresses, so name a local path to write to");
    return 0;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_folder(Arena *arena, const char *path)
{
    size_t n = (size_t)(path_name(path) - path);
    return n == 0 ? "." : n == 1 ? "/" : arena_str(arena, (Str){path, n - 1}).at;
}

const char *path_join(Arena *arena, const char *folder, const char *name)
{
    return arena_printf(arena, "%s%s%s", folder, str_ends(str(folder), "/") ? "" : "/", name);
}

Str path_stem(const char *path)
{
    const char *name = path_name(path), *dot = strrchr(name, '.');
    return dot && dot != name ? (Str){name, (size_t)(dot - name)} : str(name);
}

bool path_is_backup(Str name)
{
    return str_ends(name, "~") || str_ends_nocase(name, ".bak") || str_ends_nocase(name, ".orig");
}

const char *path_below(const char *folder, const char *path)
{
    size_t n = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(folder, path, n) == 0 && path[n] == '/' ? path + n + 1 : NULL;
}

bool path_stays_inside(Str relative)
{
    size_t start = 0;
    for (size_t i = 0; i <= relative.n; i++) {
        if (i < relative.n && relative.at[i] == '\0')
            return false;
        if (i < relative.n && relative.at[i] != '/')
            continue;
        Str name = {relative.at + start, i - start};
        if (name.n == 0 || str_is(name, ".") || str_is(name, ".."))
            return false;
        start = i + 1;
    }
    return true;
}

const char *path_absolute(Arena *arena, const char *path)
{
    char resolved[PATH_MAX];
    if (path_is_address(path))
        return arena_str(arena, str(path)).at;
    const char *name = path_name(path), *folder = path_folder(arena, path);
    if (!path_stays_inside(str(name))) {
        if (realpath(path, resolved))
            return arena_str(arena, str(resolved)).at;
        return *name || !*path ? path : path_absolute(arena, folder);
    }
    if (realpath(folder, resolved))
        return path_join(arena, resolved, name);
    return path_join(arena, path_absolute(arena, folder), name);
}

const char *path_real(Arena *arena, const char *path)
{
    enum { MOST_LINKS = 40 };
    char target[PATH_MAX];
    path = path_absolute(arena, path);
    for (int i = 0; i < MOST_LINKS && !path_is_address(path); i++) {
        ssize_t n = readlink(path, target, sizeof target - 1);
        if (n <= 0)
            break;
        target[n] = '\0';
        path = path_absolute(arena, target[0] == '/'
                                        ? arena_str(arena, str(target)).at
                                        : path_join(arena, path_folder(arena, path), target));
    }
    return path;
}
