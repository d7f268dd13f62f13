#include "core/format/onnx/meta.h"

#include "core/format/onnx/fields.h"

/* The numbers of the model's own fields that can be written. Such an item's `own` is its field's
 * descriptor, and that of a key of the metadata is its Ox__Pair. */
enum { FIRST_WRITABLE = 2, LAST_WRITABLE = 6 };

static const ProtobufCFieldDescriptor *field_numbered(unsigned number)
{
    return protobuf_c_message_descriptor_get_field(&ox__model__descriptor, number);
}

static Item *add_value(Model *model, Part *part, const char *key, Value value)
{
    Item *item = model_add_value(model, part, model->root, str(key), value);
    item->flags = ITEM_ABOUT;
    return item;
}

void onnx_meta_load(Model *model, Part *part, const Ox__Model *message)
{
    add_value(model, part, "ir_version", value_int(VALUE_INT64, message->ir_version));
    add_value(model, part, "opsets",
              onnx_opsets(&model->arena, message->opsets, message->n_opsets));
    for (unsigned number = FIRST_WRITABLE; number <= LAST_WRITABLE; number++) {
        const ProtobufCFieldDescriptor *field = field_numbered(number);
        const void *at = (const char *)message + field->offset;
        Item *item =
            add_value(model, part, field->name,
                      field->type == PROTOBUF_C_TYPE_INT64
                          ? value_int(VALUE_INT64, *(const int64_t *)at)
                          : value_str(VALUE_STRING, proto_str(*(const ProtobufCBinaryData *)at)));
        item->field->writable = true;
        item->own = (void *)field;
    }
    Item *folder = model_add_item(model, part, model->root, ITEM_FOLDER, str("metadata_props"));
    folder->flags = ITEM_STRINGS;
    for (size_t i = 0; i < message->n_metadata; i++) {
        Ox__Pair *pair = message->metadata[i];
        Item *item = model_add_value(model, part, folder, proto_str(pair->key),
                                     value_str(VALUE_STRING, proto_str(pair->value)));
        item->flags = ITEM_FREE;
        item->field->writable = true;
        item->own = pair;
    }
}

static protobuf_c_boolean *presence(Ox__Model *message, unsigned number)
{
    return (protobuf_c_boolean *)((char *)message + field_numbered(number)->quantifier_offset);
}

/* Some writers store all the writable fields, and others only those that are not empty. A field
 * that is emptied follows its file's habit. */
static void store_field(Ox__Model *message, const ProtobufCFieldDescriptor *field,
                        const Value *value)
{
    void *at = (char *)message + field->offset;
    bool stores_empty = false;
    for (unsigned number = FIRST_WRITABLE; number <= LAST_WRITABLE; number++) {
        const ProtobufCFieldDescriptor *other = field_numbered(number);
        const void *its = (char *)message + other->offset;
        stores_empty |=
            other != field && *presence(message, number) &&
            (other->type == PROTOBUF_C_TYPE_INT64 ? !*(const int64_t *)its
                                                  : !((const ProtobufCBinaryData *)its)->len);
    }
    if (value->type == VALUE_INT64)
        *(int64_t *)at = value->integer;
    else
        *(ProtobufCBinaryData *)at = proto_bytes(value->text);
    *presence(message, field->id) =
        stores_empty || (value->type == VALUE_INT64 ? value->integer != 0 : value->text.n > 0);
}

static void store_metadata(Arena *arena, const Item *folder, Ox__Model *message)
{
    VEC(Ox__Pair *) pairs = {0};
    EACH_CHILD (item, folder) {
        Ox__Pair *pair = item->origin ? arena_copy(arena, item->own, sizeof *pair)
                                      : proto_new(arena, &ox__pair__descriptor);
        pair->key = proto_bytes(item->key);
        pair->value = proto_bytes(item->field->value.text);
        pair->has_key |= item->key.n > 0;
        pair->has_value |= !item->origin || pair->value.len > 0;
        PUSH(arena, &pairs, pair);
    }
    message->metadata = pairs.at;
    message->n_metadata = pairs.n;
}

void onnx_meta_store(const Draft *draft, Ox__Model *message)
{
    message->n_metadata = 0;
    EACH_CHILD (item, draft->root) {
        if (item->flags & ITEM_STRINGS)
            store_metadata(draft->arena, item, message);
        else if ((item->flags & ITEM_ABOUT) && item->field != item->origin->field)
            store_field(message, item->own, &item->field->value);
    }
}
