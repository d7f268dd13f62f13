"""Small graphs that each framework builds for itself, whole or cut, and the tests that all share.

A graph is a list of steps, and value N is the result of step N, a matrix of four columns. A module
that imports these tests has a fixture `kit`, whose `build` saves some steps with given inputs and
outputs, and whose `predict` runs what was saved.
"""

import json
import os
import random
import re
import shutil
from collections import namedtuple

import numpy as np
import pytest
from conftest import count_steps, files_of, run, said

Step = namedtuple("Step", "kind a b", defaults=(None, None))
# "left" and "right" are the two results of one op. A loop starts from a and uses b inside, and a
# branch uses both inside.
KINDS = ["dense", "tanh", "leaky", "add", "mul", "left", "loop", "branch"]
OPS = "program/blocks/0/ops"


def weight(number):
    return np.random.default_rng(number).uniform(-1, 1, (4, 4)).astype("float32")


def sample(number, rows=2):
    return np.random.default_rng(number + 1000).uniform(-1, 1, (rows, 4)).astype("float32")


def needed(steps, feeds, fetches):
    wanted = set(fetches)
    for number in reversed(range(len(steps))):
        if number in wanted and number not in feeds:
            wanted |= {each for each in steps[number][1:] if each is not None}
    return sorted(wanted)


def random_graph(dice):
    steps = [Step("input"), Step("input")]
    while len(steps) < 9:
        kind = dice.choice(KINDS)
        a, b = (dice.randrange(max(0, len(steps) - 4), len(steps)) for _ in "ab")
        steps.append(Step(kind, a, None if kind in ("dense", "tanh", "leaky") else b))
        steps += [Step("right", a, b)] if kind == "left" else []
    return steps


def leaves(steps):
    return [n for n in range(len(steps)) if all(n not in step[1:] for step in steps)]


def folder_of(name):
    return "program/blocks/0/vars/" + name.replace("/", "%2F")


class Case:
    """A graph that is saved whole, with the framework's names for its values."""

    def __init__(self, kit, tmp_path, steps, **options):
        self.kit, self.steps, self.tmp = kit, steps, tmp_path
        self.folder = tmp_path / "whole"
        self.inputs = [n for n, step in enumerate(steps) if step.kind == "input"]
        self.names = kit.build(self.folder, steps, self.inputs, leaves(steps), **options)
        self.original = files_of(self.folder)

    def listing(self, numbers, between=" "):
        return between.join(self.names[n] for n in numbers)

    def write(self, which, numbers):
        return f"printf '%s\\n' {self.listing(numbers)} > program/{which}"

    def assert_is(self, folder, feeds, fetches, steps=None, names=None, rows=2):
        """Checks that the folder's model computes the same bits as the framework's own."""
        steps, wanted = steps or self.steps, self.tmp / "wanted"
        shutil.rmtree(wanted, ignore_errors=True)
        its_names = self.kit.build(wanted, steps, feeds, fetches)
        ours = self.kit.predict(folder, {(names or self.names)[n]: sample(n, rows) for n in feeds})
        theirs = self.kit.predict(wanted, {its_names[n]: sample(n, rows) for n in feeds})
        assert [each.tobytes() for each in ours.values()] == [
            each.tobytes() for each in theirs.values()
        ]
        return ours, wanted

    def assert_is_pruned(self, folder, feeds, fetches):
        ours, wanted = self.assert_is(folder, feeds, fetches)
        assert tensors(folder) == tensors(wanted)
        assert run(f"ckptfs cat {folder} program/feeds").split() == self.listing(feeds).split()
        assert "nothing to prune" in said(f"ckptfs prune {folder}")
        return ours


def tensors(folder):
    listed = json.loads(run(f"ckptfs ls --json --stats {folder}"))
    return sorted(each["xxh3"] for each in listed["tensors"])


def user_of(m, name, kind):
    """The path of the input through which an op of that kind, in any block, reads a value."""
    slots = sorted(m.dir.glob(f"program/blocks/*/ops/*{kind}*/inputs/*"))
    return next(each.relative_to(m.dir) for each in slots if each.read_text() == name + "\n")


def maker_of(m, name):
    slots = sorted(m.dir.glob(f"{OPS}/*/outputs/*"))
    return next(s.parents[1].relative_to(m.dir) for s in slots if s.read_text() == name + "\n")


def chain(*kinds):
    return [Step("input")] + [Step(kind, n) for n, kind in enumerate(kinds)]


