"""The names of an export: under `nest`, and on the way to the training names."""

import copy
import os
import re

import paddle
import pytest
from conftest import FIXTURES, run, said
from with_paddle import OWN, PIR, SUFFIX, X, assert_close, assert_same, forward, predict, weights


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_program_holds_its_tensors_under_nest(mount):
    m = mount(f"{OWN}/net", "nest")
    for change, reason in [
        ("rm params/linear_1/b_0", "still uses it"),
        ("rm -r params/linear_0", "still uses it"),
        ("setfattr -n user.shape -v 3,4 params/linear_0/w_0", "linear_0.w_0"),
        ("echo 3,4 > program/blocks/0/vars/linear_0.w_0/shape", "linear_0.w_0"),
        ("cp .npy/linear_0/b_0.npy .npy/linear_0/new.npy", "does not declare"),
    ]:
        assert reason in m.sh(f"{change} || true; ckptfs commit . || true; ckptfs status .", code=1)
        m.sh("ckptfs revert .")
    m.sh("mkdir params/z; mv params/linear_0 params/z/first")
    m.umount()
    assert "z.first.w_0" in run(f"ckptfs cat {m.path} program/listing.txt")
    assert_close(predict(m.path), forward(weights()))


def test_diff_pairs_an_export_with_its_training_file():
    export, state = FIXTURES / OWN / "net", paddle.load(str(FIXTURES / OWN / "net.pdparams"))
    paddle.save({f"Student.{key}": value for key, value in state.items()}, "same.pdparams")
    assert "training names" in said(f"ckptfs diff --ignore-names {export} same.pdparams")
    state["head.bias"].set_value(state["head.bias"] * 3)
    paddle.save(state, "tuned.pdparams")
    lines = run(f"ckptfs diff --ignore-names --top 10 {export} tuned.pdparams", code=1)
    assert re.fullmatch(r"changed  linear_1.b_0 -> head.bias .* rel_l2 2\n", lines)


def test_names_from_serves_an_export_with_no_info():
    run(f"cp {FIXTURES}/{OWN}/net/model{{{SUFFIX},.pdiparams}} .")
    run(f"ckptfs convert --names-from {FIXTURES}/{OWN}/net.pdparams model out.pdparams")
    found = paddle.load("out.pdparams", return_numpy=True)
    assert_same(dict(sorted(found.items())), dict(sorted(weights().items())))


@pytest.mark.skipif(not PIR, reason="Paddle 2 always writes the training names")
def test_an_export_of_a_copy_pairs_with_the_originals_file():
    net = paddle.nn.Sequential(paddle.nn.Linear(4, 3), paddle.nn.Linear(3, 2))
    paddle.jit.save(copy.deepcopy(net), "e/model", [paddle.static.InputSpec(X.shape)])
    for name in filter(lambda name: name.endswith(".info"), os.listdir("e")):
        os.remove(f"e/{name}")
    assert run("ckptfs ls e").count("_deepcopy_") == 4
    net[1].weight.set_value(net[1].weight * 2)
    paddle.save(net.state_dict(), "net.pdparams")
    lines = run("ckptfs diff --ignore-names e net.pdparams", code=1)
    assert re.fullmatch(r"changed  \S+_deepcopy_\d+ -> 1.weight .* rel_l2 1\n", lines)


def test_records_are_not_replaced_by_those_of_other_names():
    export = FIXTURES / OWN / "net"
    run(f"cp -r {export} e")
    for source in f"--rename s/linear_0/z/ {export}", f"{export}.pdparams":
        assert "--program" in said(f"ckptfs convert --force {source} e/model.pdiparams", code=1)
    run(f"diff -r {export} e; ckptfs convert --force {export} e/model.pdiparams")
    assert_close(predict("e"), forward(weights()))
