#include "core/format/paddle/files.h"

#include "core/base/path.h"
#include "core/format/paddle/programs.h"
#include "core/format/paddle/record.h"
#include "core/pickle/pickle.h"

#include <ctype.h>

typedef enum {
    IS_OTHER,
    IS_EMPTY,
    IS_CUT_RECORD,
    IS_PICKLE,
    IS_PROGRAM,
    IS_ONE_RECORD,
    IS_RECORDS
} Content;

static Content content_of(const Probe *probe)
{
    bool more;
    if (codec_for(probe->head))
        return IS_PROGRAM;
    if (record_recognizes(probe->arena, probe->blob, &more))
        return more ? IS_RECORDS : IS_ONE_RECORD;
    if (record_is_cut(probe->arena, probe->blob))
        return IS_CUT_RECORD;
    return pickle_recognizes(probe->head) ? IS_PICKLE : probe->head.n ? IS_OTHER : IS_EMPTY;
}

static Content sniff(Disk *disk, const char *path)
{
    Arena *scratch = arena_child(disk->arena);
    Source *source;
    Probe probe;
    Err ignored;
    bool readable = disk_open(disk, scratch, path, &source, &ignored) == 0 &&
                    probe_start(&probe, disk, scratch, source, &ignored) == 0;
    Content content = readable ? content_of(&probe) : IS_OTHER;
    arena_free(scratch);
    return content;
}

bool paddle_named_as_params(const char *path)
{
    Str name = str(path_name(path));
    return str_ends_nocase(name, ".pdiparams") || str_is(name, "__params__") ||
           str_is(name, "params");
}

/* The parameter file of a program with a fixed name is named by convention, not by its stem. */
static bool has_fixed_name(const char *program)
{
    return str_is(path_stem(program), "__model__") || strcmp(path_name(program), "model") == 0;
}

/* A damaged program is still the model's, and loading it will say what is wrong. */
static bool is_program(Disk *disk, const char *path)
{
    return str_ends_nocase(str(path), ".pdmodel") ? disk_has_file(disk, path)
                                                  : sniff(disk, path) == IS_PROGRAM;
}

static const char *sibling(Disk *disk, const char *path, Str stem, const char *suffix)
{
    return disk_find(disk, path_folder(disk->arena, path),
                     arena_printf(disk->arena, "%.*s%s", (int)stem.n, stem.at, suffix));
}

static const char *params_by_content(Disk *disk, const char *program)
{
    const char *folder = path_folder(disk->arena, program), *only = NULL;
    StrVec names = disk_list(disk, folder);
    for (size_t i = 0; i < names.n; i++) {
        bool same_stem = str_eq(path_stem(names.at[i].at), path_stem(program));
        if (!same_stem && !has_fixed_name(program))
            continue;
        const char *path = path_join(disk->arena, folder, names.at[i].at);
        Content content = sniff(disk, path);
        if (content >= IS_ONE_RECORD && same_stem)
            return path;
        if (content == IS_ONE_RECORD || (content == IS_RECORDS && only))
            return NULL;
        only = content == IS_RECORDS ? path : only;
    }
    return only;
}

static const char *find_params(Disk *disk, const char *program)
{
    Str stem = path_stem(program);
    const char *found = sibling(disk, program, stem, ".pdiparams");
    for (int i = 0; i < 2 && !found && has_fixed_name(program); i++)
        found = sibling(disk, program, str(i ? "params" : "__params__"), "");
    if (!found)
        found = params_by_content(disk, program);
    /* One of several functions: model.forward.pdmodel goes with model.pdiparams. */
    return found ? found
                 : sibling(disk, program, path_stem(arena_str(disk->arena, stem).at), ".pdiparams");
}

static void *learn_params(Disk *disk, const char *program)
{
    const char *found = find_params(disk, program);
    return (void *)(found ? found : "");
}

