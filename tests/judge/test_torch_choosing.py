"""Patterns, orders and totals, and the renamings of `convert`."""

import json
import os
import re

import pytest
import torch
from conftest import run, said
from safetensors.torch import load_file, save_file

NAMES = ["layers.10.w", "layers.1.w", "layers.1.b", "layers.2.w", "head.w"]
STATE = {name: torch.arange(6.0 * (i + 1)).reshape(2, -1) + i for i, name in enumerate(NAMES)}


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save(STATE, "a.pt")
    torch.save(
        {"model": STATE, "optimizer": {"state": {0: {"m": torch.ones(2)}}}, "epoch": 3}, "t.pt"
    )


def listed(arguments):
    return [each["path"] for each in json.loads(run(f"ckptfs ls --json {arguments}"))["tensors"]]


def assert_holds(path, wanted):
    found = load_file(path) if path.endswith("safetensors") else torch.load(path)
    assert sorted(found) == sorted(wanted) and all(found[k].equal(wanted[k]) for k in found)


CHOICES = {
    "--only layers.1": ["layers.1.b", "layers.1.w"],
    "--only 'layers.1*' --drop '*.b'": ["layers.1.w", "layers.10.w"],
    "--only head --only 'layers.[2-9]'": ["head.w", "layers.2.w"],
    "--drop layers.": ["head.w"],
}


@pytest.mark.parametrize("choice", CHOICES)
def test_every_command_chooses_alike(choice):
    names = CHOICES[choice]
    torch.save({name: tensor * torch.nan for name, tensor in STATE.items()}, "nan.pt")
    assert listed(f"{choice} a.pt") == names
    run(f"ckptfs extract {choice} a.pt out")
    assert sorted(os.listdir("out")) == names
    assert (
        sorted(re.findall(r"^(\S+):", run(f"ckptfs check {choice} nan.pt", code=1), re.M)) == names
    )
    assert (
        re.findall(r"^changed +(\S+)", run(f"ckptfs diff {choice} a.pt nan.pt", code=1), re.M)
        == names
    )
    for out in "b.pt", "b.safetensors":
        run(f"ckptfs convert {choice} a.pt {out}")
        assert_holds(out, {name: STATE[name] for name in names})


MISTAKES = {
    "ls a.pt layres.1": "'layers.1'",
    "extract --only haed a.pt out": "'head'",
    "check --drop head.x a.pt": "'head.w'",
    "diff --only heda a.pt a.pt": "'head'",
    "convert --drop modle t.pt out.pt": "'model'",
    "convert --transpose haed a.pt out.pt": "'head'",
    "show a.pt head.W": "'head.w'",
    "cat a.pt params/head.W": "head.w'",
    "ls a.tp": "'a.pt'",
    "ls --humna a.pt": "'--human'",
    "shwo a.pt head.w": "'show'",
    "-o nets a.pt .": "'nest'",
    "ls --sort bytes a.pt": "name, size, order",
    "convert --rename 's/(a)/$1/' a.pt out.pt": "\\1",
    "convert --rename 's/a/b' a.pt out.pt": "s/old/new/",
    "convert --rename 's/w/\\U&/' a.pt out.pt": "\\U",
    "convert --drop '*' a.pt out.pt": "no tensor",
    "convert --shard-size big a.pt out": "'big'",
}


@pytest.mark.parametrize("arguments", MISTAKES)
def test_a_mistake_is_trouble_and_gets_a_hint(arguments):
    assert MISTAKES[arguments] in said(f"ckptfs {arguments}", code=2)
    assert sorted(os.listdir()) == ["a.pt", "t.pt"]


def test_orders_and_totals():
    assert listed("--sort order a.pt") == NAMES and listed("--sort size a.pt") == NAMES[::-1]
    assert listed("--sort name a.pt layers") == [
        "layers.1.b",
        "layers.1.w",
        "layers.2.w",
        "layers.10.w",
    ]
    torch.save({"m": STATE | {"tied.w": STATE["head.w"]}}, "tied.pt")
    assert json.loads(run("ckptfs ls --json --depth 2 tied.pt"))["prefixes"] == [
        {"prefix": "m/head", "tensors": 1, "elements": 30, "bytes": 120},
        {"prefix": "m/layers", "tensors": 4, "elements": 60, "bytes": 240},
        {"prefix": "m/tied", "tensors": 0, "elements": 0, "bytes": 0},
    ]


def test_diff_pairs_by_a_prefix_and_can_ignore_it():
    assert "'*' -> 'model/*'" in said("ckptfs diff a.pt t.pt", code=1)
    run("ckptfs diff --ignore-names --drop optimizer --drop epoch a.pt t.pt")
    run("ckptfs diff --ignore-names a.pt t.pt", code=1)
    torch.save(
        {f"{part}.{k}": v for part in "ST" for k, v in STATE.items()} | {"x": torch.ones(1)},
        "two.pt",
    )
    assert "not paired" in said("ckptfs diff --summary a.pt two.pt", code=1)
    run("ckptfs diff --ignore-names --drop T --drop x a.pt two.pt")


