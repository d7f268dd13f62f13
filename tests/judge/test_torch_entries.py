"""Which entry of a ZIP archive is read."""

import shutil
import zipfile

import numpy as np
from conftest import FIXTURES, run, said


def test_an_entry_is_not_hidden_by_a_later_one_in_another_case(tmp_path):
    shutil.copy(FIXTURES / "torch/state.pt", tmp_path / "a.pt")
    with zipfile.ZipFile(tmp_path / "a.pt", "a") as archive:
        (name,) = (each for each in archive.namelist() if each.endswith("/data/0"))
        archive.writestr(name.replace("/data/", "/DATA/"), bytes(len(archive.read(name))))
    found = run("ckptfs ls --stats a.pt", tmp_path)
    assert found == run(f"ckptfs ls --stats {FIXTURES}/torch/state.pt")


def test_arrays_whose_names_differ_only_in_case_stay_apart(tmp_path):
    np.savez(tmp_path / "a.npz", a=np.zeros(2), A=np.ones(2), b=np.ones(1))
    run("ckptfs edit a.npz -- mv params/b params/c", tmp_path)
    found = {name: array.tolist() for name, array in np.load(tmp_path / "a.npz").items()}
    assert found == {"a": [0, 0], "A": [1, 1], "c": [1]}


def test_a_byte_order_that_cannot_be_read_is_not_taken_for_little(tmp_path):
    with (
        zipfile.ZipFile(FIXTURES / "exported/net.pt2") as old,
        zipfile.ZipFile(tmp_path / "a.pt2", "w") as new,
    ):
        for name in old.namelist():
            method = zipfile.ZIP_DEFLATED if name.endswith("/byteorder") else zipfile.ZIP_STORED
            new.writestr(name, old.read(name), method)
        entry = next(each for each in new.infolist() if each.compress_type)
    with open(tmp_path / "a.pt2", "r+b") as file:
        file.seek(entry.header_offset + 30 + len(entry.filename))
        file.write(b"\xff")
    assert "cannot load" in said("ckptfs ls a.pt2", tmp_path, code=1)
