#include "core/format/paddle/export.h"

#include "core/base/path.h"
#include "core/format/impostor.h"
#include "core/format/paddle/files.h"
#include "core/format/paddle/proto.h"
#include "core/format/paddle/record.h"
#include "core/format/paddle/rules.h"
#include "core/pickle/pickle.h"

typedef VEC(Record *) Records;

static int add_program(Model *model, Part *part, const char *path, Str function, Err *err)
{
    PaddleExport *export = part->own;
    Source *source = part->source;
    Program *program;
    Arena *scratch = arena_child(&model->arena);
    if (!source || strcmp(path, model->main) != 0)
        TRY(format_open_source(model, path, &source, err));
    TRY(export_read_program(&model->arena, scratch, source, &program, NULL, err));
    arena_free(scratch);
    program->name = function;
    PUSH(&model->arena, &model->programs, program);
    PUSH(&model->arena, &export->programs, source);
    model->keystone = export->programs.at[0];
    return 0;
}

/* Sets `rival` to a program that reads the same file, but is no function of this model. */
static int add_functions(Model *model, Part *part, const char **rival, Err *err)
{
    StrVec paths = paddle_programs_of(model->disk, model->main);
    Str stem = path_stem(model->main);
    const char *suffix = path_stem(model->program_path).at + path_stem(model->program_path).n;
    for (size_t i = 0; i < paths.n; i++) {
        Str its_stem = path_stem(paths.at[i].at);
        if (str_is(paths.at[i], model->program_path))
            continue;
        if (its_stem.n > stem.n && its_stem.at[stem.n] == '.' && str_ends(paths.at[i], suffix))
            TRY(add_program(model, part, paths.at[i].at, str_from(its_stem, stem.n + 1), err));
        else
            *rival = paths.at[i].at;
    }
    return 0;
}

static RecordKind kind_of(const Var *var)
{
    Str type = var ? var->type.value.text : str("");
    return !var                            ? RECORD_ANY
           : str_is(type, "vocab")         ? RECORD_VOCAB
           : str_is(type, "selected_rows") ? RECORD_ROWS
                                           : RECORD_DENSE;
}

static int read_records(Model *model, Source *source, Vars vars, Records *out, Err *err)
{
    Reader reader;
    *out = (Records){0};
    for (reader_start(&reader, &source->blob, 0); reader_left(&reader);) {
        const Var *var = out->n < vars.n ? vars.at[out->n] : NULL;
        Record *record = NEW(&model->arena, Record);
        if (out->n == MOST_ITEMS)
            return FAIL(err, EFBIG, "it has more than the limit of %d records", MOST_ITEMS);
        int rc = record_read(&model->arena, &reader, kind_of(var), record, err);
        if (rc < 0)
            return var ? FAIL_WITHIN(err, rc, "record %zu, '%.*s'", out->n, STR_ARG(var->name))
                       : FAIL_WITHIN(err, rc, "record %zu", out->n);
        PUSH(&model->arena, out, record);
    }
    return 0;
}

static int add_record(Model *model, Part *part, Record *record, Var *var, Str name, Err *err)
{
    Item *item;
    TRY(record_add(model, part, record, var ? var->name : name, &item, err));
    item->var = var;
    if (item->kind == ITEM_TENSOR && (var || ((PaddleExport *)part->own)->folder))
        item->flags |= ITEM_FREE;
    else
        item->flags |= var ? 0 : ITEM_NAMELESS;
    if (var && var->kind)
        model_note(model, item, "kind", str(var->kind));
    return 0;
}

/* With combine_params the file holds what all the functions use, but releases differ in how they
 * name it, and some leave each function a file of its own too. Gives 1 if the programs beside the
 * model's account for the records, and sets `rival` to a program that has a file of its own. */
static int add_programs_beside(Model *model, Part *part, size_t records, const char **rival,
                               Err *err)
{
    StrVec paths = paddle_programs_beside(model->disk, model->program_path);
    const char *with_own_file = NULL;
    for (size_t i = 0; i < paths.n; i++) {
        const char *path = paths.at[i].at;
        Str stem = path_stem(path);
        size_t base = strcspn(stem.at, ".") + 1;
        if (model_source(model, path))
            continue;
        TRY(add_program(model, part, path, stem.n > base ? str_from(stem, base) : str("forward"),
                        err));
        if (disk_has_file(model->disk, arena_printf(&model->arena, "%.*s.pdiparams",
                                                    (int)(stem.at + stem.n - path), path)))
            with_own_file = path;
    }
    *rival = *rival ? *rival : with_own_file;
    return export_stored_vars(&model->arena, model->programs.at, model->programs.n,
                              STORED_SOMETIMES)
               .n == records;
}

