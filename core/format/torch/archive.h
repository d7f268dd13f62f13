/* torch's ZIP archives: torch.save, mobile parameters, TorchScript and lite modules. archive.c
 * loads them, and archive_write.c plans them. */
#ifndef CKPTFS_TORCH_ARCHIVE_H
#define CKPTFS_TORCH_ARCHIVE_H

#include "core/codec/zip.h"
#include "core/format/format.h"
#include "core/format/torch/pickled.h"

/* The part's `own`. Each storage's `own` is its entry. */
typedef struct {
    Zip zip;
    Str prefix; /* the folder that every entry is in, with its slash */
    Str gaps;   /* the folder of the entries that only fill room; see zip_places.h */
    const ZipEntry *pickle;
    TorchScope scope; /* data.pkl's */
    TorchFlavor flavor;
    uint64_t alignment;
} Archive;

enum { DEFAULT_ALIGNMENT = 64 };

extern const Format format_torch_zip;

/* The first half of loading: reads data.pkl into `scratch`, and gives its storages their bytes. */
int archive_open(Model *model, Part *part, Arena *scratch, Pickle *out, Err *err);
int archive_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err);
/* Makes a new archive of a pickle that has been written, and its storages. */
int archive_pack(const TorchOutput *output, Blob **out, Err *err);
int archive_create(Export *export, Blob **out, Err *err);
int archive_create_mobile(Export *export, Blob **out, Err *err);

#endif
