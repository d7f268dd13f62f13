"""What torch loads after an undo, and what a model that it has mapped computes during an edit."""

import subprocess
import sys

import pytest
import torch
from conftest import run
from with_torch import facts, flatten, load

SERVER = """
import sys, safetensors.torch, torch
path = sys.argv[1]
state = torch.load(path, mmap=True) if path.endswith(".pt") else safetensors.torch.load_file(path)
for _ in sys.stdin:
    print((state["0.weight"] @ torch.ones(4) + state["0.bias"]).tolist(), flush=True)
"""


@pytest.mark.parametrize(
    "fixture", ["state.pt", "legacy.pt", "parameters.flat.bin", "state.safetensors", "shards"]
)
def test_torch_loads_each_state_of_a_history(mount, fixture):
    m = mount(f"torch/{fixture}")
    states = [facts(flatten(load(m.path)))]
    for edit in [
        "head -c 48 /dev/zero > params/0.weight",
        "mv params/0.bias params/b; rm params/3.*",
    ]:
        m.sh(f"{edit}; ckptfs commit .")
        states.append(facts(flatten(load(m.path))))
    assert states[0] != states[1] != states[2]
    for command, state in [("undo", 1), ("undo", 0), ("redo -n 2", 2)]:
        m.sh(f"ckptfs {command} .")
        assert facts(flatten(load(m.path))) == states[state]


@pytest.mark.parametrize("options", ["", "inplace"])
@pytest.mark.parametrize("fixture", ["state.pt", "state.safetensors"])
def test_a_mapped_model_keeps_its_outputs_unless_the_mount_has_inplace(mount, fixture, options):
    m = mount(f"torch/{fixture}", options)
    if run(f"stat -f -c %T {m.path}") == "overlayfs\n":
        pytest.skip("on overlayfs, no lease tells of a mapping")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVER, m.path], **pipes) as server:

        def output():
            print(file=server.stdin, flush=True)
            return server.stdout.readline()

        before = output()
        replaced = m.replaced_during(lambda: m.write("0.weight", bytes(48)))
        after = output()
    edited = load(m.path)
    assert edited["0.weight"].equal(torch.zeros(3, 4))
    assert before.startswith("[") and before != f"{edited['0.bias'].tolist()}\n"
    assert (replaced, after) == ((0, f"{edited['0.bias'].tolist()}\n") if options else (1, before))
