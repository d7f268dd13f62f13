"""Paddle loads what was edited through a mount. Runs under Paddle 2 and under Paddle 3."""

import json
import os
import pickle
import shutil
import warnings
from pathlib import Path

import numpy as np
import paddle
import pytest
from conftest import FIXTURES, SOURCES, run
from paddle import inference
from paddle.base import core
from paddle.base.proto import framework_pb2
from rules import check_random_edits

PIR = paddle.__version__ >= "3"
OWN = "paddle3" if PIR else "paddle2"
SUFFIX = ".json" if PIR else ".pdmodel"
CORPUS = Path(os.environ["CORPUS"])
X = np.array([[1, -2, 3, -4], [-5, -6, 0.5, -8]], "float32")
desc_only = pytest.mark.skipif(PIR, reason="only Paddle 2 writes a ProgramDesc")


def predict(program, params=None, x=X):
    program = Path(program)
    if program.is_dir() and params is None:
        program, params = program / f"model{SUFFIX}", program / "model.pdiparams"
    config = (
        inference.Config(str(program), str(params)) if params else inference.Config(str(program))
    )
    config.disable_glog_info()
    config.switch_ir_optim(False)
    predictor = inference.create_predictor(config)
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(x)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def weights():
    return paddle.load(str(FIXTURES / OWN / "net.pdparams"), return_numpy=True)


def forward(w, slope=0.1):
    """The fixture's network, by Paddle's own functions."""
    t = {key: paddle.to_tensor(value) for key, value in w.items()}
    f = paddle.nn.functional
    y = f.linear(paddle.to_tensor(X), t["hidden.weight"], t["hidden.bias"])
    y = f.batch_norm(y, t["norm._mean"], t["norm._variance"], t["norm.weight"], t["norm.bias"])
    return f.linear(f.leaky_relu(y, slope), t["head.weight"], t["head.bias"]).numpy()


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)


def flatten(value, prefix=""):
    if isinstance(value, dict):
        return {k: v for key in value for k, v in flatten(value[key], f"{prefix}{key}/").items()}
    if isinstance(value, paddle.Tensor) or type(value).__name__ in ("DenseTensor", "Tensor"):
        value = np.array(value)
    return {prefix[:-1] or "tensor": value}


def assert_same(found, wanted):
    assert list(found) == list(wanted)
    for key, value in wanted.items():
        assert type(found[key]) is type(value), key
        if isinstance(value, np.ndarray):
            assert (found[key].dtype, found[key].shape) == (value.dtype, value.shape), key
            assert found[key].tobytes() == value.tobytes(), key
        else:
            assert found[key] == value, key


def op(m, kind, nth=0):
    ops = sorted((m.dir / "program/blocks/0/ops").glob(f"*.{kind}*"))
    return ops[nth].relative_to(m.dir)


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


def load_combined(folder, params="model.pdiparams", half=False):
    """Each variable of a ProgramDesc, as load_combine reads it."""
    paddle.enable_static()
    program = paddle.static.Program.parse_from_string((folder / "model.pdmodel").read_bytes())
    stored = sorted(
        (v.name, v.type) for v in program.list_vars() if paddle.static.io.is_persistable(v)
    )
    loader, scope = paddle.static.Program(), paddle.static.Scope()
    block = loader.global_block()
    outputs = [block.create_var(name=name, type=kind, persistable=True) for name, kind in stored]
    attrs = {"file_path": str(folder / params), "load_as_fp16": half}
    block.append_op(type="load_combine", inputs={}, outputs={"Out": outputs}, attrs=attrs)
    paddle.static.Executor(paddle.CPUPlace()).run(loader, scope=scope)
    paddle.disable_static()
    return scope, [name for name, _ in stored]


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


PICKLES = [f"protocol{n}.pdparams" for n in (2, 3, 4, 5)]
PICKLES += [f"{stem}.pdparams" for stem in ("python2", "dtypes", "sliced2", "sliced3")]
PICKLES += ["adam.pdopt", "nested.pdstates", "lone.pdtensor", "dense.pdstates", "binary.pdtensor"]
PICKLES += [] if PIR else ["static/model.pdparams", "static/model.pdopt"]


