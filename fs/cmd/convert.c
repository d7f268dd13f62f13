#include "core/task/convert.h"

#include "core/base/path.h"
#include "core/remote/url.h"
#include "core/store/hub.h"
#include "core/task/copy.h"
#include "core/task/pruning.h"
#include "fs/cmd/usage.h"

#include <unistd.h>

static int read_renamings(const Args *args, Request *request, Err *err)
{
    static const Option kinds[] = {[BY_STRIPPING] = OPT_STRIP,
                                   [BY_PREFIXING] = OPT_PREFIX,
                                   [BY_SUBSTITUTING] = OPT_RENAME,
                                   [BY_EQUAL_BYTES] = OPT_NAMES_FROM};
    EACH (const Given, given, args->given) {
        Renaming renaming = {.text = given->value};
        Model *like = NULL;
        while (renaming.kind < COUNT(kinds) && kinds[renaming.kind] != given->option)
            renaming.kind++;
        if (renaming.kind == BY_SUBSTITUTING)
            TRY(renaming_parse(args->arena, &renaming, err));
        if (renaming.kind == BY_EQUAL_BYTES)
            TRY(open_model(args, renaming.text, false, &like, err));
        renaming.like = like;
        renaming.text = like ? url_shown(args->arena, renaming.text) : renaming.text;
        if (renaming.kind < COUNT(kinds))
            PUSH(args->arena, &request->renamings, renaming);
    }
    return 0;
}

static bool names_folder(const char *path)
{
    struct stat st;
    return str_ends(str(path), "/") || (stat(path, &st) == 0 && S_ISDIR(st.st_mode));
}

/* Shards go into a folder, or beside a file whose name they take. */
static int read_output(const Args *args, Request *request, Destination *d, Err *err)
{
    const char *path = args->operands[1], *name = args->option[OPT_FORMAT],
               *size = args->option[OPT_SHARD_SIZE];
    bool folder =
        names_folder(path) || (size && convert_find_format(NULL, path, &request->format, err) < 0);
    *d = (Destination){.arena = args->arena, .path = path, .force = args->option[OPT_FORCE]};
    TRY(convert_find_format(name || !folder ? name : "safetensors", path, &request->format, err));
    if (size)
        TRY(parse_size(size, true, &request->shard_size, err));
    if (size && (!request->shard_size || strcmp(path, "-") == 0))
        return FAIL(err, ENOEXEC,
                    "--shard-size needs a size above 0, and a folder or a file's name as OUT");
    if ((folder || size) && !request->format->hub_name)
        return FAIL(err, ENOEXEC, "the format %s is one file, so OUT cannot be a folder or shards",
                    request->format->name);
    d->weights_name = folder ? request->format->hub_name : size ? path_name(path) : NULL;
    d->is_folder = folder;
    d->path = size && !folder ? path_folder(args->arena, path) : path;
    return 0;
}

static int read_request(const Args *args, Request *request, Destination *d, Err *err)
{
    const char *dtype = args->option[OPT_DTYPE];
    *request = (Request){.meter = progress_meter,
                         .choice = read_choice(args),
                         .transposed = read_patterns(args, OPT_TRANSPOSE)};
    request->choice.values = true;
    TRY(read_output(args, request, d, err));
    if (dtype && (dtype_parse(str(dtype), &request->dtype, err) < 0 ||
                  dtypes[request->dtype].class != CLASS_FLOAT))
        return FAIL(err, ENOEXEC, "'%s' is not a floating dtype, such as float16 or bfloat16",
                    dtype);
    if (args->option[OPT_PROGRAM] && !request->format->programs)
        return FAIL(err, ENOEXEC, "the format %s takes no --program; a .pdiparams output does",
                    request->format->name);
    return read_renamings(args, request, err);
}

/* The weights of an adapter or a diffusion model keep their stem, as loaders look for that. */
static void follow_input(Arena *arena, const Model *model, Request *request, Destination *d)
{
    const char *stem =
        model->sources.n ? hub_weights_stem(path_name(model->sources.at[0]->path)) : NULL;
    if (d->weights_name && d->weights_name == request->format->hub_name && stem &&
        strcmp(stem, "model") != 0)
        d->weights_name = arena_printf(arena, "%s%s", stem, strrchr(d->weights_name, '.'));
    request->weights_name = d->weights_name;
    request->ties_heads = d->is_folder && hub_ties_heads(arena, model);
}

static int print_plan(Arena *arena, const Converted *converted, Err *err)
{
    Table table = {.arena = arena, .right = "llll"};
    Buf out = {.arena = arena};
    table_heading(&table, "old new dtype shape");
    EACH (const Outgoing, each, converted->tensors) {
        table_row(&table, NULL);
        table_cell(&table, "%s", each->old_path);
        table_cell(&table, "%s", each->path);
        table_layout(&table, each->tensor);
    }
    table_print(&table, &out);
    return write_out(buf_view(&out), err);
}

static uint64_t outgoing_bytes(const Converted *converted)
{
    uint64_t total = 0;
    EACH (const Outgoing, each, converted->tensors)
        total += each->tensor->bytes->size;
    return total;
}

