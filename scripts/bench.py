"""The benchmark that scripts/bench runs. Every time is of a whole process, and a median."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import paddle

RUNS = 5
TENSORS, SIDE = 256, 1024
MIB = 1 << 20


def run(command: str, code: int = 0) -> str:
    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != code:
        raise SystemExit(f"'{command}' exited with {done.returncode}")
    return done.stdout


def seconds(command: str, before: str = "true", code: int = 0, runs: int = RUNS) -> float:
    times = []
    for _ in range(runs):
        run(before)
        start = time.perf_counter()
        run(command, code)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def report(what: str, ours: float, peer: str, theirs: float) -> None:
    print(
        f"  {what:34}{ours * 1000:7.1f} ms  {ours / theirs:6.2f}x {peer} ({theirs * 1000:.1f} ms)"
    )


def daemon_figure(file: str, key: str) -> int:
    pid = run(f"pgrep -f '^ckptfs .* {os.getcwd()}/mnt$'").split()[0]
    lines = Path(f"/proc/{pid}/{file}").read_text().split("\n")
    return next(int(line.split()[1]) for line in lines if line.startswith(key))


def mounting(model: str, options: str = "rw") -> str:
    return f"ckptfs -o {options} {model} {os.getcwd()}/mnt"


@contextmanager
def mounted(model: str) -> Iterator[None]:
    run(mounting(model))
    try:
        yield
    finally:
        run("ckptfs umount mnt")


def measure_mount(model: str) -> None:
    print(model)
    with mounted(model):
        read = daemon_figure("io", "rchar")
        mount = seconds(mounting(model), "ckptfs umount mnt")
        print(f"  {'mount':34}{mount * 1000:7.1f} ms  reading {read / 1024:.0f} KiB")
        cat, plain = "cat mnt/params/* > /dev/null", seconds(f"cat {model} > /dev/null")
        direct = seconds(cat, f"ckptfs umount mnt; {mounting(model, 'direct_io')}")
        report("first cat, -o direct_io", direct, "cat", plain)
        report("first cat", seconds(cat, f"ckptfs umount mnt; {mounting(model)}"), "cat", plain)
        report("second cat", seconds(cat), "cat", plain)
        edit = "dd if=/dev/urandom bs=4k count=1 seek=9 status=none conv=notrunc,fsync of="
        name = sorted(os.listdir("mnt/params"))[100]
        ours = seconds(f"{edit}mnt/params/{name}", runs=21)
        report("a durable 4 KiB edit", ours, "dd", seconds(f"{edit}plain", runs=21))
        print(
            f"  {'peak memory of the daemon':34}{daemon_figure('status', 'VmHWM') / 1024:7.1f} MiB"
        )


def measure_diff(model: str) -> None:
    print("two copies of it")
    run(f"cp {model} copy; sync")
    plain = seconds(f"cmp {model} copy")
    report("ckptfs diff", seconds(f"ckptfs diff {model} copy"), "cmp", plain)
    with open("copy", "r+b") as file:
        file.seek(-5 * MIB, os.SEEK_END)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))
    print("  with one bit flipped:", run(f"ckptfs diff {model} copy", 1), end="")
    os.remove("copy")


def measure_sliced() -> None:
    print("one parameter of 1.06 GiB, which Paddle slices under protocol 2")
    array = np.resize(np.arange(1, 9, dtype="float32"), (17 * 1024, 16 * 1024))
    paddle.save({"w": paddle.to_tensor(array)}, "sliced.pdparams", protocol=2)
    boundary, flat = (2**30 - 1) // 4, array.reshape(-1)
    with mounted("sliced.pdparams"):
        path = "mnt/params/w"
        assert os.listdir("mnt/params") == ["w"] and (np.fromfile(path, "float32") == flat).all()
        read = f"dd if={path} bs=4k count=1 iflag=direct status=none of=/dev/null skip="
        report(
            "4 KiB read at its end", seconds(f"{read}270000"), "at its start", seconds(f"{read}0")
        )
        flat[boundary - 2 : boundary + 2] = -np.pi
        flat[boundary - 2 : boundary + 2].tofile("new")
        write = f"dd if=new of={path} bs=4 seek={boundary - 2} conv=notrunc status=none"
        print(f"  {'a write across the slices':34}{seconds(write, runs=1) * 1000:7.1f} ms")
        print(
            f"  {'peak memory of the daemon':34}{daemon_figure('status', 'VmHWM') / 1024:7.1f} MiB"
        )
    assert (paddle.load("sliced.pdparams", return_numpy=True)["w"] == array).all()


def main() -> None:
    random = np.random.default_rng(1)
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        os.chdir(folder)
        os.mkdir("mnt")
        shape = SIDE, SIDE
        state = {
            f"w{i:03}": paddle.to_tensor(random.random(shape, "float32")) for i in range(TENSORS)
        }
        paddle.save(state, "a.pdparams")
        run("head -c 1M /dev/zero > plain")
        for name in "b.pdiparams", "c.pt", "d.safetensors":
            run(f"ckptfs convert a.pdparams {name} 2> /dev/null")
        run("sync")
        for name in "a.pdparams", "b.pdiparams", "c.pt", "d.safetensors":
            measure_mount(name)
        measure_diff("d.safetensors")
        run("rm a.pdparams b.pdiparams c.pt d.safetensors")
        measure_sliced()


if __name__ == "__main__":
    main()
