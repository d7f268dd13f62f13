"""How long it takes to look at a part of a large tensor, and at a picture."""

from header import write_header
from timing import Trial, duration, heading, judged, on_mount, race, row, run

SHAPES = {"embedding": [131072, 4096], "square": [4096, 4096]}


def make_model() -> None:
    size = write_header("look.safetensors", "F32", SHAPES)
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
        row(work, duration(target), judged(duration(took), took <= target))
    run("rm look.safetensors")
