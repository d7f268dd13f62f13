"""torch's distributed checkpoints show whole tensors, and torch loads what is written to them."""

import hashlib
import os
import pickle
import random
import shutil
import sys

import pytest
import torch
import torch.distributed.checkpoint as dcp
from conftest import FIXTURES, ROOT, count_steps, files_of, run, said
from safetensors.torch import load_file
from torch.distributed.checkpoint.filesystem import SerializationFormat
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
from with_spread import PUBLISHED, copy_of, flip, refusal
from with_torch import raw

sys.path.append(str(ROOT / "scripts/fixtures"))
from spreading import on_ranks, save_boxes

OWN, ZERO = FIXTURES / "spread-torch", ROOT / "tests/fixtures/zero"


def leaves(value, prefix=""):
    if isinstance(value, list | tuple) and not all(isinstance(v, int | float) for v in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        return {k: v for key in value for k, v in leaves(value[key], f"{prefix}{key}/").items()}
    return {
        prefix[:-1]: (value.dtype, value.shape, raw(value)) if torch.is_tensor(value) else value
    }


def whole():
    return torch.load(OWN / "whole.pt")


def consolidated(folder):
    dcp_to_torch_save(folder, folder.parent / "consolidated.pt")
    return torch.load(folder.parent / "consolidated.pt")


def shown(m):
    def layout(dtype, shape):
        return getattr(torch, dtype), torch.Size(int(n) for n in shape.split(",") if n)

    return {path: (*layout(*about), m.read(path)) for path, about in m.index().items()}


def tensors_of(state):
    return {path: facts for path, facts in leaves(state).items() if isinstance(facts, tuple)}


@pytest.mark.parametrize("table", sorted(PUBLISHED.glob("*/model.expected.tsv")), ids=str)
def test_a_published_table_matches(mount, table):
    m = mount(table.parent)
    rows = [line.split("\t") for line in table.read_text().splitlines()]
    found = {p: [*about, hashlib.sha256(m.read(p)).hexdigest()] for p, about in m.index().items()}
    if table.parent.name.startswith("zero"):
        found = {path: row for path, row in found.items() if not path.startswith("optimizer/")}
    assert found == {row[0]: row[1:] for row in rows}


@pytest.mark.parametrize("name", ["dcp", "dcp-two", "dcp-apart", "dcp-zstd", "dcp-safetensors"])
def test_a_folder_shows_what_was_saved(mount, name):
    m = mount(OWN / name)
    assert shown(m) == tensors_of(whole())
    assert m.text("meta/trainer/step") == "7" and m.text(".ckptfs/log") == ""
    assert "ok" in run(f"ckptfs check {m.path}")
    for other in "whole.pt", "dcp":
        run(f"ckptfs diff {m.path} {OWN / other}")


@pytest.mark.parametrize("name", ["hub", "ranks", "ranks-sharded"])
def test_a_file_for_each_rank_shows_the_model(mount, name):
    model = whole()["model"]
    if name == "hub":
        del model["count"]
    m = mount(OWN / name)
    assert shown(m) == tensors_of(model | ({"tied": model["rows"]} if name == "ranks" else {}))
    assert name != "ranks" or m.dir.joinpath("params/tied").stat().st_nlink == 2


def test_sharding_over_tensor_parallelism_is_followed():
    run(f"ckptfs diff {OWN}/ranks-tp {OWN}/layer.pt")


def test_a_prefix_names_another_set_and_ranks_that_differ_show_apart(tmp_path):
    run(f"ckptfs convert {OWN}/ranks/optim {tmp_path}/optim.pt")
    assert leaves(torch.load(tmp_path / "optim.pt")) == leaves(
        {
            "step": 7,
            "seed": {f"rank_{n}": n for n in range(4)},
            "noise": {f"rank_{n}": torch.full([2], n) for n in range(4)},
            "moment": whole()["model"]["both"],
        }
    )


def check_zero(folder, stage):
    """Compares a stage's folder with stageN.pt, which DeepSpeed's zero_to_fp32 gathered from it."""
    run(f"ckptfs convert {folder}/stage{stage} {folder}/ours{stage}.pt")
    wanted, ours = (torch.load(f"{folder}/{name}{stage}.pt") for name in ("stage", "ours"))
    assert tensors_of(ours) == tensors_of(wanted)
    assert ours["head.weight"].data_ptr() == ours["embed.weight"].data_ptr()
    run(f"ckptfs diff --drop optimizer {folder}/stage{stage} {folder}/stage{stage}.pt")


@pytest.mark.parametrize("stage", [1, 2, 3])
def test_zero_shows_what_deepspeed_gathers(tmp_path, stage):
    check_zero(copy_of(ZERO, tmp_path), stage)


@pytest.mark.parametrize("fixture", [ZERO / "stage2", OWN / "ranks"], ids=["zero", "ranks"])
def test_what_is_read_only_says_so(mount, fixture):
    m = mount(fixture)
    assert "'ckptfs convert' makes a copy" in m.text(".ckptfs/log")
    m.sh("! rm -r params/*")
    m.umount()
    assert "read-only" in said(f"ckptfs -o output={m.dir}.new {m.path} {m.dir}", code=1)


def random_boxes(dice, start, size, ranks, depth=0):
    cuttable = [k for k, n in enumerate(size) if n > 1]
    if not cuttable or dice.random() < depth / 6:
        return [(dice.randrange(ranks), start, size)]
    k = dice.choice(cuttable)
    at = dice.randrange(1, size[k])
    after = [*start[:k], start[k] + at, *start[k + 1 :]]
    halves = (start, at), (after, size[k] - at)
    return [
        box
        for corner, n in halves
        for box in random_boxes(dice, corner, [*size[:k], n, *size[k + 1 :]], ranks, depth + 1)
    ]


@pytest.mark.parametrize("seed", range(int(os.environ.get("BOXES", "8"))))
def test_random_boxes_read_and_write_at_random(mount, tmp_path, seed):
    dice, ranks, saved = random.Random(seed), seed % 8 + 1, {}
    torch.manual_seed(seed)
    shapes = [[dice.randint(1, 9) for _ in range(dice.randint(0, 4))] for _ in range(5)]
    for number, shape in enumerate([*shapes, [dice.randint(2, 6), 70000]]):
        dtype = dice.choice([torch.uint8, torch.bfloat16, torch.float32, torch.complex128])
        tensor = (torch.rand(shape[::-1]) * 99).to(dtype).permute(list(range(len(shape)))[::-1])
        boxes = random_boxes(dice, [0] * len(shape), shape, ranks)
        dice.shuffle(boxes)
        saved[f"t{number}"] = tensor if dice.random() < 0.5 else tensor.contiguous(), boxes
    save_boxes(tmp_path / "boxes", saved, ranks)
    m = mount(tmp_path / "boxes", "direct_io")
    wanted = {key: bytearray(raw(tensor)) for key, (tensor, _) in saved.items()}
    for key, data in wanted.items():
        with open(m.dir / "params" / key, "r+b", buffering=0) as file:
            for turn in range(24):
                at = dice.randrange(len(data))
                n = dice.randint(1, min(len(data) - at, 10 ** dice.randint(0, 6)))
                assert os.pread(file.fileno(), n, at) == data[at : at + n]
                if turn > 20:
                    data[at : at + n] = dice.randbytes(n)
                    os.pwrite(file.fileno(), data[at : at + n], at)
    assert {key: m.read(key) for key in wanted} == wanted
    m.umount()
    assert {key: raw(tensor) for key, tensor in consolidated(m.path).items()} == wanted
    assert "damaged" not in run(f"ckptfs check {m.path} || true")  # random bytes may be NaN


def edit_across_boxes(m, state, under="model/"):
    """Writes a value, renames and removes, and gives the state that this leaves."""
    model = state["model"] if under else state
    model["rows"].view(-1)[3:31] = 1.5
    m.write(f"{under}rows", raw(model["rows"]))
    m.sh(f"cd params/{under}; mv columns wide.weight; rm both")
    model["wide.weight"] = model.pop("columns")
    del model["both"]
    return state


def test_another_number_of_ranks_loads_the_edits_and_undo_takes_them_back(mount):
    m = mount(OWN / "dcp")
    wanted = edit_across_boxes(m, whole())
    m.umount()

    def load(rank):
        mesh = init_device_mesh("cpu", (3,))
        model = {k: distribute_tensor(v * 0, mesh, [Shard(0)]) for k, v in wanted["model"].items()}
        dcp.load({"model": model}, checkpoint_id=m.path)
        assert leaves({k: v.full_tensor() for k, v in model.items()}) == leaves(wanted["model"])

    on_ranks(3, load)
    assert leaves(consolidated(m.path)) == leaves(wanted)
    gone = raw(whole()["model"]["both"][:3, :2])
    assert gone in b"".join(files_of(OWN / "dcp").values())
    assert gone not in b"".join(files_of(m.path).values())
    steps = count_steps(m.path)
    run(f"ckptfs diff {m.path}@{steps} {OWN}/whole.pt; ckptfs undo -n {steps} {m.path}")
    assert files_of(m.path) == files_of(OWN / "dcp")


def test_a_value_is_patched_in_place(mount):
    m = mount(OWN / "dcp")
    before = {path: path.stat().st_ino for path in m.path.iterdir()}
    wanted = whole()
    for key, tensor in ("model/columns", wanted["model"]["columns"]), ("second", wanted["second"]):
        m.write(key, raw(tensor.add_(1)))
    assert {path: path.stat().st_ino for path in m.path.iterdir()} == before
    assert leaves(consolidated(m.path)) == leaves(wanted)
    run(f"ckptfs check {m.path}")


@pytest.mark.parametrize("options", ["", "batch", "nest", "output"])
@pytest.mark.parametrize("name", ["dcp", "dcp-zstd"])
def test_every_kind_of_edit_is_loaded(mount, tmp_path, name, options):
    out = tmp_path / "out"
    m = mount(OWN / name, f"output={out}" if options == "output" else options)
    wanted = edit_across_boxes(m, whole())
    m.sh("setfattr -n user.shape -v 35 params/first; setfattr -n user.cast -v float16 params/first")
    m.sh("mkdir params/extra; cp .npy/model/count.npy .npy/extra/new.npy; mv params/{ema,extra}")
    m.sh("mv params/second params/model/count; echo 9 > meta/trainer/step; rm meta/trainer/betas")
    wanted["first"] = wanted["first"].view(35).half()
    extra = {"new": wanted["model"]["count"], "ema": wanted.pop("ema")}
    wanted |= {f"extra.{k}": v for k, v in extra.items()} if options == "nest" else {"extra": extra}
    wanted["model"]["count"], wanted["trainer"]["step"] = wanted.pop("second"), 9
    del wanted["trainer"]["betas"]
    m.umount()
    result = out if options == "output" else m.path
    found = consolidated(result)
    assert leaves(found) == leaves(wanted)
    assert isinstance(found["extra.ema"] if options == "nest" else found["extra"]["ema"], list)
    assert said(f"ckptfs check {result}") == ""


def test_ranks_with_metadata_of_their_own_load_the_edits(mount):
    m = mount(OWN / "dcp-apart")
    wanted = edit_across_boxes(m, whole())
    m.write("second", raw(wanted["second"].neg_()))
    m.umount()

    def load(rank):
        mesh = init_device_mesh("cpu", (2,))
        rows = distribute_tensor(torch.zeros(7, 5), mesh, [Shard(0)])
        state = {"model": {"rows": rows, "wide.weight": torch.zeros(4, 7).bfloat16()}}
        state["second"] = torch.zeros(4, 3)
        dcp.load(state, checkpoint_id=m.path)
        assert rows.full_tensor().equal(wanted["model"]["rows"])
        assert state["model"]["wide.weight"].equal(wanted["model"]["wide.weight"])
        assert state["second"].equal(wanted["second"])

    on_ranks(2, load)


def test_the_hugging_face_reader_loads_the_edits(mount):
    m = mount(OWN / "hub")
    wanted = edit_across_boxes(m, whole()["model"], "")
    del wanted["count"]
    m.sh("! setfattr -n user.cast -v float16 params/rows")
    m.umount()
    reader, found = dcp.HuggingFaceStorageReader(str(m.path)), {k: v * 0 for k, v in wanted.items()}
    assert set(reader.read_metadata().state_dict_metadata) == set(wanted)
    dcp.load(found, storage_reader=reader, no_dist=True)
    assert leaves(found) == leaves(wanted)


def test_an_empty_folder_lasts_until_the_unmount(mount):
    m = mount(OWN / "dcp")
    m.sh("mkdir -p params/a/b; ckptfs commit .; mv params/model/* params/a/b; ckptfs commit .")
    assert (m.dir / "params/model").is_dir()
    m.umount()
    found = consolidated(m.path)
    assert "model" not in found and leaves(found["a"]["b"]) == leaves(whole()["model"])


def test_two_paths_cannot_share_a_key(mount):
    m = mount(OWN / "dcp")
    m.sh("mv params/first params/model.rows")
    assert "the key 'model.rows'" in m.sh("ckptfs commit . 2>&1", code=1)
    assert files_of(m.path) == files_of(OWN / "dcp")


def test_a_model_is_converted_for_transformers(tmp_path):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 16, "intermediate_size": 20, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=23, num_hidden_layers=1, **sizes))

    def save(rank):
        mesh = init_device_mesh("cpu", (3,))
        state = {k: distribute_tensor(v, mesh, [Shard(0)]) for k, v in model.state_dict().items()}
        dcp.save({"model": state, "optim": state, "step": 3}, checkpoint_id=tmp_path / "dcp")
        torch.save(state, tmp_path / f"model_world_size_3_rank_{rank}.pt")

    on_ranks(3, save)
    wanted = leaves({key: value.bfloat16() for key, value in model.state_dict().items()})
    for source, out in ("dcp --only model --strip model/", "a"), (".", "b"):
        run(f"ckptfs convert {source} {out}/ --dtype bfloat16", tmp_path)
        model.config.save_pretrained(tmp_path / out)
        loaded = LlamaForCausalLM.from_pretrained(tmp_path / out, dtype="auto")
        assert leaves(loaded.state_dict()) == wanted
    run(f"ckptfs convert {ZERO}/stage3 c/ --drop optimizer --dtype bfloat16", tmp_path)
    gathered = torch.load(ZERO / "stage3.pt")
    assert leaves(load_file(tmp_path / "c/model.safetensors")) == leaves(
        {k: v.bfloat16() if v.is_floating_point() else v for k, v in list(gathered.items())[:-1]}
    )


