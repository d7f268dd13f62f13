"""Published models, DeepSpeed, and a file past 4 GiB. Needs the Hugging Face Hub and 10 GiB of disk."""

import json
import sys
from pathlib import Path

import pytest
import torch
from conftest import ROOT, Mount, replay, run
from huggingface_hub import save_torch_state_dict, snapshot_download
from models import CHECKS, check_recipe
from safetensors.torch import load_file
from test_torch_spread import check_zero
from with_torch import layout_of, raw


def snapshot(repository):
    return Path(snapshot_download(repository, allow_patterns=["*.safetensors", "config.json"]))


def assert_mount_holds(m, state):
    assert m.index() == {k: layout_of(v) for k, v in state.items()}
    for key, tensor in state.items():
        assert m.read(key) == raw(tensor), key


@pytest.mark.parametrize("repository", ["openai-community/gpt2", "timm/resnet18.a1_in1k"])
def test_published_model_matches_and_the_cache_is_untouched(tmp_path, repository):
    folder = snapshot(repository)
    listing = f"find {folder.parent.parent} -printf '%p %s %C@\\n'"
    before, state = run(listing), load_file(folder / "model.safetensors")
    m = Mount(folder, tmp_path / "mnt", "")
    try:
        assert_mount_holds(m, state)
        m.sh("rm params/* 2> /dev/null", code=1)
        m.umount()
        m.mount(f"output={tmp_path}/edited.safetensors")
        key = min(state)
        state[key] = state[key] + 1
        m.write(key, raw(state[key]))
    finally:
        m.umount()
    edited = load_file(tmp_path / "edited.safetensors")
    assert edited.keys() == state.keys() and all(edited[k].equal(state[k]) for k in state)
    assert run(listing) == before


def test_published_model_in_bfloat16_shards(mount, tmp_path):
    state = load_file(snapshot("openai-community/gpt2") / "model.safetensors")
    state = {key: tensor.bfloat16() for key, tensor in state.items()}
    (tmp_path / "shards").mkdir()
    save_torch_state_dict(state, tmp_path / "shards", max_shard_size="100MB")
    index = json.loads((tmp_path / "shards/model.safetensors.index.json").read_text())
    assert len(set(index["weight_map"].values())) > 1
    assert_mount_holds(mount(tmp_path / "shards"), state)


@pytest.mark.parametrize("name", CHECKS)
def test_recipe_on_a_published_model(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    check_recipe(name, snapshot("distilbert/distilgpt2"))


def test_the_tutorial(tmp_path):
    # A mirror of the hub may send no ETag, and ckptfs then says so.
    replay(
        ROOT / "docs/tutorial.md",
        tmp_path,
        ("ckptfs diff", "head -c 100"),
        ignored="gives no ETag",
    )
    original, small = (
        load_file(tmp_path / "original.safetensors"),
        torch.load(tmp_path / "small.pt"),
    )
    assert set(small) == {key for key in original if not key.startswith("pooler.")}
    assert all(tensor.equal(original[key].to(tensor.dtype)) for key, tensor in small.items())


@pytest.mark.parametrize("options", ["", "atomic"])
def test_a_file_past_4_gib_is_edited_in_place_or_rewritten(tmp_path, options):
    path, mark = tmp_path / "big.pt", 1 << 32
    big = torch.zeros(mark + 4096, dtype=torch.uint8)
    big[mark + 8] = 7
    torch.save({"big": big, "after": torch.arange(4.0)}, path)
    del big
    inode = path.stat().st_ino
    m = Mount(path, tmp_path / "mnt", options)
    try:
        assert m.sh(f"od -An -tu1 -j {mark + 8} -N 1 params/big").strip() == "7"
        assert m.read("after") == raw(torch.arange(4.0))
        m.sh(f"printf ab | dd of=params/big bs=1 seek={mark + 9} conv=notrunc")
        m.write("after", raw(torch.ones(4)))
        m.sh("mv params/after params/renamed && cp .npy/renamed.npy .npy/added.npy")
    finally:
        m.umount()
    assert options or path.stat().st_ino == inode
    run(f"unzip -tq {path}")
    with torch.utils.serialization.config.patch("load.calculate_storage_offsets", True):
        found = torch.load(path, mmap=True)
    assert (found["big"][mark + 8 : mark + 11].tolist(), found["renamed"].tolist()) == (
        [7, 97, 98],
        [1] * 4,
    )
    assert found["added"].tolist() == [1] * 4
    path.unlink()


@pytest.mark.parametrize("stage", [1, 2, 3])
def test_zero_as_deepspeed_writes_it_today(written_by_deepspeed, stage):
    check_zero(written_by_deepspeed, stage)


@pytest.fixture(scope="module")
def written_by_deepspeed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zero") / "made"
    run(
        f"PYTHONPATH=$CACHE/deepspeed {sys.executable} {ROOT}/scripts/fixtures/make_zero.py {folder}"
    )
    return folder
