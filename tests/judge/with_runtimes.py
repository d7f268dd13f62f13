"""What the tests of GGUF and ONNX share."""

import hashlib
import os
import re
from pathlib import Path

import pytest
from conftest import run

ROOT = Path(__file__).parents[2]
CORPUS = Path(os.environ["CORPUS"]).with_name("corpus-gguf-onnx")


def published(pattern):
    """Parameters for the corpus's files that have a table, or one that is skipped."""
    tables = sorted(CORPUS.glob(f"{pattern}/*.expected.tsv"))
    absent = pytest.param(None, marks=pytest.mark.skip(reason="the corpus is not here"))
    return [
        pytest.param(t.with_name(t.name.removesuffix(".expected.tsv")), id=t.parent.name)
        for t in tables
    ] or [absent]


def table(path, suffix):
    return [line.split("\t") for line in Path(f"{path}{suffix}").read_text().splitlines()]


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def files_of(path):
    """The bytes of a file, or of each in a folder."""
    return {each.name: each.read_bytes() for each in (path.iterdir() if path.is_dir() else [path])}


def recipes(page):
    text = (ROOT / "docs" / page).read_text().split("```")[1]
    return dict(re.findall(r"^# (.*)\n((?:[^#\n].*\n)+)", text, re.M))


def follow_recipe(m, commands, model, code=0):
    """Runs a recipe in the folder above the mount, and gives what it prints."""
    (m.dir.parent / "mnt").symlink_to(m.dir)
    printed = run(commands.replace(f" {model} ", f" {m.path} "), m.dir.parent, code)
    m.umount()
    return printed
