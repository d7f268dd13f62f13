#include "core/codec/picture.h"

#include "core/num/heat.h"
#include "core/num/packed.h"

#include <png.h>
#include <stdlib.h>
#include <zlib.h>

enum { MOST_CELLS = 1024, ENLARGED_TO = 256, THINNEST = 32, COLOURS = 256 };
/* A chunk has a length and a name before its data, and a checksum after. The last has no data. */
enum { CHUNK_HEAD = 8, CHUNK_FRAME = 12 };

typedef struct {
    HeatGrid grid;
    size_t down, across; /* the pixels that a cell takes */
} Frame;

static size_t enlargement(size_t cells, size_t longer)
{
    return MAX(MAX(ENLARGED_TO / longer, (THINNEST + cells - 1) / cells), (size_t)1);
}

/* A packed tensor with no values shows its bytes, and one with no elements a single cell. */
static Frame frame_of(const Layout *layout, uint64_t size)
{
    DType values = dtype_unpacked(layout->dtype),
          dtype = dtypes[values].class == CLASS_PACKED ? DT_UINT8 : values;
    uint64_t count = MAX(dtype == values ? shape_count(layout_shape(layout)) : size, (uint64_t)1),
             rows = layout->rank && size ? (uint64_t)layout->dim[0] : 1;
    rows = count % rows ? count : rows;
    HeatGrid grid = {dtype, rows, count / rows, MIN(rows, (uint64_t)MOST_CELLS),
                     MIN(count / rows, (uint64_t)MOST_CELLS)};
    size_t longer = MAX(grid.height, grid.width);
    return (Frame){grid, enlargement(grid.height, longer), enlargement(grid.width, longer)};
}

static png_image image_of(const Frame *f)
{
    return (png_image){.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)(f->grid.width * f->across),
                       .height = (png_uint_32)(f->grid.height * f->down),
                       .format = PNG_FORMAT_RGB_COLORMAP,
                       .flags = PNG_IMAGE_FLAG_FAST,
                       .colormap_entries = COLOURS};
}

uint64_t picture_size(const Layout *layout, uint64_t size)
{
    Frame frame = frame_of(layout, size);
    png_image image = image_of(&frame);
    return PNG_IMAGE_PNG_SIZE_MAX(image) + CHUNK_FRAME;
}

/* Blue and orange, which every common kind of colour blindness leaves apart, on white. What is not
 * finite is black. */
static void fill_palette(uint8_t palette[COLOURS][3])
{
    enum { GREY = 112 };
    static const int ends[2][3] = {{0, 90, 200}, {225, 85, 0}};
    memset(palette, 0, COLOURS * sizeof *palette);
    memset(palette[HEAT_RING], GREY, sizeof *palette);
    for (int shade = 0; shade <= HEAT_ZERO + HEAT_LEVELS; shade++)
        for (size_t k = 0; k < 3; k++)
            palette[shade][k] = (uint8_t)(255 - (255 - ends[shade > HEAT_ZERO][k]) *
                                                    abs(shade - HEAT_ZERO) / HEAT_LEVELS);
}

/* Enlarges in place, and so works from the end. */
static void enlarge(const Frame *f, uint8_t *pixels)
{
    size_t width = f->grid.width * f->across;
    for (size_t y = f->grid.height * f->down; y--;)
        for (size_t x = width; x--;)
            pixels[y * width + x] = pixels[y / f->down * f->grid.width + x / f->across];
}

/* Puts a chunk that every reader passes over before the last one. */
static void pad(uint8_t *file, size_t used, size_t size)
{
    uint8_t *chunk = file + used - CHUNK_FRAME;
    size_t length = size - used - CHUNK_FRAME;
    memcpy(file + size - CHUNK_FRAME, chunk, CHUNK_FRAME);
    memset(chunk, 0, CHUNK_FRAME + length);
    png_save_uint_32(chunk, (png_uint_32)length);
    memcpy(chunk + 4, (const char[]){'p', 'a', 'D', 'd'}, 4);
    png_save_uint_32(chunk + CHUNK_HEAD + length, (png_uint_32)crc32_z(0, chunk + 4, 4 + length));
}

static int encode(png_image *image, const uint8_t *pixels, size_t size, Buf *out, Err *err)
{
    uint8_t palette[COLOURS][3];
    png_alloc_size_t used = size - CHUNK_FRAME;
    fill_palette(palette);
    buf_fill(out, 0, size);
    if (out->failed)
        return FAIL_MEMORY(err);
    uint8_t *file = (uint8_t *)out->at + out->n - size;
    if (!png_image_write_to_memory(image, file, &used, 0, pixels, 0, palette))
        return FAIL(err, EIO, "cannot make the picture: %s", image->message);
    pad(file, used, size);
    return 0;
}

int picture_print(Blob *values, const Layout *layout, Buf *out, Err *err)
{
    Frame frame = frame_of(layout, values->size);
    png_image image = image_of(&frame);
    uint8_t *pixels = calloc(image.height, image.width);
    if (!pixels)
        return FAIL_MEMORY(err);
    Layout shown = *layout;
    Unpacked room;
    int rc = heat_compute(unpack(&room, values, &shown), frame.grid, pixels, err);
    if (rc == 0) {
        enlarge(&frame, pixels);
        rc = encode(&image, pixels, picture_size(layout, values->size), out, err);
    }
    free(pixels);
    return rc;
}
