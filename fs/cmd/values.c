/* Reading the values of options that several commands take. */
#include "core/base/text.h"
#include "fs/cmd/options.h"

#include <ctype.h>
#include <stdlib.h>

Patterns read_patterns(const Args *args, Option option)
{
    Patterns patterns = {0};
    EACH (const Given, given, args->given)
        if (given->option == option)
            PUSH(args->arena, &patterns, (Pattern){given->value, false});
    return patterns;
}

Choice read_choice(const Args *args)
{
    return (Choice){.only = read_patterns(args, OPT_ONLY), .drop = read_patterns(args, OPT_DROP)};
}

int read_count(const Args *args, Option option, size_t *out, Err *err)
{
    const char *text = args->option[option];
    *out = text ? strtoull(text, NULL, 10) : 0;
    if (text && (text[strspn(text, "0123456789")] || !*out))
        return FAIL(err, ENOEXEC, "--%s takes a whole number of 1 or more, and not '%s'",
                    options[option].name, text);
    return 0;
}

int read_word(const Args *args, Option option, const char *words, Err *err)
{
    Str rest = str(words);
    int number = 0;
    for (Str word; args->option[option] && (word = text_token(&rest, ", ")).n;)
        if (number++, str_is_nocase(word, args->option[option]))
            return number;
    return args->option[option] ? FAIL(err, ENOEXEC, "--%s takes one of %s, and not '%s'",
                                       options[option].name, words, args->option[option])
                                : 0;
}

int parse_size(const char *text, bool decimal, uint64_t *out, Err *err)
{
    static const char units[] = "KMGT";
    char *end;
    double size = strtod(text, &end);
    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    for (const char *power = units; unit && power <= unit; power++)
        size *= decimal && char_in(end[1], "bB") ? 1000 : 1024;
    end += !unit ? 0 : char_in(end[1], "iI") ? 2 : 1;
    if (!isdigit((unsigned char)*text) || (*end && strcasecmp(end, "B") != 0) || size >= 0x1p63)
        return FAIL(err, ENOEXEC, "'%s' is not a size, such as %s", text,
                    decimal ? "500MB or 2GB" : "500M or 20G");
    *out = (uint64_t)size;
    return 0;
}
