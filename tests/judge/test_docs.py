"""Every command of the README and the recipes runs as it is written, and does what is said."""

import os
import re
import shutil

import numpy as np
import pytest
import torch
from conftest import FIXTURES, ROOT, replay, run, titled_recipes
from PIL import Image
from safetensors.torch import save_file

RECIPES = titled_recipes("recipes.md")
GIT = RECIPES.pop("Compare checkpoints in git")
FINDINGS = ["Find the layer with a NaN", "See what fine-tuning changed"]
HEAD = torch.tensor([[1.0, 2], [3, 4]])


def head(found):
    return found["model"]["module.head"]


CHECKS = {
    "Find the layer with a NaN": lambda found, said: said == "model/module.body: 1 NaN and 0 Inf\n",
    "List the tensors that have a NaN, edits included": lambda found, said: (
        said == "mnt/.stats/model/module.body\n"
    ),
    'Strip "module." from every key': lambda found, said: (
        list(found["model"]) == ["head", "body", "steps"]
    ),
    "Drop the optimizer": lambda found, said: list(found) == ["model"],
    "Take back the last edit": lambda found, said: (
        found["optimizer"]["param_groups"] == [{"lr": 0.1}]
    ),
    "Make several changes, or none": lambda found, said: list(found) == ["net"],
    "Get one tensor back from before the last step": lambda found, said: (
        list(found) == ["model"] and head(found).equal(HEAD)
    ),
    "Halve to float16": lambda found, said: (
        [str(t.dtype)[6:] for t in found["model"].values()] == ["float16", "float16", "int64"]
    ),
    "Swap a head for one of another shape": lambda found, said: head(found).equal(torch.ones(5, 2)),
    "Change one element, or all of them": lambda found, said: (
        head(found).tolist() == [[0.5, 0.25], [1.5, 2]]
    ),
    "Change a learning rate": lambda found, said: (
        found["optimizer"]["param_groups"] == [{"lr": 1e-5}]
    ),
    "Carry weights to another format": lambda found, said: head(found).equal(HEAD * 2),
    "See what fine-tuning changed": lambda found, said: (
        said.startswith("changed  model/module.head ") and said.count("\n") == 1
    ),
    "Change a threshold in an exported Paddle model": lambda found, said: (
        said == "other/program/blocks/0/ops/0004.leaky_relu/attrs/alpha\n"
        and "alpha=0.3" in run("ckptfs cat export program/listing.txt")
    ),
    "Pin the batch size of a Paddle export": lambda found, said: (
        run("ckptfs cat export program/blocks/0/vars/x/shape") == "2,4\n"
    ),
    "Get training weights back from an inference model": lambda found, said: (
        run(f"ckptfs diff weights.pdparams {FIXTURES}/paddle2/net.pdparams") == ""
    ),
}


@pytest.mark.parametrize("title", RECIPES | CHECKS)
def test_recipe(tmp_path, monkeypatch, title):
    monkeypatch.chdir(tmp_path)
    model = {
        "module.head": HEAD,
        "module.body": torch.tensor([np.nan]),
        "module.steps": torch.tensor(3),
    }
    optimizer = {"state": {0: {"exp_avg": torch.ones(2)}}, "param_groups": [{"lr": 0.1}]}
    tuned = model | {"module.head": HEAD * 2}
    torch.save({"model": model, "optimizer": optimizer}, "a.pt")
    torch.save({"model": tuned, "optimizer": optimizer}, "tuned.pt")
    save_file(tuned, "b.safetensors")
    np.save("head.npy", np.ones((5, 2)))
    shutil.copytree(FIXTURES / "paddle2/net", "export")
    run("mkdir mnt other; ckptfs a.pt mnt")
    try:
        said = run(RECIPES[title], code=int(title in FINDINGS))
        run("ckptfs umount mnt")
    finally:
        for folder in filter(os.path.ismount, ["mnt", "other"]):
            run(f"ckptfs umount --discard {folder}")
    assert CHECKS[title](torch.load("a.pt"), said)
    assert bool(said) == (title in FINDINGS or title.startswith(("List", "Change a threshold")))


def test_git_uses_ckptfs_as_the_recipe_says(tmp_path):
    save_file({"a": HEAD, "b": HEAD + 1}, tmp_path / "m.safetensors")
    run(f"git init -q .; git add .\n{GIT}", tmp_path)
    save_file({"a": HEAD, "b": HEAD + 2}, tmp_path / "m.safetensors")
    assert run("git difftool -y -t ckptfs", tmp_path).startswith(
        "changed  b  float32 [2,2]  4 of 4 differ"
    )
    assert re.findall(r"^([-+]\w) ", run("git diff", tmp_path), re.M) == ["-b", "+b"]


def test_git_shows_only_what_changed_in_a_shard(tmp_path):
    run(f"cp {FIXTURES}/torch/shards/* .; git init -q .; git add .\n{GIT}", tmp_path)
    run("ckptfs edit . -- sh -c 'head -c 8 /dev/zero > params/3.bias'", tmp_path)
    assert run("git difftool -y -t ckptfs 2>&1 | cut -d ' ' -f 1,3", tmp_path) == "changed 3.bias\n"
    changed = re.findall(r"^([-+]\w\S*) ", run("git diff", tmp_path), re.M)
    assert changed == ["-3.bias", "+3.bias"]


def test_the_readmes_transcript(tmp_path):
    run(f"cp {ROOT}/examples/model.* .", tmp_path)
    replay(ROOT / "README.md", tmp_path, failing=("ckptfs diff",))
    run(f"cmp {ROOT}/examples/model.pdiparams model.pdiparams", tmp_path)


def test_the_readmes_picture_is_what_its_script_makes(tmp_path):
    run(f"{ROOT}/scripts/update-picture {tmp_path}/new.png")
    new, kept = Image.open(tmp_path / "new.png"), Image.open(ROOT / "docs/weight.png")
    assert new.size == (600, 100) and new.convert("RGB").tobytes() == kept.convert("RGB").tobytes()


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.is_file(), (page.name, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, (page.name, file, anchor)


@pytest.mark.parametrize("model", ["", FIXTURES / "torch/shards"])
def test_quickstart(model):
    said = run(f"env -u SANITIZED {ROOT}/scripts/quickstart {model}")
    assert len(re.findall("^Files .* differ$", said, re.M)) == 1 and "\nchanged " in said
