/* The pickle machine, which builds a graph where Python's would build objects. */
#include "core/base/limit.h"
#include "core/pickle/opcodes.h"
#include "core/pickle/operands.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SHORT_STRING = 256 };

typedef struct {
    Pickle *pickle;
    Arena *arena;
    Reader reader;
    uint64_t op_at;
    PkVec stack, memo;
    VEC(bool) recalled; /* for each place on the stack: its node was made earlier */
    VEC(size_t) marks;
    Pk *small_ints[256]; /* most integers are below 256, and one node for each will do */
} Machine;

static int bad(const Machine *m, const char *what, Err *err)
{
    return DAMAGED(err, "the pickle has %s at byte %" PRIu64, what, m->op_at);
}

static int push(Machine *m, Pk *node)
{
    m->recalled.n = m->stack.n;
    PUSH(m->arena, &m->recalled, false);
    PUSH(m->arena, &m->stack, node);
    return 0;
}

static void record(Machine *m, int what, Pk *node, size_t count)
{
    PUSH(m->arena, &m->pickle->events, (PkEvent){what, (uint32_t)count, node});
}

/* A tuple does nothing as it is made, so it needs no event. */
static int push_made(Machine *m, Pk *node)
{
    if (node->kind != PK_TUPLE)
        record(m, EVENT_MAKE, node, 0);
    return push(m, node);
}

static int need(const Machine *m, size_t n, Err *err)
{
    size_t floor = m->marks.n ? m->marks.at[m->marks.n - 1] : 0;
    return m->stack.n - floor >= n ? 0 : bad(m, "too few values for an opcode", err);
}

/* Takes `n` values off the stack. They stay readable until the next push. */
static int take(Machine *m, size_t n, PkVec *taken, Err *err)
{
    TRY(need(m, n, err));
    m->stack.n -= n;
    *taken = (PkVec){n ? m->stack.at + m->stack.n : NULL, n, n};
    return 0;
}

static int take_marked(Machine *m, PkVec *taken, Err *err)
{
    if (m->marks.n == 0)
        return bad(m, "no mark for an opcode", err);
    size_t mark = m->marks.at[--m->marks.n];
    return take(m, m->stack.n - mark, taken, err);
}

static int read_number(Machine *m, size_t width, uint64_t *value, Err *err)
{
    return reader_le(&m->reader, width, value, "a number in the pickle", err);
}

static int push_int(Machine *m, int64_t value)
{
    if (value < 0 || value >= (int64_t)COUNT(m->small_ints))
        return push(m, pk_int(m->pickle, value));
    if (!m->small_ints[value])
        m->small_ints[value] = pk_int(m->pickle, value);
    return push(m, m->small_ints[value]);
}

static int push_data(Machine *m, PkKind kind, size_t width, Err *err)
{
    uint64_t len;
    Str text = {0};
    TRY(read_number(m, width, &len, err));
    Span data = {m->reader.blob, m->reader.pos, len};
    if (kind <= PK_STR8 && len <= SHORT_STRING)
        TRY(reader_str(&m->reader, m->arena, len, &text, "a string in the pickle", err));
    else
        TRY(reader_skip(&m->reader, len, "data in the pickle", err));
    if (kind == PK_BIGINT && len <= 8)
        return push_int(m, len ? load_le_signed(text.at, len) : 0);
    Pk *node = pk_data(m->pickle, kind, data);
    node->text = text.at;
    return push(m, node);
}

static int push_operand(Machine *m, int opcode, Err *err)
{
    Pk *node;
    TRY(operand_node(m->pickle, &m->reader, opcode, &node, err));
    return push(m, node);
}

static int read_global(Machine *m, int opcode, Pk **out, Err *err)
{
    Pk *node = *out = pk_new(m->pickle, PK_GLOBAL);
    PkVec names;
    record(m, EVENT_MAKE, node, 0);
    if (opcode != OP_STACK_GLOBAL) {
        TRY(operand_line(m->arena, &m->reader, &node->module, err));
        return operand_line(m->arena, &m->reader, &node->name, err);
    }
    TRY(take(m, 2, &names, err));
    if (names.at[0]->kind != PK_STR || names.at[1]->kind != PK_STR)
        return bad(m, "a global that is not named by strings", err);
    TRY(pk_load(m->pickle, names.at[0], &node->module, err));
    return pk_load(m->pickle, names.at[1], &node->name, err);
}

