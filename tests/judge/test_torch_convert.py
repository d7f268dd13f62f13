"""torch and safetensors load what convert makes."""

import sys
from pathlib import Path

import pytest
import torch
from conftest import FIXTURES, SOURCES, run
from with_torch import load, raw


@pytest.mark.parametrize("source", [*SOURCES, "torch/dtypes.safetensors"])
def test_every_format_converts_to_torchs(mount, tmp_path, source):
    m = mount(source, "ro")
    wanted = {path.replace("/", "."): (*layout, m.read(path)) for path, layout in m.index().items()}
    for name, option in ("a.pt", ""), ("a.safetensors", ""), ("parameters.bin", "--format mobile"):
        run(f"ckptfs convert {option} {m.path} {tmp_path}/{name}")
        if name == "parameters.bin" and "dtypes" in source:
            run(f"{Path(sys.executable).parent.parent}/load_parameters {name} b.bin", tmp_path)
            run(f"ckptfs diff {m.path} b.bin", tmp_path)
            continue
        tensors = {
            k.replace("/", "."): v for k, v in load(tmp_path / name).items() if torch.is_tensor(v)
        }
        assert {
            k: (str(v.dtype)[6:], ",".join(map(str, v.shape)), raw(v)) for k, v in tensors.items()
        } == wanted


def test_convert_keeps_values_and_ties(tmp_path):
    for name in "training.pt", "views.pt":
        run(f"ckptfs convert {FIXTURES}/torch/{name} {tmp_path}/{name}")
    found, wanted = (
        torch.load(folder / "training.pt") for folder in (tmp_path, FIXTURES / "torch")
    )
    assert list(found["optimizer"]["state"]) == list(wanted["optimizer"]["state"])
    assert (found["epoch"], found["optimizer"]["param_groups"][0]["lr"]) == (3, 0.001)
    views = torch.load(tmp_path / "views.pt")
    assert views["base"].data_ptr() == views["tied"].data_ptr()
