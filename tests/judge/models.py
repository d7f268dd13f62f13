"""The recipes of docs/models.md, each judged by transformers. They take any GPT-2 of six layers."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import FIXTURES, finish, run, titled_recipes
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

RECIPES = titled_recipes("models.md")
TOKENS = torch.tensor([[3, 1, 4, 1, 5, 9, 2, 6]])


def follow(title, code=0):
    try:
        return run(RECIPES[title], code=code)
    finally:
        if os.path.ismount("mnt"):
            run("ckptfs umount mnt")


def pretrained(folder):
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


def assert_same_model(found, wanted):
    a, b = found.state_dict(), wanted.state_dict()
    assert list(a) == list(b) and all(a[k].dtype == b[k].dtype and a[k].equal(b[k]) for k in a)
    assert found(TOKENS, use_cache=False).logits.equal(wanted(TOKENS, use_cache=False).logits)


def save_training(model, prefix):
    state = {prefix + key: value for key, value in model.state_dict().items()}
    optimizer = {"state": {0: {"exp_avg": torch.ones(2)}}, "param_groups": [{"lr": 0.1}]}
    torch.save({"model": state, "optimizer": optimizer, "epoch": 3}, "train.pt")


def sizes():
    said = follow("See where the bytes go")
    state = load_file("base/model.safetensors")
    layers = [tensor for key, tensor in state.items() if key.startswith("transformer.h.")]
    count, size, unit = re.search(r"^transformer.h +(\d+) +\S+ +(\S+) (.)iB$", said, re.M).groups()
    used, used_unit = re.search(r"^(\S+)([KM])\tmnt/params/transformer/h$", said, re.M).groups()
    total, units = sum(tensor.nbytes for tensor in layers), {"K": 1 << 10, "M": 1 << 20}
    assert int(count) == len(layers) and float(size) * units[unit] == pytest.approx(total, rel=0.05)
    assert float(used) * units[used_unit] == pytest.approx(total, rel=0.1)


def publish():
    model = pretrained("base")
    save_training(model, "module._orig_mod.")
    follow("Publish the weights of a training checkpoint")
    shards = list(Path("out").glob("*.safetensors"))
    assert (len(shards) > 1) == (2 * model.num_parameters() > 10**8)
    assert {t.dtype for shard in shards for t in load_file(shard).values()} == {torch.bfloat16}
    assert_same_model(pretrained("out").bfloat16(), model.bfloat16())


def student(title, result):
    model = pretrained("base")
    state = model.state_dict()
    both = {f"Teacher.{k}": v + 1 for k, v in state.items()}
    torch.save(both | {f"Student.{k}": v for k, v in state.items()}, "distilled.pt")
    follow(title)
    found = torch.load(result)
    assert sorted(found) == sorted(state) and all(found[k].equal(state[k]) for k in state)
    assert found["lm_head.weight"].data_ptr() == found["transformer.wte.weight"].data_ptr()
    assert Path(result).stat().st_size < 1.2 * 4 * model.num_parameters()


def layers(title, kept):
    model = pretrained("base")
    follow(title)
    model.transformer.h = torch.nn.ModuleList(model.transformer.h[n] for n in kept)
    assert_same_model(pretrained("out"), model)
    assert len(pretrained("base").transformer.h) == 6


def tuning():
    model, moved = pretrained("base"), {}
    torch.manual_seed(0)
    for i, (key, tensor) in enumerate(list(model.transformer.h.named_parameters())[4 * 12 :]):
        old = tensor.detach().double()
        tensor.data += torch.randn_like(tensor) * (i + 1) / 1000
        moved[f"transformer.h.{key}"] = float((old - tensor.double()).norm() / old.norm())
    save_training(model, "module.")
    said = follow("Find what fine-tuning moved most, and what it left alone", code=1)
    top = re.findall(r"^changed +(\S+) -> model/module\.\1 .* rel_l2 (\S+)$", said, re.M)
    assert [key for key, _ in top] == sorted(moved, key=moved.get, reverse=True)[:10]
    assert all(float(figure) == pytest.approx(moved[key], rel=1e-4) for key, figure in top)
    differing = dict(re.findall(r"^model/module\.transformer\.h\.(\d) +\d+ +(\d+)", said, re.M))
    assert differing == {"0": "0", "1": "0", "2": "0", "3": "0", "4": "12", "5": "12"}
    assert "lm_head" not in said


def rows():
    wanted = load_file("base/model.safetensors")["transformer.wte.weight"][100:104].numpy()
    said = follow("Look at some rows")
    assert said.endswith(f"\n\n{wanted}\n") and f"\nmax={float(wanted.max())}\n" in said


def pictures():
    follow("Look at pictures")
    positions = load_file("base/model.safetensors")["transformer.wpe.weight"].numpy()
    for name, values in ("positions.png", positions), ("first.png", positions[:32]):
        pixels = np.array(Image.open(name).convert("RGB").resize(values.shape[::-1], 0), int)
        assert (np.sign(pixels[..., 0] - pixels[..., 2]) == np.sign(values)).mean() > 0.99


def port():
    run(f"cp {FIXTURES}/paddle3/net.pdparams .")
    follow("Port a Paddle network to torch")
    net = torch.nn.Sequential()
    net.hidden, net.norm = torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3)
    net.relu, net.head = torch.nn.LeakyReLU(0.1), torch.nn.Linear(3, 2)
    net.load_state_dict(torch.load("net.pt"))
    python = Path(sys.executable).parents[2] / "paddle3/bin/python"
    script = "from with_paddle import *; print([X.tolist(), forward(weights()).tolist()])"
    x, y = json.loads(subprocess.check_output([python, "-c", script], cwd=Path(__file__).parent))
    torch.testing.assert_close(net.eval()(torch.tensor(x)), torch.tensor(y))


def trainer():
    model = pretrained("base")
    options = TrainingArguments(".", max_steps=1, save_steps=1, use_cpu=True, report_to=[])
    Trainer(model, options, train_dataset=[{"input_ids": TOKENS[0], "labels": TOKENS[0]}]).train()
    assert {"optimizer.pt", "rng_state.pth", "training_args.bin"} < set(os.listdir("checkpoint-1"))
    said = follow("Use the folder that a Trainer wrote")
    assert said == run("ckptfs ls checkpoint-1/model.safetensors")
    assert "optimizer.pt" not in os.listdir("out")
    assert_same_model(pretrained("out"), model.eval().half())
    done = finish("ckptfs checkpoint-1 mnt; cat mnt/index.tsv; ckptfs umount mnt")
    assert done.stdout.decode() == run("ckptfs cat checkpoint-1/model.safetensors index.tsv")


CHECKS = {
    "sizes": sizes,
    "publish": publish,
    "student in a copy": lambda: student("Keep only the student, in a copy", "student.pt"),
    "student in place": lambda: student("Keep only the student, in place", "distilled.pt"),
    "last layers": lambda: layers("Drop the last four layers", [0, 1]),
    "middle layer": lambda: layers(
        "Drop a middle layer, and number the rest anew", [0, 1, 3, 4, 5]
    ),
    "tuning": tuning,
    "rows": rows,
    "pictures": pictures,
    "port": port,
    "trainer": trainer,
}


def check_recipe(name, base):
    """Follows one recipe on the model at `base`, in the working folder, which must be empty."""
    os.symlink(base, "base")
    os.mkdir("mnt")
    assert len(CHECKS) == len(RECIPES)
    CHECKS[name]()