static const char *params_of(Disk *disk, const char *program)
{
    const char *found = disk_memo(disk, program, learn_params);
    return *found ? found : NULL;
}

/* The sorted names that start with the prefix, or are fixed names of a program. */
static StrVec program_names(Arena *arena, StrVec all, const char *prefix)
{
    const char *const starts[] = {prefix, "__model__", "model"};
    StrVec found = {0};
    for (size_t i = 0; i < COUNT(starts); i++) {
        StrVec names = strvec_starting(all, starts[i]);
        EACH (const Str, name, names)
            if (i == 0 || (has_fixed_name(name->at) && !str_starts(*name, prefix)))
                PUSH(arena, &found, *name);
    }
    strvec_sort(&found);
    return found;
}

StrVec paddle_programs_of(Disk *disk, const char *params)
{
    const char *folder = path_folder(disk->arena, params),
               *prefix = arena_printf(disk->arena, "%.*s.", STR_ARG(path_stem(params)));
    const char *usual[] = {arena_printf(disk->arena, "%sjson", prefix),
                           arena_printf(disk->arena, "%spdmodel", prefix), "__model__", "model",
                           NULL};
    StrVec names = program_names(disk->arena, disk_list_or_guess(disk, folder, usual), prefix),
           programs = {0};
    for (size_t i = 0; i < names.n; i++) {
        const char *path = path_join(disk->arena, folder, names.at[i].at);
        const char *its_params =
            !path_is_backup(names.at[i]) && strcmp(path, params) != 0 && is_program(disk, path)
                ? params_of(disk, path)
                : NULL;
        if (its_params && strcmp(its_params, params) == 0)
            PUSH(disk->arena, &programs, str(path));
    }
    return programs;
}

StrVec paddle_programs_beside(Disk *disk, const char *program)
{
    const char *folder = path_folder(disk->arena, program), *name = path_name(program);
    const char *prefix = arena_printf(disk->arena, "%.*s.", (int)strcspn(name, "."), name);
    StrVec names = disk_list(disk, folder), programs = {0};
    for (size_t i = 0; i < names.n; i++) {
        if (!str_starts(names.at[i], prefix) || !str_ends(names.at[i], name + path_stem(name).n))
            continue;
        const char *path = path_join(disk->arena, folder, names.at[i].at);
        if (is_program(disk, path))
            PUSH(disk->arena, &programs, str(path));
    }
    return programs;
}

const char *paddle_info_of(Disk *disk, const char *main)
{
    const char *info = sibling(disk, main, path_stem(main), ".pdiparams.info");
    return info ? info : sibling(disk, main, str("__variables.info__"), "");
}

static int choose_program(Probe *probe, Err *err)
{
    StrVec programs = paddle_programs_of(probe->disk, probe->main);
    const char *own = NULL, *function = NULL;
    for (size_t i = 0; i < programs.n; i++) {
        const char *path = programs.at[i].at;
        bool is_own = str_eq(path_stem(path), path_stem(probe->main)) || has_fixed_name(path);
        if (is_own && own)
            return FAIL(err, ENOTUNIQ, "both '%s' and '%s' go with '%s'; name the one to use",
                        path_name(own), path_name(path), path_name(probe->main));
        if (is_own)
            own = path;
        else if (!function || str_ends(path_stem(path), ".forward"))
            function = path;
    }
    probe->program = own ? own : function;
    return 0;
}

static bool mentions(Disk *disk, const char *program, const char *name)
{
    Arena *scratch = arena_child(disk->arena);
    Source *source;
    Str bytes;
    Err ignored;
    bool found = disk_open(disk, scratch, program, &source, &ignored) == 0 &&
                 source->blob.size <= LARGEST_PROGRAM &&
                 blob_load(scratch, blob_whole(&source->blob), &bytes, &ignored) == 0 &&
                 memmem(bytes.at, bytes.n, name, strlen(name));
    arena_free(scratch);
    return found;
}

