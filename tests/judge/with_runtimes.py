"""What the tests of GGUF and ONNX share."""

import hashlib
import os
import re
from pathlib import Path

import pytest
from conftest import ROOT, run

CORPUS = Path(os.environ["CORPUS"]).with_name("corpus-gguf-onnx")


def published(pattern):
    """A pytest parameter for each corpus file that has a table; with none, the test is skipped."""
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


def recipes(page):
    """The recipes in the first code block of a page of docs/, by the comment above each."""
    text = (ROOT / "docs" / page).read_text().split("```")[1]
    return dict(re.findall(r"^# (.*)\n((?:[^#\n].*\n)+)", text, re.M))


def follow_recipe(m, commands, model):
    """Runs a recipe in the folder above the mount, and then unmounts."""
    (m.dir.parent / "mnt").symlink_to(m.dir)
    run(commands.replace(f" {model} ", f" {m.path} "), m.dir.parent)
    m.umount()
