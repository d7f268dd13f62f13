"""An address gives what the same files give on a disk."""

import os
import shutil
import subprocess

import huggingface_hub
import pytest
import torch
from conftest import FIXTURES, Mount, run, said
from safetensors.torch import load_file, save_file

pytest_plugins = ["with_servers"]

# A plain web server can serve the checkpoints in NAMED. Those in LISTED need a folder's listing.
NAMED = [
    "torch/state.safetensors",
    "torch/training.pt",
    "torch/views.pt",
    "torch/deflated.pt",
    "torch/legacy.pt",
    "torch/script.ptl",
    "torch/frozen.flat.ptl",
    "torch/shards/model.safetensors.index.json",
    "torch/shards/model-00002-of-00003.safetensors",
    "torch/shards-torch/pytorch_model.bin.index.json",
    "forms/packed.npz",
    "forms/early.pth",
    "forms/tensors5.pkl",
    "exported/net.pt2",
    "gguf/llama-q4.gguf",
    "gguf/pieces/small-00002-of-00002.gguf",
    "onnx/external/net.onnx",
    "paddle2/protocol2.pdparams",
    "paddle2/net/model.pdiparams",
    "paddle2/separate/linear_0.w_0",
    "paddle3/net/model.json",
    "spread-torch/dcp/",
    "spread-torch/dcp-zstd/.metadata",
]
LISTED = [
    "torch/shards",
    "forms/numbered/",
    "paddle2/net/model",
    "paddle2/separate-bare",
    "paddle3/functions/model.json",
    "spread-torch/dcp-apart/__0.metadata",
    "spread-torch/hub",
    "spread-torch/ranks",
    "spread-paddle3/mesh/0.metadata",
    "zero/stage3",
]

COMMANDS = """
ckptfs ls --stats --json $0; ckptfs check $0 || echo $?; ckptfs diff $0 $1 || echo $?
name=$(ckptfs cat $1 index.tsv | sed -n 2p | cut -f 1); ckptfs show $0 "$name"
ckptfs cat $0 "params/$name" | sha256sum; ckptfs extract $0 raw
ckptfs convert $0 --format torch - | sha256sum
mkdir mnt; ckptfs -o ro $0 mnt; trap 'ckptfs umount mnt' EXIT
find raw mnt -type f -print0 | sort -z | xargs -0 sha256sum
"""


