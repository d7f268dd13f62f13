"""Going through many names, beside plain folders and squashfuse."""

import os
import sys
from pathlib import Path

from scale import make_zeros
from timing import Trial, heading, mounting, on_mount, race, ratios, run


def measure_folder() -> None:
    make_zeros("many.safetensors", 100_000, 16)
    run(
        f"{mounting('many.safetensors', 'ro')} && cp -r m1/params files && ckptfs umount m1 && sync"
    )
    listing, usage = "ls -l m1/params", "du m1/params"
    plain_listing, plain_usage, first, second, *usages = race(
        [
            Trial("ls -l files"),
            Trial("du files"),
            on_mount("many.safetensors", listing),
            on_mount("many.safetensors", listing, first=f"{listing} > /dev/null"),
            *(on_mount("many.safetensors", usage, options) for options in ("rw", "ro")),
        ]
    )
    ratios("The first `ls -l` of 100,000 tensors", "plain files", "3", [first], [plain_listing])
    ratios("The second", "plain files", "2", [second], [plain_listing])
    ratios("The first `du` of them", "plain files", "3", usages[:1], [plain_usage])
    ratios("The same, `-o ro`", "plain files", "3", usages[1:], [plain_usage])
    run("rm -r files many.safetensors")


def measure_trees() -> None:
    model = Path(os.environ["CORPUS"], "pd-ocr-cls")
    if not model.exists():
        print(f"no `diff -r` is timed, as $CKPTFS_CORPUS has no {model.name}", file=sys.stderr)
        return
    run(f"cp -r {model} one && chmod -R u+w one && cp -r one two")
    run(f"{mounting('one')} && mksquashfs m1 image -no-xattrs && ckptfs umount m1")
    compare, unmount = "diff -r m1 m2", "fusermount3 -u m1 && fusermount3 -u m2"
    peers = ["squashfuse", "squashfuse_ll"]
    ours, *theirs = race(
        [
            Trial(compare, f"{mounting('one')} && {mounting('two', place=2)}", unmount),
            *(Trial(compare, f"{each} image m1 && {each} image m2", unmount) for each in peers),
        ],
        9,
    )
    for each, seconds in zip(peers, theirs, strict=True):
        ratios(f"`diff -r` of two mounts of `{model.name}`", f"`{each}`", "1", [ours], [seconds])
    run("rm -r one two image")


def measure() -> None:
    heading("Work, in a writable mount", "Beside", "Target", "Result")
    measure_folder()
    measure_trees()
