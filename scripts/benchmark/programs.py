"""How the cost of pruning and comparing grows with a program's ops."""

from scale import daemon_peak, growth, mount_only
from timing import Trial, heading, on_mount, peer, row, run

SIZES = 5_000, 50_000
# An attribute of the last op that takes any text.
ATTRIBUTES = {"ProgramDesc": "op_device", "PIR": "name"}
KINDS = {
    "ProgramDesc": ("paddle2", "paddle"),
    "PIR": ("paddle3", "paddle"),
    "ONNX": ("runtimes", "onnx"),
}


def trials(size: int) -> dict[str, Trial]:
    """Each model is a chain, in which every other op has a tensor. Its first half is kept."""
    fresh, middle = f"rm -rf work && cp -r chain{size} work", f"$(cat middle{size})"
    cut = f"{fresh} && ckptfs edit work -- sh -c 'echo $0 > program/fetches' {middle}"
    mounted = on_mount("work", "ckptfs prune m1")
    return {
        "mount": mount_only(f"chain{size}"),
        "`prune`": Trial("ckptfs prune work", cut),
        "`prune` in a mount": Trial(mounted.command, f"{cut} && {mounted.before}", mounted.after),
        "`convert --fetches`": Trial(
            f"ckptfs convert --fetches {middle} chain{size} cut/", "rm -rf cut"
        ),
        "`diff --ops`": Trial(f"ckptfs diff --ops chain{size} cut || test $? = 1"),
    }


def editing(size: int, attribute: str) -> Trial:
    find = f"echo m1/program/blocks/0/ops/*.fetch/attrs/{attribute} > attribute"
    return on_mount(f"chain{size}", "echo edit$$ > $(cat attribute)", first=find)


def measure() -> None:
    heading("Ops, of which half are pruned", *(f"{size:,}" for size in SIZES), "Growth, within 12×")
    for kind, (environment, maker) in KINDS.items():
        for size in SIZES:
            run(f"rm -rf chain{size} && " + peer(environment, f"make_{maker}_chain {size}"))
        small, large = (trials(size) for size in SIZES)
        for number, work in enumerate(small):
            growth(work if number else f"{kind}: {work}", small[work], large[work])
        if kind in ATTRIBUTES:
            few, many = (editing(size, ATTRIBUTES[kind]) for size in SIZES)
            growth("One attribute edit", few, many)
            row(
                "Its peak memory, within 256 MiB", daemon_peak(few, 256), daemon_peak(many, 256), ""
            )
            row(
                "The peak of a mount alone",
                *(daemon_peak(each["mount"]) for each in (small, large)),
                "",
            )
