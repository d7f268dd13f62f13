#include "core/store/redirect.h"

#include "core/base/path.h"

#include <unistd.h>

/* Where each file goes with output=. One file goes to that path. Files with one stem take its stem
 * if it ends as the main file does. Otherwise it is a folder, where they keep their names. */
static const char *output_path(Arena *arena, const Model *model, const char *output,
                               const char *path)
{
    Source *main = model->parts.at[0]->source;
    if (main && model->sources.n == 1)
        return output;
    Str stem = path_stem(model->main);
    const char *suffix = stem.at + stem.n,
               *prefix = arena_printf(arena, "%.*s.", (int)(suffix - model->main), model->main);
    bool one_stem = main && *suffix && str_ends(str(output), suffix);
    for (size_t i = 0; i < model->sources.n; i++)
        one_stem &= str_starts(str(model->sources.at[i]->path), prefix);
    if (one_stem)
        return arena_printf(arena, "%.*s%s", (int)(strlen(output) - strlen(suffix)), output,
                            path + strlen(prefix) - 1);
    const char *below = path_below(main ? path_folder(arena, model->main) : model->main, path);
    return !main && path == model->main ? output
                                        : path_join(arena, output, below ? below : path_name(path));
}

int model_redirect(Arena *arena, const Model *input, const char *given, Model **out, Err *err)
{
    const char *output = path_absolute(arena, given);
    Outcome *outcomes = NEW_ARRAY(arena, Outcome, input->sources.n);
    struct stat st;
    for (size_t i = 0; i < input->sources.n; i++) {
        Source *source = input->sources.at[i];
        outcomes[i] =
            (Outcome){output_path(arena, input, output, source->path), &source->blob, source->seen};
        outcomes[i].st.st_mode |= S_IWUSR;
        if (lstat(output, &st) == 0 || lstat(outcomes[i].path, &st) == 0)
            return FAIL(err, EEXIST, "the output '%s' already exists",
                        lstat(output, &st) == 0 ? given : outcomes[i].path);
    }
    const char *folder = path_folder(arena, output);
    if (access(folder, W_OK) < 0)
        return FAIL_ERRNO(err, "cannot write the output in '%s'", folder);
    Location location = model_location(input);
    location.main = output_path(arena, input, output, input->main);
    if (location.program)
        location.program = output_path(arena, input, output, location.program);
    return model_open_planned(&location, outcomes, input->sources.n, out, err);
}
