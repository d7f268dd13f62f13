"""Every way in which ONNX stores a tensor reads and writes as the onnx package has it."""

import os
import struct

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import FIXTURES, files_of, run, said
from onnx import TensorProto as Type
from onnx import helper, numpy_helper
from safetensors.numpy import load_file
from with_onnx import FEEDS, field, holding, outputs, passes, saved
from with_runtimes import published, sha256, table

KINDS = [name for name, number in Type.DataType.items() if number not in (0, Type.STRING)]


def sample(kind, start):
    """Nine values, so that packed ones end within a byte."""
    dtype = helper.tensor_dtype_to_np_dtype(Type.DataType.Value(kind))
    choices = (
        [1, 2, 4]
        if kind == "FLOAT8E8M0"
        else [0, 1]
        if kind.startswith(("U", "BOOL"))
        else [1, -2, 0, -1]
    )
    return np.resize(np.roll(choices, start), (3, 3)).astype(dtype)


@pytest.mark.parametrize("path", published("onnx-*"))
def test_published_tables(mount, path):
    m = mount(path.parent, "", path.name)
    found = sorted(
        (*layout, sha256(m.read(name)), name)
        for name, layout in m.index().items()
        if "/" not in name
    )
    rows = sorted((*row[1:], row[0]) for row in table(path, ".expected.tsv"))
    assert [each[:3] for each in found] == [row[:3] for row in rows]
    assert {each for each in found if "%~" not in each[3]} == {
        row for row in rows if len(row[3]) <= 240
    }
    assert [name[5:] for name in sorted(os.listdir(m.dir / "program/blocks/0/ops"))] == [
        n.op_type for n in onnx.load(path).graph.node
    ]
    run(f"ckptfs graph {path} | nop")


@pytest.mark.parametrize("path", published("onnx-*"))
def test_published_models_get_their_bytes_back(mount, path):
    m = mount(path.parent, "batch", path.name)
    names = [name for name in m.index() if "%~" not in name]
    for name in names:
        os.rename(m.dir / "params" / name, m.dir / "params" / f"{name}_x")
    m.sh("cp meta/doc_string ../doc; echo text > meta/doc_string; ckptfs commit .")
    assert files_of(m.path) != files_of(path)
    assert onnxruntime.InferenceSession(m.path).get_outputs()
    assert [passes(m.path, full) for full in (False, True)] == [
        passes(path, full) for full in (False, True)
    ]
    for name in names:
        os.rename(m.dir / "params" / f"{name}_x", m.dir / "params" / name)
    m.sh("cp ../doc meta/doc_string; ckptfs commit .")
    assert files_of(m.path.parent) == files_of(path.parent)


@pytest.mark.parametrize("raw", [True, False])
def test_every_type_reads_and_writes(mount, tmp_path, raw):
    def model(start):
        kinds = [kind for kind in KINDS if raw or not kind.startswith("FLOAT6")]
        return holding(
            *(
                numpy_helper.from_array(sample(kind, start), kind)
                if raw
                else helper.make_tensor(
                    kind, Type.DataType.Value(kind), (3, 3), sample(kind, start)
                )
                for kind in kinds
            )
        )

    m = mount(saved(tmp_path / "a.onnx", model(0)), "batch")
    for tensor in model(0).graph.initializer:
        assert m.read(tensor.name) == numpy_helper.from_array(sample(tensor.name, 0)).raw_data, (
            tensor.name
        )
        shown = np.load(m.dir / f".npy/{tensor.name}.npy")
        assert np.array_equal(shown, sample(tensor.name, 0).astype(shown.dtype)), tensor.name
        np.save(m.dir / f".npy/{tensor.name}.npy", sample(tensor.name, 1).astype(shown.dtype))
    m.commit()
    assert m.path.read_bytes() == model(1).SerializeToString()


@pytest.mark.parametrize("kind", ["FLOAT4E2M1", "FLOAT6E2M3", "FLOAT6E3M2"])
def test_small_floats_round_as_numpy_does(mount, tmp_path, kind):
    dtype = helper.tensor_dtype_to_np_dtype(Type.DataType.Value(kind))
    largest = {"FLOAT4E2M1": 6, "FLOAT6E2M3": 7.5, "FLOAT6E3M2": 28}[kind]
    values = np.arange(-largest, largest + 0.01, 1 / 64, dtype=np.float32)
    m = mount(
        saved(
            tmp_path / "a.onnx", holding(numpy_helper.from_array(np.ones(len(values), dtype), "w"))
        )
    )
    np.save(m.dir / ".npy/w.npy", values)
    assert m.read("w") == numpy_helper.from_array(values.astype(dtype)).raw_data
    assert np.array_equal(np.load(m.dir / ".npy/w.npy"), values.astype(dtype).astype(np.float32))
    m.sh("sed '1s/:.*/: 99/' .text/w > ../text")
    m.sh("cp ../text .text/w", code=1)
    assert "cannot hold" in m.text(".ckptfs/log")


