"""torch and safetensors load each format after it is edited through a mount."""

import os
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import run
from safetensors import safe_open
from torch.jit.mobile import _load_for_lite_interpreter
from with_torch import OTHERS, STATE_DICTS, X, facts, layout_of, load, raw


@pytest.mark.parametrize("options", ["", "atomic"])
@pytest.mark.parametrize("fixture", STATE_DICTS + OTHERS)
def test_every_tensor_reads_and_writes(mount, fixture, options):
    m = mount(f"torch/{fixture}", options)
    wanted = load(m.path)
    tensors = {key: value for key, value in wanted.items() if torch.is_tensor(value)}
    assert m.index() == {k: layout_of(v) for k, v in tensors.items()}
    for key, tensor in tensors.items():
        assert m.read(key) == raw(tensor)
    for key in list(tensors)[::2]:
        wanted[key] = torch.full(tensors[key].shape, 2.0).to(tensors[key].dtype)
        m.write(key, raw(wanted[key]))
    assert facts(load(m.path)) == facts(wanted)


@pytest.mark.parametrize("fixture", STATE_DICTS)
def test_renames_removals_ties_casts_and_new_shapes_all_load(mount, fixture):
    m = mount(f"torch/{fixture}")
    old = load(m.path)
    m.sh(
        "cd params; mv 0.weight first; rm 1.bias; ln 3.bias tied; setfattr -n user.cast -v bf16 0.bias"
    )
    m.sh(
        "setfattr -n user.shape -v 1x3 params/1.weight; mv params/1.running_mean params/1.running_var"
    )
    head = np.arange(15, dtype="float32").reshape(5, 3)
    np.save(m.dir / ".npy/3.weight.npy", np.asfortranarray(head.astype(">f8")))
    np.save(m.dir / ".npy/extra.npy", np.array([1, 2, 3], "int16"))
    m.umount()
    wanted = {"first" if key == "0.weight" else key: value for key, value in old.items()}
    wanted |= {
        "tied": old["3.bias"],
        "0.bias": old["0.bias"].bfloat16(),
        "1.weight": old["1.weight"][None],
    }
    wanted |= {
        "3.weight": torch.from_numpy(head),
        "extra": torch.tensor([1, 2, 3], dtype=torch.int16),
    }
    wanted["1.running_var"] = wanted.pop("1.running_mean")
    del wanted["1.bias"]
    assert sorted(facts(load(m.path))) == sorted(facts(wanted))


@pytest.mark.parametrize("fixture", ["script.ptl", "script.flat.ptl"])
def test_lite_module_runs_with_the_new_weights(mount, fixture):
    m = mount(f"torch/{fixture}")
    m.write("3.weight", bytes(24))
    m.write("3.bias", raw(torch.tensor([7.0, 8])))
    assert _load_for_lite_interpreter(str(m.path))(X).tolist() == [[7, 8], [7, 8]]
    assert "aten::linear()" in m.text("program/listing.txt")
    assert "class Sequential" in m.text("program/code/__torch__/torch/nn/modules/container.py")
    m.sh("mv params/3.bias params/other", code=1)
    assert "cannot be renamed" in m.text(".ckptfs/log")


@pytest.mark.parametrize("fixture", ["script.pt", "script.ptl", "module.pt"])
def test_module_takes_a_head_of_another_shape(mount, fixture):
    m = mount(f"torch/{fixture}")
    np.save(m.dir / ".npy/3.weight.npy", np.zeros((1, 3)))
    np.save(m.dir / ".npy/3.bias.npy", np.array([4.0]))
    loaders = {"script.pt": torch.jit.load, "script.ptl": _load_for_lite_interpreter}
    module = loaders.get(fixture, lambda path: torch.load(path, weights_only=False))(str(m.path))
    assert module(X).tolist() == [[4], [4]]


@pytest.mark.parametrize(
    "fixture", ["frozen.pt", "frozen.ptl", "frozen.flat.ptl", "frozen4.ptl", "frozen7.ptl"]
)
def test_a_write_reaches_every_copy_of_a_constant(mount, fixture):
    m = mount(f"torch/{fixture}")
    named = {shape: name for name, (_, shape) in m.index().items()}
    assert sorted(named.values()) == ["CONSTANTS.c0", "CONSTANTS.c1"]
    m.write(named["2,4"], bytes(32))
    m.write(named["2"], raw(torch.tensor([7.0, 8])))
    assert torch.jit.load(m.path)(X).tolist() == [[7, 8], [7, 8]]
    if fixture != "frozen.pt":
        assert _load_for_lite_interpreter(str(m.path))(X).tolist() == [[7, 8], [7, 8]]
    if "flat" not in fixture:
        run(f"unzip -tq {m.path}")


