"""torch and safetensors load what convert makes."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import FIXTURES, SOURCES, run, said
from objects import describe
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from with_torch import layout_of, load, raw


@pytest.mark.parametrize("source", [*SOURCES, "torch/dtypes.safetensors"])
def test_every_format_converts_to_torchs(mount, tmp_path, source):
    m = mount(source, "ro")
    wanted = {path.replace("/", "."): (*layout, m.read(path)) for path, layout in m.index().items()}
    for name, option in ("a.pt", ""), ("a.safetensors", ""), ("parameters.bin", "--format mobile"):
        run(f"ckptfs convert {option} {m.path} {tmp_path}/{name}")
        if name == "parameters.bin" and "dtypes" in source:
            run(f"{Path(sys.executable).parent.parent}/load_parameters {name} b.bin", tmp_path)
            run(f"ckptfs diff {m.path} b.bin", tmp_path)
            continue
        tensors = {
            k.replace("/", "."): v for k, v in load(tmp_path / name).items() if torch.is_tensor(v)
        }
        assert {k: (*layout_of(v), raw(v)) for k, v in tensors.items()} == wanted


def test_convert_keeps_values_and_ties(tmp_path):
    for name in "training.pt", "views.pt":
        run(f"ckptfs convert {FIXTURES}/torch/{name} {tmp_path}/{name}")
    found, wanted = (
        torch.load(folder / "training.pt") for folder in (tmp_path, FIXTURES / "torch")
    )
    assert list(found["optimizer"]["state"]) == list(wanted["optimizer"]["state"])
    assert (found["epoch"], found["optimizer"]["param_groups"][0]["lr"]) == (3, 0.001)
    views = torch.load(tmp_path / "views.pt")
    assert views["base"].data_ptr() == views["tied"].data_ptr()


def converted(tmp_path, value, options=""):
    torch.save(value, tmp_path / "in.pt")
    run(f"ckptfs convert --force {options} in.pt out.pt", tmp_path)
    return torch.load(tmp_path / "out.pt", weights_only=False)


def trained():
    net = torch.nn.Linear(2, 2)
    optimizer = torch.optim.Adam(net.parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 5])
    net(torch.ones(2)).sum().backward()
    optimizer.step()
    optimizer.state[net.weight]["step"] += 300
    parts = {"model": net, "optimizer": optimizer, "scheduler": scheduler}
    return {key: part.state_dict() for key, part in parts.items()}


def test_within_one_format_types_classes_and_keys_survive(tmp_path):
    keys = {key: torch.randn(1) for key in (0.5, (32, 32), None, True, 7)}
    state = {**trained(), "mean": np.ones(2), "keys": keys, "size": (3, 4)}
    assert describe(converted(tmp_path, state), {}) == describe(state, {})


def test_a_lone_slice_stays_a_tensor_and_loses_the_rest_of_its_storage(tmp_path):
    found = converted(tmp_path, torch.arange(1000.0)[5:15])
    assert (found.tolist(), found.untyped_storage().size()) == (list(range(5, 15)), 40)


def test_quantized_and_sparse_tensors_are_copied(tmp_path):
    wanted = torch.load(FIXTURES / "torch/special.pt")
    for key, found in converted(tmp_path, wanted, "--dtype float16").items():
        assert repr(found) == repr(wanted[key])


def test_a_cast_leaves_out_step_counters(tmp_path):
    state = trained()
    found = converted(tmp_path, {**state, "run": [{"inner": state["optimizer"]}]}, "--dtype bf16")
    assert found["model"]["weight"].dtype == torch.bfloat16
    for optimizer in found["optimizer"], found["run"][0]["inner"]:
        step = optimizer["state"][0]["step"]
        assert (step.dtype, step.item()) == (torch.float32, 301)


def test_a_cast_leaves_out_quantization_scales(tmp_path):
    scales = {"a.weight_scale": torch.rand(()), "b.weight_scale_inv": torch.rand(2, 2)}
    weights = {f"{layer}.weight": torch.randn(4).to(torch.float8_e4m3fn) for layer in "ab"}
    save_file({**scales, **weights, "norm.scale": torch.rand(4)}, tmp_path / "a.safetensors")
    assert "scale" in said("ckptfs convert --dtype bf16 a.safetensors b.safetensors", tmp_path)
    found = load_file(tmp_path / "b.safetensors")
    assert found["norm.scale"].dtype == torch.bfloat16
    assert all(raw(found[key]) == raw(value) for key, value in scales.items())
    assert all(found[key].float().equal(value.float()) for key, value in weights.items())


def test_safetensors_from_torch_says_so_and_still_equals_its_source(tmp_path):
    run(f"ckptfs convert {FIXTURES}/torch/state.pt a.safetensors", tmp_path)
    assert safe_open(tmp_path / "a.safetensors", "pt").metadata() == {"format": "pt"}
    assert run(f"ckptfs diff {FIXTURES}/torch/state.pt a.safetensors", tmp_path) == ""


def test_float4_keeps_its_bytes_both_ways(tmp_path):
    pairs = torch.arange(12, dtype=torch.uint8).reshape(3, 4).view(torch.float4_e2m1fn_x2)
    torch.save({"w": pairs}, tmp_path / "a.pt")
    run("ckptfs convert a.pt b.safetensors; ckptfs convert b.safetensors c.pt", tmp_path)
    for found in load_file(tmp_path / "b.safetensors"), torch.load(tmp_path / "c.pt"):
        assert (found["w"].dtype, found["w"].shape) == (pairs.dtype, pairs.shape)
        assert found["w"].view(torch.uint8).equal(pairs.view(torch.uint8))


def test_a_cast_keeps_counts_and_settings_whatever_their_names(tmp_path):
    kept = {"globalStep": torch.tensor(1001.0), "ema.decay": torch.tensor(0.9999)}
    kept["linear_0.w_0_beta2_pow_0"] = torch.full((2, 2), 0.999)
    found = converted(tmp_path, {**kept, "gain": torch.tensor(1.001)}, "--dtype bf16")
    assert found.pop("gain").dtype == torch.bfloat16 and repr(found) == repr(kept)


@pytest.mark.parametrize("scheme", ["default_dynamic_qconfig", "per_channel_dynamic_qconfig"])
def test_a_quantized_layer_still_runs_after_a_cast(tmp_path, scheme):
    quantization = torch.ao.quantization
    layers = {torch.nn.Linear: getattr(quantization, scheme)}
    net = quantization.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(2, 2)), layers)
    before = net(torch.ones(1, 2))
    net.load_state_dict(converted(tmp_path, net.state_dict(), "--dtype float16"))
    assert net(torch.ones(1, 2)).equal(before)


def test_an_object_that_cannot_be_carried_is_left_out_whole(tmp_path):
    torch.save(trained(), tmp_path / "a.pt")
    assert "scheduler/milestones" in said("ckptfs convert a.pt a.pdparams", tmp_path)
    lines = run("ckptfs diff a.pt a.pdparams", tmp_path, 1).splitlines()
    assert all(line.startswith("removed") for line in lines if "milestones" in line)


def test_a_shard_is_replaced_only_by_what_goes_with_its_set(tmp_path):
    run(f"cp -r {FIXTURES}/torch/shards .", tmp_path)
    shard = min((tmp_path / "shards").glob("*.safetensors"))
    for source in shard, FIXTURES / "torch/long.safetensors":
        assert "would break" in said(f"ckptfs convert --force {source} {shard}", code=1)
    run(f"diff -r shards {FIXTURES}/torch/shards", tmp_path)
    run(f"ckptfs convert --force --alone --dtype float16 {shard} {shard}")
    assert {k: v.dtype for k, v in load_file(shard).items()} == dict.fromkeys(
        ["0.bias", "0.weight"], torch.float16
    )
