/* What differs between the programs of two models. Below an arena guard. */
#ifndef CKPTFS_DIFF_PROGRAM_H
#define CKPTFS_DIFF_PROGRAM_H

#include "core/model/model.h"

typedef enum { WHOLE_PROGRAMS, SOURCE_ALONE } ProgramParts;

typedef struct {
    bool added; /* else removed */
    Str text;
} LineChange;
typedef VEC(LineChange) LineChanges;

LineChanges diff_programs(Arena *arena, const Model *a, const Model *b, ProgramParts parts);

#endif