def test_a_thousand_ranks_need_few_descriptors(tmp_path):
    tensor, folder = torch.arange(4096.0).view(1024, 4), tmp_path / "many"
    save_boxes(folder, {"w": (tensor, [(n, [n, 0], [1, 4]) for n in range(1024)])}, 1024)
    run(
        f"ASAN_OPTIONS=detect_leaks=0 strace -f -e trace=open,openat -o trace ckptfs ls {folder}",
        tmp_path,
    )
    assert ".distcp" not in (tmp_path / "trace").read_text()
    (tmp_path / "new").write_bytes(raw(tensor + 1))
    run(f"ulimit -n 256; ckptfs check {folder}; ckptfs convert {folder} one.pt", tmp_path)
    assert torch.load(tmp_path / "one.pt")["w"].equal(tensor)
    edits = "cp $0 params/w; mv params/w params/v"
    run(f"ulimit -n 256; ckptfs edit {folder} -- sh -ec '{edits}' {tmp_path}/new || true")
    assert leaves(consolidated(folder)) in (leaves({"w": tensor}), leaves({"v": tensor + 1}))
    run(f"ulimit -n 256; ckptfs edit {folder} -- sh -ec 'cp $0 params/?' {tmp_path}/new")
    assert consolidated(folder).popitem()[1].equal(tensor + 1)
    run(f"ulimit -n 256; ckptfs undo {folder}")
    assert consolidated(folder)["w"].equal(tensor)


