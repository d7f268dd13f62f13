"""Everyday tools edit a checkpoint, and torch loads the result."""

import os
import shutil
import subprocess

import numpy as np
import pytest
import torch
from conftest import run
from safetensors.torch import load as load_bytes
from safetensors.torch import save_file
from with_torch import facts, load, raw


@pytest.mark.parametrize("fixture", ["training.pt", "legacy-training.pt"])
def test_values_folders_and_dropping_the_optimizer(mount, fixture):
    m = mount(f"torch/{fixture}")
    assert m.xattr("optimizer/state/0/exp_avg", "kind") == "optimizer"
    m.sh(
        "cd meta; echo 1e-5 > optimizer/param_groups/0/lr; echo 1 > loss; echo True > done; echo 4,5 > sizes"
    )
    m.sh("mv params/optimizer/state/5 params/optimizer/state/9; ckptfs commit .")
    found = torch.load(m.path)
    assert facts({k: found[k] for k in ("loss", "done", "sizes")}) == facts(
        {"loss": 1.0, "done": True, "sizes": [4, 5]}
    )
    assert found["optimizer"]["param_groups"][0]["lr"] == 1e-5
    assert list(found["optimizer"]["state"]) == [0, 1, 2, 3, 4, 9]
    moment = raw(found["optimizer"]["state"][4]["exp_avg"])
    assert m.replaced_during(lambda: m.sh("rm -r params/optimizer")) == 1
    assert list(torch.load(m.path)) == ["model", "epoch", "loss", "name", "done", "sizes"]
    assert moment not in m.path.read_bytes()
    m.sh("cd params; mv model net; mkdir -p a/b; mv net/3.bias a/b/c; ckptfs commit .")
    assert torch.load(m.path)["a"]["b"]["c"].equal(found["model"]["3.bias"])
    assert torch.load(m.path)["net"]._metadata == found["model"]._metadata


def test_stripping_a_prefix_from_300_keys_is_one_rewrite(mount, tmp_path):
    state = {f"module.k{i * 7 % 300}": torch.randn(2) for i in range(300)}
    state["module.k7"] = state["module.k0"]
    torch.save(state, tmp_path / "a.pt")
    m = mount(tmp_path / "a.pt")
    assert (
        m.replaced_during(
            lambda: m.sh('cd params; for f in module.*; do mv "$f" "${f#module.}"; done')
        )
        == 1
    )
    found = load(m.path)
    assert facts(found) == facts({key[7:]: value for key, value in state.items()})
    assert found["k7"].data_ptr() == found["k0"].data_ptr()


def test_python_tools_replace_a_tensor(mount, tmp_path):
    m = mount("torch/wide.safetensors")
    new = np.arange(50000, dtype="float32")
    new.tofile(tmp_path / "new")
    shutil.copy2(tmp_path / "new", m.dir / "params/t0")
    old = m.read("t1")
    mapped = np.memmap(m.dir / "params/t1", "float32", "w+", shape=new.shape)
    mapped[:25000] = new[:25000]
    mapped.flush()
    assert raw(load(m.path)["t1"]) == old
    mapped[25000:] = new[25000:]
    del mapped
    found = load(m.path)
    assert raw(found["t0"]) == raw(found["t1"]) == new.tobytes()


def test_the_npy_view_reads_as_numpy_does_and_takes_arrays_back(mount, tmp_path):
    m, other = mount("torch/dtypes.pt"), mount("torch/state.safetensors")
    wanted = load(m.path)
    m.sh(f"cp -r .npy {tmp_path}/out")
    for key, tensor in wanted.items():
        array = (tensor.float() if "float8" in key or key == "bfloat16" else tensor).numpy()
        for found in (
            np.load(tmp_path / f"out/{key}.npy"),
            np.load(m.dir / f".npy/{key}.npy", mmap_mode="r"),
        ):
            assert (found.dtype, found.shape, found.tobytes()) == (
                array.dtype,
                array.shape,
                array.tobytes(),
            )
        del found
    before = m.path.read_bytes()
    m.sh(
        f"cp -r {tmp_path}/out/. .npy/; cp -r .text {tmp_path}/text; cp -r {tmp_path}/text/. .text/"
    )
    assert m.path.read_bytes() == before
    for key, array in (
        ("bfloat16", np.ones(2, "uint16")),
        ("int8", np.array([0.5])),
        ("int8", np.array([128])),
    ):
        with pytest.raises(OSError, match="Invalid"):
            np.save(m.dir / f".npy/{key}.npy", array)
    np.save(other.dir / ".npy/3.weight.npy", np.ones((7, 3)))
    third = mount("torch/state.pt")
    run(f"cp -r {other.dir}/.npy/. {third.dir}/.npy/")
    assert sorted(facts(load(third.path))) == sorted(facts(load(other.path)))
    assert load(third.path)["3.weight"].shape == (7, 3)


