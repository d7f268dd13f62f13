#include "core/codec/npy.h"

#include "core/base/text.h"
#include "core/model/strides.h"

#include <inttypes.h>
#include <stdio.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_SIZE = 6, PREAMBLE = 10, ALIGNMENT = 64, LONGEST_HEADER = 1 << 16 };

static DType shown_as(DType dtype)
{
    if (dtypes[dtype].numpy || dtypes[dtype].class == CLASS_PACKED)
        return dtypes[dtype].numpy ? dtype : DT_UINT8;
    return dtypes[dtype].class == CLASS_COMPLEX ? DT_COMPLEX64
           : dtypes[dtype].class == CLASS_FLOAT ? DT_FLOAT32
                                                : dtype_scalar(dtype);
}

static int header_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    NpyFile *file = (NpyFile *)blob;
    size_t n = MIN(len, file->header_size - off);
    memcpy(to, file->header + off, n);
    return blob_read(&file->data.blob, (char *)to + n, len - n, 0, err);
}

static Span data_under(Blob *blob, uint64_t off)
{
    NpyFile *file = (NpyFile *)blob;
    return (Span){off < file->header_size ? NULL : &file->data.blob, off - file->header_size,
                  blob->size - off};
}

void npy_file_init(NpyFile *file, Blob *bytes, const Layout *layout)
{
    static const BlobOps ops = {.read = header_read, .under = data_under};
    bool packed = dtypes[layout->dtype].class == CLASS_PACKED;
    DType dtype = shown_as(layout->dtype);
    Shape shape = packed ? (Shape){(int64_t[]){(int64_t)bytes->size}, 1} : layout_shape(layout);
    Err ignored;
    cast_init(&file->data, bytes, packed ? DT_UINT8 : layout->dtype, dtype, ROUND_ONCE, &ignored);
    char *end = file->header + PREAMBLE;
    end += sprintf(end, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   dtype_width(dtype) == 1 ? '|' : '<', dtypes[dtype].numpy);
    for (size_t i = 0; i < shape.rank; i++)
        end += sprintf(end, "%s%" PRId64, i ? ", " : "", shape.dim[i]);
    end += sprintf(end, "%s), }", shape.rank == 1 ? "," : "");
    while ((end - file->header + 1) % ALIGNMENT)
        *end++ = ' ';
    *end++ = '\n';
    file->header_size = (size_t)(end - file->header);
    memcpy(file->header, MAGIC, MAGIC_SIZE);
    store_le(file->header + MAGIC_SIZE, 1 | (file->header_size - PREAMBLE) << 16, 4);
    file->blob = (Blob){&ops, file->header_size + file->data.blob.size};
}

/* What follows a key in the header, which is a Python dict. */
static Str value_of(Str header, const char *key)
{
    const char *found = memmem(header.at, header.n, key, strlen(key));
    Str rest = found ? str_from(header, (size_t)(found - header.at) + strlen(key)) : str("");
    while (rest.n && strchr("'\": ", rest.at[0]))
        rest = str_from(rest, 1);
    return rest;
}

typedef struct {
    Arena arena;
    Blob *file, *old;
    Layout *layout;
    Stage *out;
} Import;