# Value 2 is used inside the loop and the branch, and value 3 enters the loop.
NESTED = [
    Step("input"),
    Step("dense", 0),
    Step("leaky", 1),
    Step("tanh", 1),
    Step("loop", 3, 2),
    Step("branch", 4, 2),
    Step("loop", 5, 1),
    Step("dense", 6),
]


@pytest.fixture
def case(kit, tmp_path):
    return lambda steps, **options: Case(kit, tmp_path, steps, **options)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CUTS", "12"))))
def test_random_cut(case, mount, seed):
    dice = random.Random(seed)
    c = case(random_graph(dice))
    fetches = dice.sample(range(2, len(c.steps)), dice.randint(1, 3))
    chosen = dice.sample(range(len(c.steps)), dice.randint(0, 2)) + c.inputs
    feeds = [n for n in dict.fromkeys(chosen) if n in needed(c.steps, chosen, fetches)]
    if seed % 3 == 0:
        ends = f"--feeds {c.listing(feeds, ',')} --fetches {c.listing(fetches, ',')}"
        run(f"ckptfs convert {ends} {c.folder} {c.tmp}/cut/")
        c.assert_is_pruned(c.tmp / "cut", feeds, fetches)
        assert files_of(c.folder) == c.original
        return
    m = mount(c.folder, dice.choice(["", "batch", "nest"]))
    m.sh(f"{c.write('fetches', fetches)}; {c.write('feeds', feeds)}")
    if seed % 3 == 1:
        m.commit()
        c.assert_is(m.path, feeds, fetches)
    m.sh("ckptfs prune .; ckptfs commit .")
    assert [n.removesuffix(".out") for n in m.text("program/fetches").split()] == c.listing(
        fetches
    ).split()
    m.umount()
    c.assert_is_pruned(m.path, feeds, fetches)
    steps = count_steps(m.path)
    run(f"ckptfs undo -n {steps} {m.path}")
    assert files_of(m.path) == c.original


@pytest.mark.parametrize(
    ("feeds", "fetches"), [([0], [2]), ([0], [5, 2]), ([2, 3], [4]), ([5, 1], [7])]
)
def test_a_cut_around_blocks(case, mount, feeds, fetches):
    c = case(NESTED)
    m = mount(c.folder)
    m.sh(f"{c.write('fetches', fetches)}; {c.write('feeds', feeds)}; ckptfs prune .")
    live = run("find . -type f | sort | xargs tail -n +1 | cksum", m.dir)
    m.umount()
    c.assert_is_pruned(m.path, feeds, fetches)
    m.mount()
    assert run("find . -type f | sort | xargs tail -n +1 | cksum", m.dir) == live


def test_an_output_is_added_and_all_are_renamed(case, mount):
    c = case(NESTED)
    m = mount(c.folder)
    m.sh(f"echo {c.names[2]} >> program/fetches")
    first = m.text("program/fetches").split()[0]
    if not (m.dir / folder_of(first)).exists():
        first = next(m.dir.glob(f"{OPS}/*.fetch/inputs/0")).read_text().strip()
    for old, new in (c.names[0], "image"), (first, "logits"), (c.names[2], "features"):
        m.sh(f"mv {folder_of(old)} {folder_of(new)}")
    m.commit()
    assert (m.text("program/feeds"), m.text("program/fetches")) == ("image", "logits\nfeatures")
    found, _ = c.assert_is(m.path, [0], [7, 2], names={0: "image"})
    assert list(found) == ["logits", "features"]
    assert len(re.findall(r"=features[,)]", m.text("program/listing.txt").split("block 1")[1])) > 1


@pytest.mark.parametrize("kind", ["tanh", "leaky"])
def test_an_op_is_bypassed_and_removed(case, mount, kind):
    steps = [*chain("dense", kind, "tanh"), Step("loop", 1, 3), Step("dense", 4)]
    gone = 3 if kind == "tanh" else 2
    c = case(steps)
    m = mount(c.folder)
    op, slot = (
        maker_of(m, c.names[gone]),
        user_of(m, c.names[gone], "[Mm]ul" if gone == 3 else "anh"),
    )
    m.sh(f"rm -r {op}")
    status = m.sh("ckptfs commit . 2>&1", code=1)
    assert f"{op}: it is removed, but" in status and str(slot.parents[1]) in status
    assert len(status.splitlines()) == 2 and files_of(m.path) == c.original
    m.sh(f"echo {c.names[gone - 1]} > {slot}; ckptfs commit .")
    assert not (m.dir / folder_of(c.names[gone])).exists()
    steps[gone + 1] = Step("loop", 1, 2) if gone == 3 else Step("tanh", 1)
    c.assert_is(m.path, [0], [5], steps)
    assert (m.dir / folder_of(c.names[4])).exists()


