#include "core/format/registry.h"

#include "core/base/text.h"

extern const Format format_shards, format_numbered, format_torch_flatbuffer, format_npz,
    format_torch_zip, format_torch_mobile, format_torch_legacy, format_torch_early,
    format_safetensors, format_npy, format_paddle_export, format_torch_plain, format_paddle_pickle,
    format_pickle_file, format_gguf, format_onnx, format_torch_export, format_torch_dcp,
    format_torch_dcp_shards, format_paddle_distributed, format_torch_ranks, format_zero;

const Format *const formats[] = {
    &format_shards,
    &format_numbered,
    &format_gguf,
    &format_torch_flatbuffer,
    &format_torch_export,
    &format_npz,
    &format_torch_zip,
    &format_torch_mobile,
    &format_safetensors,
    &format_torch_legacy,
    &format_torch_early,
    &format_npy,
    &format_paddle_export,
    &format_paddle_pickle,
    &format_torch_plain,
    &format_pickle_file,
    &format_onnx,
    &format_torch_dcp,
    &format_torch_dcp_shards,
    &format_paddle_distributed,
    &format_torch_ranks,
    &format_zero,
    NULL,
};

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