def test_raw_copy_carries_weights_between_formats(mount):
    a, b = mount("torch/state.safetensors"), mount("torch/legacy.pt")
    run(f"cmp {a.dir}/index.tsv {b.dir}/index.tsv; cp -r {a.dir}/params/. {b.dir}/params/")
    assert sorted(facts(load(b.path))) == sorted(facts(load(a.path)))


REPLACEMENTS = {
    "mv from elsewhere": "cp $NEW $NEW.2; mv $NEW.2 t0",
    "install": "install $NEW t0",
    "tar": "tar -c -C ${NEW%/*} t0 | tar -x",
    "rsync": "rsync -c $NEW t0",
    "rsync --inplace": "rsync -c --inplace $NEW t0",
    "cp -a from a mount": "cp -a $OTHER/params/t0 t0",
    "cp --backup": "cp --backup $NEW t0",
    "a temporary": "cp $NEW temporary; mv temporary t0",
    "perl": """perl -0777 -pi -e 'open my $f, "<", $ENV{NEW}; $_ = <$f>' t0""",
    "two appends": ": > t0; head -c 999 $NEW >> t0 || true; tail -c +1000 $NEW >> t0",
}


@pytest.mark.parametrize("how", REPLACEMENTS)
def test_standard_tools_replace_a_tensor(mount, tmp_path, how):
    m, other = mount("torch/wide.safetensors"), mount("torch/wide.safetensors")
    wanted = load(m.path) | {"t0": torch.randn(50000)}
    other.write("t0", raw(wanted["t0"]))
    (tmp_path / "t0").write_bytes(raw(wanted["t0"]))
    m.sh(f"export NEW={tmp_path}/t0 OTHER={other.dir}; cd params; {REPLACEMENTS[how]}")
    assert facts(load(m.path)) == facts(wanted)
    m.umount()
    assert facts(load(m.path)) == facts(wanted)


def test_side_by_side_tools_never_leave_a_tensor_missing_or_partial(mount, tmp_path):
    """Each commit replaces the file, so whatever is loaded meanwhile is a state that was committed."""
    tools = [how for how in REPLACEMENTS if "mount" not in how]
    save_file({f"t{i}": torch.zeros(70000) for i in range(len(tools))}, tmp_path / "a.safetensors")
    m, script = mount(tmp_path / "a.safetensors", "atomic"), "cd params; "
    for i, how in enumerate(tools):
        for value in 1, 2, 3:
            (tmp_path / str(value)).mkdir(exist_ok=True)
            (tmp_path / f"{value}/t{i}").write_bytes(raw(torch.full((70000,), float(value))))
        command = REPLACEMENTS[how].replace("t0", f"t{i}").replace("temporary", f"temporary{i}")
        script += f"(for v in 1 2 3; do export NEW={tmp_path}/$v/t{i}; {command}; done) & "
    with subprocess.Popen(["bash", "-ec", script + "wait"], cwd=m.dir) as writers:
        while writers.poll() is None:
            found = load_bytes(m.path.read_bytes())
            assert [(t.shape, t.min()) for t in found.values()] == [
                ((70000,), t.max()) for t in found.values()
            ]
            assert len(found) == len(tools)
    assert [t.unique().tolist() for t in load(m.path).values()] == [[3]] * len(tools)


