#include "fs/edit/prune.h"

#include "core/base/text.h"
#include "core/surgery/prune.h"
#include "fs/edit/attempt.h"
#include "fs/edit/places.h"
#include "fs/tree/node.h"
#include "fs/tree/program.h"

typedef struct {
    Attempt attempt;
    Pruning pruning;
    Map unneeded; /* by the address of an op or a variable */
    Buf report;
} Job;

/* A removal that is held back is no obstacle, as it may be waiting for this pruning. Any other
 * change to the program that is held back might change what the outputs need. */
static int check_settled(const Judgement *j, Err *err)
{
    if (j->empties)
        return FAIL(err, EBUSY,
                    "the pending removals would empty the checkpoint; commit or revert them first");
    EACH_RULING (ruling, j) {
        const Field *field = program_field(ruling->file);
        Buf path = {.arena = j->arena};
        if (!field || ruling->verdict <= READY)
            continue;
        node_path(&path, ruling->file);
        return FAIL(err, EBUSY, "nothing is pruned while %s is pending: %s", path.at, ruling->why);
    }
    return 0;
}

static int find_unneeded(void *context, Err *err)
{
    Job *job = context;
    Arena *arena = &job->attempt.arena;
    const Pruning *pruning = &job->pruning;
    Buf summary = {.arena = job->report.arena = arena};
    TRY(attempt_judge(&job->attempt, AT_QUIET, NULL, err));
    TRY(check_settled(&job->attempt.judgement, err));
    TRY(prune_find(&job->attempt.judgement.proposal, &job->pruning, err));
    for (size_t i = 0; i < pruning->ops.n; i++)
        map_put_by_address(arena, &job->unneeded, pruning->ops.at[i], job);
    for (size_t i = 0; i < pruning->vars.n; i++)
        map_put_by_address(arena, &job->unneeded, pruning->vars.at[i], job);
    prune_print(&summary, pruning);
    text_line(&job->report, buf_view(&summary));
    for (size_t i = 0; i < pruning->remarks.n; i++)
        text_line(&job->report, str(pruning->remarks.at[i]));
    return 0;
}

static void remove_if_unneeded(void *context, Link *link)
{
    Job *job = context;
    if (name_is_live(link->state) && map_get_by_address(&job->unneeded, link->node->part)) {
        name_remove_all(job->attempt.tree, link);
        node_changed(link->folder);
    }
}

int edit_prune(Editor *ed, Buf *report, Err *err)
{
    Tree *tree = &ed->tree;
    Job job = {.attempt.tree = tree};
    if (!tree->store.writable)
        return FAIL(err, EROFS, "the mount is read-only");
    if (ed->writers)
        return FAIL(err, EBUSY, "a file is still open for writing");
    TRY(tree_check_usable(tree, err));
    int rc = UNLOCKED(tree, arena_guard(find_unneeded, &job, err));
    if (rc == 0 && job.unneeded.n)
        rc = program_visit(tree, tree->top[AREA_PROGRAM], remove_if_unneeded, &job, err);
    if (rc == 0)
        buf_str(report, buf_view(&job.report));
    if (rc == 0 && ed->batch && job.unneeded.n)
        buf_puts(report, "those removals are pending, and are committed with the rest\n");
    attempt_free(&job.attempt);
    return rc;
}
