#include "core/format/registry.h"

#include "core/base/text.h"

extern const Format format_shards, format_torch_flatbuffer, format_torch_zip, format_torch_mobile,
    format_torch_legacy, format_safetensors, format_paddle_export, format_paddle_pickle;

const Format *const formats[] = {
    &format_shards,        &format_torch_flatbuffer, &format_torch_zip,
    &format_torch_mobile,  &format_safetensors,      &format_torch_legacy,
    &format_paddle_export, &format_paddle_pickle,    NULL,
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
