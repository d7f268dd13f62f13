/* What can be typed: the tables that parsing, help and hints are all made from. */
#ifndef CKPTFS_USAGE_H
#define CKPTFS_USAGE_H

#include "fs/cmd/options.h"

#define TAKES(option) (1ULL << (option))

typedef struct {
    const char *name, *operands, *help;
    Command *run;
    size_t least, most; /* operands */
    uint64_t takes;
} CommandInfo;

/* The first is mount, and the last has no name. */
extern const CommandInfo commands[];

/* NULL if there is none, or `name` is NULL. */
const CommandInfo *command_named(const char *name);
void print_usage(Buf *out, const CommandInfo *command);
/* For one command, or with NULL for all. */
int print_help(Arena *arena, const CommandInfo *only, Err *err);

/* hint.c */

/* The command that a word was probably meant as, or NULL. */
const char *nearest_command(const char *word);
/* Always fails, with the likeliest option. */
int reject_option(const CommandInfo *command, const char *word, Err *err);

#endif