RANK_FILES = [
    (OWN / "dcp", "__2_0.distcp"),
    (OWN / "dcp", ".metadata"),
    (OWN / "dcp-safetensors", "__1_0.distcp"),
    (OWN / "dcp-apart", "__1.metadata"),
    (OWN / "hub", "shard-00002-model-00001-of-00001.safetensors"),
    (OWN / "ranks", "model_world_size_4_rank_3.pt"),
    (OWN / "ranks-sharded", "model_world_size_2_rank_0.pt"),
    (ZERO / "stage1", "step/zero_pp_rank_2_mp_rank_00_optim_states.pt"),
    (ZERO / "stage3", "step/zero_pp_rank_1_mp_rank_00_model_states.pt"),
]


@pytest.mark.parametrize(("fixture", "name"), RANK_FILES, ids=lambda each: os.path.basename(each))
def test_a_rank_that_is_cut_short_or_missing_is_named(tmp_path, fixture, name):
    folder = copy_of(fixture, tmp_path)
    os.truncate(folder / name, (folder / name).stat().st_size - 9)
    assert os.path.basename(name) in refusal(folder)
    (folder / name).unlink()
    assert f"{os.path.basename(name)}' is missing" in refusal(folder)


def test_a_rank_with_one_tensor_as_safetensors_gives_no_warning_and_keeps_its_name(tmp_path):
    writer = dcp.FileSystemWriter(
        tmp_path / "a", serialization_format=SerializationFormat.SAFETENSORS
    )
    dcp.save({"w": torch.arange(6.0)}, storage_writer=writer, no_dist=True)
    assert said("ckptfs check a", tmp_path) == ""
    assert "repeat the names" in said("ckptfs edit a -- mv params/w params/v", tmp_path, 1)
    assert run("ckptfs cat a index.tsv | cut -f 1", tmp_path).split() == ["path", "w"]


