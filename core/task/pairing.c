#include "core/task/pairing.h"

#include <stdlib.h>

int pairing_start(Pairing *p, Arena *arena, const Model *a, const Model *b, Choice *choice,
                  Err *err)
{
    *p = (Pairing){.arena = arena, .models = {a, b}};
    for (size_t i = 0; i < 2 && choice_is_made(choice); i++) {
        p->wanted[i] =
            choice_mark(arena, &(Choice){.only = choice->only, .values = true}, p->models[i]);
        p->undropped[i] =
            choice_mark(arena, &(Choice){.drop = choice->drop, .values = true}, p->models[i]);
    }
    return choice_check(arena, choice, a, b, err);
}

bool pairing_chooses(const Pairing *p, const Item *a, const Item *b)
{
    if (!p->wanted[0])
        return true;
    return ((a && p->wanted[0][a->index]) || (b && p->wanted[1][b->index])) &&
           (!a || p->undropped[0][a->index]) && (!b || p->undropped[1][b->index]);
}

static Couples only_chosen(const Pairing *p, Couples couples)
{
    size_t kept = 0;
    EACH (const Couple, c, couples)
        if (pairing_chooses(p, c->a, c->b))
            couples.at[kept++] = *c;
    couples.n = kept;
    return couples;
}

static Couple couple_of(const Listed *a, const Listed *b)
{
    return (Couple){.path = b   ? b->path
                            : a ? a->path
                                : "",
                    .old_path = a && b && strcmp(a->path, b->path) != 0 ? a->path : NULL,
                    .a = a ? a->item : NULL,
                    .b = b ? b->item : NULL};
}

/* Pairs the items by path, less its first `skip` bytes on each side. */
static Couples align(Arena *arena, Listing x, Listing y, const size_t skip[2])
{
    Couples couples = {0};
    for (size_t i = 0, k = 0; i < x.n || k < y.n;) {
        int order = i == x.n   ? 1
                    : k == y.n ? -1
                               : strcmp(x.at[i].path + skip[0], y.at[k].path + skip[1]);
        PUSH(arena, &couples,
             couple_of(order <= 0 ? &x.at[i] : NULL, order >= 0 ? &y.at[k] : NULL));
        i += order <= 0;
        k += order >= 0;
    }
    return couples;
}

Couples pair_values(const Pairing *p)
{
    return only_chosen(p, align(p->arena, model_list(p->arena, p->models[0], ITEM_VALUE),
                                model_list(p->arena, p->models[1], ITEM_VALUE), (size_t[2]){0}));
}

typedef VEC(size_t) Lengths;

/* The lengths of what all the paths start with, up to a dot or a slash: the longest first, and 0.
 */
static Lengths shared_prefixes(Arena *arena, Listing sorted)
{
    enum { MOST_TRIED = 8 };
    Lengths lengths = {0};
    const char *first = sorted.n > 1 ? sorted.at[0].path : "";
    size_t n = 0;
    while (first[n] && first[n] == sorted.at[sorted.n - 1].path[n])
        n++;
    for (; n && lengths.n < MOST_TRIED; n--)
        if (first[n - 1] == '.' || first[n - 1] == '/')
            PUSH(arena, &lengths, n);
    PUSH(arena, &lengths, 0);
    return lengths;
}

/* What the names start with on each side, where the rest of them is the same. */
typedef struct {
    Str prefixes[2];
    size_t votes, count;
} Guess;

static const char *guess_text(Arena *arena, Guess guess)
{
    while (guess.prefixes[0].n && guess.prefixes[1].n &&
           guess.prefixes[0].at[guess.prefixes[0].n - 1] ==
               guess.prefixes[1].at[guess.prefixes[1].n - 1]) {
        size_t n[2];
        for (size_t i = 0; i < 2; i++)
            for (n[i] = guess.prefixes[i].n - 1;
                 n[i] && !char_in(guess.prefixes[i].at[n[i] - 1], "./");)
                n[i]--;
        if (!str_eq(str_from(guess.prefixes[0], n[0]), str_from(guess.prefixes[1], n[1])))
            break;
        guess.prefixes[0].n = n[0];
        guess.prefixes[1].n = n[1];
    }
    return arena_printf(arena, "'%.*s*' -> '%.*s*'", STR_ARG(guess.prefixes[0]),
                        STR_ARG(guess.prefixes[1]));
}

/* Succeeds if every name of one model is in the other, once each model's names have lost the
 * prefix that they all share. */
