/* Which values the ops of a program read and write. This runs below an arena guard. */
#ifndef CKPTFS_SURGERY_FLOW_H
#define CKPTFS_SURGERY_FLOW_H

#include "core/model/proposal.h"

typedef struct {
    const Var *var;
    UseKind kind;      /* never USE_BY_ROLE */
    const Op *op;      /* the op itself, or one in its blocks that reaches out of them */
    const Field *slot; /* NULL where the value is an output of one of the op's blocks */
} Use;

typedef VEC(Use) Uses;

typedef struct {
    const Program *program;
    Uses *uses; /* by the op's number */
    /* By the variable's number: the variable whose memory it has, which is itself unless an op has
     * made it in place. */
    const Var **memory;
} Flow;

/* The flow as it is with the proposed inputs. Fails with EINVAL if blocks nest too deep. */
int flow_find(Arena *arena, const Proposal *proposal, const Program *program, Flow *out, Err *err);
/* The value that a name means in a block, or NULL. If `user` is not NULL, a value that exists by
 * the time that op runs is preferred. */
const Var *flow_value(const Block *block, Str name, const Op *user);
/* The values that a block hands out by listing them in its "fetches", and not through an op. */
Uses block_results(Arena *arena, const Block *block);

#define EACH_USE(use, flow, op) EACH (const Use, use, (flow)->uses[(op)->number])

static inline bool use_reads(const Use *use)
{
    return use->kind == USE_READS || use->kind == USE_OVERWRITES || use->kind == USE_SPOILS;
}
static inline bool use_writes(const Use *use)
{
    return use->kind == USE_MAKES || use->kind == USE_OVERWRITES;
}
bool op_reads(const Flow *flow, const Op *op, const Var *var);

#endif
