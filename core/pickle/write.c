/* From a graph back to a pickle. The pickle has no frames, which every protocol allows, and uses
 * the opcodes that Python would, since restricted unpicklers know no others. */
#include "core/blob/latin1.h"
#include "core/pickle/opcodes.h"
#include "core/pickle/same.h"

#include <inttypes.h>

enum { BATCH = 1000, WORTH_A_PIECE = 256 };

/* What is still to be written, kept on a stack in place of recursion. */
typedef struct {
    enum { VISIT, EMIT, CLOSE, FILL, REMEMBER } what;
    uint32_t from, to; /* the items to fill in; `from` is also the opcode to emit */
    Pk *node;
} Task;

/* What the writer knows of one node. */
typedef struct {
    uint32_t memo;   /* its memo index plus one */
    uint32_t filled; /* how many of its items are written */
    uint32_t fills;  /* how many events are still to fill it */
    uint8_t uses;    /* 0, 1, or 2 for more */
    bool to_build;   /* an event is still to give it its state */
} Trace;

typedef struct {
    const Pickle *pickle;
    PersidHook hook;
    void *context;
    Rope *out;
    VEC(Task) tasks;
    size_t known; /* nodes made by the hook come after these, and are not shared */
    Trace *traces;
    uint32_t memo_n;
    const Pk *making; /* the node whose event is being written */
    PkVec calls;      /* in the order in which they are written */
} Writer;

static void later(Writer *w, int what, size_t from, size_t to, Pk *node)
{
    PUSH(w->out->arena, &w->tasks, (Task){what, (uint32_t)from, (uint32_t)to, node});
}

static void visit_all(Writer *w, Pk *const *items, size_t n)
{
    while (n--)
        later(w, VISIT, 0, 0, items[n]);
}

static void count_uses(Writer *w)
{
    visit_all(w, w->pickle->dropped.at, w->pickle->dropped.n);
    for (visit_all(w, &w->pickle->root, 1); w->tasks.n;) {
        Pk *node = w->tasks.at[--w->tasks.n].node, *space[4];
        if (!node || w->traces[node->id].uses == 2 || w->traces[node->id].uses++)
            continue;
        PkVec children = pk_children(node, space);
        visit_all(w, children.at, children.n);
    }
}

static void emit(Writer *w, int opcode, uint64_t operand, size_t width)
{
    rope_le(w->out, (uint64_t)opcode, 1);
    rope_le(w->out, operand, width);
}

static bool recall(Writer *w, const Pk *node)
{
    uint32_t index = node->id < w->known ? w->traces[node->id].memo : 0;
    if (index)
        emit(w, index <= 256 ? OP_BINGET : OP_LONG_BINGET, index - 1, index <= 256 ? 1 : 4);
    return index;
}

/* A cycle closes at a node that the pickle came back to, so such a node is remembered even if it
 * has only one use left. */
static void remember(Writer *w, const Pk *node)
{
    bool object = node->kind > PK_TUPLE || node->kind == PK_GLOBAL;
    if (node->id >= w->known ||
        (w->traces[node->id].uses < 2 && !(object && (node->shared || w->pickle->ordered))))
        return;
    uint32_t index = w->memo_n++;
    w->traces[node->id].memo = index + 1;
    emit(w, index < 256 ? OP_BINPUT : OP_LONG_BINPUT, index, index < 256 ? 1 : 4);
}

static void write_line(Writer *w, int opcode, Str text)
{
    emit(w, opcode, 0, 0);
    rope_bytes(w->out, text.at, text.n);
    rope_le(w->out, '\n', 1);
}

