/* What a checkpoint format must provide. A format is one module and one row of `formats`, and no
 * other code asks which one it has. Everything here runs below an arena guard, and never writes. */
#ifndef CKPTFS_FORMAT_H
#define CKPTFS_FORMAT_H

#include "core/commit/plan.h"
#include "core/format/disk.h"
#include "core/model/draft.h"
#include "core/model/proposal.h"

struct Pickle;

enum { PROBE_HEAD = 512 };

/* One file or folder, to be recognized. */
typedef struct {
    Disk *disk;
    Arena *arena; /* for the probe's own use; results go in the disk's */
    const char *path;
    Blob *blob;   /* NULL for a folder */
    Str head;     /* the first PROBE_HEAD bytes */
    StrVec found; /* for a folder: the main files of the checkpoints in it */
    /* Results. `main` starts as `path`; `program` is set already if the user named one. */
    const char *main, *program;
    bool minor;     /* in a folder, it counts only if no other kind of checkpoint is there */
    Span directory; /* optional: the part of the file that says where its tensors are */
} Probe;

/* A checkpoint to be made from nothing. */
typedef struct {
    Arena *arena;
    /* Tensors, and for a format that nests, folders and values too. They keep the notes that they
     * had, and tensors are in C order, each with a storage of its own. */
    Item *root;
    const char *program;   /* the path of the program that it must go with, or NULL */
    const char *framework; /* the `framework` of the format that it comes from */

    VEC(const char *) remarks; /* for the user: what the file could not hold */
} Export;

/* Adds a remark on `count` things of one kind, which names the first. Adds none if `count` is 0. */
void export_remark(Export *export, const char *what, const char *first, size_t count);

/* How the edits of one commit must agree with a model's programs. Each function looks at one edit,
 * takes the rest of the proposal as made, and fails with EINVAL if the framework would not load the
 * result, or with ENODATA if the edit is not complete. */
typedef struct {
    int (*check_layout)(const Proposal *proposal, const Item *item, Err *err);
    int (*check_field)(const Proposal *proposal, const Field *field, Err *err);
    int (*check_addition)(const Proposal *proposal, Str key, Err *err);
    /* Whether a variable can be an input of its program, or else an output. */
    int (*check_end)(const Var *var, bool is_feed, Err *err);
    /* Optional: what becomes of an item that belongs to a program, and to none of its variables.
     * Gives false if the item goes, and sets `key` if it is to have another. */
    bool (*follow_item)(Arena *arena, const Surgery *surgeries, const Item *item, Str *key);
} ProgramRules;

struct Format {
    const char *name;
    const char *suffixes;   /* the suffixes that choose it for a new file, separated by spaces */
    const char *notes;      /* the names of the notes that it gives tensors, separated by spaces */
    const char *names_file; /* for messages: the file that has its tensors' training names */
    const char *framework;  /* Hugging Face's word for the one that writes it, or NULL */
    const char *hub_name;   /* its file's name in a Hugging Face folder, or NULL */
    const char *read_only;  /* why no checkpoint of it takes an edit, or NULL */
    const ProgramRules *rules; /* NULL unless its programs can be edited or declare its tensors */
    bool ties;                 /* two names can be one tensor */
    bool nests;                /* `create` takes folders and values */
    bool strings;              /* `create` takes a folder of strings */
    bool structured;      /* `create` keys tensors by their structured names, if they have any */
    bool programs;        /* `create` takes a program */
    bool wide_vectors;    /* a conversion's cast leaves tensors of one dimension as they are */
    bool embeds;          /* its probe needs only the head, so it can be told within another file */
    bool implies_folders; /* it stores only paths, so an empty folder is in none of its files */
    bool groups;          /* it is made of files of other formats */

    /* 1 if the file is of this format or belongs to a checkpoint that is, damaged or not, else 0.
     * Fails if it cannot tell which checkpoint is meant. Reads little. */
    int (*probe)(Probe *probe, Err *err);
    /* Optional, for a format that is known by the names of its files: like `probe`, but for a
     * folder, before any of its files is probed. `prefix` is NULL, or the start of some names that
     * the user gave. */
    int (*probe_folder)(Probe *probe, const char *prefix, Err *err);
    /* Adds the part's items to the model's root. Reads no tensor data. */
    int (*load)(Model *model, Part *part, Err *err);

    /* Replaces `probe` and `load` for a file that is one pickle, which has been read. If the graph
     * is this format's, it loads the part, sets the part's format and returns 1. Else 0. */
    int (*load_pickle)(Model *model, Part *part, struct Pickle *pickle, Err *err);

