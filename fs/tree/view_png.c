/* .png/: a picture of each tensor. */
#include "core/codec/picture.h"
#include "fs/tree/view.h"

static const View view = {.suffix = ".png", .print = picture_print, .size = picture_size};
const Area area_png = {".png", AREA_VIEW, &summary_folder, &sized_summary_file, &view};
