"""Paddle loads and runs the exported parameters that were edited through a mount."""

import json
import os

import numpy as np
import paddle
import pytest
from conftest import run
from with_paddle import (
    CORPUS,
    OWN,
    assert_close,
    assert_same,
    desc_only,
    flatten,
    forward,
    load_combined,
    predict,
    weights,
)


@pytest.mark.parametrize("options", ["", "atomic"])
def test_predictor_sees_a_weight_replaced_with_cp(mount, tmp_path, options):
    m, w = mount(f"{OWN}/net", options), weights()
    before = predict(m.path)
    assert_close(before, forward(w))
    w["head.weight"] = w["head.weight"] * -3
    w["head.weight"].tofile(tmp_path / "new")
    m.sh(f"cp {tmp_path}/new params/linear_1.w_0")
    assert_close(predict(m.path), forward(w))
    assert not np.allclose(predict(m.path), before)


def test_predictor_follows_undo_and_redo(mount):
    m, w = mount(f"{OWN}/net"), weights()
    m.sh("mv params/linear_0.w_0 params/z; head -c $(stat -c %s params/z) /dev/zero > params/z")
    m.sh("ckptfs undo .")
    assert_close(predict(m.path), forward(w))
    m.sh("ckptfs redo .")
    assert_close(predict(m.path), forward(w | {"hidden.weight": w["hidden.weight"] * 0}))


@desc_only
@pytest.mark.skipif(not (CORPUS / "pd-ocr-cls").exists(), reason="the corpus is not here")
def test_real_classifier_agrees_with_the_same_edit_in_python(mount):
    m = mount(CORPUS / "pd-ocr-cls")
    x = np.random.default_rng(1).normal(size=(1, 3, 48, 192)).astype("float32")
    files = m.path / "inference.pdmodel", m.path / "inference.pdiparams"
    before = predict(*files, x)
    paddle.enable_static()
    with paddle.static.scope_guard(paddle.static.Scope()):
        executor = paddle.static.Executor(paddle.CPUPlace())
        program, feeds, fetches = paddle.static.load_inference_model(
            str(m.path / "inference"), executor
        )
        tensor = paddle.static.global_scope().find_var("fc_0.w_0").get_tensor()
        new = np.array(tensor) * -0.5
        tensor.set(new, paddle.CPUPlace())
        (wanted,) = executor.run(program, {feeds[0]: x}, fetches)
    paddle.disable_static()
    new.tofile(m.path / "new")
    m.sh(f"cp {m.path}/new params/fc_0.w_0")
    assert_close(predict(*files, x), wanted)
    assert not np.allclose(before, wanted)


@desc_only
@pytest.mark.parametrize("options", ["", "atomic"])
@pytest.mark.parametrize("how", ["tofile", "memmap", "memmap unflushed"])
def test_numpy_writes_commit_and_change_nothing_else(mount, how, options):
    m = mount("paddle2/net", options)
    file, path = m.path / "model.pdiparams", m.dir / "params/linear_0.w_0"
    old, new = m.read("linear_0.w_0"), np.arange(12, dtype="float32")
    wanted = file.read_bytes().replace(old, new.tobytes())
    if how == "tofile":
        new.tofile(path)
    else:
        mapped = np.memmap(path, "float32", "r+")
        mapped[:] = new
        if how == "memmap":
            mapped.flush()
        del mapped
    assert file.read_bytes() == wanted


@desc_only
@pytest.mark.parametrize(
    "layout, program, params",
    [
        ("model-params", "model", "params"),
        ("dunder", "__model__", "__params__"),
        ("separate", "", ""),
    ],
)
def test_older_exports_take_edits_and_renames(mount, layout, program, params):
    m, w = mount(f"paddle2/{layout}"), weights()
    w["head.bias"] = np.array([7, -7], "float32")
    m.write("linear_1.b_0", w["head.bias"].tobytes())
    assert_close(predict(m.path / program, params and m.path / params), forward(w))
    m.sh("mv params/linear_1.b_0 params/a_first; ckptfs commit .")
    assert_close(predict(m.path / program, params and m.path / params), forward(w))
    assert not (m.path / "linear_1.b_0").exists()


