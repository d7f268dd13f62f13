"""What a script may rely on. A change to a value here breaks someone's script."""

import json
import os
import re
import struct

import pytest
import torch
from conftest import FIXTURES, ROOT, run

DOCS = ROOT / "docs"
STATS = ["min", "max", "mean", "std", "l2", "zeros", "nan", "inf", "xxh3"]


def section(page, title):
    return re.search(rf"#+ {title}\n(.*?)(\n## |\Z)", (DOCS / page).read_text(), re.S)[1]


def keys_within(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_within, value.values()))
    return set().union(*map(keys_within, value)) if isinstance(value, list) else set()


OP, VAR = "program/blocks/0/ops/0004.leaky_relu", "program/blocks/0/vars/linear_0.w_0"
PATHS = {
    "paddle2/net": {
        "index.tsv": r"path\tdtype\tshape\tbytes\nbatch_norm1d_0.b_0\tfloat32\t3\t12\n.*",
        "params/linear_0.w_0": r".{48}",
        "program/version": r"2006002\n",
        "program/hash": r"\d+\n",
        "program/op_versions": r"(\w+\t\d+\n)+",
        "program/feeds": r"x\n",
        "program/fetches": r"\S+\n",
        "program/listing.txt": r"block 0:\n  feed\(X=feed\) -> \(Out=x\) \{col=0, .*",
        "program/blocks/0/parent": r"-1\n",
        f"{VAR}/type": r"dense_tensor\n",
        f"{VAR}/persistable": r"true\n",
        f"{VAR}/dtype": r"float32\n",
        f"{VAR}/shape": r"4,3\n",
        f"{OP}/type": r"leaky_relu\n",
        f"{OP}/inputs/X": r"\S+\n",
        f"{OP}/outputs/Out": r"\S+\n",
        f"{OP}/attrs/alpha": r"0\.1\n",
        ".npy/linear_0.w_0.npy": r"\x93NUMPY\x01\x00.{168}",
        ".text/linear_0.b_0": r"0: [ -~]{15}\n1: [ -~]{15}\n2: [ -~]{15}\n",
        ".stats/linear_0.w_0": "".join(rf"{key}=\S+\n" for key in STATS),
        ".png/linear_0.w_0.png": r"\x89PNG.*IEND.{4}",
        ".safetensors/model.safetensors": r".{8}\{.*",
        ".ckptfs/status": "",
        ".ckptfs/log": "",
        ".ckptfs/control": "",
    },
    "paddle3/functions": {"program/functions/infer/listing.txt": r"block 0:\n.*"},
    "torch/frozen.ptl": {
        "params/CONSTANTS.c0": r".{32}",
        "program/blocks/0/name": r".*forward\n",
        "program/code/__torch__/torch/nn/modules/linear/*.py": r"class Linear.*",
    },
    "torch/training.pt": {
        "meta/epoch": r"\d+\n",
        "params/optimizer/state/0/exp_avg": r".+",
    },
    "torch/lone.pt": {"params/tensor": r".{48}"},
    "paddle2/net/model.pdiparams": {"params/0000": r".{12}"},
}


@pytest.mark.parametrize("fixture", PATHS)
def test_each_pinned_path_keeps_its_format(mount, fixture):
    m = mount(fixture, inside="model.pdiparams" if "functions" in fixture else "")
    for path, pattern in PATHS[fixture].items():
        file = next(m.dir.glob(path)) if "*" in path else m.dir / path
        assert re.fullmatch(pattern, file.read_bytes().decode("latin1"), re.S), path


def test_every_name_in_the_manuals_tree_is_pinned():
    drawing = re.search(r"```\n(.*?)```", (DOCS / "tree.md").read_text(), re.S)[1]
    # A description is what follows two spaces and has spaces of its own.
    paths = re.sub(r"(?m)(?<=\S)  +\S+ \S.*", "", drawing)
    named = {name for name in re.split(r"[\s/{},]+", paths) if name.islower()}
    pinned = {name for each in PATHS.values() for path in each for name in path.split("/")}
    assert len(named) > 20 and named <= pinned


