"""Mounts that show the dots in names as folders."""

import os

import pytest
import torch
from conftest import FIXTURES, run, said
from with_torch import OTHERS, STATE_DICTS, facts, load

KEYS = [
    "S.a",
    "S.a.w",
    "S.b.0.w",
    "S.b.1.w",
    "T.b.w",
    ".x.y",
    "x..y",
    "y.",
    "z.bak",
    "z~.w",
    "q.r/s.t",
]
PATHS = [
    "S/a",
    "S/a.w",
    "S/b/0/w",
    "S/b/1/w",
    "T/b/w",
    ".x.y",
    "x./y",
    "y.",
    "z/bak",
    "z~.w",
    "q/r%2Fs/t",
]
STATE = {key: torch.full((2,), float(i)) for i, key in enumerate(KEYS)}


@pytest.fixture
def m(mount, tmp_path):
    torch.save(STATE, tmp_path / "a.pt")
    return mount(tmp_path / "a.pt", "nest")


def keys(m):
    return {key: KEYS[int(tensor[0])] for key, tensor in torch.load(m.path).items()}


def notes(file):
    return [(name, os.getxattr(file, name)) for name in sorted(os.listxattr(file))]


def test_where_keys_split(m):
    assert sorted(m.index()) == sorted(PATHS)
    assert [m.xattr(path, "name") for path in PATHS] == KEYS
    m.sh("test -s .npy/S/b/0/w.npy -a -s .text/S/b/0/w -a -f .stats/S/b/0/w -a -s .png/S/b/0/w.png")


def test_every_name_of_every_fixture_has_its_bytes_and_its_key(tmp_path):
    def tensors(options):
        run(f"ckptfs -o {options} {path} {tmp_path}")
        try:
            files = [file for file in (tmp_path / "params").rglob("*") if file.is_file()]
            return sorted(
                (str(file).replace("/", "."), notes(file), file.read_bytes()) for file in files
            )
        finally:
            run(f"ckptfs umount {tmp_path}")

    stride, mounted = 4 if os.environ.get("SANITIZED") else 1, 0
    for path in sorted(FIXTURES.glob("*/*"))[::stride]:
        if os.system(f"ckptfs ls {path} > /dev/null 2>&1") == 0:
            nested, flat = tensors("ro,nest"), tensors("ro")
            # A name that is too long for a file is cut at another place.
            assert sorted(each[1:] for each in nested) == sorted(each[1:] for each in flat), path
            assert all(each in nested for each in flat if "%~" not in each[0]), path
            mounted += 1
    assert mounted > 90 // stride


@pytest.mark.parametrize("fixture", [*STATE_DICTS, "names.safetensors", OTHERS[0]])
def test_names_come_back_from_a_new_prefix(mount, fixture):
    m = mount(f"torch/{fixture}", "nest")
    before, top = dict(facts(load(m.path))), "params/model" if fixture == OTHERS[0] else "params"
    m.sh(
        f"cd {top}; mkdir new; find . -mindepth 1 -maxdepth 1 ! -name new ! -name '.*' ! -name % ! -name '%2E*' -exec mv -t new {{}} +"
    )
    m.umount()
    moved = load(m.path)
    assert sum("new." in key for key in moved) >= 3 and len(moved) == len(before)
    m.mount("nest")
    m.sh(f"cd {top}; mv new/* .")
    m.umount()
    assert dict(facts(load(m.path))) == before


def test_folders_are_prefixes(m):
    m.sh("cd params; rm -r T; mv S/b/* S/; mkdir -p e/f u; mv S/1 u/v.w; mv S/a S/0/a")
    m.commit()
    assert m.sh("ckptfs status .; ls -d params/e/f params/S/b params/u/v.w/w").count("\n") == 4
    moved = {"S.0.a": "S.a", "S.a.w": "S.a.w", "S.0.w": "S.b.0.w", "u.v.w.w": "S.b.1.w"}
    assert keys(m) == moved | {key: key for key in KEYS[5:]}
    m.sh("ckptfs undo .")
    assert list(keys(m)) == KEYS and sorted(m.index()) == sorted(PATHS)


@pytest.mark.parametrize(
    "command", ["touch S/b.0.w", "mv y. T.b.w", "mv -n y. T.b.w", "ln y. S/b/1.w", "cp y. T/b.w"]
)
def test_a_second_path_for_a_key_is_refused(m, command):
    error = "Operation not permitted" if command.startswith("mv") else "File exists"
    assert error in said(f"cd params; {command}", m.dir, code=1)
    m.umount()
    assert list(keys(m).items()) == list(zip(KEYS, KEYS, strict=True))


def test_undo_spells_a_prefix_anew_and_an_open_file_stays_its_tensor(m):
    m.sh("mv params/T params/u.v; ckptfs commit .; rm params/y.; ckptfs commit .")
    with open(m.dir / "params/u.v/b/w", "rb"):
        m.sh("ckptfs undo .; ckptfs status .; test -f params/u/v/b/w")
    assert keys(m)["u.v.b.w"] == "T.b.w" and "y." in keys(m)


def test_unsaved_edits_come_back_under_nest_alone(m):
    m.umount()
    m.mount("nest,batch")
    m.sh("cd params; mkdir -p n/o; mv S/b n/o/; cp T/b/w S/a; rm -r T")
    m.umount_leaving_unsaved()
    m.mount("")
    assert "with -o nest" in said("ckptfs restore .", m.dir, code=1)
    m.umount()
    m.mount("nest")
    m.sh("ckptfs restore .")
    m.umount()
    moved = {"S.a": "T.b.w", "S.a.w": "S.a.w", "n.o.b.0.w": "S.b.0.w", "n.o.b.1.w": "S.b.1.w"}
    assert keys(m) == moved | {key: key for key in KEYS[5:]}


def test_a_layers_values_go_with_it(mount):
    m = mount("forms/layer-values.pt", "nest")
    m.sh("cd params/h; rm -r 1; mv 2 1; echo 7 > ../../meta/h/0/_extra_state")
    m.umount()
    found = {k: int(v[0]) if torch.is_tensor(v) else v for k, v in torch.load(m.path).items()}
    assert found == {
        "top._extra_state": 9,
        "h.0.weight": 0,
        "h.0._extra_state": 7,
        "h.1.weight": 2,
        "h.1._extra_state": 12,
        "h.1.inner._extra_state": {"a": 1},
    }


def test_restoring_takes_the_paths_that_were_typed(mount):
    m = mount("torch/state.safetensors", "nest,batch")
    m.sh("mv params/0/bias params/x.y; ckptfs commit .; mv params/0/weight params/x")
    m.umount_leaving_unsaved()
    m.mount("nest")
    m.sh("test -f params/x/y; ckptfs restore .; test -f params/x.y; ckptfs commit .")
    assert {"x", "x.y"} < load(m.path).keys()
