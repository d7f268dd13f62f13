#include "core/format/gguf/rules.h"

#include "core/base/text.h"

#include <ctype.h>
#include <fnmatch.h>

enum { LONGEST_TENSOR_NAME = 63, MOST_GGML_DIMENSIONS = 4 };

#define TOKENS "tokenizer.ggml.tokens"

/* The types in which llama.cpp reads keys, the usual one first. A pattern that starts with "*." is
 * for the keys that start with an architecture's name. */
static const struct {
    const char *types, *patterns;
} known_keys[] = {
    {"uint32", ALIGNMENT_KEY
     " general.file_type general.quantization_version tokenizer.ggml.*_token_id "
     "tokenizer.ggml.token_type_count *.context_length *.embedding_length *.block_count "
     "*.leading_dense_block_count *.vocab_size *.expert_count *.expert_used_count "
     "*.expert_shared_count *.pooling_type *.rope.dimension_count *.attention.key_length "
     "*.attention.value_length *.attention.sliding_window *.rope.scaling.original_context_length"},
    {"uint32 uint32[] int32[]",
     "*.feed_forward_length *.attention.head_count *.attention.head_count_kv"},
    {"float32",
     "*.rope.freq_base *.rope.scale_linear *.rope.scaling.factor *.rope.scaling.attn_factor "
     "*.attention.layer_norm_epsilon *.attention.layer_norm_rms_epsilon *.logit_scale "
     "*_logit_softcapping"},
    {"bool", "tokenizer.ggml.add_*_token tokenizer.ggml.add_space_prefix "
             "tokenizer.ggml.remove_extra_whitespaces "
             "*.attention.causal *.use_parallel_residual *.rope.scaling.finetuned"},
    {"string",
     "general.architecture general.name general.type tokenizer.ggml.model tokenizer.ggml.pre "
     "tokenizer.chat_template tokenizer.chat_template.* *.rope.scaling.type"},
    {"string[]", TOKENS " tokenizer.ggml.merges"},
    {"float32[]", "tokenizer.ggml.scores"},
    {"int32[] uint32[]", "tokenizer.ggml.token_type"},
};

/* Empty for a key that is not known. */
static Str types_of(Str key)
{
    char name[256] = "", pattern[64];
    memcpy(name, key.at, key.n < sizeof name ? key.n : 0);
    for (size_t i = 0; i < COUNT(known_keys); i++) {
        Str patterns = str(known_keys[i].patterns);
        for (Str each; (each = text_token(&patterns, " ")).n;) {
            memcpy(pattern, each.at, each.n);
            pattern[each.n] = '\0';
            if (fnmatch(pattern, name, 0) == 0)
                return str(known_keys[i].types);
        }
    }
    return str("");
}

int gguf_type_value(Str key, Value *type, Err *err)
{
    Str types = types_of(key), first = text_token(&types, " ");
    Value allowed;
    if (type->type == VALUE_NULL)
        return value_parse_type(first.n ? first : str("string"), type, err);
    for (Str each = first; each.n; each = text_token(&types, " "))
        if (value_parse_type(each, &allowed, err) == 0 && value_types_eq(type, &allowed))
            return 0;
    return first.n ? REFUSE(err, "llama.cpp reads '%.*s' as %.*s, and refuses another type",
                            STR_ARG(key), STR_ARG(first))
                   : 0;
}

int gguf_holds(const Tensor *old, DType dtype, Shape shape, Err *err)
{
    if (ggml_type(dtype) < 0)
        return REFUSE(err, "GGUF has no %s", dtype_name(dtype));
    if (old && shape_eq(old->shape, shape))
        return 0;
    if (shape.rank > MOST_GGML_DIMENSIONS)
        return REFUSE(err, "llama.cpp takes at most %d dimensions", MOST_GGML_DIMENSIONS);
    for (size_t i = 0; i < shape.rank; i++)
        if (shape.dim[i] == 0)
            return REFUSE(err, "llama.cpp cannot read a tensor with no elements");
    return 0;
}

