#include "tests/model/plain.h"

#include "core/base/path.h"

Name *plain_add(Plain *plain, const char *path, File *file, Standing standing)
{
    Name *name = NEW(plain->arena, Name);
    *name = (Name){path, file, standing, standing == UNSTORED && plain_is_scratch(plain, path)};
    PUSH(plain->arena, &plain->names, name);
    return name;
}

Name *plain_find(const Plain *plain, const char *path)
{
    EACH_NAME (name, plain)
        if ((is_live(name) || name->standing == OPEN) && strcmp(name->path, path) == 0)
            return name;
    return NULL;
}

Name *plain_find_gone(const Plain *plain, const char *path, bool folder)
{
    EACH_NAME (name, plain)
        if (!is_live(name) && is_folder(name->file) == folder && strcmp(name->path, path) == 0)
            return name;
    return NULL;
}

bool plain_has_below(const Plain *plain, const char *folder)
{
    EACH_NAME (name, plain)
        if (is_live(name) && path_below(folder, name->path))
            return true;
    return false;
}

bool plain_is_scratch(const Plain *plain, const char *path)
{
    const Name *folder = plain_find(plain, path_folder(plain->arena, path));
    return (folder && folder->scratch) || path_name(path)[0] == '.' || str_ends(str(path), "~");
}

bool plain_is_whole(const File *file)
{
    Layout layout;
    uint64_t size;
    Err err;
    return file->shape && file->dtype && shape_parse(str(file->shape), &layout, &err) == 0 &&
           dtype_parse(str(file->dtype), &layout.dtype, &err) == 0 &&
           shape_bytes(layout_shape(&layout), layout.dtype, &size, &err) == 0 &&
           size == file->bytes.n;
}

static Name *name_of(const Plain *plain, const File *file, Standing standing, bool scratch)
{
    EACH_NAME (name, plain)
        if (name->file == file && name->standing == standing && name->scratch == scratch)
            return name;
    return NULL;
}

static bool is_plain(const File *file)
{
    return file->sort == PLAIN_FILE;
}

/* The file becomes the tensor or value that a name has, under all names of that but scratch ones.
 */
static void take_place(Plain *plain, Name *place, File *file)
{
    File *old = place->file;
    bool lives_on = place->standing == VACATED && place->path[0] == 'p';
    file->shape = file->shape ? file->shape : old->shape;
    file->dtype = file->dtype ? file->dtype : old->dtype;
    if (!lives_on) {
        file->sort = old->sort;
        old->sort = PLAIN_FILE;
        EACH_NAME (name, plain)
            if (name->file == old && !name->scratch && name->standing != OPEN)
                name->file = file;
    }
    place->file = file;
    place->standing = is_live(place) ? place->standing : STORED;
}

static File *add_file(Plain *plain, const char *path, File like)
{
    File *file = arena_copy(plain->arena, &like, sizeof like);
    Name *gone = plain_find_gone(plain, path, false);
    file->sort = PLAIN_FILE;
    file->node = NULL;
    if (gone)
        take_place(plain, gone, file);
    else
        plain_add(plain, path, file, UNSTORED);
    return file;
}

File *plain_create(Plain *plain, const char *path)
{
    return add_file(plain, path, (File){.bytes = str("")});
}

void plain_mkdir(Plain *plain, const char *path)
{
    Name *gone = plain_find_gone(plain, path, true);
    if (gone)
        gone->standing = STORED;
    else
        plain_add(plain, path, NEW(plain->arena, File), UNSTORED);
}

static void take_away(Plain *plain, Name *name, Standing standing)
{
    bool scratch = name->scratch;
    if (name->standing == STORED)
        name->standing = standing;
    else
        name->path = NULL;
    for (Name *parked; scratch && !name_of(plain, name->file, UNSTORED, true) &&
                       (parked = name_of(plain, name->file, PARKED, false));)
        parked->standing = standing;
}

void plain_remove(Plain *plain, Name *name)
{
    take_away(plain, name, REMOVED);
}

void plain_link(Plain *plain, File *file, const char *path, bool as_copy)
{
    Name *gone = plain_find_gone(plain, path, false);
    if (as_copy)
        add_file(plain, path, file->shape && file->dtype ? *file : (File){.bytes = file->bytes});
    else if (gone)
        *gone = (Name){path, file, STORED, false};
    else
        plain_add(plain, path, file, UNSTORED);
}

static void move(Plain *plain, Name *moved, const char *to)
{
    const char *from = moved->path;
    EACH_NAME (name, plain)
        if (is_folder(moved->file) && path_below(from, name->path))
            name->path = path_join(plain->arena, to, path_below(from, name->path));
    moved->path = to;
}

static void rename_to_free_name(Plain *plain, Name *from, const char *to)
{
    bool scratch = plain_is_scratch(plain, to);
    Name *parked = from->scratch ? name_of(plain, from->file, PARKED, false) : NULL;
    if (scratch && from->standing == STORED) {
        from->standing = PARKED;
        plain_add(plain, to, from->file, UNSTORED);
    } else if (!scratch && parked) {
        *parked = (Name){to, from->file, STORED, false};
        from->path = NULL;
    } else {
        move(plain, from, to);
        from->scratch = scratch;
    }
}

void plain_rename(Plain *plain, Name *from, const char *to)
{
    Name *over = plain_find(plain, to);
    File *file = from->file;
    if (over && over->file == file)
        return;
    if (!over && !is_folder(file))
        over = plain_find_gone(plain, to, false);
    bool has_place = over && over->standing != UNSTORED && !is_folder(file);
    bool new_tensor = over && !over->scratch && over->file->shape && over->file->dtype;
    if (over && over->file != file &&
        ((is_plain(file) && (has_place || new_tensor)) || (has_place && file->sort == VALUE))) {
        take_place(plain, over, file);
        take_away(plain, from, VACATED);
    } else if (has_place) {
        *over = (Name){to, file, STORED, false};
        take_away(plain, from, VACATED);
    } else {
        rename_to_free_name(plain, from, to);
        if (over)
            plain_remove(plain, over);
    }
}

void plain_exchange(Plain *plain, Name *a, Name *b)
{
    File *of_a = a->file, *of_b = b->file;
    const char *path_a = a->path, *path_b = b->path;
    if (is_folder(of_a) || is_folder(of_b)) {
        move(plain, a, "between");
        move(plain, b, path_a);
        move(plain, a, path_b);
        return;
    }
    if (a->standing == STORED && b->standing == UNSTORED && is_plain(of_b))
        take_place(plain, a, of_b);
    else if (b->standing == STORED && a->standing == UNSTORED && is_plain(of_a))
        take_place(plain, b, of_a);
    a->file = of_b;
    b->file = of_a;
}

void plain_truncate(Plain *plain, File *file, size_t size)
{
    char *bytes = arena_alloc(plain->arena, size + 1, 1);
    memcpy(bytes, file->bytes.at, MIN(size, file->bytes.n));
    file->bytes = (Str){bytes, size};
}

void plain_write(Plain *plain, File *file, Str bytes, size_t off)
{
    plain_truncate(plain, file, MAX(file->bytes.n, bytes.n ? off + bytes.n : 0));
    if (bytes.n)
        memcpy((char *)file->bytes.at + off, bytes.at, bytes.n);
}
