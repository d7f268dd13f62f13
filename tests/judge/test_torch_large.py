"""Edits of files above 64 MiB, which are made in place, as torch and safetensors load them."""

import os
import random
import struct
import zipfile

import numpy as np
import pytest
import torch
from conftest import Mount, run
from safetensors.torch import save_file
from with_torch import facts, load

MIB = 1 << 18  # of float32


def tensors():
    sizes = {"big": 60 * MIB, "secret.name": 2 * MIB, "tenth": 9 * MIB, "empty": 0, "small": 5}
    return {name: torch.arange(float(n)) + len(name) for name, n in sizes.items()}


@pytest.fixture
def large(tmp_path):
    """Mounts what a function has saved, and gives the mount and the tensors."""
    mounts = []

    def make(name, save, options=""):
        state = tensors()
        save(state, tmp_path / name)
        mounts.append(Mount(tmp_path / name, tmp_path / "mnt", options))
        return mounts[0], state

    yield make
    run(f"ckptfs umount --discard {mounts[0].dir} && rm {mounts[0].path}")


def save_converted(state, path):
    torch.save(state, f"{path}.first")
    run(f"ckptfs convert {path}.first {path} && rm {path}.first")


def add(m, state, name, count):
    state[name] = torch.randn(count)
    np.save(m.path.parent / "new.npy", state[name].numpy())
    m.sh(f"cp ../new.npy .npy/{name}.npy")


def rename(m, state, old, new):
    m.sh(f"mv params/{old} params/{new}")
    return {new if key == old else key: value for key, value in state.items()}


def assert_holds(m, state):
    m.commit()
    assert sorted(facts(load(m.path))) == sorted(facts(state))
    assert run(f"ckptfs check {m.path} 2>&1").count("\n") == 1
    if m.path.suffix == ".pt":
        assert_has_no_holes(m.path)


def assert_has_no_holes(path):
    """Each byte before the directory belongs to an entry, as a reader of a stream needs."""
    with zipfile.ZipFile(path) as archive, open(path, "rb") as file:
        assert archive.testzip() is None
        at = 0
        for entry in archive.infolist():
            assert entry.header_offset == at
            file.seek(at + 26)
            at += 30 + sum(struct.unpack("<HH", file.read(4))) + entry.compress_size
            at += 16 if entry.compress_size else 0
        assert at == archive.start_dir


def names_in(path):
    with zipfile.ZipFile(path) as archive:
        return [name.split("/", 1)[1] for name in archive.namelist()]


@pytest.mark.parametrize(
    ("name", "save"), [("a.pt", torch.save), ("a.safetensors", save_converted)]
)
def test_longer_keys_and_new_tensors_are_written_in_place_and_undone(large, name, save):
    m, state = large(name, save)
    inode, before = m.path.stat().st_ino, run(f"sha256sum < {m.path}")
    for key in list(state):
        state = rename(m, state, key, f"a.much.longer.prefix.{key.replace('secret', 'open')}")
    assert_holds(m, state)
    assert b"secret" not in m.path.read_bytes()
    add(m, state, "added", MIB)
    add(m, state, "more", 3)
    assert_holds(m, state)
    after = run(f"sha256sum < {m.path}")
    steps = run(f"ckptfs history {m.dir}").count("\n")
    run(f"ckptfs undo -n {steps} {m.dir}")
    assert run(f"sha256sum < {m.path}") == before
    run(f"ckptfs redo -n {steps} {m.dir}")
    assert run(f"sha256sum < {m.path}") == after
    assert m.read("added") == state["added"].numpy().tobytes()
    assert m.path.stat().st_ino == inode, m.text(".ckptfs/log")


def test_a_value_is_written_in_place_and_its_pickle_stays_first_while_it_fits(large):
    m, state = large("a.pt", lambda state, path: torch.save({**state, "note": "first"}, path))
    inode = m.path.stat().st_ino
    m.sh("echo later > meta/note")
    assert_holds(m, {**state, "note": "later"})
    assert names_in(m.path)[0] == "data.pkl"
    m.sh(f"echo {'long' * 99} > meta/note")
    assert_holds(m, {**state, "note": "long" * 99})
    assert ".format_version" not in names_in(m.path) and names_in(m.path)[-1] == "data.pkl"
    assert m.path.stat().st_ino == inode


def test_a_removed_tensor_leaves_zeros_until_they_would_be_a_tenth_of_the_file(large):
    m, state = large("a.pt", torch.save)
    inode, size = m.path.stat().st_ino, m.path.stat().st_size
    state["secret.name"] = torch.randn(2 * MIB)
    m.write("secret.name", state["secret.name"].numpy().tobytes())
    m.sh("rm params/secret.name")
    values = state.pop("secret.name").numpy().tobytes()
    assert_holds(m, state)
    content = m.path.read_bytes()
    assert not any(part in content for part in (b"secret", values[:16], values[-16:]))
    assert m.path.stat().st_ino == inode
    assert sum(name.startswith(".gap/") for name in names_in(m.path)) == 1

    copy = m.path.with_name("copy.pt")
    run(f"ckptfs convert {m.path} {copy}")
    assert [name for name in names_in(copy) if "data/" in name or "gap" in name] == [
        *(f"data/{i}" for i in range(4)),
        ".data/serialization_id",
    ]
    assert facts(load(copy)) == facts(state)
    copy.unlink()

    m.sh("rm params/tenth")
    del state["tenth"]
    assert_holds(m, state)
    assert m.path.stat().st_size < size - 4 * 11 * MIB + 16384


def test_a_scripted_module_runs_after_an_edit_in_place(large):
    class Net(torch.nn.Module):
        def __init__(self, state):
            super().__init__()
            self.register_buffer("big", torch.cat([state["big"], state["tenth"]]))
            self.register_buffer("bias", torch.ones(1))

        def forward(self):
            return self.big[-2:] + self.bias

    m, state = large("a.pt", lambda state, path: torch.jit.trace(Net(state), ()).save(path))
    inode = m.path.stat().st_ino
    add(m, {}, "bias", 2)
    m.commit()
    bias = torch.frombuffer(bytearray(m.read("bias")), dtype=torch.float32)
    assert torch.equal(torch.jit.load(m.path)(), state["tenth"][-2:] + bias)
    assert m.path.stat().st_ino == inode


def test_a_small_file_stays_as_its_framework_writes_it(tmp_path):
    save_file({"w": torch.ones(63 * MIB)}, tmp_path / "a.safetensors")
    save_file({"longer": torch.ones(63 * MIB)}, tmp_path / "b.safetensors")
    run("ckptfs edit a.safetensors -- mv params/w params/longer && cmp ?.safetensors", tmp_path)


@pytest.mark.parametrize(("name", "save"), [("a.pt", torch.save), ("a.safetensors", save_file)])
def test_random_edits_load_as_they_were_made(large, name, save):
    m, state = large(name, save)
    dice = random.Random(int(os.environ.get("SEED", "1")))
    for step in range(24):
        key = dice.choice([key for key in state if key != "big"] or ["big"])
        move = dice.choice(["add", "add", "rename", "remove", "resize"])
        if move == "add" or key == "big":
            add(m, state, f"new{step}", dice.choice([0, 1, 9000, MIB]))
        elif move == "resize":
            add(m, state, key, dice.choice([2, 20000]))
        elif move == "rename":
            state = rename(m, state, key, f"{'k' * dice.randrange(200)}{step}")
        else:
            m.sh(f"rm params/{key}")
            del state[key]
        m.commit()
        if step % 8 == 7:
            assert_holds(m, state)