/* In a file that is cut short, the records that are there come first. If a whole file has too few,
 * any of them may be the missing one, so each must fit its variable to take its name. */
static bool records_take_names(Records records, Vars vars, bool is_cut)
{
    if (records.n >= vars.n)
        return records.n == vars.n;
    for (size_t i = is_cut && records.n ? records.n - 1 : 0; i < records.n; i++)
        if (!shape_fits(records.at[i]->shape, vars.at[i]->shape.value.shape))
            return false;
    return true;
}

static int load_combined(Model *model, Part *part, const char **rival, Err *err)
{
    Source *source = ((PaddleExport *)part->own)->params = part->source;
    Vars vars =
        export_stored_vars(&model->arena, model->programs.at, model->programs.n, STORED_SOMETIMES);
    Records records;
    size_t declared = vars.n;
    if (source->blob.size || declared)
        TRY(impostor_check(source, err));
    int rc = read_records(model, source, vars, &records, err);
    bool is_cut = rc < 0;
    if (rc == 0 && model->declared && records.n != vars.n) {
        Vars fewer =
            export_stored_vars(&model->arena, model->programs.at, model->programs.n, STORED_ALWAYS);
        int shared =
            records.n > vars.n ? add_programs_beside(model, part, records.n, rival, err) : 0;
        TRY(shared);
        /* The programs that have the other records may be there, under names that cannot be told.
         */
        if (!shared && records.n > vars.n)
            TRY(disk_check_listed(model->disk, path_folder(&model->arena, source->path), err));
        if (shared || fewer.n == records.n)
            vars = export_stored_vars(&model->arena, model->programs.at, model->programs.n,
                                      shared ? STORED_SOMETIMES : STORED_ALWAYS);
        if (vars.n == records.n)
            rc = read_records(model, source, vars, &records, err);
        else
            rc = DAMAGED(err, "it holds %zu records, but '%s' declares %zu parameters", records.n,
                         path_name(model->program_path), declared);
    }
    TRY(model_tolerate(model, rc, err));
    for (size_t i = records.n; i < vars.n; i++)
        PUSH(&model->arena, &model->lost, vars.at[i]->name);
    bool named = records_take_names(records, vars, is_cut);
    bool lone = rc == 0 && records.n == 1 && !paddle_named_as_params(source->path);
    for (size_t i = 0; i < records.n; i++)
        TRY(add_record(model, part, records.at[i], named ? vars.at[i] : NULL,
                       str(lone ? "tensor" : arena_printf(&model->arena, "%04zu", i)), err));
    return 0;
}

static int load_variable(Model *model, Part *part, Var *var, Str name, Err *err)
{
    const char *folder = ((PaddleExport *)part->own)->folder;
    Source *source;
    Records records;
    TRY(format_check_path(name, "variable", "model", err));
    const char *path = path_join(&model->arena, folder, name.at);
    if (!disk_has_file(model->disk, path))
        return DAMAGED(err, "the file of the variable '%s' is missing", name.at);
    TRY(format_open_source(model, path, &source, err));
    TRY(impostor_check(source, err));
    int rc = read_records(model, source, (Vars){&var, var ? 1 : 0, 0}, &records, err);
    if (rc == 0 && records.n != 1)
        rc = DAMAGED(err, "it holds %zu records, where 1 was expected", records.n);
    return rc < 0 ? FAIL_WITHIN(err, rc, "'%s'", name.at)
                  : add_record(model, part, records.at[0], var, name, err);
}

static void warn_of_undeclared(Model *model, const char *folder, StrVec declared)
{
    Arena *scratch = arena_child(&model->arena);
    StrVec names = disk_list(model->disk, folder), others = {0};
    Map known = {0};
    for (size_t i = 0; i < declared.n; i++)
        *map_slot(scratch, &known, declared.at[i]) = model;
    for (size_t i = 0; i < names.n; i++)
        if (!map_get(&known, names.at[i]) && !path_is_backup(names.at[i]) &&
            paddle_is_one_record(model->disk, path_join(scratch, folder, names.at[i].at)))
            PUSH(scratch, &others, names.at[i]);
    if (others.n)
        model_warn(
            model,
            "left out %zu file%s of a tensor that the program does not declare, such as '%s'; "
            "each opens by its own name",
            others.n, others.n == 1 ? "" : "s", others.at[0].at);
    arena_free(scratch);
}