@pytest.mark.parametrize("fixture", PICKLES)
def test_pickles_read_and_write(mount, fixture):
    m = mount(f"{OWN}/{fixture}")
    original, wanted = m.path.read_bytes(), flatten(paddle.load(str(m.path)))
    arrays = [key for key, value in wanted.items() if isinstance(value, np.ndarray)]
    assert sorted(m.index()) == sorted(arrays)
    for key in arrays:
        assert m.read(key) == wanted[key].tobytes()
        m.write(key, wanted[key].tobytes())
    assert m.path.read_bytes() == original
    for key in arrays[0], arrays[-1]:
        wanted[key] = np.full_like(wanted[key], 3)
        m.write(key, wanted[key].tobytes())
        assert_same(flatten(paddle.load(str(m.path))), wanted)
    assert m.path.read_bytes()[:2] == original[:2]
    if fixture.startswith("sliced"):
        assert len(pickle.loads(m.path.read_bytes())["UnpackBigParamInfor@@"]["big"]["slices"]) == 3


@pytest.mark.parametrize("protocol", [2, 4])
def test_shared_payloads_are_apart_and_an_array_saved_twice_is_a_tie(mount, protocol):
    m = mount(f"{OWN}/arrays{protocol}.pdparams")
    new = np.arange(6, dtype="float32").reshape(2, 3) - 9
    assert (m.dir / "params/twice").samefile(m.dir / "params/again")
    m.write("one", b"\xf0")
    m.write("twice", new.tobytes())
    m.write("fortran", (new * 2).tobytes())
    found = pickle.loads(m.path.read_bytes())
    assert (found["one"][0], found["other"][0]) == (0xF0, 7)
    assert found["twice"] is found["again"]
    assert (found["again"] == new).all() and (found["fortran"] == new * 2).all()
    assert found["fortran"].flags.f_contiguous


@pytest.mark.parametrize("fixture", [*PICKLES[:5], "sliced2.pdparams", "sliced3.pdparams"])
def test_state_dict_surgery(mount, fixture):
    m = mount(f"{OWN}/{fixture}")
    old = paddle.load(str(m.path))
    first = next(iter(old))
    m.sh(f"cd params; mv {first} renamed; rm head.bias; ln head.weight tied")
    m.sh("setfattr -n user.cast -v fp16 params/norm.bias")
    np.save(m.dir / ".npy/extra.npy", np.arange(3.0))
    m.umount()
    new = paddle.load(str(m.path))
    assert set(new) == set(old) - {first, "head.bias"} | {"renamed", "tied", "extra"}
    assert all(isinstance(value, paddle.Tensor) for value in new.values())
    assert new["renamed"].name == old[first].name
    pairs = {"renamed": old[first], "tied": old["head.weight"], "extra": np.arange(3.0)}
    pairs["norm.bias"] = old["norm.bias"].numpy().astype("float16")
    assert_same({k: np.array(new[k]) for k in pairs}, {k: np.array(v) for k, v in pairs.items()})


def test_values_keep_their_types(mount):
    m = mount(f"{OWN}/nested.pdstates")
    m.sh("cd meta; echo 9 > epoch; echo 0.25 > best; echo '[3, 4, 5]' > sizes; echo other > name")
    m.sh("rm -r params/optimizer; ckptfs commit .")
    found = pickle.loads(m.path.read_bytes())
    del found["model"]
    wanted = {
        "epoch": 9,
        "best": np.float32(0.25),
        "sizes": (3, 4, 5),
        "name": "other",
        "none": None,
    }
    assert_same(found, wanted)
    assert isinstance(paddle.load(str(m.path))["model"]["head.bias"], paddle.Tensor)


