#include "fs/edit/agree.h"

#include "core/model/nest.h"
#include "core/surgery/cycle.h"
#include "core/surgery/plan.h"
#include "fs/edit/alone.h"
#include "fs/edit/rules.h"
#include "fs/tree/content.h"
#include "fs/tree/link.h"
#include "fs/tree/program.h"

static const ProgramRules *rules_of(const Tree *tree)
{
    const Model *model = tree->store.model;
    return model->programs.n ? model->parts.at[0]->format->rules : NULL;
}

/* A declared tensor's layout, and the ready change that gives it. */
typedef struct {
    const Item *item;
    ProposedLayout proposed;
    Ruling *cause;
} Relayout;

typedef struct {
    Judgement *j;
    Proposal *proposal;
    VEC(Relayout *) relayouts;
    Map ruling_of_field;
    bool rewires; /* a field other than an attribute is written */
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
    propose_layout(h->proposal, relayout->item, &relayout->proposed);
    PUSH(h->j->arena, &h->relayouts, relayout);
}

static bool is_addition(const Ruling *ruling)
{
    const Link *link = ruling->link;
    return link && ruling->verdict == READY && link->state == NAME_NEW &&
           role_of(link->node) == AREA_PARAMS && !link->node->folder;
}

static void propose_name_change(Hearing *h, Ruling *ruling)
{
    const Link *link = ruling->link;
    const Var *var = link->origin ? link->origin->var : link_var(link);
    if (name_is_gone(link->state) && link_op(link))
        propose_op_removal(h->proposal, link_op(link), ruling);
    else if (name_is_gone(link->state) && var)
        propose_var_removal(h->proposal, var, ruling);
    else if (link_var(link))
        propose_name(h->proposal, var, link_key(h->j->arena, link), ruling);
}

static void propose_all(Hearing *h)
{
    EACH_RULING (ruling, h->j) {
        if (ruling->link)
            propose_place(h, ruling->link);
        if (is_addition(ruling))
            propose_addition(h->proposal, link_whole_key(h->j->arena, h->j->tree, ruling->link));
        if (ruling->link && ruling->verdict == READY)
            propose_name_change(h, ruling);
        if (!ruling->file || ruling->verdict != READY)
            continue;
        const Field *field = program_field(ruling->file);
        if (field) {
            propose_value(h->proposal, field, &ruling->value);
            map_put_by_address(h->j->arena, &h->ruling_of_field, field, ruling);
            h->rewires |= field->role != ROLE_ATTR;
        }
        for (const Link *name = ruling->file->names; name; name = name->next_name)
            if (name->state == NAME_STORED)
                propose_place(h, name);
    }
}

static bool hold_layouts(const Hearing *h, const ProgramRules *rules)
{
    bool held = false;
    Err why;
    for (size_t i = 0; i < h->relayouts.n; i++)
        if (rules->check_layout(h->proposal, h->relayouts.at[i]->item, &why) < 0)
            held = hold_back(h->j, h->relayouts.at[i]->cause, INVALID, why.msg);
    return held;
}

static bool hold_fields(const Hearing *h, const ProgramRules *rules)
{
    bool held = false;
    Err why;
    EACH_RULING (ruling, h->j) {
        const Field *field = ruling->verdict == READY ? program_field(ruling->file) : NULL;
        int rc = field ? rules->check_field(h->proposal, field, &why) : 0;
        if (rc < 0 && field->role == ROLE_INPUT)
            cycle_explain(h->proposal, field, &why);
        if (rc < 0)
            held = hold_back(h->j, ruling, rc == -ENODATA ? WAITING : INVALID, why.msg);
    }
    return held;
}

static bool hold_additions(const Hearing *h, const ProgramRules *rules)
{
    Judgement *j = h->j;
    bool held = false;
    Err why;
    EACH_RULING (ruling, j)
        if (is_addition(ruling) && h->proposal->model->declared &&
            rules->check_addition(h->proposal, link_whole_key(j->arena, j->tree, ruling->link),
                                  &why) < 0)
            held = hold_back(j, ruling, WAITING, why.msg);
    return held;
}

static bool touches_program(const Ruling *ruling)
{
    const Link *link = ruling->link;
    return role_of(link ? link->node : ruling->file) == AREA_PROGRAM ||
           (link && name_is_gone(link->state) && link->origin && link->origin->var);
}

static bool hold_surgery(const Hearing *h)
{
    Judgement *j = h->j;
    bool held = false;
    Err why;
    if (!h->rewires && !h->proposal->removals.n && !h->proposal->new_names.n)
        return false;
    if (surgery_plan(h->proposal, &j->plan, &why) < 0)
        EACH_RULING (ruling, j)
            if (ruling->verdict == READY && touches_program(ruling))
                held = hold_back(j, ruling, INVALID, why.msg);
    EACH (const Objection, objection, j->plan.objections) {
        Ruling *ruling = map_get_by_address(&h->ruling_of_field, objection->cause);
        ruling = ruling ? ruling : (Ruling *)objection->cause;
        if (ruling->verdict == READY || !objection->waits)
            held = hold_back(j, ruling, objection->waits ? WAITING : INVALID, objection->why);
    }
    return held;
}

bool hold_disagreeing(Judgement *j)
{
    const ProgramRules *rules = rules_of(j->tree);
    Hearing h = {.j = j, .proposal = &j->proposal};
    j->proposal = (Proposal){.arena = j->arena, .model = model_stored(j->tree->store.model)};
    j->plan = (SurgeryPlan){0};
    if (!rules)
        return false;
    propose_all(&h);
    return hold_layouts(&h, rules) || hold_fields(&h, rules) || hold_additions(&h, rules) ||
           hold_surgery(&h);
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
        Value *value = program_field(file) ? NEW(&q->arena, Value) : NULL;
        if (value && judge_content(q->tree, &q->arena, file, value, err) == READY)
            propose_value(&proposal, program_field(file), value);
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