RENAMINGS = {
    "--strip layers": lambda name: name.removeprefix("layers."),
    "--prefix net. --strip net.layers.": lambda name: re.sub(r"^net\.layers\.", "", f"net.{name}"),
    r"--rename 's/layers\.(\d+)/h\1/' --rename 's/\./_/g'": lambda name: name.replace(
        "layers.", "h"
    ).replace(".", "_"),
    "--rename 's|W$|&eight|i'": lambda name: re.sub("w$", "weight", name),
    r"--rename 's/\.1\./.X./' --rename 's/\.2\./.1./' --rename s/X/2/": lambda name: re.sub(
        r"\.([12])\.", lambda found: f".{3 - int(found[1])}.", name
    ),
}


@pytest.mark.parametrize("out", ["b.pt", "b.safetensors"])
@pytest.mark.parametrize("options", RENAMINGS)
def test_renamings_apply_in_their_order(options, out):
    new = RENAMINGS[options]
    plan = run(f"ckptfs convert --dry-run {options} a.pt {out}").splitlines()[1:]
    assert {tuple(line.split()[:2]) for line in plan} == {(name, new(name)) for name in NAMES}
    assert not os.path.exists(out)
    run(f"ckptfs convert {options} a.pt {out}")
    assert_holds(out, {new(name): tensor for name, tensor in STATE.items()})


@pytest.mark.parametrize("out", ["b.pt", "b.safetensors", "b/"])
@pytest.mark.parametrize(
    "options", ["--rename 's/[0-9]+/N/'", "--rename s/head.w/layers.1.w/", "--rename 's/.*//'"]
)
def test_two_tensors_never_get_one_name(options, out):
    run(f"ckptfs convert {options} a.pt {out}", code=1)
    assert not os.path.exists(out)


def test_a_renaming_within_a_format_keeps_the_rest():
    run("ckptfs convert --strip layers --rename 's|^model/|net/|' t.pt b.pt")
    found = torch.load("b.pt")
    assert list(found["net"]) == [name.removeprefix("layers.") for name in NAMES]
    assert found["epoch"] == 3 and list(found["optimizer"]["state"]) == [0] and "model" not in found


@pytest.mark.parametrize("out", ["b.pt", "b.safetensors"])
def test_transposing_views_ties_and_large_tensors(out):
    large = torch.arange(1500.0 * 900).reshape(1500, 900)
    state = {
        "a": large,
        "b": large.T,
        "c": large[3:90:2, 5:].reshape(4, 11, -1),
        "d": large[0],
        "tie": large,
    }
    torch.save(state, "views.pt")
    run(f"timeout 120 ckptfs convert --transpose '[a-d]' views.pt {out}")
    assert_holds(out, state | {key: state[key].mT for key in "abc"})


def test_names_come_from_equal_bytes_alone():
    twins = {"p": torch.ones(2), "q": torch.ones(2)}
    save_file(
        {f"{i}": tensor for i, tensor in enumerate(STATE.values())} | {"x": torch.ones(2)},
        "bare.safetensors",
    )
    torch.save(STATE | twins, "named.pt")
    assert "'x' keeps its name" in said(
        "ckptfs convert --names-from named.pt bare.safetensors b.pt"
    )
    assert_holds("b.pt", STATE | {"x": torch.ones(2)})


def test_a_prefix_is_whole_words_and_goes_on_values_too():
    torch.save(
        {"model": {"w": torch.ones(1)}, "model_ema": {"w": torch.ones(1)}, "a.b": 1, "": 2}, "c.pt"
    )
    run("ckptfs convert --strip model --prefix m. c.pt d.pt")
    assert set(torch.load("d.pt")) == {"m.w", "m.model_ema", "m.a.b", "m."}
    torch.save({"x" * 300: torch.ones(1)}, "long.pt")
    assert "too long" in said("ckptfs convert --prefix m. long.pt e.pt", code=1)


@pytest.mark.parametrize(
    "command",
    [
        "convert --force --only Student --strip Student q.pt q.pt",
        "edit -o nest q.pt -- sh -ec 'cd params; rm -r Teacher; mv Student/* .'",
    ],
)
def test_a_quantized_layer_keeps_its_version_under_a_new_name(command):
    def network():
        return torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(4, 2)))

    both, alone, x = (
        torch.nn.ModuleDict({"Teacher": network(), "Student": network()}),
        network(),
        torch.ones(1, 4),
    )
    torch.save(both.state_dict(), "q.pt")
    run(f"ckptfs {command}")
    alone.load_state_dict(torch.load("q.pt"))
    assert alone(x).equal(both["Student"](x))