int gguf_takes_key(const Part *part, Str key, Err *err)
{
    if (key.n && key.n <= LONGEST_TENSOR_NAME && !memchr(key.at, '\0', key.n))
        return 0;
    return REFUSE(err, "llama.cpp takes a tensor's name of 1 to %d bytes, with no NUL",
                  LONGEST_TENSOR_NAME);
}

/* An architecture has many more keys than are known here, and nearly all of them are numbers. */
static bool is_mistyped_setting(const GgufFile *file, const GgufKey *key)
{
    const Value *architecture = gguf_value(file, "general.architecture");
    Str name = key->name, first = text_token(&name, ".");
    if (key->stored.blob || key->value.type != VALUE_STRING || !architecture ||
        architecture->type != VALUE_STRING || !str_eq(first, architecture->text))
        return false;
    Str rest = key->value.text, word = text_token(&rest, " \t\r\n\"'[(,+-.");
    return !word.n || isdigit((uint8_t)word.at[0]) || str_is_nocase(word, "true") ||
           str_is_nocase(word, "false");
}

int gguf_check_key(const GgufFile *file, const GgufKey *key, Err *err)
{
    Value type = key->value;
    if (!key->name.n || memchr(key->name.at, '\0', key->name.n))
        return REFUSE(err, "llama.cpp takes no key that is empty or has a NUL");
    if (str_starts(key->name, "GGUF."))
        return REFUSE(err, "gguf-py keeps the keys that start with 'GGUF.' for itself");
    if (str_starts(key->name, SPLIT))
        return REFUSE(err, "the keys that start with '" SPLIT "' join the files of a split model");
    if (str_is(key->name, ALIGNMENT_KEY) && type.type == VALUE_INT64 &&
        type.integer < USUAL_ALIGNMENT)
        return REFUSE(err, "llama.cpp needs an alignment of at least %d", USUAL_ALIGNMENT);
    if (is_mistyped_setting(file, key))
        return REFUSE(err,
                      "'%.*s' would be a string, and llama.cpp refuses that for a number; give it "
                      "a type with user.dtype, such as uint32, float32 or bool",
                      STR_ARG(key->name));
    return gguf_type_value(key->name, &type, err);
}

/* llama.cpp ends a token at a NUL, and gives an empty one a name. */
static int check_tokens(Arena *arena, const GgufFile *file, Err *err)
{
    static const char *const beside[] = {"tokenizer.ggml.scores", "tokenizer.ggml.token_type"};
    const Value *tokens = gguf_value(file, TOKENS);
    Map seen = {0};
    if (!tokens || tokens->element != VALUE_STRING)
        return 0;
    for (size_t i = 0; i < COUNT(beside); i++) {
        const Value *other = gguf_value(file, beside[i]);
        if (other && other->type == VALUE_LIST && other->list.n != tokens->list.n)
            return REFUSE(
                err,
                TOKENS
                " has %zu elements, and %s has %zu; change that too, and then run 'ckptfs commit'",
                tokens->list.n, beside[i], other->list.n);
    }
    EACH (Value, token, tokens->list) {
        Str text = {token->text.at, token->text.n ? strnlen(token->text.at, token->text.n) : 0};
        void **slot = map_slot(arena, &seen, text);
        if (*slot && text.n)
            return REFUSE(err, "the token '%.*s' is there twice, which stops llama.cpp",
                          STR_ARG(token->text));
        *slot = token;
    }
    return 0;
}

int gguf_check_vocabulary(Arena *arena, const GgufFile *file, const GgufFile *old, Err *err)
{
    bool changed = false;
    EACH (const GgufKey, key, file->keys)
        changed |= !key->stored.blob && key->value.type == VALUE_LIST;
    return !changed || check_tokens(arena, old, err) < 0 ? 0 : check_tokens(arena, file, err);
}
