"""Random Python objects with tensors in them, and a description of one that has all its types."""

import collections
import types

import numpy as np
import torch


class Plain:
    def __init__(self, content):
        self.content = content


class Slotted:
    __slots__ = ["content"]

    def __init__(self, content):
        self.content = content

    def __getstate__(self):
        return [self.content]

    def __setstate__(self, state):
        (self.content,) = state


class Called(Plain):
    def __reduce__(self):
        return Called, (self.content,)


def fill(target, state):
    target.content = state["content"]


class Filled(Plain):
    def __reduce__(self):
        return Filled, (None,), {"content": self.content}, None, None, fill


class Table(dict):
    pass


class Row(list):
    pass


Point = collections.namedtuple("Point", "x y")
SCALARS = [None, True, 0, -1, 300, 2**31, -(2**63), 2**70, 0.1, float("inf"), "", "猫\n\\u"]
SCALARS += [b"", b"\0\xff", bytearray(b"ab"), 1j, range(3), np.float32(1.5), {1}, frozenset("a")]
ODD_KEYS = [7, -1, 0.5, (1, 2), None, False, b"k"]


def by_value(content):
    """Wraps the content in a local class with a closure, which only dill and cloudpickle save."""

    def closure(n=2):
        return closure(n - 1) + 1 if n else 0

    class Local:
        def method(self):
            return closure(), type(self) is Local

    closure.note, instance = "attribute", Local()
    instance.content, instance.function = content, closure
    return instance


class Maker:
    """Makes random values, in which no two tensors have the same elements."""

    def __init__(self, random, local):
        self.random, self.local, self.count, self.made = random, local, 0, []

    def tensor(self):
        self.count += 1
        array = np.arange(6, dtype="float32").reshape(2, 3) + 8 * self.count
        forms = [array, np.asfortranarray(array), torch.tensor(array), torch.tensor(array).t()]
        return self.random.choice([*forms, torch.nn.Parameter(torch.tensor(array))])

    def mapping(self, depth, kind=dict):
        keys = [f"k{i}" for i in range(self.random.randrange(4))]
        keys += self.random.sample(ODD_KEYS, self.random.choice([0, 0, 2]))
        return kind({key: self.value(depth) for key in keys})

    def wrapper(self, depth):
        kinds = [Plain, Slotted, Called, Filled] + [by_value] * 2 * self.local
        made = self.random.choice(kinds)(self.value(depth))
        if type(made) is Plain and self.random.random() < 0.5:
            made.cycle = (made, [made])
        return made

    def value(self, depth):
        r = self.random
        if depth == 0 or r.random() < 0.3:
            return r.choice([self.tensor, lambda: r.choice(SCALARS + self.made)])()
        items = (self.value(depth - 1) for _ in range(r.randrange(4)))
        mappings = [dict, dict, collections.OrderedDict, Table]
        mappings.append(lambda entries: collections.defaultdict(list, entries))
        makers = [
            lambda: self.mapping(depth - 1, r.choice(mappings)),
            lambda: r.choice([list, tuple, Row, collections.deque])(items),
            lambda: Point(self.value(depth - 1), 1),
            lambda: self.wrapper(depth - 1),
        ]
        self.made.append(r.choices(makers, [4, 3, 1, 4])[0]())
        return self.made[-1]


def is_tensor(value):
    return isinstance(value, np.ndarray | torch.Tensor)


def elements(tensor):
    return tensor.detach().numpy() if torch.is_tensor(tensor) else tensor


def describe(value, seen):
    """Spells out a value with its types. `seen` gathers mutable objects, to show shared ones."""
    kind = type(value).__name__
    if isinstance(value, tuple):
        return kind, [describe(item, seen) for item in value]
    if isinstance(value, set | frozenset | bytearray) or type(value) in map(type, SCALARS):
        return kind, repr(value)
    if id(value) in seen:
        return "again", list(seen).index(id(value))
    seen[id(value)] = value
    if is_tensor(value):
        array = elements(value)
        grad = getattr(value, "requires_grad", None)
        return kind, str(array.dtype), array.shape, array.tobytes(), grad
    parts = [getattr(value, "default_factory", None)]
    if isinstance(value, dict):
        parts += [(repr(key), describe(item, seen)) for key, item in value.items()]
    elif isinstance(value, list | collections.deque):
        parts += [describe(item, seen) for item in value]
    elif isinstance(value, types.FunctionType):
        parts.append(value())
    elif hasattr(value, "method"):
        parts.append(value.method())
    attributes = {"content": value.content} if type(value) is Slotted else {}
    attributes.update(getattr(value, "__dict__", {}))
    return kind, parts, [(key, describe(item, seen)) for key, item in attributes.items()]