@desc_only
def test_a_rename_onto_a_file_of_the_folder_holds_up_nothing(mount):
    m, w = mount("paddle2/separate"), weights()
    w["head.bias"] = np.array([7, -7], "float32")
    m.sh("mv params/linear_0.w_0 params/__model__; mv params/linear_1.w_0 params/head")
    m.write("linear_1.b_0", w["head.bias"].tobytes())
    assert m.sh("cut -d : -f 1 .ckptfs/status") == "params/__model__\n"
    assert_close(predict(m.path, ""), forward(w))


@desc_only
def test_variables_without_a_program(mount):
    m = mount("paddle2/separate-bare")
    wanted = flatten(paddle.load(str(m.path), return_numpy=True))
    wanted["bias"] = np.array([7, -7], "float32")
    del wanted["linear_1.b_0"]
    m.write("linear_1.b_0", wanted["bias"].tobytes())
    m.sh("mv params/linear_1.b_0 params/bias")
    m.umount()
    found = flatten(paddle.load(str(m.path), return_numpy=True))
    assert_same(dict(sorted(found.items())), dict(sorted(wanted.items())))


@desc_only
@pytest.mark.parametrize("fixture", ["dtypes", "half"])
def test_every_record_reads_and_writes(mount, fixture):
    m = mount(f"paddle2/{fixture}")
    scope, names = load_combined(m.path)
    assert list(m.index()) == names
    wanted = {}
    for name in names:
        array = np.array(scope.find_var(name).get_tensor())
        dtype = "bfloat16" if array.dtype == "uint16" else str(array.dtype)
        assert m.index()[name] == (dtype, ",".join(map(str, array.shape)))
        assert m.read(name) == array.tobytes()
        wanted[name] = np.ones_like(array)
        m.write(name, wanted[name].tobytes())
    scope, _ = load_combined(m.path)
    assert_same({name: np.array(scope.find_var(name).get_tensor()) for name in names}, wanted)
    if fixture == "dtypes":
        assert (
            json.loads(m.xattr("lod", "lod"))
            == scope.find_var("lod").get_tensor().lod()
            == [[0, 1, 3]]
        )


@desc_only
def test_vocab_is_a_value(mount):
    assert mount("paddle2/vocab").text("meta/vocab") == "0\t[PAD]\n1\tthe\n2\t猫"


def test_selected_rows_are_a_folder_of_parts(mount):
    m = mount(f"{OWN}/rows.pdtensor")
    assert (m.text("meta/tensor/height"), m.read("tensor/rows")) == (
        "8",
        np.array([0, 4]).tobytes(),
    )
    m.write("tensor/rows", np.array([1, 5]).tobytes())
    m.write("tensor/value", np.ones((2, 3), "float32").tobytes())
    rows = paddle.load(str(m.path))
    assert (rows.rows(), rows.height(), np.array(rows.get_tensor()).sum()) == ([1, 5], 8, 6)


@pytest.mark.parametrize(
    "fixture", [f"{OWN}/net", f"{OWN}/rows.pdtensor", "paddle2/dunder", "paddle2/separate"]
)
@pytest.mark.parametrize("options", ["", "atomic"])
def test_writing_its_own_bytes_changes_no_file(mount, fixture, options):
    m = mount(fixture, options)
    survey = f"find {m.path} -type f -printf '%i %T@ ' -exec cksum {{}} ';'"
    before = run(survey)
    assert m.index()
    for name in m.index():
        m.write(name, m.read(name))
    for file in m.dir.glob("program/blocks/0/ops/*.leaky_relu/attrs/*"):
        if os.access(file, os.W_OK):
            file.write_bytes(file.read_bytes())
    m.umount()
    assert run(survey) == before
