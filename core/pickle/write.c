/* From a graph back to a pickle. It has no frames, which every protocol allows, and uses the
 * opcodes that Python would, since restricted unpicklers know no others. */
#include "core/blob/latin1.h"
#include "core/pickle/opcodes.h"
#include "core/pickle/pickle.h"

enum { BATCH = 1000, WORTH_A_PIECE = 256 };

/* What is still to be written, kept on a stack in place of recursion. */
typedef struct {
    enum { VISIT, EMIT, CLOSE, FILL, REMEMBER } what;
    uint32_t number; /* the opcode to emit, or the item to fill from */
    Pk *node;
} Task;

typedef struct {
    const Pickle *pickle;
    Rope *out;
    VEC(Task) tasks;
    size_t known;   /* nodes made by the hook come after these, and are not shared */
    uint8_t *uses;  /* by id: 0, 1, or 2 for more */
    uint32_t *memo; /* by id: the memo index plus one */
    uint32_t memo_n;
} Writer;

static void later(Writer *w, int what, size_t number, Pk *node)
{
    PUSH(w->out->arena, &w->tasks, (Task){what, (uint32_t)number, node});
}

static void count_uses(Writer *w)
{
    for (later(w, VISIT, 0, w->pickle->root); w->tasks.n;) {
        Pk *node = w->tasks.at[--w->tasks.n].node;
        if (!node || w->uses[node->id] == 2 || w->uses[node->id]++)
            continue;
        Pk *parts[] = {node->callee, node->args, node->contents, node->state};
        PkVec children = node->kind == PK_CALL ? (PkVec){parts, COUNT(parts), 0} : node->items;
        for (size_t i = 0; node->kind >= PK_TUPLE && i < children.n; i++)
            later(w, VISIT, 0, children.at[i]);
    }
}

static void emit(Writer *w, int opcode, uint64_t operand, size_t width)
{
    rope_le(w->out, (uint64_t)opcode, 1);
    rope_le(w->out, operand, width);
}

static bool recall(Writer *w, const Pk *node)
{
    uint32_t index = node->id < w->known ? w->memo[node->id] : 0;
    if (index)
        emit(w, index <= 256 ? OP_BINGET : OP_LONG_BINGET, index - 1, index <= 256 ? 1 : 4);
    return index;
}

static void remember(Writer *w, const Pk *node)
{
    if (node->id >= w->known || w->uses[node->id] < 2)
        return;
    uint32_t index = w->memo_n++;
    w->memo[node->id] = index + 1;
    emit(w, index < 256 ? OP_BINPUT : OP_LONG_BINPUT, index, index < 256 ? 1 : 4);
}

static void write_int(Writer *w, int64_t value)
{
    if (value >= 0 && value <= UINT16_MAX) {
        emit(w, value <= UINT8_MAX ? OP_BININT1 : OP_BININT2, (uint64_t)value,
             value <= UINT8_MAX ? 1 : 2);
    } else if (value >= INT32_MIN && value <= INT32_MAX) {
        emit(w, OP_BININT, (uint64_t)value, 4);
    } else {
        emit(w, OP_LONG1, 8, 1);
        rope_le(w->out, (uint64_t)value, 8);
    }
}

static int write_data(Writer *w, PkKind kind, Span data, const char *text, Err *err)
{
    /* By the width of the length: 1, 4 and 8 bytes. */
    static const uint8_t opcodes[][3] = {
        [PK_BIGINT] = {OP_LONG1, OP_LONG4},
        [PK_STR] = {OP_SHORT_BINUNICODE, OP_BINUNICODE, OP_BINUNICODE8},
        [PK_STR8] = {OP_SHORT_BINSTRING, OP_BINSTRING},
        [PK_BYTES] = {OP_SHORT_BINBYTES, OP_BINBYTES, OP_BINBYTES8},
        [PK_BYTEARRAY] = {0, 0, OP_BYTEARRAY8},
    };
    int protocol = w->pickle->protocol;
    size_t form = kind == PK_BYTEARRAY || data.len > (kind == PK_STR8 ? INT32_MAX : UINT32_MAX)
                      ? 2
                      : data.len > UINT8_MAX || (kind == PK_STR && protocol < 4);
    if (!opcodes[kind][form] || (form == 2 && protocol < 4))
        return REFUSE(err, "pickle protocol %d cannot hold an array of 4 GiB or more", protocol);
    emit(w, opcodes[kind][form], data.len, form ? 4 * form : 1);
    if (text && data.len <= WORTH_A_PIECE)
        rope_bytes(w->out, text, data.len);
    else
        rope_add(w->out, data);
    return 0;
}

static int write_global(Writer *w, const Pk *node, Err *err)
{
    Str names[] = {node->module, node->name};
    if (w->pickle->protocol < 4)
        emit(w, OP_GLOBAL, 0, 0);
    for (size_t i = 0; i < COUNT(names); i++) {
        if (w->pickle->protocol >= 4) {
            TRY(write_data(w, PK_STR, blob_whole(blob_memory(w->out->arena, names[i])), names[i].at,
                           err));
            continue;
        }
        rope_bytes(w->out, names[i].at, names[i].n);
        rope_le(w->out, '\n', 1);
    }
    if (w->pickle->protocol >= 4)
        emit(w, OP_STACK_GLOBAL, 0, 0);
    return 0;
}