static int push_sequence(Machine *m, PkKind kind, PkVec items, Err *err)
{
    if (kind == PK_DICT && items.n % 2)
        return bad(m, "a key with no value", err);
    Pk *node = pk_sequence(m->pickle, kind, items.at, items.n);
    push_made(m, node);
    if (items.n && (kind == PK_LIST || kind == PK_DICT))
        record(m, EVENT_FILL, node, items.n);
    return 0;
}

/* Keeps a change to an object whose node has no place for it. */
static int alter(Machine *m, Pk *target, int opcode, PkVec items, Err *err)
{
    if (target->kind != PK_CALL && target->kind != PK_GLOBAL && target->kind != PK_PERSID)
        return bad(m,
                   opcode == OP_BUILD ? "a state for something that takes none"
                                      : "items that do not suit their container",
                   err);
    Pk *change = pk_call(m->pickle, target, pk_sequence(m->pickle, PK_TUPLE, items.at, items.n));
    change->opcode = (uint8_t)opcode;
    record(m, EVENT_MAKE, change, 0);
    target->altered = m->pickle->ordered = true;
    return 0;
}

/* Adds items to the container on top of the stack. */
static int fill(Machine *m, PkKind kind, PkVec items, Err *err)
{
    TRY(need(m, 1, err));
    Pk *target = m->stack.at[m->stack.n - 1];
    bool is_call = target->kind == PK_CALL;
    if (kind == PK_DICT && items.n % 2)
        return bad(m, "a key with no value", err);
    if (is_call && !target->contents)
        target->contents = pk_new(m->pickle, kind);
    Pk *container = is_call ? target->contents : target;
    if (container->kind != kind)
        return alter(m, target,
                     kind == PK_DICT   ? OP_SETITEMS
                     : kind == PK_LIST ? OP_APPENDS
                                       : OP_ADDITEMS,
                     items, err);
    for (size_t i = 0; i < items.n; i++)
        PUSH(m->arena, &container->items, items.at[i]);
    record(m, EVENT_FILL, target, container->items.n);
    m->pickle->ordered |= m->recalled.at[m->stack.n - 1] || (is_call && target->state);
    return 0;
}

/* Python 2 gives an OrderedDict its entries as a list of pairs. Later it sets them one by one,
 * which means the same, and is the one form that the rest of ckptfs then has to know. */
static void spread_pairs(Pickle *pickle, Pk *call)
{
    const Pk *pairs = pk_arg(call, 0);
    if (!pk_calls(call, "collections.OrderedDict") || !pk_is_kind(pairs, PK_LIST) ||
        pairs->shared || call->args->shared)
        return;
    for (size_t i = 0; i < pk_count(pairs); i++)
        if (pk_count(pk_at(pairs, i)) != 2)
            return;
    for (size_t i = 0; i < pk_count(pairs); i++)
        pk_put(pickle, pk_entries(pickle, call), pk_at(pk_at(pairs, i), 0),
               pk_at(pk_at(pairs, i), 1));
    call->args = pk_new(pickle, PK_TUPLE);
}

/* For NEWOBJ_EX the arguments are the pair that it takes, and for OBJ those after the class. INST
 * is OBJ with the class as its operand. */
static int push_call(Machine *m, int opcode, Err *err)
{
    PkVec taken;
    Pk *callee = NULL;
    bool marked = opcode == OP_OBJ || opcode == OP_INST, spread = marked || opcode == OP_NEWOBJ_EX;
    TRY(marked ? take_marked(m, &taken, err)
               : take(m, opcode == OP_NEWOBJ_EX ? 3 : 2, &taken, err));
    if (opcode == OP_INST) {
        TRY(read_global(m, opcode, &callee, err));
    } else if (taken.n) {
        callee = *taken.at++;
        taken.n--;
    }
    if (!callee || (!spread && taken.at[0]->kind != PK_TUPLE))
        return bad(m, "a call with no tuple of arguments", err);
    Pk *call = pk_call(m->pickle, callee,
                       spread ? pk_sequence(m->pickle, PK_TUPLE, taken.at, taken.n) : taken.at[0]);
    call->opcode = (uint8_t)(marked ? OP_OBJ : opcode);
    spread_pairs(m->pickle, call);
    push_made(m, call);
    if (call->contents)
        record(m, EVENT_FILL, call, call->contents->items.n);
    return 0;
}

