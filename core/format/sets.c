#include "core/format/sets.h"

#include "core/base/path.h"
#include "core/format/numbered.h"

#include <ctype.h>
#include <stdlib.h>

static bool fits(const char *name, const char *pattern, RankFile *out)
{
    enum { MOST_DIGITS = 9 };
    for (size_t numbers = 0; *pattern; pattern++) {
        size_t digits = *pattern == '#' ? strspn(name, "0123456789") : 0;
        if (*pattern == '#' ? !digits || digits > MOST_DIGITS : *name != *pattern)
            return false;
        if (digits)
            out->number[numbers++] = strtoull(name, NULL, 10);
        name += MAX(digits, (size_t)1);
    }
    return !*name;
}

static int by_numbers(const void *a, const void *b)
{
    const RankFile *x = a, *y = b;
    for (size_t i = 0; i < COUNT(x->number); i++)
        if (x->number[i] != y->number[i])
            return x->number[i] < y->number[i] ? -1 : 1;
    return strcmp(x->name.at, y->name.at);
}

RankFiles rank_files(Disk *disk, const char *folder, const char *pattern)
{
    StrVec names = disk_list(disk, folder);
    RankFiles found = {0};
    bool has_star = *pattern == '*';
    EACH (const Str, name, names) {
        RankFile file = {*name, {name->at, 0}, {0}};
        bool fit;
        while (!(fit = fits(name->at + file.wild.n, pattern + has_star, &file)) && has_star &&
               file.wild.n < name->n)
            file.wild.n++;
        if (fit && disk_has_file(disk, path_join(disk->arena, folder, name->at)))
            PUSH(disk->arena, &found, file);
    }
    if (found.n)
        qsort(found.at, found.n, sizeof(RankFile), by_numbers);
    return found;
}

typedef struct {
    Disk *disk;
    Arena *arena;
    const char *folder, *name;
} Member;

static Member member_at(Disk *disk, const char *path)
{
    return (Member){disk, disk->arena, path_folder(disk->arena, path), path_name(path)};
}

/* A file may be found by its name where the folder cannot be listed. */
static bool has_beside(const Member *m, const char *name)
{
    return disk_has_file(m->disk, path_join(m->arena, m->folder, name));
}

/* Another file of the folder whose name has this ending, or NULL. */
static const char *neighbour(const Member *m, const char *ending)
{
    StrVec names = disk_list(m->disk, m->folder);
    for (size_t i = 0; i < names.n; i++)
        if (str_ends_nocase(names.at[i], ending) && !str_is(names.at[i], m->name))
            return names.at[i].at;
    return NULL;
}

/* A rank's number follows `mark`. Ranks count from 0, which tells them from, say, a LoRA's rank. */
static const char *other_rank(const Member *m, const char *mark)
{
    for (const char *at = m->name; (at = strcasestr(at, mark)); at++) {
        const char *digits = at + strlen(mark) + strspn(at + strlen(mark), "_-"), *names[2];
        char *after;
        unsigned long rank = strtoul(digits, &after, 10);
        bool all = isdigit((uint8_t)*digits);
        int width = *digits == '0' ? (int)(after - digits) : 1;
        for (unsigned long i = 0; i < COUNT(names) && all; i++) {
            names[i] = arena_printf(m->arena, "%.*s%0*lu%s", (int)(digits - m->name), m->name,
                                    width, i ? MAX(rank, 2UL) - 1 : 0, after);
            all = has_beside(m, names[i]);
        }
        if (all)
            return names[rank == 0];
    }
    return NULL;
}

/* Megatron gives each rank a folder, such as mp_rank_00, and its files the same names. */
static const char *other_ranks_folder(const Member *m)
{
    Member within = {m->disk, m->arena, path_folder(m->arena, m->folder),
                     path_join(m->arena, path_name(m->folder), m->name)};
    return other_rank(&within, "mp_rank");
}

