"""Timing whole processes against each other, and printing the results as rows of a table."""

import math
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

RUNS = 5
CLEAR = "rm -rf out; sync"
PEERS = Path(__file__).with_name("peers.py").resolve()


def run(command: str) -> str:
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"'{command}' exited with {done.returncode}: {done.stderr}")
    return done.stdout


@dataclass
class Trial:
    """Only `command` is timed. A $ROUND in the three counts from 0."""

    command: str
    before: str = ""
    after: str = ""


class Daemons:
    """The most memory that any daemon has had, as seen after each timed command."""

    peak = 0

    @classmethod
    def look(cls) -> None:
        for pid in run(f"pgrep -f '^ckptfs .* {os.getcwd()}/m[0-9]$' || true").split():
            for line in Path(f"/proc/{pid}/status").read_text().split("\n"):
                if line.startswith("VmHWM"):
                    cls.peak = max(cls.peak, int(line.split()[1]))

    @classmethod
    def take_peak(cls, most_mib: float = math.inf) -> str:
        peak, cls.peak = cls.peak, 0
        return memory(peak, most_mib)


def peer(environment: str, call: str) -> str:
    """The command that calls a function of peers.py."""

    return f"{os.environ['CACHE']}/{environment}/bin/python -W ignore {PEERS} {call}"


def mounting(model: str, options: str = "rw", place: int = 1) -> str:
    return f"ckptfs -o {options} {model} {os.getcwd()}/m{place}"


def on_mount(model: str, command: str, options: str = "rw", first: str = "true") -> Trial:
    return Trial(command, f"{mounting(model, options)} && {first}", "ckptfs umount m1")


def race(trials: list[Trial], runs: int = RUNS) -> list[float]:
    """Median seconds. The trials take turns, so that a slow minute is shared among them."""
    times: list[list[float]] = [[] for _ in trials]
    for number in range(runs):
        os.environ["ROUND"] = str(number)
        for trial, own in zip(trials, times, strict=True):
            run(trial.before)
            start = time.perf_counter()
            run(f"exec >/dev/null; {trial.command}")
            own.append(time.perf_counter() - start)
            Daemons.look()
            run(trial.after)
    for trial, own in zip(trials, times, strict=True):
        print(f"{duration(min(own))} to {duration(max(own))}: {trial.command}", file=sys.stderr)
    return [statistics.median(own) for own in times]


def peak(command: str, most_mib: float = math.inf) -> str:
    """The most memory that a command takes. What it has written as `out` is removed."""
    # A child of this process would start with this process's own peak, so GNU time measures it.
    run(f"/usr/bin/time -f %M -o peak {command}")
    run(CLEAR)
    return memory(int(Path("peak").read_text()), most_mib)


def memory(kib: int, most_mib: float) -> str:
    return judged(f"{kib / 1024:.0f} MiB", kib <= most_mib * 1024)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def judged(figure: str, meets_target: bool) -> str:
    """A miss is in bold."""
    return figure if meets_target else f"**{figure}**"


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def ratios(work: str, peer: str, target: str, ours: list[float], theirs: list[float]) -> None:
    """A target is a most, as "1.8", or a least, as "10 faster"."""
    bound, faster = float(target.split()[0]), target.endswith("faster")
    cells = []
    for our, their in zip(ours, theirs * (len(ours) // len(theirs)), strict=True):
        ratio = their / our if faster else our / their
        text = f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.2f}×"
        cells.append(judged(text, ratio >= bound if faster else ratio <= bound))
    took = " to ".join(dict.fromkeys([duration(min(theirs)), duration(max(theirs))]))
    row(work, f"{peer} ({took})", f"{bound:g}× faster" if faster else f"{bound:g}×", *cells)