static int build(Machine *m, Err *err)
{
    PkVec state;
    TRY(need(m, 2, err));
    TRY(take(m, 1, &state, err));
    Pk *target = m->stack.at[m->stack.n - 1];
    if (target->kind != PK_CALL || target->state)
        return alter(m, target, OP_BUILD, state, err);
    target->state = state.at[0];
    record(m, EVENT_BUILD, target, 0);
    m->pickle->ordered |= m->recalled.at[m->stack.n - 1];
    return 0;
}

static int read_index(Machine *m, int opcode, uint64_t *index, Err *err)
{
    Str line;
    char *end;
    if (opcode != OP_PUT && opcode != OP_GET)
        return read_number(m, opcode == OP_BINPUT || opcode == OP_BINGET ? 1 : 4, index, err);
    TRY(operand_line(m->arena, &m->reader, &line, err));
    *index = strtoull(line.at, &end, 10);
    return line.n && !*end ? 0 : bad(m, "a memo index that is no number", err);
}

static int remember(Machine *m, uint64_t index, Err *err)
{
    TRY(need(m, 1, err));
    /* Every pickler counts up from 0 or 1, so an index far ahead would only waste memory. */
    if (index > m->pickle->nodes.n + m->reader.pos)
        return bad(m, "a memo index that is out of range", err);
    while (m->memo.n <= index)
        PUSH(m->arena, &m->memo, NULL);
    Pk *node = m->memo.at[index] = m->stack.at[m->stack.n - 1];
    node->late = node->kind == PK_CALL && node->state && !node->shared;
    return 0;
}

static int push_again(Machine *m, Pk *node)
{
    node->shared = true;
    push(m, node);
    m->recalled.at[m->stack.n - 1] = true;
    return 0;
}

