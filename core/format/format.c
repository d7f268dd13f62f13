#include "core/format/format.h"

int probe_start(Probe *probe, Disk *disk, Arena *arena, Source *source, Err *err)
{
    *probe = (Probe){.disk = disk, .arena = arena, .blob = &source->blob};
    probe->path = probe->main = arena_str(disk->arena, str(source->path)).at;
    return blob_load(arena, (Span){probe->blob, 0, MIN(probe->blob->size, (uint64_t)PROBE_HEAD)},
                     &probe->head, err);
}

int format_probe(Probe *probe, bool with_groups, const Format **format, Err *err)
{
    const Format *const *formats = probe->disk->formats;
    for (size_t i = 0; (*format = formats[i]); i++) {
        int found = formats[i]->probe && (with_groups || !formats[i]->groups)
                        ? formats[i]->probe(probe, err)
                        : 0;
        if (found)
            return MIN(found, 0);
    }
    return 0;
}

int format_open_source(Model *model, const char *path, Source **out, Err *err)
{
    TRY(disk_open(model->disk, &model->arena, path, out, err));
    PUSH(&model->arena, &model->sources, *out);
    return 0;
}

int format_load_part(Model *model, const char *path, Part **out, Err *err)
{
    Source *source;
    Probe probe;
    const Format *format;
    TRY(format_open_source(model, path, &source, err));
    TRY(probe_start(&probe, model->disk, &model->arena, source, err));
    TRY(format_probe(&probe, false, &format, err));
    if (!format)
        return format_reject(source, err);
    *out = model_add_part(model, format, source);
    return format->load(model, *out, err);
}