static bool pair_all_bare(Pairing *p, Listing x, Listing y, Couples *out)
{
    Lengths of_x = shared_prefixes(p->arena, x), of_y = shared_prefixes(p->arena, y);
    for (size_t i = 0; x.n && y.n && i < of_x.n * of_y.n; i++) {
        Arena *scratch = arena_child(p->arena);
        size_t skip[] = {of_x.at[i / of_y.n], of_y.at[i % of_y.n]};
        Couples bare = align(scratch, x, y, skip);
        if (bare.n == x.n || bare.n == y.n) {
            Guess guess = {.prefixes = {{x.at[0].path, skip[0]}, {y.at[0].path, skip[1]}}};
            p->remark = arena_printf(p->arena, "paired the tensors by a prefix: %s",
                                     guess_text(p->arena, guess));
            *out = bare;
            return true;
        }
        arena_free(scratch);
    }
    return false;
}

/* The tensors of both models, each side under one kind of name. */
typedef struct {
    const Pairing *pairing;
    Listing sides[2];
    const char *notes[2]; /* the notes that give the names; NULL for paths */
    Map second;           /* from a name to its tensor on the second side */
} Naming;

static Str name_of(const Naming *n, size_t side, const Listed *listed)
{
    const Str *note = n->notes[side] ? item_note(listed->item, n->notes[side]) : NULL;
    return note ? *note : str(listed->path);
}

static const Listed *partner_of(const Naming *n, const Guess *guess, const Listed *listed,
                                Buf *room)
{
    Str name = name_of(n, 0, listed), prefix = guess->prefixes[0];
    if (name.n < prefix.n || !str_eq((Str){name.at, prefix.n}, prefix))
        return NULL;
    buf_cut(room, 0);
    buf_str(room, guess->prefixes[1]);
    buf_str(room, str_from(name, prefix.n));
    return map_get(&n->second, buf_view(room));
}

/* Where the part after the one at `start` starts, or past the end. */
static size_t next_part(Str name, size_t start)
{
    while (start < name.n && !char_in(name.at[start], "./"))
        start++;
    return start + 1;
}

enum { LONGEST_PREFIX = 8, MOST_ALIKE = 4, SAMPLES = 64 };
typedef VEC(Guess) Guesses;

static void vote(Arena *arena, Guesses *guesses, Str first, Str second)
{
    EACH (Guess, guess, *guesses) {
        if (str_eq(guess->prefixes[0], first) && str_eq(guess->prefixes[1], second)) {
            guess->votes++;
            return;
        }
    }
    PUSH(arena, guesses, (Guess){{first, second}, 1, 0});
}

/* Each sampled name votes for the prefixes before its longest ending that the other side has. */
static Guesses guess_prefixes(Arena *arena, const Naming *n)
{
    Guesses guesses = {0};
    Map before = {0}; /* from an ending on the second side to some prefixes that it follows */
    EACH (const Listed, listed, n->sides[1]) {
        Str name = name_of(n, 1, listed);
        for (size_t i = 0, at = 0; i <= LONGEST_PREFIX && at < name.n;
             i++, at = next_part(name, at)) {
            StrVec **known = (StrVec **)map_slot(arena, &before, str_from(name, at));
            *known = *known ? *known : NEW(arena, StrVec);
            if ((*known)->n < MOST_ALIKE)
                PUSH(arena, *known, (Str){name.at, at});
        }
    }
    for (size_t i = 0; i < n->sides[0].n; i += n->sides[0].n / SAMPLES + 1) {
        Str name = name_of(n, 0, &n->sides[0].at[i]);
        const StrVec *found = NULL;
        for (size_t at = 0; at < name.n && !found; at = next_part(name, at))
            if ((found = map_get(&before, str_from(name, at))))
                EACH (const Str, prefix, *found)
                    vote(arena, &guesses, (Str){name.at, at}, *prefix);
    }
    return guesses;
}

static size_t count_chosen(const Pairing *p, Listing side, size_t which)
{
    size_t count = 0;
    EACH (const Listed, listed, side)
        count += pairing_chooses(p, which ? NULL : listed->item, which ? listed->item : NULL);
    return count;
}

/* Gives the guess that pairs most names, if it pairs more than half of one side's, and in `rival`
 * another that pairs as many. */
