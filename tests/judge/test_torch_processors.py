"""Work on one large tensor is shared among processors, and gives the same result on any number."""

import json
import os

import pytest
import torch
from conftest import run
from with_torch import load, raw

ALONE = f"taskset -c {min(os.sched_getaffinity(0))}"


@pytest.fixture
def tensors(tmp_path):
    """Saves two tensors of 9 MiB each as a.pt, and slightly changed ones as b.pt."""
    torch.manual_seed(1)
    a = {"plain": torch.randn(2_400_001) + 100, "turned": torch.randn(1201, 2003).t()}
    b = {name: tensor + torch.randn_like(tensor) / 100 for name, tensor in a.items()}
    torch.save(a, tmp_path / "a.pt")
    torch.save(b, tmp_path / "b.pt")
    return a, b


def on_one_and_all_processors(command, cwd, code=0):
    said = run(command, cwd, code)
    assert run(f"{ALONE} {command}", cwd, code) == said
    return {row["path"]: row for row in json.loads(said)["tensors"]}


def test_statistics(tensors, tmp_path):
    found = on_one_and_all_processors("ckptfs ls --stats --json a.pt", tmp_path)
    for name, tensor in tensors[0].items():
        x = tensor.double()
        wanted = {"min": x.min(), "max": x.max(), "mean": x.mean(), "std": x.std(correction=0)}
        for key, value in wanted.items():
            assert found[name][key] == pytest.approx(float(value), rel=1e-9), (name, key)


def test_differences(tensors, tmp_path):
    found = on_one_and_all_processors("ckptfs diff --json a.pt b.pt", tmp_path, code=1)
    for name, tensor in tensors[0].items():
        a, b = tensor.double(), tensors[1][name].double()
        assert found[name]["rel_l2"] == pytest.approx(float((a - b).norm() / a.norm()), rel=1e-9)


@pytest.mark.parametrize("prefix", ["", ALONE])
def test_casts_and_transposed_reads(tensors, tmp_path, prefix):
    run(f"{prefix} ckptfs convert --dtype bfloat16 a.pt out.safetensors", tmp_path)
    run(f"{prefix} ckptfs cat a.pt params/turned > turned", tmp_path)
    assert (tmp_path / "turned").read_bytes() == raw(tensors[0]["turned"])
    found = load(tmp_path / "out.safetensors")
    assert found.keys() == tensors[0].keys()
    for name, tensor in tensors[0].items():
        assert torch.equal(found[name], tensor.bfloat16())


def test_a_mount_reads_summarizes_and_casts(tensors, tmp_path, mount):
    m = mount(tmp_path / "a.pt")
    assert m.read("turned") == raw(tensors[0]["turned"])
    assert run("ckptfs cat a.pt .stats/plain", tmp_path) == m.sh("cat .stats/plain")
    m.sh("setfattr -n user.cast -v float16 params/*")
    m.commit()
    found = load(m.path)
    assert found.keys() == tensors[0].keys()
    for name, tensor in tensors[0].items():
        assert torch.equal(found[name], tensor.half())