def test_int4_is_converted_and_compared_as_its_values(tmp_path):
    saved(tmp_path / "a.onnx", holding(numpy_helper.from_array(sample("INT4", 0), "w")))
    run("ckptfs convert a.onnx a.safetensors", tmp_path)
    assert load_file(tmp_path / "a.safetensors")["w"].tolist() == sample("INT8", 0).tolist()
    assert run("ckptfs diff --atol 0 --only w a.onnx a.safetensors", tmp_path) == ""


def test_many_varints_are_read_at_any_place(mount, tmp_path):
    values = np.random.default_rng(0).integers(-(2**40), 2**40, 20000) >> np.arange(20000) % 40
    m = mount(
        saved(tmp_path / "a.onnx", holding(helper.make_tensor("w", Type.INT64, [20000], values))),
        "direct_io",
    )
    with open(m.dir / "params/w", "rb") as file:
        for start in (159_991, 32_765, 0, 65_536):
            assert (
                os.pread(file.fileno(), 40_001, start) == values.tobytes()[start : start + 40_001]
            )
    values[values > 0] ^= 1
    assert m.replaced_during(lambda: m.write("w", values.tobytes())) == 0
    assert np.array_equal(numpy_helper.to_array(onnx.load(m.path).graph.initializer[0]), values)


def test_odd_encodings_read_alike_and_unknown_fields_survive(mount, tmp_path):
    one, two, unknown = (
        struct.pack("<f", 1),
        struct.pack("<f", 2),
        b"\xa2\x06\x03odd\xab\x06\x08\x01\xac\x06",
    )
    head = field(1, b"\x02") + b"\x10\x01"
    tensors = [
        head + field(4, one) + field(8, b"runs") + field(4, two) + unknown,
        head + b"\x25" + one + b"\x25" + two + field(8, b"singles"),
        head + field(9, two + two) + field(8, b"twice") + field(9, one + two),
    ]
    graphs = b"".join(field(7, field(5, tensor) + unknown) for tensor in tensors)
    m = mount(saved(tmp_path / "a.bin", holding().SerializeToString() + unknown + graphs))
    for name in ("runs", "singles", "twice"):
        assert m.read(name) == one + two
        m.write(name, two + one)
    m.sh("mv params/runs params/moved; ckptfs commit .")
    found = onnx.load(m.path, "protobuf").graph.initializer
    assert {t.name: numpy_helper.to_array(t).tolist() for t in found} == dict.fromkeys(
        ["moved", "singles", "twice"], [2, 1]
    )
    assert m.path.read_bytes().count(unknown) == 5