@pytest.mark.parametrize(
    "name", ["transposed", "sliced", "row", "channels_last", "conjugate", "tied"]
)
def test_a_view_changes_just_what_torch_would(mount, name):
    m = mount("torch/views.pt")
    wanted = torch.load(m.path)
    assert (
        len({(m.dir / "params" / key).stat().st_ino for key in ("base", "tied", "also_tied")}) == 1
    )
    assert {key: m.read(key) for key in wanted} == {
        key: raw(value) for key, value in wanted.items()
    }
    wanted[name].copy_(torch.randn_like(wanted[name]))
    m.write(name, raw(wanted[name]))
    assert {key: m.read(key) for key in wanted} == {
        key: raw(value) for key, value in wanted.items()
    }
    assert facts(load(m.path)) == facts(wanted)
    assert torch.load(m.path)[name].stride() == wanted[name].stride()


def test_an_expanded_view_takes_only_agreeing_values(mount):
    m = mount("torch/views.pt")
    before = m.path.read_bytes()
    with pytest.raises(OSError, match="Invalid"):
        m.write("expanded", raw(torch.arange(12.0)))
    assert m.path.read_bytes() == before
    m.write("expanded", raw(torch.arange(3.0).expand(4, 3)))
    assert torch.load(m.path)["expanded"].tolist() == [[0, 1, 2]] * 4


@pytest.mark.parametrize("deflated", [False, True])
def test_large_views_read_right_in_any_order(mount, tmp_path, deflated):
    base = torch.randn(300, 70, 50)
    views = {"a": base.permute(2, 0, 1), "b": base[::3, 5:, ::7], "c": base.view(21000, 50).t()}
    torch.save(views, tmp_path / "views.pt")
    if deflated:
        run("unzip -qDD views.pt; rm views.pt", tmp_path)
        shutil.move(
            shutil.make_archive(tmp_path / "views", "zip", tmp_path, "views"), tmp_path / "views.pt"
        )
    m, random = mount(tmp_path / "views.pt", "direct_io"), np.random.default_rng(1)
    for name, view in views.items():
        wanted = raw(view)
        with open(m.dir / "params" / name, "rb") as file:
            for at, size in random.integers(0, (len(wanted), 70000), (20, 2)):
                assert os.pread(file.fileno(), size, at) == wanted[at : at + size]
    views["b"].neg_()
    m.read("a")
    m.write("b", raw(views["b"]))
    assert m.read("a") == raw(views["a"])
    assert facts(load(m.path)) == facts(views)


def bytes_read_by_daemon(m):
    return int(Path(f"/proc/{m.daemon_pid()}/io").read_text().split()[1])


def test_a_small_edit_updates_every_crc_without_reading_the_entry(mount, tmp_path):
    torch.save({"w": torch.randn(4 << 20)}, tmp_path / "big.pt")
    m = mount(tmp_path / "big.pt")
    before = bytes_read_by_daemon(m)
    assert (
        m.replaced_during(lambda: m.sh("printf abcd | dd of=params/w bs=4 seek=1000 conv=notrunc"))
        == 0
    )
    assert bytes_read_by_daemon(m) - before < 1 << 18
    assert raw(load(m.path)["w"][1000]) == b"abcd"
    entry = zipfile.ZipFile(m.path).getinfo("big/data/0")
    assert b"PK\7\b" + struct.pack("<II", entry.CRC, entry.file_size) in m.path.read_bytes()


def test_the_parts_of_quantized_and_sparse_tensors_take_edits(mount):
    m = mount("torch/special.pt")
    old = torch.load(m.path)
    assert [m.xattr("quantized", key) for key in ("dtype", "scale", "zero_point")] == [
        "qint8",
        "0.25",
        "3",
    ]
    assert m.read("csr/col_indices") == raw(old["csr"].col_indices())
    m.write("quantized", bytes([7] * 12))
    m.write("per_channel/scales", raw(old["per_channel"].q_per_channel_scales() * 2))
    m.write("coo/values", raw(old["coo"].values() * 2))
    m.sh("mv params/csr params/renamed; ckptfs commit .")
    new = torch.load(m.path)
    assert (new["quantized"].dequantize() == 1).all()
    assert new["per_channel"].dequantize().equal(old["per_channel"].dequantize() * 2)
    assert new["coo"].to_dense().equal(old["coo"].to_dense() * 2)
    assert new["renamed"].to_dense().equal(old["csr"].to_dense())


@pytest.mark.parametrize("fixture", ["shards", "shards-torch"])
def test_an_edit_touches_only_its_shard(mount, fixture):
    m = mount(f"torch/{fixture}")
    before = {file.name: file.stat().st_ctime_ns for file in m.path.iterdir()}
    m.write("3.bias", bytes(8))
    changed = [
        file.name for file in m.path.iterdir() if file.stat().st_ctime_ns != before[file.name]
    ]
    assert len(changed) == 1 and "00003-of" in changed[0]
    m.sh("rm params/3.*; ckptfs commit .")
    assert not (m.path / changed[0]).exists() and len(load(m.path)) == 7


def test_metadata_is_written_to_every_shard(mount):
    m = mount("torch/shards")
    m.sh(
        "cd meta/__metadata__; sed -i s/pt/np/ format; printf 'a \"b\"\\r\\n' > note; ckptfs commit ."
    )
    for file in m.path.glob("*.safetensors"):
        assert safe_open(file, "pt").metadata() == {"format": "np", "note": 'a "b"'}
