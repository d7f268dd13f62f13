"""How long it takes to look at a part of a large tensor, and at a picture."""

import json
from pathlib import Path

from timing import Trial, duration, heading, on_mount, race, row, run

SHAPES = {"embedding": (131072, 4096), "square": (4096, 4096)}


def make_model() -> None:
    tensors, size = {}, 0
    for name, (rows, columns) in SHAPES.items():
        span = [size, size := size + 4 * rows * columns]
        tensors[name] = {"dtype": "F32", "shape": [rows, columns], "data_offsets": span}
    header = json.dumps(tensors).encode()
    Path("look.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    # Any four of these bytes are a finite number, of either sign.
    numbers = r"tr '\000-\377' '[\075*64][\076*64][\275*64][\276*64]' < /dev/urandom"
    run(f"{numbers} | head -c {size} >> look.safetensors && sync")


def measure() -> None:
    make_model()
    heading("Looking", "Target", "Time")
    rows = Trial("ckptfs show look.safetensors 'embedding[100:104]'")
    picture = on_mount("look.safetensors", "cat m1/.png/square.png")
    for work, trial, target in [
        ("`show` of four rows of a tensor of 2 GiB", rows, 0.05),
        ("The picture of a tensor of 64 MiB, through a mount", picture, 0.5),
    ]:
        took = race([trial], 11)[0]
        row(work, duration(target), duration(took) if took <= target else f"**{duration(took)}**")
    run("rm look.safetensors")
