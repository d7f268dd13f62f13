/* .text/: each tensor as a line of text for each element. */
#include "core/codec/lines.h"
#include "fs/tree/view.h"

_Static_assert(sizeof(LinesFile) <= sizeof(BlobSpace), "a file of lines is made in a BlobSpace");

static Blob *bytes(BlobSpace *space, Blob *values, const Layout *layout)
{
    lines_file_init((LinesFile *)space, values, layout);
    return &space->blob;
}

static int import(Blob *file, Blob *old, Layout *layout, Stage *out, Err *err)
{
    return lines_import(file, old, layout, out, err);
}

static const View view = {
    .suffix = "", .bytes = bytes, .import = import, .check_start = lines_check};
const Area area_text = {".text", AREA_VIEW, &view_folder, &view_file, &view};
