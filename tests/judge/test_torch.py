"""torch and safetensors load what was edited through a mount."""

import argparse
import json
import os
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import FIXTURES, SOURCES, run
from rules import check_random_edits
from safetensors import safe_open
from safetensors.torch import load as load_bytes
from safetensors.torch import load_file, save_file
from torch.jit.mobile import _load_for_lite_interpreter

X = torch.tensor([[1.0, -2, 3, -4], [5, 6, -7, 8]])
KEPT = []  # a flatbuffer module's tensors point into it


def raw(tensor):
    flat = tensor.detach().resolve_conj().reshape(-1).clone(memory_format=torch.contiguous_format)
    return bytes(flat.view(torch.uint8).numpy()) if tensor.numel() else b""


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


@pytest.mark.parametrize("options", ["", "atomic"])
@pytest.mark.parametrize("fixture", STATE_DICTS + OTHERS)
def test_every_tensor_reads_and_writes(mount, fixture, options):
    m = mount(f"torch/{fixture}", options)
    wanted = load(m.path)
    tensors = {key: value for key, value in wanted.items() if torch.is_tensor(value)}
    assert m.index() == {
        k: (str(v.dtype)[6:], ",".join(map(str, v.shape))) for k, v in tensors.items()
    }
    for key, tensor in tensors.items():
        assert m.read(key) == raw(tensor)
    for key in list(tensors)[::2]:
        wanted[key] = torch.full(tensors[key].shape, 2.0).to(tensors[key].dtype)
        m.write(key, raw(wanted[key]))
    assert facts(load(m.path)) == facts(wanted)


@pytest.mark.parametrize("fixture", STATE_DICTS)
def test_surgery(mount, fixture):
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
    pid = run(f"pgrep -f 'ckptfs .* {m.dir}$'").split()[0]
    return int(Path(f"/proc/{pid}/io").read_text().split()[1])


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


def test_quantized_and_sparse_parts(mount):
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


def test_metadata(mount):
    m = mount("torch/shards")
    m.sh(
        "cd meta/__metadata__; sed -i s/pt/np/ format; printf 'a \"b\"\\r\\n' > note; ckptfs commit ."
    )
    for file in m.path.glob("*.safetensors"):
        assert safe_open(file, "pt").metadata() == {"format": "np", "note": 'a "b"'}


@pytest.mark.parametrize("fixture", ["training.pt", "legacy-training.pt"])
def test_values_folders_and_dropping_the_optimizer(mount, fixture):
    m = mount(f"torch/{fixture}")
    assert m.xattr("optimizer/state/0/exp_avg", "kind") == "optimizer"
    m.sh(
        "cd meta; echo 1e-5 > optimizer/param_groups/0/lr; echo 1 > loss; echo True > done; echo 4,5 > sizes"
    )
    m.sh("mv params/optimizer/state/5 params/optimizer/state/9; ckptfs commit .")
    found = torch.load(m.path)
    assert facts({k: found[k] for k in ("loss", "done", "sizes")}) == facts(
        {"loss": 1.0, "done": True, "sizes": [4, 5]}
    )
    assert found["optimizer"]["param_groups"][0]["lr"] == 1e-5
    assert list(found["optimizer"]["state"]) == [0, 1, 2, 3, 4, 9]
    moment = raw(found["optimizer"]["state"][4]["exp_avg"])
    assert m.replaced_during(lambda: m.sh("rm -r params/optimizer")) == 1
    assert list(torch.load(m.path)) == ["model", "epoch", "loss", "name", "done", "sizes"]
    assert moment not in m.path.read_bytes()
    m.sh("cd params; mv model net; mkdir -p a/b; mv net/3.bias a/b/c; ckptfs commit .")
    assert torch.load(m.path)["a"]["b"]["c"].equal(found["model"]["3.bias"])
    assert torch.load(m.path)["net"]._metadata == found["model"]._metadata


def test_stripping_a_prefix_from_300_keys_is_one_rewrite(mount, tmp_path):
    state = {f"module.k{i * 7 % 300}": torch.randn(2) for i in range(300)}
    state["module.k7"] = state["module.k0"]
    torch.save(state, tmp_path / "a.pt")
    m = mount(tmp_path / "a.pt")
    assert (
        m.replaced_during(
            lambda: m.sh('cd params; for f in module.*; do mv "$f" "${f#module.}"; done')
        )
        == 1
    )
    found = load(m.path)
    assert facts(found) == facts({key[7:]: value for key, value in state.items()})
    assert found["k7"].data_ptr() == found["k0"].data_ptr()


def test_python_tools_replace_a_tensor(mount, tmp_path):
    m = mount("torch/wide.safetensors")
    new = np.arange(50000, dtype="float32")
    new.tofile(tmp_path / "new")
    shutil.copy2(tmp_path / "new", m.dir / "params/t0")
    old = m.read("t1")
    mapped = np.memmap(m.dir / "params/t1", "float32", "w+", shape=new.shape)
    mapped[:25000] = new[:25000]
    mapped.flush()
    assert raw(load(m.path)["t1"]) == old
    mapped[25000:] = new[25000:]
    del mapped
    found = load(m.path)
    assert raw(found["t0"]) == raw(found["t1"]) == new.tobytes()