/* The programs of a folder that have no parameter file. */
typedef struct {
    Map of_variable;
    const char *damaged; /* the first that does not load, so that only its bytes can be searched */
} Owners;

static void add_owner(Disk *disk, Owners *owners, const char *path)
{
    Arena *scratch = arena_child(disk->arena);
    Source *source;
    Program *program;
    Vars vars = {0};
    Err ignored;
    if (disk_open(disk, scratch, path, &source, &ignored) == 0 &&
        export_read_program(scratch, scratch, source, &program, NULL, &ignored) == 0)
        vars = export_stored_vars(scratch, &program, 1, STORED_SOMETIMES);
    else if (!owners->damaged)
        owners->damaged = path;
    for (size_t i = 0; i < vars.n; i++) {
        void **slot =
            map_slot(disk->arena, &owners->of_variable, arena_str(disk->arena, vars.at[i]->name));
        *slot = *slot ? *slot : (void *)path;
    }
    arena_free(scratch);
}

static void *learn_owners(Disk *disk, const char *folder)
{
    Owners *owners = NEW(disk->arena, Owners);
    StrVec names = disk_list_or_guess(disk, folder, (const char *[]){"__model__", NULL});
    EACH (const Str, name, names) {
        if (!has_fixed_name(name->at) && !str_ends_nocase(*name, ".pdmodel"))
            continue;
        const char *program = path_join(disk->arena, folder, name->at);
        if (is_program(disk, program) && !params_of(disk, program))
            add_owner(disk, owners, program);
    }
    return owners;
}

/* The program beside a file that has it as the file of one of its variables, or NULL. */
static const char *owner_of_variable(Disk *disk, const char *path)
{
    const Owners *owners = disk_memo(disk, path_folder(disk->arena, path), learn_owners);
    const char *owner = map_get(&owners->of_variable, str(path_name(path)));
    if (!owner && owners->damaged && mentions(disk, owners->damaged, path_name(path)))
        return owners->damaged;
    return owner;
}

bool paddle_list_variables(Disk *disk, const char *folder, const char *below, VariableFiles *out)
{
    StrVec entries = disk_list(disk, *below ? path_join(disk->arena, folder, below) : folder);
    for (size_t i = 0; i < entries.n; i++) {
        const char *name =
            *below ? path_join(disk->arena, below, entries.at[i].at) : entries.at[i].at;
        const char *path = path_join(disk->arena, folder, name);
        bool linked = strcmp(path, path_real(disk->arena, path)) != 0;
        if (disk_has_folder(disk, path)) {
            if (!linked && !str_ends(str(name), ".unsaved") &&
                !paddle_list_variables(disk, folder, name, out))
                return false;
            continue;
        }
        Content content = sniff(disk, path);
        if (content == IS_RECORDS || content == IS_PROGRAM || paddle_named_as_params(path))
            return false;
        if (path_is_backup(entries.at[i]))
            continue;
        out->whole += content == IS_ONE_RECORD;
        if (content == IS_ONE_RECORD || content == IS_CUT_RECORD)
            PUSH(disk->arena, &out->names, str(name));
        if (content == IS_EMPTY)
            PUSH(disk->arena, &out->empty, str(name));
    }
    return true;
}

/* Gives a file of the export that a pickle belongs to, or NULL. Such a pickle is the export's
 * .info, or the list of feeds that __model__ once was. */
static const char *export_file_of_pickle(Disk *disk, const char *path)
{
    static const char *const suffixes[] = {".pdiparams", ".pdmodel", ".json"};
    Str name = str(path_name(path));
    const char *found = NULL;
    if (str_is(name, "__model__") || str_is(name, "__variables.info__"))
        return sibling(disk, path, str("__model__"), str_is(name, "__model__") ? ".dat" : "");
    for (size_t i = 0; i < COUNT(suffixes) && !found && str_ends_nocase(name, ".pdiparams.info");
         i++)
        found =
            sibling(disk, path, (Str){name.at, name.n - strlen(".pdiparams.info")}, suffixes[i]);
    return found;
}