/* DeepSpeed keeps each weight in the model's file, and again among the optimizer's masters. */
static const char *fellow_rank(const Member *m)
{
    const char *found = other_rank(m, "rank");
    found = found ? found : other_rank(m, "consolidated.");
    found = found ? found : other_ranks_folder(m);
    if (!found && str_ends(str(m->name), "_model_states.pt"))
        return neighbour(m, "_optim_states.pt");
    if (!found && str_ends(str(m->name), "_optim_states.pt"))
        return neighbour(m, "_model_states.pt");
    return found;
}

/* torch stores a replica once, and has a hidden .metadata. Paddle may store it in every rank's
 * file, and has a numbered .metadata. Both repeat each name, shape and dtype in the metadata. */
static const char *metadata_beside(const Member *m)
{
    return has_beside(m, ".metadata") ? ".metadata" : neighbour(m, ".metadata");
}

static void warn_of_one_rank(Model *model, const Member *m)
{
    model_warn(model,
               "'%s' is one file of a distributed checkpoint, and only its own pieces are shown; "
               "name its folder to open all of it",
               m->name);
}

static void note_distributed(Model *model, const Member *m)
{
    const char *metadata = metadata_beside(m), *fellow = neighbour(m, ".distcp");
    warn_of_one_rank(model, m);
    if (metadata)
        model_fix(
            model,
            arena_printf(m->arena, "'%s' describes this file, and would be out of step", metadata));
    if (fellow && metadata && *metadata != '.')
        model->why_read_only =
            arena_printf(m->arena, "'%s' may hold copies of its tensors", fellow);
}

static bool is_safetensors_of_rank(const Member *m)
{
    RankFile file;
    if (fits(m->name, "#_#.safetensors", &file))
        return neighbour(m, ".metadata") || has_beside(m, "0.metadata");
    if (!fits(m->name, "shard-#-model-#-of-#.safetensors", &file))
        return false;
    RankFiles shards = rank_files(m->disk, m->folder, "shard-#-model-#-of-#.safetensors");
    /* The file is among them, unless the folder cannot be listed. */
    return !shards.n || shards.at[shards.n - 1].number[0] > 1;
}

bool set_is_described_by(Disk *disk, const char *path)
{
    Member m = member_at(disk, path);
    RankFile file;
    if (strcmp(m.name, ".metadata") == 0 || fits(m.name, "__#.metadata", &file))
        return rank_files(disk, m.folder, "__#_#.distcp").n || has_beside(&m, "__0_0.distcp");
    return fits(m.name, "#.metadata", &file) &&
           (rank_files(disk, m.folder, "#_#.distcp").n || has_beside(&m, "0_0.distcp") ||
            rank_files(disk, m.folder, "#_#.safetensors").n || has_beside(&m, "0_0.safetensors"));
}

bool set_depends_on(Disk *disk, const char *path)
{
    Member m = member_at(disk, path);
    if (str_ends(str(m.name), ".distcp"))
        return metadata_beside(&m);
    if (strstr(m.name, "_world_size_") || str_ends(str(m.name), "_states.pt"))
        return fellow_rank(&m);
    return set_is_described_by(disk, path) || is_safetensors_of_rank(&m);
}

void set_note(Model *model)
{
    Member m = member_at(model->disk, model->main);
    ShardName shard;
    const char *fellow;
    if (str_ends_nocase(str(m.name), ".distcp")) {
        note_distributed(model, &m);
    } else if (str_ends(str(m.name), ".metadata")) {
        model_warn(model,
                   "'%s' only describes a distributed checkpoint, and the files that hold its "
                   "tensors are not beside it",
                   m.name);
    } else if (is_safetensors_of_rank(&m)) {
        warn_of_one_rank(model, &m);
        model_fix(model, "the other ranks' files would be out of step");
    } else if (shard_name_parse(m.name, &shard)) {
        model_warn(model,
                   "'%s' is shard %lu of %lu, and the others are not shown; name their folder "
                   "to open them all",
                   m.name, shard.number, shard.count);
    } else if ((fellow = fellow_rank(&m))) {
        model_warn(model,
                   "'%s' is one file of a distributed checkpoint, and the others, such as '%s', "
                   "are not shown",
                   m.name, fellow);
        model->why_read_only = arena_printf(m.arena, "'%s' may hold copies of its tensors", fellow);
    }
}
