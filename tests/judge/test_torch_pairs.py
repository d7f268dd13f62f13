"""Random trees go from every format to every other. Each framework writes and loads its own."""

import json
import os
import pickle
import random
from pathlib import Path

import numpy as np
import torch
from conftest import run, said
from safetensors.torch import load_file, save_file
from trees import arrays_as, mapped, pack, unpack
from with_torch import load_parameters

SEED, ROUNDS = int(os.environ.get("SEED", "1")), int(os.environ.get("PAIR_ROUNDS", "6"))
NESTED = {"pt", "legacy", "pkl", "pdparams"}
TARGETS = ["pt", "pdparams", "safetensors", "npz", "ptl", "pdiparams"]


def in_paddle(jobs, folder):
    (folder / "jobs").write_bytes(pickle.dumps(jobs))
    run(f"$CACHE/paddle2/bin/python {Path(__file__).parent}/trees.py {folder}/jobs")
    return pickle.loads((folder / "jobs").read_bytes())


def random_tensor(r):
    shape = [r.randrange(1, 4) for _ in range(r.randrange(4))]
    numbers = [r.uniform(0, 100) for _ in range(int(np.prod(shape)))]
    dtype = r.choice(["float32", "float32", "float64", "float16", "int64", "uint8", "bool"])
    return pack(np.array(numbers).reshape(shape).astype(dtype))


def random_tree(r, depth):
    if depth == 0 or r.random() < 0.3:
        return r.choice([random_tensor(r)] * 7 + [None, True, -3, 0.25, "猫", (1, 2), [0.5]])
    items = [random_tensor(r)] + [random_tree(r, depth - 1) for _ in range(r.randrange(3))]
    entries = dict(zip(r.choice([["a", "b.c", "d"], [0, 1, 5]]), items, strict=False))
    return r.choice([items, tuple(items), entries, entries])


def flat(tree, prefix=""):
    if isinstance(tree, bytes):
        return {prefix[:-1]: tree}
    if not isinstance(tree, dict | list | tuple):
        return {}
    entries = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {k: v for key, item in entries for k, v in flat(item, f"{prefix}{key}.").items()}


def save_shards(state, folder):
    folder.mkdir()
    files = {key: f"part{n % 2}.safetensors" for n, key in enumerate(state)}
    for file in set(files.values()):
        save_file({key: state[key] for key in state if files[key] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))


def save_all(tree, folder):
    """Gives the paths by format, and what is left for Paddle to save."""
    kinds = [*TARGETS, "legacy", "pkl", "shards", "flat"]
    paths = {kind: folder / f"in.{kind}" for kind in kinds}
    nested, state = arrays_as(tree, torch.tensor), arrays_as(flat(tree), torch.tensor)
    torch.save(nested, paths["pt"])
    torch.save(nested, paths["legacy"], _use_new_zipfile_serialization=False)
    paths["pkl"].write_bytes(pickle.dumps(nested))
    save_file(state, paths["safetensors"])
    save_shards(state, paths["shards"])
    np.savez(paths["npz"], **arrays_as(flat(tree), np.array))
    for kind in "ptl", "flat":
        torch._C._save_parameters(state, str(paths[kind]), kind == "flat")
    jobs = [("save_pdparams", str(paths["pdparams"]), tree)]
    return paths, [*jobs, ("save_pdiparams", str(paths["pdiparams"]), flat(tree))]


def load(path):
    loaders = {".pt": torch.load, ".safetensors": load_file, ".ptl": load_parameters}
    if path.suffix == ".npz":
        return mapped(dict(np.load(path)), pack)
    found = loaders[path.suffix](path)
    return mapped(found, lambda v: pack(v.detach().numpy()) if torch.is_tensor(v) else v)


def as_float32(leaf):
    is_float = isinstance(leaf, bytes) and unpack(leaf).dtype.kind == "f"
    return pack(unpack(leaf).astype("float32")) if is_float else leaf


def test_every_pair_of_formats_keeps_what_both_can_hold(tmp_path):
    cases, jobs, wanted = [], [], []
    for seed in range(SEED, SEED + ROUNDS):
        r, folder = random.Random(seed), tmp_path / f"seed{seed}"
        tree = {"w": random_tensor(r), "x": random_tree(r, 3), "y": random_tree(r, 3)}
        folder.mkdir()
        paths, more = save_all(tree, folder)
        cases += [(r, tree, kind, path, to) for kind, path in paths.items() for to in TARGETS]
        jobs += more
    in_paddle(jobs, tmp_path)
    jobs = []
    for r, tree, kind, path, to in cases:
        # The loader of mobile parameters takes long to start.
        if to == "ptl" and path.parent.name != f"seed{SEED}":
            continue
        out, cast = path.with_name(f"from-{kind}.{to}"), r.random() < 0.3
        told = said(f"ckptfs convert {'--dtype float32' * cast} {path} {out}")
        tree = mapped(tree, as_float32) if cast else tree
        if {kind, to} <= NESTED:
            result = repr(tree)
        else:
            result = sorted(flat(tree).items())
            assert kind not in NESTED or flat(tree) == tree or told, out
        if to.startswith("pd"):
            jobs.append((f"load_{to}", str(out)))
            wanted.append([packed for _, packed in result] if to == "pdiparams" else result)
        else:
            check(load(out), result, out)
    for job, found, result in zip(jobs, in_paddle(jobs, tmp_path), wanted, strict=True):
        check(found, result, job)


def check(found, wanted, label):
    """A nested result is compared by its repr(), which shows its order and its types."""
    if isinstance(wanted, str):
        assert repr(found) == wanted, label
    else:
        assert (sorted(found.items()) if isinstance(found, dict) else found) == wanted, label


def test_one_array_goes_to_and_from_npy(tmp_path):
    array = np.arange(6, dtype="float32").reshape(2, 3)
    np.save(tmp_path / "a.npy", np.asfortranarray(array))
    for to in TARGETS:
        run(f"ckptfs convert a.npy b.{to}; ckptfs convert b.{to} {to}.npy", tmp_path)
        assert pack(np.load(tmp_path / f"{to}.npy")) == pack(array)
    assert load(tmp_path / "b.pt") == pack(array)
