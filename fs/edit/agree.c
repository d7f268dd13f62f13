#include "fs/edit/agree.h"

#include "core/model/nest.h"
#include "fs/edit/alone.h"
#include "fs/edit/rules.h"
#include "fs/tree/content.h"
#include "fs/tree/link.h"

static const ProgramRules *rules_of(const Tree *tree)
{
    const Model *model = tree->store.model;
    return model->programs.n ? model->parts.at[0]->format->rules : NULL;
}

static bool is_program_field(const Node *file)
{
    return file && file->field && role_of(file) == AREA_PROGRAM;
}

/* A declared tensor's layout, and the ready change that gives it. */
typedef struct {
    const Item *item;
    ProposedLayout proposed;
    Ruling *cause;
} Relayout;

typedef struct {
    Judgement *j;
    Proposal proposal;
    VEC(Relayout *) relayouts;
} Hearing;

static void propose_place(Hearing *h, const Link *link)
{
    const Item *item = link->origin;
    if (!item || !item->var || item->kind != ITEM_TENSOR)
        return;
    Ruling *name = name_ruling(h->j, link);
    if (is_ready(name) && name_is_gone(link->state))
        return;
    bool retargeted = is_ready(name) && link_is_retargeted(link);
    const Node *node = retargeted ? link->node : h->j->tree->node_of[item->tensor->index];
    Ruling *content = node ? content_ruling(h->j, node) : NULL;
    if (!node || !(retargeted || is_ready(content)))
        return;
    Relayout *relayout = NEW(h->j->arena, Relayout);
    *relayout = (Relayout){.item = item_stored(item), .cause = is_ready(content) ? content : name};
    if (is_ready(content))
        node_layout(node, &relayout->proposed.layout);
    else
        relayout->proposed.layout = layout_of(node->tensor->dtype, node->tensor->shape);
    relayout->proposed.cast = is_ready(content) && content_is_cast(node);
    propose_layout(&h->proposal, relayout->item, &relayout->proposed);
    PUSH(h->j->arena, &h->relayouts, relayout);
}

static bool is_addition(const Ruling *ruling)
{
    const Link *link = ruling->link;
    return link && ruling->verdict == READY && link->state == NAME_NEW &&
           role_of(link->node) == AREA_PARAMS && !link->node->folder;
}

static void propose_all(Hearing *h)
{
    EACH_RULING (ruling, h->j) {
        if (ruling->link)
            propose_place(h, ruling->link);
        if (is_addition(ruling))
            propose_addition(&h->proposal, link_whole_key(h->j->arena, h->j->tree, ruling->link));
        if (!ruling->file || ruling->verdict != READY)
            continue;
        if (is_program_field(ruling->file))
            propose_value(&h->proposal, ruling->file->field, &ruling->value);
        for (const Link *name = ruling->file->names; name; name = name->next_name)
            if (name->state == NAME_STORED)
                propose_place(h, name);
    }
}

static int check_membership(const Hearing *h, const Ruling *ruling, Err *err)
{
    const ProgramRules *rules = rules_of(h->j->tree);
    const Link *link = ruling->link;
    if (is_addition(ruling) && h->proposal.model->declared)
        return rules->check_addition(&h->proposal, link_whole_key(h->j->arena, h->j->tree, link),
                                     err);
    if (link && name_is_gone(link->state) && link->origin && link->origin->var)
        return rules->check_removal(&h->proposal, item_stored(link->origin), err);
    return 0;
}

bool hold_disagreeing(Judgement *j)
{
    const ProgramRules *rules = rules_of(j->tree);
    Hearing h = {.j = j,
                 .proposal = {.arena = j->arena, .model = model_stored(j->tree->store.model)}};
    bool held = false;
    Err why;
    if (!rules)
        return false;
    propose_all(&h);
    for (size_t i = 0; i < h.relayouts.n; i++)
        if (rules->check_layout(&h.proposal, h.relayouts.at[i]->item, &why) < 0)
            held = hold_back(j, h.relayouts.at[i]->cause, INVALID, why.msg);
    if (held)
        return true;
    EACH_RULING (ruling, j)
        if (ruling->verdict == READY && is_program_field(ruling->file) &&
            rules->check_field(&h.proposal, ruling->file->field, &why) < 0)
            held = hold_back(j, ruling, INVALID, why.msg);
    if (held)
        return true;
    EACH_RULING (ruling, j)
        if (ruling->verdict == READY && check_membership(&h, ruling, &why) < 0)
            held = hold_back(j, ruling, WAITING, why.msg);
    return held;
}

typedef struct {
    const Tree *tree;
    const Item *item;
    ProposedLayout proposed;
    Arena arena;
} Question;

static int answer(void *context, Err *err)
{
    Question *q = context;
    Proposal proposal = {.arena = &q->arena, .model = model_stored(q->tree->store.model)};
    EACH_CHANGE (change, q->tree) {
        const Node *file = change_content(change) ? change_content(change)->node : NULL;
        Value *value = is_program_field(file) ? NEW(&q->arena, Value) : NULL;
        if (value && judge_content(q->tree, &q->arena, file, value, err) == READY)
            propose_value(&proposal, file->field, value);
    }
    propose_layout(&proposal, q->item, &q->proposed);
    return rules_of(q->tree)->check_layout(&proposal, q->item, err);
}

int check_agreement(const Tree *tree, const Link *link, const Layout *layout, bool cast, Err *err)
{
    const Item *item = link ? link->origin : NULL;
    if (!item || !item->var || !layout_differs(item->tensor, layout))
        return 0;
    Question question = {.tree = tree, .item = item_stored(item), .proposed = {*layout, cast}};
    int rc = arena_guard(answer, &question, err);
    arena_free(&question.arena);
    return rc;
}