static int read_header(Import *im, Tensor *tensor, Layout *layout, Err *err)
{
    char preamble[PREAMBLE + 2] = "";
    Str header;
    TRY(blob_read(im->file, preamble, MIN(sizeof preamble, im->file->size), 0, err));
    if (memcmp(preamble, MAGIC, MAGIC_SIZE) != 0)
        return REFUSE(err, "it is not a .npy file%s",
                      memcmp(preamble, "PK", 2) == 0 ? ", but a ZIP such as .npz"
                                                     : "; raw bytes go in params/");
    size_t width = preamble[MAGIC_SIZE] == 1 ? 2 : 4;
    Span span = {im->file, 8 + width, load_le(preamble + 8, width)};
    if (span.len > LONGEST_HEADER)
        return REFUSE(err, "its header is longer than %d bytes", LONGEST_HEADER);
    TRY(blob_load(&im->arena, span, &header, err));
    Str rest = value_of(header, "descr"), descr = text_token(&rest, "'\""),
        shape = value_of(header, "shape");
    const char *shape_end = memchr(shape.at, ')', shape.n);
    layout->dtype = dtype_from_numpy(str_from(descr, descr.n && strchr("<>|=", descr.at[0])));
    if (!layout->dtype)
        return REFUSE(err, "its elements, '%.*s', are not numbers of a type that a tensor can have",
                      (int)MIN(descr.n, 20U), descr.at);
    if (!shape_end)
        return REFUSE(err, "its header has no shape");
    TRY(shape_parse((Str){shape.at, (size_t)(shape_end + 1 - shape.at)}, layout, err));
    *tensor = (Tensor){
        .dtype = layout->dtype, .shape = layout_shape(layout), .offset = span.off + span.len};
    tensor->flags = str_starts(descr, ">") ? TENSOR_SWAPPED : 0;
    if (str_starts(value_of(header, "fortran_order"), "True"))
        tensor->strides = strides_fortran(&im->arena, tensor->shape);
    uint64_t size;
    TRY(shape_bytes(tensor->shape, tensor->dtype, &size, err));
    if (im->file->size != tensor->offset + size)
        return REFUSE(err, "it has %" PRIu64 " bytes, and its header of %s wants %" PRIu64,
                      im->file->size, layout_text(tensor->dtype, tensor->shape).at,
                      tensor->offset + size);
    tensor->storage = arena_copy(&im->arena, &(Storage){.blob = im->file}, sizeof(Storage));
    return tensor_attach(&im->arena, tensor, err);
}

static int import_chunk(void *context, void *bytes, size_t len, uint64_t at, Err *err)
{
    const Import *im = context;
    char old[1 << 16];
    for (size_t done = 0; im->old && done < len; done += sizeof old) {
        size_t n = MIN(len - done, sizeof old);
        TRY(blob_read(im->old, old, n, at + done, err));
        cast_keep_bits(im->layout->dtype, (char *)bytes + done, old,
                       n / dtype_width(im->layout->dtype));
    }
    return stage_write(im->out, bytes, len, at, err);
}

static int import(void *context, Err *err)
{
    Import *im = context;
    Tensor tensor;
    Layout found;
    Cast cast;
    TRY(read_header(im, &tensor, &found, err));
    DType to = im->layout->dtype ? im->layout->dtype : found.dtype;
    DTypeClass class = dtypes[found.dtype].class;
    if (dtypes[to].class == CLASS_PACKED && found.dtype == DT_UINT8)
        return stage_copy(im->out, blob_whole(tensor.bytes), 0, err);
    if (dtypes[to].class == CLASS_FLOAT && !dtypes[to].numpy &&
        (class == CLASS_SIGNED || class == CLASS_UNSIGNED) &&
        dtype_width(found.dtype) == dtype_width(to))
        return REFUSE(err,
                      "%s over %s could mean bits or values; write bits to params/, or save the "
                      "values as float32",
                      dtype_name(found.dtype), dtype_name(to));
    TRY(cast_init(&cast, tensor.bytes, found.dtype, to, ROUND_ONCE, err));
    if (found.dtype == to || !shape_eq(tensor.shape, layout_shape(im->layout)))
        im->old = NULL;
    *im->layout = layout_of(to, tensor.shape);
    return blob_scan(blob_whole(&cast.blob), import_chunk, im, err);
}

int npy_import(Blob *file, Blob *old, Layout *layout, Stage *out, Err *err)
{
    Import im = {.file = file, .old = old, .layout = layout, .out = out};
    int rc = arena_guard(import, &im, err);
    arena_free(&im.arena);
    return rc == -EBADMSG || rc == -ERANGE || rc == -EFBIG ? -EINVAL : rc;
}
