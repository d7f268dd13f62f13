#include "core/format/onnx/wire.h"

#include "core/base/limit.h"
#include "core/base/ranges.h"
#include "core/blob/reader.h"

#include <inttypes.h>

enum { VARINT, FIXED64, DELIMITED, GROUP, GROUP_END, FIXED32 };
enum { MODEL_GRAPH = 7, LENGTH_ROOM = 5 };
/* protobuf-c reads no groups, so in the outline each lies whole within a field of this number. */
enum { WRAPPER = (1 << 29) - 1 };
/* protobuf takes no larger message. */
static const uint64_t LARGEST_FILE = (1ULL << 31) - 64;

typedef const ProtobufCMessageDescriptor Type;

typedef struct {
    uint64_t number, kind;
    uint64_t start, body, end; /* the body follows the tag, and the length if there is one */
} Wire;

size_t varint_put(uint8_t *to, uint64_t value)
{
    size_t n = 0;
    for (; value >= 0x80; value >>= 7)
        to[n++] = (uint8_t)(value | 0x80);
    to[n] = (uint8_t)value;
    return n + 1;
}

static void add_varint(Buf *out, uint64_t value)
{
    uint8_t bytes[LONGEST_VARINT];
    buf_add(out, bytes, varint_put(bytes, value));
}

static int read_varint(Reader *r, uint64_t *value, Err *err)
{
    uint8_t byte = 0x80;
    *value = 0;
    for (unsigned shift = 0; byte & 0x80; shift += 7) {
        if (shift == 7 * LONGEST_VARINT)
            return DAMAGED(err, "the number before byte %" PRIu64 " is too long", r->pos);
        TRY(reader_bytes(r, &byte, 1, "a number", err));
        *value |= (uint64_t)(byte & 0x7f) << shift;
    }
    return 0;
}

/* Leaves the reader at the field's body, which may reach past the end of the file. A group counts
 * as its first tag alone. */
static int read_head(Reader *r, Wire *field, Err *err)
{
    uint64_t tag, size = 0;
    field->start = r->pos;
    TRY(read_varint(r, &tag, err));
    *field = (Wire){tag >> 3, tag & 7, field->start, r->pos, 0};
    if (!field->number || tag > UINT32_MAX || field->kind > FIXED32)
        return DAMAGED(err, "what starts at byte %" PRIu64 " is not a field of protobuf",
                       field->start);
    if (field->kind == VARINT || field->kind == DELIMITED)
        TRY(read_varint(r, &size, err));
    field->body = field->kind == DELIMITED ? r->pos : field->body;
    size = field->kind == FIXED64     ? 8
           : field->kind == FIXED32   ? 4
           : field->kind == DELIMITED ? MIN(size, LARGEST_TENSOR)
                                      : 0;
    field->end = r->pos + size;
    r->pos = field->body;
    return 0;
}

static int read_field(Reader *r, Wire *field, Err *err)
{
    TRY(read_head(r, field, err));
    Wire inner = *field;
    for (size_t open = field->kind == GROUP; open; field->end = inner.end) {
        r->pos = inner.end;
        TRY(read_head(r, &inner, err));
        open += (size_t)(inner.kind == GROUP) - (inner.kind == GROUP_END);
    }
    r->pos = field->body;
    return 0;
}

static int check_within(Reader *r, const Wire *field, uint64_t end, Err *err)
{
    if (field->end > r->blob->size)
        return reader_skip(r, field->end - r->pos, "a field", err);
    return field->end <= end
               ? 0
               : DAMAGED(err, "the field at byte %" PRIu64 " leaves its message", field->start);
}

/* The type of the message in a field, or NULL if it holds anything else. */
static Type *inner_type(Type *type, const Wire *field)
{
    const ProtobufCFieldDescriptor *known =
        field->kind == DELIMITED
            ? protobuf_c_message_descriptor_get_field(type, (unsigned)field->number)
            : NULL;
    return known && known->type == PROTOBUF_C_TYPE_MESSAGE ? known->descriptor : NULL;
}

static bool is_data(Type *type, uint64_t number)
{
    return type == &ox__tensor__descriptor && number >= FLOAT_DATA && number <= UINT64_DATA &&
           number != INT64_DATA + 1;
}

typedef struct {
    Arena *arena;
    OnnxFile *file;
    Reader reader;
    Buf outline;
    Rope *singles;      /* the numbers that have a field each, end to end */
    uint64_t single_of; /* the field whose numbers the last run is made of, or 0 */
} Outliner;

static int check_size(const Outliner *o, uint64_t more, Err *err)
{
    if (o->outline.n + o->singles->blob.size + more <= LARGEST_PROGRAM &&
        o->file->runs.n < MOST_ITEMS)
        return 0;
    return FAIL(err, EFBIG, "without its tensors' data, it is larger than the limit of %d bytes",
                LARGEST_PROGRAM);
}

