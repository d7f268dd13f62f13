#include "core/format/paddle/programs.h"

#include "core/base/path.h"
#include "core/format/impostor.h"
#include "core/format/paddle/desc_write.h"
#include "core/format/paddle/pir_write.h"

#include <stdlib.h>

static const ProgramCodec desc_codec = {desc_recognizes, desc_load,    NULL,     desc_declare,
                                        desc_set,        desc_operate, desc_save};
static const ProgramCodec pir_codec = {pir_recognizes, pir_load,    pir_verify, pir_declare,
                                       pir_set,        pir_operate, pir_save};

const ProgramCodec *codec_for(Str head)
{
    return desc_codec.recognizes(head)  ? &desc_codec
           : pir_codec.recognizes(head) ? &pir_codec
                                        : NULL;
}

int export_read_program(Arena *arena, Arena *scratch, Source *source, Program **out,
                        const ProgramCodec **codec, Err *err)
{
    const char *name = path_name(source->path);
    Str bytes;
    Arena *reading = arena_child(scratch);
    if (source->blob.size > LARGEST_PROGRAM)
        return FAIL(err, EFBIG, "the program '%s' is larger than the limit of %d bytes", name,
                    LARGEST_PROGRAM);
    TRY(blob_load(reading, blob_whole(&source->blob), &bytes, err));
    const ProgramCodec *found = codec_for(bytes);
    if (!found) {
        TRY(impostor_check(source, err));
        return FAIL(err, ENOEXEC, "'%s' is not a Paddle program", name);
    }
    if (codec)
        *codec = found;
    *out = NEW(arena, Program);
    int rc = found->load(arena, scratch, bytes, *out, err);
    arena_free(reading);
    return rc < 0 ? FAIL_WITHIN(err, rc, "the program '%s'", name) : 0;
}

static int by_name(const void *a, const void *b)
{
    return str_cmp((*(Var *const *)a)->name, (*(Var *const *)b)->name);
}

Vars export_stored_vars(Arena *arena, Program *const *programs, size_t n, Stored least)
{
    Vars vars = {0};
    Map last_named = {0};
    for (size_t p = 0; p < n; p++) {
        for (size_t b = 0; b < programs[p]->blocks.n; b++) {
            const Block *block = programs[p]->blocks.at[b];
            for (size_t i = 0; i < block->vars.n; i++) {
                Var *var = block->vars.at[i];
                if (var->stored == STORED_NEVER)
                    continue;
                Var **last = (Var **)map_slot(arena, &last_named, var->name);
                var->next_declaration = NULL;
                if (*last)
                    (*last)->next_declaration = var;
                else if (var->stored >= least)
                    PUSH(arena, &vars, var);
                else
                    continue;
                *last = var;
            }
        }
    }
    if (vars.n)
        qsort(vars.at, vars.n, sizeof(Var *), by_name);
    return vars;
}
