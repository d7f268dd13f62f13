/* Naming the files that are no checkpoint of ours, and saying what to do about each. */
#ifndef CKPTFS_IMPOSTOR_H
#define CKPTFS_IMPOSTOR_H

#include "core/blob/source.h"
#include "core/codec/zip.h"

/* Fails with ENOEXEC, naming the accident, if a file is something that people get in place of a
 * checkpoint: a Git LFS pointer, a web page, an archive. */
int impostor_check(Source *source, Err *err);
/* Like impostor_check(), but also fails for a model in a format that ckptfs does not read. */
int impostor_check_foreign(Source *source, Err *err);
/* Always fails, saying why a file that no format recognizes is no checkpoint. */
int impostor_reject(Source *source, Err *err);
/* Always fails, saying what a ZIP archive is that has no pickle of torch's. */
int impostor_reject_zip(Source *source, const Zip *zip, Err *err);

#endif