static int copy_field(Outliner *o, const Wire *field, Err *err)
{
    size_t size = field->end - field->start;
    TRY(check_size(o, size, err));
    if (field->kind == GROUP || field->number == WRAPPER) {
        add_varint(&o->outline, (uint64_t)WRAPPER << 3 | DELIMITED);
        add_varint(&o->outline, size);
    }
    buf_fill(&o->outline, 0, size);
    o->reader.pos = field->start;
    return reader_bytes(&o->reader, o->outline.at + o->outline.n - size, size, "a field", err);
}

static int refer_to_data(Outliner *o, const Wire *field, Err *err)
{
    Run run = {{o->reader.blob, field->start, field->end - field->start},
               {o->reader.blob, field->body, field->end - field->body}};
    Run *last = o->single_of == field->number ? &o->file->runs.at[o->file->runs.n - 1] : NULL;
    uint64_t own_kind = field->number == FLOAT_DATA                                 ? FIXED32
                        : field->number == DOUBLE_DATA                              ? FIXED64
                        : field->number == RAW_DATA || field->number == STRING_DATA ? DELIMITED
                                                                                    : VARINT;
    TRY(check_size(o, 0, err));
    if (field->kind != DELIMITED && field->kind != own_kind)
        return DAMAGED(err, "the data at byte %" PRIu64 " is not of its field's kind",
                       field->start);
    o->single_of = field->kind == DELIMITED ? 0 : field->number;
    if (o->single_of) {
        char number[LONGEST_VARINT];
        TRY(reader_bytes(&o->reader, number, run.payload.len, "a number", err));
        run.payload = (Span){&o->singles->blob, o->singles->blob.size, run.payload.len};
        rope_bytes(o->singles, number, run.payload.len);
    }
    if (o->single_of && last && last->stored.off + last->stored.len == field->start) {
        last->stored.len += run.stored.len;
        last->payload.len += run.payload.len;
        return 0;
    }
    add_varint(&o->outline, field->number << 3 | DELIMITED);
    buf_byte(&o->outline, sizeof(uint64_t));
    buf_le(&o->outline, o->file->runs.n, sizeof(uint64_t));
    PUSH(o->arena, &o->file->runs, run);
    return 0;
}

/* A message's length is known only afterwards, so it gets the longest form that protobuf takes. */
static size_t open_message(Outliner *o, uint64_t number)
{
    add_varint(&o->outline, number << 3 | DELIMITED);
    buf_fill(&o->outline, 0, LENGTH_ROOM);
    o->single_of = 0;
    return o->outline.n;
}

static void close_message(Outliner *o, size_t start)
{
    for (size_t i = 0, length = o->outline.n - start; i < LENGTH_ROOM; i++, length >>= 7)
        o->outline.at[start - LENGTH_ROOM + i] =
            (char)((length & 0x7f) | (i + 1 < LENGTH_ROOM) << 7);
}

/* A message takes three levels for each graph that it is in. */
static int outline_fields(Outliner *o, Type *type, uint64_t end, int depth, Err *err)
{
    if (depth > 3 * MOST_NESTING)
        return FAIL(err, EFBIG, "its graphs lie within each other deeper than the limit of %d",
                    MOST_NESTING);
    for (Wire field; o->reader.pos < end; o->reader.pos = field.end) {
        TRY(read_field(&o->reader, &field, err));
        TRY(check_within(&o->reader, &field, end, err));
        Type *inner = inner_type(type, &field);
        size_t start = inner ? open_message(o, field.number) : 0;
        TRY(inner                         ? outline_fields(o, inner, field.end, depth + 1, err)
            : is_data(type, field.number) ? refer_to_data(o, &field, err)
                                          : copy_field(o, &field, err));
        if (inner)
            close_message(o, start);
    }
    return check_size(o, 0, err);
}

/* A model may have several graph fields, which mean one graph, and protobuf-c would lose the
 * unknown fields of all but the last. So they are joined here, after the model's other fields. */
static int outline_model(Outliner *o, bool salvage, Err *err)
{
    Reader *r = &o->reader;
    VEC(Wire) graphs = {0};
    for (Wire field; r->pos < r->blob->size; r->pos = field.end) {
        TRY(read_field(r, &field, err));
        bool is_graph = field.number == MODEL_GRAPH && field.kind == DELIMITED;
        o->file->cut_short = salvage && is_graph && field.end > r->blob->size;
        TRY(o->file->cut_short ? 0 : check_within(r, &field, r->blob->size, err));
        r->pos = field.start;
        if (is_graph && graphs.n < MOST_ITEMS)
            PUSH(o->arena, &graphs, field);
        else
            TRY(outline_fields(o, &ox__model__descriptor, field.end, 0, err));
    }
    size_t start = open_message(o, MODEL_GRAPH);
    EACH (const Wire, graph, graphs) {
        r->pos = graph->body;
        r->ran_out = false;
        int rc = outline_fields(o, &ox__graph__descriptor, graph->end, 1, err);
        TRY(o->file->cut_short && r->ran_out ? 0 : rc);
    }
    close_message(o, start);
    return graphs.n ? 0
                    : DAMAGED(err, "it ends at byte %" PRIu64 ", and has no graph", r->blob->size);
}

