/* A torch.save for each rank, named NAME_world_size_W_rank_R.pt. The files' trees are laid over
 * each other. What is sharded is gathered, what all ranks have alike shows once, and anything else
 * shows for each rank. */
#include "core/base/path.h"
#include "core/codec/zip.h"
#include "core/format/entries.h"
#include "core/format/sets.h"
#include "core/format/torch/sharded.h"
#include "core/format/torch/types.h"
#include "core/model/strides.h"

#include <inttypes.h>

#define MEMBER "*_world_size_#_rank_#.pt"
enum { WORLD, RANK };

typedef struct {
    RankArchive archive; /* first, so that its walk leads here */
    const Dialect *plain;
    Arena *scratch;
    Map *sharded; /* by the address of an item */
} Rank;

/* An item of one rank's file. */
typedef struct {
    size_t rank;
    const Item *item;
} Peer;

typedef VEC(Peer) Peers;

typedef struct {
    Spread *spread;
    Arena *scratch;
    Map sharded;
    Map tensor_of; /* by the addresses of a tensor's pieces, as a tie is a tie in every file */
} Merger;

static int add_sharded(Walk *walk, Item *folder, Str key, Pk *node, Err *err)
{
    Rank *rank = (Rank *)walk;
    Sharded *sharded;
    if (!sharded_recognizes(node))
        return rank->plain->add(walk, folder, key, node, err);
    int rc = walk_enter(walk, node, err);
    if (rc <= 0)
        return rc < 0 ? rc : DAMAGED(err, "it is a piece of itself");
    TRY(sharded_read(rank->scratch, &rank->archive, node, &sharded, err));
    walk_leave(walk, node);
    map_put_by_address(rank->scratch, rank->sharded, walk_add_item(walk, folder, ITEM_VALUE, key),
                       sharded);
    return 1;
}

static int read_rank(Merger *m, const char *folder, const char *name, Err *err)
{
    Arena *graph = arena_child(m->scratch);
    Rank rank = {.scratch = m->scratch, .sharded = &m->sharded};
    TRY(rank_open(m->spread, graph, folder, name, &rank.archive, err));
    Walk *walk = &rank.archive.walk;
    Dialect dialect = *(rank.plain = walk->dialect);
    dialect.add = add_sharded;
    walk->dialect = &dialect;
    int rc = walk_root(walk, err);
    if (rc < 0 || (rc = model_finish(walk->model, err)) < 0)
        return FAIL_WITHIN(err, rc, "'%s'", name);
    arena_free(graph);
    return 0;
}

static const Holder *file_of(const Merger *m, const Peer *peer)
{
    return &m->spread->files.at[peer->rank];
}

/* A plain tensor is one piece. */
static Sharded *pieces_of(const Merger *m, const Item *item)
{
    static const int64_t origin[MOST_DIMENSIONS];
    Sharded *sharded = map_get_by_address(&m->sharded, item);
    if (sharded || item->kind != ITEM_TENSOR)
        return sharded;
    sharded = NEW(m->scratch, Sharded);
    *sharded = (Sharded){.dtype = item->tensor->dtype, .shape = item->tensor->shape};
    PUSH(m->scratch, &sharded->pieces, (LocalPiece){item->tensor, origin});
    return sharded;
}