def results(path, local, folder):
    folder.mkdir()
    done = subprocess.run(["bash", "-euc", COMMANDS, path, local], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(), done.stderr.decode()


ON_DISK = {}


# The sanitizers are slow, so under them each checkpoint is read from one kind of server.
@pytest.mark.parametrize(
    ("place", "name"),
    [
        (place, name)
        for n, name in enumerate(NAMED + LISTED)
        for k, place in enumerate(["web", "hub", "s3"])
        if n % 3 == k or not os.environ.get("SANITIZED")
    ],
    indirect=["place"],
)
def test_every_command_gives_what_the_files_give(web, place, name, tmp_path):
    local = f"{web.root}/all/{name}"
    if place.startswith("http") and name in LISTED:
        why = "no such file" if name == "paddle2/net/model" else "does not list the files"
        assert why in said(f"ckptfs ls {place}/{name}", code=2)
        return
    if name not in ON_DISK:
        ON_DISK[name] = results(local, local, tmp_path / "local")
    assert results(f"{place}/{name}", local, tmp_path / "remote") == ON_DISK[name]


@pytest.mark.parametrize(
    "name", ["torch/training.pt", "torch/shards/model.safetensors.index.json", "spread-torch/dcp/"]
)
def test_an_output_is_the_copy_that_the_files_give(web, place, name, tmp_path):
    edit = "sh -ec 'f=$(find params -type f | sort | head -n 1); printf x | dd of=$f conv=notrunc'"
    for out, source in ("a", f"{place}/{name}"), ("b", f"{web.root}/all/{name}"):
        run(f"ckptfs edit {source} -o output={out}/ -- {edit}", tmp_path)
    run("diff -r a b; ckptfs check a", tmp_path)
    run(f"ckptfs diff a {web.root}/all/{name}", tmp_path, code=1)


def test_a_program_is_cut_and_drawn(web, place, tmp_path):
    for out, base in ("a", place), ("b", f"{web.root}/all"):
        model = f"{base}/onnx/external/net.onnx"
        run(f"ckptfs prune {model} -o output={out}/; ckptfs graph {model} >{out}/dot", tmp_path)
        net = f"{base}/paddle2/net/model"
        run(f"ckptfs convert {net}.pdmodel {out}/a.pdiparams --program {net}.pdmodel", tmp_path)
    run("diff -r a b", tmp_path)


def test_an_address_takes_no_edit_and_is_no_output(web, tmp_path):
    address, local = f"{web.url}/files/all/torch/state.pt", FIXTURES / "torch/state.pt"
    m = Mount(address, tmp_path / "mnt", "")
    try:
        assert "it is on a server, so the mount is read-only" in m.text(".ckptfs/log")
        m.sh("! rm params/0.bias")
    finally:
        m.umount()
    for command in f"undo {address}", f"history {address}", f"edit {address} -- true":
        assert "server" in said(f"ckptfs {command}", code=1)
    for command in "convert {} s3://a/b.pt", "extract {} hf://a/b", "-o output=s3://a/b {} mnt":
        assert "only reads" in said(f"ckptfs {command.format(local)}", tmp_path, code=2)
    assert os.listdir(tmp_path) == ["mnt"]


def test_addresses_as_people_type_them(web, bucket):
    folder, name = web.root / "odd", "é +#&%41?.pt"
    folder.mkdir()
    shutil.copy(FIXTURES / "torch/state.pt", folder / name)
    shutil.copy(FIXTURES / "torch/state.pt", folder / "a b.pt")
    bucket.upload(folder, "test/odd +")
    for address in (
        f"{web.secure_url}/files/odd/%C3%A9%20+%23&%2541%3F.pt?download=true#top",
        f"{web.url.upper()}/files/odd/a b.pt",
        f"{web.url}/away/all/torch/state.pt",
        f"HF://test/odd/{name}",
        f"hf://models/test/odd@refs/pr/1/{name}",
        f"hf://test/odd@refs%2Fpr%2F1/{name}",
        f"S3://test/odd +/{name}",
        "s3://test/odd +/a b",
    ):
        assert said(f"ckptfs diff '{address}' {FIXTURES}/torch/state.pt") == ""
    for address in "hf://gpt2", "hf://a/b@", "s3://", "s3://a:b@c/d", "https://", "gs://a/b":
        assert "address" in said(f"ckptfs ls {address}", code=2)
    assert "'..'" in said("ckptfs ls s3://test/all/../b", code=2)
    assert "hf://OWNER/REPO[@REV][/FILE] or s3://BUCKET" in run("ckptfs ls --help")


def test_a_model_folder_is_converted_with_its_companions(web, tmp_path):
    folder = shutil.copytree(FIXTURES / "torch/shards", web.root / "model")
    (folder / "config.json").write_text('{"dtype": "float32"}')
    (folder / "README.md").write_text("A model.")
    for out, source in ("a", "hf://test/model"), ("b", folder):
        assert said(f"ckptfs convert {source} {out}/ --dtype bfloat16", tmp_path) == ""
    run("diff -r a b", tmp_path)
    index = f"{web.url}/files/model/model.safetensors.index.json"
    assert "only its config" in said(f"ckptfs convert {index} c/ --dtype bfloat16", tmp_path)
    run("rm b/README.md; diff -r b c", tmp_path)


def test_the_hubs_own_client_downloads_from_the_hub(web, tmp_path):
    web.set("token", "hidden")
    api = huggingface_hub.HfApi(f"{web.url}/hub", token="hidden")
    listed = {entry.path for entry in api.list_repo_tree("test/all", "torch/shards")}
    assert listed == {f"torch/shards/{name}" for name in os.listdir(FIXTURES / "torch/shards")}
    for name in listed:
        path = api.hf_hub_download("test/all", name, cache_dir=tmp_path)
        assert open(path, "rb").read() == (FIXTURES / name).read_bytes()
    usual = huggingface_hub.constants._HF_DEFAULT_ENDPOINT
    run(f"grep -qF {usual} $(command -v ckptfs)")


def test_a_list_of_more_than_a_thousand_files_is_paged_through(web, bucket, tmp_path):
    folder, tensors = web.root / "many", {"a": torch.ones(2), "b": torch.zeros(3)}
    folder.mkdir()
    for number in range(1001):
        (folder / f"log{number}.txt").touch()
    for number, (key, tensor) in enumerate(tensors.items()):
        save_file({key: tensor}, folder / f"model-{number + 1}-of-2.safetensors")
    bucket.upload(folder, "test/many")
    for out, address in ("a", "hf://test/many"), ("b", "s3://test/many"):
        run(f"ckptfs convert {address} {out}.safetensors", tmp_path)
        assert str(load_file(tmp_path / f"{out}.safetensors")) == str(tensors)


def test_a_key_that_may_not_list_still_reads_a_named_file(web, bucket, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "reader")
    for name in "torch/shards/model-00002-of-00003.safetensors", "paddle2/net/model.pdiparams":
        assert said(f"ckptfs diff s3://test/all/{name} {FIXTURES}/{name}") == ""
    assert "refuses access" in said("ckptfs ls s3://test/all/torch/shards/", code=2)


def test_a_local_file_loads_no_library_for_servers(tmp_path):
    run(
        f"ASAN_OPTIONS=detect_leaks=0 strace -f -o trace ckptfs ls {FIXTURES}/torch/state.pt",
        tmp_path,
    )
    trace = (tmp_path / "trace").read_text()
    assert "libyajl" in trace
    assert not any(word in trace for word in ("libcurl", "libexpat", "socket("))
