"""The values of ggml's block types are gguf-py's and ggml's, bit for bit, in both directions."""

import io
import json

import gguf
import numpy as np
import pytest
from conftest import FIXTURES, files_of, finish, run, said
from gguf import GGMLQuantizationType as Type
from safetensors.numpy import load_file, save_file
from with_gguf import by_hand, generate, ggml, read, same_bits, values_of
from with_runtimes import published, sha256, table

WRITTEN = "q4_0 q4_1 q5_0 q5_1 q8_0 tq1_0 tq2_0 mxfp4 q1_0".split()
READ = [*WRITTEN, *"q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs nvfp4".split()]
RANDOM = np.random.default_rng(0)


def random_blocks(tmp_path, name, rows=40):
    kind = Type[name.upper()]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = RANDOM.bytes(rows * 1024 // elements * size)
    return by_hand(tmp_path / "a.gguf", [("w", kind, (rows, 1024), 0, blocks)]), blocks


def hard_values():
    """Rows of many sizes, with zeros, ties and equal extremes among them."""
    values = RANDOM.standard_normal((24, 256)) * 10.0 ** RANDOM.integers(-9, 4, (24, 1))
    values[0], values[1], values[2, ::2] = 0, -3, 0
    values[3] = np.tile(np.arange(-8, 8, 0.5), 8)
    values[4] = np.tile([127, -127, 0.5, -0.5, 1.5, 2.5, -2.5, 63.5], 32)
    return values.astype(np.float32)


@pytest.mark.parametrize("path", published("gguf-*"))
def test_published_tables(mount, path):
    m = mount(path.parent, "ro", path.name)
    rows = table(path, ".expected.tsv")
    assert {name: (*layout, sha256(m.read(name))) for name, layout in m.index().items()} == {
        row[0]: tuple(row[1:]) for row in rows
    }
    for name, digest in table(path, ".float32.tsv"):
        if not m.xattr(name, "dtype").startswith(("iq1", "iq2", "iq3")):
            assert (
                sha256(np.load(m.dir / f".npy/{name}.npy").astype(np.float32).tobytes()) == digest
            ), name
    for key, (_, value) in read(path)[0].items():
        text = (m.dir / "meta" / key).read_bytes().decode()[:-1]
        found = text if isinstance(value, str) else json.loads(text)
        assert found == value or np.array_equal(np.float32(found), np.float32(value)), key


@pytest.mark.parametrize("name", [name for name in READ if name != "q1_0"])
def test_random_blocks_read_as_gguf_py_reads_them(mount, tmp_path, name):
    m = mount(random_blocks(tmp_path, name)[0])
    wanted = values_of(read(m.path)[1]["w"])
    assert same_bits(np.load(m.dir / ".npy/w.npy"), wanted)
    with open(m.dir / ".npy/w.npy", "rb", buffering=0) as file:
        whole = file.read()
    part = finish(f"ckptfs show --npy {m.path} 'w[3:30:5, 1000:17:-3]'").stdout
    assert same_bits(np.load(io.BytesIO(part)), wanted[3:30:5, 1000:17:-3].copy())
    before = files_of(m.path)
    (m.dir / ".npy/w.npy").write_bytes(whole)
    m.sh("cat .text/w > ../text; cp ../text .text/w; ckptfs commit .")
    assert files_of(m.path) == before


@pytest.mark.parametrize("name", READ)
def test_random_blocks_read_as_ggml_reads_them(tmp_path, name):
    path, blocks = random_blocks(tmp_path, name)
    wanted = ggml(f"dequantize_row_{name.replace('_k', '_K')}", blocks, 4 * 40960, 40960)
    found = np.load(io.BytesIO(finish(f"ckptfs cat {path} .npy/w.npy").stdout))
    assert same_bits(found.ravel(), np.frombuffer(wanted, np.float32))


def test_q2_0_follows_its_formula(tmp_path):
    codes = RANDOM.integers(0, 4, 64)
    block = np.float16(0.5).tobytes() + bytes(
        (codes.reshape(16, 4) << [0, 2, 4, 6]).sum(1).tolist()
    )
    path = by_hand(tmp_path / "a.gguf", [("w", 42, (64,), 0, block)])
    found = np.load(io.BytesIO(finish(f"ckptfs cat {path} .npy/w.npy").stdout))
    assert found.tolist() == (0.5 * (codes - 1)).tolist()


@pytest.mark.parametrize("name", WRITTEN)
def test_values_are_quantized_as_ggml_does_it(mount, tmp_path, name):
    values = hard_values()
    m = mount(by_hand(tmp_path / "a.gguf", [("w", Type.F32, values.shape, 0, values.tobytes())]))
    m.sh(f"setfattr -n user.cast -v {name} params/w; ckptfs commit .")
    tensor = read(m.path)[1]["w"]
    assert tensor.tensor_type == Type[name.upper()]
    if name != "q1_0":
        assert tensor.data.tobytes() == gguf.quantize(values, tensor.tensor_type).tobytes()
    assert m.read("w") == ggml(
        f"quantize_row_{name}_ref", values.tobytes(), tensor.n_bytes, values.size
    )


def test_only_the_blocks_that_change_are_made_again(mount, tmp_path):
    blocks = np.frombuffer(RANDOM.bytes(4 * 34), np.uint8).reshape(4, 34).copy()
    blocks[:, :2] = list(np.float16(0.25).tobytes())
    blocks[:, 2:] //= 8
    m = mount(by_hand(tmp_path / "a.gguf", [("w", Type.Q8_0, (2, 64), 0, blocks.tobytes())]))
    values = np.load(m.dir / ".npy/w.npy")
    values[1, 3] = 100
    assert m.replaced_during(lambda: np.save(m.dir / ".npy/w.npy", values)) == 0
    blocks[2] = gguf.quantize(values[1, :32], Type.Q8_0)
    assert read(m.path)[1]["w"].data.tobytes() == blocks.tobytes()


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("q4_k", np.ones((1, 1024), np.float32), "set user.cast"),
        ("q8_0", np.full((1, 1024), np.nan, np.float32), "is nan, which q8_0 cannot hold"),
        ("q8_0", np.full((1, 1024), 1e9, np.float32), "which q8_0 cannot hold"),
        ("q8_0", np.ones((1, 1088), np.uint8), "could mean packed bytes or values"),
        ("q8_0", np.ones((1, 33), np.float32), "not a multiple of its block"),
    ],
)
def test_values_that_cannot_be_stored_are_refused(mount, tmp_path, name, values, why):
    m = mount(random_blocks(tmp_path, name, 1)[0])
    before = files_of(m.path)
    np.save(tmp_path / "new.npy", values)
    m.sh("cp ../new.npy .npy/w.npy", code=1)
    assert why in m.sh("ckptfs status .", code=1) and files_of(m.path) == before


