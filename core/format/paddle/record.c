#include "core/format/paddle/record.h"

#include "core/base/text.h"
#include "core/format/paddle/proto.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LARGEST_DESCRIPTION = 1024, MOST_LOD_LEVELS = 64 };

static int read_version(Reader *r, Err *err)
{
    uint64_t version;
    TRY(reader_le(r, 4, &version, "a record's version", err));
    return version ? DAMAGED(err,
                             "byte %" PRIu64 " has %" PRIu64
                             " where a record's version, 0, was expected",
                             r->pos - 4, version)
                   : 0;
}

static int read_header(Arena *arena, Reader *r, Record *out, uint64_t *size, Err *err)
{
    char bytes[LARGEST_DESCRIPTION];
    uint64_t len;
    out->body = r->pos;
    TRY(read_version(r, err));
    TRY(reader_le(r, 4, &len, "the length of a tensor's description", err));
    if (len <= sizeof bytes)
        TRY(reader_bytes(r, bytes, len, "a tensor's description", err));
    const Pd__Tensor *tensor = len <= sizeof bytes
                                   ? proto_unpack(arena, &pd__tensor__descriptor, (Str){bytes, len})
                                   : NULL;
    if (!tensor || !tensor->has_dtype)
        return DAMAGED(err, "the tensor at byte %" PRIu64 " has no valid description", out->body);
    out->dtype = paddle_type_coded(tensor->dtype)->dtype;
    out->shape = (Shape){tensor->dims, tensor->n_dims};
    out->data = r->pos;
    if (!out->dtype)
        return DAMAGED(err, "the tensor at byte %" PRIu64 " has the unknown element type %d",
                       out->body, tensor->dtype);
    return shape_bytes(out->shape, out->dtype, size, err);
}

static int read_lod(Arena *arena, Reader *r, Record *out, Err *err)
{
    Buf text = {.arena = arena};
    uint64_t levels, len, offset;
    TRY(reader_le(r, 8, &levels, "a count of LoD levels", err));
    if (levels > MOST_LOD_LEVELS)
        return DAMAGED(err, "the record at byte %" PRIu64 " claims %" PRIu64 " LoD levels",
                       out->start, levels);
    for (uint64_t level = 0; level < levels; level++) {
        TRY(reader_le(r, 8, &len, "the length of a LoD level", err));
        if (len % 8 || len > LARGEST_VALUE)
            return DAMAGED(err,
                           "the record at byte %" PRIu64 " has a LoD level of %" PRIu64 " bytes",
                           out->start, len);
        buf_puts(&text, level ? ", [" : "[[");
        for (uint64_t i = 0; i < len / 8; i++) {
            TRY(reader_le(r, 8, &offset, "a LoD offset", err));
            buf_printf(&text, "%s%" PRIu64, i ? ", " : "", offset);
        }
        buf_puts(&text, level + 1 < levels ? "]" : "]]");
    }
    out->text = (Str){text.at, text.n};
    return 0;
}

static int read_rows(Reader *r, Record *out, Err *err)
{
    TRY(reader_le(r, 8, &out->rows, "a count of rows", err));
    TRY(reader_skip(r, 8 * MIN(out->rows, LARGEST_TENSOR), "the row ids", err));
    return reader_bytes(r, &out->height, 8, "a height", err);
}

static int read_prefix(Arena *arena, Reader *r, RecordKind kind, Record *out, uint64_t *size,
                       Err *err)
{
    *out = (Record){.kind = kind, .source = (Source *)r->blob, .start = r->pos};
    TRY(read_version(r, err));
    TRY(kind == RECORD_ROWS ? read_rows(r, out, err) : read_lod(arena, r, out, err));
    return read_header(arena, r, out, size, err);
}

static int by_id(const void *a, const void *b)
{
    const Word *x = a, *y = b;
    return x->id != y->id ? (x->id > y->id) - (x->id < y->id) : str_cmp(x->token, y->token);
}

Str vocab_text(Arena *arena, Word *words, size_t n)
{
    Buf text = {.arena = arena};
    if (n)
        qsort(words, n, sizeof *words, by_id);
    for (size_t i = 0; i < n; i++) {
        buf_printf(&text, "%s%" PRId64 "\t", i ? "\n" : "", words[i].id);
        text_escape(&text, words[i].token);
    }
    return buf_view(&text);
}

static int read_vocab(Arena *arena, Reader *r, Record *out, Err *err)
{
    enum { SMALLEST_WORD = 12 };
    VEC(Word) words = {0};
    uint64_t count, len, id;
    *out = (Record){.kind = RECORD_VOCAB, .source = (Source *)r->blob, .start = r->pos};
    TRY(reader_le(r, 8, &count, "a vocabulary's size", err));
    if (count > reader_left(r) / SMALLEST_WORD || count > MOST_ITEMS)
        return DAMAGED(err, "the vocabulary at byte %" PRIu64 " claims %" PRIu64 " words",
                       out->start, count);
    for (uint64_t i = 0; i < count; i++) {
        Str token;
        TRY(reader_le(r, 8, &len, "a word's length", err));
        if (len > LARGEST_VALUE)
            return DAMAGED(err,
                           "the vocabulary at byte %" PRIu64 " has a word of %" PRIu64 " bytes",
                           out->start, len);
        TRY(reader_str(r, arena, len, &token, "a word", err));
        TRY(reader_le(r, 4, &id, "a word's id", err));
        PUSH(arena, &words, (Word){token, load_le_signed(&id, 4)});
    }
    out->text = vocab_text(arena, words.at, words.n);
    out->end = r->pos;
    return 0;
}

