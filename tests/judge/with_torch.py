"""What the tests under torch share: loading each format, and comparing what was loaded."""

import argparse
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import torch
from conftest import run
from safetensors.torch import load_file

X = torch.tensor([[1.0, -2, 3, -4], [5, 6, -7, 8]])
# Loaded modules are kept alive here, as the tensors of a flatbuffer module point into the module.
KEPT = []


def raw(tensor):
    flat = tensor.detach().resolve_conj().reshape(-1).clone(memory_format=torch.contiguous_format)
    return bytes(flat.view(torch.uint8).numpy()) if tensor.numel() else b""


def layout_of(tensor):
    """The dtype and the shape, as index.tsv spells them."""
    return str(tensor.dtype).removeprefix("torch."), ",".join(map(str, tensor.shape))


def flatten(value, prefix=""):
    if isinstance(value, torch.nn.Module):
        value = value.state_dict()
    if isinstance(value, argparse.Namespace):
        value = vars(value)
    if isinstance(value, dict):
        return {k: v for key in value for k, v in flatten(value[key], f"{prefix}{key}/").items()}
    return {
        prefix[:-1] or "tensor": torch.from_numpy(value) if isinstance(value, np.ndarray) else value
    }


def facts(items):
    return [
        (k, (v.dtype, v.shape, raw(v)) if torch.is_tensor(v) else (type(v), v))
        for k, v in items.items()
    ]


def load_parameters(path):
    run(f"{Path(sys.executable).parent.parent}/load_parameters {path} {path}.zip")
    return torch.load(f"{path}.zip", weights_only=False)


def load_shards(folder):
    index = json.loads(next(folder.glob("*.index.json")).read_text())
    state = {}
    for key, file in index["weight_map"].items():
        state[key] = (load_file if file.endswith("safetensors") else torch.load)(folder / file)[
            key
        ].clone()
    assert index["metadata"]["total_size"] == sum(tensor.nbytes for tensor in state.values())
    return state


def load(path):
    """What every loader that takes this file finds in it."""
    name = path.name
    if path.is_dir():
        return load_shards(path)
    if name.endswith("safetensors"):
        return dict(sorted((k, v.clone()) for k, v in load_file(path).items()))
    zipped = zipfile.is_zipfile(path) and "flat" not in name
    if zipped:
        run(f"unzip -tq {path}")
    if name.startswith("parameters"):
        return load_parameters(path)
    if name.startswith("script"):
        KEPT.append(torch.jit.load(path))
        return {key: value.clone() for key, value in KEPT[-1].state_dict().items()}
    found = flatten(torch.load(path, weights_only=False))
    if "module" not in name and "foreign" not in name:
        assert facts(flatten(torch.load(path, weights_only=True))) == facts(found)
    if zipped and name != "deflated.pt":
        assert facts(flatten(torch.load(path, weights_only=False, mmap=True))) == facts(found)
        with torch.utils.serialization.config.patch("load.calculate_storage_offsets", True):
            assert facts(flatten(torch.load(path, weights_only=False, mmap=True))) == facts(found)
    return found


STATE_DICTS = [
    "state.pt",
    "legacy.pt",
    "deflated.pt",
    "zip64.pt",
    "parameters.zip.bin",
    "parameters.flat.bin",
]
STATE_DICTS += ["state.safetensors", "shards", "shards-torch"]
OTHERS = [
    "training.pt",
    "legacy-training.pt",
    "module.pt",
    "legacy-module.pt",
    "lone.pt",
    "dtypes.pt",
    "foreign2.pt",
]
OTHERS += ["foreign4.pt", "dtypes.safetensors", "script.pt", "script.ptl", "script.flat.ptl"]