static int step(Machine *m, int opcode, Err *err)
{
    static const struct {
        uint8_t kind, width;
    } data[256] = {
        [OP_LONG1] = {PK_BIGINT, 1},         [OP_LONG4] = {PK_BIGINT, 4},
        [OP_SHORT_BINUNICODE] = {PK_STR, 1}, [OP_BINUNICODE] = {PK_STR, 4},
        [OP_BINUNICODE8] = {PK_STR, 8},      [OP_SHORT_BINSTRING] = {PK_STR8, 1},
        [OP_BINSTRING] = {PK_STR8, 4},       [OP_SHORT_BINBYTES] = {PK_BYTES, 1},
        [OP_BINBYTES] = {PK_BYTES, 4},       [OP_BINBYTES8] = {PK_BYTES, 8},
        [OP_BYTEARRAY8] = {PK_BYTEARRAY, 8},
    };
    static const uint8_t container[256] = {
        [OP_EMPTY_TUPLE] = PK_TUPLE,   [OP_TUPLE] = PK_TUPLE,   [OP_EMPTY_LIST] = PK_LIST,
        [OP_LIST] = PK_LIST,           [OP_APPEND] = PK_LIST,   [OP_APPENDS] = PK_LIST,
        [OP_EMPTY_DICT] = PK_DICT,     [OP_DICT] = PK_DICT,     [OP_SETITEM] = PK_DICT,
        [OP_SETITEMS] = PK_DICT,       [OP_EMPTY_SET] = PK_SET, [OP_ADDITEMS] = PK_SET,
        [OP_FROZENSET] = PK_FROZENSET,
    };
    uint64_t number;
    PkVec taken;
    Pk *node;
    Str line;
    if (data[opcode].width)
        return push_data(m, data[opcode].kind, data[opcode].width, err);
    switch (opcode) {
    case OP_PROTO:
        TRY(read_number(m, 1, &number, err));
        m->pickle->protocol = MAX((int)number, 1);
        return number <= 5 ? 0 : bad(m, "a protocol later than 5", err);
    case OP_FRAME:
        return read_number(m, 8, &number, err);
    case OP_MARK:
        if (m->marks.n == MOST_PICKLE_MARKS)
            return FAIL(err, EFBIG, "its values nest deeper than the limit of %d",
                        MOST_PICKLE_MARKS);
        PUSH(m->arena, &m->marks, m->stack.n);
        return 0;
    case OP_POP:
    case OP_POP_MARK:
        m->pickle->ordered = true;
        return opcode == OP_POP && need(m, 1, err) == 0 ? take(m, 1, &taken, err)
                                                        : take_marked(m, &taken, err);
    case OP_DUP:
        TRY(need(m, 1, err));
        return push_again(m, m->stack.at[m->stack.n - 1]);
    case OP_NONE:
        return push(m, pk_new(m->pickle, PK_NONE));
    case OP_NEWTRUE:
    case OP_NEWFALSE:
        return push(m, pk_bool(m->pickle, opcode == OP_NEWTRUE));
    case OP_INT:
    case OP_LONG:
    case OP_FLOAT:
    case OP_STRING:
    case OP_UNICODE:
        return push_operand(m, opcode, err);
    case OP_BININT:
    case OP_BININT1:
    case OP_BININT2:
        TRY(read_number(m, opcode == OP_BININT ? 4 : opcode == OP_BININT2 ? 2 : 1, &number, err));
        return push_int(m, load_le_signed(&number, 4));
    case OP_BINFLOAT:
        TRY(read_number(m, 8, &number, err));
        push(m, pk_new(m->pickle, PK_FLOAT));
        store_le(&m->stack.at[m->stack.n - 1]->real, __builtin_bswap64(number), 8);
        return 0;
    case OP_EMPTY_TUPLE:
    case OP_EMPTY_LIST:
    case OP_EMPTY_DICT:
    case OP_EMPTY_SET:
        return push_made(m, pk_new(m->pickle, container[opcode]));
    case OP_TUPLE1:
    case OP_TUPLE2:
    case OP_TUPLE3:
        TRY(take(m, (size_t)opcode - OP_TUPLE1 + 1, &taken, err));
        return push_sequence(m, PK_TUPLE, taken, err);
    case OP_TUPLE:
    case OP_LIST:
    case OP_DICT:
    case OP_FROZENSET:
        TRY(take_marked(m, &taken, err));
        return push_sequence(m, container[opcode], taken, err);
    case OP_PERSID:
        TRY(operand_line(m->arena, &m->reader, &line, err));
        node = pk_string(m->pickle, PK_STR, line);
        return push_sequence(m, PK_PERSID, (PkVec){&node, 1, 1}, err);
    case OP_BINPERSID:
        TRY(take(m, 1, &taken, err));
        return push_sequence(m, PK_PERSID, taken, err);
    case OP_APPEND:
    case OP_SETITEM:
        TRY(take(m, opcode == OP_SETITEM ? 2 : 1, &taken, err));
        return fill(m, container[opcode], taken, err);
    case OP_APPENDS:
    case OP_SETITEMS:
    case OP_ADDITEMS:
        TRY(take_marked(m, &taken, err));
        return fill(m, container[opcode], taken, err);
    case OP_GLOBAL:
    case OP_STACK_GLOBAL:
        TRY(read_global(m, opcode, &node, err));
        return push(m, node);
    case OP_REDUCE:
    case OP_NEWOBJ:
    case OP_NEWOBJ_EX:
    case OP_OBJ:
    case OP_INST:
        return push_call(m, opcode, err);
    case OP_BUILD:
        return build(m, err);
    case OP_MEMOIZE:
        return remember(m, m->memo.n, err);
    case OP_PUT:
    case OP_BINPUT:
    case OP_LONG_BINPUT:
        TRY(read_index(m, opcode, &number, err));
        return remember(m, number, err);
    case OP_GET:
    case OP_BINGET:
    case OP_LONG_BINGET:
        TRY(read_index(m, opcode, &number, err));
        if (number >= m->memo.n || !m->memo.at[number])
            return bad(m, "a reference to nothing", err);
        return push_again(m, m->memo.at[number]);
    case OP_NEXT_BUFFER:
        return FAIL(err, ENOEXEC,
                    "the pickle was saved with a buffer_callback, so its data is in other files; "
                    "save it without one");
    default:
        return bad(m, arena_printf(m->arena, "the unknown opcode 0x%02x", opcode), err);
    }
}