/* With no program to say, a dense tensor is likeliest. Other kinds must fit well to count. */
static int read_any(Arena *arena, Reader *r, Record *out, Err *err)
{
    uint64_t start = r->pos;
    Err ignored;
    int rc = record_read(arena, r, RECORD_DENSE, out, err);
    for (RecordKind kind = RECORD_ROWS; rc == -EBADMSG && kind < RECORD_ANY; kind++) {
        r->pos = start;
        if (record_read(arena, r, kind, out, &ignored) == 0 &&
            (kind == RECORD_ROWS ? start == 0 && !reader_left(r) : out->text.n > 0))
            return 0;
    }
    return rc;
}

int record_read(Arena *arena, Reader *r, RecordKind kind, Record *out, Err *err)
{
    uint64_t size;
    if (kind == RECORD_ANY)
        return read_any(arena, r, out, err);
    if (kind == RECORD_VOCAB)
        return read_vocab(arena, r, out, err);
    TRY(read_prefix(arena, r, kind, out, &size, err));
    out->end = out->data + size;
    return reader_skip(r, size, size > reader_left(r) ? layout_text(out->dtype, out->shape).at : "",
                       err);
}

bool record_recognizes(Arena *arena, Blob *blob, bool *more_follow)
{
    Reader r;
    Record record;
    Err ignored;
    uint64_t size;
    for (RecordKind kind = RECORD_DENSE; kind <= RECORD_ROWS; kind++) {
        reader_start(&r, blob, 0);
        if (read_prefix(arena, &r, kind, &record, &size, &ignored) == 0) {
            *more_follow = size < reader_left(&r);
            return true;
        }
    }
    return false;
}

bool record_is_cut(Arena *arena, Blob *blob)
{
    enum { LONGEST_HEADER = 512 };
    Reader r;
    Record record;
    uint64_t size;
    char first = 1;
    reader_start(&r, blob, 0);
    return blob->size < LONGEST_HEADER && blob_read(blob, &first, 1, 0, &(Err){0}) == 0 && !first &&
           read_prefix(arena, &r, RECORD_DENSE, &record, &size, &(Err){0}) < 0 && r.ran_out;
}

static int add_tensor(Model *model, Part *part, Item *folder, Str name, DType dtype, Shape shape,
                      Span bytes, Err *err)
{
    Item *item = model_add_item(model, part, folder, ITEM_TENSOR, name);
    TRY(model_add_plain(model, part, dtype, shape, blob_slice(&model->arena, bytes), &item->tensor,
                        err));
    item->tensor->flags |= folder == model->root ? 0 : TENSOR_RIGID;
    return 0;
}

enum { ROW_IDS_AT = 12 };

int record_add(Model *model, Part *part, Record *record, Str name, Item **out, Err *err)
{
    Span data = {&record->source->blob, record->data, record->end - record->data};
    if (record->kind == RECORD_VOCAB) {
        model_add_value(model, part, model->root, name, value_str(VALUE_TEXT, record->text));
    } else if (record->kind == RECORD_ROWS) {
        Item *folder = model_add_item(model, part, model->root, ITEM_FOLDER, name);
        Span ids = {data.blob, record->start + ROW_IDS_AT, 8 * record->rows};
        folder->flags = ITEM_PARTS;
        TRY(add_tensor(model, part, folder, str("rows"), DT_INT64,
                       (Shape){(int64_t[]){(int64_t)record->rows}, 1}, ids, err));
        TRY(add_tensor(model, part, folder, str("value"), record->dtype, record->shape, data, err));
        model_add_value(model, part, folder, str("height"), value_int(VALUE_INT64, record->height));
    } else {
        TRY(add_tensor(model, part, model->root, name, record->dtype, record->shape, data, err));
        model->root->last->tensor->own = record;
        if (record->text.n)
            model_note(model, model->root->last, "lod", record->text);
    }
    *out = model->root->last;
    (*out)->own = record;
    return 0;
}

static void copy_range(Rope *out, const Record *record, uint64_t start, uint64_t end)
{
    rope_add(out, (Span){&record->source->blob, start, end - start});
}

static void write_dense(const Draft *draft, const Tensor *tensor, Rope *out)
{
    const Tensor *base = draft ? tensor_base(tensor) : NULL;
    const Record *record = base ? base->own : NULL;
    if (record)
        copy_range(out, record, record->start, base == tensor ? record->data : record->body);
    else
        rope_bytes(out, (char[12]){0}, 12);
    if (!record || base != tensor) {
        Pd__Tensor description = PD__TENSOR__INIT;
        proto_set_layout(out->arena, &description, tensor->dtype, tensor->shape);
        Str bytes = proto_pack(out->arena, &description);
        rope_le(out, 0, 4);
        rope_le(out, bytes.n, 4);
        rope_bytes(out, bytes.at, bytes.n);
    }
    rope_add(out, blob_whole(draft ? draft_bytes(draft, tensor) : tensor->bytes));
}

void record_write(const Draft *draft, const Item *item, Rope *out)
{
    const Record *record = item->own;
    if (item->kind == ITEM_TENSOR) {
        write_dense(draft, item->tensor, out);
    } else if (item->kind == ITEM_VALUE) {
        copy_range(out, record, record->start, record->end);
    } else {
        copy_range(out, record, record->start, record->start + ROW_IDS_AT);
        rope_add(out, blob_whole(draft_bytes(draft, item->first->tensor)));
        copy_range(out, record, record->start + ROW_IDS_AT + 8 * record->rows, record->data);
        rope_add(out, blob_whole(draft_bytes(draft, item->first->next->tensor)));
    }
}
