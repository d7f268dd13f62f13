/* .npy/: each tensor as a NumPy file. */
#include "core/codec/npy.h"
#include "fs/tree/view.h"

_Static_assert(sizeof(NpyFile) <= sizeof(BlobSpace), "a NumPy file is made in a BlobSpace");

static Blob *bytes(BlobSpace *space, Blob *values, const Layout *layout)
{
    npy_file_init((NpyFile *)space, values, layout);
    return &space->blob;
}

static const View view = {.suffix = ".npy", .bytes = bytes, .import = npy_import};
const Area area_npy = {".npy", AREA_VIEW, &view_folder, &view_file, &view};
