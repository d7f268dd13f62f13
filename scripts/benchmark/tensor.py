"""Work within one large tensor: reading it across its strides, and sharing it among processors."""

import os

from timing import CLEAR, Trial, heading, on_mount, peer, race, ratios, run


def measure_transposed() -> None:
    run(peer("torch", "make_transposed") + " && sync")
    for dtype in "float32", "bfloat16":
        names = [f"params/{dtype}.{layout}" for layout in ("transposed", "contiguous")]
        times = race([on_mount("strided.pt", f"cat m1/{name}") for name in names], 9)
        work = f"`cat` of a transposed {dtype} tensor of 256 MiB"
        ratios(work, "a contiguous one", "3", times[:1], times[1:])
    run("rm strided.pt")


def measure_processors() -> None:
    run(peer("torch", "make_one_tensor") + " && cp one.safetensors same.safetensors && sync")
    first, second = sorted(os.sched_getaffinity(0))[:2]
    cast = "convert --dtype bfloat16 --format safetensors one.safetensors"
    for work, command in {
        "`diff` of a tensor of 2 GiB with its copy": "diff one.safetensors same.safetensors",
        "`diff` where all elements differ": "diff one.safetensors other.safetensors; [ $? = 1 ]",
        "`ls --stats`": "ls --stats one.safetensors",
        "A cast to bfloat16, to standard output": f"{cast} -",
        "The same, to a file": f"{cast} out",
    }.items():
        both, one = (f"taskset -c {own} ckptfs {command}" for own in (f"{first},{second}", first))
        times = race([Trial(both, after=CLEAR), Trial(one, after=CLEAR)])
        ratios(f"{work}, on two processors", "one", "1.6 faster", times[:1], times[1:])
    run("rm one.safetensors same.safetensors other.safetensors")


def measure() -> None:
    heading("Work on one tensor", "Beside", "Target", "Result")
    measure_transposed()
    measure_processors()