static int run(Machine *m, Err *err)
{
    for (uint8_t opcode;;) {
        m->op_at = m->reader.pos;
        TRY(reader_bytes(&m->reader, &opcode, 1, "more of the pickle", err));
        if (opcode == OP_STOP)
            return m->stack.n && !m->marks.n ? 0 : bad(m, "an end with no result", err);
        if (MAX(m->pickle->nodes.n, m->pickle->events.n) + m->stack.n > MOST_PICKLE_NODES)
            return FAIL(err, EFBIG, "the pickle holds more than the limit of %d objects",
                        MOST_PICKLE_NODES);
        TRY(step(m, opcode, err));
    }
}

/* Puts the entries that were waiting on the stack into their dicts. */
static void gather_remains(Machine *m)
{
    PkVec taken;
    Err ignored;
    while (m->marks.n && take_marked(m, &taken, &ignored) == 0) {
        size_t whole = 0;
        while (whole + 1 < taken.n &&
               (pk_is_string(taken.at[whole]) || taken.at[whole]->kind == PK_INT))
            whole += 2;
        if (whole && m->stack.n &&
            (m->stack.at[m->stack.n - 1]->kind == PK_DICT ||
             pk_calls(m->stack.at[m->stack.n - 1], "collections.OrderedDict")))
            fill(m, PK_DICT, (PkVec){taken.at, whole, whole}, &ignored);
    }
    /* A dict of one entry is filled without a mark. */
    if (m->stack.n >= 3 && pk_is_string(m->stack.at[1])) {
        m->stack.n = 1;
        fill(m, PK_DICT, (PkVec){m->stack.at + 1, 2, 2}, &ignored);
    }
    m->stack.n = MIN(m->stack.n, (size_t)1);
}

static void find_dropped(Pickle *pickle)
{
    bool *reached = NEW_ARRAY(pickle->arena, bool, pickle->nodes.n);
    PkVec waiting = {0};
    for (PUSH(pickle->arena, &waiting, pickle->root); waiting.n;) {
        Pk *node = waiting.at[--waiting.n], *space[4];
        if (!node || reached[node->id])
            continue;
        reached[node->id] = true;
        PkVec children = pk_children(node, space);
        for (size_t i = 0; i < children.n; i++)
            PUSH(pickle->arena, &waiting, children.at[i]);
    }
    for (size_t i = 0; i < pickle->nodes.n; i++) {
        Pk *node = pickle->nodes.at[i];
        if (!reached[i] && (node->kind == PK_GLOBAL || node->kind >= PK_PERSID))
            PUSH(pickle->arena, &pickle->dropped, node);
    }
}

bool pickle_recognizes(Str head)
{
    return head.n >= 2 && (uint8_t)head.at[0] == OP_PROTO && head.at[1] >= 2 && head.at[1] <= 5;
}

int pickle_read(Arena *arena, Blob *blob, uint64_t start, Pickle *out, Err *err)
{
    Machine *m = NEW(arena, Machine);
    *out = (Pickle){.arena = arena, .protocol = 1};
    m->pickle = out;
    m->arena = arena;
    reader_start(&m->reader, blob, start);
    int rc = run(m, err);
    if (rc == -EBADMSG)
        gather_remains(m);
    out->root = m->stack.n ? m->stack.at[m->stack.n - 1] : NULL;
    out->end = m->reader.pos;
    out->cut_short = m->reader.ran_out;
    out->ordered |= m->stack.n > 1;
    if (out->ordered)
        find_dropped(out);
    return rc;
}

/* The head must start as a container or a call does, and have no fault before the pickle ends or
 * the head runs out. */
bool pickle_recognizes_early(Arena *arena, Str head, uint64_t size)
{
    enum { FEWEST_NODES = 4 };
    Pickle pickle;
    Err ignored;
    if (!head.n || !char_in(head.at[0], "(]}c"))
        return false;
    int rc = pickle_read(arena, blob_memory(arena, head), 0, &pickle, &ignored);
    return rc == 0 ? pickle.end == size || pickle.nodes.n >= FEWEST_NODES
                   : pickle.cut_short && pickle.nodes.n >= FEWEST_NODES;
}
