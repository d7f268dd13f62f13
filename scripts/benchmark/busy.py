"""How long a mount takes to answer while it works on a large tensor."""

import json
import statistics
import subprocess
import time
from pathlib import Path

from timing import RUNS, duration, heading, mounting, row, run

BIG, SMALL, TARGET = 2 << 30, 1 << 16, 0.05
WORK = {
    "Nothing": "sleep 1",
    "Its statistics": "cat m1/.stats/big",
    "A cast of it": "setfattr -n user.cast -v float16 m1/params/big",
}
# With direct I/O, each read reaches the daemon.
PROBES = ["ls -l m1/params", "dd if=m1/params/small iflag=direct bs=64k status=none"]


def make_model() -> None:
    spans = {"big": (0, BIG), "small": (BIG, BIG + SMALL)}
    tensors = {
        name: {"dtype": "F32", "shape": [(end - start) // 4], "data_offsets": [start, end]}
        for name, (start, end) in spans.items()
    }
    header = json.dumps(tensors).encode()
    Path("busy.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    run(f"yes 123456789 | head -c {BIG + SMALL} >> busy.safetensors && sync")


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
            worst = duration(max(own)) if max(own) <= TARGET else f"**{duration(max(own))}**"
            cells.append(f"{duration(statistics.median(own))}, and at worst {worst} of {len(own)}")
        row(name, duration(TARGET), *cells)
    run("rm busy.safetensors")
