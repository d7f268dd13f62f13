"""The benchmark that scripts/bench runs: tables on standard output, and spreads on standard error."""

import os
import sys
import tempfile
from collections.abc import Callable

import busy
import large
import listing
import look
import programs
import remote
import scale
import shipped
import spread
import tensor
from timing import (
    Daemons,
    Trial,
    duration,
    heading,
    judged,
    mounting,
    on_mount,
    peer,
    race,
    ratios,
    row,
    run,
)

MODELS = ["a.safetensors", "a.pt", "export.pdiparams", "a.pdparams"]
CAT = "cat m1/params/*"
# What was written goes before the next run, and is not timed.
COPY = Trial("cp a.safetensors out && sync out", after="rm out; sync")


def warm(*files: str) -> str:
    return f"cat {' '.join(files)} > /dev/null"


def chill(file: str) -> str:
    return f"dd if={file} iflag=nocache count=0 status=none"


def beside(work: str, name: str, target: str, theirs: Trial, ours: Callable[[str], Trial]) -> None:
    times = race([theirs, *map(ours, MODELS)])
    ratios(work, name, target, times[1:], times[:1])


def measure_reads() -> None:
    listers = [("torch", "list_safetensors"), ("torch", "list_torch"), ("paddle3", "list_paddle")]
    ours = [Trial(f"{mounting(m)} && cat m1/index.tsv", after="ckptfs umount m1") for m in MODELS]
    times = race([*ours, *(Trial(peer(*each)) for each in listers)])
    ratios("Mount and list", "the fastest loader", "10 faster", times[:4], [min(times[4:])])
    loading = race([Trial(peer("paddle3", "list_export export"))])[0]
    row(
        "The same",
        f"`paddle.jit.load` ({duration(loading)})",
        "10× faster",
        "",
        "",
        judged(f"{loading / times[2]:.0f}×", loading >= 10 * times[2]),
        "",
    )

    run("mksquashfs raw image -noD -noI -noF -noX -no-duplicates && sync")
    squash = Trial("cat m2/*", f"{warm('image')}; squashfuse_ll image m2", "fusermount3 -u m2")
    times = race([squash, *(on_mount(m, CAT, first=warm(m)) for m in MODELS)], 9)
    ratios("First `cat`", "`squashfuse_ll`", "1", times[1:], times[:1])
    run("rm image")

    plain = [Trial(f"cat {m}", warm(m)) for m in MODELS]
    direct = [on_mount(m, CAT, "direct_io") for m in MODELS]
    second = [on_mount(m, CAT, first=warm("m1/params/*")) for m in MODELS]
    times = race(plain + direct + second, 7)
    ratios("First `cat`, `-o direct_io`", "`cat`", "2.5", times[4:8], times[:4])
    ratios("Second `cat`", "`cat`", "1.8", times[8:], times[:4])

    cold = [Trial(f"cat {m}", chill(m)) for m in MODELS]
    cold += [on_mount(m, CAT, options, chill(m)) for options in ("rw", "direct_io") for m in MODELS]
    times = race(cold)
    ratios("Cold `cat`", "a cold `cat`", "1.3", times[4:8], times[:4])
    ratios("Cold `cat`, `-o direct_io`", "a cold `cat`", "1.3", times[8:], times[:4])


def replacing_all(model: str, options: str = "rw") -> Trial:
    """Each round copies the set of bytes that the model does not hold."""
    first = f"ln -sfn $(cmp -s raw/layers.000.weight m1/params/layers.000.weight && echo tuned || echo raw) next; {warm('next/*', model)}"
    return on_mount(model, "cp next/* m1/params && ckptfs commit m1", options, first)


def measure_edits() -> None:
    run("head -c 1M /dev/zero > plain; sync")
    edits = [on_mount(m, f"{scale.EDIT}m1/params/layers.100.weight") for m in MODELS]
    times = race([Trial(f"{scale.EDIT}plain"), *edits], 21)
    ratios("A durable 4 KiB edit", "`dd conv=notrunc,fsync`", "4", times[1:], times[:1])
    editors = ["torch safetensors", "torch torch", "paddle3 export", "paddle3 paddle"]
    theirs = [
        Trial(f"{peer(env, f'edit_{kind} out')} && sync out*", after="rm out*; sync")
        for env, kind in map(str.split, editors)
    ]
    ratios("The same", "load, edit, save, `sync`", "200 faster", times[1:], race(theirs))

    # The new name sorts last.
    rename = f"cd m1 && mv params/layers.00$ROUND.weight params/{'z' * 99}$ROUND && sync ."

    def rewriting(model: str) -> Trial:
        trial = on_mount(model, rename, "atomic", f"{warm(model)}; stat -c %i {model} > inode")
        return Trial(
            trial.command,
            trial.before,
            f"{trial.after} && [ $(stat -c %i {model}) != $(cat inode) ]",
        )

    beside("A rename that rewrites, `-o atomic`", "`cp` and `sync`", "1.2", COPY, rewriting)
    back = "for f in m1/params/z*; do mv $f m1/params/layers.00${f##*z}.weight; done"
    for model in MODELS:
        run(f"{mounting(model, 'batch')} && {back} && ckptfs umount m1")

    files = Trial("cp -r raw out && sync out/* out", warm("raw/*"), "rm -r out; sync")
    ours = [replacing_all(m, options) for options in ("rw", "nohistory") for m in MODELS]
    times = race([files, *ours])
    ratios("`cp` over all 256 tensors", "`cp` and `sync`", "3", times[1:5], times[:1])
    ratios("The same, `-o nohistory`", "`cp` and `sync`", "3", times[5:], times[:1])
    for model in MODELS:
        run(f"{mounting(model, 'batch,atomic')} && cp raw/* m1/params && ckptfs umount m1")


