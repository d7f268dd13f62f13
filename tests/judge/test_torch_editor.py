"""Ordinary commands on a nested checkpoint, and what torch then loads."""

import os
import shutil

import pytest
import torch
from conftest import run
from with_torch import facts, load


@pytest.fixture(params=["", "batch"])
def nested(mount, request):
    m = mount("torch/nested.pt", request.param)
    return m, torch.load(m.path)


def assert_loads_as(m, wanted):
    """Commits, and compares the types, the keys, their order and every tensor's bits."""

    def spelled(value):
        if isinstance(value, dict):
            return {"dict": [(key, spelled(each)) for key, each in value.items()]}
        if isinstance(value, list | tuple):
            return type(value)(map(spelled, value))
        return facts({"": value})

    m.commit()
    assert spelled(torch.load(m.path)) == spelled(wanted)


def test_tar_with_xattrs_over_the_mount(nested, tmp_path):
    m, wanted = nested
    m.sh(f"tar --xattrs -cf {tmp_path}/all.tar params")
    m.write("model/w", bytes(8))
    m.sh(f"tar --xattrs -xf {tmp_path}/all.tar")
    assert_loads_as(m, wanted)


@pytest.mark.parametrize(
    "order", ["params/optimizer meta/optimizer", "meta/optimizer params/optimizer"]
)
def test_removing_both_halves_of_a_dict(nested, order):
    m, wanted = nested
    m.sh(f"rm -r {order}")
    del wanted["optimizer"]
    assert_loads_as(m, wanted)


def test_removing_the_values_of_a_dict(nested):
    m, wanted = nested
    m.sh("rm -r meta/optimizer")
    del wanted["optimizer"]["groups"], wanted["optimizer"]["state"][0]["step"]
    assert_loads_as(m, wanted)


def test_a_folder_is_made_again_under_a_shell(nested):
    m, wanted = nested
    m.sh(f"cd params/ema; P={m.dir}/params; rm -r $P/ema; mkdir $P/ema; mv $P/model/w $P/ema/")
    wanted["ema"] = {"w": wanted["model"].pop("w")}
    assert_loads_as(m, wanted)


@pytest.mark.parametrize("what", ["model", "model/w"])
def test_a_rename_takes_the_name_of_a_removed_dict(nested, what):
    m, wanted = nested
    m.sh(f"rm -r params/optimizer; mv params/{what} params/optimizer")
    del wanted["optimizer"]
    if what == "model":
        wanted = {"optimizer" if key == "model" else key: each for key, each in wanted.items()}
    else:
        wanted["optimizer"] = wanted["model"].pop("w")
    assert_loads_as(m, wanted)
    assert not (m.dir / "meta/optimizer").exists()


@pytest.mark.parametrize("items", ["0", "1", "0 2", "0 1 2"])
def test_an_item_of_a_list_is_removed_whole(nested, items):
    m, wanted = nested
    m.sh(f"cd params/history; rm -r {items}")
    wanted["history"] = [each for i, each in enumerate(wanted["history"]) if str(i) not in items]
    assert_loads_as(m, wanted)
    for i, each in enumerate(wanted["history"]):
        assert float(m.text(f"meta/history/{i}/loss")) == each["loss"]


@pytest.mark.parametrize("path", ["optimizer/state/0", "mixed/7", "mixed/8"])
def test_a_key_keeps_its_type_through_a_rename_and_back(nested, path):
    m, wanted = nested
    other = f"{os.path.dirname(path)}/x"
    m.sh(f"cd params; mv {path} {other}; ckptfs commit .; mv {other} {path}")
    assert_loads_as(m, wanted)


def test_a_number_among_integer_keys_is_one(nested):
    m, wanted = nested
    m.sh("mv params/model/w params/optimizer/state/5; mv params/model/b params/ema/6")
    wanted["optimizer"]["state"][5] = wanted["model"].pop("w")
    wanted["ema"]["6"] = wanted["model"].pop("b")
    assert_loads_as(m, wanted)


def test_folders_are_moved_into_each_other(nested):
    m, wanted = nested
    m.sh("cd params; mv ema/a .; mv ema a/inner; mv optimizer/state a/inner/; mv a optimizer/")
    ema = wanted.pop("ema")
    a = wanted["optimizer"]["a"] = ema.pop("a")
    a["inner"] = ema | {"state": wanted["optimizer"].pop("state")}
    assert_loads_as(m, wanted)
    assert m.text("meta/optimizer/a/inner/state/0/step") == "4"


def test_a_rename_that_nests_too_deep_holds_up_nothing(mount):
    m = mount("torch/nested.pt")
    wanted, deep = torch.load(m.path), "params/" + "d/" * 98
    m.sh(f"mkdir -p {deep}; ckptfs commit .; mv params/ema {deep}; mv params/model params/net")
    assert "deeper than the limit" in m.sh("ckptfs commit . 2>&1", code=1)
    found = torch.load(m.path)
    assert facts(found["net"]) == facts(wanted["model"]) and list(found["ema"]) == ["a", "b"]


def test_thousands_of_pending_tensors_under_a_low_limit(mount, tmp_path):
    torch.save({f"t{i}": torch.zeros(2, dtype=torch.int32) for i in range(3000)}, tmp_path / "a.pt")
    m = mount(tmp_path / "a.pt")
    m.umount()
    run(f"ulimit -n 1024; ckptfs -o batch {m.path} {m.dir}")
    for i in range(3000):
        m.write(f"t{i}", i.to_bytes(4, "little") * 2)
    m.umount()
    assert [each.tolist() for each in load(m.path).values()] == [[i, i] for i in range(3000)]


def test_copyfile_copies_statistics(mount, tmp_path):
    m = mount("torch/nested.pt")
    shutil.copyfile(m.dir / ".stats/model/w", tmp_path / "copy")
    assert (
        f"max={torch.load(m.path)['model']['w'].max().item()}\n" in (tmp_path / "copy").read_text()
    )


def test_output_in_a_new_folder(mount, tmp_path):
    m = mount("torch/nested.pt", f"output={tmp_path}/new/deep/")
    m.sh("echo 9 > meta/epoch")
    assert torch.load(tmp_path / "new/deep/nested.pt")["epoch"] == 9
