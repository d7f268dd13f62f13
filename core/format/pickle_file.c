/* A file that is one pickle. Only its graph tells whose it is, so this reads the graph and hands it
 * to the format that it belongs to. */
#include "core/base/path.h"
#include "core/format/format.h"
#include "core/pickle/pickle.h"

static int probe(Probe *probe, Err *err)
{
    if (pickle_recognizes(probe->head))
        return 1;
    return probe->minor =
               probe->blob && pickle_recognizes_early(probe->arena, probe->head, probe->blob->size);
}

static int load(Model *model, Part *part, Err *err)
{
    Arena *scratch = arena_child(&model->arena);
    Pickle pickle;
    int rc = pickle_read(scratch, &part->source->blob, 0, &pickle, err);
    if (pickle_uses(&pickle, "joblib.numpy_pickle") ||
        pickle_uses(&pickle, "sklearn.externals.joblib"))
        return FAIL(err, ENOEXEC,
                    "'%s' is a joblib file, which ckptfs does not read; load it with joblib, and "
                    "save its arrays with numpy.savez",
                    path_name(part->source->path));
    TRY(model_tolerate(model, rc, err));
    if (!pickle.root)
        return 0;
    int found = 0;
    for (const Format *const *format = model->disk->formats; *format && !found; format++)
        TRY(found = (*format)->load_pickle ? (*format)->load_pickle(model, part, &pickle, err) : 0);
    format_note_trailer(model, part, pickle.end);
    arena_free(scratch);
    return 0;
}

const Format format_pickle_file = {
    .name = "pickle",
    .embeds = true,
    .probe = probe,
    .load = load,
};
