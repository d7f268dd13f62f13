"""The less common ways of saving tensors: each is shown and can be edited, or is named."""

import collections
import io
import json
import pickle
import pickletools
import shutil
import tarfile
import zipfile
from multiprocessing.reduction import ForkingPickler

import joblib
import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from conftest import FIXTURES, run, said
from safetensors.torch import load_file, save_file
from with_torch import layout_of, raw

FORMS = FIXTURES / "forms"
PICKLES = [f"tensors{n}.pkl" for n in (0, 2, 5)] + ["arrays0.pkl", "arrays1.pkl"]
EDITABLE = [*PICKLES, "legacy1.pt", "setter.pt", "dill.pt", "cloudpickle.pt", "wrapped.pt"]
EDITABLE += ["arrays.npz", "packed.npz"]


def load(path):
    if path.suffix == ".pkl":
        return pickle.loads(path.read_bytes())
    if path.suffix in (".npy", ".npz"):
        return dict(np.load(path)) if path.suffix == ".npz" else {"tensor": np.load(path)}
    return torch.load(path, weights_only=False)


def tensors(path):
    """The dtype, shape and bytes of each tensor in a file, by the path that a mount gives it."""
    found = {}
    for key, value in load(path).items():
        if isinstance(value, np.ndarray):
            value = torch.tensor(value.astype(value.dtype.newbyteorder("<")))
        if torch.is_tensor(value) and not value.is_nested:
            found[key.replace("/", "%2F")] = *layout_of(value), raw(value)
    return found


def shown(m):
    return {path: (*layout, m.read(path)) for path, layout in m.index().items()}


@pytest.mark.parametrize("options", ["", "atomic"])
@pytest.mark.parametrize("name", [*EDITABLE, "early.pth", "big-endian.pt", "one.npy"])
def test_each_tensor_reads_and_takes_new_bytes(mount, name, options):
    m = mount(f"forms/{name}", options)
    wanted = tensors(m.path)
    assert shown(m) == wanted
    assert said(f"ckptfs check {m.path}") == ""
    for n, (path, (dtype, shape, old)) in enumerate(wanted.items()):
        new = bytes((i * 37 + n) % 61 for i in range(len(old)))
        m.write(path, new)
        wanted[path] = dtype, shape, new
        assert tensors(m.path) == wanted


@pytest.mark.parametrize("name", EDITABLE)
def test_a_rewrite_keeps_the_rest(mount, name):
    m = mount(f"forms/{name}")
    wanted, types = tensors(m.path), [str(type(v)) for v in load(m.path).values()]
    m.sh("mv params/bias params/offset; setfattr -n user.cast -v float64 params/weight")
    m.sh("cp .npy/offset.npy .npy/added.npy")
    m.commit()
    wanted["added"] = wanted["offset"] = wanted.pop("bias")
    weight = np.frombuffer(wanted["weight"][2], "float32").astype("float64")
    wanted["weight"] = "float64", "3,4", weight.tobytes()
    assert tensors(m.path) == wanted
    assert [str(type(v)) for v in load(m.path).values()][:-1] == types


def calls(path):
    with zipfile.ZipFile(path) as archive:
        data = archive.read(next(name for name in archive.namelist() if name.endswith("data.pkl")))
    names = ("REDUCE", "BUILD", "NEWOBJ")
    return [op.name for op, _, _ in pickletools.genops(data) if op.name in names]


@pytest.mark.parametrize("name", ["setter.pt", "dill.pt", "cloudpickle.pt"])
def test_calls_whose_results_are_dropped_are_made_again(tmp_path, name):
    path = shutil.copy(FORMS / name, tmp_path)
    run(f"ckptfs edit {path} -- mv params/bias params/offset")
    assert calls(path) == calls(FORMS / name)
    found = torch.load(path, weights_only=False)
    if name == "setter.pt":
        assert found["seen"] == collections.Counter(cat=3, dog=5)
    else:
        assert found["schedule"](-50) == found["rate"].at(50) == 0.5
        assert type(found["rate"]).__name__ == "Rate"


@pytest.mark.parametrize(
    "name, reason", [("early.pth", "early tar"), ("big-endian.pt", "big-endian")]
)
def test_old_files_keep_their_names_and_convert_to_current_ones(mount, tmp_path, name, reason):
    m = mount(f"forms/{name}")
    m.sh("mv params/bias params/offset", 1)
    assert reason in m.text(".ckptfs/log")
    run(f"ckptfs convert {m.path} {tmp_path}/new.pt")
    assert tensors(tmp_path / "new.pt") == tensors(FORMS / name)


def test_nested_tensors_are_folders_of_their_parts(mount):
    m = mount("forms/ragged.pt")
    assert {f"strided/{part}" for part in ("values", "sizes", "strides", "offsets")} < {*m.index()}
    for kind in "strided", "jagged":
        assert m.read(f"{kind}/values") == b"".join(map(raw, load(m.path)[kind].unbind()))
        m.write(f"{kind}/values", bytes(36))
        assert [row.tolist() for row in load(m.path)[kind].unbind()] == [[[0] * 3] * 2, [[0] * 3]]


