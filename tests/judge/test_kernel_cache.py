"""Random edits through a real mount, beside readers: the kernel must keep nothing that is stale.

After each edit, every path that has ever existed is looked at as any program would, which lets the
kernel answer from its cache. The tree is then listed in a way that only the daemon can answer.
"""

import contextlib
import ctypes
import os
import random
import stat
import struct
import subprocess
import threading
import time
from collections import Counter

import pytest

LIBC = ctypes.CDLL(None, use_errno=True)
AT_FDCWD, AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, RENAME_EXCHANGE = -100, 0x2000, 0x7FF, 2
NAMES = ["a", "b", "0", "1", "model", "state", "0.bias", ".t", "a~"]
TOPS = ["params", "meta", ".npy", ".text", "program/blocks/0/vars"]


def look(path, flags=0):
    """The inode, mode, link count, size and xattrs, or None if there is no such path."""
    answer = ctypes.create_string_buffer(256)
    if LIBC.statx(AT_FDCWD, os.fsencode(path), flags, STATX_BASIC_STATS, answer) != 0:
        return None
    links, mode, inode, size = struct.unpack_from("=16xI8xH2xQQ", answer)
    try:
        xattrs = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    except OSError as error:
        xattrs = error.errno
    return inode, mode, links, size, xattrs


def from_daemon(path, found):
    """Looks at each path below `path` past the kernel's cache, which never holds a listing."""
    with contextlib.suppress(FileNotFoundError):
        for entry in list(os.scandir(path)):
            found[entry.path] = look(entry.path, AT_STATX_FORCE_SYNC)
            assert found[entry.path][0] == entry.inode(), entry.path
            if entry.is_dir():
                from_daemon(entry.path, found)
    return found


class Editing:
    def __init__(self, m, batch, seed):
        self.m, self.batch, self.dice, self.held = m, batch, random.Random(seed), []
        self.tops = [str(m.dir / top) for top in TOPS if (m.dir / top).is_dir()]
        self.settled = self.listed()  # None while an edit is under way
        self.known = sorted(self.settled)
        self.running, self.stale, self.checks, self.done = True, [], 0, Counter()

    def listed(self):
        found = {}
        for top in self.tops:
            from_daemon(top, found)
        return found

    def read(self, seed):
        dice = random.Random(seed)
        while self.running:
            truth, path = self.settled, dice.choice(self.known)
            seen = look(path)
            if truth is not None and truth is self.settled:
                self.checks += 1
                if seen != truth.get(path):
                    self.stale.append((path, seen, truth.get(path)))
            with contextlib.suppress(OSError), open(path, "rb") as file:
                file.read(64)
            time.sleep(0.0005)

    def command(self, name, *words):
        print(name, *words)
        done = subprocess.run(
            ["ckptfs", name, self.m.dir, *words], capture_output=True, check=False
        )
        assert done.returncode in (0, 1, 2), done
        self.done[name] += done.returncode == 0

    def edit(self):
        dice, top = self.dice, str(self.m.dir)
        area = dice.choice(self.tops[:1] * 5 + self.tops)
        near = [path for path in self.present if path.startswith(area + "/")] or [area + "/a"]
        folders = [area] + [path for path in near if os.path.isdir(path)]
        path = dice.choice(near)
        other = dice.choice([dice.choice(near), f"{dice.choice(folders)}/{dice.choice(NAMES)}"])

        def write(target, data):
            with open(target, "wb") as file:
                file.write(data)

        def tool(*words):
            subprocess.run(words, capture_output=True, check=False)

        def reshape():
            write(path, bytes(4 * count))
            os.setxattr(path, "user.dtype", b"float32")
            os.setxattr(path, "user.shape", b"%d" % count)

        count = dice.randrange(1, 9)
        moves = [
            (4, "rename", lambda: os.rename(path, other)),
            (
                1,
                "exchange",
                lambda: LIBC.renameat2(
                    AT_FDCWD, os.fsencode(path), AT_FDCWD, os.fsencode(other), RENAME_EXCHANGE
                ),
            ),
            (2, "link", lambda: os.link(path, other)),
            (4, "remove", lambda: tool("rm", "-r", path)),
            (1, "mkdir", lambda: os.mkdir(other)),
            (2, "copy", lambda: os.path.isfile(path) and tool("cp", "-a", path, other)),
            (2, "write a number", lambda: write(path, b"%d\n" % 10**count)),
            (3, "overwrite", lambda: write(path, dice.randbytes(os.path.getsize(path)))),
            (1, "truncate", lambda: os.truncate(path, count)),
            (2, "reshape", reshape),
            (2, "cast", lambda: os.setxattr(path, "user.cast", b"float64")),
            (1, "hold", lambda: self.held.append(os.open(path, os.O_RDONLY))),
            (1, "revert one", lambda: self.command("revert", path)),
        ]
        _, name, move = dice.choices(moves, [weight for weight, _, _ in moves])[0]
        print(name, path.removeprefix(top), other.removeprefix(top))
        with contextlib.suppress(OSError):
            move()

    def step(self, action, *words):
        self.present, self.settled = sorted(self.settled), None
        action(*words)
        # A quiet second would commit in the middle of the comparison, so a mount that has them is
        # made to commit now.
        if not self.batch:
            self.command("commit")
        cached = {path: look(path) for path in self.known}
        truth = self.listed()
        assert {path: seen for path, seen in cached.items() if seen != truth.get(path)} == {}
        self.known = sorted({*self.known, *truth})
        self.settled = truth
        for path, (_, mode, _, size, _) in truth.items():
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    assert len(file.read()) == size, path

    def round(self):
        for _ in range(self.dice.randint(1, 3)):
            self.step(self.edit)
        for name in ["commit", "revert", "undo", "redo"][: self.dice.choice([2, 2, 3, 4])]:
            self.step(self.command, name)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "1"))))
@pytest.mark.parametrize(
    ("fixture", "options"),
    [
        ("torch/nested.pt", "batch"),
        ("torch/nested.pt", ""),
        ("torch/state.pt", "batch,nest"),
        ("torch/roomy.safetensors", "batch"),
        ("paddle3/net", ""),
    ],
)
def test_nobody_sees_a_stale_name_size_or_xattr(mount, fixture, options, seed):
    m = mount(fixture, options)
    editing = Editing(m, "batch" in options, f"{fixture} {options} {seed}")
    readers = [threading.Thread(target=editing.read, args=[number]) for number in range(3)]
    for reader in readers:
        reader.start()
    try:
        for _ in range(10):
            editing.round()
    finally:
        editing.running = False
        for reader in readers:
            reader.join()
        for descriptor in editing.held:
            os.close(descriptor)
    assert editing.stale == []
    assert editing.checks > 0 and editing.done["undo"] > 0
