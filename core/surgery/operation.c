#include "core/surgery/operation.h"

#include <stdarg.h>
#include <stdio.h>

void object(Operation *o, const void *cause, bool waits, const char *format, ...)
{
    Err why;
    va_list args;
    va_start(args, format);
    vsnprintf(why.msg, sizeof why.msg, format, args);
    va_end(args);
    PUSH(o->arena, &o->plan->objections,
         (Objection){cause, waits, arena_str(o->arena, str(why.msg)).at});
}

const char *op_label(Arena *arena, const Op *op)
{
    Buf path = {.arena = arena};
    op_path(&path, op);
    return path.at;
}

void remove_op(Operation *o, const Op *op)
{
    o->surgery->op_goes[op->number] = true;
    for (size_t b = 0; b < op->blocks.n; b++) {
        const Block *block = op->blocks.at[b];
        if (!op_owns(op, b))
            continue;
        o->surgery->block_goes[block->index] = true;
        for (size_t i = 0; i < block->ops.n; i++)
            remove_op(o, block->ops.at[i]);
    }
}
