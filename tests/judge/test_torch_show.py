"""`show` against NumPy, and pictures against Pillow."""

import io
import random
import re

import numpy as np
import pytest
import torch
from conftest import finish, run, said
from PIL import Image

CUBE = torch.arange(5 * 6 * 7, dtype=torch.float32).reshape(5, 6, 7) / 8 - 9
TENSORS = {
    "plain": CUBE,
    "turned": CUBE.permute(2, 0, 1),
    "sliced": CUBE[1:, ::2, 3:],
    "expanded": CUBE[0, :1].expand(4, 7),
    "conjugated": torch.complex(CUBE[0], CUBE[1]).conj(),
    "integers": (CUBE * 100).to(torch.int16),
    "halves": CUBE.bfloat16(),
    "truths": CUBE > 0,
    "one": torch.tensor(2.5),
    "none": torch.zeros(0, 3),
}
WHITE, BLACK = (255, 255, 255), (0, 0, 0)


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save(TENSORS, "a.pt")


def random_index(dice, rank):
    def bound():
        return dice.choice(["", "", str(dice.randint(-9, 9))])

    def part():
        step = dice.choice(["", "", ":", ":2", ":-1", ":-3", ":9"])
        return dice.choice([f"{bound()}:{bound()}{step}"] * 3 + [str(dice.randint(-6, 6))])

    parts = [part() for _ in range(dice.randint(0, rank + (dice.random() < 0.1)))]
    for extra in dice.sample(["...", "None"], dice.randint(not parts, 2)):
        parts.insert(dice.randint(0, len(parts)), extra)
    return dice.choice([",", ", "]).join(parts)


@pytest.mark.parametrize("name", TENSORS)
def test_a_selection_is_numpys(name):
    tensor, dice = TENSORS[name].resolve_conj(), random.Random(name)
    array = (tensor.float() if name == "halves" else tensor).numpy()
    for _ in range(30):
        index = random_index(dice, array.ndim)
        command = f"ckptfs show --npy a.pt '{name}[{index}]'"
        try:
            wanted = np.asarray(eval(f"array[{index}]", {"array": array}))
        except IndexError:
            assert index in said(command, code=2)
            continue
        found = np.load(io.BytesIO(finish(command).stdout))
        np.testing.assert_array_equal(found, wanted, index, strict=True)


def test_values_print_as_in_numpy():
    dice = np.random.default_rng(0)
    arrays = [
        dice.normal(size=shape) * scale
        for shape in [7, (3, 4), (2, 2, 3), (40, 50), 2000]
        for scale in (1, 1e-6, 1e9)
    ]
    arrays += [
        a.astype(dtype) for a in arrays[::3] for dtype in ("float32", "float16", "int8", "bool")
    ]
    arrays += [
        np.array([np.nan, -np.inf, 1.5, -0.0]),
        np.array([1 + 2j, -0.5j]),
        np.array([2**63 - 1, 0]),
    ]
    arrays += [np.array(3.0), np.zeros((0, 2)), np.zeros(3), np.arange(4000).reshape(10, 20, 20)]
    np.savez("b.npz", *arrays)
    for i, array in enumerate(arrays):
        assert run(f"ckptfs show --values b.npz arr_{i}") == f"{array}\n"


def test_the_figures_are_the_selections():
    part = CUBE[1:3, ::2].double().numpy()
    text = run("ckptfs show a.pt 'plain[1:3, ::2]'")
    figures = dict(re.findall(r"^(\w+)=(.*)$", text, re.M))
    assert (figures["dtype"], figures["shape"]) == ("float32", "2,3,7")
    found = [float(figures[key]) for key in ("min", "max", "mean", "std")]
    assert found == pytest.approx([part.min(), part.max(), part.mean(), part.std()])
    counts = [int(n) for n in re.findall(r" to +\S+ +(\d+)", text)]
    assert counts == np.histogram(part)[0].tolist()


def test_only_the_selection_is_read():
    torch.save({"w": torch.ones(4096, 1024)}, "big.pt")
    run(
        "ASAN_OPTIONS=detect_leaks=0 strace -f -o calls -P big.pt -e trace=read,pread64 ckptfs show big.pt 'w[100:104]'"
    )
    assert 16384 <= sum(map(int, re.findall(r"= (\d+)$", run("cat calls"), re.M))) < 300_000


@pytest.mark.parametrize(
    "index", ["::0", "1.5", "0,,1", "..., ...", "0:1:2:3", "x", "5", "0,0,0,0"]
)
def test_a_bad_index_is_trouble(index):
    assert f"plain[{index}]" in said(f"ckptfs show a.pt 'plain[{index}]'", code=2)


def test_a_dead_row_an_outlier_and_a_nan_each_show(mount, tmp_path):
    big = torch.randn(4096, 4096, generator=torch.Generator().manual_seed(0)).half()
    big[1001], big[2002, 3003], big[3333, 555] = 0, 50, torch.nan
    torch.save({"w": big}, "big.pt")
    image = Image.open(mount(tmp_path / "big.pt").dir / ".png/w.png")
    pixels = np.array(image.convert("RGB"), int)
    assert image.size == (1024, 1024)
    assert np.flatnonzero((pixels == WHITE).all(axis=(1, 2))).tolist() == [1001 // 4]
    assert np.argwhere((pixels == BLACK).all(axis=2)).tolist() == [[3333 // 4, 555 // 4]]
    assert np.argwhere(pixels.min(axis=2) < 100).tolist() == [
        [2002 // 4, 3003 // 4],
        [3333 // 4, 555 // 4],
    ]
    assert (
        pixels[2002 // 4, 3003 // 4 + 10].tolist()
        == pixels[3333 // 4 - 10, 555 // 4].tolist()
        == [112] * 3
    )


def test_every_tensor_has_a_picture_that_follows_it(mount, tmp_path):
    m = mount(tmp_path / "a.pt")
    files = sorted((m.dir / ".png").iterdir())
    assert [file.name for file in files] == sorted(f"{name}.png" for name in TENSORS)
    for file in files:
        size, data = file.stat().st_size, file.read_bytes()
        assert size == len(data) and data == finish(f"ckptfs show --png a.pt {file.stem}").stdout
        Image.open(io.BytesIO(data)).verify()
        assert min(Image.open(file).size) >= 32
    for value, colour in (np.inf, BLACK), (0, WHITE):
        m.write("one", np.float32(value).tobytes())
        assert Image.open(m.dir / ".png/one.png").convert("RGB").getpixel((9, 9)) == colour
    m.sh("cp .png/one.png .png/plain.png", code=1)
    assert ".png" not in m.sh("ls -a")