def measure_comparisons() -> None:
    for model in MODELS:
        run(f"cp {model} copy-{model}")
    run(f"cp export.json copy-export.json; sync; {warm(*MODELS, 'tuned.safetensors')}")
    trees = [
        Trial(
            "diff -r m1 m2",
            f"{mounting(m)} && {mounting(f'copy-{m}', place=2)}",
            "ckptfs umount m1 && ckptfs umount m2",
        )
        for m in MODELS
    ]
    equal = [Trial(f"ckptfs diff {m} copy-{m}") for m in MODELS]
    times = race([Trial(f"cmp {m} copy-{m}") for m in MODELS] + trees + equal)
    ratios("`diff -r` of two mounts", "`cmp`", "2", times[4:8], times[:4])
    ratios("`ckptfs diff`, equal", "`cmp`", "2.5 faster", times[8:], times[:4])
    run("rm copy-*")

    beside(
        "`ckptfs diff`, all different",
        "torch",
        "5 faster",
        Trial(peer("torch", "diff")),
        lambda m: Trial(f"ckptfs diff {m} tuned.safetensors; [ $? = 1 ]"),
    )
    beside(
        "`ls --stats`",
        "NumPy",
        "3 faster",
        Trial(peer("torch", "stats")),
        lambda m: Trial(f"ckptfs ls --stats {m}"),
    )
    beside(
        "`convert --dtype bfloat16`",
        "torch and `sync`",
        "2 faster",
        Trial(f"{peer('torch', 'convert out')} && sync out", after=COPY.after),
        lambda m: Trial(
            f"ckptfs convert --dtype bfloat16 --format safetensors {m} out", after=COPY.after
        ),
    )


def measure_text() -> None:
    run(peer("paddle3", "make_text") + " && sync")
    # A commit writes the pending bytes, the old file's bytes for the history, and the new file.
    writes = "cp -r raw out && cp text.pdparams out/old && cp text.pdparams out/new"
    least = Trial(f"{writes} && sync out/old out/new", after="rm -r out; sync")
    copy, floor, ours = race([COPY, least, replacing_all("text.pdparams", "batch")])
    heading("Pickle protocol 2", "Beside", "Target", "`.pdparams`")
    ratios("`cp` over all 256 tensors, `-o batch`", "`cp` and `sync`", "3", [ours], [copy])
    ratios("The same writes by `cp` alone", "`cp` and `sync`", "3", [floor], [copy])
    row("The daemon's peak memory", "", "32 MiB", Daemons.take_peak(32))
    run("rm text.pdparams")


TABLE = {"read": measure_reads, "edit": measure_edits, "compare": measure_comparisons}
WITH_MODELS = {"text": measure_text, "remote": remote.measure}
ALONE = {
    "large": large.measure,
    "listing": listing.measure,
    "tensor": tensor.measure,
    "busy": busy.measure,
    "look": look.measure,
    "shipped": shipped.measure,
    "programs": programs.measure,
    "spread": spread.measure,
    "scale": scale.measure,
}


def measure(parts: list[str]) -> None:
    if set(parts) - set(ALONE):
        run(peer("torch", "make_torch"))
        run("ckptfs extract a.safetensors raw && ckptfs extract tuned.safetensors tuned")
        run(peer("paddle3", "make_paddle") + " && sync")
    if set(parts) & set(TABLE):
        heading(
            "Work", "Beside", "Target", "safetensors", "`torch.save`", "`.pdiparams`", "`.pdparams`"
        )
        measure_chosen(TABLE, parts)
        row("The daemon's peak memory", "", "32 MiB", Daemons.take_peak(32), "", "", "")
    measure_chosen(WITH_MODELS, parts)
    run("rm -rf a.* export.* raw tuned*")
    measure_chosen(ALONE, parts)


def measure_chosen(known: dict[str, Callable[[], None]], parts: list[str]) -> None:
    for part, work in known.items():
        if part in parts:
            work()


def main() -> None:
    known = [*TABLE, *WITH_MODELS, *ALONE]
    if set(sys.argv[1:]) - set(known):
        raise SystemExit(f"the parts are {', '.join(known)}")
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        os.chdir(folder)
        os.environ["CKPTFS_HISTORY"] = f"{folder}/history"
        run("mkdir m1 m2")
        try:
            measure(sys.argv[1:] or known)
        finally:
            run("for m in m1 m2; do ! mountpoint -q $m || fusermount3 -u $m; done")


if __name__ == "__main__":
    main()
