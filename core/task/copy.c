#include "core/task/copy.h"

#include "core/base/path.h"

/* What follows the stem that all of the model's files share, or NULL if they share none. */
static const char *suffix_of(const Model *model, const Source *source)
{
    Str stem = path_stem(model->main);
    size_t length = (size_t)(stem.at + stem.n - model->main);
    bool shares = strncmp(source->path, model->main, length) == 0 && source->path[length] == '.';
    return shares && !model->names_files ? source->path + length : NULL;
}

/* The output's name may end in the suffix of any of the files. The longest is taken off. */
static int find_stem(const Model *model, Destination *d, Str *stem, Err *err)
{
    Str name = *stem = str(path_name(d->path));
    for (size_t i = 0; i < model->sources.n; i++) {
        const char *suffix = suffix_of(model, model->sources.at[i]);
        if (!suffix)
            return REFUSE(err, "the checkpoint is several files whose names cannot change, so give "
                               "a folder as the output, such as 'new/'");
        if (str_ends_nocase(name, suffix))
            stem->n = MIN(stem->n, name.n - strlen(suffix));
    }
    if (stem->n == name.n && (str_ends_nocase(name, ".pdmodel") || str_ends_nocase(name, ".json")))
        return REFUSE(
            err,
            "the suffix of '%s' is for another kind of program, and ckptfs does not translate "
            "programs; leave the suffix out",
            d->path);
    return stem->n ? 0 : REFUSE(err, "the output '%s' needs a name before its suffix", d->path);
}

int copy_files(const Model *model, Meter meter, Destination *d, Converted *out, Err *err)
{
    Arena *arena = d->arena;
    const Source *main = model->parts.at[0]->source;
    const char *home = main ? path_folder(arena, model->main) : model->main;
    Str stem = {0};
    *out = (Converted){0};
    TRY(d->is_folder ? 0 : find_stem(model, d, &stem, err));
    for (size_t i = model->sources.n; i--;) {
        Source *source = model->sources.at[i];
        const char *below = path_below(home, source->path);
        PUSH(arena, &out->files,
             (OutputFile){!d->is_folder ? arena_printf(arena, "%.*s%s", STR_ARG(stem),
                                                       suffix_of(model, source))
                          : below       ? below
                                        : path_name(source->path),
                          blob_metered(arena, &source->blob, meter)});
    }
    Listing listing = model_list(arena, model, ITEM_TENSOR);
    EACH (const Listed, listed, listing)
        PUSH(arena, &out->tensors,
             (Outgoing){listed->path, listed->path, listed->item->tensor, listed->item->tensor});
    d->path = d->is_folder ? d->path : path_folder(arena, d->path);
    d->weights_name = out->files.at[out->files.n - 1].name;
    return 0;
}
