#include "core/format/zipped.h"

int zipped_open(Model *model, Part *part, Err *err)
{
    Zip *zip = part->own = NEW(&model->arena, Zip);
    int rc = zip_read(&model->arena, &part->source->blob, zip, err);
    TRY(model_tolerate(model, rc, err));
    return rc < 0 ? zip_scan(&model->arena, &part->source->blob, zip, err) : 0;
}

int zipped_update_checksums(const Part *part, Arena *arena, Patches *patches, Err *err)
{
    return zip_seal(arena, part->own, patches, err);
}

int zipped_verify(const Part *part, Arena *arena, StrVec *faults, Err *err)
{
    return zip_verify(arena, part->own, faults, err);
}
