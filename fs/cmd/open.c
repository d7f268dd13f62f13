/* Opening a checkpoint for a command that only reads it. */
#include "fs/cmd/cmd.h"
#include "fs/tree/build.h"

int open_model(const Args *args, const char *path, bool salvage, Model **out, Err *err)
{
    TRY(args->option[OPT_ALONE] ? model_open_alone(path, out, err)
                                : model_open(path, NULL, salvage, out, err));
    model_free_with(args->arena, *out);
    for (size_t i = 0; i < (*out)->warnings.n; i++)
        say("%s", (*out)->warnings.at[i]);
    return 0;
}

int open_chosen(const Args *args, char *const *patterns, size_t n, bool salvage, Model **out,
                Err *err)
{
    Choice choice = read_choice(args);
    for (size_t i = 0; i < n; i++)
        PUSH(args->arena, &choice.only, (Pattern){patterns[i], false});
    TRY(open_model(args, args->operands[0], salvage, out, err));
    return choice_apply(args->arena, &choice, *out, err);
}

/* The arena frees the model, so the tree must not. */
static void release_tree(void *tree)
{
    ((Tree *)tree)->store.model = NULL;
    tree_free(tree);
}

int open_as_tree(const Args *args, bool salvage, Tree **out, Err *err)
{
    Tree *tree = *out = NEW(args->arena, Tree);
    tree->store.lock = -1;
    TRY(open_chosen(args, NULL, 0, salvage, &tree->store.model, err));
    arena_defer(args->arena, release_tree, tree);
    return tree_build(tree, err);
}

uint64_t tensor_bytes(const Model *model)
{
    uint64_t total = 0;
    for (size_t i = 0; i < model->tensors.n; i++)
        total += model->tensors.at[i]->bytes->size;
    return total;
}
