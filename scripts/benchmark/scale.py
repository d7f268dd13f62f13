"""How the costs grow with a model's bytes, its tensors and its program."""

import json
import math
import os
import sys
from pathlib import Path

from header import write_header
from timing import (
    Daemons,
    Trial,
    duration,
    heading,
    judged,
    memory,
    mounting,
    on_mount,
    peer,
    race,
    row,
    run,
)

# Each larger model is ten times the smaller one.
MOST_GROWTH = 12
EDIT = "dd if=/dev/urandom bs=4k count=1 seek=9 status=none conv=notrunc,fsync of="
RENAME_ALL = "perl -e 'rename $_, qq($_.new) or die for glob q(m1/params/*)' && sync m1"


def make_zeros(name: str, count: int, size: int) -> None:
    """With real blocks: the sparse file is only what is converted."""
    total = write_header("sparse", "U8", {f"layers.{i}.weight": [size] for i in range(count)})
    run(f"truncate -s +{total} sparse && ckptfs convert sparse {name} && rm sparse")


def growth(work: str, small: Trial, large: Trial, runs: int = 5) -> None:
    times = race([small, large], runs)
    row(
        work,
        *map(duration, times),
        judged(f"{times[1] / times[0]:.1f}×", times[1] <= MOST_GROWTH * times[0]),
    )


def mount_only(model: str) -> Trial:
    return Trial(mounting(model), after="ckptfs umount m1")


def peak_bytes(trial: Trial) -> int:
    Daemons.take_peak()
    race([trial], 1)
    return Daemons.peak << 10


def daemon_peak(trial: Trial, most_mib: float = math.inf) -> str:
    return memory(peak_bytes(trial) >> 10, most_mib)


def kept_by_rename(model: str) -> str:
    run(f"ckptfs edit -o atomic {model} -- mv params/layers.0.weight params/{'z' * 99}")
    return f"{json.loads(run(f'ckptfs history --json {model}'))[0]['bytes'] / 1024:.0f} KiB"


def measure_bytes(suffix: str) -> None:
    small, large = models = f"small{suffix}", f"large{suffix}"
    make_zeros(small, 256, 4 << 20)
    make_zeros(large, 256, 40 << 20)
    growth(f"`{suffix}`: mount", mount_only(small), mount_only(large), 21)
    edits = [on_mount(model, f"{EDIT}m1/params/layers.100.weight") for model in models]
    growth("A durable 4 KiB edit", edits[0], edits[1], 21)
    undos = [
        on_mount(model, "ckptfs undo m1", first=f"{EDIT}m1/params/layers.100.weight")
        for model in models
    ]
    growth("Undoing it, within 50 ms", undos[0], undos[1], 21)
    row("Kept by a rename, within 1 MiB", *map(kept_by_rename, models), "")
    reads = [daemon_peak(on_mount(model, "cat m1/params/*", "direct_io")) for model in models]
    row("Memory, reading it all", *reads, "")
    run(f"rm {small} {large}")


def measure_tensors(suffix: str) -> None:
    few, many = models = f"few{suffix}", f"many{suffix}"
    make_zeros(few, 10_000, 1024)
    make_zeros(many, 100_000, 1024)
    growth(f"`{suffix}`: mount", mount_only(few), mount_only(many))
    growth("`ls -l`", on_mount(few, "ls -l m1/params"), on_mount(many, "ls -l m1/params"))
    renames = [on_mount(model, RENAME_ALL) for model in models]
    growth("Renaming every tensor", renames[0], renames[1])
    row("Memory, renaming them", *map(daemon_peak, renames), "")
    run(f"rm {few} {many}")


def measure_files() -> None:
    counts = 1_000, 10_000
    for count in counts:
        make_zeros("whole.safetensors", count, 1024)
        run(f"ckptfs convert --shard-size 1KiB whole.safetensors shards{count}/ && rm whole.*")
        run(peer("paddle2", f"make_variables {count}"))
    for name, key in ("shards", "layers.$ROUND.weight"), ("variables", "w$ROUND"):
        few, many = [f"{name}{count}" for count in counts]
        growth(f"The {name}: mount", mount_only(few), mount_only(many))
        rename = f"mv m1/params/{key} m1/params/renamed$ROUND && sync m1"
        growth("Renaming one tensor", on_mount(few, rename), on_mount(many, rename))
        run(f"rm -r {few} {many}")


def measure_million() -> None:
    make_zeros("million.safetensors", 1_000_000, 16)
    rename = f"mv m1/params/layers.5.weight m1/params/{'z' * 99} && sync m1"
    mounted, renaming = (
        peak_bytes(trial)
        for trial in (mount_only("million.safetensors"), on_mount("million.safetensors", rename))
    )
    heading("A million tensors in safetensors", "Target", "Result")
    row(
        "The memory of a mount, for each tensor",
        "300 bytes",
        judged(f"{mounted / 1e6:.0f} bytes", mounted <= 300e6),
    )
    row(
        "The peak during one rename",
        "2× that",
        judged(f"{renaming / mounted:.2f}×", renaming <= 2 * mounted),
    )
    run("rm million.safetensors")


def measure_program() -> None:
    programs = sorted(Path(os.environ["CORPUS"]).rglob("*.pdmodel"), key=lambda p: p.stat().st_size)
    if not programs:
        print("no `find` is timed, as $CKPTFS_CORPUS has no programs", file=sys.stderr)
        return
    run(f"cp {programs[-1]} largest.pdmodel && chmod u+w largest.pdmodel")
    took = race([on_mount("largest.pdmodel", "find m1/program > found")])[0]
    paths = len(Path("found").read_text().splitlines())
    print(f"\n`find` over {programs[-1].parent.name}, {paths:,} paths: {duration(took)}")


def measure() -> None:
    heading("256 tensors", "1 GiB", "10 GiB", "Growth")
    for suffix in ".safetensors", ".pt":
        measure_bytes(suffix)
    heading("Tensors of 1 KiB", "10,000", "100,000", "Growth")
    for suffix in ".safetensors", ".pt":
        measure_tensors(suffix)
    heading("Files of one tensor each", "1,000", "10,000", "Growth, within 12×")
    measure_files()
    measure_million()
    measure_program()
