#include "core/store/redirect.h"

#include "core/base/path.h"

#include <unistd.h>

/* Where each file goes with output=. One file goes to that path. Files with one stem take its stem
 * if it ends as the main file does. Otherwise, and if it was typed with a slash at its end, it is a
 * folder, where they keep their names. */
static const char *output_path(Arena *arena, const Model *model, const char *output, bool slash,
                               const char *path)
{
    Source *main = model->parts.at[0]->source;
    if (main && model->sources.n == 1 && !slash)
        return output;
    Str stem = path_stem(model->main);
    const char *suffix = stem.at + stem.n,
               *prefix = arena_printf(arena, "%.*s.", (int)(suffix - model->main), model->main);
    bool one_stem = main && !slash && *suffix && str_ends(str(output), suffix);
    for (size_t i = 0; i < model->sources.n; i++)
        one_stem &= str_starts(str(model->sources.at[i]->path), prefix);
    if (one_stem)
        return arena_printf(arena, "%.*s%s", (int)(strlen(output) - strlen(suffix)), output,
                            path + strlen(prefix) - 1);
    const char *below = path_below(main ? path_folder(arena, model->main) : model->main, path);
    return !main && path == model->main ? output
                                        : path_join(arena, output, below ? below : path_name(path));
}

/* The first commit makes the folders that are missing, so the nearest folder that exists must be
 * writable. */
static int check_folder(Arena *arena, const char *folder, Err *err)
{
    struct stat st;
    while (lstat(folder, &st) < 0 && errno == ENOENT)
        folder = path_folder(arena, folder);
    if (access(path_join(arena, folder, "."), W_OK) < 0)
        return FAIL_ERRNO(err, "cannot write the output in '%s'", folder);
    return 0;
}

int model_redirect(Arena *arena, const Model *input, const char *given, Model **out, Err *err)
{
    const char *output = path_absolute(arena, given);
    Outcome *outcomes = NEW_ARRAY(arena, Outcome, input->sources.n);
    bool slash = str_ends(str(given), "/") || str_ends(str(given), "/.");
    struct stat st;
    TRY(path_check_local(given, err));
    /* Files may join a folder that is there already, unless the folder itself is the checkpoint. */
    if (!(slash && input->parts.at[0]->source) && lstat(output, &st) == 0)
        return FAIL(err, EEXIST, "the output '%s' already exists", given);
    Str stem = path_stem(input->main);
    if (input->names_files && !slash && stem.at[stem.n] && str_ends(str(output), stem.at + stem.n))
        return REFUSE(err, "the checkpoint is several files whose names cannot change, so give a "
                           "folder as the output, such as 'new/'");
    TRY(check_folder(arena, slash ? output : path_folder(arena, output), err));
    for (size_t i = 0; i < input->sources.n; i++) {
        Source *source = input->sources.at[i];
        outcomes[i] = (Outcome){output_path(arena, input, output, slash, source->path),
                                &source->blob, source->seen};
        outcomes[i].st.st_mode |= S_IWUSR;
        if (lstat(outcomes[i].path, &st) == 0)
            return FAIL(err, EEXIST, "the output '%s' already exists", outcomes[i].path);
    }
    Location location = model_location(input);
    location.main = output_path(arena, input, output, slash, input->main);
    if (location.program)
        location.program = output_path(arena, input, output, slash, location.program);
    return model_open_planned(&location, outcomes, input->sources.n, out, err);
}