static void write_int(Writer *w, int64_t value)
{
    if (value >= 0 && value <= UINT16_MAX) {
        emit(w, value <= UINT8_MAX ? OP_BININT1 : OP_BININT2, (uint64_t)value,
             value <= UINT8_MAX ? 1 : 2);
    } else if (value >= INT32_MIN && value <= INT32_MAX) {
        emit(w, OP_BININT, (uint64_t)value, 4);
    } else if (w->pickle->protocol < 2) {
        write_line(w, OP_LONG, str(arena_printf(w->out->arena, "%" PRId64, value)));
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
        return REFUSE(err, "pickle protocol %d cannot hold an array of %d GiB or more", protocol,
                      kind == PK_STR8 ? 2 : 4);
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

/* Protocols before 3 have no bytes: they spell them as text, and call a codec. */
static int write_bytes_as_text(Writer *w, Pk *node, Err *err)
{
    static const char call[] = "c_codecs\nencode\n", codec[] = "X\x06\0\0\0latin1";
    bool marked = w->pickle->protocol < 2;
    Blob *text;
    TRY(latin1_encoder(w->out->arena, blob_slice(w->out->arena, node->data), &text, err));
    rope_bytes(w->out, call, sizeof call - 1);
    rope_le(w->out, OP_MARK, marked);
    TRY(write_data(w, PK_STR, blob_whole(text), NULL, err));
    rope_bytes(w->out, codec, sizeof codec - 1);
    emit(w, marked ? OP_TUPLE : OP_TUPLE2, OP_REDUCE, 1);
    PUSH(w->out->arena, &w->calls, node);
    return 0;
}

static bool needs_mark(const Writer *w, const Pk *node)
{
    return node->kind == PK_FROZENSET ||
           (node->kind == PK_TUPLE && node->items.n > (w->pickle->protocol < 2 ? 0U : 3U));
}

/* Begins a node that is made from its parts. The parts are written first, and then close_node()
 * makes the node. */
static void open_node(Writer *w, Pk *node)
{
    int opcode = node->kind == PK_CALL ? node->opcode : 0;
    later(w, CLOSE, 0, 0, node);
    if (opcode == OP_REDUCE || opcode == OP_NEWOBJ)
        visit_all(w, &node->args, 1);
    else
        visit_all(w, (opcode ? node->args : node)->items.at, (opcode ? node->args : node)->items.n);
    if (opcode == OP_SETITEMS || opcode == OP_APPENDS || opcode == OP_ADDITEMS)
        later(w, EMIT, OP_MARK, 0, NULL);
    if (opcode)
        visit_all(w, &node->callee, 1);
    if (opcode == OP_OBJ || needs_mark(w, node))
        emit(w, OP_MARK, 0, 0);
}

static Pk *container_of(Pk *node)
{
    return node->kind == PK_CALL                           ? node->contents
           : node->kind >= PK_LIST && node->kind <= PK_SET ? node
                                                           : NULL;
}

static void give_state(Writer *w, Pk *node)
{
    if (node->kind == PK_CALL && node->state) {
        later(w, EMIT, OP_BUILD, 0, NULL);
        visit_all(w, &node->state, 1);
    }
}

/* Gives a node that has just been made its items and its state. If its own event made it, later
 * events do that. If an edit has moved it ahead of its event, it must be whole at once. */
static void complete(Writer *w, Pk *node)
{
    Trace *trace = node->id < w->known ? &w->traces[node->id] : &(Trace){0};
    Pk *container = container_of(node);
    if (node != w->making) {
        trace->fills = 0;
        trace->to_build = false;
    }
    if (!trace->to_build)
        give_state(w, node);
    if (container && !trace->fills)
        later(w, FILL, 0, container->items.n, container);
}

static void close_node(Writer *w, Pk *node)
{
    static const uint8_t tuples[] = {OP_EMPTY_TUPLE, OP_TUPLE1, OP_TUPLE2, OP_TUPLE3};
    emit(w,
         node->kind == PK_CALL        ? node->opcode
         : node->kind == PK_PERSID    ? OP_BINPERSID
         : node->kind == PK_FROZENSET ? OP_FROZENSET
         : needs_mark(w, node)        ? OP_TUPLE
                                      : tuples[node->items.n],
         0, 0);
    if (node->kind == PK_CALL)
        PUSH(w->out->arena, &w->calls, node);
    /* A cycle through one of the node's parts has made the node already, so that object is used. */
    if (node->id < w->known && w->traces[node->id].memo) {
        emit(w, OP_POP, 0, 0);
        recall(w, node);
        return;
    }
    if (node->late && !w->pickle->ordered)
        later(w, REMEMBER, 0, 0, node);
    else
        remember(w, node);
    complete(w, node);
}

static void fill(Writer *w, Pk *node, size_t from, size_t to)
{
    size_t n = MIN(to - from, (size_t)2 * BATCH);
    if (n == 0)
        return;
    emit(w, OP_MARK, 0, 0);
    later(w, FILL, from + n, to, node);
    later(w, EMIT,
          node->kind == PK_DICT   ? OP_SETITEMS
          : node->kind == PK_LIST ? OP_APPENDS
                                  : OP_ADDITEMS,
          0, NULL);
    visit_all(w, node->items.at + from, n);
}

static int write_scalar(Writer *w, Pk *node, Err *err)
{
    if (node->kind == PK_NONE)
        emit(w, OP_NONE, 0, 0);
    else if (node->kind == PK_BOOL && w->pickle->protocol < 2)
        write_line(w, OP_INT, str(node->integer ? "01" : "00"));
    else if (node->kind == PK_BOOL)
        emit(w, node->integer ? OP_NEWTRUE : OP_NEWFALSE, 0, 0);
    else if (node->kind == PK_INT)
        write_int(w, node->integer);
    else if (node->kind == PK_FLOAT)
        emit(w, OP_BINFLOAT, __builtin_bswap64(load_le(&node->real, 8)), 8);
    else if (node->kind == PK_GLOBAL)
        TRY(write_global(w, node, err));
    else if (node->kind == PK_BIGINT && node->opcode == OP_LONG)
        write_line(w, OP_LONG, (Str){node->text, node->data.len});
    else if (node->kind == PK_BYTES && w->pickle->protocol < 3)
        TRY(write_bytes_as_text(w, node, err));
    else
        TRY(write_data(w, node->kind, node->data, node->text, err));
    if (node->kind >= PK_GLOBAL)
        remember(w, node);
    return 0;
}

static int visit(Writer *w, Pk *node, Err *err)
{
    if (recall(w, node))
        return 0;
    if (node->kind == PK_PERSID && w->hook)
        TRY(w->hook(w->context, node, err));
    if (node->kind < PK_TUPLE)
        return write_scalar(w, node, err);
    if (container_of(node) != node) {
        open_node(w, node);
        return 0;
    }
    emit(w,
         node->kind == PK_LIST   ? OP_EMPTY_LIST
         : node->kind == PK_DICT ? OP_EMPTY_DICT
                                 : OP_EMPTY_SET,
         0, 0);
    remember(w, node);
    complete(w, node);
    return 0;
}

static int run_tasks(Writer *w, Err *err)
{
    while (w->tasks.n) {
        Task task = w->tasks.at[--w->tasks.n];
        if (task.what == EMIT)
            emit(w, (int)task.from, 0, 0);
        else if (task.what == CLOSE)
            close_node(w, task.node);
        else if (task.what == REMEMBER)
            remember(w, task.node);
        else if (task.what == FILL)
            fill(w, task.node, task.from, task.to);
        else
            TRY(visit(w, task.node, err));
    }
    return 0;
}

/* Each event leaves the stack as it found it. The last fill takes what an edit has added. */
static int write_event(Writer *w, const PkEvent *event, Err *err)
{
    Pk *node = event->node, *container = container_of(node);
    Trace *trace = &w->traces[node->id];
    bool due = event->what == EVENT_MAKE   ? !trace->memo
               : event->what == EVENT_FILL ? trace->fills && container
                                           : trace->to_build;
    if (!trace->uses || !due)
        return 0;
    w->making = node;
    later(w, EMIT, OP_POP, 0, NULL);
    if (event->what == EVENT_BUILD) {
        give_state(w, node);
    } else if (event->what == EVENT_FILL && container) {
        size_t to = --trace->fills ? MIN(event->count, container->items.n) : container->items.n;
        later(w, FILL, trace->filled, to, container);
        trace->filled = (uint32_t)to;
    }
    visit_all(w, &node, 1);
    return run_tasks(w, err);
}

static int write_events(Writer *w, Err *err)
{
    EACH (const PkEvent, event, w->pickle->events) {
        w->traces[event->node->id].fills += event->what == EVENT_FILL;
        w->traces[event->node->id].to_build |= event->what == EVENT_BUILD;
    }
    EACH (const PkEvent, event, w->pickle->events)
        TRY(write_event(w, event, err));
    w->making = NULL;
    return 0;
}

int pickle_write(const Pickle *pickle, PersidHook hook, void *context, Rope *out, Err *err)
{
    Writer w = {.pickle = pickle, .hook = hook, .context = context, .out = out};
    uint64_t start = out->blob.size;
    w.traces = NEW_ARRAY(out->arena, Trace, w.known = pickle->nodes.n);
    count_uses(&w);
    if (pickle->protocol >= 2)
        emit(&w, OP_PROTO, (uint64_t)pickle->protocol, 1);
    if (pickle->ordered)
        TRY(write_events(&w, err));
    visit_all(&w, &pickle->root, 1);
    TRY(run_tasks(&w, err));
    emit(&w, OP_STOP, 0, 0);
    return pickle_check_same(pickle, w.calls, &out->blob, start, err);
}
