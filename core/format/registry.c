#include "core/format/registry.h"

#include "core/base/text.h"

/* A new format is one more row here. The rows are tried in order. */
#define FORMATS(ROW)               \
    ROW(format_shards)             \
    ROW(format_numbered)           \
    ROW(format_gguf)               \
    ROW(format_torch_flatbuffer)   \
    ROW(format_torch_export)       \
    ROW(format_npz)                \
    ROW(format_torch_zip)          \
    ROW(format_torch_mobile)       \
    ROW(format_safetensors)        \
    ROW(format_torch_legacy)       \
    ROW(format_torch_early)        \
    ROW(format_npy)                \
    ROW(format_paddle_export)      \
    ROW(format_paddle_pickle)      \
    ROW(format_torch_plain)        \
    ROW(format_pickle_file)        \
    ROW(format_onnx)               \
    ROW(format_torch_dcp)          \
    ROW(format_torch_dcp_shards)   \
    ROW(format_paddle_distributed) \
    ROW(format_torch_ranks)        \
    ROW(format_zero)

#define DECLARE(name) extern const Format name;
#define ADDRESS(name) &(name),

FORMATS(DECLARE)
const Format *const formats[] = {FORMATS(ADDRESS) NULL};

bool formats_have_note(const char *name)
{
    for (size_t i = 0; formats[i]; i++) {
        Str notes = str(formats[i]->notes ? formats[i]->notes : "");
        for (Str note; (note = text_token(&notes, " ")).n;)
            if (str_is(note, name))
                return true;
    }
    return false;
}
