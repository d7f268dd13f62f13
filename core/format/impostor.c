#include "core/format/impostor.h"

#include "core/base/path.h"
#include "core/base/text.h"

#include <ctype.h>

#define UNREAD ", which ckptfs does not read; "
#define TENSORFLOW \
    "part of a TensorFlow model" UNREAD "save its weights from TensorFlow as .npz or safetensors"
#define KERAS_ADVICE "save its weights from Keras or h5py as .npz or safetensors"
#define FROM_SOURCE "open the checkpoint that it was made from"

enum { HEAD = 512 };

typedef struct {
    size_t at;
    const char *magic, *what;
} Sign;

static const Sign accidents[] = {
    {0, "version https://git-lfs",
     "a Git LFS pointer, not the checkpoint itself; run 'git lfs pull'"},
    {0, "/annex/objects/", "a git-annex pointer, not the checkpoint itself; run 'git annex get'"},
    {0, "<!DOCTYPE", "a web page, not a checkpoint; download the file itself"},
    {0, "<html", "a web page, not a checkpoint; download the file itself"},
    {0, "\x1f\x8b\x08", "compressed with gzip; unpack it first"},
    {0, "\3757zXZ", "compressed with xz; unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
    {4, "1AY&SY", "compressed with bzip2; unpack it first"},
    {0, "\x04\x22\x4d\x18", "compressed with lz4; unpack it first"},
    {0, "7z\xbc\xaf\x27\x1c", "a 7z archive; unpack it first"},
    {0, "Rar!\x1a\x07", "a RAR archive; unpack it first"},
    {257, "ustar", "a tar archive; unpack it first, and open the checkpoints in it"},
    {0},
};

static const Sign foreign[] = {
    {0, "lmgg", "a GGML model" UNREAD FROM_SOURCE},
    {0, "tjgg", "a GGML model" UNREAD FROM_SOURCE},
    {0, "\x89HDF\r\n\x1a\n", "an HDF5 file" UNREAD KERAS_ADVICE},
    {4, "TFL3", "a TensorFlow Lite model" UNREAD FROM_SOURCE},
    {4, "ET12", "an ExecuTorch program" UNREAD FROM_SOURCE},
    {4, "ORTM", "an ONNX Runtime model" UNREAD FROM_SOURCE},
    {0, "model_checkpoint_path:", TENSORFLOW},
    {0},
};

static const char *first_sign(const Sign *signs, Str head)
{
    for (; signs->magic; signs++) {
        Str found = signs->at ? str_from(head, MIN(signs->at, head.n)) : text_trim(head);
        if (str_is_nocase((Str){found.at, MIN(found.n, strlen(signs->magic))}, signs->magic))
            return signs->what;
    }
    return NULL;
}

static bool is_pax_header(Str head)
{
    size_t digits = 0;
    while (digits < head.n && head.at[digits] >= '0' && head.at[digits] <= '9')
        digits++;
    Str rest = str_from(head, digits);
    Str record = text_token(&rest, "\n");
    return digits && str_starts(record, " ") && memchr(record.at, '=', record.n) &&
           utf8_valid(head);
}

/* A Paddle Lite model starts with a small version number, and then has the release in 16 bytes, as
 * "v2.10" or a commit's hash. */
static bool is_paddle_lite(Str head)
{
    size_t n = head.n >= 26 && load_le(head.at, 2) <= 2 ? strnlen(head.at + 2, 16) : 0;
    for (size_t i = 0; i < n; i++)
        if (!isgraph((uint8_t)head.at[2 + i]))
            return false;
    return n >= 4;
}

/* A SavedModel is protobuf that starts with the version 1, and then come its graphs. */
static bool is_saved_model(Str head)
{
    return head.n >= 16 && str_starts(head, "\x08\x01\x12");
}

static bool is_zlib(Str head)
{
    return head.n >= 16 && head.at[0] == 0x78 && (0x7800 | (uint8_t)head.at[1]) % 31 == 0 &&
           !utf8_valid(head);
}

static int say(const Source *source, const char *what, Err *err)
{
    return what ? FAIL(err, ENOEXEC, "'%s' is %s", path_name(source->path), what) : 0;
}

static int read_head(Source *source, char bytes[HEAD], Str *head, Err *err)
{
    *head = (Str){bytes, MIN(source->blob.size, (uint64_t)HEAD)};
    return blob_read(&source->blob, bytes, head->n, 0, err);
}

int impostor_check(Source *source, Err *err)
{
    char bytes[HEAD];
    Str head;
    TRY(read_head(source, bytes, &head, err));
    const char *what = head.n ? first_sign(accidents, head) : "empty";
    if (!what && is_pax_header(head))
        what = "a PAX header from a tar archive, not the file that followed it; unpack the archive "
               "again with tar";
    return say(source, what, err);
}

int impostor_check_foreign(Source *source, Err *err)
{
    static const uint64_t TABLE_MAGIC = 0xdb4775248b80fb57; /* ends TensorFlow's index */
    char bytes[HEAD];
    Str head;
    uint64_t tail = 0;
    TRY(impostor_check(source, err));
    TRY(read_head(source, bytes, &head, err));
    if (head.n >= sizeof tail)
        TRY(blob_read(&source->blob, &tail, sizeof tail, source->blob.size - sizeof tail, err));
    TRY(say(source, first_sign(foreign, head), err));
    /* TensorFlow's data is bare tensors, so only its name tells. */
    if (tail == TABLE_MAGIC || strstr(path_name(source->path), ".data-0"))
        return say(source, TENSORFLOW, err);
    if (is_paddle_lite(head))
        return say(source, "a Paddle Lite model" UNREAD "open the export that it was made from",
                   err);
    if (is_zlib(head))
        return say(source,
                   "compressed with zlib, as joblib does it; load it with joblib, and save its "
                   "arrays with numpy.savez",
                   err);
    return say(source, is_saved_model(head) ? TENSORFLOW : NULL, err);
}

int impostor_reject(Source *source, Err *err)
{
    TRY(impostor_check_foreign(source, err));
    return say(source, "not a checkpoint in any format that ckptfs reads", err);
}

static const ZipEntry *entry_ending(const Zip *zip, const char *endings)
{
    Str rest = str(endings);
    for (Str ending; (ending = text_token(&rest, " ")).n;) {
        EACH (const ZipEntry, entry, zip->entries)
            if (entry->name.n >= ending.n &&
                strncasecmp(entry->name.at + entry->name.n - ending.n, ending.at, ending.n) == 0)
                return entry;
    }
    return NULL;
}

int impostor_reject_zip(Source *source, const Zip *zip, Err *err)
{
    static const char *const kinds[][2] = {
        {"/archive_format serialized_exported_program.json",
         "a torch.export archive (.pt2) of an early layout" UNREAD
         "load it with torch.export.load, and save its state_dict with torch.save"},
        {"/.data/extern_modules",
         "a torch.package archive" UNREAD
         "load it with PackageImporter, and save the model with torch.save"},
        {"model.weights.h5 model.weights.npz", "a Keras model" UNREAD KERAS_ADVICE},
    };
    for (size_t i = 0; i < COUNT(kinds); i++)
        TRY(say(source, entry_ending(zip, kinds[i][0]) ? kinds[i][1] : NULL, err));
    const ZipEntry *inner =
        entry_ending(zip, ".pt .pth .bin .ckpt .ptl .safetensors .pdparams .pdiparams .pdmodel "
                          ".pdopt .pkl .npz .npy .tar .onnx .gguf .h5 __model__");
    if (inner)
        return FAIL(err, ENOEXEC,
                    "'%s' is a ZIP archive that holds checkpoints, such as '%.*s'; unpack it first",
                    path_name(source->path), STR_ARG(inner->name));
    return say(source, "a ZIP archive, but not a PyTorch checkpoint: it has no data.pkl", err);
}
