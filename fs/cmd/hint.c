/* What a mistyped word was meant as. */
#include "fs/cmd/usage.h"

#include <ctype.h>

/* How many letters must be added, dropped, changed or swapped. */
static size_t distance(Str a, const char *b)
{
    enum { LONGEST = 16 };
    size_t n = MIN(a.n, (size_t)LONGEST), m = strnlen(b, LONGEST), d[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= n; i++) {
        for (size_t k = 0; k <= m; k++) {
            d[i][k] = !i || !k ? i + k
                               : MIN(MIN(d[i - 1][k], d[i][k - 1]) + 1,
                                     d[i - 1][k - 1] + (tolower((uint8_t)a.at[i - 1]) != b[k - 1]));
            if (i > 1 && k > 1 && a.at[i - 1] == b[k - 2] && a.at[i - 2] == b[k - 1])
                d[i][k] = MIN(d[i][k], d[i - 2][k - 2] + 1);
        }
    }
    return d[n][m];
}

const char *nearest_command(const char *word)
{
    static const char *const synonyms[][2] = {
        {"list", "ls"},        {"info", "ls"},      {"stats", "ls --stats"},
        {"unmount", "umount"}, {"compare", "diff"}, {"save", "commit"},
        {"sync", "commit"},    {"verify", "check"}, {"version", "--version"},
    };
    for (size_t i = 0; i < COUNT(synonyms); i++)
        if (strcasecmp(word, synonyms[i][0]) == 0)
            return synonyms[i][1];
    for (size_t most = 0; most <= 2 && most < strlen(word); most++)
        for (const CommandInfo *command = commands; command->name; command++)
            if (distance(str(word), command->name) <= most)
                return command->name;
    return NULL;
}

static Str option_name(const char *word)
{
    word += strspn(word, "-");
    return (Str){word, strcspn(word, "=")};
}

/* A third of the letters may be wrong, which takes none of libfuse's options for one of ours. */
MountOption nearest_mount_option(const char *word)
{
    Str name = option_name(word);
    if (distance(name, "readonly") <= 1)
        return MOUNT_RO;
    MountOption i = 0;
    while (i < MOUNT_COUNT && distance(name, mount_options[i].name) > MIN(name.n / 3, (size_t)2))
        i++;
    return i;
}

int reject_option(const CommandInfo *command, const char *word, Err *err)
{
    Str name = option_name(word);
    for (Option i = 0; i < OPT_COUNT; i++)
        if ((i == OPT_HELP || (command->takes & TAKES(i))) && name.n > 1 &&
            distance(name, options[i].name) <= 2)
            return FAIL(err, ENOEXEC, "%s has no option '%s'; did you mean '--%s'?", command->name,
                        word, options[i].name);
    MountOption meant = nearest_mount_option(word);
    if ((command->takes & TAKES(OPT_OPTIONS)) && meant < MOUNT_COUNT)
        return FAIL(err, ENOEXEC, "%s has no option '%s'; did you mean '-o %s%s'?", command->name,
                    word, mount_options[meant].name, mount_options[meant].value ? "=PATH" : "");
    return FAIL(err, ENOEXEC, "%s has no option '%s'; 'ckptfs %s --help' lists those that it has",
                command->name, word, command->name);
}