/* A model with a file for each variable may have more such files than its program declares, such as
 * an optimizer's. They do not make the folder several checkpoints. */
static bool probe_folder(Probe *probe)
{
    const char *program = NULL;
    VariableFiles files = {0};
    if (paddle_list_variables(probe->disk, probe->path, "", &files) && files.whole)
        return true;
    for (size_t i = 0; i < probe->found.n; i++) {
        const char *path = probe->found.at[i].at;
        Content content = sniff(probe->disk, path);
        if (content == IS_PROGRAM && !program)
            program = path;
        else if (content != IS_ONE_RECORD || paddle_named_as_params(path))
            return false;
    }
    if (program)
        probe->main = probe->program = program;
    return program;
}

bool paddle_is_one_record(Disk *disk, const char *path)
{
    return sniff(disk, path) == IS_ONE_RECORD;
}

static bool is_identifier(Str name)
{
    for (size_t i = 0; i < name.n; i++)
        if (name.at[i] != '_' && !(i ? isalnum((uint8_t)name.at[i]) : isalpha((uint8_t)name.at[i])))
            return false;
    return name.n;
}

/* PREFIX.METHOD has no .info of its own, unlike a model that was exported by itself. */
static bool is_method(Disk *disk, const char *path, Str prefix)
{
    Str stem = path_stem(path);
    return stem.n > prefix.n && str_eq((Str){stem.at, prefix.n}, prefix) &&
           stem.at[prefix.n] == '.' && is_identifier(str_from(stem, prefix.n + 1)) &&
           !path_is_backup(stem) && !sibling(disk, path, stem, ".pdiparams.info");
}

StrVec paddle_params_of_methods(Disk *disk, const char *params)
{
    const char *folder = path_folder(disk->arena, params);
    Str prefix = path_stem(arena_str(disk->arena, path_stem(params)).at);
    StrVec names = disk_list(disk, folder), found = {0};
    if (!is_method(disk, params, prefix) || !(sibling(disk, params, prefix, ".pdiparams") ||
                                              sibling(disk, params, prefix, ".pdiparams.info")))
        prefix = path_stem(params);
    for (size_t i = 0; paddle_named_as_params(params) && i < names.n; i++) {
        if (!str_ends(names.at[i], ".pdiparams") || str_is(names.at[i], path_name(params)))
            continue;
        const char *path = path_join(disk->arena, folder, names.at[i].at);
        if (str_eq(path_stem(path), prefix) || is_method(disk, path, prefix))
            PUSH(disk->arena, &found, str(path));
    }
    return found;
}

int paddle_probe(Probe *probe, Err *err)
{
    Disk *disk = probe->disk;
    const char *path = probe->path;
    if (!probe->blob)
        return probe_folder(probe);
    Content content = content_of(probe);
    if (content == IS_PICKLE) {
        if (!(path = export_file_of_pickle(disk, path)))
            return 0;
        content = sniff(disk, path);
    }
    if (content == IS_PROGRAM) {
        const char *params = params_of(disk, path);
        bool own = !params || str_eq(path_stem(params), path_stem(path)) || has_fixed_name(path);
        probe->main = params ? params : path;
        probe->program = probe->program ? probe->program : own ? path : NULL;
    } else if (content >= IS_ONE_RECORD || paddle_named_as_params(path)) {
        probe->main = path;
    } else {
        return 0;
    }
    if (!probe->program)
        TRY(choose_program(probe, err));
    if (!probe->program && content == IS_ONE_RECORD &&
        (probe->program = owner_of_variable(disk, path)))
        probe->main = probe->program;
    /* By its name alone, a file is ours only if a program vouches for it or it starts as a record.
     */
    return content >= IS_PICKLE || probe->program || (probe->head.n && probe->head.at[0] == '\0');
}
