/* Cuts each small file of the fixtures at every length, beside the rest of its model. The result
 * must be a clear error, or a model whose tensors all read as some tensor of the whole one does.
 * Prints TAP. Usage: cuts FIXTURES LARGEST-FILE */
#include "core/base/path.h"
#include "core/store/load.h"
#include "tests/c/files.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* This state is global, as nftw() passes no context to its callback. */
static struct {
    Arena arena;
    const char *fixtures, *folder;
    off_t largest;
    StrVec files;
} all;

static int note_file(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
    if (kind == FTW_F && walk->level > 1 && st->st_size <= all.largest)
        PUSH(&all.arena, &all.files, arena_str(&all.arena, str(path)));
    return 0;
}

typedef enum {
    TO_LEARN,   /* adds the hash of each tensor to the known ones */
    TO_COMPARE, /* each tensor must read, and have a known hash */
    TO_READ,    /* each tensor must read */
    TO_SALVAGE, /* a tensor may fail to read */
} Aim;

/* Loads a checkpoint and hashes its tensors. Returns what is wrong, or NULL. */
static const char *try_load(const char *path, Aim aim, Map *hashes)
{
    bool salvage = aim == TO_SALVAGE;
    Model *model;
    Err err = {""};
    const char *wrong = NULL;
    int rc = model_open(path, NULL, salvage, &model, &err);
    if (rc < 0)
        return (rc == -EBADMSG || rc == -ENOEXEC || rc == -EFBIG || rc == -ENOTUNIQ) && err.msg[0]
                   ? NULL
                   : arena_printf(&all.arena, "error %d: %s", -rc, err.msg);
    for (size_t i = 0; i < model->tensors.n && !wrong; i++) {
        uint64_t hash;
        Str key = {(char *)&hash, sizeof hash};
        if (blob_xxh3(blob_whole(model->tensors.at[i]->bytes), &hash, &err) < 0)
            wrong = salvage ? NULL : arena_printf(&all.arena, "it loads, but %s", err.msg);
        else if (aim == TO_LEARN)
            *map_slot(&all.arena, hashes, arena_str(&all.arena, key)) = hashes;
        else if (aim == TO_COMPARE && !map_get(hashes, key))
            wrong = "a tensor has bytes that none had";
    }
    model_free(model);
    return wrong;
}

static bool survives_cuts(const char *fixture)
{
    const char *name = path_below(all.fixtures, fixture),
               *path = path_join(&all.arena, all.folder, path_name(fixture));
    Map hashes = {0};
    struct stat st;
    folder_empty(all.folder);
    if (strchr(name, '/') == strrchr(name, '/'))
        file_copy(fixture, path);
    else
        folder_copy(path_folder(&all.arena, fixture), all.folder);
    const char *wrong = stat(path, &st) < 0 ? "it is missing" : try_load(path, TO_LEARN, &hashes);
    /* A file that does not open alone, as a rank's may not, is opened by its folder. */
    const char *model = path;
    if (!wrong && !hashes.n) {
        wrong = try_load(all.folder, TO_LEARN, &hashes);
        model = hashes.n ? all.folder : path;
    }
    while (!wrong && st.st_size-- > 0) {
        wrong = truncate(path, st.st_size) < 0 ? "it cannot be cut"
                                               : try_load(model, TO_COMPARE, &hashes);
        wrong = wrong ? wrong : try_load(model, TO_SALVAGE, &hashes);
        wrong = wrong || model == path ? wrong : try_load(path, TO_READ, &hashes);
        wrong = wrong || model == path ? wrong : try_load(path, TO_SALVAGE, &hashes);
    }
    if (wrong)
        printf("not ok - %s cut at %ld: %s\n", name, (long)st.st_size, wrong);
    else
        printf("ok - %s cut at every length\n", name);
    return !wrong;
}

static int run(void *context, Err *err)
{
    int failures = 0;
    if (nftw(all.fixtures, note_file, 8, FTW_PHYS) < 0 || all.files.n == 0)
        return FAIL(err, ENOENT, "there are no fixtures in '%s'", all.fixtures);
    all.folder = folder_temporary(&all.arena);
    strvec_sort(&all.files);
    for (size_t i = 0; i < all.files.n; i++)
        failures += !survives_cuts(all.files.at[i].at);
    folder_empty(all.folder);
    rmdir(all.folder);
    return failures;
}

int main(int argc, char **argv)
{
    Err err;
    all.fixtures = argv[1];
    all.largest = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    int rc = all.largest ? arena_guard(run, NULL, &err)
                         : FAIL(&err, EINVAL, "usage: cuts FIXTURES LARGEST-FILE");
    arena_free(&all.arena);
    if (rc < 0)
        printf("not ok - %s\n", err.msg);
    return rc != 0;
}
