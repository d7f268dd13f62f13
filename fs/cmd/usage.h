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

static inline bool command_takes(const CommandInfo *command, Option i)
{
    return i == OPT_HELP || (command->takes & TAKES(i));
}

/* The first command is mount, and an entry with no name ends the table. */
extern const CommandInfo commands[];

/* Returns NULL if there is no such command, or `name` is NULL. */
const CommandInfo *command_named(const char *name);
void print_usage(Buf *out, const CommandInfo *command);
/* Prints the help for one command, or for all of them if `only` is NULL. */
int print_help(Arena *arena, const CommandInfo *only, Err *err);

/* hint.c */

/* The command that a word was probably meant as, or NULL. */
const char *nearest_command(const char *word);
/* Always fails, with a message that suggests the likeliest option. */
int reject_option(const CommandInfo *command, const char *word, Err *err);

#endif
