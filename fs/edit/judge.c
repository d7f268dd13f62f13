#include "fs/edit/judge.h"

#include "fs/edit/agree.h"
#include "fs/edit/alone.h"
#include "fs/edit/depend.h"
#include "fs/edit/guard.h"
#include "fs/edit/inputs.h"
#include "fs/tree/node.h"

static void judge_one(Judgement *j, Ruling *ruling, Moment moment)
{
    Err why;
    why.msg[0] = '\0';
    Verdict verdict = ruling->link
                          ? judge_name(j->tree, ruling->link, moment != AT_FLUSH, &why)
                          : judge_content(j->tree, j->arena, ruling->file, &ruling->value, &why);
    hold_back(j, ruling, verdict, why.msg);
}

Judgement judge_all(Tree *tree, Arena *arena, Moment moment, const bool *left_out)
{
    Judgement j = {.tree = tree, .arena = arena};
    EACH_CHANGE (change, tree)
        j.rulings.cap++;
    j.rulings.at = NEW_ARRAY(arena, Ruling, j.rulings.cap);
    EACH_CHANGE (change, tree) {
        Ruling *ruling = &j.rulings.at[j.rulings.n];
        *ruling = (Ruling){.change = change, .link = change_link(change)};
        ruling->file = ruling->link ? NULL : change_content(change)->node;
        map_put_by_address(arena, &j.ruling_of, change, ruling);
        judge_one(&j, ruling, moment);
        if (left_out && left_out[j.rulings.n] && ruling->verdict == READY)
            hold_back(&j, ruling, WAITING, "it is left out");
        j.rulings.n++;
    }
    /* If the content of a new file is not ready, the user is told only of that, and not of its
     * name. */
    EACH_RULING (ruling, &j) {
        const Link *link = ruling->link;
        if (link && link->state == NAME_NEW && node_is_plain(link->node) &&
            !is_ready(content_ruling(&j, link->node)))
            hold_back(&j, ruling, IGNORED, NULL);
    }
    translate_inputs(&j);
    guard_emptying(&j, moment);
    while (hold_dependents(&j) || hold_disagreeing(&j))
        continue;
    return j;
}