@pytest.mark.parametrize(
    "command",
    [
        "sed -i 's/^4:.*/4: 0.5/' w",
        "sed -i.bak 's/^4:.*/4: 0.5/' w",
        "vim -Nesu NONE -c 'set writebackup backupcopy=no' -c '5s/.*/4: 0.5/' -c wq w",
        "vim -Nesu NONE -c 'set writebackup backupcopy=yes' -c '5s/.*/4: 0.5/' -c wq w",
        "vim -Nesu NONE -c 'set nowritebackup' -c '5s/.*/4: 0.5/' -c wq w",
        "printf 'nan, -0,1e-45\\r\\n\\r\\n0.1 0.5,inf' > w",
        "sed 's/^4:.*/4:0.5/' w | tac > t; mv t w",
    ],
)
def test_text_edit_changes_one_element(mount, tmp_path, command):
    bits = np.array([0xFFA00123, 0x80000000, 1, 0x3DCCCCCD, 0x40000000, 0x7F800000], "uint32")
    save_file({"w": torch.from_numpy(bits.view("float32"))}, tmp_path / "a.safetensors")
    m = mount(tmp_path / "a.safetensors")
    m.sh(f"cd .text; {command}")
    bits[4] = 0x3F000000
    assert raw(load(m.path)["w"]) == bits.tobytes()
    m.umount()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_awk_halves_exactly(mount, tmp_path, dtype):
    w = (torch.randn(20000, dtype=torch.float64) * 10.0 ** torch.randint(-3, 4, (20000,))).to(dtype)
    w[::2] = 0
    save_file({"w": w}, tmp_path / "a.safetensors")
    m, before = mount(tmp_path / "a.safetensors"), mount(tmp_path / "a.safetensors")
    m.sh(
        f"""awk '{{printf "%.17g\\n", $2/2}}' .text/w > {tmp_path}/half; mv {tmp_path}/half .text/w"""
    )
    found, normal = load(m.path)["w"], (w / 2).abs() > torch.finfo(dtype).tiny
    assert raw(found[normal]) == raw((w / 2)[normal])
    lines = m.sh(f"diff {before.dir}/.text/w .text/w", code=1).split("\n")
    assert [int(line[2:].split(":")[0]) for line in lines if line[:1] == ">"] == (
        found != w
    ).nonzero()[:, 0].tolist()


def test_batch_is_all_or_nothing_and_survives_sigterm(mount, tmp_path):
    state = {f"k{i}": torch.full((3,), float(i)) for i in range(100)}
    torch.save({"model": state, "epoch": 1}, tmp_path / "a.pt")
    m, before = mount(tmp_path / "a.pt", "batch"), (tmp_path / "a.pt").read_bytes()
    wanted, script = {}, "echo 2 > meta/epoch; cd params; mkdir new; cd model"
    for i, (key, old) in enumerate(state.items()):
        command, result = [
            (f"head -c 12 /dev/zero > {key}", {key: old * 0}),
            (f"mv {key} r{i}", {f"r{i}": old}),
            (f"rm {key}", {}),
            (f"setfattr -n user.cast -v half {key}", {key: old.half()}),
            (f"ln {key} t{i}", {key: old, f"t{i}": old}),
            (f"echo 1 2 3 > ../../.text/model/{key}", {key: torch.tensor([1.0, 2, 3])}),
            (
                f"cp -a {key} c{i}; setfattr -n user.shape -v 3,1 c{i}",
                {key: old, f"c{i}": old[:, None]},
            ),
            (f"mv {key} ../new/", {f"../new/{key}": old}),
            (
                f"head -c 4 /dev/zero | dd of={key} conv=notrunc",
                {key: old * torch.tensor([0, 1, 1])},
            ),
        ][i % 9]
        script += f"; {command}"
        wanted |= {os.path.normpath(f"model/{name}"): tensor for name, tensor in result.items()}
    m.sh(script)
    m.sh("sync .; head -c 5 /dev/zero > params/model/k0 || ckptfs commit .", code=1)
    status = m.sh("sort .ckptfs/status")
    run(f"kill {m.daemon_pid()}; flock {m.path} true")
    assert m.path.read_bytes() == before
    m.mount("batch")
    assert m.sh("ckptfs restore .; sort .ckptfs/status") == status
    m.sh("head -c 12 /dev/zero > params/model/k0")
    assert m.replaced_during(lambda: None) == 1
    assert sorted(facts(load(m.path))) == sorted(facts(wanted | {"epoch": 2}))
    m.umount()
    assert os.listdir(m.path.parent) == ["a.pt"]
