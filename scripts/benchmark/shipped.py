"""GGUF and ONNX models of 1 GiB, beside their own Python packages."""

import os

from timing import Daemons, Trial, heading, mounting, peer, race, ratios, row, run

MIXES = ["Q4_K,Q4_K,Q4_K,Q6_K", "Q8_0"]


def compare_listing(model: str, name: str, command: str) -> None:
    ours = Trial(f"{mounting(model)} && cat m1/index.tsv", after="ckptfs umount m1")
    Daemons.take_peak()
    times = race([ours, Trial(command)])
    ratios(f"Mount and list `{model}`", name, "20 faster", times[:1], times[1:])
    row("The daemon's peak memory", "", "32 MiB", Daemons.take_peak(32))


def measure() -> None:
    heading("GGUF and ONNX", "Beside", "Target", "Result")
    run(peer("runtimes", "make_onnx") + " && sync")
    compare_listing("a.onnx", "`onnx.load`", peer("runtimes", "list_onnx"))
    for mix in MIXES:
        run(peer("runtimes", f"make_gguf {mix}") + " && sync")
        if mix == MIXES[0]:
            dump = f"{os.environ['CACHE']}/runtimes/bin/gguf-dump a.gguf"
            compare_listing("a.gguf", "`gguf-dump`", dump)
        # gguf-py's long parse of the vocabulary would hide the time of its arithmetic.
        run("ckptfs edit -o nohistory a.gguf -- sh -c 'rm meta/tokenizer.*'")
        ours = Trial("ckptfs convert --format safetensors a.gguf -")
        times = race([ours, Trial(peer("runtimes", "dequantize"))])
        types = " and ".join(dict.fromkeys(f"`{name.lower()}`" for name in mix.split(",")))
        ratios(f"All the values of {types}", "`gguf.dequantize`", "5 faster", times[:1], times[1:])
    run("rm a.gguf a.onnx")
