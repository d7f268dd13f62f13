"""Paddle's distributed checkpoints show whole tensors, and Paddle loads what is written to them."""

import os
import pickle
import shutil

import numpy as np
import paddle
import pytest
from conftest import FIXTURES, count_steps, files_of, run
from with_paddle import OWN, PIR
from with_spread import copy_of, flip, refusal

SAVED = FIXTURES / f"spread-{OWN}"
NAMES = ["mesh", "nested", "replicas", "safetensors", "flattened"] if PIR else ["mesh"]


def whole():
    return dict(np.load(SAVED / "whole.npz"))


def load(folder, like, name):
    """Paddle 2 moves what it has read to a GPU, and Paddle 3 finds nested keys only when joined."""
    paddle.Tensor.cuda = lambda tensor, *_: tensor
    prefix = "model." if name == "nested" else ""
    state = {prefix + key: paddle.to_tensor(np.full_like(like[key], 77)) for key in like}
    options = {"safetensors": True, "unique_id": 0} if name == "safetensors" else {}
    paddle.distributed.load_state_dict(state, str(folder), **options)
    if name == "flattened":  # Paddle loads zeros for this key's ragged ranges, edited or not
        ranks = [paddle.load(str(folder / f"{rank}_0.distcp")) for rank in range(4)]
        state["wide.weight"] = paddle.concat([each["wide.weight"] for each in ranks])
    return {key: state[prefix + key].numpy().tobytes() for key in like}


@pytest.mark.parametrize("name", NAMES)
def test_edits_are_loaded_and_undone(mount, name):
    m, wanted = mount(SAVED / name), whole()
    under = "model/" if name == "nested" else ""
    assert {key: m.read(under + key) for key in wanted} == {
        k: v.tobytes() for k, v in wanted.items()
    }
    inodes = {path: path.stat().st_ino for path in m.path.iterdir()}
    for key, array in wanted.items():
        array.ravel()[1:-1] += np.arange(array.size - 2) + 1
        m.write(under + key, array.tobytes())
    assert {path: path.stat().st_ino for path in m.path.iterdir()} == inodes
    m.sh(f"cd params/{under}; mv columns wide.weight; rm both; mv zeros count")
    m.sh(f"! setfattr -n user.cast -v float16 params/{under}rows")
    wanted["wide.weight"], wanted["count"] = wanted.pop("columns"), wanted.pop("zeros")
    del wanted["both"]
    m.umount()
    assert load(m.path, wanted, name) == {key: array.tobytes() for key, array in wanted.items()}
    about = pickle.loads((m.path / "0.metadata").read_bytes())
    assert {key.removeprefix("model.") for key in about.state_dict_metadata} == set(wanted)
    assert not under or about.flat_mapping["model.wide.weight"] == ("model", "wide.weight")
    run(f"ckptfs check {m.path}")
    steps = count_steps(m.path)
    run(f"ckptfs undo -n {steps} {m.path}")
    assert files_of(m.path) == files_of(SAVED / name)


def test_a_value_reaches_every_replica(mount):
    m = mount(SAVED / ("replicas" if PIR else "mesh"))
    fresh = np.arange(8, dtype="float32").reshape(4, 2)
    m.write("zeros", fresh.tobytes())
    for rank in range(4):
        piece = paddle.load(str(m.path / f"{rank}_0.distcp"))["zeros"]
        assert np.array_equal(piece, fresh[rank % 2 * 2 :][:2])


def test_replicas_that_disagree_are_reported(tmp_path):
    folder = copy_of(SAVED / ("replicas" if PIR else "mesh"), tmp_path)
    file = folder / "3_0.distcp"
    flip(file, file.read_bytes().index(whole()["rows"][4:].tobytes()))
    found = run(f"ckptfs check {folder} 2>&1", code=1)
    assert "'2_0.distcp' and '3_0.distcp' hold replicas of 'rows' that disagree" in found
    assert "disagree" in run(f"ckptfs convert {folder}/0.metadata {tmp_path}/all.npz 2>&1")


def test_a_rank_that_is_cut_short_or_missing_is_named(tmp_path):
    folder = copy_of(SAVED / "mesh", tmp_path)
    os.truncate(folder / "2_0.distcp", 100)
    assert "'2_0.distcp'" in refusal(folder)
    (folder / "2_0.distcp").unlink()
    assert "'2_0.distcp' is missing" in refusal(folder)


def test_a_second_save_in_the_folder_is_named(tmp_path):
    folder = copy_of(SAVED / "mesh", tmp_path)
    state = {key: paddle.to_tensor(array) for key, array in whole().items()}
    paddle.distributed.save_state_dict(state, str(folder))
    assert ("'0_0.distcp'" if PIR else "'0.metadata' and '1.metadata'") in refusal(folder)


def test_a_piece_outside_the_folder_or_in_none_is_refused(tmp_path):
    folder = copy_of(SAVED / "mesh", tmp_path)
    about = pickle.loads((folder / "0.metadata").read_bytes())
    index = next(each for each in about.storage_metadata if each.tensor_key == "both")
    shutil.copy(folder / about.storage_metadata[index], tmp_path / "x")
    about.storage_metadata[index] = "../x"
    (folder / "0.metadata").write_bytes(pickle.dumps(about))
    assert "'../x' would lie outside" in refusal(folder)
    del about.storage_metadata[index]
    (folder / "0.metadata").write_bytes(pickle.dumps(about))
    assert "'0.metadata': 'both': no piece holds" in refusal(folder)
