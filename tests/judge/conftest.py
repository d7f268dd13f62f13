"""Real mounts for the tests that a framework judges."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FIXTURES = Path(os.environ["FIXTURES"])


# The tests of `convert` start from these fixtures, one of each format.
SOURCES = [
    "paddle2/net",
    "paddle3/net",
    "paddle2/separate",
    "paddle2/sliced2.pdparams",
    "paddle3/nested.pdstates",
]
SOURCES += [
    f"torch/{name}"
    for name in ("training.pt", "legacy.pt", "views.pt", "script.ptl", "frozen.flat.ptl")
]
SOURCES += [
    f"torch/{name}"
    for name in ("parameters.flat.bin", "parameters.zip.bin", "state.safetensors", "shards")
]


def finish(command, cwd=None, code=0):
    """Runs a command under `bash -e`, and checks its exit code.

    Bash goes on after `! command`, so that form checks nothing unless it comes last.
    """
    done = subprocess.run(["bash", "-euc", command], cwd=cwd, capture_output=True, check=False)
    assert done.returncode == code, (command, done.stdout, done.stderr)
    return done


def run(command, cwd=None, code=0):
    """What the command writes to standard output."""
    return finish(command, cwd, code).stdout.decode()


def said(command, cwd=None, code=0):
    """What the command writes to standard error."""
    return finish(command, cwd, code).stderr.decode()


def files_of(path):
    """The bytes of a file, or of each file in a folder, by name."""
    return {each.name: each.read_bytes() for each in (path.iterdir() if path.is_dir() else [path])}


def count_steps(path):
    """How many steps of a checkpoint's history can be undone."""
    return len(json.loads(run(f"ckptfs history --json {path}")))


def titled_recipes(page):
    """The shell block under each third-level heading of a page of docs/, by that heading."""
    text = (ROOT / "docs" / page).read_text()
    return dict(re.findall(r"### ([^\n]*)\n.*?```sh\n(.*?)```", text, re.S))


def replay(page, cwd, failing, ignored=None):
    """Runs the commands of a page's console blocks, which must print what the page shows.

    Those that start with one of the texts in `failing` must exit 1, and all others 0.
    """
    blocks = "".join(re.findall(r"```console\n(.*?)```", page.read_text(), re.S))
    steps = [step.split("\n", 1) for step in re.split(r"^\$ ", blocks, flags=re.M)[1:]]
    assert steps
    try:
        for command, shown in steps:
            code = int(command.startswith(failing))
            lines = run(f"{{ {command}; }} 2>&1", cwd, code).splitlines(keepends=True)
            assert "".join(line for line in lines if not ignored or ignored not in line) == shown
    finally:
        run("! mountpoint -q mnt || ckptfs umount --discard mnt", cwd)


class Mount:
    """The checkpoint at `path`, mounted on `dir`."""

    def __init__(self, path, folder, options):
        self.path, self.dir = path, folder
        folder.mkdir()
        self.mount(options)

    def mount(self, options=""):
        run(f"ckptfs -o '{options}' '{self.path}' '{self.dir}'")

    def sh(self, command, code=0):
        return run(command, self.dir, code)

    def umount(self):
        run(f"ckptfs umount '{self.dir}'")

    def umount_leaving_unsaved(self):
        """Unmounts with edits pending, and waits until the daemon has kept them and ended."""
        run(f"fusermount3 -u {self.dir}")
        run(f"until test -f {self.path}.unsaved/manifest.json; do sleep .05; done")
        run(f"flock {self.path} true")

    def daemon_pid(self):
        return run(f"pgrep -f 'ckptfs .* {self.dir}$'").split()[0]

    def commit(self):
        run(f"ckptfs commit '{self.dir}'")

    def read(self, name):
        return (self.dir / "params" / name).read_bytes()

    def write(self, name, data):
        (self.dir / "params" / name).write_bytes(data)

    def text(self, path):
        return (self.dir / path).read_text().removesuffix("\n")

    def xattr(self, name, key):
        return os.getxattr(self.dir / "params" / name, f"user.{key}").decode()

    def index(self):
        rows = [line.split("\t") for line in self.text("index.tsv").split("\n")[1:]]
        return {path: (dtype, shape) for path, dtype, shape, _ in rows}

    def replaced_during(self, action):
        """How many times the checkpoint's file is replaced by an action and the commit after it."""
        inodes = [self.path.stat().st_ino]
        action()
        inodes.append(self.path.stat().st_ino)
        self.commit()
        inodes.append(self.path.stat().st_ino)
        return (inodes[0] != inodes[1]) + (inodes[1] != inodes[2])


@pytest.fixture
def mount(tmp_path):
    """Mounts a copy of a fixture, or with `inside`, that file of the copy."""
    mounts = []

    def make(fixture, options="", inside=""):
        source = FIXTURES / fixture
        copy = tmp_path / f"copy{len(mounts)}" / source.name
        copy.parent.mkdir()
        (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)
        run(f"chmod -R u+w '{copy}'")
        mounts.append(Mount(copy / inside, tmp_path / f"mnt{len(mounts)}", options))
        return mounts[-1]

    yield make
    for each in mounts:
        if os.path.ismount(each.dir):
            run(f"ckptfs umount --discard '{each.dir}'")
