#include "core/base/path.h"
#include "core/format/torch/dcp.h"

int dcp_read_metadata(Arena *arena, Source *source, DcpMetadata *out, Err *err)
{
    int rc = pickle_read(arena, &source->blob, 0, &out->pickle, err);
    if (rc < 0)
        return FAIL_WITHIN(err, rc, "'%s'", path_name(source->path));
    out->entries = pk_attribute(out->pickle.root, "state_dict_metadata");
    out->paths = pk_attribute(out->pickle.root, "planner_data");
    out->places = pk_attribute(out->pickle.root, "storage_data");
    if (!pk_is_kind(out->entries, PK_DICT) || !pk_is_kind(out->places, PK_DICT))
        return DAMAGED(err, "'%s' is not the metadata of a distributed checkpoint",
                       path_name(source->path));
    return 0;
}