def change_metadata(folder, change):
    about = pickle.loads((folder / ".metadata").read_bytes())
    change(about.state_dict_metadata["model.rows"].chunks, list(about.storage_data.values()))
    (folder / ".metadata").write_bytes(pickle.dumps(about))


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda chunks, _: chunks.pop(), "'.metadata': 'model.rows': no piece holds the element"),
        (lambda chunks, _: setattr(chunks[0], "sizes", (3, 5)), "two pieces overlap"),
        (lambda chunks, _: setattr(chunks[0], "sizes", (2, 6)), "reaches outside the tensor"),
        (lambda chunks, _: setattr(chunks[0], "offsets", (5, 0)), "no file is given"),
        (lambda _, at: setattr(at[0], "relative_path", "../x"), "'../x' would lie outside"),
        (lambda _, at: setattr(at[0], "relative_path", "/x"), "'/x' would lie outside"),
        (lambda _, at: setattr(at[0], "transform_descriptors", ["rot13"]), "only zstd"),
    ],
)
def test_metadata_that_does_not_add_up_is_refused(tmp_path, change, why):
    folder = copy_of("spread-torch/dcp", tmp_path)
    change_metadata(folder, change)
    assert why in refusal(folder)


def test_files_of_another_save_are_named(tmp_path):
    folder = copy_of("spread-torch/dcp", tmp_path)
    shutil.copytree(OWN / "dcp-two", folder, dirs_exist_ok=True)
    assert "'__2_0.distcp' and 1 more, which may be left" in said(f"ckptfs ls {folder}")
    shutil.copy(OWN / "dcp/.metadata", folder)
    assert "_0.distcp' is damaged at byte" in said(f"ckptfs convert {folder} x.pt", tmp_path, 1)
    zero = shutil.copytree(ZERO / "stage1/step", tmp_path / "zero")
    name = "zero_pp_rank_{}_mp_rank_00_optim_states.pt"
    shutil.copy(zero / name.format(2), zero / name.format(3))
    assert f"'{name.format(3)}' is left from another save" in refusal(zero)
    ranks = shutil.copytree(OWN / "ranks", tmp_path / "ranks")
    shutil.copytree(OWN / "ranks-sharded", ranks, dirs_exist_ok=True)
    assert "model_world_size_2_rank_0.pt" in said(f"ckptfs ls {ranks}", code=2)
    run(f"ckptfs check {ranks}/model_world_size_2")


