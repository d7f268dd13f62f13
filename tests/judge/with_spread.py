"""What the tests of distributed checkpoints share, under torch and under Paddle."""

import os
import shutil
from pathlib import Path

from conftest import FIXTURES, said

PUBLISHED = Path(os.environ["CORPUS"] + "-distributed")


def copy_of(fixture, tmp_path):
    return shutil.copytree(FIXTURES / fixture, tmp_path / "copy")


def refusal(folder):
    """Checks that `convert` and `ls` both refuse a checkpoint, and gives the message of `ls`."""
    said(f"ckptfs convert {folder} {folder}.safetensors", code=1)
    assert not Path(f"{folder}.safetensors").exists()
    return said(f"ckptfs ls {folder}", code=1)


def flip(path, place):
    data = bytearray(path.read_bytes())
    data[place] ^= 1
    path.write_bytes(data)