/* With no program, nothing tells whether an empty file was a variable. */
static StrVec list_undeclared(Model *model, const char *folder)
{
    VariableFiles files = {0};
    paddle_list_variables(model->disk, folder, "", &files);
    if (files.empty.n)
        model_warn(model, "left out %zu empty file%s, such as '%s', which may have been a tensor's",
                   files.empty.n, files.empty.n == 1 ? "" : "s", files.empty.at[0].at);
    return files.names;
}

static int load_separate(Model *model, Part *part, Err *err)
{
    const char *folder = part->source ? path_folder(&model->arena, model->main) : model->main;
    Vars vars =
        export_stored_vars(&model->arena, model->programs.at, model->programs.n, STORED_SOMETIMES);
    StrVec names = {0};
    bool any = !model->declared;
    for (size_t i = 0; i < vars.n; i++) {
        PUSH(&model->arena, &names, vars.at[i]->name);
        any = any || (path_stays_inside(names.at[i]) &&
                      disk_has_file(model->disk, path_join(&model->arena, folder, names.at[i].at)));
    }
    if (!any && vars.n) {
        model_warn(model, "no parameter file goes with '%s', so only its program is shown",
                   path_name(model->main));
        model->incomplete = arena_printf(
            &model->arena, "the %zu parameter%s that '%s' declares ha%s no file", vars.n,
            vars.n == 1 ? "" : "s", path_name(model->main), vars.n == 1 ? "s" : "ve");
    }
    if (!any)
        return 0;
    ((PaddleExport *)part->own)->folder = folder;
    if (!model->declared)
        names = list_undeclared(model, folder);
    disk_prepare(model->disk, folder, names, true);
    for (size_t i = 0; i < names.n; i++) {
        int rc = load_variable(model, part, vars.n ? vars.at[i] : NULL, names.at[i], err);
        if (rc < 0)
            PUSH(&model->arena, &model->lost, names.at[i]);
        TRY(model_tolerate(model, rc, err));
    }
    if (model->declared)
        warn_of_undeclared(model, folder, names);
    return 0;
}

/* An export of a copy of a layer has no .info, but its variables' names tell the original's. */
static void note_originals(Model *model)
{
    Arena *scratch = arena_child(&model->arena);
    Map taken = {0};
    bool distinct = true;
    EACH_CHILD (item, model->root) {
        void **slot = map_slot(scratch, &taken, paddle_original_name(item->key));
        distinct &= !*slot && !item_note(item, "structured_name");
        *slot = item;
    }
    EACH_CHILD (item, model->root)
        if (distinct && paddle_original_name(item->key).n < item->key.n)
            model_note(model, item, "structured_name", paddle_original_name(item->key));
    arena_free(scratch);
}

static void note_info(Model *model, const Pickle *info)
{
    Map entries = pk_index(info->arena, info->root);
    EACH_CHILD (item, model->root) {
        const Pk *entry = map_get(&entries, item->key), *name = pk_get(entry, "structured_name");
        if (pk_is_string(name))
            model_note(model, item, "structured_name", arena_str(&model->arena, pk_text(name)));
        /* Only a parameter has "trainable". What else is in the state dict is a buffer. */
        if (name || pk_get(entry, "trainable"))
            model_note(model, item, "kind",
                       str(pk_get(entry, "trainable") ? "parameter" : "buffer"));
    }
}

static int load_info(Model *model, PaddleExport *export, Err *err)
{
    const char *path = paddle_info_of(model->disk, model->main);
    Arena *scratch = arena_child(&model->arena);
    Pickle info;
    if (!path)
        return 0;
    TRY(format_open_source(model, path, &export->info, err));
    int rc = pickle_read(scratch, &export->info->blob, 0, &info, err);
    if (rc == 0 && info.root->kind == PK_DICT) {
        note_info(model, &info);
    } else {
        model_warn(model, "'%s' cannot be read, and is ignored", path_name(path));
        export->info = NULL;
    }
    arena_free(scratch);
    return 0;
}

