"""Programs read as Paddle reads them, and run as they were edited."""

import json
import os

import numpy as np
import paddle
import pytest
from conftest import FIXTURES, run
from paddle.base import core
from paddle.base.proto import framework_pb2
from with_paddle import (
    OWN,
    PIR,
    SUFFIX,
    X,
    add_unknown_field,
    assert_close,
    desc_only,
    forward,
    op,
    pir_only,
    predict,
    weights,
)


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


@pir_only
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
    add_unknown_field(file)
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


def test_an_open_folder_stays_its_op_when_a_tensor_is_added(mount):
    m, w = mount(f"{OWN}/net"), weights()
    w["head.bias"] = np.array([5, 6], "float32")
    slope = f"attrs/{'negative_slope' if PIR else 'alpha'}"
    before = op(m, "leaky_relu")
    folder = os.open(m.dir / before, os.O_RDONLY)
    attribute = os.open(slope, os.O_WRONLY, dir_fd=folder)
    np.save(m.dir / ".npy/fresh.npy", w["head.bias"])
    m.sh(f"echo fresh > {op(m, 'add' if PIR else 'elementwise_add', 1)}/inputs/{1 if PIR else 'Y'}")
    assert (op(m, "leaky_relu") != before) == PIR
    assert m.sh(f"cat /proc/{os.getpid()}/fd/{folder}/type") == "leaky_relu\n"
    os.ftruncate(attribute, 0)
    os.write(attribute, b"0.5\n")
    os.close(attribute)
    assert_close(predict(m.path), forward(w, 0.5))
    m.sh(f"echo 0.3 > /proc/{os.getpid()}/fd/{folder}/{slope}")
    os.close(folder)
    assert_close(predict(m.path), forward(w, 0.3))


def test_the_listing_foresees_a_batch_that_adds_a_tensor(mount):
    m = mount(f"{OWN}/net", "batch")
    np.save(m.dir / ".npy/fresh.npy", np.array([5, 6], "float32"))
    m.sh(f"echo fresh > {op(m, 'add' if PIR else 'elementwise_add', 1)}/inputs/{1 if PIR else 'Y'}")
    m.sh("rm params/linear_1.b_0")
    foreseen = m.text("program/listing.txt")
    m.umount()
    assert "linear_1.b_0" not in foreseen
    assert foreseen + "\n" == run(f"ckptfs cat {m.path} program/listing.txt")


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
