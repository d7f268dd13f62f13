/* The work on one program, which the files of core/surgery share. plan.c leads it. */
#ifndef CKPTFS_SURGERY_OPERATION_H
#define CKPTFS_SURGERY_OPERATION_H

#include "core/format/format.h"
#include "core/surgery/flow.h"

/* Why one of the proposed edits cannot be made. */
typedef struct {
    const void *cause; /* the cause that was proposed with the edit; for a value, its Field */
    bool waits;        /* the edit is incomplete, and not wrong */
    const char *why;
} Objection;

/* What a proposal does to a model's programs. It holds only if there is no objection. */
typedef struct {
    Surgery *surgeries; /* by the index of the program */
    VEC(Objection) objections;
    VEC(FieldEdit) edits;      /* further edits that follow from the proposal */
    VEC(const char *) remarks; /* for the user: effects that they have not asked for */
} SurgeryPlan;

/* Whether a variable is an input of the program, before the surgery and after it. */
typedef enum {
    FED_NEVER,
    FED_STILL,
    FED_NOW,       /* it is a new input, and so is cut from what made it */
    FED_NO_LONGER, /* it was an input, and the newly written `feeds` leaves it out */
} Feeding;

typedef struct {
    Arena *arena;
    const Proposal *proposal;
    const Program *program;
    Surgery *surgery;
    SurgeryPlan *plan;
    Flow flow;
    const Field *feeds, *fetches; /* the program's fields if they are written, else NULL */
    uint8_t *feeding;             /* a Feeding, by the variable's number */
} Operation;

void object(Operation *o, const void *cause, bool waits, const char *format, ...) PRINTF(4, 5);
const char *op_label(Arena *arena, const Op *op);
/* Marks an op as going, and with it its blocks and all that is in them. */
void remove_op(Operation *o, const Op *op);

static inline Feeding feeding_of(const Operation *o, const Var *var)
{
    return o->feeding[var->number];
}

#endif
