"""Paddle loads the pickles that were edited through a mount."""

import os
import pickle

import numpy as np
import paddle
import pytest
from with_paddle import (
    OWN,
    PIR,
    assert_same,
    flatten,
)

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
