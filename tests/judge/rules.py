"""Random edits through a mount, beside a simple model of the rules for writing."""

import contextlib
import os
import random

import numpy as np
import pytest
from conftest import run


class Tensor:
    """`shown` is what the mount has, and `stored` what the checkpoint has: (dtype, shape, bytes)."""

    def __init__(self, shown, stored):
        self.shown, self.stored = shown, stored

    def size(self):
        return int(np.prod(self.shown[1])) * np.dtype(self.shown[0]).itemsize

    def valid(self):
        return len(self.shown[2]) == self.size()


class Player:
    def __init__(self, mount, load, can, batch, seed):
        self.m, self.load, self.batch = mount, load, batch
        self.ties = "ties" in can
        self.random = random.Random(seed)
        self.names, by_inode = {}, {}
        for name, facts in load(mount.path).items():
            self.names[name] = by_inode.setdefault(
                self.path(name).stat().st_ino, Tensor(facts, facts)
            )
        self.count = 0
        moves = "overwrite patch spoil append swap_in recreate revert commit"
        extra = "rename rename_over link remove reshape cast add" if "all" in can else can
        self.moves = [getattr(self, name) for name in f"{moves} {extra}".split()]

    def path(self, name):
        return self.m.dir / "params" / name

    def fresh_name(self):
        self.count += 1
        return f"{self.random.choice('amz')}{self.count}"

    def values(self, tensor):
        dtype, count = tensor.shown[0], int(np.prod(tensor.shown[1]))
        return (
            np.array([self.random.randint(-99, 99) for _ in range(count)]).astype(dtype).tobytes()
        )

    def store_valid_tensors(self):
        for tensor in self.names.values():
            if tensor.valid():
                tensor.stored = tensor.shown

    def write(self, name, mode, data, result):
        """One open, write and close. A valid result commits, and takes all else that is valid along."""
        tensor = self.names[name]
        tensor.shown = (*tensor.shown[:2], result)
        with (
            contextlib.nullcontext() if tensor.valid() else pytest.raises(OSError, match="Invalid")
        ):
            with open(self.path(name), mode) as file:
                file.write(data)
        if tensor.valid() and not self.batch:
            self.store_valid_tensors()

    def overwrite(self, name, tensor):
        data = self.values(tensor)
        self.write(name, "wb", data, data)

    def patch(self, name, tensor):
        data = self.values(tensor)[: np.dtype(tensor.shown[0]).itemsize]
        self.write(name, "r+b", data, data + tensor.shown[2][len(data) :])

    def spoil(self, name, tensor):
        if tensor.stored:
            size = self.random.randrange(min(tensor.size(), len(tensor.shown[2]) + 1))
            os.truncate(self.path(name), size)
            tensor.shown = (*tensor.shown[:2], tensor.shown[2][:size])

    def append(self, name, tensor):
        if len(tensor.shown[2]) < tensor.size():
            rest = bytes(tensor.size() - len(tensor.shown[2]))
            self.write(name, "ab", rest, tensor.shown[2] + rest)

    def swap_in(self, name, tensor):
        tensor.shown = (*tensor.shown[:2], self.values(tensor))
        self.path(".new").write_bytes(tensor.shown[2])
        self.path(".new").rename(self.path(name))
        if not self.batch:
            self.store_valid_tensors()

    def recreate(self, name, tensor):
        if name in self.committed and tensor.stored:
            self.path(name).unlink()
            self.overwrite(name, tensor)

    def revert(self, name, tensor):
        if (
            self.committed.get(name) is tensor
            and list(self.names.values()).count(tensor) == 1
            and self.untouched
        ):
            run(f"ckptfs revert {self.m.dir} params/{name}")
            tensor.shown = tensor.stored

    def rename(self, name, tensor):
        new = self.fresh_name()
        self.path(name).rename(self.path(new))
        self.names[new] = self.names.pop(name)
        self.untouched = False

    def rename_over(self, name, tensor):
        other = self.random.choice(sorted(self.names))
        whole = tensor.valid() and self.committed.get(name) is tensor and other in self.committed
        if (
            whole
            and self.names[other] is not tensor
            and len(self.names) > 5
            and not self.m.path.is_dir()
        ):
            self.path(name).rename(self.path(other))
            self.names[other] = self.names.pop(name)
            self.untouched = False
            if not self.batch:
                self.store_valid_tensors()

    def link(self, name, tensor):
        if tensor.valid() and tensor.stored:
            new = self.fresh_name()
            os.link(self.path(name), self.path(new))
            tied = self.path(name).samefile(self.path(new))
            assert tied == self.ties or "sliced" in self.m.path.name  # pieces cannot be tied
            self.names[new] = tensor if tied else Tensor(tensor.shown, None)
            self.untouched = False

    def remove(self, name, tensor):
        if len(self.names) > 5:
            self.path(name).unlink()
            del self.names[name]
            self.untouched = False

    def reshape(self, name, tensor):
        count = int(np.prod(tensor.shown[1]))
        shape = self.random.choice([(count,), (1, count), (count, 1)])
        os.setxattr(self.path(name), "user.shape", str(shape).encode())
        tensor.shown = (tensor.shown[0], shape, tensor.shown[2])

    def cast(self, name, tensor):
        dtype, shape, data = tensor.shown
        if tensor.valid() and dtype.startswith("float"):
            new = self.random.choice(["float32", "float64"])
            values = np.frombuffer(data, dtype).astype(new)
            if np.isfinite(values).all():
                os.setxattr(self.path(name), "user.cast", new.encode())
                tensor.shown = (new, shape, values.tobytes())

    def add(self, name, tensor):
        new, array = self.fresh_name(), np.arange(self.random.randint(1, 5), dtype="int32")
        np.save(self.m.dir / f".npy/{new}.npy", array)
        self.names[new] = Tensor(("int32", array.shape, array.tobytes()), None)
        if not self.batch:
            self.store_valid_tensors()

    def commit(self, *_):
        whole = all(tensor.valid() for tensor in self.names.values())
        run(f"ckptfs commit {self.m.dir}", code=0 if whole else 1)
        if whole or not self.batch:
            self.store_valid_tensors()
            self.note_commit()
        assert self.load(self.m.path) == self.checkpoint

    def note_commit(self):
        self.committed, self.untouched = dict(self.names), True
        self.checkpoint = {name: tensor.stored for name, tensor in self.names.items()}

    def play(self, steps):
        self.note_commit()
        for _ in range(steps):
            name, move = self.random.choice(sorted(self.names)), self.random.choice(self.moves)
            print(move.__name__, name)
            move(name, self.names[name])
            assert {n: self.m.read(n) for n in os.listdir(self.path(""))} == {
                n: t.shown[2] for n, t in self.names.items()
            }
        for name, tensor in self.names.items():
            self.append(name, tensor)
        self.commit()


def check_random_edits(mount, load, can, options):
    """`can` names the moves that the format allows beyond writing bytes, and whether it has ties."""
    seed, steps = int(os.environ.get("SEED", "1")), int(os.environ.get("STEPS", "150"))
    Player(mount, load, can, options == "batch", f"{seed} {mount.path.name} {options}").play(steps)