    /* Whether it can store such a tensor: a new one, or one in place of `old`. */
    int (*holds)(const Tensor *old, DType dtype, Shape shape, Err *err);
    /* Optional: whether it can store a tensor or folder under such a key, which is UTF-8, in this
     * part, or with NULL in a new file. */
    int (*takes_key)(const Part *part, Str key, Err *err);
    /* For a format whose values have the types of value_print_type(). If `*type` is VALUE_NULL,
     * it sets the one that a new value of this key has. Otherwise it says whether the key may have
     * that type. */
    int (*type_value)(Str key, Value *type, Err *err);
    /* Optional: given patches to the part's file, sorted, adds those that its checksums need. */
    int (*update_checksums)(const Part *part, Arena *arena, Patches *patches, Err *err);
    /* Optional, for a format of one part whose storages lie in no file as they read: plans a draft
     * that only edits storages, none of them `rewrite_only`, and moves no byte of any file. */
    int (*patch)(const Part *part, const Draft *draft, Plan *plan, Err *err);
    /* Puts in the plan each file of the part as the finished draft has it. */
    int (*rewrite)(const Part *part, const Draft *draft, Plan *plan, Err *err);
    /* Optional: checks what loading does not, such as checksums, and reports each fault. */
    int (*verify)(const Part *part, Arena *arena, StrVec *faults, Err *err);
    /* Optional: fails with EBADMSG if the files have the storage several times, and not alike. */
    int (*check_replicas)(const Storage *storage, Err *err);
    /* For a part that has `copies_as`: the content of a new file, with all that the draft has. */
    int (*copy)(const Part *part, const Draft *draft, Blob **out, Err *err);
    /* Optional: gives the content of a new file. */
    int (*create)(Export *export, Blob **out, Err *err);
};

/* Opens one more file of the model that is being loaded. */
int format_open_source(Model *model, const char *path, Source **out, Err *err);
/* Fails with EBADMSG, saying why, unless path_stays_inside() takes a path that a checkpoint gives.
 * The message calls the file a `noun`, such as "shard", and its folder that of an `owner`. */
int format_check_path(Str path, const char *noun, const char *owner, Err *err);
/* Says that these files of a folder are to be loaded next, so that a server can be asked for all of
 * their directories at once. */
void format_prepare_files(Model *model, const char *folder, StrVec names);
/* Loads another checkpoint for the sake of `outer`, without searching it for further checkpoints.
 * The model is freed with `arena`. Fails with ENOEXEC if the file is no checkpoint. */
int format_load_file(Arena *arena, const Model *outer, const char *path, Model **out, Err *err);
/* Like format_load_file(), for a blob, which must be of a format that can be embedded. */
int format_load_blob(Arena *arena, const Model *outer, Blob *blob, Model **out, Err *err);
/* Like format_load_file(), for a blob that is a copy of `outer` in `format`. The copy is searched
 * for further checkpoints. */
int format_load_copy(Arena *arena, const Model *outer, const Format *format, Blob *blob,
                     Model **out, Err *err);
/* Like format_load_blob(), for a file of `outer` that holds pieces of its tensors, each under its
 * own key. */
int format_load_piecemeal(Arena *arena, const Model *outer, Source *source, Model **out, Err *err);
/* An inner model with nothing in it yet. */
Model *format_new_inner(Arena *arena, const Model *outer);
/* The format that can be embedded and recognizes `head`, or NULL. */
const Format *format_of_head(Arena *arena, const Model *outer, Str head);
/* Format.copy, where a rewrite of the part's one file is such a copy. */
int format_copy_by_rewrite(const Part *part, const Draft *draft, Blob **out, Err *err);
/* Plans a file in which only the bytes of storages change. Fails if the draft changes any storage
 * of the model that does not lie in a file as it reads. */
int format_plan_patched(Source *source, const Draft *draft, Plan *plan, Err *err);
/* Notes the bytes from `end` to the end of the part's file, if there are any, as not shown. */
void format_note_trailer(Model *model, const Part *part, uint64_t end);
/* Sets `format` to NULL if none recognizes what the probe holds. */
int format_probe(Probe *probe, bool with_groups, const Format **format, Err *err);
/* Reads the first PROBE_HEAD bytes of a blob, or all of a shorter one. */
int probe_read_head(Arena *arena, Blob *blob, Str *head, Err *err);
/* Fills a probe for an open file. */
int probe_start(Probe *probe, Disk *disk, Arena *arena, Source *source, Err *err);

#endif