def test_the_xattrs_are_those_that_the_manual_names(mount, tmp_path):
    torch.save(
        {"q": torch.quantize_per_tensor(torch.ones(2), 0.5, 3, torch.qint8)}, tmp_path / "q.pt"
    )
    mounts = mount("paddle2/net"), mount("paddle2/dtypes"), mount(tmp_path / "q.pt")
    weight, lod, quantized = (
        [
            {key: os.getxattr(file, key).decode() for key in os.listxattr(file)}
            for file in sorted((m.dir / "params").iterdir())
        ]
        for m in mounts
    )
    assert weight[5] == {
        "user.shape": "4,3",
        "user.dtype": "float32",
        "user.name": "linear_0.w_0",
        "user.structured_name": "hidden.weight",
        "user.kind": "parameter",
    }
    assert [json.loads(each["user.lod"]) for each in lod if "user.lod" in each] == [[[0, 1, 3]]]
    assert (quantized[0]["user.scale"], quantized[0]["user.zero_point"]) == ("0.5", "3")
    os.setxattr(mounts[0].dir / "params/linear_0.w_0", "user.cast", b"half")
    assert mounts[0].xattr("linear_0.w_0", "dtype") == "float16"
    seen = {key for each in weight + lod + quantized for key in each} | {"user.cast"}
    (tmp_path / "fork.gguf").write_bytes(
        struct.pack("<4sIQQQ1sIQIQ7x32x", b"GGUF", 3, 1, 0, 1, b"w", 1, 4, 97, 0)
    )
    seen |= set(os.listxattr(mount(tmp_path / "fork.gguf").dir / "params/w"))
    assert set(re.findall(r"user\.\w+", section("tree.md", "xattrs"))) == seen


def test_json_output_keeps_its_keys_and_values(tmp_path):
    w = torch.tensor([[3.0, 4]])
    torch.save({"w": w, "old": w + 1, "lr": 0.5}, tmp_path / "a.pt")
    torch.save({"w": w * 2, "new": w + 1, "lr": 1.5}, tmp_path / "b.pt")
    torch.save({"w": w, "x": torch.tensor([torch.nan])}, tmp_path / "c.pt")
    layout = {"dtype": "float32", "shape": [1, 2]}
    listing = json.loads(run("ckptfs ls --stats --json c.pt", tmp_path))
    figures = dict(zip(STATS, [3, 4, 3.5, 0.5, 5, 0, 0, 0, "1c1677ca8247bb3d"], strict=True))
    assert listing["tensors"][0] == {"path": "w", **layout, "bytes": 8, **figures}
    assert listing["tensors"][1]["mean"] == "nan"
    assert listing["totals"] == {"float32": {"tensors": 2, "elements": 3, "bytes": 12}}

    changes = json.loads(run("ckptfs diff --json a.pt b.pt", tmp_path, code=1))
    errors = {"max_abs": 4, "max_abs_index": [0, 1], "max_rel": 0.5, "max_rel_index": [0, 0]}
    assert changes == {
        "equal": False,
        "tensors": [
            {"change": "renamed", "path": "new", "old_path": "old", "a": layout, "b": layout},
            {
                "change": "changed",
                "path": "w",
                "a": layout,
                "b": layout,
                "elements": 2,
                "differing": 2,
                **errors,
                "cosine": 1,
                "rel_l2": 1,
            },
        ],
        "meta": [{"change": "changed", "path": "lr", "a": "0.5", "b": "1.5"}],
        "program": [],
    }
    program = json.loads(run("ckptfs diff --json net tanh", FIXTURES / "paddle2", code=1))[
        "program"
    ]
    assert {(each["change"], each["line"][:5]) for each in program} >= {("added", "tanh(")}

    counted = json.loads(run("ckptfs diff --json --summary a.pt b.pt", tmp_path, code=1))["summary"]
    assert counted.pop("prefixes") == [
        {"prefix": "new", "tensors": 1, "differing": 1},
        {"prefix": "w", "tensors": 1, "differing": 1, "max_rel_l2": 1},
    ]
    others = dict.fromkeys(["added", "removed", "reshaped", "cast", "transposed", "equal"], 0)
    assert counted == others | {"changed": 1, "renamed": 1}

    run("ckptfs edit a.pt -- sh -c 'mv params/old params/new; echo 2 > meta/lr'", tmp_path)
    steps = json.loads(run("ckptfs history --json a.pt", tmp_path))
    counts = {"changed": 1, "added": 0, "removed": 0, "renamed": 1}
    summary = "changed meta/lr; renamed params/new"
    assert steps == [
        {
            "step": 1,
            "time": steps[0]["time"],
            "summary": summary,
            **counts,
            "bytes": steps[0]["bytes"],
        }
    ]
    assert re.fullmatch(r"[-\d]{10}T[:\d]{8}Z", steps[0]["time"]) and steps[0]["bytes"] > 0

    named = set(re.findall(r"`(\w+)`", section("commands.md", "JSON"))) - {"ls", "diff", "history"}
    seen = keys_within([listing, changes, program, steps]) | {"prefixes", "prefix", "max_rel_l2"}
    assert named - {"keys", "ops", "unshown", "xattr"} | set(STATS) == seen - {"float32"}