static const Guess *best_guess(Arena *arena, Naming *n, const Guess **rival)
{
    const Pairing *p = n->pairing;
    Guesses guesses = guess_prefixes(arena, n);
    Buf room = {.arena = arena};
    const Guess *best = NULL;
    size_t most_votes = 0,
           counts[] = {count_chosen(p, n->sides[0], 0), count_chosen(p, n->sides[1], 1)};
    EACH (Listed, listed, n->sides[1])
        *map_slot(arena, &n->second, name_of(n, 1, listed)) = listed;
    EACH (const Guess, guess, guesses)
        most_votes = MAX(most_votes, guess->votes);
    EACH (Guess, guess, guesses) {
        for (size_t i = 0; 4 * guess->votes >= most_votes && i < n->sides[0].n; i++) {
            const Listed *partner = partner_of(n, guess, &n->sides[0].at[i], &room);
            guess->count += partner && pairing_chooses(p, n->sides[0].at[i].item, partner->item);
        }
        if (!best || guess->count >= best->count)
            *rival = best && guess->count == best->count ? guess : NULL;
        best = !best || guess->count > best->count ? guess : best;
    }
    bool bare = best && !best->prefixes[0].n && !best->prefixes[1].n;
    return best && best->count > (bare || p->wanted[0] ? 0 : 1) &&
                   2 * best->count > MIN(counts[0], counts[1])
               ? best
               : NULL;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const Couple *)a)->path, ((const Couple *)b)->path);
}

static Couples pair_as_guessed(Arena *arena, const Naming *n, const Guess *guess)
{
    Couples couples = {0};
    Buf room = {.arena = arena};
    bool *taken = NEW_ARRAY(arena, bool, n->sides[1].n);
    EACH (const Listed, listed, n->sides[0]) {
        const Listed *partner = partner_of(n, guess, listed, &room);
        partner = partner && !taken[partner - n->sides[1].at] ? partner : NULL;
        if (partner)
            taken[partner - n->sides[1].at] = true;
        PUSH(arena, &couples, couple_of(listed, partner));
    }
    for (size_t i = 0; i < n->sides[1].n; i++)
        if (!taken[i])
            PUSH(arena, &couples, couple_of(NULL, &n->sides[1].at[i]));
    if (couples.n)
        qsort(couples.at, couples.n, sizeof *couples.at, by_path);
    return couples;
}

static bool has_note(Listing side, const char *note)
{
    EACH (const Listed, listed, side)
        if (item_note(listed->item, note))
            return true;
    return false;
}

/* Returns false if no guess fits the kinds of name that `n` uses. */
static bool pair_most(Pairing *p, Naming n, Couples *out)
{
    Arena *arena = p->arena;
    const Guess *rival = NULL;
    for (size_t i = 0; i < 2; i++)
        if (n.notes[i] && !has_note(n.sides[i], n.notes[i]))
            return false;
    const Guess *best = best_guess(arena, &n, &rival);
    if (best && rival) {
        p->remark = arena_printf(
            arena,
            "the tensors are not paired, as both %s and %s fit; choose with --only or --drop",
            guess_text(arena, *best), guess_text(arena, *rival));
    } else if (best) {
        bool prefixed = best->prefixes[0].n || best->prefixes[1].n,
             named = n.notes[0] || n.notes[1];
        p->remark =
            arena_printf(arena, "paired the tensors by %s%s%s%s",
                         named ? "their training names" : "", named && prefixed ? " and " : "",
                         prefixed ? "a prefix: " : "", prefixed ? guess_text(arena, *best) : "");
        *out = pair_as_guessed(arena, &n, best);
    }
    return best;
}

Couples pair_tensors(Pairing *p, bool by_training_names)
{
    /* A Paddle pickle has the program's name for a tensor as its "name". */
    static const char *const notes[][2] = {
        {NULL, NULL},
        {"structured_name", "structured_name"},
        {"structured_name", NULL},
        {NULL, "structured_name"},
        {"structured_name", "name"},
        {"name", "structured_name"},
        {NULL, "name"},
        {"name", NULL},
    };
    Listing x = model_list(p->arena, p->models[0], ITEM_TENSOR),
            y = model_list(p->arena, p->models[1], ITEM_TENSOR);
    Couples couples = align(p->arena, x, y, (size_t[2]){0});
    bool done = couples.n < x.n + y.n || pair_all_bare(p, x, y, &couples);
    for (size_t i = 0; !done && i < (by_training_names ? COUNT(notes) : 1); i++)
        done = pair_most(p, (Naming){p, {x, y}, {notes[i][0], notes[i][1]}, {0}}, &couples);
    return only_chosen(p, couples);
}