def test_npy_view(mount, tmp_path):
    m, other = mount("torch/dtypes.pt"), mount("torch/state.safetensors")
    wanted = load(m.path)
    m.sh(f"cp -r .npy {tmp_path}/out")
    for key, tensor in wanted.items():
        array = (tensor.float() if "float8" in key or key == "bfloat16" else tensor).numpy()
        for found in (
            np.load(tmp_path / f"out/{key}.npy"),
            np.load(m.dir / f".npy/{key}.npy", mmap_mode="r"),
        ):
            assert (found.dtype, found.shape, found.tobytes()) == (
                array.dtype,
                array.shape,
                array.tobytes(),
            )
        del found
    before = m.path.read_bytes()
    m.sh(
        f"cp -r {tmp_path}/out/. .npy/; cp -r .text {tmp_path}/text; cp -r {tmp_path}/text/. .text/"
    )
    assert m.path.read_bytes() == before
    for key, array in (
        ("bfloat16", np.ones(2, "uint16")),
        ("int8", np.array([0.5])),
        ("int8", np.array([128])),
    ):
        with pytest.raises(OSError, match="Invalid"):
            np.save(m.dir / f".npy/{key}.npy", array)
    np.save(other.dir / ".npy/3.weight.npy", np.ones((7, 3)))
    third = mount("torch/state.pt")
    run(f"cp -r {other.dir}/.npy/. {third.dir}/.npy/")
    assert sorted(facts(load(third.path))) == sorted(facts(load(other.path)))
    assert load(third.path)["3.weight"].shape == (7, 3)


def test_raw_copy_carries_weights_between_formats(mount):
    a, b = mount("torch/state.safetensors"), mount("torch/legacy.pt")
    run(f"cmp {a.dir}/index.tsv {b.dir}/index.tsv; cp -r {a.dir}/params/. {b.dir}/params/")
    assert sorted(facts(load(b.path))) == sorted(facts(load(a.path)))


REPLACEMENTS = {
    "mv from elsewhere": "cp $NEW $NEW.2; mv $NEW.2 t0",
    "install": "install $NEW t0",
    "tar": "tar -c -C ${NEW%/*} t0 | tar -x",
    "rsync": "rsync -c $NEW t0",
    "rsync --inplace": "rsync -c --inplace $NEW t0",
    "cp -a from a mount": "cp -a $OTHER/params/t0 t0",
    "cp --backup": "cp --backup $NEW t0",
    "a temporary": "cp $NEW temporary; mv temporary t0",
    "perl": """perl -0777 -pi -e 'open my $f, "<", $ENV{NEW}; $_ = <$f>' t0""",
    "two appends": ": > t0; head -c 999 $NEW >> t0 || true; tail -c +1000 $NEW >> t0",
}


@pytest.mark.parametrize("how", REPLACEMENTS)
def test_standard_tools_replace_a_tensor(mount, tmp_path, how):
    m, other = mount("torch/wide.safetensors"), mount("torch/wide.safetensors")
    wanted = load(m.path) | {"t0": torch.randn(50000)}
    other.write("t0", raw(wanted["t0"]))
    (tmp_path / "t0").write_bytes(raw(wanted["t0"]))
    m.sh(f"export NEW={tmp_path}/t0 OTHER={other.dir}; cd params; {REPLACEMENTS[how]}")
    assert facts(load(m.path)) == facts(wanted)
    m.umount()
    assert facts(load(m.path)) == facts(wanted)


def test_side_by_side_tools_never_leave_a_tensor_missing_or_partial(mount, tmp_path):
    """Each commit replaces the file, so whatever is loaded meanwhile is a state that was committed."""
    tools = [how for how in REPLACEMENTS if "mount" not in how]
    save_file({f"t{i}": torch.zeros(70000) for i in range(len(tools))}, tmp_path / "a.safetensors")
    m, script = mount(tmp_path / "a.safetensors", "atomic"), "cd params; "
    for i, how in enumerate(tools):
        for value in 1, 2, 3:
            (tmp_path / str(value)).mkdir(exist_ok=True)
            (tmp_path / f"{value}/t{i}").write_bytes(raw(torch.full((70000,), float(value))))
        command = REPLACEMENTS[how].replace("t0", f"t{i}").replace("temporary", f"temporary{i}")
        script += f"(for v in 1 2 3; do export NEW={tmp_path}/$v/t{i}; {command}; done) & "
    with subprocess.Popen(["bash", "-ec", script + "wait"], cwd=m.dir) as writers:
        while writers.poll() is None:
            found = load_bytes(m.path.read_bytes())
            assert [(t.shape, t.min()) for t in found.values()] == [
                ((70000,), t.max()) for t in found.values()
            ]
            assert len(found) == len(tools)
    assert [t.unique().tolist() for t in load(m.path).values()] == [[3]] * len(tools)


