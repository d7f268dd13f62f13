"""torch.export loads and runs the archives that were edited through a mount."""

import zipfile
from functools import partial

import numpy as np
import pytest
import torch
from conftest import FIXTURES, run, said
from safetensors.torch import load_file
from torch.export.pt2_archive._package import load_pt2

SOURCE = FIXTURES / "exported/net.pt2"


def weights(program):
    return {**program.state_dict, **program.constants}


def test_the_weights_have_their_names(mount, tmp_path):
    m = mount(SOURCE)
    wanted = weights(torch.export.load(SOURCE))
    assert m.index().keys() == wanted.keys()
    assert all(
        np.array_equal(np.load(m.dir / f".npy/{name}.npy"), wanted[name].detach())
        for name in wanted
    )
    assert (m.xattr("first.bias", "kind"), m.xattr("turned", "kind")) == ("parameter", "buffer")
    assert (m.dir / "params/first.weight").samefile(m.dir / "params/second.weight")
    run(f"ckptfs convert {SOURCE} a.safetensors", tmp_path)
    converted = load_file(tmp_path / "a.safetensors")
    assert converted.keys() == wanted.keys()
    assert all(tensor.equal(wanted[name]) for name, tensor in converted.items())


@pytest.mark.parametrize("deflated", [False, True])
def test_new_values_reach_the_program(mount, tmp_path, deflated):
    with (
        zipfile.ZipFile(SOURCE) as old,
        zipfile.ZipFile(tmp_path / "again.PT2", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in sorted(old.namelist()):
            new.writestr(name, old.read(name))
    m = mount(tmp_path / "again.PT2" if deflated else SOURCE)
    wanted, x = torch.export.load(SOURCE), torch.randn(5, 4)
    for name in ("second.weight", "turned", "shift"):
        tensor = weights(wanted)[name].detach().mul_(-2)
        write = partial(np.save, m.dir / f".npy/{name}.npy", tensor.numpy())
        assert m.replaced_during(write) == deflated
    with open(m.path, "rb") as file:
        assert torch.export.load(file).module()(x).equal(wanted.module()(x))
    assert zipfile.ZipFile(m.path).testzip() is None


def test_the_graph_is_a_program_that_cannot_change(mount):
    m = mount(SOURCE)
    nodes = [node for node in torch.export.load(SOURCE).graph.nodes if node.op == "call_function"]
    ops = m.sh("cat program/blocks/0/ops/*/type").split()
    assert ops[:4] == [str(node.target) for node in nodes[:4]] and ops[-1] == "higher_order.cond"
    assert (
        m.sh(
            "cat program/blocks/0/ops/0001.*/attrs/negative_slope program/feeds program/blocks/1/ops/*/type"
        )
        == "0.25\nx\naten.sin.default\n"
    )
    assert m.text("program/blocks/0/vars/x/shape").split(",")[1] == "4"
    m.sh("echo 1 > program/blocks/0/vars/x/shape", code=1)
    m.sh("mv params/shift params/x", code=1)
    assert "graph repeats" in m.text(".ckptfs/log")
    run(f"ckptfs graph {m.path} | nop")


def test_each_of_several_models_has_a_folder(mount):
    m = mount("exported/two.pt2")
    m.write("b/bias", bytes(8))
    programs = load_pt2(str(m.path)).exported_programs
    assert [programs[name].state_dict["bias"].any().item() for name in "ab"] == [True, False]
    assert (m.dir / "program/functions/b/listing.txt").exists()


def test_a_pickled_weight_is_named(tmp_path):
    with zipfile.ZipFile(SOURCE) as old, zipfile.ZipFile(tmp_path / "a.pt2", "w") as new:
        for name in old.namelist():
            new.writestr(
                name, old.read(name).replace(b'"use_pickle": false', b'"use_pickle": true', 1)
            )
    assert "not shown as tensors: 'first.weight', which is pickled" in said(
        "ckptfs ls a.pt2", tmp_path
    )


@pytest.mark.parametrize(
    "forwards",
    [
        (lambda x, i: x[:, i], lambda x, i: x[i]),
        (lambda x, i: (x + 1, 1), lambda x, i: (x + 1, 2)),
        (lambda x, i: {"a": x + 1}, lambda x, i: {"b": x + 1}),
    ],
)
def test_diff_sees_what_is_not_in_the_ops(tmp_path, forwards):
    for name, forward in zip("ab", forwards, strict=True):
        module = torch.nn.Module()
        module.forward = forward
        torch.export.save(
            torch.export.export(module, (torch.ones(2, 2), torch.arange(2))),
            tmp_path / f"{name}.pt2",
        )
    assert run("ckptfs diff a.pt2 b.pt2", tmp_path, 1).startswith("program:")


def test_another_archive_under_that_suffix_is_what_it_was(tmp_path):
    script = FIXTURES / "torch/script.pt"
    assert run(f"cp {script} a.pt2; ckptfs ls a.pt2", tmp_path) == run(f"ckptfs ls {script}")
