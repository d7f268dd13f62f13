""".safetensors/ shows any checkpoint as the file that `convert` would write."""

import errno
import os
from urllib.parse import unquote

import numpy as np
import pytest
import torch
from conftest import run
from safetensors import safe_open
from safetensors.torch import load_file
from with_torch import raw

FILE = ".safetensors/model.safetensors"
SOURCES = ["torch/training.pt", "torch/views.pt", "torch/state.safetensors", "torch/shards"]
SOURCES += ["paddle2/net", "gguf/small.gguf", "onnx/net.onnx", "spread-torch/dcp"]


@pytest.mark.parametrize("options", ["", "nest,ro"])
@pytest.mark.parametrize("fixture", SOURCES)
def test_the_file_is_what_convert_writes(mount, tmp_path, fixture, options):
    m = mount(fixture, options)
    run(f"ckptfs convert {m.path} {tmp_path}/one.safetensors")
    assert (m.dir / FILE).read_bytes() == (tmp_path / "one.safetensors").read_bytes()
    loaded = load_file(m.dir / FILE)
    assert len(loaded) == len(m.index())
    with safe_open(m.dir / FILE, "pt") as file:
        for path, (dtype, _) in m.index().items():
            key, is_packed = unquote(path.replace("/", ".")), dtype.startswith("q")
            wanted = np.load(m.dir / f".npy/{path}.npy").tobytes() if is_packed else m.read(path)
            assert raw(loaded[key]) == raw(file.get_tensor(key)) == wanted


def test_the_gguf_fixture_is_quantized(mount):
    assert any(dtype.startswith("q") for dtype, _ in mount("gguf/small.gguf").index().values())


@pytest.mark.parametrize(
    ("fixture", "options", "folder", "choice"),
    [
        ("spread-torch/dcp", "", "model", "--only model --strip model/"),
        ("torch/training.pt", "", "optimizer", "--only optimizer --strip optimizer/"),
        ("torch/shards", "nest", "0", "--only '0.*' --strip 0."),
    ],
)
def test_each_folder_has_a_file_of_its_own(mount, tmp_path, fixture, options, folder, choice):
    m = mount(fixture, options)
    run(f"ckptfs convert {choice} {m.path} {tmp_path}/one.safetensors")
    m.sh(f"cmp .safetensors/{folder}/model.safetensors {tmp_path}/one.safetensors")
    assert sorted(os.listdir(m.dir / ".safetensors")) == sorted(
        [
            "model.safetensors",
            *(each.name for each in (m.dir / "params").iterdir() if each.is_dir()),
        ]
    )


def test_a_reader_never_gets_two_states(mount):
    m = mount("torch/long.safetensors")
    with open(m.dir / FILE, "rb", buffering=0) as before:
        fresh = bytes(len(m.read("w")))
        m.write("w", fresh)
        with pytest.raises(OSError) as raised:
            before.read()
        assert raised.value.errno == errno.ESTALE
    assert raw(load_file(m.dir / FILE)["w"]) == fresh
    m.sh("mv params/w params/v; ckptfs commit .")
    assert "v" in load_file(m.dir / FILE)
    for command in f"rm {FILE}", "touch .safetensors/x", "mkdir .safetensors/x", f"echo >> {FILE}":
        m.sh(command, code=1)


def test_what_safetensors_cannot_hold_has_no_file(mount, tmp_path):
    state = {"good": {"w": torch.ones(2)}, "wide": torch.ones(2, dtype=torch.complex128)}
    torch.save(state, tmp_path / "wide.pt")
    m = mount(tmp_path / "wide.pt")
    assert m.sh("find .safetensors -type f") == ".safetensors/good/model.safetensors\n"
    assert "'wide': safetensors has no complex128" in m.text(".ckptfs/log")
