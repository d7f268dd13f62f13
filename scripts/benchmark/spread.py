"""Consolidating and listing torch's distributed checkpoints."""

from timing import CLEAR, Trial, heading, judged, peak, peer, race, row, run

CONVERT = "ckptfs convert {} out/ --only model --strip model/ --dtype bfloat16"


def measure() -> None:
    heading("torch's DCP", "Target", "Result")
    run(peer("torch", "make_dcp dcp 256 4") + " && sync")
    theirs = peer("torch", "consolidate dcp")
    ours = [CONVERT.format("dcp"), "ckptfs convert dcp --format torch out"]
    times = race([Trial(each, after=CLEAR) for each in [f"{theirs} && sync out", *ours]])
    for work, seconds in zip(("to bfloat16 weights", "to one `.pt`"), times[1:], strict=True):
        ratio = times[0] / seconds
        result = judged(f"{seconds:.2f} s, {ratio:.2f}× faster", ratio >= 3)
        row(
            f"`convert` of 1 GiB from 4 ranks, {work}", "3× faster than `dcp_to_torch_save`", result
        )
    row("The peak memory of `dcp_to_torch_save`", "", peak(theirs))
    row("The peak memory of `convert`", "64 MiB", peak(ours[0], 64))
    run("rm -r dcp; " + peer("torch", "make_dcp dcp 256 4 3240"))
    row("The same, at 10 GiB", "64 MiB", peak(ours[0], 64))
    run("rm -r dcp; " + peer("torch", "make_dcp dcp 100 1024"))
    (seconds,) = race([Trial("ulimit -n 256; ckptfs ls dcp")])
    result = judged(f"{seconds:.2f} s", seconds <= 1)
    row("`ls` of 100 tensors on 1,024 ranks, with `ulimit -n 256`", "1 s", result)
    run("rm -r dcp")
