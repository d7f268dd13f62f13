"""What reading from a server costs, as the server's log has it."""

import json
import os
import pickle
import random
import shutil
import sys

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from conftest import FIXTURES, ROOT, Mount, run
from safetensors.torch import load_file, save_file
from torch.distributed.checkpoint._extension import ZStandard
from with_torch import raw

sys.path.append(str(ROOT / "scripts/fixtures"))
from spreading import save_boxes

pytest_plugins = ["with_servers"]

MIB = 1 << 20


@pytest.fixture(scope="module")
def state(nginx):
    """Saves a state dict in the folder `large`, as one file and as shards, in two formats."""
    torch.manual_seed(0)
    state = {f"layers.{n}.weight": torch.rand(96, 512) for n in range(120)}
    state["layers.60.weight"] = torch.rand(3000, 1024)
    state["layers.90.weight"] = torch.rand(700, 1024).t()
    folder = nginx.root / "large"
    folder.mkdir()
    torch.save(state, folder / "a.pt")
    save_file({key: value.contiguous() for key, value in state.items()}, folder / "a.safetensors")
    shutil.copy(FIXTURES / "gguf/llama.gguf", folder / "a.gguf")
    os.truncate(folder / "a.gguf", (folder / "a.gguf").stat().st_size + MIB)
    for name in "safetensors", "torch":
        run(f"ckptfs convert a.pt {name}/ --format {name} --shard-size 4MB", folder)
    return state


def most_at_once(requests):
    spans = [(each["end"] - each["seconds"], each["end"]) for each in requests]
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)


def requests_for(web, command="true"):
    """The logged requests, without those for one byte, which recheck a file's version."""
    run(command)
    return [each for each in web.requests() if each["bytes"] != 1]


@pytest.mark.parametrize("base", ["{}/files/large", "hf://test/large"], ids=["web", "hub"])
@pytest.mark.parametrize("name", ["a.safetensors", "a.pt", "a.gguf"])
def test_a_file_is_listed_in_three_requests(web, state, base, name):
    requests = requests_for(web, f"ckptfs ls {base.format(web.url)}/{name}")
    assert 1 <= len(requests) <= 3 and sum(each["bytes"] for each in requests) < MIB


@pytest.mark.parametrize(
    "address",
    [
        "{}/files/large/safetensors/model.safetensors.index.json",
        "{}/files/large/torch/pytorch_model.bin.index.json",
        "hf://test/large/safetensors/",
    ],
)
def test_shards_are_opened_in_parallel(web, state, address):
    shards = len(os.listdir(web.root / "large/torch")) - 1
    web.set("delay", 0.2)
    requests = requests_for(web, f"ckptfs ls {address.format(web.url)}")
    assert shards >= 6 and shards < len(requests) <= 3 + 2 * shards
    assert most_at_once(requests) >= shards - 1


def test_headers_that_repeat_are_fetched_in_parallel(web):
    sizes = 400_000, 9, 700_000, 400_000, 550_000
    arrays = {
        f"layer{n}.w{k}": np.full(size, n, "u1") for n in range(20) for k, size in enumerate(sizes)
    }
    (web.root / "walked.pkl").write_bytes(pickle.dumps(arrays, 4))
    web.set("delay", 0.05)
    listed = run(f"ckptfs ls {web.url}/files/walked.pkl")
    requests = web.requests()
    assert listed == run(f"ckptfs ls {web.root}/walked.pkl")
    assert len(requests) < len(arrays) and most_at_once(requests) >= 6


@pytest.mark.parametrize("name", ["a.safetensors", "a.pt"])
def test_a_tensor_takes_one_request(web, state, name, tmp_path):
    address = f"{web.url}/files/large/{name}"
    listing = len(requests_for(web, f"ckptfs ls {address}"))
    m = Mount(address, tmp_path / "mnt", "")
    try:
        for key in "layers.60.weight", "layers.33.weight", "layers.90.weight":
            web.requests()
            assert m.read(key) == raw(state[key])
            (through_mount,) = requests_for(web)
            requests = requests_for(web, f"ckptfs cat {address} params/{key} >{tmp_path}/out")
            assert (tmp_path / "out").read_bytes() == raw(state[key])
            assert len(requests) == listing + 1 and through_mount["condition"]
            for fetched in through_mount["bytes"], sum(each["bytes"] for each in requests):
                assert fetched <= state[key].nbytes + MIB
    finally:
        m.umount()


