#include "core/format/format.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/format/impostor.h"

#include <inttypes.h>
#include <stdlib.h>

void export_remark(Export *export, const char *what, const char *first, size_t count)
{
    if (count)
        PUSH(export->arena, &export->remarks,
             arena_printf(export->arena, count > 1 ? "%s: '%s' and %zu more" : "%s: '%s'", what,
                          first, count - 1));
}

int probe_read_head(Arena *arena, Blob *blob, Str *head, Err *err)
{
    return blob_load(arena, (Span){blob, 0, MIN(blob->size, (uint64_t)PROBE_HEAD)}, head, err);
}

int probe_start(Probe *probe, Disk *disk, Arena *arena, Source *source, Err *err)
{
    *probe = (Probe){.disk = disk, .arena = arena, .blob = &source->blob};
    probe->path = probe->main = arena_str(disk->arena, str(source->path)).at;
    return probe_read_head(arena, probe->blob, &probe->head, err);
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
    model_add_source(model, *out);
    return 0;
}

int format_check_path(Str path, const char *noun, const char *owner, Err *err)
{
    if (path_stays_inside(path))
        return 0;
    if (!path.n || memchr(path.at, '\0', path.n))
        return DAMAGED(err, "the path of a %s is empty or has a NUL", noun);
    bool leaves = path.at[0] == '/' || memmem(path.at, path.n, "://", 3);
    const char *flaw = "doubled or final '/'";
    int64_t depth = 0;
    for (Str rest = path, name; (name = text_token(&rest, "/")).n;) {
        if (str_is(name, "..")) {
            flaw = "'..' part";
            leaves |= --depth < 0;
        } else if (str_is(name, ".")) {
            flaw = "'.' part";
        } else {
            depth++;
        }
    }
    if (leaves)
        return DAMAGED(err, "the %s '%.*s' would lie outside the %s's folder", noun, STR_ARG(path),
                       owner);
    return DAMAGED(err, "the %s '%.*s' has a %s in its path; the %s must name it without one", noun,
                   STR_ARG(path), flaw, owner);
}

/* What fails here fails again when the file is loaded. */
void format_prepare_files(Model *model, const char *folder, StrVec names)
{
    if (!path_is_address(folder) || names.n < 2)
        return;
    Arena *scratch = arena_child(&model->arena);
    VEC(Span) directories = {0};
    disk_prepare(model->disk, folder, names, true);
    EACH (const Str, name, names) {
        const Format *format;
        Source *source;
        Probe probe;
        Err ignored;
        if (path_stays_inside(*name) &&
            disk_open(model->disk, scratch, path_join(scratch, folder, name->at), &source,
                      &ignored) == 0 &&
            probe_start(&probe, model->disk, scratch, source, &ignored) == 0 &&
            format_probe(&probe, false, &format, &ignored) == 0 && probe.directory.len)
            PUSH(scratch, &directories, probe.directory);
    }
    EACH (const Span, directory, directories)
        blob_will_read(*directory);
    arena_free(scratch);
}

Model *format_new_inner(Arena *arena, const Model *outer)
{
    Model *model = calloc(1, sizeof *model);
    if (!model)
        arena_exhausted();
    model_free_with(arena, model);
    *model = (Model){.disk = outer->disk, .inner = true};
    model->root = model_add_item(model, NULL, NULL, ITEM_FOLDER, str(""));
    return model;
}

static int load_inner(Model *model, const Format *format, Source *source, Err *err)
{
    if (!format)
        return impostor_reject(source, err);
    model->main = source->path;
    TRY(format->load(model, model_add_part(model, format, source), err));
    return model_finish(model, err);
}

int format_load_file(Arena *arena, const Model *outer, const char *path, Model **out, Err *err)
{
    Model *model = *out = format_new_inner(arena, outer);
    Source *source;
    Probe probe;
    const Format *format;
    TRY(format_open_source(model, path, &source, err));
    TRY(probe_start(&probe, model->disk, &model->arena, source, err));
    TRY(format_probe(&probe, false, &format, err));
    model->program_path = probe.program;
    return load_inner(model, format, source, err);
}

const Format *format_of_head(Arena *arena, const Model *outer, Str head)
{
    Probe probe = {.arena = arena, .path = "", .blob = blob_memory(arena, head), .head = head};
    for (const Format *const *format = outer->disk->formats; *format; format++)
        if ((*format)->embeds && (*format)->probe(&probe, &(Err){0}) > 0)
            return *format;
    return NULL;
}

/* If `format` is NULL, the blob's head decides the format. */
static int load_blob(Model *model, const Model *outer, const Format *format, Blob *blob, Err *err)
{
    Arena *arena = &model->arena;
    Str head;
    TRY(probe_read_head(arena, blob, &head, err));
    return load_inner(model, format ? format : format_of_head(arena, outer, head),
                      source_stand_in(arena, outer->main, blob, &(struct stat){0}), err);
}

int format_load_blob(Arena *arena, const Model *outer, Blob *blob, Model **out, Err *err)
{
    return load_blob(*out = format_new_inner(arena, outer), outer, NULL, blob, err);
}

int format_load_piecemeal(Arena *arena, const Model *outer, Source *source, Model **out, Err *err)
{
    Str head;
    (*out = format_new_inner(arena, outer))->piecemeal = true;
    TRY(probe_read_head(&(*out)->arena, &source->blob, &head, err));
    return load_inner(*out, format_of_head(&(*out)->arena, outer, head), source, err);
}

int format_load_copy(Arena *arena, const Model *outer, const Format *format, Blob *blob,
                     Model **out, Err *err)
{
    (*out = format_new_inner(arena, outer))->inner = false;
    return load_blob(*out, outer, format->embeds || format->load_pickle ? NULL : format, blob, err);
}

int format_copy_by_rewrite(const Part *part, const Draft *draft, Blob **out, Err *err)
{
    Plan plan = {.arena = draft->arena, .is_copy = true};
    TRY(part->format->rewrite(part, draft, &plan, err));
    *out = plan.files.at[0].content;
    return 0;
}

int format_plan_patched(Source *source, const Draft *draft, Plan *plan, Err *err)
{
    Patches patches = {0};
    Blob *content;
    for (size_t i = 0; i < draft->edits.n; i++) {
        const StorageEdit *edit = draft->edits.at[i];
        Span place = blob_whole(edit->storage->blob);
        while (!place.blob->ops->descriptor && place.blob->ops->under &&
               place.blob->ops->under(place.blob, place.off).blob)
            place = place.blob->ops->under(place.blob, place.off);
        if (!place.blob->ops->descriptor)
            return REFUSE(err, "the tensor's bytes are encoded in a way that cannot be patched");
        for (size_t k = 0; place.blob == &source->blob && k < edit->patches.n; k++)
            PUSH(plan->arena, &patches,
                 (Patch){place.off + edit->patches.at[k].off, edit->patches.at[k].bytes});
    }
    TRY(blob_patched(plan->arena, &source->blob, &patches, &content, err));
    plan_put(plan, source, content);
    return 0;
}

void format_note_trailer(Model *model, const Part *part, uint64_t end)
{
    Blob *file = &part->source->blob;
    if (end < file->size && !model->damage.n)
        model_add_unshown(model, NULL, (Span){file, end, file->size - end},
                          "the %" PRIu64 " bytes that follow the checkpoint in '%s'",
                          file->size - end, path_name(part->source->path));
}