static int write_all(const Model *model, const Request *request, Destination *d,
                     const Converted *converted, Export *export, Err *err)
{
    if (d->old.n && !outgoing_bytes(converted))
        return REFUSE(err, "the result has no tensor data, so it is not written over '%s'",
                      d->path);
    for (size_t i = 0; i < d->old.n && !d->store.model; i++)
        if (model->sources.n > 1 && model_source(model, d->old.at[i]->real))
            return REFUSE(
                err, "'%s' is one file of the input, which this would break, so it is not replaced",
                d->path);
    TRY(convert_check_replicas(converted, export, err));
    progress_begin("writing", outgoing_bytes(converted));
    if (strcmp(d->path, "-") == 0)
        return write_blob(converted->files.at[0].content, err);
    CompanionCopy copy = {NULL, path_real(d->arena, d->path), request->dtype, d->force};
    if (d->is_folder && path_is_address(model->main))
        TRY(hub_copy_companions(d->arena, model, copy, NULL, err));
    TRY(destination_write(d, converted, export, err));
    copy.io = &io_system;
    return d->is_folder ? hub_copy_companions(d->arena, model, copy, export, err) : 0;
}

static int cut_model(const Args *args, const Model **model, StrVec *report, Err *err)
{
    TypedEnds ends = {0};
    EACH (const Given, given, args->given)
        if (given->option == OPT_FEEDS || given->option == OPT_FETCHES)
            PUSH(args->arena, given->option == OPT_FEEDS ? &ends.feeds : &ends.fetches,
                 str(given->value));
    return prune_to_ends(args->arena, *model, &ends, report, model, err);
}

/* A program that is cut stays with its parameters, unless OUT asks for one file of a format that
 * has room for both, or for another format. */
static bool is_copy_of_files(const Args *args, const Model *model)
{
    const Format *format, *own = model->parts.at[0]->format;
    const char *path = args->operands[1], *name = args->option[OPT_FORMAT];
    if (!name && names_folder(path))
        return true;
    return convert_find_format(name, path, &format, &(Err){0}) < 0
               ? !name && strcmp(path, "-") != 0
               : format == own && model->parts.at[0]->copies_as != own;
}

static int copy_cut(const Args *args, const Model *model, Export *export, Err *err)
{
    Destination *d = NEW(args->arena, Destination);
    Converted converted;
    *d = (Destination){.arena = args->arena,
                       .path = args->operands[1],
                       .is_folder = names_folder(args->operands[1]),
                       .force = args->option[OPT_FORCE]};
    EACH (const Given, given, args->given)
        if (!(TAKES(given->option) & (TAKES(OPT_FEEDS) | TAKES(OPT_FETCHES) | TAKES(OPT_FORCE) |
                                      TAKES(OPT_DRY_RUN) | TAKES(OPT_FORMAT))))
            return FAIL(err, ENOEXEC,
                        "a program that is cut is copied with its parameters as they are, so --%s "
                        "needs a command of its own",
                        options[given->option].name);
    if (strcmp(d->path, "-") == 0)
        return FAIL(err, ENOEXEC,
                    "the program and its parameters are several files, so OUT cannot be -");
    TRY(copy_files(model, progress_meter, d, &converted, err));
    if (args->option[OPT_DRY_RUN])
        return print_plan(args->arena, &converted, err);
    TRY(destination_open_files(d, &converted, err));
    progress_begin("writing", outgoing_bytes(&converted));
    return destination_write(d, &converted, export, err);
}

static int open_input(const Args *args, const Model **out, Err *err)
{
    Model *model;
    TRY(open_model(args, args->operands[0], false, &model, err));
    *out = model;
    return 0;
}

/* `model` is NULL unless the input is open already. Otherwise the input is opened after the
 * output has been recovered. */
static int convert(const Args *args, const Model *model, Export *export, Err *err)
{
    Destination *d = NEW(args->arena, Destination);
    bool dry = args->option[OPT_DRY_RUN], piped = strcmp(args->operands[1], "-") == 0;
    Request request;
    Converted converted;
    TRY(read_request(args, &request, d, err));
    if (piped && !dry && isatty(STDOUT_FILENO))
        return REFUSE(err, "will not write a checkpoint to a terminal; add '> FILE'");
    if (!piped && !dry && !d->weights_name)
        TRY(destination_open(d, err));
    TRY(model ? 0 : open_input(args, &model, err));
    follow_input(args->arena, model, &request, d);
    if (!dry && d->weights_name)
        TRY(destination_open(d, err));
    progress_begin("reading", tensor_bytes(model));
    TRY(convert_model(model, &request, export, &converted, err));
    return dry ? print_plan(args->arena, &converted, err)
               : write_all(model, &request, d, &converted, export, err);
}

int cmd_convert(const Args *args, Err *err)
{
    Export export = {.arena = args->arena, .program = args->option[OPT_PROGRAM]};
    const Model *model = NULL;
    StrVec report = {0};
    TRY(path_check_local(args->operands[1], err));
    if (args->option[OPT_FEEDS] || args->option[OPT_FETCHES]) {
        TRY(open_input(args, &model, err));
        TRY(cut_model(args, &model, &report, err));
    }
    TRY((model && is_copy_of_files(args, model) ? copy_cut : convert)(args, model, &export, err));
    EACH (const Str, line, report)
        say("%.*s", (int)line->n, line->at);
    for (size_t i = 0; i < export.remarks.n; i++)
        say("%s", export.remarks.at[i]);
    return 0;
}
