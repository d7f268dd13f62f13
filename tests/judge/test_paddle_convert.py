"""Paddle loads what convert makes."""

import shutil
import warnings

import numpy as np
import paddle
import pytest
from conftest import FIXTURES, SOURCES, run, said
from paddle.base import core
from with_paddle import (
    OWN,
    PIR,
    SUFFIX,
    assert_close,
    assert_same,
    desc_only,
    flatten,
    forward,
    load_combined,
    predict,
    weights,
)


@desc_only
def test_inference_weights_go_back_to_training_form_and_return(tmp_path):
    folder = FIXTURES / "paddle2/net"
    run(f"ckptfs convert {folder} {tmp_path}/a.pdparams")
    net = paddle.nn.LayerDict({"hidden": paddle.nn.Linear(4, 3), "norm": paddle.nn.BatchNorm1D(3)})
    net["head"] = paddle.nn.Linear(3, 2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert net.set_state_dict(paddle.load(str(tmp_path / "a.pdparams"))) == ([], [])
    assert_same(flatten(net.state_dict()), weights())
    run(
        f"ckptfs convert --program {folder}/model.pdmodel {tmp_path}/a.pdparams {tmp_path}/b.pdiparams"
    )
    assert (tmp_path / "b.pdiparams").read_bytes() == (folder / "model.pdiparams").read_bytes()


@desc_only
def test_half_has_the_layout_of_save_as_fp16(tmp_path):
    run(f"ckptfs convert --dtype float16 {FIXTURES}/paddle2/net {tmp_path}/model.pdiparams")
    shutil.copy(FIXTURES / "paddle2/net/model.pdmodel", tmp_path)
    ours, theirs = (
        (tmp_path / "model.pdiparams").read_bytes(),
        (FIXTURES / "paddle2/half/model.pdiparams").read_bytes(),
    )
    scopes = [
        load_combined(folder)
        for folder in (tmp_path, FIXTURES / "paddle2/half", FIXTURES / "paddle2/net")
    ]
    at = 0
    for name in scopes[0][1]:
        mine, paddles, full = (np.array(scope.find_var(name).get_tensor()) for scope, _ in scopes)
        assert mine.tobytes() == full.astype("float16").tobytes()
        at = ours.index(mine.tobytes(), at + 20 + ours[at + 16])
        ours = ours[:at] + paddles.tobytes() + ours[at + mine.nbytes :]
        at += mine.nbytes
    assert ours == theirs


@pytest.mark.parametrize("source", SOURCES)
def test_every_format_converts_to_paddles(mount, tmp_path, source):
    m = mount(source, "ro")
    tensors = {path: np.load(m.dir / f".npy/{path}.npy") for path in m.index()}
    run(
        f"ckptfs convert {m.path} {tmp_path}/a.pdparams; ckptfs convert {m.path} {tmp_path}/a.pdiparams"
    )
    found = [
        v
        for v in flatten(paddle.load(str(tmp_path / "a.pdparams"))).values()
        if isinstance(v, np.ndarray)
    ]

    def facts(arrays):
        return [(str(a.dtype), a.shape, a.tobytes()) for a in arrays]

    assert sorted(facts(found)) == sorted(facts(tensors.values()))
    with open(tmp_path / "a.pdiparams", "rb") as file:
        size, at, records = len(file.read()), 0, []
    while at < size:
        tensor = core.DenseTensor() if PIR else core.LoDTensor()
        (tmp_path / "rest").write_bytes((tmp_path / "a.pdiparams").read_bytes()[at:])
        at += (core.load_dense_tensor if PIR else core.load_lod_tensor)(
            tensor, str(tmp_path / "rest")
        )
        records.append(np.array(tensor))
    assert facts(records) == facts(
        tensors[path] for path in sorted(tensors, key=lambda p: p.replace("/", "."))
    )


def test_a_paddle_pickle_keeps_its_names_and_its_integer_keys(tmp_path):
    master, by_class = paddle.ones([2]), {0: paddle.ones([2]), 1: paddle.zeros([3])}
    master.name = "w_fp32_master_0"
    paddle.save({"moment": paddle.ones([2]), "master_weights": {"w": master}}, f"{tmp_path}/a")
    paddle.save(by_class, f"{tmp_path}/b")
    run("ckptfs convert a a.pdopt; ckptfs convert b b.pdparams", tmp_path)
    run("ckptfs convert b b.pt; ckptfs convert b.pt c.pdparams", tmp_path)
    assert paddle.load(f"{tmp_path}/a.pdopt")["master_weights"]["w"].name == master.name
    for name in "b.pdparams", "c.pdparams":
        found = paddle.load(f"{tmp_path}/{name}")
        assert {key: value.tolist() for key, value in found.items()} == {0: [1, 1], 1: [0, 0, 0]}


@desc_only
def test_two_models_that_fit_a_program_are_not_guessed_between(tmp_path):
    state = paddle.load(str(FIXTURES / "paddle2/net.pdparams"))
    both = {f"Teacher.{key}": value for key, value in state.items()}
    both.update({f"Student.{key}": value + 1 for key, value in state.items()})
    paddle.save(both, f"{tmp_path}/a.pdparams")
    command = f"ckptfs convert --program {FIXTURES}/paddle2/net/model.pdmodel a.pdparams"
    told = said(f"{command} a.pdiparams", tmp_path, 1)
    assert "Teacher" in told and "Student" in told
    strip = 'cd params; rm Teacher.*; for f in *; do mv "$f" "${f#Student.}"; done'
    run(f"ckptfs edit a.pdparams -- sh -ec '{strip}'; {command} model.pdiparams", tmp_path)
    shutil.copy(FIXTURES / "paddle2/net/model.pdmodel", tmp_path)
    assert_close(predict(tmp_path), forward({k: v + 1 for k, v in weights().items()}))


def test_a_program_without_its_parameters_is_no_model(tmp_path):
    shutil.copy(FIXTURES / OWN / f"net/model{SUFFIX}", tmp_path)
    shutil.copy(FIXTURES / OWN / "net.pdparams", tmp_path / "good.pdparams")
    assert "have no file" in run(f"ckptfs check model{SUFFIX}", tmp_path, 1)
    run(f"ckptfs convert --force model{SUFFIX} good.pdparams", tmp_path, 1)
    run(f"cmp good.pdparams {FIXTURES}/{OWN}/net.pdparams", tmp_path)
    assert run(f"ckptfs cat model{SUFFIX} program/listing.txt", tmp_path)


@desc_only
def test_a_cast_against_the_program_is_refused(tmp_path):
    folder = FIXTURES / "paddle2"
    command = f"--dtype float16 --program {folder}/net/model.pdmodel {folder}/net.pdparams"
    assert "as float32" in said(f"ckptfs convert {command} a.pdiparams", tmp_path, 1)
