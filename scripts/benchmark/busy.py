"""How long a mount takes to answer while it works on a large tensor."""

import statistics
import subprocess
import time

from header import write_header
from timing import RUNS, duration, heading, judged, mounting, row, run

BIG, SMALL, TARGET = 2 << 30, 1 << 16, 0.05
WORK = {
    "Nothing": "sleep 1",
    "Its statistics": "cat m1/.stats/big",
    "A cast of it": "setfattr -n user.cast -v float16 m1/params/big",
}
# With direct I/O, each read reaches the daemon.
PROBES = ["ls -l m1/params", "dd if=m1/params/small iflag=direct bs=64k status=none"]


def make_model() -> None:
    size = write_header("busy.safetensors", "F32", {"big": [BIG // 4], "small": [SMALL // 4]})
    run(f"yes 123456789 | head -c {size} >> busy.safetensors && sync")


def probe_during(work: str, times: list[list[float]]) -> None:
    run(mounting("busy.safetensors", "batch"))
    with subprocess.Popen(work.split(), stdout=subprocess.DEVNULL) as worker:
        while worker.poll() is None:
            for probe, own in zip(PROBES, times, strict=True):
                start = time.perf_counter()
                subprocess.run(probe.split(), stdout=subprocess.DEVNULL, check=True)
                own.append(time.perf_counter() - start)
    run("ckptfs umount --discard m1")
    if worker.returncode:
        raise SystemExit(f"'{work}' exited with {worker.returncode}")


def measure() -> None:
    make_model()
    heading("Work on a tensor of 2 GiB", "Target", "`ls -l`", "A read of another tensor")
    for name, work in WORK.items():
        times: list[list[float]] = [[] for _ in PROBES]
        for _ in range(RUNS):
            probe_during(work, times)
        cells = []
        for own in times:
            worst = judged(duration(max(own)), max(own) <= TARGET)
            cells.append(f"{duration(statistics.median(own))}, and at worst {worst} of {len(own)}")
        row(name, duration(TARGET), *cells)
    run("rm busy.safetensors")
