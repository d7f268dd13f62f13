#include "fs/edit/blame.h"

#include "fs/edit/attempt.h"

typedef struct {
    Tree *tree;
    Moment moment;
    Attempt whole;
    bool *left_out;        /* by place in the list of changes */
    VEC(size_t) suspects;  /* the places of those that are ready */
    const char **refusals; /* by place */
} Search;

static int try_plan(const Search *s, Err *err)
{
    Attempt attempt = {.tree = s->tree};
    int rc = attempt_judge(&attempt, s->moment, s->left_out, err);
    if (rc == 0)
        rc = attempt_plan(&attempt, PLAN_ALWAYS, err);
    attempt_free(&attempt);
    return rc;
}

static void leave_out(Search *s, size_t first, size_t past, bool out)
{
    for (size_t i = first; i < past; i++)
        s->left_out[s->suspects.at[i]] = out;
}

/* The judgement holds back a change that needs another which is still left out, so the two are
 * tried together later. */
static int admit(Search *s, size_t first, size_t past, Err *err)
{
    leave_out(s, first, past, false);
    int rc = try_plan(s, err);
    if (!is_refusal(rc))
        return rc;
    leave_out(s, first, past, true);
    if (past - first == 1) {
        s->refusals[s->suspects.at[first]] = arena_str(&s->whole.arena, str(err->msg)).at;
        return 0;
    }
    size_t middle = first + (past - first) / 2;
    TRY(admit(s, first, middle, err));
    return admit(s, middle, past, err);
}

static int search(void *context, Err *err)
{
    Search *s = context;
    Arena *arena = &s->whole.arena;
    TRY(attempt_judge(&s->whole, s->moment, NULL, err));
    const Judgement *j = &s->whole.judgement;
    s->left_out = NEW_ARRAY(arena, bool, j->rulings.n);
    s->refusals = NEW_ARRAY(arena, const char *, j->rulings.n);
    for (size_t i = 0; i < j->rulings.n; i++)
        if (j->rulings.at[i].verdict == READY)
            PUSH(arena, &s->suspects, i);
    /* If a plan with no changes fails too, none of them is to blame. */
    leave_out(s, 0, s->suspects.n, true);
    TRY(try_plan(s, err));
    return s->suspects.n ? admit(s, 0, s->suspects.n, err) : 0;
}

int blame_changes(Tree *tree, Moment moment, Err *err)
{
    Search s = {.tree = tree, .moment = moment, .whole.tree = tree};
    int rc = UNLOCKED(tree, arena_guard(search, &s, err));
    for (size_t i = 0; rc >= 0 && i < s.whole.judgement.rulings.n; i++) {
        if (s.refusals[i]) {
            change_refuse(tree, s.whole.judgement.rulings.at[i].change, s.refusals[i]);
            rc++;
        }
    }
    attempt_free(&s.whole);
    return rc;
}