def test_check_finds_damage_and_replicas_that_disagree(tmp_path):
    folder = copy_of("spread-torch/dcp-apart", tmp_path)
    file = folder / "__1_0.distcp"
    flip(file, file.read_bytes().index(raw(whole()["second"].t())))
    found = run(f"ckptfs check {folder} 2>&1", code=1)
    assert "'__0_0.distcp' and '__1_0.distcp' hold replicas of 'second' that disagree" in found
    assert "'__1_0.distcp' is damaged at byte" in found
    assert "replicas of these disagree" in said(f"ckptfs convert {folder} all.pt", tmp_path)
    assert said(f"ckptfs convert {folder} part.pt --drop second", tmp_path) == ""
    said(
        f"ckptfs edit {folder} -- dd if=/dev/zero of=params/second count=1 bs=4 conv=notrunc",
        code=1,
    )


def test_one_file_of_a_set_opens_alone(mount):
    name = "shard-00001-model-00001-of-00001.safetensors"
    m = mount(OWN / "hub", inside=name)
    assert "name its folder" in m.text(".ckptfs/log") and m.index()["rows"] == ("float32", "2,5")
    m.sh("! mv params/rows params/other")


@pytest.mark.parametrize(("fixture", "name"), RANK_FILES, ids=lambda each: os.path.basename(each))
def test_a_conversion_does_not_replace_one_file_of_a_set(tmp_path, fixture, name):
    file = copy_of(fixture, tmp_path) / name
    why = said(f"ckptfs convert --force --format torch {OWN}/layer.pt {file}", code=1)
    assert "one file of a distributed checkpoint" in why
    assert file.read_bytes() == (fixture / name).read_bytes()


def test_a_conversion_over_a_file_that_takes_no_edits_is_undone(tmp_path):
    run(f"for n in 0 1; do cp {OWN}/layer.pt consolidated.0$n.pth; done", tmp_path)
    run(f"ckptfs convert --force {OWN}/whole.pt consolidated.00.pth", tmp_path)
    run("ckptfs undo consolidated.00.pth; cmp consolidated.0[01].pth", tmp_path)


@pytest.mark.parametrize("path", ["dcp/.metadata", "dcp-apart/__1.metadata"])
def test_the_metadata_stands_for_its_folder(path):
    assert said(f"ckptfs diff {OWN}/{path} {OWN}/whole.pt") == ""


def test_values_that_differ_between_ranks_are_named(tmp_path):
    def save(rank):
        state = {"seed": rank, "step": 3, "w": torch.ones(2)}
        dcp.save(state, checkpoint_id=tmp_path, use_collectives=False)

    on_ranks(2, save)
    warning = said(f"ckptfs ls {tmp_path}")
    assert "hold different values of 'seed'" in warning and "'step'" not in warning