def test_names_and_kinds(mount):
    m = mount(f"{OWN}/net.pdparams")
    assert [m.xattr("head.bias", key) for key in ("name", "structured_name")] == [
        "linear_1.b_0",
        "head.bias",
    ]
    assert "user.kind" not in os.listxattr(m.dir / "params/head.bias")
    m = mount(f"{OWN}/net")
    assert [m.xattr("linear_1.b_0", key) for key in ("name", "kind")] == [
        "linear_1.b_0",
        "parameter",
    ]
    if not PIR:
        assert m.xattr("linear_1.b_0", "structured_name") == "head.bias"
        m = mount("paddle2/training")
        assert [m.xattr(name, "kind") for name in ("fc_0.w_0", "fc_0.w_0_velocity_0")] == [
            "parameter",
            "optimizer",
        ]


@pytest.mark.parametrize("fixture", ["functions", "functions-apart"])
def test_models_with_several_functions(mount, fixture):
    params = "model.pdiparams" if PIR and fixture == "functions" else "model.infer.pdiparams"
    m = mount(f"{OWN}/{fixture}", inside=params)
    m.write("linear_1.w_0", bytes(24))
    m.write("linear_1.b_0", np.array([7, 8], "float32").tobytes())
    assert predict(m.path.parent / f"model.infer{SUFFIX}", m.path).tolist() == [[7, 8], [7, 8]]
    if params == "model.pdiparams":
        assert m.text("program/functions/infer/feeds") == "x"


@pytest.mark.skipif(not PIR, reason="Paddle 2 gives the shared file another function's name")
def test_a_rename_reaches_every_function_that_shares_the_file(mount):
    m = mount("paddle3/functions", inside="model.pdiparams")
    m.sh("mv params/linear_0.w_0 params/z", code=1)
    m.umount()
    (m.path.parent / "model.infer.pdiparams").unlink()
    before = predict(m.path.parent / "model.infer.json", m.path)
    m.mount()
    m.sh("mv params/linear_0.w_0 params/z; ckptfs commit .")
    assert (predict(m.path.parent / "model.infer.json", m.path) == before).all()
    assert m.text("program/blocks/0/vars/z/shape") == "4,3"


def shown(value):
    if isinstance(value, list):
        return [shown(each) for each in value]
    if isinstance(value, core.Scalar):
        value = value.value()
    if isinstance(value, complex):
        return f"{value.real:g}+{value.imag:g}j"
    return value


def wanted_attribute(desc, name):
    kind = desc.attr_type(name, True)
    if kind in (core.AttrType.VAR, core.AttrType.VARS):  # attr() would free the variables twice
        message = framework_pb2.OpDesc.FromString(desc.serialize_to_string())
        attr = next(each for each in message.attrs if each.name == name)
        return attr.var_name or list(attr.vars_name)
    if kind == core.AttrType.BLOCK:
        return desc._block_attr_id(name)
    return (
        desc._blocks_attr_ids(name)
        if kind == core.AttrType.BLOCKS
        else shown(desc.attr(name, True))
    )