def test_a_type_with_no_formula_shows_its_blocks_and_says_why(mount, tmp_path):
    path, blocks = random_blocks(tmp_path, "iq2_xs", 1)
    m = mount(path)
    assert m.read("w") == blocks and m.index() == {"w": ("iq2_xs", "1,1024")}
    for view in (".npy/w.npy", ".text/w", ".stats/w", ".png/w.png"):
        m.sh(f"cat {view}", code=1)
        assert f"{view}: it has no values, as iq2_xs needs ggml's grids" in m.text(".ckptfs/log")
    m.sh("setfattr -n user.cast -v float32 params/w", code=1)
    for command, code in (
        ("show a.gguf w", 2),
        ("convert a.gguf a.npz", 1),
        ("extract --npy a.gguf out", 1),
        ("check a.gguf", 0),
    ):
        assert "needs ggml's grids" in said(f"ckptfs {command}", tmp_path, code)
    run("ckptfs convert --dtype float16 a.gguf b.gguf; cmp a.gguf b.gguf", tmp_path)


def test_diff_gives_each_tensors_quantization_error():
    pair = [FIXTURES / f"gguf/llama-{name}.gguf" for name in ("f16", "q4")]
    a, b = (
        {name: values_of(t).astype(np.float64) for name, t in read(path)[1].items()}
        for path in pair
    )
    errors = {name: np.linalg.norm(a[name] - b[name]) / np.linalg.norm(a[name]) for name in a}
    found = json.loads(run(f"ckptfs diff --json --sort change {pair[0]} {pair[1]}", code=1))[
        "tensors"
    ]
    assert [each["path"] for each in found] == sorted(
        filter(errors.get, errors), key=errors.get, reverse=True
    )
    for each in found:
        assert each["rel_l2"] == pytest.approx(errors[each["path"]], rel=1e-12)
        assert each["max_abs"] == np.abs(a[each["path"]] - b[each["path"]]).max()


def test_statistics_are_of_the_values_and_the_hash_of_the_blocks(mount):
    m = mount("gguf/small.gguf")
    stats = dict(line.split("=") for line in m.text(".stats/b.weight").split())
    values = values_of(read(m.path)[1]["b.weight"]).astype(np.float64)
    assert float(stats["max"]) == values.max() and float(stats["mean"]) == pytest.approx(
        values.mean()
    )
    shown = run(f"ckptfs show {m.path} b.weight")
    assert shown.startswith("dtype=q8_0\nshape=2,32\n") and m.text(".stats/b.weight") in shown
    assert (m.dir / ".png/b.weight.png").read_bytes() == finish(
        f"ckptfs show --png {m.path} b.weight"
    ).stdout


def test_convert_from_gguf(tmp_path):
    source = FIXTURES / "gguf/llama.gguf"
    keys, tensors = read(source)
    assert "written as their values" in said(f"ckptfs convert {source} a.safetensors", tmp_path)
    found = load_file(tmp_path / "a.safetensors")
    assert found.keys() == tensors.keys() and all(
        same_bits(found[name], values_of(tensors[name])) for name in found
    )
    run(f"ckptfs convert --only output_norm.weight --prefix x. {source} part.gguf", tmp_path)
    assert read(tmp_path / "part.gguf")[0] == keys and list(read(tmp_path / "part.gguf")[1]) == [
        "x.output_norm.weight"
    ]
    run(f"ckptfs convert --dtype float16 {source} half.gguf", tmp_path)
    for name, tensor in read(tmp_path / "half.gguf")[1].items():
        wanted = values_of(tensors[name])
        assert (
            tensor.data.tobytes()
            == wanted.astype(np.float16 if wanted.ndim > 1 else np.float32).tobytes()
        )
    assert generate(tmp_path / "half.gguf")


def test_convert_to_gguf_keeps_names_and_says_what_it_is_not(tmp_path):
    arrays = {"model.w": RANDOM.standard_normal((2, 3)).astype(np.float16), "n": np.arange(3)}
    save_file(arrays, tmp_path / "a.safetensors", {"note": "text"})
    assert "no model converter" in said("ckptfs convert a.safetensors a.gguf", tmp_path)
    keys, tensors = read(tmp_path / "a.gguf")
    assert keys == {"note": (["STRING"], "text")} and tensors.keys() == arrays.keys()
    assert all(np.array_equal(tensors[name].data, arrays[name]) for name in arrays)
    assert "1 to 63 bytes" in said(
        f"ckptfs convert --prefix {'x' * 60} a.safetensors b.gguf", tmp_path, 1
    )
