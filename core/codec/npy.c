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

void npy_file_init(NpyFile *file, Blob *bytes, const Layout *stored)
{
    static const BlobOps ops = {.read = header_read, .under = data_under};
    Layout values = *stored, *layout = &values;
    bytes = unpack(&file->unpacked, bytes, layout);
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

bool npy_recognizes(Str head)
{
    return str_starts(head, MAGIC);
}

int npy_holds(const Tensor *old, DType dtype, Shape shape, Err *err)
{
    return dtypes[dtype].numpy ? 0 : REFUSE(err, "NumPy has no %s", dtype_name(dtype));
}

/* Python 2 writes a long integer with an L after it. */
static int read_shape(Arena *arena, Str text, Layout *layout, Err *err)
{
    Buf plain = {.arena = arena};
    const char *end = memchr(text.at, ')', text.n);
    for (const char *c = text.at; end && c <= end; c++)
        buf_add(&plain, c, *c != 'L');
    if (!end || shape_parse(buf_view(&plain), layout, err) < 0)
        return DAMAGED(err, "its header has no shape of at most %d dimensions", MOST_DIMENSIONS);
    return 0;
}

int npy_read_header(Arena *arena, Blob *file, Tensor *out, Err *err)
{
    char preamble[PREAMBLE + 2] = "";
    Layout layout;
    Str header;
    TRY(blob_read(file, preamble, MIN(sizeof preamble, file->size), 0, err));
    if (!npy_recognizes((Str){preamble, sizeof preamble}))
        return REFUSE(err, "it is not a .npy file%s",
                      memcmp(preamble, "PK", 2) == 0 ? ", but a ZIP such as .npz"
                                                     : "; raw bytes go in params/");
    size_t width = preamble[MAGIC_SIZE] == 1 ? 2 : 4;
    Span span = {file, 8 + width, load_le(preamble + 8, width)};
    if (span.len > LONGEST_HEADER)
        return REFUSE(err, "its header is longer than %d bytes", LONGEST_HEADER);
    TRY(blob_load(arena, span, &header, err));
    Str rest = value_of(header, "descr"), descr = text_token(&rest, "'\"");
    DType dtype = dtype_from_numpy(str_from(descr, descr.n && strchr("<>|=", descr.at[0])));
    if (str_is(descr, "|O"))
        return REFUSE(err, "it holds pickled Python objects; load it with allow_pickle, and save "
                           "its arrays with numpy.savez");
    if (!dtype)
        return REFUSE(err, "its elements, '%.*s', are not numbers of a type that a tensor can have",
                      (int)MIN(descr.n, 20U), descr.at);
    TRY(read_shape(arena, value_of(header, "shape"), &layout, err));
    *out = (Tensor){.dtype = dtype,
                    .shape = shape_copy(arena, layout_shape(&layout)),
                    .offset = span.off + span.len,
                    .flags = str_starts(descr, ">") ? TENSOR_SWAPPED : 0};
    TRY(shape_bytes(out->shape, dtype, &out->extent, err));
    if (str_starts(value_of(header, "fortran_order"), "True"))
        out->strides = strides_fortran(arena, out->shape);
    return 0;
}

static int read_header(Import *im, Tensor *tensor, Err *err)
{
    TRY(npy_read_header(&im->arena, im->file, tensor, err));
    if (im->file->size != tensor->offset + tensor->extent)
        return REFUSE(err, "it has %" PRIu64 " bytes, and its header of %s wants %" PRIu64,
                      im->file->size, layout_text(tensor->dtype, tensor->shape).at,
                      tensor->offset + tensor->extent);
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

/* gguf-py hands out a tensor's blocks as uint8, and onnx its packed bytes. */
static int import_packed(Import *im, const Tensor *tensor, Err *err)
{
    DType to = im->layout->dtype;
    bool same_shape = shape_eq(tensor->shape, layout_shape(im->layout));
    Cast cast;
    uint64_t size;
    bool as_many_as_bytes = im->old && shape_count(tensor->shape) == im->old->size;
    if (tensor->dtype == DT_UINT8 && !same_shape && (as_many_as_bytes || dtype_has_blocks(to)))
        return REFUSE(err,
                      "uint8 of another shape over %s could mean packed bytes or values; write "
                      "bytes to params/, or save the values as float32",
                      dtype_name(to));
    TRY(shape_bytes(tensor->shape, to, &size, err));
    TRY(cast_init(&cast, tensor->bytes, tensor->dtype, dtype_unpacked(to), ROUND_ONCE, err));
    *im->layout = layout_of(to, tensor->shape);
    return pack(to, &cast.blob, same_shape || dtype_has_blocks(to) ? im->old : NULL, im->out, err);
}

static int import(void *context, Err *err)
{
    Import *im = context;
    Tensor tensor;
    Cast cast;
    TRY(read_header(im, &tensor, err));
    DType to = im->layout->dtype ? im->layout->dtype : tensor.dtype;
    DTypeClass class = dtypes[tensor.dtype].class;
    if (packings[to].values)
        return import_packed(im, &tensor, err);
    if (dtypes[to].class == CLASS_PACKED && tensor.dtype == DT_UINT8)
        return stage_copy(im->out, blob_whole(tensor.bytes), 0, err);
    if (dtypes[to].class == CLASS_FLOAT && !dtypes[to].numpy &&
        (class == CLASS_SIGNED || class == CLASS_UNSIGNED) &&
        dtype_width(tensor.dtype) == dtype_width(to))
        return REFUSE(err,
                      "%s over %s could mean bits or values; write bits to params/, or save the "
                      "values as float32",
                      dtype_name(tensor.dtype), dtype_name(to));
    TRY(cast_init(&cast, tensor.bytes, tensor.dtype, to, ROUND_ONCE, err));
    if (tensor.dtype == to || !shape_eq(tensor.shape, layout_shape(im->layout)))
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