@desc_only
@pytest.mark.parametrize("fixture", ["attributes", "loop", "net", "training"])
def test_program_agrees_with_paddle(mount, fixture):
    m = mount(f"paddle2/{fixture}")
    desc = core.ProgramDesc((m.path / "model.pdmodel").read_bytes())
    # Parsing an exported while op, Paddle adds attributes from its registry before it hashes.
    assert (m.text("program/hash") == desc.cached_hash_str()) == (fixture != "loop")
    assert m.text("program/version") == str(desc._version())
    assert m.text("program/feeds").split() == desc.get_feed_target_names()
    assert m.text("program/fetches").split() == desc.get_fetch_target_names()
    assert len(os.listdir(m.dir / "program/blocks")) == desc.num_blocks()
    kinds = set()
    for block in map(desc.block, range(desc.num_blocks())):
        top = f"program/blocks/{block.id}"
        assert m.text(f"{top}/parent") == str(block.parent)
        assert len(os.listdir(m.dir / top / "vars")) == len(block.all_vars())
        for var in block.all_vars():
            at = f"{top}/vars/{var.name().replace('/', '%2F')}"
            assert m.text(f"{at}/type") == var.type().name.lower().replace(
                "lod_tensor", "dense_tensor"
            )
            assert json.loads(m.text(f"{at}/persistable")) == var.persistable()
            if var.type() == core.VarDesc.VarType.LOD_TENSOR:
                assert m.text(f"{at}/shape") == ",".join(map(str, var.shape()))
                assert m.text(f"{at}/dtype") == paddle.base.data_feeder.convert_dtype(var.dtype())
        assert len(os.listdir(m.dir / top / "ops")) == block.op_size()
        for index in range(block.op_size()):
            each = block.op(index)
            at = f"{top}/ops/{index:04}.{each.type()}"
            assert m.text(f"{at}/type") == each.type()
            for side, slots in ("inputs", each.inputs()), ("outputs", each.outputs()):
                assert {
                    s: m.text(f"{at}/{side}/{s}").split() for s in os.listdir(m.dir / at / side)
                } == slots
            assert set(os.listdir(m.dir / at / "attrs")) >= set(each.attr_names(True))
            for name in os.listdir(m.dir / at / "attrs"):
                wanted, text = wanted_attribute(each, name), m.text(f"{at}/attrs/{name}")
                found = text if isinstance(wanted, str) else json.loads(text)
                kinds.add(each.attr_type(name, True))
                if each.attr_type(name, True) in (core.AttrType.FLOAT, core.AttrType.FLOATS):
                    found = np.array(found, "float32").tolist()
                assert found == wanted, (at, name)
    if fixture == "attributes":
        assert len(kinds) == 18
        assert m.text("program/feeds") == "b\na"


@pytest.mark.skipif(not PIR, reason="only Paddle 3 writes PIR")
def test_pir_ops_agree_with_paddle(mount):
    m = mount("paddle3/loop")
    layer = paddle.jit.load(str(m.path / "model"))
    ops = layer.program().global_block().ops
    names = [each.name().removeprefix("pd_op.") for each in ops]
    found = [name[5:] for name in sorted(os.listdir(m.dir / "program/blocks/0/ops"))]
    assert [name for name in found if name != "fetch"] == [
        n for n in names if n not in ("fetch", "builtin.shadow_output")
    ]
    assert m.text("program/blocks/1/parent") == "0"
    assert m.text(f"{op(m, 'matmul')}/inputs/1") == "linear_0.w_0"


def test_attribute_edit_changes_the_output_as_in_python(mount):
    m = mount(f"{OWN}/net")
    attribute = f"{op(m, 'leaky_relu')}/attrs/{'negative_slope' if PIR else 'alpha'}"
    m.sh(f"echo 0.3 > {attribute}")
    assert_close(predict(m.path), forward(weights(), 0.3))
    assert not np.allclose(forward(weights(), 0.3), forward(weights()))
    m.sh(f"echo abc > {attribute}", code=1)
    assert_close(predict(m.path), forward(weights(), 0.3))


def test_batch_size_is_pinned_and_unknown_fields_survive(mount):
    m = mount(f"{OWN}/net")
    m.umount()
    file = m.path / f"model{SUFFIX}"
    unknown = b',"mine":[1.50,"x"]}' if PIR else b"\xfa\x07\x04mine"
    file.write_bytes(file.read_bytes().rstrip()[: -1 if PIR else None] + unknown)
    before = file.read_bytes()
    m.mount()
    m.sh("echo 2,4 > program/blocks/0/vars/x/shape")
    assert list(
        paddle.jit.load(str(m.path / "model"))._input_spec()[0].shape if not PIR else pir_input(m)
    ) == [2, 4]
    assert_close(predict(m.path), forward(weights()))
    m.sh("echo '[-1, 4]' > program/blocks/0/vars/x/shape")
    assert file.read_bytes() == before


def pir_input(m):
    layer = paddle.jit.load(str(m.path / "model"))
    ops = layer.program().global_block().ops
    return next(each.result(0).shape for each in ops if each.name() == "pd_op.data")


