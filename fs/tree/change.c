#include "fs/tree/change.h"

#include <stdlib.h>

void change_add(Tree *tree, Change *change)
{
    change->previous = tree->last_change;
    change->next = NULL;
    *(tree->last_change ? &tree->last_change->next : &tree->changes) = change;
    tree->last_change = change;
    tree->revision++;
}

void change_remove(Tree *tree, Change *change)
{
    *(change->previous ? &change->previous->next : &tree->changes) = change->next;
    *(change->next ? &change->next->previous : &tree->last_change) = change->previous;
    change_renew(tree, change);
}

void change_renew(Tree *tree, Change *change)
{
    free(change->refusal);
    change->refusal = NULL;
    tree->revision++;
}

void change_refuse(Tree *tree, Change *change, const char *why)
{
    change_renew(tree, change);
    change->refusal = strdup(why);
}
