/* What a mistyped word was meant as. */
#include "fs/cmd/usage.h"

#include "core/base/nearest.h"

const char *nearest_command(const char *word)
{
    static const char *const synonyms[][2] = {
        {"list", "ls"},        {"info", "ls"},           {"stats", "ls --stats"},
        {"unmount", "umount"}, {"compare", "diff"},      {"save", "commit"},
        {"sync", "commit"},    {"verify", "check"},      {"version", "--version"},
        {"log", "history"},    {"rollback", "undo"},     {"view", "show"},
        {"print", "show"},     {"tree", "ls --depth 2"},
    };
    for (size_t i = 0; i < COUNT(synonyms); i++)
        if (strcasecmp(word, synonyms[i][0]) == 0)
            return synonyms[i][1];
    for (size_t most = 0; most <= 2 && most < strlen(word); most++)
        for (const CommandInfo *command = commands; command->name; command++)
            if (text_distance(str(word), str(command->name)) <= most)
                return command->name;
    return NULL;
}

int reject_option(const CommandInfo *command, const char *word, Err *err)
{
    Str name = option_name(word);
    for (Option i = 0; i < OPT_COUNT; i++)
        if (command_takes(command, i) && name.n > 1 &&
            text_distance(name, str(options[i].name)) <= 2)
            return FAIL(err, ENOEXEC, "%s has no option '%s'; did you mean '--%s'?", command->name,
                        word, options[i].name);
    MountOption meant = nearest_mount_option(word);
    if ((command->takes & TAKES(OPT_OPTIONS)) && meant < MOUNT_COUNT)
        return FAIL(err, ENOEXEC, "%s has no option '%s'; did you mean '-o %s%s%s'?", command->name,
                    word, mount_options[meant].name, mount_options[meant].value ? "=" : "",
                    mount_options[meant].value ? mount_options[meant].value : "");
    return FAIL(err, ENOEXEC, "%s has no option '%s'; 'ckptfs %s --help' lists its options",
                command->name, word, command->name);
}
