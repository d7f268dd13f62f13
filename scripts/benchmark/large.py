"""Edits of names and values in a large file, beside a copy of that file."""

import os
import sys

from timing import CLEAR, Trial, heading, on_mount, peer, race, ratios, run

COPIED = "`cp` and `sync`"
LENGTHEN = "perl -e 'rename $_, qq($_.new) or die for glob q(params/*)'"


def measure_in_place() -> None:
    run(peer("torch", "make_large"))
    run("ckptfs convert --force large.pt large.safetensors && sync")
    add = "cp $PWD/new.npy .npy/new$ROUND.npy"
    edits = [
        ("Rename every key of a `torch.save` file", "pt", LENGTHEN, "50 faster"),
        ("Change a value in its `meta/`", "pt", "sh -c 'echo 1$ROUND > meta/step'", "50 faster"),
        ("Add a tensor of 4 MiB to it", "pt", add, "20 faster"),
        ("Lengthen every key of a safetensors file", "safetensors", LENGTHEN, "50 faster"),
        ("Add a tensor of 4 MiB to it", "safetensors", add, "20 faster"),
    ]
    copy, *times = race(
        [
            Trial("cp large.pt out && sync out", after=CLEAR),
            *(Trial(f"ckptfs edit large.{suffix} -- {edit}") for _, suffix, edit, _ in edits),
        ]
    )
    for (work, _, _, target), seconds in zip(edits, times, strict=True):
        ratios(work, COPIED, target, [seconds], [copy])
    run("rm large.*")


def measure_sharing(filesystem: str) -> None:
    """Each round starts from a clone of the framework's own file, and checks that it is replaced."""

    def rewriting(suffix: str, edit: str) -> Trial:
        model = f"disk/work.{suffix}"
        return Trial(
            f"ckptfs edit {model} -- {edit}",
            f"cp --reflink disk/large.{suffix} {model} && sync && stat -c %i {model} > inode",
            f"[ $(stat -c %i {model}) != $(cat inode) ] && rm {model} && sync",
        )

    run(f"truncate -s 12G image && mkfs.{filesystem.lower()} -q image && mkdir -p disk")
    run("mount -o loop image disk")
    try:
        run(f"cd disk && {peer('torch', 'make_large 512')} && sync")
        copy = Trial(
            "cp --reflink=never disk/large.pt disk/out && sync disk/out", after="rm disk/out"
        )
        removal = "sh -c 'rm params/layers.1??.weight'"
        edits = {
            "lengthen the keys that safetensors has written": rewriting("safetensors", LENGTHEN),
            "remove a fifth of a safetensors file": rewriting("safetensors", removal),
            "remove a fifth of a `torch.save` file": rewriting("pt", removal),
        }
        copying, *times = race([copy, *edits.values()])
        for work, seconds in zip(edits, times, strict=True):
            beside = "`cp --reflink=never` and `sync`"
            ratios(f"{filesystem}, 2 GiB: {work}", beside, "10 faster", [seconds], [copying])
    finally:
        run("umount disk && rm image")


def measure_additions(size: int) -> None:
    def adding(count: int) -> Trial:
        trial = on_mount("grown.safetensors", f"cp $(seq -f arrays/%g.npy {count}) m1/.npy")
        fresh = "ckptfs convert --force new.npy grown.safetensors"
        return Trial(trial.command, f"{fresh} && {trial.before}", trial.after)

    run(peer("torch", f"make_arrays {size}") + " && sync")
    few, many = race([adding(40), adding(400)], 3)
    ratios(f"`cp` 400 new `.npy` files of {size >> 10:,} KiB in", "40 of them", "15", [many], [few])
    run("rm -r arrays grown.safetensors")


def measure() -> None:
    heading("Work, on 4 GiB unless it says otherwise", "Beside", "Target", "Result")
    measure_in_place()
    if os.geteuid() == 0:
        for filesystem in "XFS", "btrfs":
            measure_sharing(filesystem)
    else:
        print("XFS and btrfs are left out, as only root can mount them", file=sys.stderr)
    for size in 4 << 10, 128 << 10, 4 << 20:
        measure_additions(size)
