#include "core/store/hub.h"

#include "core/base/json.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "core/blob/stage.h"
#include "core/commit/commit.h"
#include "core/commit/journal.h"

#include <fnmatch.h>

#define CONFIG "config.json"
enum { LARGEST_COMPANION = 64 << 20 };

/* The globs are separated by spaces. */
static bool matches(const char *name, const char *globs)
{
    char glob[64];
    Str rest = str(globs);
    for (Str each; (each = text_token(&rest, " ")).n;) {
        *(char *)mempcpy(glob, each.at, MIN(each.n, sizeof glob - 1)) = '\0';
        if (fnmatch(glob, name, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

const char *hub_weights_stem(const char *name)
{
    static const char *const stems[][2] = {
        {"model", "model"},
        {"pytorch_model", "model"},
        {"model_state", "model"},
        {"adapter_model", "adapter_model"},
        {"diffusion_pytorch_model", "diffusion_pytorch_model"},
    };
    for (size_t i = 0; i < COUNT(stems); i++)
        if (str_starts(str(name), stems[i][0]) &&
            matches(name + strlen(stems[i][0]),
                    ".safetensors .bin .pdparams .*.index.json -[0-9]*-of-[0-9]*"))
            return stems[i][1];
    return NULL;
}

bool hub_is_trainer_state(const char *name)
{
    return matches(
        name, "optimizer[._-]* scheduler.pt scheduler*.bin scheduler.pdparams scaler.p* rng_state* "
              "random_states_* training_args.* trainer_state.json custom_checkpoint_* "
              "sampler*.bin dl_state_dict* master_weights[.-]*");
}

static bool is_weights(const char *name)
{
    return matches(name,
                   "*.safetensors *.bin *.pt *.pth *.ckpt *.pdparams *.pdopt *.index.json *.h5 "
                   "*.msgpack *.ot *.onnx *.onnx_data *.gguf *.tflite *.mlmodel");
}

bool hub_is_companion(const char *name)
{
    return !is_weights(name) &&
           matches(name,
                   "*.json *.jsonl *.md *.txt *.py *.ipynb *.sh *.yaml *.yml *.jinja *.log *.csv "
                   "*.png *.jpg *.jpeg *.gif *.svg *.webp *.pdf *.mp4 *.wav *.tiktoken *.spm "
                   "tokenizer.model* spiece.model sentencepiece* license* notice* events.out.*");
}

/* The order in which transformers looks for weights. */
static int rank_of(const char *name)
{
    return 2 * !strstr(name, ".safetensors") + str_ends(str(name), ".index.json");
}

int hub_check_rivals(Arena *arena, const char *folder, const char *name, bool replaces, Err *err)
{
    const char *stem = hub_weights_stem(name);
    StrVec names = stem ? disk_list(disk_new(arena), path_real(arena, folder)) : (StrVec){0};
    EACH (const Str, other, names)
        if (hub_weights_stem(other->at) && strcmp(hub_weights_stem(other->at), stem) == 0 &&
            !matches(other->at, "*-[0-9]*-of-[0-9]* *.pdparams*") &&
            rank_of(other->at) < rank_of(name) &&
            !(replaces && rank_of(other->at) / 2 == rank_of(name) / 2))
            return FAIL(
                err, EEXIST,
                "'%s' has '%s', which a loader would take in place of '%s'; remove it first",
                folder, other->at, name);
    return 0;
}

const char *hub_folder_of(Arena *arena, const Model *model)
{
    const char *first = model->sources.n ? model->sources.at[0]->path : "",
               *folder = path_folder(arena, first);
    bool has_config = hub_weights_stem(path_name(first)) &&
                      (disk_has_file(model->disk, path_join(arena, folder, CONFIG)) ||
                       disk_has_file(model->disk, path_join(arena, folder, "adapter_" CONFIG)));
    return has_config ? folder : NULL;
}

static int read_json(Arena *arena, Blob *file, Json **out, Err *err)
{
    Str text;
    TRY(blob_load(arena, (Span){file, 0, MIN(file->size, (uint64_t)LARGEST_COMPANION)}, &text,
                  err));
    return json_parse(arena, text, out, err);
}

bool hub_ties_heads(Arena *arena, const Model *model)
{
    const char *folder = hub_folder_of(arena, model);
    Source *source;
    Json *config;
    Err ignored;
    if (!folder ||
        disk_open(model->disk, arena, path_join(arena, folder, CONFIG), &source, &ignored) < 0 ||
        read_json(arena, &source->blob, &config, &ignored) < 0)
        return false;
    Json *ties = json_get(config, "tie_word_embeddings");
    /* Each kind of model has its own default. Where that is not known, a copy does no harm. */
    return ties ? json_is_true(ties)
                : matches(arena_str(arena, json_str(json_get(config, "model_type"))).at,
                          "gpt2 bert roberta xlm-roberta distilbert albert t5 bart mbart opt bloom "
                          "whisper gemma gemma2");
}

bool hub_is_head(Str key)
{
    static const char *const endings[] = {
        "lm_head.weight",           "decoder.weight",  "decoder.bias",
        "vocab_projector.weight",   "proj_out.weight", "embed_out.weight",
        "coder.embed_tokens.weight"};
    for (size_t i = 0; i < COUNT(endings); i++)
        if (str_ends(key, endings[i]))
            return true;
    return false;
}

/* Configs spell a float type in many ways, so this rules out the other types. */
static bool names_float(Str name)
{
    return name.n && !strcasestr(name.at, "int") && !strcasestr(name.at, "bool") &&
           !strcasestr(name.at, "long");
}

/* The parts of a model have configs of their own within it. Returns how many dtypes it has set. */
static size_t set_dtype(Arena *arena, Json *config, DType dtype)
{
    size_t count = 0;
    EACH_MEMBER (member, config) {
        const char *key = json_str(member->key).at;
        Json *value = member->value;
        if (json_type(value) == JSON_OBJECT && strcmp(key, "quantization_config") != 0) {
            count += set_dtype(arena, value, dtype);
        } else if (matches(key, "dtype torch_dtype") && names_float(json_str(value))) {
            member->value = json_string(arena, str(dtype_name(dtype)));
            count++;
        }
    }
    return count;
}

static int recast_config(Arena *arena, DType dtype, Blob **content, Err *err)
{
    Buf text = {.arena = arena};
    Json *config;
    int rc = read_json(arena, *content, &config, err);
    if (rc < 0)
        return FAIL_WITHIN(err, -EBADMSG, "cannot set the dtype in " CONFIG);
    if (set_dtype(arena, config, dtype)) {
        json_print(&text, config, true);
        buf_byte(&text, '\n');
        *content = blob_memory(arena, buf_view(&text));
    }
    return 0;
}

typedef struct {
    Arena *arena;
    const Model *model;
    CompanionCopy copy;
    const char *from;
    StrVec left, kept;
} Copier;

/* From now on the file reads from a copy, so its server can no longer fail a conversion half-way.
 */
static int download(Disk *disk, Source *source, Err *err)
{
    Stage *copy = stage_new(NULL);
    if (!copy)
        return FAIL_MEMORY(err);
    arena_defer(disk->arena, stage_free, copy);
    blob_is_reading(blob_whole(&source->blob));
    TRY(stage_copy(copy, blob_whole(&source->blob), 0, err));
    disk_lay(disk, (Outcome){source->path, &copy->blob, source->seen});
    return 0;
}

static int copy_file(Copier *k, Arena *arena, const char *name, Err *err)
{
    const char *path = path_join(arena, k->copy.folder, name);
    Plan plan = {.arena = arena, .new_mode = 0666};
    Commit commit = {.io = k->copy.io, .journal = journal_path(arena, path), .replaced = true};
    Source *source, *old;
    TRY(disk_open(k->model->disk, arena, path_join(arena, k->from, name), &source, err));
    Blob *content = &source->blob;
    if (content->size > LARGEST_COMPANION) {
        PUSH(k->arena, &k->left, str(name));
        return 0;
    }
    if (source->remote && !k->copy.io)
        TRY(download(k->model->disk, source, err));
    /* transformers builds no model in a narrower dtype. */
    if (k->copy.dtype && dtypes[k->copy.dtype].bits >= 16 && strcmp(name, CONFIG) == 0)
        TRY(recast_config(arena, k->copy.dtype, &content, err));
    int rc = source_open(arena, path, &old, err);
    int same = rc == 0         ? blob_equal(blob_whole(content), blob_whole(&old->blob), err)
               : rc == -ENOENT ? 0
                               : rc;
    if (same)
        return MIN(same, 0);
    if (rc < 0)
        plan_create(&plan, path, content);
    else if (k->copy.replace && strcmp(old->path, old->real) == 0)
        plan_put(&plan, old, content);
    else
        PUSH(k->arena, &k->kept, str(name));
    return k->copy.io ? commit_run(&commit, &plan, err) : 0;
}

static int copy_companion(Copier *k, const char *name, Err *err)
{
    const char *path = path_join(k->arena, k->from, name);
    if (model_source(k->model, path) || !disk_has_file(k->model->disk, path) ||
        path_is_backup(str(name)))
        return 0;
    if (is_weights(name) || hub_is_trainer_state(name)) {
        PUSH(k->arena, &k->left, str(name));
        return 0;
    }
    Arena *scratch = arena_child(k->arena);
    TRY(copy_file(k, scratch, name, err));
    arena_free(scratch);
    return 0;
}

/* A folder within goes along if it holds settings alone, as sentence-transformers' 1_Pooling does.
 */
static int copy_inner_folder(Copier *k, const char *name, Err *err)
{
    StrVec names = disk_list(k->model->disk, path_join(k->arena, k->from, name));
    bool settings = true;
    EACH (const Str, inner, names)
        settings &= matches(inner->at, "*.json *.jinja *.txt *.model") && !is_weights(inner->at);
    if (!settings)
        PUSH(k->arena, &k->left, str(name));
    for (size_t i = 0; settings && i < names.n; i++)
        TRY(copy_companion(k, path_join(k->arena, name, names.at[i].at), err));
    return 0;
}

int hub_copy_companions(Arena *arena, const Model *model, CompanionCopy copy, Export *export,
                        Err *err)
{
    Copier k = {.arena = arena, .model = model, .copy = copy, .from = hub_folder_of(arena, model)};
    static const char *const configs[] = {CONFIG, "adapter_" CONFIG, NULL};
    StrVec names = k.from ? disk_list_or_guess(model->disk, k.from, configs) : (StrVec){0};
    EACH (const Str, name, names) {
        const char *path = path_join(arena, k.from, name->at);
        if (!disk_has_folder(model->disk, path))
            TRY(copy_companion(&k, name->at, err));
        else if (!strstr(name->at, ".unsaved") && strcmp(path, copy.folder) != 0)
            TRY(copy_inner_folder(&k, name->at, err));
    }
    TRY(disk_check(model->disk, 0, err));
    if (!export)
        return 0;
    const char *first = model->sources.n ? model->sources.at[0]->path : "";
    if (hub_weights_stem(path_name(first)) &&
        disk_check_listed(model->disk, path_folder(arena, first), &(Err){0}) < 0)
        PUSH(arena, &export->remarks,
             k.from ? "the server does not list the model's folder, so only its config is copied "
                      "with it"
                    : "the server does not list the model's folder and gave no config, so only the "
                      "weights are written");
    export_remark(export, "left out other weights, a trainer's state and large files",
                  k.left.n ? k.left.at[0].at : "", k.left.n);
    export_remark(export, "the output has other files of these names, which stay as they are",
                  k.kept.n ? k.kept.at[0].at : "", k.kept.n);
    return 0;
}
