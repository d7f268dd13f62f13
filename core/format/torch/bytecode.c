#include "core/format/torch/bytecode.h"

#include "core/base/text.h"
#include "core/format/torch/pickled.h"

static Program *program_of(Model *model)
{
    if (model->programs.n == 0)
        PUSH(&model->arena, &model->programs, NEW(&model->arena, Program));
    return model->programs.at[0];
}

void bytecode_set_version(Model *model, int64_t version)
{
    fields_add(&model->arena, &program_of(model)->facts, str("version"),
               value_int(VALUE_INT64, version));
}

void bytecode_add_source(Model *model, Str path, Str text)
{
    text.n -= str_ends(text, "\n");
    fields_add(&model->arena, &program_of(model)->code, path, value_str(VALUE_TEXT, text));
}

Block *bytecode_add_method(Model *model, Str name)
{
    Block *block = program_add_block(&model->arena, program_of(model), -1);
    Buf shown = {.arena = &model->arena};
    text_escape(&shown, name);
    fields_add(&model->arena, &block->extras, str("name"), value_str(VALUE_TEXT, buf_view(&shown)));
    return block;
}

void bytecode_add_operator(Model *model, MethodTables *tables, Str name, Str overload)
{
    PUSH(&model->arena, &tables->operators,
         str(arena_printf(&model->arena, "%.*s%s%.*s", STR_WHOLE(name), overload.n ? "." : "",
                          STR_WHOLE(overload))));
}

void bytecode_add_instruction(Model *model, Block *method, const MethodTables *tables, Str opcode,
                              int64_t x, int64_t n)
{
    Arena *arena = &model->arena;
    bool calls =
        (str_is(opcode, "OP") || str_is(opcode, "OPN")) && (uint64_t)x < tables->operators.n;
    Op *op = block_add_op(arena, method, calls ? tables->operators.at[x] : opcode);
    fields_add(arena, &op->attrs, str("X"), value_int(VALUE_INT64, x));
    fields_add(arena, &op->attrs, str("N"), value_int(VALUE_INT64, n));
    if (str_is(opcode, "LOADC") && (uint64_t)x < tables->constants.n)
        fields_add(arena, &op->attrs, str("value"), tables->constants.at[x]);
}

Str bytecode_opcode_name(Model *model, unsigned opcode)
{
    Str rest =
        str("OP OPN LOAD MOVE STOREN STORE DROP DROPR LOADC JF JMP LOOP RET WAIT CALL GUARD "
            "TYPECHECK FAIL_GUARD PROFILE_OP TAIL_CALL INTERFACE_CALL GET_ATTR SET_ATTR "
            "LIST_UNPACK TUPLE_CONSTRUCT NAMED_TUPLE_CONSTRUCT LIST_CONSTRUCT DICT_CONSTRUCT "
            "CREATE_OBJECT ISINSTANCE TUPLE_SLICE TUPLE_INDEX RAISE_EXCEPTION DICT_INDEX "
            "UNCHECKED_CAST __IS__ UN_INITIALIZED __ISNOT__ FORMAT DEVICE DTYPE DIM __NOT__ "
            "TO_LIST NUM_TO_TENSOR IS_CUDA FORK WARN ENTER EXIT AWAITABLE");
    Str name = text_token(&rest, " ");
    for (unsigned i = 0; i < opcode; i++)
        name = text_token(&rest, " ");
    return name.n ? name : str(arena_printf(&model->arena, "OPCODE_%u", opcode));
}

void bytecode_finish(Model *model)
{
    if (model->programs.n)
        program_finish(&model->arena, model->programs.at[0]);
}

/* A method's tables are pairs of a label and a value. */
static const Pk *labelled(const Pk *table, const char *label)
{
    for (size_t i = 0; i < MIN(pk_count(table), (size_t)16); i++)
        if (pk_is(pk_at(pk_at(table, i), 0), label))
            return pk_at(pk_at(table, i), 1);
    return NULL;
}

static int64_t integer_at(const Pk *tuple, size_t index)
{
    return pk_is_kind(pk_at(tuple, index), PK_INT) ? pk_at(tuple, index)->integer : 0;
}

static int load_method(Walk *walk, const Pk *method, Err *err)
{
    Model *model = walk->model;
    const Pk *code = pk_at(method, 1), *operators = labelled(code, "operators"),
             *constants = labelled(code, "constants"),
             *instructions = labelled(code, "instructions");
    MethodTables tables = {0};
    TRY(pickle_spend(&walk->values, 1 + pk_count(operators) + pk_count(instructions), err));
    for (size_t i = 0; i < pk_count(operators); i++)
        bytecode_add_operator(model, &tables, pk_text(pk_at(pk_at(operators, i), 0)),
                              pk_text(pk_at(pk_at(operators, i), 1)));
    for (size_t i = 0; i < pk_count(constants); i++) {
        Pk *node = pk_at(constants, i);
        Value value;
        int plain =
            pickle_to_value(&walk->values, *dialect_unwrap(walk->dialect, &node), &value, err);
        TRY(plain);
        PUSH(&model->arena, &tables.constants,
             plain ? value : value_str(VALUE_TEXT, str("<object>")));
    }
    Block *block = bytecode_add_method(model, pk_text(pk_at(method, 0)));
    for (size_t i = 0; i < pk_count(instructions); i++) {
        const Pk *instruction = pk_at(instructions, i);
        bytecode_add_instruction(model, block, &tables, pk_text(pk_at(instruction, 0)),
                                 integer_at(instruction, 1), integer_at(instruction, 2));
    }
    return 0;
}

int bytecode_load_pickle(Model *model, Pickle *pickle, Err *err)
{
    Walk walk = torch_walk(model, NULL, pickle, &(TorchScope){0});
    bytecode_set_version(model, integer_at(pickle->root, 0));
    for (size_t i = 0; i < pk_count(pickle->root); i++)
        if (pk_count(pk_at(pickle->root, i)))
            TRY(load_method(&walk, pk_at(pickle->root, i), err));
    return 0;
}
