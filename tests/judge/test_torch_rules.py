"""Random edits follow the rules for writing, as torch sees the result."""

import pytest
from rules import check_random_edits
from with_torch import STATE_DICTS, load, raw

RULES = dict.fromkeys(STATE_DICTS, "all ties") | dict.fromkeys(
    ["state.safetensors", "shards"], "all"
)
RULES |= {"module.pt": "cast reshape", "script.ptl": "cast reshape", "script.flat.ptl": ""}


@pytest.mark.parametrize("options", ["", "batch"])
@pytest.mark.parametrize("fixture", RULES)
def test_random_edits_follow_the_rules(mount, fixture, options):
    def loader(path):
        return {k: (str(v.dtype)[6:], tuple(v.shape), raw(v)) for k, v in load(path).items()}

    check_random_edits(mount(f"torch/{fixture}", options), loader, RULES[fixture], options)