int onnx_read(Arena *arena, Blob *blob, bool salvage, OnnxFile *out, Err *err)
{
    Outliner o = {.arena = arena, .file = out, .outline.arena = arena, .singles = rope_new(arena)};
    *out = (OnnxFile){0};
    reader_start(&o.reader, blob, 0);
    TRY(outline_model(&o, salvage, err));
    out->outline = buf_view(&o.outline);
    out->model = proto_unpack(arena, &ox__model__descriptor, out->outline);
    return out->model ? 0 : DAMAGED(err, "its fields are not those of an ONNX model");
}

typedef struct {
    const OnnxFile *file;
    Str packed;    /* the outline */
    Reader reader; /* of `packed` */
} Filler;

/* Sets the size of a message's fields with their data, and appends them unless `out` is NULL. */
static int fill_fields(Filler *f, Type *type, Range fields, Rope *out, uint64_t *size, Err *err)
{
    *size = 0;
    for (Wire field = {.end = fields.start}; (f->reader.pos = field.end) < fields.end;) {
        uint8_t head[2 * LONGEST_VARINT];
        uint64_t index, inner_size = 0;
        TRY(read_field(&f->reader, &field, err));
        Type *inner = inner_type(type, &field);
        Span span = {f->reader.blob, field.start, field.end - field.start};
        Range body = {field.body, field.end};
        if (is_data(type, field.number)) {
            TRY(reader_le(&f->reader, sizeof index, &index, "a reference", err));
            span = f->file->runs.at[index].stored;
        } else if (field.number == WRAPPER) {
            span = (Span){span.blob, field.body, field.end - field.body};
        } else if (inner) {
            TRY(fill_fields(f, inner, body, NULL, &inner_size, err));
            span.len = varint_put(head, field.number << 3 | DELIMITED);
            span.len += varint_put(head + span.len, inner_size);
        }
        *size += span.len + inner_size;
        if (out && inner) {
            rope_bytes(out, head, span.len);
            TRY(fill_fields(f, inner, body, out, &inner_size, err));
        } else if (out && span.blob == f->reader.blob) {
            rope_bytes(out, f->packed.at + span.off, span.len);
        } else if (out) {
            rope_add(out, span);
        }
    }
    return 0;
}

int onnx_write(Arena *arena, const OnnxFile *file, Blob **out, Err *err)
{
    Filler *f = NEW(arena, Filler);
    Rope *rope = rope_new(arena);
    uint64_t size;
    f->file = file;
    f->packed = proto_pack(arena, file->model);
    reader_start(&f->reader, blob_memory(arena, f->packed), 0);
    TRY(fill_fields(f, &ox__model__descriptor, (Range){0, f->reader.blob->size}, rope, &size, err));
    *out = &rope->blob;
    return size <= LARGEST_FILE
               ? 0
               : REFUSE(err,
                        "an ONNX file cannot be larger than 2 GiB, and this one would have %" PRIu64
                        " bytes",
                        size);
}

static size_t *count_of(const Ox__Tensor *tensor, DataField field,
                        ProtobufCBinaryData ***references)
{
    const ProtobufCFieldDescriptor *known =
        protobuf_c_message_descriptor_get_field(&ox__tensor__descriptor, field);
    *references = (ProtobufCBinaryData **)((char *)tensor + known->offset);
    return (size_t *)((char *)tensor + known->quantifier_offset);
}

size_t onnx_run_count(const Ox__Tensor *tensor, DataField field)
{
    return *count_of(tensor, field, &(ProtobufCBinaryData **){0});
}

Span onnx_payload(const OnnxFile *file, const Ox__Tensor *tensor, DataField field, size_t index)
{
    ProtobufCBinaryData **references;
    count_of(tensor, field, &references);
    return file->runs.at[load_le((*references)[index].data, sizeof(uint64_t))].payload;
}

void onnx_set_payload(Arena *arena, OnnxFile *file, Ox__Tensor *tensor, DataField field,
                      Blob *payload)
{
    ProtobufCBinaryData **references;
    for (DataField each = FLOAT_DATA; each <= UINT64_DATA; each++)
        if (is_data(&ox__tensor__descriptor, each))
            *count_of(tensor, each, &references) = 0;
    if (!payload)
        return;
    Buf head = {.arena = arena}, reference = {.arena = arena};
    Rope *stored = rope_new(arena);
    add_varint(&head, field << 3 | DELIMITED);
    add_varint(&head, payload->size);
    rope_bytes(stored, head.at, head.n);
    rope_add(stored, blob_whole(payload));
    buf_le(&reference, file->runs.n, sizeof(uint64_t));
    PUSH(arena, &file->runs, (Run){blob_whole(&stored->blob), blob_whole(payload)});
    *count_of(tensor, field, &references) = 1;
    *references = NEW(arena, ProtobufCBinaryData);
    **references = proto_bytes(buf_view(&reference));
}
