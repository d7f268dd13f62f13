"""A random edit to a random object gives what the same edit gives in Python, types included."""

import os
import pickle
import random

import cloudpickle
import dill
import numpy as np
import pytest
import torch
from conftest import run
from objects import Maker, describe, elements, is_tensor

SEED, ROUNDS = int(os.environ.get("SEED", "1")), int(os.environ.get("OBJECT_ROUNDS", "4"))
# Protocol 0 cannot name a storage, and torch's legacy format needs Python's own Unpickler.
WAYS = [
    (container, module, protocol)
    for container in ("plain", "zip", "legacy")
    for module in (pickle, dill, cloudpickle)
    for protocol in range(container != "plain", 6)
    if (container, module) != ("legacy", cloudpickle)
]


def save(value, path, container, module, protocol):
    if container == "plain":
        path.write_bytes(module.dumps(value, protocol))
    else:
        torch.save(value, path, module, protocol, container == "zip")


def load(path, container):
    if container == "plain":
        return pickle.loads(path.read_bytes())
    return torch.load(path, weights_only=False)


def tensors_by_bytes(value):
    describe(value, seen := {})
    return {elements(each).tobytes(): each for each in seen.values() if is_tensor(each)}


def write_anywhere(r, root, listed):
    name = r.choice(sorted(listed))
    tensor = elements(tensors_by_bytes(root)[listed[name]])
    tensor[...] = 0
    return f"head -c {tensor.nbytes} /dev/zero > 'params/{name}'"


def rename(r, root, listed):
    key = r.choice([key for key in root if key != "epoch"])
    entries = [("moved" if old == key else old, value) for old, value in root.items()]
    root.clear()
    root.update(entries)
    return f"if [ -e params/{key} ]; then mv params/{key} params/moved; else mv meta/{key} meta/moved; fi"


def move(r, root, listed):
    root["inner"]["moved"] = root.pop("first")
    return "mv params/first params/inner/moved"


def remove(r, root, listed):
    del root["inner"]["last"]
    return "rm params/inner/last"


def cast(r, root, listed):
    old = root["first"]
    new = old.astype("float64") if isinstance(old, np.ndarray) else old.detach().double()
    root["first"] = torch.nn.Parameter(new) if type(old) is torch.nn.Parameter else new
    return "setfattr -n user.cast -v float64 params/first"


def set_value(r, root, listed):
    root["epoch"] = r.choice([0, -5, 70000, 2**40])
    return f"echo {root['epoch']} > meta/epoch"


def random_root(r, local):
    maker = Maker(r, local)
    inner = {"last": maker.tensor(), "kept": maker.tensor(), "rest": maker.value(3)}
    return {
        "first": maker.tensor(),
        "a": maker.value(4),
        "inner": inner,
        "epoch": 3,
        "b": maker.value(4),
    }


@pytest.mark.parametrize("container, module, protocol", WAYS)
def test_an_edit_changes_nothing_else(tmp_path, container, module, protocol):
    for seed in range(SEED, SEED + ROUNDS):
        r, path = random.Random(f"{seed} {container} {module.__name__} {protocol}"), tmp_path / "a"
        save(random_root(r, module is not pickle), path, container, module, protocol)
        wanted, folder = load(path, container), tmp_path / f"seed{seed}"
        run(f"ckptfs extract {path} {folder}")
        files = [file for file in folder.rglob("*") if file.is_file()]
        listed = {str(file.relative_to(folder)): file.read_bytes() for file in files}
        assert set(listed.values()) == set(tensors_by_bytes(wanted)), seed
        edit = r.choice([write_anywhere, write_anywhere, rename, move, remove, cast, set_value])
        (tmp_path / "edit.sh").write_text(command := edit(r, wanted, listed))
        run(f"ckptfs edit {path} -o {r.choice(['atomic', 'inplace'])} -- sh {tmp_path}/edit.sh")
        assert describe(load(path, container), {}) == describe(wanted, {}), (seed, command)