@pytest.mark.parametrize(
    "command",
    [
        "sed -i 's/^4:.*/4: 0.5/' w",
        "sed -i.bak 's/^4:.*/4: 0.5/' w",
        "vim -Nesu NONE -c 'set writebackup backupcopy=no' -c '5s/.*/4: 0.5/' -c wq w",
        "vim -Nesu NONE -c 'set writebackup backupcopy=yes' -c '5s/.*/4: 0.5/' -c wq w",
        "vim -Nesu NONE -c 'set nowritebackup' -c '5s/.*/4: 0.5/' -c wq w",
        "printf 'nan, -0,1e-45\\r\\n\\r\\n0.1 0.5,inf' > w",
        "sed 's/^4:.*/4:0.5/' w | tac > t; mv t w",
    ],
)
def test_text_edit_changes_one_element(mount, tmp_path, command):
    bits = np.array([0xFFA00123, 0x80000000, 1, 0x3DCCCCCD, 0x40000000, 0x7F800000], "uint32")
    save_file({"w": torch.from_numpy(bits.view("float32"))}, tmp_path / "a.safetensors")
    m = mount(tmp_path / "a.safetensors")
    m.sh(f"cd .text; {command}")
    bits[4] = 0x3F000000
    assert raw(load(m.path)["w"]) == bits.tobytes()
    m.umount()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_awk_halves_exactly(mount, tmp_path, dtype):
    w = (torch.randn(20000, dtype=torch.float64) * 10.0 ** torch.randint(-3, 4, (20000,))).to(dtype)
    w[::2] = 0
    save_file({"w": w}, tmp_path / "a.safetensors")
    m, before = mount(tmp_path / "a.safetensors"), mount(tmp_path / "a.safetensors")
    m.sh(
        f"""awk '{{printf "%.17g\\n", $2/2}}' .text/w > {tmp_path}/half; mv {tmp_path}/half .text/w"""
    )
    found, normal = load(m.path)["w"], (w / 2).abs() > torch.finfo(dtype).tiny
    assert raw(found[normal]) == raw((w / 2)[normal])
    lines = m.sh(f"diff {before.dir}/.text/w .text/w", code=1).split("\n")
    assert [int(line[2:].split(":")[0]) for line in lines if line[:1] == ">"] == (
        found != w
    ).nonzero()[:, 0].tolist()


def test_batch_is_all_or_nothing_and_survives_sigterm(mount, tmp_path):
    state = {f"k{i}": torch.full((3,), float(i)) for i in range(100)}
    torch.save({"model": state, "epoch": 1}, tmp_path / "a.pt")
    m, before = mount(tmp_path / "a.pt", "batch"), (tmp_path / "a.pt").read_bytes()
    wanted, script = {}, "echo 2 > meta/epoch; cd params; mkdir new; cd model"
    for i, (key, old) in enumerate(state.items()):
        command, result = [
            (f"head -c 12 /dev/zero > {key}", {key: old * 0}),
            (f"mv {key} r{i}", {f"r{i}": old}),
            (f"rm {key}", {}),
            (f"setfattr -n user.cast -v half {key}", {key: old.half()}),
            (f"ln {key} t{i}", {key: old, f"t{i}": old}),
            (f"echo 1 2 3 > ../../.text/model/{key}", {key: torch.tensor([1.0, 2, 3])}),
            (
                f"cp -a {key} c{i}; setfattr -n user.shape -v 3,1 c{i}",
                {key: old, f"c{i}": old[:, None]},
            ),
            (f"mv {key} ../new/", {f"../new/{key}": old}),
            (
                f"head -c 4 /dev/zero | dd of={key} conv=notrunc",
                {key: old * torch.tensor([0, 1, 1])},
            ),
        ][i % 9]
        script += f"; {command}"
        wanted |= {os.path.normpath(f"model/{name}"): tensor for name, tensor in result.items()}
    m.sh(script)
    m.sh("sync .; head -c 5 /dev/zero > params/model/k0 || ckptfs commit .", code=1)
    status = m.sh("sort .ckptfs/status")
    pid = run(f"pgrep -f 'ckptfs .* {m.dir}$'").split()[0]
    run(f"kill {pid}; flock {m.path} true")
    assert m.path.read_bytes() == before
    m.mount("batch")
    assert m.sh("ckptfs restore .; sort .ckptfs/status") == status
    m.sh("head -c 12 /dev/zero > params/model/k0")
    assert m.replaced_during(lambda: None) == 1
    assert sorted(facts(load(m.path))) == sorted(facts(wanted | {"epoch": 2}))
    m.umount()
    assert os.listdir(m.path.parent) == ["a.pt"]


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


RULES = dict.fromkeys(STATE_DICTS, "all ties") | dict.fromkeys(
    ["state.safetensors", "shards"], "all"
)
RULES |= {"module.pt": "cast reshape", "script.ptl": "cast reshape", "script.flat.ptl": ""}


@pytest.mark.parametrize("options", ["", "batch"])
@pytest.mark.parametrize("fixture", RULES)
def test_random_edits_follow_the_rules(mount, fixture, options):
    def loader(path):
        return {k: (str(v.dtype)[6:], tuple(v.shape), raw(v)) for k, v in load(path).items()}

    check_random_edits(mount(f"torch/{fixture}", options), loader, RULES[fixture], options)
