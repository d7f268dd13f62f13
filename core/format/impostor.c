/* Naming what people get in place of a checkpoint. */
#include "core/base/path.h"
#include "core/base/text.h"
#include "core/format/format.h"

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

int format_check_impostor(Source *source, Err *err)
{
    static const struct {
        size_t at;
        const char *magic, *what;
    } signs[] = {
        {0, "version https://git-lfs",
         "a Git LFS pointer, not the checkpoint itself; run 'git lfs pull'"},
        {0, "/annex/objects/",
         "a git-annex pointer, not the checkpoint itself; run 'git annex get'"},
        {0, "<!DOCTYPE", "a web page, not a checkpoint; download the file itself"},
        {0, "<html", "a web page, not a checkpoint; download the file itself"},
        {0, "\x1f\x8b\x08", "compressed with gzip; unpack it first"},
        {0,
         "\xfd"
         "7zXZ",
         "compressed with xz; unpack it first"},
        {0, "\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
        {257, "ustar", "a tar archive; unpack it first"},
    };
    char bytes[PROBE_HEAD];
    Str head = {bytes, MIN(source->blob.size, sizeof bytes)};
    const char *what = head.n ? NULL : "empty";
    TRY(blob_read(&source->blob, bytes, head.n, 0, err));
    for (size_t i = 0; i < COUNT(signs) && !what; i++) {
        Str found = signs[i].at ? str_from(head, MIN(signs[i].at, head.n)) : text_trim(head);
        if (str_is_nocase((Str){found.at, MIN(found.n, strlen(signs[i].magic))}, signs[i].magic))
            what = signs[i].what;
    }
    if (!what && is_pax_header(head))
        what = "a PAX header from a tar archive, not the file that followed it; unpack the archive "
               "again with tar";
    return what ? FAIL(err, ENOEXEC, "'%s' is %s", path_name(source->path), what) : 0;
}

int format_reject(Source *source, Err *err)
{
    TRY(format_check_impostor(source, err));
    return FAIL(err, ENOEXEC, "'%s' is not a checkpoint in any format that ckptfs reads",
                path_name(source->path));
}
