"""check and diff agree with the libraries on what is healthy, and on what is the same."""

import json
import struct

import pytest
import safetensors
import torch
from conftest import run, said
from safetensors.torch import load_file, save_file

ENTRY = '"dtype":"U8","shape":[2],"data_offsets":[0,2]'


@pytest.mark.parametrize(
    "header",
    [
        '{"a":{%s}}',
        ' {"a" : {%s}}\n\t  ',
        '{"\\u0061\\ud83d\\ude00":{%s,"extra":1.5e3}}',
        '{"__metadata__":null,"a":{%s}}',
        '{"a":{%s},}',
        '{"a":{%s,"extra":[1,]}}',
        '{"a":{%s}/* note */}',
        "{'a':{%s}}",
        '{"a":{%s,"extra":NaN}}',
        '{"a":{%s,"extra":01}}',
        '{"a":{%s,"extra":True}}',
        '{"a\tb":{%s}}',
        '{"a\\ud83d":{%s}}',
        '{"a":{%s}}\0\0',
        '{"a":{%s,"dtype":"U8"}}',
        '{"a":{"dtype":"U8","shape":[0],"data_offsets":[2,2]},"b":{%s},"b":{"dtype":"U8","shape":[0],"data_offsets":[2,2]}}',
        '{"__metadata__":{"n":1},"a":{%s}}',
    ],
)
def test_check_passes_the_headers_that_safetensors_loads(tmp_path, header):
    text = (header % ENTRY).encode()
    (tmp_path / "a.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + b"xy")
    try:
        code = 1 - len(load_file(tmp_path / "a.safetensors"))
    except safetensors.SafetensorError:
        code = 1
    run("ckptfs check a.safetensors", tmp_path, code)


def test_bytes_after_the_last_tensor_can_be_mended(tmp_path):
    save_file({"a": torch.ones(2)}, tmp_path / "a.safetensors")
    run("head -c 64 /dev/zero >> a.safetensors", tmp_path)
    run("ckptfs check a.safetensors", tmp_path, 1)
    mending = said("ckptfs convert a.safetensors b.safetensors", tmp_path, 1).split("'")[-2]
    run(f"{mending} a.safetensors", tmp_path)
    assert load_file(tmp_path / "a.safetensors")["a"].tolist() == [1, 1]


def test_an_infinite_score_is_healthy_and_an_infinite_weight_is_not(tmp_path):
    infinite = torch.tensor(float("inf"))
    for code, scale in enumerate([torch.tensor(1.0), infinite.clone()]):
        weights = {"w": torch.ones(3), "scale": scale}
        torch.save({"state_dict": weights, "callbacks": {"kth_value": infinite}}, tmp_path / "a")
        run("ckptfs check a", tmp_path, code)


def test_diff_sees_the_type_of_a_key(tmp_path):
    for name, key in ("int.pt", 0), ("str.pt", "0"):
        torch.save({"state": {key: torch.ones(2)}}, tmp_path / name)
    assert "state/0" in run("ckptfs diff int.pt str.pt", tmp_path, 1)


def test_diff_pairs_by_a_prefix_though_a_tied_head_is_left_out(tmp_path):
    body = {f"transformer.h.{n}.weight": torch.randn(2) for n in range(3)}
    save_file(body, tmp_path / "a.safetensors")
    changed = {f"module.{key}": value + 1 for key, value in body.items()}
    changed["module.lm_head.weight"] = changed["module.transformer.h.0.weight"]
    torch.save(changed, tmp_path / "b.pt")
    lines = run("ckptfs diff a.safetensors b.pt", tmp_path, 1).splitlines()
    assert [line.split()[:4] for line in lines[1:]] == [
        ["changed", key, "->", f"module.{key}"] for key in body
    ]
    assert lines[0].split()[:2] == ["added", "module.lm_head.weight"]


def test_masks_and_observers_may_be_infinite(tmp_path):
    net = torch.nn.ModuleDict({"activation_post_process": torch.ao.quantization.MinMaxObserver()})
    net.register_buffer("attn_mask", torch.nn.Transformer.generate_square_subsequent_mask(3))
    torch.save({"state_dict": net.state_dict()}, tmp_path / "a.pt")
    assert said("ckptfs check a.pt", tmp_path).count("no fault") == 3


def test_diff_sees_another_scale_of_the_same_integers(tmp_path):
    for name, scale in ("a.pt", 0.5), ("b.pt", 0.25):
        integers = torch.tensor([1, 2], dtype=torch.int8)
        torch.save(
            {"w": torch._make_per_tensor_quantized_tensor(integers, scale, 0)}, tmp_path / name
        )
    assert "user.scale 0.5 -> 0.25" in run("ckptfs diff a.pt b.pt", tmp_path, 1)
    assert json.loads(run("ckptfs diff --json a.pt b.pt", tmp_path, 1))["tensors"][0]["xattr"]
