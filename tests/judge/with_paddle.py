"""What the tests under Paddle share. They run under Paddle 2 and under Paddle 3."""

import os
from pathlib import Path

import numpy as np
import paddle
import pytest
from conftest import FIXTURES
from paddle import inference

PIR = paddle.__version__ >= "3"
OWN = "paddle3" if PIR else "paddle2"
SUFFIX = ".json" if PIR else ".pdmodel"
CORPUS = Path(os.environ["CORPUS"])
X = np.array([[1, -2, 3, -4], [-5, -6, 0.5, -8]], "float32")
desc_only = pytest.mark.skipif(PIR, reason="only Paddle 2 writes a ProgramDesc")
pir_only = pytest.mark.skipif(not PIR, reason="only Paddle 3 writes PIR")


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
    """What the fixture's network gives for X, worked out with Paddle's own functions."""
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


def add_unknown_field(program):
    """Ends a program's file with a field that Paddle does not know, and gives the field's bytes."""
    unknown = b',"mine":[1.50,"x"]}' if PIR else b"\xfa\x07\x04mine"
    program.write_bytes(program.read_bytes().rstrip()[: -1 if PIR else None] + unknown)
    return unknown


def load_combined(folder):
    """Each variable of a ProgramDesc, as load_combine reads it."""
    paddle.enable_static()
    program = paddle.static.Program.parse_from_string((folder / "model.pdmodel").read_bytes())
    stored = sorted(
        (v.name, v.type) for v in program.list_vars() if paddle.static.io.is_persistable(v)
    )
    loader, scope = paddle.static.Program(), paddle.static.Scope()
    block = loader.global_block()
    outputs = [block.create_var(name=name, type=kind, persistable=True) for name, kind in stored]
    attrs = {"file_path": str(folder / "model.pdiparams"), "load_as_fp16": False}
    block.append_op(type="load_combine", inputs={}, outputs={"Out": outputs}, attrs=attrs)
    paddle.static.Executor(paddle.CPUPlace()).run(loader, scope=scope)
    paddle.disable_static()
    return scope, [name for name, _ in stored]