@pytest.mark.parametrize("name", ["a.safetensors", "a.pt", "torch/pytorch_model.bin.index.json"])
@pytest.mark.parametrize(
    "command",
    ["convert {} out.safetensors", "extract {} out", "ls --stats {}", "diff {} $LOCAL"],
    ids=lambda command: command.split()[0],
)
def test_neighbours_are_merged_and_fetched_once(web, state, name, command, tmp_path):
    address = f"{web.url}/files/large/{name}"
    run(f"LOCAL={web.root}/large/a.pt; ckptfs {command.format(address)}", tmp_path)
    requests, size = web.requests(), sum(tensor.nbytes for tensor in state.values())
    assert len(requests) < len(state) / 2
    assert size <= sum(each["bytes"] for each in requests) < 1.1 * size


def test_a_mount_fetches_ahead_of_a_reader_who_takes_all(web, state, tmp_path):
    m = Mount(f"{web.url}/files/large/a.pt", tmp_path / "mnt", "")
    try:
        assert all(m.read(key) == raw(tensor) for key, tensor in state.items())
    finally:
        m.umount()
    assert len(web.requests()) < len(state) / 3


def test_random_reads_of_more_than_the_cache_holds(web, tmp_path):
    dice, size = random.Random(1), 100 * MIB
    data = dice.randbytes(size)
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    path = web.root / "huge.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)
    m = Mount(f"{web.url}/files/huge.safetensors", tmp_path / "mnt", "direct_io")
    try:
        assert m.read("w") == data
        with open(m.dir / "params/w", "rb", buffering=0) as file:
            for _ in range(200):
                at, n = dice.randrange(size), dice.randint(1, 10 ** dice.randint(0, 6))
                assert os.pread(file.fileno(), n, at) == data[at : at + n]
    finally:
        m.umount()
        path.unlink()


def test_a_transposed_tensor_larger_than_the_cache_is_fetched_once(web, tmp_path):
    tensor, path = torch.rand(4500, 4096).t(), web.root / "turned.pt"
    torch.save({"w": tensor}, path)
    run(f"ckptfs cat {web.url}/files/turned.pt params/w >out", tmp_path)
    path.unlink()
    assert (tmp_path / "out").read_bytes() == raw(tensor)
    assert sum(each["bytes"] for each in web.requests()) < tensor.nbytes + MIB


@pytest.mark.parametrize(
    ("command", "passes"), [("convert {} out.safetensors", 1), ("check {}", 2)]
)
def test_small_pieces_of_many_ranks_are_merged(web, command, passes, tmp_path):
    tensor, folder = torch.rand(512, 512), web.root / tmp_path.name
    boxes = [(rank, [rank * 64, 0], [64, 512]) for rank in range(8)]
    save_boxes(folder, {f"t{n}": (tensor, boxes) for n in range(24)}, 8)
    run(f"ckptfs {command.format(f'{web.url}/files/{folder.name}/')}", tmp_path)
    requests = web.requests()
    assert len(requests) < 24 * 8 / 3
    assert sum(each["bytes"] for each in requests) < 1.1 * passes * 24 * tensor.nbytes


def test_a_large_compressed_tensor_is_transposed(web, tmp_path):
    tensor = torch.arange(2100 * 2048, dtype=torch.int32).view(2100, 2048) // 64
    writer = dcp.FileSystemWriter(web.root / "packed", _extensions=[ZStandard()])
    dcp.save({"w": tensor}, storage_writer=writer, no_dist=True)
    run(f"timeout 120 ckptfs convert {web.url}/files/packed/ a.safetensors --transpose w", tmp_path)
    assert load_file(tmp_path / "a.safetensors")["w"].equal(tensor.t())