/* Protocol 2 has no bytes: it spells them as text, and calls a codec. */
static int write_bytes_as_text(Writer *w, Span bytes, Err *err)
{
    static const char call[] = "c_codecs\nencode\n", codec[] = "X\x06\0\0\0latin1\x86R";
    Blob *text;
    TRY(latin1_encoder(w->out->arena, blob_slice(w->out->arena, bytes), &text, err));
    rope_bytes(w->out, call, sizeof call - 1);
    TRY(write_data(w, PK_STR, blob_whole(text), NULL, err));
    rope_bytes(w->out, codec, sizeof codec - 1);
    return 0;
}

static void visit_all(Writer *w, Pk *const *items, size_t n)
{
    while (n--)
        later(w, VISIT, 0, items[n]);
}

/* A node that is made from its parts: those first, and then close() makes it. */
static void open_node(Writer *w, Pk *node)
{
    later(w, CLOSE, 0, node);
    if (node->kind != PK_CALL) {
        visit_all(w, node->items.at, node->items.n);
    } else {
        bool spread = node->opcode == OP_OBJ || node->opcode == OP_NEWOBJ_EX;
        visit_all(w, spread ? node->args->items.at : &node->args, spread ? node->args->items.n : 1);
        later(w, VISIT, 0, node->callee);
    }
    if (node->kind == PK_CALL ? node->opcode == OP_OBJ
                              : node->kind == PK_FROZENSET || node->items.n > 3)
        emit(w, OP_MARK, 0, 0);
}

static void close_node(Writer *w, Pk *node)
{
    static const uint8_t tuples[] = {OP_EMPTY_TUPLE, OP_TUPLE1, OP_TUPLE2, OP_TUPLE3, OP_TUPLE};
    int opcode = node->kind == PK_CALL        ? node->opcode
                 : node->kind == PK_PERSID    ? OP_BINPERSID
                 : node->kind == PK_FROZENSET ? OP_FROZENSET
                                              : tuples[MIN(node->items.n, (size_t)4)];
    emit(w, opcode, 0, 0);
    /* A cycle through one of its parts has made it already, and that one is the one to use. */
    if (node->id < w->known && w->memo[node->id]) {
        emit(w, OP_POP, 0, 0);
        recall(w, node);
        return;
    }
    if (node->late)
        later(w, REMEMBER, 0, node);
    else
        remember(w, node);
    if (node->kind == PK_CALL && node->state) {
        later(w, EMIT, OP_BUILD, NULL);
        later(w, VISIT, 0, node->state);
    }
    if (node->kind == PK_CALL && node->contents)
        later(w, FILL, 0, node->contents);
}

static void fill(Writer *w, Pk *node, size_t from)
{
    size_t n = MIN(node->items.n - from, (size_t)2 * BATCH);
    if (n == 0)
        return;
    emit(w, OP_MARK, 0, 0);
    later(w, FILL, from + n, node);
    later(w, EMIT,
          node->kind == PK_DICT   ? OP_SETITEMS
          : node->kind == PK_LIST ? OP_APPENDS
                                  : OP_ADDITEMS,
          NULL);
    visit_all(w, node->items.at + from, n);
}

static int visit(Writer *w, Pk *node, Err *err)
{
    switch (node->kind) {
    case PK_NONE:
        emit(w, OP_NONE, 0, 0);
        return 0;
    case PK_BOOL:
        emit(w, node->integer ? OP_NEWTRUE : OP_NEWFALSE, 0, 0);
        return 0;
    case PK_INT:
        write_int(w, node->integer);
        return 0;
    case PK_FLOAT:
        emit(w, OP_BINFLOAT, __builtin_bswap64(load_le(&node->real, 8)), 8);
        return 0;
    case PK_GLOBAL:
        TRY(write_global(w, node, err));
        break;
    case PK_LIST:
    case PK_DICT:
    case PK_SET:
        emit(w,
             node->kind == PK_LIST   ? OP_EMPTY_LIST
             : node->kind == PK_DICT ? OP_EMPTY_DICT
                                     : OP_EMPTY_SET,
             0, 0);
        later(w, FILL, 0, node);
        break;
    case PK_TUPLE:
    case PK_FROZENSET:
    case PK_PERSID:
    case PK_CALL:
        open_node(w, node);
        return 0;
    default:
        if (node->kind == PK_BYTES && w->pickle->protocol < 3)
            TRY(write_bytes_as_text(w, node->data, err));
        else
            TRY(write_data(w, node->kind, node->data, node->text, err));
    }
    remember(w, node);
    return 0;
}

int pickle_write(const Pickle *pickle, PersidHook hook, void *context, Rope *out, Err *err)
{
    Writer w = {.pickle = pickle, .out = out, .known = pickle->nodes.n};
    w.uses = NEW_ARRAY(out->arena, uint8_t, w.known);
    w.memo = NEW_ARRAY(out->arena, uint32_t, w.known);
    count_uses(&w);
    emit(&w, OP_PROTO, (uint64_t)pickle->protocol, 1);
    for (later(&w, VISIT, 0, pickle->root); w.tasks.n;) {
        Task task = w.tasks.at[--w.tasks.n];
        if (task.what == EMIT) {
            emit(&w, (int)task.number, 0, 0);
        } else if (task.what == CLOSE) {
            close_node(&w, task.node);
        } else if (task.what == REMEMBER) {
            remember(&w, task.node);
        } else if (task.what == FILL) {
            fill(&w, task.node, task.number);
        } else if (!recall(&w, task.node)) {
            if (task.node->kind == PK_PERSID && hook)
                TRY(hook(context, task.node, err));
            TRY(visit(&w, task.node, err));
        }
    }
    emit(&w, OP_STOP, 0, 0);
    return 0;
}
