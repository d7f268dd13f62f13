"""Where Paddle stores a weight or its name twice, an edit reaches both or is refused."""

import shutil

import numpy as np
import paddle
import pytest
from conftest import FIXTURES, run, said
from with_paddle import OWN, PIR, X, assert_close, desc_only

SPEC = [paddle.static.InputSpec([None, 3, 4], "float32", "x")]


def methods(folder):
    layer = paddle.jit.load(str(folder / "model"))
    return [method(paddle.to_tensor(X)).numpy() for method in (layer.forward, layer.infer)]


@pytest.mark.parametrize("options", ["", "atomic"])
@pytest.mark.parametrize("file", ["model.pdiparams", "model.infer.pdiparams"])
def test_a_weight_that_two_methods_store_changes_in_both(mount, file, options):
    m = mount(f"{OWN}/functions-apart", options, file)
    before = methods(m.path.parent)
    weight = next(name for name, (_, shape) in m.index().items() if shape == "4,3")
    m.write(weight, bytes(48))
    for found, old in zip(methods(m.path.parent), before, strict=True):
        assert not np.allclose(found, old)
        assert_close(found[0], found[1])
    run(f"ckptfs undo {m.dir}; diff -r {m.path.parent} {FIXTURES}/{OWN}/functions-apart")


def test_a_weight_that_two_methods_store_keeps_its_name(mount):
    m = mount(f"{OWN}/functions-apart", inside="model.pdiparams")
    m.sh(f"mv params/{min(m.index())} params/z", 1)
    assert "model.infer." in m.text(".ckptfs/log")


def test_convert_does_not_replace_one_copy(tmp_path):
    folder = shutil.copytree(FIXTURES / OWN / "functions-apart", tmp_path / "model")
    command = "ckptfs convert --force --dtype float16 model.pdiparams model.pdiparams"
    assert "would break" in said(command, folder, 1)
    run(f"diff -r . {FIXTURES}/{OWN}/functions-apart", folder)


class Recurrent(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.rnn = paddle.nn.LSTM(4, 2, num_layers=2, direction="bidirect")

    def forward(self, x):
        return self.rnn(x)[0]


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("key", ["rnn.weight_ih_l0", "rnn.0.cell_fw.weight_ih"])
def test_both_keys_of_a_recurrent_weight_are_one_tensor(tmp_path, key, protocol):
    net = Recurrent()
    paddle.save(net.state_dict(), str(tmp_path / "a.pdparams"), protocol=protocol)
    run(f"ckptfs edit a.pdparams -- sh -c 'head -c 128 /dev/zero > params/{key}'", tmp_path)
    assert net.set_state_dict(paddle.load(str(tmp_path / "a.pdparams"))) == ([], [])
    assert not net.rnn.weight_ih_l0.numpy().any() and net.rnn.weight_hh_l0.numpy().any()


@desc_only
def test_a_recurrent_export_converts_with_both_keys(tmp_path):
    net, other = Recurrent(), Recurrent()
    net.eval()
    paddle.jit.save(net, str(tmp_path / "model"), input_spec=SPEC)
    assert "second keys" in said("ckptfs convert model.pdiparams a.pdparams", tmp_path)
    assert other.set_state_dict(paddle.load(str(tmp_path / "a.pdparams"))) == ([], [])
    for key, value in net.state_dict().items():
        assert_close(other.state_dict()[key].numpy(), value.numpy())


@pytest.mark.skipif(not PIR, reason="Paddle 2 cannot save these without ranks")
def test_a_distributed_file_keeps_what_its_metadata_records(mount, tmp_path):
    paddle.distributed.save_state_dict(
        {"bias": paddle.ones([2]), "w": paddle.ones([1])}, str(tmp_path / "saved")
    )
    changes = [
        "mv bias b",
        "rm bias",
        "cp ../.npy/{bias,b}.npy",
        "setfattr -n user.cast -v float16 bias",
    ]
    for change in changes:
        command = f"ckptfs edit saved/0_0.distcp -- bash -c 'cd params; {change}'"
        assert "0.metadata" in said(command, tmp_path, 1)
    m = mount(tmp_path / "saved", inside="0_0.distcp")
    m.write("bias", bytes(8))
    paddle.distributed.load_state_dict(state := {"bias": paddle.ones([2])}, str(m.path.parent))
    assert state["bias"].tolist() == [0, 0]


@desc_only
def test_files_beside_a_model_of_one_file_for_each_variable_are_named(tmp_path):
    folder = shutil.copytree(FIXTURES / "paddle2/separate", tmp_path / "model")
    for moment in "moment1_0", "moment2_0":
        shutil.copy(folder / "linear_0.w_0", folder / f"linear_0.w_0_{moment}")
    for command in "ls __model__", "ls .", "check .", "convert __model__ ../a.pdparams":
        assert "linear_0.w_0_moment1_0" in said(f"ckptfs {command}", folder)
