#include "fs/edit/keys.h"

#include "fs/tree/folder.h"
#include "fs/tree/link.h"

bool link_is_prefix(const Tree *tree, const Link *link)
{
    if (!link || !link->node->folder || !tree_nests(tree))
        return false;
    return link->origin ? link->origin->flags & ITEM_PREFIX : link->state == NAME_NEW;
}

bool link_is_empty_prefix(const Tree *tree, const Link *link)
{
    if (!link_is_prefix(tree, link))
        return false;
    for (const Item *item = link->origin; item; item = item_after(item, link->origin))
        if (item->stored)
            return false;
    return true;
}

/* Appends the names of the prefixes that a folder is and is in, each with a dot after it. Gives the
 * folder of their dict. */
static const Node *prefix_spell(const Tree *tree, const Node *folder, Buf *out)
{
    if (!link_is_prefix(tree, folder->names))
        return folder;
    const Node *dict = prefix_spell(tree, folder->names->folder, out);
    buf_printf(out, "%s.", folder->names->name);
    return dict;
}

typedef struct {
    const Tree *tree;
    const Link *except; /* neither this nor what is in it is a match */
} Search;

/* A name whose removal is pending counts as a match, but a prefix does not. */
static Link *find_from(const Search *s, const Node *folder, const char *path)
{
    char name[NAME_ROOM];
    for (size_t n = 0; n < sizeof name; name[n] = path[n] == '/' ? '.' : path[n], n++) {
        if (path[n] && path[n] != '.' && path[n] != '/')
            continue;
        name[n] = '\0';
        Link *both[] = {folder_find(folder, name), folder_find_gone(folder, name, path[n])};
        for (size_t i = 0; i < COUNT(both); i++) {
            Link *link = both[i], *found = NULL;
            if (!link || link == s->except || link->state == NAME_SCRATCH)
                continue;
            bool prefix = link_is_prefix(s->tree, link);
            if (!path[n])
                found = prefix ? NULL : link;
            else if (prefix || (link->node->folder && path[n] == '/'))
                found = find_from(s, link->node, path + n + 1);
            if (found)
                return found;
        }
        if (!path[n])
            break;
    }
    return NULL;
}

/* Whether the link lies at just that path, where the usual rules for a name that is taken hold. */
static bool lies_at(const Link *link, Str path)
{
    for (; link; link = link->folder->names) {
        size_t n = strlen(link->name);
        if (!str_ends(path, link->name))
            return false;
        if (path.n == n)
            return true;
        if (path.at[path.n - n - 1] != '/')
            return false;
        path.n -= n + 1;
    }
    return false;
}

typedef struct {
    Search search;
    const Node *dict;
    Buf key, path; /* from the dict: joined by dots, and by slashes */
} Candidate;

static int check_below(Candidate *c, const char *name, const Link *link, Err *err)
{
    size_t length = c->key.n;
    bool prefix = link_is_prefix(c->search.tree, link);
    buf_printf(&c->key, "%s%s", name, prefix ? "." : "");
    buf_printf(&c->path, "%s%s", name, prefix ? "/" : "");
    if (prefix)
        EACH_LINK (child, link->node)
            TRY(name_is_real(child->state) ? check_below(c, child->name, child, err) : 0);
    const Node *dicts[] = {c->dict, folder_across(c->search.tree, c->dict)};
    for (size_t i = 0; !prefix && i < COUNT(dicts) && dicts[i]; i++) {
        Link *other = find_from(&c->search, dicts[i], buf_text(&c->key));
        if (other && link_principal(c->search.tree, other) == other &&
            !lies_at(other, buf_view(&c->path)))
            return FAIL(err, EEXIST, "another path has the key '%s' already", buf_text(&c->key));
    }
    buf_cut(&c->key, length);
    buf_cut(&c->path, length);
    return 0;
}

static void spell_path(const Node *dict, const Node *folder, Buf *out)
{
    if (folder == dict)
        return;
    spell_path(dict, folder->names->folder, out);
    buf_printf(out, "%s/", folder->names->name);
}

int check_key_free(const Tree *tree, const Node *folder, const char *name, const Link *moved,
                   Err *err)
{
    if (!tree_nests(tree) || role_of(folder) > AREA_META)
        return 0;
    Candidate c = {.search = {tree, moved}};
    c.dict = prefix_spell(tree, folder, &c.key);
    spell_path(c.dict, folder, &c.path);
    int rc = c.key.failed || c.path.failed ? FAIL_MEMORY(err) : check_below(&c, name, moved, err);
    buf_free(&c.key);
    buf_free(&c.path);
    return rc;
}
