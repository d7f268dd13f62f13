"""An edit to a program is accepted only if Paddle then loads it."""

import math

import paddle
import pytest
from conftest import FIXTURES, run, said
from with_paddle import OWN, PIR, desc_only, op, pir_only, predict


def refusal(m, command):
    before = run(f"cat {m.path}/*|cksum")
    m.sh(f"{command} || true")
    reason = run(f"ckptfs status {m.dir} || true")
    run(f"ckptfs revert {m.dir}")
    assert run(f"cat {m.path}/*|cksum") == before
    return reason


def test_an_input_must_be_made_by_an_earlier_op(mount):
    m = mount(f"{OWN}/net")
    relu, last = op(m, "leaky_relu"), op(m, "matmul", -1)
    later = next((m.dir / last / "outputs").iterdir()).read_text().strip()
    slot = next((m.dir / relu / "inputs").iterdir())
    assert later in refusal(m, f"echo {later} > {slot}")


def test_float8_needs_a_release_that_has_it(mount):
    m = mount(f"{OWN}/net")
    cast = f"setfattr -n user.cast -v float8_e4m3fn params/{min(m.index())}"
    if PIR:
        m.sh(cast)
        m.commit()
        dtypes = {each.dtype for each in paddle.jit.load(f"{m.path}/model").parameters()}
        assert paddle.float8_e4m3fn in dtypes
    else:
        assert "has no float8_e4m3fn" in refusal(m, cast)


DTYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float64 complex64"
DTYPES += " complex128 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e8m0fnu"


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_paddle_loads_every_cast_that_is_accepted(tmp_path, dtype):
    run(f"cp {FIXTURES}/{OWN}/net/* .", tmp_path)
    name = run("ckptfs cat . index.tsv | cut -f 1 | grep linear | head -n 1", tmp_path).strip()
    cast = f"yes 1 | head -n 3 > .text/{name}; setfattr -n user.cast -v {dtype} params/{name}"
    told = said(f"ckptfs edit . -- sh -ec '{cast}' || true", tmp_path)
    assert "committed one step" in told or dtype in told
    assert len(paddle.jit.load(f"{tmp_path}/model").state_dict()) == 8


@desc_only
def test_an_added_parameter_has_a_training_name(mount):
    m = mount("paddle2/net")
    m.sh("cp .npy/linear_0.b_0.npy .npy/extra.npy")
    m.sh(f"echo extra > {op(m, 'elementwise_add')}/inputs/Y")
    m.commit()
    assert len(paddle.load(f"{m.path}/model")) == len(m.index())


@pir_only
def test_nan_is_written_as_paddle_reads_it(mount):
    m = mount("paddle3/net")
    m.sh(f"echo nan > {op(m, 'leaky_relu')}/attrs/negative_slope")
    layer = paddle.jit.load(f"{m.path}/model")
    ops = layer.program().global_block().ops
    assert math.isnan(next(o for o in ops if "leaky" in o.name()).attrs()["negative_slope"])


class Casting(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = paddle.nn.Linear(4, 2)

    def forward(self, x):
        return self.linear(x).astype("float64")


def test_a_dtype_attribute_takes_just_what_paddle_loads(mount, tmp_path):
    spec = [paddle.static.InputSpec([None, 4], "float32", "x")]
    net = paddle.jit.to_static(Casting(), input_spec=spec, full_graph=True)
    paddle.jit.save(net, f"{tmp_path}/cast/model")
    m = mount(tmp_path / "cast")
    attribute = f"{op(m, 'cast')}/attrs/{'dtype' if PIR else 'out_dtype'}"
    reason = refusal(m, f"echo {'banana' if PIR else 99} > {attribute}")
    for choice in reason.split("takes one of: ")[1].split("\n")[0].split():
        m.sh(f"echo '{choice}' > {attribute}")
        if PIR:
            paddle.base.core.deserialize_pir_program(
                f"{m.path}/model.json", paddle.static.Program()
            )
    m.sh(f"echo {'int32' if PIR else 2} > {attribute}")
    assert predict(m.path).dtype == "int32"


def test_a_lite_model_is_named(tmp_path):
    head = (2).to_bytes(2, "little") + b"v2.10\0".ljust(16, b"\xa7") + (40).to_bytes(8, "little")
    (tmp_path / "model.bin").write_bytes(head + bytes(40))
    assert "Paddle Lite" in said("ckptfs ls model.bin", tmp_path, 2)