class Wrapper(torch.Tensor):
    def __new__(cls, inner):
        made = torch.Tensor._make_wrapper_subclass(cls, inner.shape)
        made.inner = inner
        return made

    @classmethod
    def __torch_dispatch__(cls, *arguments):
        return NotImplemented


def test_a_tensor_within_a_subclass_keeps_its_path(tmp_path):
    torch.save({"w": Wrapper(torch.ones(2))}, tmp_path / "a.pt")
    run("ckptfs edit a.pt -- sh -c 'head -c 8 /dev/zero > params/w/args/3/inner'", tmp_path)
    assert load(tmp_path / "a.pt")["w"].inner.tolist() == [0, 0]


def test_an_archive_kept_as_bytes_is_shown_and_outlives_a_rewrite(mount):
    m = mount("forms/inner.pt")
    before = load(m.path)["encoder"]
    assert m.read("encoder/weight") == raw(torch.jit.load(io.BytesIO(before)).weight)
    m.sh("head -c 24 /dev/zero > params/encoder/weight", 1)
    m.sh("mv params/bias params/offset")
    m.commit()
    assert load(m.path)["encoder"] == before


def test_an_npz_that_is_emptied_still_loads(mount):
    m = mount("forms/packed.npz")
    m.sh("rm params/*")
    m.commit()
    assert load(m.path) == {}


def test_python_2s_shapes_read(tmp_path):
    data = (FORMS / "one.npy").read_bytes().replace(b"(3, 4), }  ", b"(3L, 4L), }")
    (tmp_path / "old.npy").write_bytes(data)
    assert np.load(tmp_path / "old.npy").shape == (3, 4)
    run(f"ckptfs diff {tmp_path}/old.npy {FORMS}/one.npy")


def test_data_that_is_not_shown_is_named_and_kept(tmp_path):
    state = {"w": torch.ones(2), "blob": bytes(range(256)) * 8}
    torch.save({**state, "records": np.zeros(2, "f4,i4")}, tmp_path / "a.pt")
    with zipfile.ZipFile(tmp_path / "a.pt", "a") as archive:
        archive.writestr("a/data/9", b"orphan")
    np.savez(tmp_path / "a.npz", w=np.ones(2), words=np.array(["a", "b"]))
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"w": np.ones(2)}) + pickle.dumps(np.ones(9)))
    hidden = {"a.pt": ["'blob'", "'records", "a/data/9"], "a.npz": ["words"], "a.pkl": ["follow"]}
    for name, words in hidden.items():
        for command in f"ls {name}", f"check {name}", f"edit {name} -- mv params/w params/v":
            told = said(f"ckptfs {command}", tmp_path)
            assert all(word in told for word in words), told
    assert load(tmp_path / "a.pt")["blob"] == state["blob"]
    assert b"orphan" in (tmp_path / "a.pt").read_bytes()
    assert list(load(tmp_path / "a.npz")["words"]) == ["a", "b"]
    assert (tmp_path / "a.pkl").read_bytes().endswith(pickle.dumps(np.ones(9)))


def test_tensors_that_have_no_data_are_named(tmp_path):
    torch.save({"w": torch.ones(2, device="meta")}, tmp_path / "a.pt")
    (tmp_path / "b.pkl").write_bytes(ForkingPickler.dumps({"w": torch.ones(2)}))
    for name in "a.pt", "b.pkl":
        assert "no data to show" in said(f"ckptfs ls {name}", tmp_path)


def test_diff_sees_data_that_is_not_shown(tmp_path):
    for name in "ab":
        torch.save(
            {"w": torch.ones(2), "blob": bytes(9000) + name.encode()}, tmp_path / f"{name}.pt"
        )
        np.savez(tmp_path / f"{name}.npz", w=np.ones(2), words=np.array([name]))
        (tmp_path / f"{name}.pkl").write_bytes(pickle.dumps(np.ones(2)) + pickle.dumps(name))
    for suffix in "pt", "npz", "pkl":
        assert run(f"ckptfs diff a.{suffix} b.{suffix}", tmp_path, 1)
        run(f"ckptfs diff a.{suffix} a.{suffix}", tmp_path)
    assert json.loads(run("ckptfs diff --json a.npz b.npz", tmp_path, 1))["unshown"]


class Easy(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value)
        vars(self)[key] = value


@pytest.mark.parametrize("folder", ["", "cfg/"])
def test_a_key_that_is_an_attribute_too_changes_in_both_places(mount, tmp_path, folder):
    config = Easy()
    config["lr"], config["w"], config["v"] = 0.1, torch.ones(2), torch.ones(1)
    torch.save({"cfg": config} if folder else config, tmp_path / "a.pt")
    for change in f"echo 0.5 > meta/{folder}lr", f"rm params/{folder}w":
        assert "the attribute" in said(f"! ckptfs edit a.pt -- sh -c '{change}'", tmp_path)
    m = mount(tmp_path / "a.pt")
    m.sh(f"for f in meta/{folder}lr*; do echo 0.5 > $f; done")
    m.commit()
    found = load(m.path)["cfg"] if folder else load(m.path)
    assert found["lr"] == found.lr == 0.5