static void warn_of_disagreement(Model *model)
{
    const Item *first = NULL;
    size_t count = 0;
    EACH_CHILD (item, model->root)
        if (item_contradicts(item) && count++ == 0)
            first = item;
    const Var *var = first ? item_contradicts(first) : NULL;
    if (var)
        model_warn(
            model,
            "%zu record%s the program, and the record wins: '%.*s' is %s, and is declared %s",
            count, count == 1 ? " contradicts" : "s contradict", STR_ARG(first->key),
            layout_text(first->tensor->dtype, first->tensor->shape).at, var_layout_text(var).at);
}

/* Renaming would reorder the records under a program that we do not edit, and swap its weights. */
static void freeze(Model *model, const char *rival)
{
    model_warn(
        model,
        "'%s' depends on the same parameters, so their names, shapes and dtypes cannot change",
        path_name(rival));
    model_fix(model,
              arena_printf(&model->arena, "'%s' depends on the same parameters", path_name(rival)));
}

static int load(Model *model, Part *part, Err *err)
{
    PaddleExport *export = part->own = NEW(&model->arena, PaddleExport);
    const char *rival = NULL;
    export->model = model;
    model->declared = model->program_path;
    bool combined =
        part->source && !(model->declared && strcmp(model->program_path, model->main) == 0);
    if (model->declared)
        TRY(add_program(model, part, model->program_path, str(""), err));
    if (model->declared && combined)
        TRY(add_functions(model, part, &rival, err));
    TRY(combined ? load_combined(model, part, &rival, err) : load_separate(model, part, err));
    if (export->folder || (model->declared && combined))
        model->root->flags |= ITEM_OPEN;
    if (model->declared) {
        TRY(load_info(model, export, err));
        note_originals(model);
    }
    if (rival)
        freeze(model, rival);
    if (model->declared && combined && !model->inner)
        TRY(export_find_copies(model, export, err));
    warn_of_disagreement(model);
    return 0;
}

static int verify(const Part *part, Arena *arena, StrVec *faults, Err *err)
{
    const PaddleExport *export = part->own;
    for (size_t i = 0; i < export->programs.n; i++) {
        Source *source = export->programs.at[i];
        Str bytes;
        TRY(blob_load(arena, blob_whole(&source->blob), &bytes, err));
        const ProgramCodec *codec = codec_for(bytes);
        int rc = codec && codec->verify ? codec->verify(arena, bytes, err) : 0;
        if (rc == -EBADMSG)
            PUSH(arena, faults,
                 str(arena_printf(arena, "the program '%s': %s", path_name(source->path),
                                  err->msg)));
        else
            TRY(rc);
    }
    return 0;
}

static int holds(const Tensor *old, DType dtype, Shape shape, Err *err)
{
    const Record *record = old ? old->own : NULL;
    if (record && record->text.n &&
        (!shape.rank || !old->shape.rank || shape.dim[0] != old->shape.dim[0]))
        return REFUSE(err, "its LoD describes its first dimension, which therefore cannot change");
    return paddle_holds(dtype, shape, err);
}

static int takes_key(const Part *part, Str key, Err *err)
{
    bool separate = part && ((PaddleExport *)part->own)->folder;
    bool file_name = path_stays_inside(key) && !memchr(key.at, '/', key.n) && key.at[0] != '.' &&
                     !memmem(key.at, key.n, ".ckptfs-", 8) && !str_starts(key, "__model__.");
    if (part && paddle_names_other_variable(((PaddleExport *)part->own)->model, key))
        return REFUSE(err, "the program has another variable of that name");
    if (key.n && memmem(key.at, key.n, "@GRAD", 5))
        return REFUSE(err, "Paddle takes a name with '@GRAD' for that of a gradient");
    if (str_is(key, "@EMPTY@"))
        return REFUSE(err, "Paddle takes that name to mean no variable");
    if (separate && !file_name)
        return REFUSE(err, "each variable of this model is a file, so its name cannot be empty, "
                           "start with '.' or '__model__.', or hold '/', NUL or '.ckptfs-'");
    return key.n && !memchr(key.at, '\0', key.n)
               ? 0
               : REFUSE(err, "the name of a Paddle variable cannot be empty or hold NUL");
}

const Format format_paddle_export = {
    .name = "pdiparams",
    .suffixes = ".pdiparams",
    .notes = "structured_name kind lod",
    .names_file = ".info file",
    .rules = &paddle_rules,
    .programs = true,
    .probe = paddle_probe,
    .load = load,
    .holds = holds,
    .takes_key = takes_key,
    .rewrite = export_rewrite,
    .verify = verify,
    .create = export_create,
};