def external_copy(tmp_path, location, **more):
    """The fixture with its data at another location, which the caller makes."""
    model = onnx.load(FIXTURES / "onnx/external/net.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        if tensor.external_data:
            tensor.external_data[0].value = location
            tensor.external_data.extend(
                onnx.StringStringEntryProto(key=k, value=v) for k, v in more.items()
            )
    (tmp_path / "model").mkdir(exist_ok=True)
    run(f"cp {FIXTURES}/onnx/external/net.onnx.data data; chmod u+w data", tmp_path)
    return saved(tmp_path / "model/net.onnx", model)


@pytest.mark.parametrize(
    "location", ["../data", "sub/../../data", "absolute", "link", "folder/data"]
)
def test_external_data_never_lies_outside_the_folder(tmp_path, location):
    path = external_copy(tmp_path, str(tmp_path / "data") if location == "absolute" else location)
    run("ln -s ../data model/link; ln -s .. model/folder", tmp_path)
    assert "outside the model's folder" in said(f"ckptfs ls {path}", code=1)


def test_external_data_that_is_missing_or_short_is_named(tmp_path):
    path = external_copy(tmp_path, "./sub/data")
    assert "'sub/data', which is missing" in said(f"ckptfs ls {path}", code=1)
    assert "'data' ends at byte 50" in said(
        f"mkdir model/sub; head -c 50 data > model/sub/data; ckptfs ls {path}", tmp_path, 1
    )
    run(f"ckptfs extract {path} saved", tmp_path, 1)
    assert (tmp_path / "saved/fc.weight").exists() and not (tmp_path / "saved/spare").exists()


def test_the_hubs_links_are_followed_and_output_leaves_them_alone(tmp_path):
    run(
        f"cp -r {FIXTURES}/onnx/external blobs; mkdir snapshot; ln -s ../blobs/net.onnx{{,.data}} snapshot",
        tmp_path,
    )
    edit = "-- sh -c 'head -c 48 /dev/zero > params/fc.weight'"
    assert "give a folder" in said(
        f"ckptfs edit -o output=snapshot/b.onnx snapshot/net.onnx {edit}", tmp_path, 1
    )
    run(f"ckptfs edit -o output=copy snapshot/net.onnx {edit}", tmp_path)
    assert not numpy_helper.to_array(
        onnx.load(tmp_path / "copy/net.onnx").graph.initializer[0]
    ).any()
    assert files_of(tmp_path / "blobs") == files_of(FIXTURES / "onnx/external")
    run("ckptfs convert snapshot/net.onnx one.onnx; rm -r blobs", tmp_path)
    assert outputs(tmp_path / "one.onnx", FEEDS) == outputs(
        FIXTURES / "onnx/external/net.onnx", FEEDS
    )


def test_external_data_shrinks_and_a_checksum_goes(mount, tmp_path):
    external_copy(tmp_path, "data", checksum="0" * 40)
    run("mv data model", tmp_path)
    m = mount(tmp_path / "model")
    spare = m.read("spare")
    m.write("fc.weight", bytes(48))
    assert b"checksum" not in (m.path / "net.onnx").read_bytes()
    m.sh("setfattr -n user.cast -v float16 params/fc.weight; ckptfs commit .")
    assert (m.path / "data").read_bytes() == bytes(32) + spare
    assert (
        numpy_helper.to_array(onnx.load(m.path / "net.onnx").graph.initializer[3]).tobytes()
        == spare
    )
    m.sh(
        "echo x > program/blocks/0/ops/0000.Gemm/inputs/1; rm params/{spare,fc.weight}; ckptfs commit ."
    )
    assert os.listdir(m.path) == ["net.onnx"]


def test_external_data_that_another_model_names_stays_in_place(mount):
    m = mount("onnx/external", inside="net.onnx")
    other = m.path.with_name("other.onnx")
    other.write_bytes(m.path.read_bytes())
    before, weight = outputs(other, FEEDS), np.load(m.dir / ".npy/fc.weight.npy")
    m.sh("setfattr -n user.cast -v float64 params/fc.weight; ckptfs commit .")
    assert outputs(other, FEEDS) == before
    assert numpy_helper.to_array(onnx.load(m.path).graph.initializer[0]).tolist() == weight.tolist()


def test_what_cannot_be_shown_is_named_and_kept(mount, tmp_path):
    model = holding(
        Type(name="odd", data_type=99, dims=[2], raw_data=b"ab"),
        helper.make_tensor("w", Type.FLOAT, [1], [1]),
    )
    assert "'odd', as it has the unknown type 99" in said(
        f"ckptfs ls {saved(tmp_path / 'a.onnx', model)}"
    )
    m = mount(tmp_path / "a.onnx")
    m.sh("mv params/w params/v; ckptfs commit .")
    assert onnx.load(m.path).graph.initializer[0] == model.graph.initializer[0]
    model.training_info.add().algorithm.name = "step"
    assert "graphs for training" in said(
        f"ckptfs edit {saved(tmp_path / 'b.onnx', model)} -- mv params/w params/v", code=1
    )


def test_damage_and_limits_are_named(tmp_path):
    deep = b""
    for _ in range(101):
        deep = field(1, field(5, field(6, deep)))
    saved(tmp_path / "deep", holding().SerializeToString() + field(7, deep))
    saved(tmp_path / "short", holding(Type(name="w", data_type=1, dims=[2], raw_data=b"abcd")))
    saved(tmp_path / "cut", (FIXTURES / "onnx/net.onnx").read_bytes()[:-150])
    for name, why in {
        "deep": "limit of 100",
        "short": "too little",
        "cut": "it ends at byte",
    }.items():
        assert why in said(f"ckptfs ls {name}", tmp_path, 1)
    run("ckptfs extract cut saved", tmp_path, 1)
    assert (tmp_path / "saved/fc.weight").stat().st_size == 48
    saved(tmp_path / "few", holding(Type(name="w", data_type=7, dims=[2], int64_data=[300])))
    assert "only 1 numbers" in run("ckptfs check few", tmp_path, 1)


@pytest.mark.parametrize(("tail", "named"), [(b"kept", False), (b"kept" * 5, True)])
def test_external_bytes_that_no_tensor_names_are_kept(mount, tmp_path, tail, named):
    run(f"cp -r {FIXTURES}/onnx/external model", tmp_path)
    data = (tmp_path / "model/net.onnx.data").read_bytes() + tail + bytes(named)
    (tmp_path / "model/net.onnx.data").write_bytes(data)
    assert ("no tensor names" in said("ckptfs ls model", tmp_path)) == named
    m = mount(tmp_path / "model")
    m.sh("rm params/spare; ckptfs commit .")
    assert (m.path / "net.onnx.data").read_bytes() == data


def test_convert_does_not_replace_its_own_data(tmp_path):
    command = "ckptfs convert --force --format onnx model model/net.onnx.data"
    assert "one file of the input" in said(
        f"cp -r {FIXTURES}/onnx/external model; {command}", tmp_path, 1
    )


@pytest.mark.parametrize("kind", ["UINT4", "INT2", "FLOAT6E2M3"])
def test_a_packed_tensor_that_shrinks_is_padded_with_zeros(mount, tmp_path, kind):
    ones = np.ones(8, sample(kind, 0).dtype)
    m = mount(saved(tmp_path / "a.onnx", holding(numpy_helper.from_array(ones, "w"))))
    np.save(m.dir / ".npy/w.npy", np.load(m.dir / ".npy/w.npy")[:3])
    assert onnx.load(m.path).graph.initializer[0] == numpy_helper.from_array(ones[:3], "w")
