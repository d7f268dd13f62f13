"""Casts, statistics and error figures agree with torch and NumPy."""

import json
import os

import numpy as np
import pytest
import torch
import xxhash
from conftest import FIXTURES, run
from safetensors.torch import load_file, save_file
from with_torch import raw

FLOAT8 = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]
FLOATS = ["float64", "float32", "float16", "bfloat16", *FLOAT8]
INTEGERS = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


def samples(name):
    """Every value of a narrow type. Of a wide one: the narrow values, their halfway points and
    neighbours, and random bits."""
    dtype = getattr(torch, name)
    if dtype.itemsize <= 2:
        return torch.from_numpy(np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}")).view(
            dtype
        )
    narrow = [samples(each).double().unique() for each in FLOATS[2:]]
    points = torch.cat(narrow + [(each[1:] + each[:-1]) / 2 for each in narrow]).to(dtype)
    noise = torch.frombuffer(bytearray(np.random.default_rng(1).bytes(1 << 18)), dtype=dtype)
    return torch.cat([points, points.nextafter(points * 2), points.nextafter(points * 0), noise])


@pytest.mark.parametrize("source", FLOATS)
def test_casts_are_bit_equal_to_torch(mount, tmp_path, source):
    values, inputs = samples(source), {}
    for target in FLOATS:
        fits = ~values.double().isfinite() | (
            values.double().abs() <= torch.finfo(getattr(torch, target)).max
        )
        inputs[target] = (
            values.view(torch.uint8).view(len(values), -1)[fits].view(values.dtype)[:, 0].clone()
        )
    save_file(inputs, tmp_path / "a.safetensors")
    m = mount(tmp_path / "a.safetensors")
    m.sh("cd params; for t in *; do setfattr -n user.cast -v $t $t; done; ckptfs commit .")
    cast = load_file(m.path)
    assert cast.keys() == inputs.keys()
    for target, found in cast.items():
        wanted = inputs[target].to(getattr(torch, target))
        # The bits of torch's own NaNs differ between its vector and its scalar code.
        nan = wanted.double().isnan()
        assert found.dtype == wanted.dtype and found.double().isnan().equal(nan)
        assert raw(found.double()[~nan]) == raw(wanted.double()[~nan]), target


@pytest.mark.parametrize(
    "target, value", [("float16", 65520), ("bfloat16", 3.4e38), ("float8_e4m3fn", 465)]
)
def test_a_cast_that_overflows_is_refused(mount, tmp_path, target, value):
    save_file({"w": torch.tensor([1.0, value]), "v": torch.ones(2)}, tmp_path / "a.safetensors")
    m = mount(tmp_path / "a.safetensors")
    m.sh(f"setfattr -n user.cast -v {target} params/w", code=1)
    assert "params/w: element 1 is" in m.text(".ckptfs/log")
    assert "'w' stays float32" in run(
        f"ckptfs convert --dtype {target} a.safetensors b.safetensors 2>&1", tmp_path
    )
    assert {k: str(v.dtype)[6:] for k, v in load_file(tmp_path / "b.safetensors").items()} == {
        "w": "float32",
        "v": target,
    }


def population(seed):
    random, tensors = torch.Generator().manual_seed(seed), {}
    for name in [*FLOATS, *INTEGERS, "complex64", "complex128"]:
        kind = torch.complex128 if "complex" in name else torch.float64
        values = torch.randn(7, 500, generator=random, dtype=kind) * 20
        values = values.abs() if "uint" in name or "e8m0" in name else values
        tensors[name] = (values > 0 if name == "bool" else values).to(getattr(torch, name))
    odd = torch.randn(5000, generator=random)
    odd[[3, 2000, 4000 + seed, 10]] = torch.tensor([np.nan, np.inf, -np.inf, 0])
    tensors |= {
        "odd": odd,
        "offset": torch.randn(9000, generator=random, dtype=torch.float64) + 1e6,
    }
    return tensors | {
        "empty": torch.zeros(0, 2),
        "nan": torch.full((3,), np.nan),
        "scalar": torch.tensor(seed + 1.0),
    }


def wide(tensor):
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64).numpy()


def test_statistics(mount, tmp_path):
    tensors = population(1)
    torch.save(tensors, tmp_path / "a.pt")
    m = mount(tmp_path / "a.pt")
    for row in json.loads(run(f"ckptfs ls --stats --json {m.path}"))["tensors"]:
        tensor = tensors.pop(row["path"])
        x = np.abs(wide(tensor)) if tensor.is_complex() else wide(tensor)
        finite = x[np.isfinite(x)]
        wanted = {
            k: getattr(np, k)(finite) if finite.size else np.nan
            for k in ("min", "max", "mean", "std")
        }
        wanted |= {
            "l2": np.linalg.norm(finite),
            "zeros": (x == 0).sum(),
            "nan": np.isnan(x).sum(),
            "inf": np.isinf(x).sum(),
        }
        in_file = dict(line.split("=") for line in m.text(f".stats/{row['path']}").split("\n"))
        for found in row, in_file:
            assert {k: float(found[k]) for k in wanted} == pytest.approx(
                wanted, rel=1e-10, nan_ok=True
            ), row["path"]
            assert found["xxh3"] == xxhash.xxh3_64_hexdigest(raw(tensor))
    assert not tensors
    assert m.sh("grep -rL '^nan=0$' .stats | sort") == ".stats/nan\n.stats/odd\n"
    m.write("nan", bytes(12))
    assert m.sh("grep -rL '^nan=0$' .stats") == ".stats/odd\n"