def test_rename_reorders_the_records_and_keeps_the_output(mount):
    m = mount(f"{OWN}/net")
    before, records = predict(m.path), (m.path / "model.pdiparams").read_bytes()
    m.sh(
        "cd params; mv linear_1.w_0 a_head; mv batch_norm1d_0.w_0 t; mv batch_norm1d_0.b_0 batch_norm1d_0.w_0"
    )
    m.sh("mv params/t params/batch_norm1d_0.b_0; ckptfs commit .")
    assert (m.path / "model.pdiparams").read_bytes() != records
    assert (predict(m.path) == before).all()
    assert_close(paddle.jit.load(str(m.path / "model"))(paddle.to_tensor(X)).numpy(), before)
    assert m.text("program/blocks/0/vars/a_head/shape") == "3,2"


def test_reshape_is_completed_by_its_declaration(mount):
    m, w = mount(f"{OWN}/net"), weights()
    w["head.bias"] = np.array([5], "float32")
    with pytest.raises(OSError):
        np.save(m.dir / ".npy/linear_1.b_0.npy", w["head.bias"])
    assert "float32 [2]" in m.sh("ckptfs status .", code=1)
    assert_close(predict(m.path), forward(weights()))
    m.sh("echo 1 > program/blocks/0/vars/linear_1.b_0/shape; ckptfs status .")
    assert_close(predict(m.path), forward(w))


def test_a_tensor_comes_and_goes_with_its_use(mount):
    m, w = mount(f"{OWN}/net"), weights()
    w["head.bias"] = np.array([5, 6], "float32")
    np.save(m.dir / ".npy/fresh.npy", w["head.bias"])
    m.sh("rm params/linear_1.b_0; ckptfs commit .", code=1)
    m.sh(f"echo fresh > {op(m, 'add' if PIR else 'elementwise_add', 1)}/inputs/{1 if PIR else 'Y'}")
    m.commit()
    assert "fresh" in m.index() and "linear_1.b_0" not in m.index()
    assert_close(predict(m.path), forward(w))
    assert_close(paddle.jit.load(str(m.path / "model"))(paddle.to_tensor(X)).numpy(), forward(w))


def test_cast_changes_the_declaration_too(mount):
    m = mount(f"{OWN}/net")
    m.sh("setfattr -n user.cast -v float64 params/linear_1.b_0; ckptfs commit .")
    assert m.text("program/blocks/0/vars/linear_1.b_0/dtype") == "float64"
    loaded = [p.numpy() for p in paddle.jit.load(str(m.path / "model")).parameters()]
    assert [p.tolist() for p in loaded if p.dtype == "float64"] == [weights()["head.bias"].tolist()]


def test_listing_shows_only_an_inserted_op_and_its_user():
    a, b = (
        f"<(ckptfs cat {FIXTURES}/{OWN}/{name} program/listing.txt)" for name in ("net", "tanh")
    )
    lines = [line[:1] + line[1:].strip() for line in run(f"diff {a} {b}", code=1).split("\n")]
    changed = sorted(line.split("(")[0] for line in lines if line[:1] in ("<", ">"))
    assert [line.rstrip("_") for line in changed] == ["<batch_norm", ">batch_norm", ">tanh"]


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


def load_for_rules(path):
    if not path.is_dir():
        state = paddle.load(str(path), return_numpy=True)
    elif (path / "model.pdiparams").exists() and PIR:
        layer = paddle.jit.load(str(path / "model"))
        state = {p.name.rsplit("_", 1)[0]: p.numpy() for p in layer.parameters()}
    elif (path / "model.pdiparams").exists():
        scope, names = load_combined(path)
        state = {name: np.array(scope.find_var(name).get_tensor()) for name in names}
    else:
        state = paddle.load(str(path), return_numpy=True)
    return {key: (str(value.dtype), value.shape, value.tobytes()) for key, value in state.items()}


RULES = {"net": "rename cast", "protocol2.pdparams": "all ties", "protocol4.pdparams": "all ties"}
RULES |= {"sliced3.pdparams": "all ties"} | ({} if PIR else {"separate-bare": "all"})


@pytest.mark.parametrize("options", ["", "batch"])
@pytest.mark.parametrize("fixture", RULES)
def test_random_edits_follow_the_rules(mount, fixture, options):
    check_random_edits(mount(f"{OWN}/{fixture}", options), load_for_rules, RULES[fixture], options)
