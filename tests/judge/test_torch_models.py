"""Hugging Face folders, with a tiny GPT-2. test_slow.py has the same recipes on a published one."""

import json
import os

import pytest
import torch
from conftest import run, said
from models import CHECKS, assert_same_model, check_recipe, pretrained
from safetensors.torch import load_file
from transformers import GPT2Config, GPT2LMHeadModel


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    torch.manual_seed(1)
    model = GPT2LMHeadModel(
        GPT2Config(vocab_size=128, n_positions=64, n_embd=64, n_layer=6, n_head=2)
    )
    for tensor in model.parameters():
        tensor.data += torch.randn_like(tensor) / 50
    model.save_pretrained(folder)
    (folder / "tokenizer.json").write_text("{}")
    return folder


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", CHECKS)
def test_recipe(base, name):
    check_recipe(name, base)


@pytest.mark.parametrize("form", ["safetensors", "torch"])
def test_shards_load_and_replace_all_earlier_weights(base, form):
    run(f"ckptfs convert --format {form} --shard-size 200kB {base} out")
    index = json.loads(run("cat out/*.index.json"))
    files = set(index["weight_map"].values())
    load = load_file if form == "safetensors" else torch.load
    sizes = [sum(t.nbytes for t in load(f"out/{file}").values()) for file in files]
    assert (
        len(files) > 5 and max(sizes) <= 200_000 and sum(sizes) == index["metadata"]["total_size"]
    )
    assert_same_model(pretrained("out"), pretrained(base))

    assert "--force" in said(f"ckptfs convert --format {form} {base} out/", code=1)
    run(f"ckptfs convert --force --format {form} --dtype half {base} out/")
    assert not files & set(os.listdir("out")) and not run("find out -name '*.index.json'")
    assert_same_model(pretrained("out"), pretrained(base).half())
    run("ckptfs undo out")
    assert set(run("cd out; ls *model*").split()) == files | {
        run("cd out; ls *.index.json").strip()
    }
    run(f"ckptfs diff {base} out")


@pytest.mark.parametrize("tied", [True, False])
def test_a_head_is_left_out_only_if_the_config_ties_it(base, tied):
    model = pretrained(base)
    os.mkdir("in")
    model.config.tie_word_embeddings = tied
    model.config.save_pretrained("in")
    torch.save(model.state_dict(), "in/pytorch_model.bin")
    run("ckptfs convert in out/")
    assert ("lm_head.weight" in load_file("out/model.safetensors")) != tied
    assert_same_model(pretrained("out"), model)


def test_output_from_the_hubs_cache_is_a_folder_that_loads(base):
    run(f"""mkdir -p models--a--b/blobs models--a--b/snapshots/0; cd models--a--b/snapshots/0
        for f in {base}/*; do
            sum=$(sha256sum < $f | cut -c -64); cp $f ../../blobs/$sum; ln -s ../../blobs/$sum ${{f##*/}}
        done""")
    run(
        "ckptfs edit -o output=new/ models--a--b/snapshots/0 -- sh -c 'head -c 256 /dev/zero > params/transformer.ln_f.bias'"
    )
    model = pretrained(base)
    assert_same_model(pretrained("models--a--b/snapshots/0"), model)
    model.transformer.ln_f.bias.data.zero_()
    assert_same_model(pretrained("new"), model)
    assert sorted(os.listdir("new")) == sorted(os.listdir(base)) and not run("find new -type l")


def test_shards_beside_a_file_bring_no_companions(base):
    run(f"echo mine > config.json; ckptfs convert --force --shard-size 1MB {base} w.safetensors")
    assert run("cat config.json") == "mine\n" and len(os.listdir()) == 4


def test_weights_that_others_would_hide_are_refused(base):
    run(f"cp -r {base} a; ckptfs convert --shard-size 1MB {base} shards/")
    assert "remove it first" in said(f"ckptfs convert --force --format torch {base} a/", code=1)
    assert "remove it first" in said("ckptfs edit -o output=a/ shards -- true", code=1)
    run(f"diff -r {base} a")


def test_a_config_that_does_not_say_ties_by_the_kind_of_model(base):
    os.mkdir("in")
    torch.save(pretrained(base).state_dict(), "in/pytorch_model.bin")
    for kind in "gpt2", "llama":
        run(f"""echo '{{"model_type": "{kind}"}}' > in/config.json; ckptfs convert in {kind}/""")
        assert ("lm_head.weight" in load_file(f"{kind}/model.safetensors")) == (kind == "llama")


def test_what_output_leaves_out_is_named(base):
    run(f"cp -r {base} in; mkdir in/2_Dense; cp in/model.safetensors in/2_Dense")
    assert "2_Dense" in said("ckptfs edit -o output=new/ in -- true")
