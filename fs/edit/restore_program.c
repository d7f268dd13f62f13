#include "fs/edit/restore_program.h"

#include "core/base/path.h"
#include "fs/edit/places.h"
#include "fs/edit/revert.h"
#include "fs/edit/rules.h"
#include "fs/tree/folder.h"
#include "fs/tree/link.h"
#include "fs/tree/program.h"

static int resolve(Restorer *r, Json *entry, Map *claimed, Link **out, Err *err)
{
    Node *folder;
    TRY(tree_resolve(r->tree, entry_text(entry, "from"), &folder, err));
    Link *link = folder->names;
    if (!link || link_of_member(link) != link || map_get_by_address(claimed, link))
        return REFUSE(err, "it is not an op or a variable that can be changed");
    if (!entry_flag(entry, "removed"))
        TRY(check_move(r->tree, link, link->folder, path_name(entry_text(entry, "path")), err));
    map_put_by_address(&r->arena, claimed, link, link);
    *out = link;
    return 0;
}

/* An op's number means the same op only in the same program. Names may pass from one variable to
 * another, so all are given before any is found to be taken. */
int restore_program(Restorer *r, Err *err)
{
    Tree *tree = r->tree;
    size_t n = json_count(r->program);
    Link **links = NEW_ARRAY(&r->arena, Link *, n);
    Map claimed = {0};
    Err why;
    bool same =
        !n || strcmp(r->listing, manifest_programs_fingerprint(&r->arena, tree->store.model)) == 0;
    for (size_t i = 0; i < n; i++)
        entry_refused(r, json_at(r->program, i),
                      same ? resolve(r, json_at(r->program, i), &claimed, &links[i], &why)
                           : FAIL(&why, ESTALE, "the program has changed since the edit was saved"),
                      &why);
    for (size_t i = 0; i < n; i++) {
        Json *entry = json_at(r->program, i);
        if (links[i] && entry_flag(entry, "removed")) {
            name_remove_all(tree, links[i]);
        } else if (links[i]) {
            TRY(link_rename(tree, links[i], links[i]->folder, path_name(entry_text(entry, "path")),
                            err));
            link_apply(tree, links[i], ON_MOVE);
        }
    }
    for (size_t i = 0; i < n; i++)
        if (links[i] && links[i]->state == NAME_CHANGED && link_namesake(links[i]) &&
            entry_refused(r, json_at(r->program, i),
                          FAIL(&why, EEXIST, "another variable has that name"), &why))
            TRY(revert_name(tree, links[i], err));
    return 0;
}
