"""Reading a model of 1 GiB from nginx, which waits 20 ms before each answer."""

import os
from pathlib import Path

from serving import Nginx
from timing import CLEAR, Trial, heading, peak, race, ratios, row, run

MODELS = ["a.safetensors", "a.pt", "export.pdiparams", "a.pdparams"]
CONVERSIONS = {
    "`convert` to safetensors": "--format safetensors",
    "The same, with `--dtype bfloat16`": "--format safetensors --dtype bfloat16",
    "`convert` to `.pt`": "--format torch",
}


def measure_with(server: Nginx) -> None:
    addresses = [f"{server.url}/files/{model}" for model in MODELS]
    counts = []
    for address in addresses:
        run(f"ckptfs ls {address}")
        counts.append(str(len(server.requests())))
    row("The requests of `ls`", "", "3", *counts)
    server.set("delay", 0.02)
    for work, options in CONVERSIONS.items():
        commands = [f"ckptfs convert {address} out {options}" for address in addresses]
        commands += [f"ckptfs convert {model} out {options}" for model in MODELS]
        commands.append(f"curl -sf {addresses[0]} -o out")
        *times, download = race([Trial(each, after=CLEAR) for each in commands])
        beside = [download + local for local in times[len(MODELS) :]]
        ratios(work, "`curl`, and a local `convert`", "1.5", times[: len(MODELS)], beside)
    peaks = [peak(f"ckptfs convert {each} out --format safetensors", 128) for each in addresses]
    row("The peak memory of `convert`", "", "128 MiB", *peaks)


def measure() -> None:
    heading(
        "Work from a server",
        "Beside",
        "Target",
        "safetensors",
        "`torch.save`",
        "`.pdiparams`",
        "`.pdparams`",
    )
    os.environ["no_proxy"] = "127.0.0.1"
    server = Nginx(Path("nginx").resolve(), Path.cwd())
    try:
        measure_with(server)
    finally:
        server.stop()
