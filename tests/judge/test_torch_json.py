"""JSON as Python writes it keeps its meaning, or the edit is refused."""

import json
import shutil

import torch
from conftest import FIXTURES, run, said

ODD = {
    "text": "\ud800x",
    chr(0xD800): 1,
    chr(0xDC01): 2,
    "pair": "\U0001f600",
    "big": 2**70,
    "tab": "\t",
}


def test_an_index_keeps_what_python_has_written(tmp_path):
    shutil.copytree(FIXTURES / "torch/shards", tmp_path / "model")
    (path,) = (tmp_path / "model").glob("*.index.json")
    index = json.loads(path.read_text())
    key, shard = next(iter(index["weight_map"].items()))
    (tmp_path / "model" / shard).rename(tmp_path / "model/é.safetensors")
    index["weight_map"] = {
        name: "é.safetensors" if file == shard else file
        for name, file in index["weight_map"].items()
    }
    index["metadata"] |= ODD | {"loss": float("inf")}
    path.write_text(json.dumps(index))
    run(f"ckptfs edit model/é.safetensors -- mv params/{key} params/new", tmp_path)
    index["weight_map"]["new"] = index["weight_map"].pop(key)
    assert json.loads(path.read_text()) == index


def test_a_cast_changes_only_the_float_dtypes_of_a_config(tmp_path):
    shutil.copytree(FIXTURES / "torch/shards", tmp_path / "model")
    config = ODD | {"dtype": "float32", "ids": {"dtype": "int64"}}
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    run("ckptfs convert --dtype float16 model out/", tmp_path)
    assert json.loads((tmp_path / "out/config.json").read_text()) == config | {"dtype": "float16"}


def test_half_a_surrogate_pair_is_never_changed_into_other_text(tmp_path):
    state = {"w": torch.zeros(1), "odd": [["caf\udce9"], ["b"]], "plain": ["a"]}
    torch.save(state, tmp_path / "a.pt")
    before = (tmp_path / "a.pt").read_bytes()
    for text, name, cause in (
        ('[["x"], ["c"]]', "odd", "not UTF-8"),
        ('["\\udc80"]', "plain", "surrogate"),
    ):
        (tmp_path / "text").write_text(text + "\n")
        assert cause in said(f"! ckptfs edit a.pt -- cp $PWD/text meta/{name}", tmp_path)
    assert (tmp_path / "a.pt").read_bytes() == before