static int gather(Merger *m, Item *item, Peers peers, Err *err)
{
    const Sharded *first = pieces_of(m, peers.at[0].item);
    Arena *arena = &m->spread->model->arena;
    Buf identity = {.arena = m->scratch};
    Whole *whole = NULL;
    if (first)
        TRY(whole_new(m->spread, str(item_label(m->scratch, item)), first->dtype, first->shape,
                      &whole, err));
    EACH (const Peer, peer, peers) {
        const Sharded *its = pieces_of(m, peer->item);
        if (!first || !its || its->dtype != first->dtype || !shape_eq(its->shape, first->shape))
            return DAMAGED(err, "'%s' and '%s' disagree on what it is, so they are of two saves",
                           path_name(file_of(m, peers.at)->file->path),
                           path_name(file_of(m, peer)->file->path));
        EACH (const LocalPiece, piece, its->pieces) {
            Box box;
            TRY(whole_box(whole, *file_of(m, peer), piece->tensor, piece->start,
                          piece->tensor->shape.dim, &box, err));
            PUSH(arena, &whole->gathering.boxes, box);
            buf_add(&identity, &piece->tensor, sizeof(Tensor *));
            buf_add(&identity, piece->start, first->shape.rank * sizeof(int64_t));
        }
    }
    Tensor **tied = (Tensor **)map_slot(m->scratch, &m->tensor_of, buf_view(&identity));
    if (!*tied || !identity.n)
        TRY(whole_finish(whole, tied, err));
    item->tensor = *tied;
    return 0;
}

static uint32_t crc_of(const Tensor *tensor)
{
    const ZipEntry *entry = tensor->storage->own;
    return entry && tensor_is_plain(tensor) && tensor->extent == entry->size ? entry->crc : 0;
}

static int are_alike(const Item *a, const Item *b, Err *err)
{
    if (a->kind != b->kind || a->kind == ITEM_FOLDER)
        return a->kind == b->kind;
    if (a->kind == ITEM_VALUE)
        return value_eq(&a->field->value, &b->field->value);
    const Tensor *x = a->tensor, *y = b->tensor;
    if (x->dtype != y->dtype || !shape_eq(x->shape, y->shape))
        return 0;
    return crc_of(x) && crc_of(y) ? crc_of(x) == crc_of(y)
                                  : blob_equal(blob_whole(x->bytes), blob_whole(y->bytes), err);
}

static int merge_folders(Merger *m, Item *into, Peers peers, Err *err);

static int merge(Merger *m, Item *folder, Str key, Peers peers, Err *err)
{
    Model *model = m->spread->model;
    const Item *first = peers.at[0].item;
    bool is_sharded = false;
    int alike = 1;
    EACH (const Peer, peer, peers)
        is_sharded |= map_get_by_address(&m->sharded, peer->item) != NULL;
    for (size_t i = 1; i < peers.n && alike && !is_sharded; i++)
        TRY(alike = are_alike(first, peers.at[i].item, err));
    ItemKind kind = is_sharded ? ITEM_TENSOR : alike ? first->kind : ITEM_FOLDER;
    Item *item = model_add_item(model, m->spread->part, folder, kind, key);
    bool is_own = str_eq(key, first->key);
    item->flags = alike ? first->flags & ~(ITEM_PARAMS | ITEM_META) : ITEM_FREE | ITEM_OPEN;
    item->flags = is_own ? item->flags | (first->flags & ITEM_NUMBERED)
                         : (item->flags & ~ITEM_NUMBERED) | ITEM_FREE;
    item->odd_key = is_own ? first->odd_key : NULL;
    if (kind == ITEM_VALUE)
        item->field = first->field;
    for (size_t i = 0; i < peers.n && !alike; i++)
        TRY(merge(m, item, str(arena_printf(&model->arena, "rank_%zu", peers.at[i].rank)),
                  (Peers){&peers.at[i], 1, 1}, err));
    int rc = kind == ITEM_TENSOR ? gather(m, item, peers, err) : 0;
    if (rc < 0)
        return FAIL_WITHIN(err, rc, "'%s' of '%s'", item_label(m->scratch, item),
                           path_name(file_of(m, peers.at)->file->path));
    return kind == ITEM_FOLDER && alike ? merge_folders(m, item, peers, err) : 0;
}

static int merge_folders(Merger *m, Item *into, Peers peers, Err *err)
{
    VEC(Peers *) groups = {0};
    Map group_named = {0};
    EACH (const Peer, peer, peers) {
        EACH_CHILD (item, peer->item) {
            Peers **group = (Peers **)map_slot(m->scratch, &group_named, str(item->name));
            if (!*group)
                PUSH(m->scratch, &groups, *group = NEW(m->scratch, Peers));
            PUSH(m->scratch, *group, (Peer){peer->rank, item});
        }
    }
    for (size_t i = 0; i < groups.n; i++)
        TRY(merge(m, into, groups.at[i]->at[0].item->key, *groups.at[i], err));
    return 0;
}