def test_a_name_in_two_shards_is_read_only_until_one_is_removed(mount, tmp_path):
    folder = shutil.copytree(FIXTURES / "torch/shards", tmp_path / "shards")
    last = max(folder.glob("model-*"))
    save_file({**{k: v.clone() for k, v in load_file(last).items()}, "0.bias": torch.ones(3)}, last)
    m = mount(folder)
    assert "both have '0.bias'" in m.text(".ckptfs/log")
    m.sh("head -c 12 /dev/zero > params/0.bias", 1)
    m.sh("rm params/0.bias%~2; sync .; head -c 12 /dev/zero > params/0.bias")
    assert not load_file(min(m.path.glob("model-*")))["0.bias"].any() and "0.bias" not in load_file(
        m.path / last.name
    )


def test_other_kinds_of_file_are_named(tmp_path):
    joblib.dump({"w": np.ones(3)}, tmp_path / "a.pkl")
    joblib.dump({"w": np.ones(3)}, tmp_path / "b.pkl", compress=3)
    with zipfile.ZipFile(tmp_path / "c.pt2", "w") as early:
        early.writestr("serialized_exported_program.json", "{}")
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as two, tarfile.open(tmp_path / "e", "w") as tar:
        for name in "first.pt", "second.pt":
            two.write(FIXTURES / "torch/state.pt", f"run/{name}")
            tar.add(FIXTURES / "torch/state.pt", f"run/{name}")
    kinds = {"a.pkl": "joblib", "b.pkl": "joblib", "c.pt2": "torch.export"}
    for name, kind in {**kinds, "d.zip": "holds checkpoints", "e": "tar archive"}.items():
        assert kind in said(f"ckptfs ls {name}", tmp_path, 2)


def test_a_file_of_a_distributed_checkpoint_is_never_taken_for_a_whole_one(tmp_path):
    dcp.save({name: torch.ones(2) for name in "abc"}, checkpoint_id=tmp_path / "three")
    assert "distributed checkpoint" in said("ckptfs ls three/__0_0.distcp", tmp_path, 2)
    cast = "-- setfattr -n user.cast -v float16 params/tensor"
    dcp.save({"a": torch.ones(2)}, checkpoint_id=tmp_path / "one")
    for folder, code in ("three", 2), ("one", 1):
        before = (tmp_path / folder / "__0_0.distcp").read_bytes()
        run(f"ckptfs edit {folder}/__0_0.distcp {cast}", tmp_path, code)
        assert (tmp_path / folder / "__0_0.distcp").read_bytes() == before


@pytest.mark.parametrize("name", ["model_rank_{}.pt", "consolidated.0{}.pth", "mp_rank_0{}/a.pt"])
def test_one_rank_of_several_is_read_only(tmp_path, name):
    for path in tmp_path / name.format(0), tmp_path / name.format(1):
        path.parent.mkdir(exist_ok=True)
        torch.save({"norm": torch.ones(2)}, path)
    assert name.format(1) in said(f"ckptfs ls {name.format(0)}", tmp_path)
    assert name.format(0) in said(f"ckptfs edit {name.format(1)} -- true", tmp_path, 1)


def test_numbered_shards_need_no_index(mount, tmp_path):
    m = mount("forms/numbered")
    files = sorted(m.path.iterdir())
    m.sh("mv params/c.bias params/c.offset")
    m.commit()
    assert sorted(load_file(files[2])) == ["c.offset", "c.weight"]
    run(f"ckptfs convert {m.path} {tmp_path}/all.safetensors")
    wanted = {key: raw(value) for file in files for key, value in load_file(file).items()}
    assert {k: raw(v) for k, v in load_file(tmp_path / "all.safetensors").items()} == wanted
    assert "shard 1 of 3" in said(f"ckptfs convert {files[0]} {tmp_path}/one.safetensors")
    m.umount()
    save_file({"a.bias": torch.ones(1)}, files[1])
    assert "both have 'a.bias'" in said(f"ckptfs ls {m.path}", code=2)
    files[1].unlink()
    assert "00002-of-00003.safetensors' is missing" in said(f"ckptfs ls {m.path}", code=1)


def test_a_tensor_that_needs_a_gradient_can_be_cast_to_float8(tmp_path):
    weight = torch.tensor([1.0, -2], requires_grad=True)
    torch.save({"weight": weight, "bias": torch.nn.Parameter(weight + 1)}, tmp_path / "a.pt")
    cast = "setfattr -n user.cast -v float8_e4m3fn params/weight params/bias"
    run(f"ckptfs edit a.pt -- {cast}", tmp_path)
    found = load(tmp_path / "a.pt")
    assert (found["weight"].float().tolist(), found["weight"].requires_grad) == ([1, -2], False)
    assert found["bias"].dtype == torch.float8_e4m3fn