@pytest.mark.parametrize("rtol, atol", [(None, None), (0.5, 2)])
def test_error_figures(tmp_path, rtol, atol):
    a, b = population(1), population(2)
    torch.save(a, tmp_path / "a.pt")
    torch.save(b, tmp_path / "b.pt")
    options = f"--rtol {rtol} --atol {atol}" if rtol else ""
    rows = json.loads(run(f"ckptfs diff --json {options} a.pt b.pt", tmp_path, code=1))["tensors"]
    rows = {row["path"]: row for row in rows}
    for name in a:
        x, y = wide(a[name]), wide(b[name])
        differing = (~np.isclose(x, y, rtol or 0, atol or 0, equal_nan=True)).sum()
        assert (name in rows) == (differing > 0)
        if not differing:
            continue
        finite, same = np.isfinite(x) & np.isfinite(y), np.isclose(x, y, 0, 0, equal_nan=True)
        with np.errstate(all="ignore"):
            error = np.where(same, 0, np.where(finite, np.abs(x - y), np.inf))
            relative = np.where(same, 0, np.where(finite, error / np.abs(y), np.inf))
        cosine = (
            np.vdot(x[finite], y[finite]).real
            / np.linalg.norm(x[finite])
            / np.linalg.norm(y[finite])
        )
        row = rows[name]
        if rtol or "float8" not in name:
            assert row["differing"] == differing, name
        for key, errors in ("max_abs", error), ("max_rel", relative):
            assert float(row[key]) == pytest.approx(errors.max(), rel=1e-12), name
            assert errors[tuple(row[f"{key}_index"])] == pytest.approx(errors.max(), rel=1e-12), (
                name
            )
        assert row["cosine"] == pytest.approx(cosine, abs=1e-12), name


@pytest.mark.skipif("PORTABLE" not in os.environ, reason="this build is the one with vectors")
def test_the_portable_path_gives_the_bits_that_vectors_do(tmp_path):
    every_value = {f"every.{name}": samples(name) for name in FLOATS}
    fitting = {f"small.{k}": v[~(v.double().abs() > 6e4)] for k, v in list(every_value.items())[:4]}
    torch.save(population(1) | every_value | fitting, tmp_path / "a.pt")
    torch.save(population(2), tmp_path / "b.pt")
    commands = ["ls --stats --json a.pt", "diff --json a.pt b.pt || true"]
    commands += [f"convert --dtype {name} --format torch a.pt - | cksum" for name in FLOATS[:4]]
    for command in commands:
        portable = run(f"ckptfs {command}", tmp_path)
        assert portable == run(f"{os.environ['ROOT']}/build/ckptfs {command}", tmp_path)
        assert len(portable) > 1000 or int(portable.split()[1]) > 1000


def test_each_kind_of_change(tmp_path):
    w = torch.randn(3, 5)
    a = {
        "gone": w + 1,
        "old": w + 2,
        "flat": w,
        "half": w,
        "turned": w,
        "square": w[:, :3].clone(),
        "same": w,
        "lr": 0.1,
    }
    b = {
        "new": w + 2,
        "flat": w.flatten(),
        "half": w.half(),
        "turned": w.t(),
        "square": w[:, :3].t(),
        "same": w,
    }
    torch.save(a | {"zero": torch.zeros(2000)}, tmp_path / "a.pt")
    torch.save(
        b
        | {
            "fresh": w + 3,
            "lr": 0.2,
            "zero": torch.zeros(2000).index_fill(0, torch.tensor(9), -0.0),
        },
        tmp_path / "b.pt",
    )
    found = json.loads(run("ckptfs diff --json a.pt b.pt", tmp_path, code=1))
    rows = {row["path"]: row for row in found["tensors"]}
    kinds = {
        "gone": "removed",
        "fresh": "added",
        "new": "renamed",
        "flat": "reshaped",
        "half": "cast",
    }
    kinds |= {"turned": "transposed", "square": "transposed", "zero": "changed"}
    assert {path: row["change"] for path, row in rows.items()} == kinds
    assert (rows["new"]["old_path"], rows["zero"]["differing"], rows["zero"]["max_abs_index"]) == (
        "old",
        1,
        [9],
    )
    assert found["meta"] == [{"change": "changed", "path": "lr", "a": "0.1", "b": "0.2"}]


def test_models_that_differ_by_a_prefix_are_paired(tmp_path):
    w = torch.randn(3, 5)
    torch.save(
        {"model": {"module.0.w": w, "module.1.w": w + 1, "module.2.w": w + 2}}, tmp_path / "a.pt"
    )
    torch.save({"0.w": w, "1.w": w * 2}, tmp_path / "b.pt")
    torch.save({"0.w": w * 2, "9.w": w * 3}, tmp_path / "c.pt")
    rows = json.loads(run("ckptfs diff --json a.pt b.pt", tmp_path, code=1))["tensors"]
    assert [(r["change"], r.get("old_path"), r["path"], r.get("differing")) for r in rows] == [
        ("renamed", "model/module.0.w", "0.w", None),
        ("changed", "model/module.1.w", "1.w", 15),
        ("removed", None, "model/module.2.w", None),
    ]
    rows = json.loads(run("ckptfs diff --json a.pt c.pt", tmp_path, code=1))["tensors"]
    assert {row["change"] for row in rows} == {"added", "removed"}


def test_a_float16_copy_is_equal_within_a_tolerance(tmp_path):
    model = FIXTURES / "torch/wide.safetensors"
    run(f"ckptfs convert --dtype fp16 {model} half.pt", tmp_path)
    assert torch.load(tmp_path / "half.pt")["t0"].equal(load_file(model)["t0"].half())
    assert run(f"ckptfs diff --rtol 1e-3 --atol 1e-7 {model} half.pt", tmp_path) == ""
    run(f"ckptfs diff {model} half.pt", tmp_path, code=1)