def test_what_leaves_a_value_undefined_stays_pending(case, mount):
    c = case([*chain("dense", "tanh"), Step("add", 1, 2)])
    m = mount(c.folder)
    for command, why in [
        (c.write("feeds", [2]), f"leaves '{c.names[0]}' undefined"),
        ("echo nonsense > program/fetches", "no value named 'nonsense'"),
        ("echo > program/fetches", "needs an output"),
        (c.write("fetches", [1, 1]), "twice"),
        (f"echo {c.names[3]} > {user_of(m, c.names[1], 'anh')}", "would make a cycle"),
        (f"rm -r {folder_of(c.names[0])}", "still uses it"),
    ]:
        m.sh(command + " || true")
        assert why in m.sh("ckptfs commit . 2>&1", code=1)
        assert command.startswith("rm ") or why in m.sh("ckptfs prune . 2>&1", code=1)
        m.sh("ckptfs revert .")
    assert files_of(m.path) == c.original


def test_a_new_batch_size_leaves_no_shape_stale(case, mount):
    steps = [*NESTED, Step("left", 0, 7), Step("right", 0, 7), Step("add", 8, 9)]
    c = case(steps, rows=2)
    m = mount(c.folder)
    m.sh(f"echo 5,4 > {folder_of(c.names[0])}/shape")
    assert re.search(r"made \d+ declared shapes stale", m.sh("ckptfs status ."))
    assert m.text(f"{folder_of(c.names[2])}/shape") in ("-1,4", "?,4")
    c.assert_is(m.path, [0], [10], rows=5)


def test_a_value_gets_its_new_shape_before_it_is_an_input(case, mount):
    c = case(chain("dense", "tanh", "dense"), rows=2)
    m = mount(c.folder)
    m.sh(f"echo 5,4 > {folder_of(c.names[1])}/shape; {c.write('feeds', [1])}; ckptfs prune .")
    c.assert_is(m.path, [1], [3], rows=5)


def test_a_new_input_takes_the_name_of_the_old(case, mount):
    c = case(chain("dense", "tanh", "dense"))
    m = mount(c.folder)
    m.sh(f"{c.write('feeds', [1])}; mv {folder_of(c.names[1])} {folder_of(c.names[0])}")
    m.commit()
    c.assert_is(m.path, [1], [3], names={1: c.names[0]})


def test_diff_of_a_cut_lists_no_op_that_stays(case):
    c = case([*chain("dense", "tanh", "dense"), Step("leaky", 2)])
    run(f"ckptfs convert --feeds {c.names[1]} {c.folder} {c.tmp}/cut/")
    assert "/inputs/" not in run(f"ckptfs diff --ops {c.folder} {c.tmp}/cut", code=1)
    run(f"ckptfs convert --fetches {c.names[2]} {c.folder} {c.tmp}/head/")
    assert "nothing uses" not in run(f"ckptfs diff --ops {c.folder} {c.tmp}/head", code=1)


def test_diff_gives_a_line_for_each_change(kit, tmp_path):
    def differences(steps, **options):
        kit.build(tmp_path / "b", steps, [0], [len(steps) - 1], last="y", **options)
        text = run("ckptfs diff --ops a b", tmp_path, code=1)
        ops = json.loads(run("ckptfs diff --json a b", tmp_path, code=1))["ops"]
        shutil.rmtree(tmp_path / "b")
        assert [line.split()[:2] for line in text.splitlines()] == [
            [each["change"], each["path"]] for each in ops
        ]
        return text

    kinds = ["dense", "tanh", "leaky", "tanh", "tanh"]
    kit.build(tmp_path / "a", chain(*kinds), [0], [5], last="y")
    assert re.fullmatch(
        rf"changed  {OPS}/\d+\.\w*elu/attrs/\w+  0.125 -> 0.25\n",
        differences(chain(*kinds), slope=0.25),
    )
    for place in range(1, 6):
        longer = chain(*kinds[:place], "tanh", *kinds[place:])
        assert re.fullmatch(rf"added  {OPS}/\d+\.[Tt]anh  \S.*\n", differences(longer))
    assert re.fullmatch(r"removed  \S+elu  .*\n", differences(chain(*kinds[:2], *kinds[3:])))
    rewired = [*chain(*kinds[:4]), Step("add", 4, 1)]
    shutil.rmtree(tmp_path / "a")
    kit.build(tmp_path / "a", [*rewired[:5], Step("add", 4, 2)], [0], [5], last="y")
    assert re.fullmatch(r"changed  \S+dd/inputs/[1Y]  \S+ -> \S+\n", differences(rewired))
