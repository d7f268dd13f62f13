"""Random edits follow the rules for writing, as Paddle sees the result."""

import numpy as np
import paddle
import pytest
from rules import check_random_edits
from with_paddle import OWN, PIR, load_combined


def load_for_rules(path):
    if not path.is_dir():
        state = paddle.load(str(path), return_numpy=True)
    elif (path / "model.pdiparams").exists() and PIR:
        layer = paddle.jit.load(str(path / "model"))
        state = {p.name.rsplit("_", 1)[0]: p.numpy() for p in layer.parameters()}
    elif (path / "model.pdiparams").exists():
        scope, names = load_combined(path)
        state = {name: np.array(scope.find_var(name).get_tensor()) for name in names}
    else:
        state = paddle.load(str(path), return_numpy=True)
    return {key: (str(value.dtype), value.shape, value.tobytes()) for key, value in state.items()}


RULES = {"net": "rename cast", "protocol2.pdparams": "all ties", "protocol4.pdparams": "all ties"}
RULES |= {"sliced3.pdparams": "all ties"} | ({} if PIR else {"separate-bare": "all"})


@pytest.mark.parametrize("options", ["", "batch"])
@pytest.mark.parametrize("fixture", RULES)
def test_random_edits_follow_the_rules(mount, fixture, options):
    check_random_edits(mount(f"{OWN}/{fixture}", options), load_for_rules, RULES[fixture], options)
