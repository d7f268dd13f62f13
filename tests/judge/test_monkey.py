"""Any request on any path, in any order: whatever is refused, the mount and the file must agree."""

import contextlib
import os
import random
import subprocess

import pytest
import torch
from conftest import run

NAMES = [
    "a",
    "b",
    "model",
    "state",
    "0",
    "epoch",
    "3.bias",
    "0.bias",
    ".t",
    "a~",
    "a.npy",
    "3.bias.npy",
]


def paths(m):
    found = [m.dir / top for top in ("params", "meta", ".npy", ".text")]
    for top in list(found):
        for folder, folders, files in os.walk(top):
            found += [m.dir / folder / name for name in sorted(folders + files)]
    return found


def act(m, dice, held):
    everything = paths(m)
    path = dice.choice(everything)
    area = path.relative_to(m.dir).parts[0]
    near = [p for p in everything if p.relative_to(m.dir).parts[0] == area]
    other = dice.choice(
        [dice.choice(near), dice.choice([p for p in near if p.is_dir()]) / dice.choice(NAMES)]
    )
    moves = {
        "rename": lambda: path.rename(other),
        "rename, for twice the odds": lambda: path.rename(other),
        "link": lambda: os.link(path, other),
        "remove": lambda: path.rmdir() if path.is_dir() else path.unlink(),
        "remove all": lambda: (
            path.parent != m.dir and subprocess.run(["rm", "-r", path], capture_output=True)
        ),
        "mkdir": lambda: other.mkdir(),
        "copy": lambda: other.write_bytes(path.read_bytes()),
        "copy all": lambda: (
            path.is_file() and subprocess.run(["cp", "-a", path, other], capture_output=True)
        ),
        "spoil": lambda: other.write_bytes(b"1\n"),
        "cast": lambda: os.setxattr(path, "user.cast", b"float64"),
        "hold": lambda: held.append(os.open(path, os.O_RDONLY)),
        "read held": lambda: held and os.pread(dice.choice(held), 64, 0),
        "commit": lambda: run(f"ckptfs commit {m.dir} || [ $? = 1 ]"),
        "revert": lambda: run(f"ckptfs revert {m.dir} '{path}'"),
    }
    name = dice.choice(list(moves))
    print(name, path.relative_to(m.dir), other.relative_to(m.dir))
    with contextlib.suppress(OSError):
        moves[name]()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "2"))))
def test_the_mount_and_the_checkpoint_agree_after_anything(mount, seed):
    m, dice, held = mount("torch/training.pt", "batch" if seed % 2 else ""), random.Random(seed), []
    try:
        for _ in range(80):
            act(m, dice, held)
    finally:
        for descriptor in held:
            os.close(descriptor)
    m.sh("ckptfs commit . || [ $? = 1 ]; ckptfs revert .; ckptfs status .")
    assert "would not" not in m.text(".ckptfs/log")
    fresh = mount(m.path, "ro")

    def files(each):
        tops = each.dir / "params", each.dir / "meta"
        found = [p for top in tops for p in top.rglob("*") if p.is_file()]
        scratch = [
            p
            for p in found
            if any(n[0] == "." or n[-1] == "~" for n in p.relative_to(each.dir).parts)
        ]
        return {p.relative_to(each.dir): p.read_bytes() for p in found if p not in scratch}

    assert files(m) == files(fresh)
    assert isinstance(torch.load(m.path), dict)