def test_ls_and_diff_keep_their_text_in_a_pipe(tmp_path):
    w = torch.tensor([[3.0, 4]])
    torch.save({"w.10": w, "w.9": w + 1, "big": torch.zeros(2000)}, tmp_path / "a.pt")
    torch.save({"w.10": w * 2, "w.9": w + 1}, tmp_path / "b.pt")
    assert run("ckptfs ls a.pt; ckptfs diff a.pt b.pt", tmp_path, code=1) == (
        "path  dtype    shape   bytes\n"
        "big   float32  [2000]   8000\n"
        "w.10  float32  [1,2]       8\n"
        "w.9   float32  [1,2]       8\n"
        "\n"
        "dtype    tensors  elements  bytes\n"
        "float32        3      2004   8016\n"
        "total          3      2004   8016\n"
        "removed  big   float32 [2000]\n"
        "changed  w.10  float32 [1,2]   2 of 2 differ  abs 4 at [0,1]  rel 0.5 at [0,0]  cosine 1\n"
    )


# These run with a.pt mounted on m. A copy of it is mounted on pending, and has a change that cannot
# be committed.
EXIT_CODES = {
    0: ["--help", "--version", "ls a.pt", "show a.pt tensor", "cat a.pt index.tsv", "extract a.pt out", "check a.pt", "diff a.pt a.pt",
        "convert a.pt out.pt", "graph net", "status m", "commit m", "revert m", "umount m", "-o ro a.pt free",
        "umount --discard pending", "edit a.pt -- sh -c 'yes | head -c 48 > params/tensor'", "history a.pt",
        "ls a.pt@1", "undo a.pt", "redo a.pt", "history --clear a.pt"],
    1: ["diff a.pt net", "check short", "ls short", "short free", "a.pt free", "status pending", "commit pending",
        "umount pending", "restore pending", "convert a.pt short --format torch", "extract a.pt taken", "graph a.pt",
        "-o output=short a.pt free", "undo m", "redo m", "undo pending", "ls a.pt@1", "edit a.pt -- true",
        "edit net -- false"],
    2: ["", "lss a.pt", "ls --nonsense a.pt", "ls", "ls missing", "ls notes", "missing free", "a.pt missing",
        "cat a.pt missing", "diff a.pt short", "diff a.pt missing", "status free", "umount free", "restore m",
        "revert m missing", "convert a.pt out.xyz", "undo missing", "undo -n x m", "history missing", "edit missing"],
}  # fmt: skip


@pytest.mark.parametrize("code", EXIT_CODES)
def test_exit_codes(tmp_path, code):
    run(
        f"""cp {FIXTURES}/torch/lone.pt a.pt; cp a.pt b.pt; cp -r {FIXTURES}/paddle2/net .
        head -c 700 a.pt > short; echo hello > notes; mkdir m pending free taken; touch taken/tensor
        ckptfs a.pt m; ckptfs b.pt pending; truncate -s 1 pending/params/tensor""",
        tmp_path,
    )
    try:
        for arguments in EXIT_CODES[code]:
            run(f"ckptfs {arguments}", tmp_path, code)
    finally:
        for folder in filter(os.path.ismount, tmp_path.iterdir()):
            run(f"ckptfs umount --discard {folder}")