static bool is_of_set(const RankFile *a, const RankFile *b)
{
    return str_eq(a->wild, b->wild) && a->number[WORLD] == b->number[WORLD];
}

/* How well a set's name matches the prefix, or "model" if there is no prefix. */
static int fitness(Arena *arena, const RankFile *file, const char *prefix)
{
    if (prefix)
        return str_is(file->wild, prefix) ||
               str_is(str(prefix), arena_printf(arena, "%.*s_world_size_%" PRIu64,
                                                STR_ARG(file->wild), file->number[WORLD]));
    return 1 + str_starts(file->wild, "model") + str_is(file->wild, "model");
}

/* Gives a file of the set that is meant, or NULL. */
static int choose_set(Disk *disk, const char *folder, const char *prefix, const RankFile **out,
                      Err *err)
{
    RankFiles files = rank_files(disk, folder, MEMBER);
    const RankFile *rival = NULL;
    int best = 0;
    *out = NULL;
    EACH (const RankFile, file, files) {
        int fit = fitness(disk->arena, file, prefix);
        if (fit > best) {
            best = fit;
            *out = file;
            rival = NULL;
        } else if (fit && fit == best && !is_of_set(file, *out)) {
            rival = file;
        }
    }
    if (rival)
        return FAIL(err, ENOTUNIQ,
                    "'%s' and '%s' are of two saves; name one by the start of its files' names, "
                    "as in '%s/%.*s_world_size_%" PRIu64 "'",
                    (*out)->name.at, rival->name.at, folder, STR_ARG(rival->wild),
                    rival->number[WORLD]);
    /* The only file of a single rank opens as any other torch.save. */
    if (files.n == 1 && files.at->number[WORLD] == 1 && !prefix)
        *out = NULL;
    return 0;
}

static int load(Model *model, Part *part, Err *err)
{
    Merger m = {.spread = spread_new(model, part), .scratch = arena_child(&model->arena)};
    bool is_folder = disk_has_folder(model->disk, model->main);
    const char *folder = is_folder ? model->main : path_folder(m.scratch, model->main);
    const RankFile *set;
    Peers roots = {0};
    TRY(choose_set(model->disk, folder, is_folder ? NULL : path_name(model->main), &set, err));
    if (!set || !set->number[WORLD])
        return DAMAGED(err, "its files are missing");
    for (size_t rank = 0; rank < set->number[WORLD]; rank++) {
        TRY(read_rank(&m, folder,
                      arena_printf(m.scratch, "%.*s_world_size_%" PRIu64 "_rank_%zu.pt",
                                   STR_ARG(set->wild), set->number[WORLD], rank),
                      err));
        PUSH(m.scratch, &roots, (Peer){rank, m.spread->files.at[rank].model->root});
    }
    model->root->flags = roots.at[0].item->flags & (ITEM_LIST | ITEM_TUPLE | ITEM_OPEN);
    TRY(merge_folders(&m, model->root, roots, err));
    torch_note_optimizers(model);
    arena_free(m.scratch);
    return 0;
}

static int probe_folder(Probe *probe, const char *prefix, Err *err)
{
    const RankFile *set;
    TRY(choose_set(probe->disk, probe->path, prefix, &set, err));
    if (set && prefix)
        probe->main = path_join(probe->disk->arena, probe->path, prefix);
    return set != NULL;
}

const Format format_torch_ranks = {
    .name = "torch-ranks",
    .notes = TORCH_NOTES,
    .framework = TORCH_FRAMEWORK,
    .read_only = "it is a file for each rank",
    .ties = true,
    .probe_folder = probe_folder,
    .load = load,
    .verify = spread_verify,
    .check_replicas = spread_check_replicas,
};
