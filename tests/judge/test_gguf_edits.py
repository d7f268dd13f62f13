"""gguf-py reads, and llama.cpp runs, the GGUF files that were edited through a mount."""

import json
import os
import struct

import gguf
import numpy as np
import pytest
from conftest import FIXTURES, files_of, run, said
from gguf import GGMLQuantizationType as Type
from safetensors.numpy import load_file
from with_gguf import by_hand, first_file, generate, llama, read, values_of
from with_runtimes import follow_recipe, published, recipes

RECIPES = recipes("gguf.md")
NEW = np.random.default_rng(0).standard_normal((32, 32)).astype(np.float32)
TEMPLATE, QUERY = "tokenizer.chat_template", "blk.0.attn_q.weight"
ONE = np.ones(4, np.float32).tobytes()


def state(path):
    keys, tensors = read(path)
    keys.pop("split.tensors.count", None)
    return keys | {
        name: (t.tensor_type, t.shape.tolist(), t.data.tobytes()) for name, t in tensors.items()
    }


EDITS = {
    "Change the chat template": lambda s: (
        s | {TEMPLATE: (["STRING"], s[TEMPLATE][1].replace("<|user|>", "<|human|>"))}
    ),
    "Change a token id": lambda s: s | {"tokenizer.ggml.eos_token_id": (["UINT32"], 1)},
    "Add a key that is a number": lambda s: s | {"general.revision": (["UINT32"], 7)},
    "Drop the last of two layers": lambda s: (
        {k: v for k, v in s.items() if not k.startswith("blk.1.")}
        | {"llama.block_count": (["UINT32"], 1)}
    ),
    "Give a quantized tensor new values": lambda s: (
        s | {QUERY: (Type.Q8_0, [32, 32], gguf.quantize(NEW, Type.Q8_0).tobytes())}
    ),
}


@pytest.mark.parametrize("fixture", ["llama.gguf", "split"])
@pytest.mark.parametrize("title", EDITS)
def test_recipe_that_edits(mount, tmp_path, fixture, title):
    m = mount(f"gguf/{fixture}")
    np.save(tmp_path / "new.npy", NEW)
    follow_recipe(m, RECIPES[title], "model.gguf")
    assert state(m.path) == EDITS[title](state(FIXTURES / "gguf" / fixture))
    assert run(f"ckptfs check {m.path}").startswith("ok")
    assert generate(m.path)


def test_recipes_that_only_read(mount, tmp_path):
    m = mount("gguf/llama.gguf")
    compare, convert = (commands for title, commands in RECIPES.items() if title not in EDITS)
    run(
        f"cp {FIXTURES}/gguf/llama-f16.gguf f16.gguf; cp {FIXTURES}/gguf/llama-q4.gguf q4.gguf",
        tmp_path,
    )
    assert run(compare, tmp_path, 1).count("rel_l2") == 15
    follow_recipe(m, convert, "model.gguf")
    assert np.array_equal(
        load_file(tmp_path / "weights.safetensors")[QUERY],
        values_of(read(m.path)[1][QUERY]).astype(np.float16),
    )


@pytest.mark.parametrize(
    "path",
    published("gguf-stories260k")
    + published("gguf-made-split")
    + published("gguf-made-llama-q4km"),
)
def test_published_models_run_after_edits(mount, path):
    m = mount(path.parent)
    before, last = generate(m.path), int(m.text("meta/llama.block_count")) - 1
    m.sh("echo text > meta/general.note; mv params/output_norm.weight params/x; sync .")
    m.sh("rm meta/general.note; mv params/x params/output_norm.weight; ckptfs commit .")
    m.sh("for f in .npy/*.npy; do cat $f > ../copy; cp ../copy $f; done")
    assert files_of(m.path) == files_of(path.parent)
    m.sh(f"rm params/blk.{last}.*; echo {last} > meta/llama.block_count; ckptfs commit .")
    assert generate(m.path) != before


def test_sed_rewrites_the_file_once(mount):
    m = mount("gguf/llama.gguf")
    m.sh(f"sed -i 's/user/{'x' * 99}/' meta/{TEMPLATE}")
    m.commit()
    step = json.loads(run(f"ckptfs history --json {m.dir}"))[0]
    assert (step["changed"], step["added"], step["removed"]) == (1, 0, 0)
    assert read(m.path)[0][TEMPLATE][1].endswith("{% endfor %}\n")


@pytest.mark.parametrize("fixture", ["small.gguf", "swapped.gguf", "pieces"])
def test_same_size_writes_are_patches_and_changes_can_be_taken_back(mount, fixture):
    m = mount(f"gguf/{fixture}")
    before, old = files_of(m.path), m.read("a.weight")
    inodes = [os.stat(path).st_ino for path in sorted(m.path.parent.rglob("*.gguf"))]
    m.write("a.weight", np.arange(12, dtype=np.float32).tobytes())
    m.sh("echo 4 > meta/small.depth; mv params/steps params/stops; ckptfs commit .")
    assert [os.stat(path).st_ino for path in sorted(m.path.parent.rglob("*.gguf"))] == inodes
    keys, tensors = read(m.path)
    assert keys["small.depth"] == (["UINT32"], 4) and tensors[
        "a.weight"
    ].data.ravel().tolist() == list(range(12))
    m.sh(
        f"mv params/stops params/{'s' * 63}; cp meta/note ../note; seq 99 > meta/note; ckptfs commit ."
    )
    m.sh(f"mv params/{'s' * 63} params/steps; cp ../note meta/note; echo 3 > meta/small.depth")
    m.write("a.weight", old)
    m.commit()
    assert files_of(m.path) == before


def test_a_big_endian_file_stays_so(mount, tmp_path):
    m = mount("gguf/swapped.gguf")
    np.save(tmp_path / "new.npy", NEW)
    m.sh(
        "cp ../new.npy .npy/new.npy; setfattr -n user.cast -v float64 params/a.bias; echo '[\"c\"]' > meta/words"
    )
    m.commit()
    keys, tensors = read(m.path)
    old = read(FIXTURES / "gguf/small.gguf")[1]
    assert m.path.read_bytes()[4:8] == b"\0\0\0\3" and keys["words"][1] == ["c"]
    assert np.array_equal(tensors["new"].data, NEW) and np.array_equal(
        tensors["steps"].data, old["steps"].data
    )
    assert (
        tensors["a.bias"].data.tolist()
        == read(FIXTURES / "gguf/swapped.gguf")[1]["a.bias"].data.tolist()
    )
    assert "disagree" in said(f"ckptfs convert {m.path} out.npz", tmp_path, 1)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("version", [1, 2])
def test_an_early_version_stays_so(mount, tmp_path, version, order):
    def made(name, key, number):
        data = np.arange(4).astype(f"{order}f4").tobytes()
        return by_hand(
            tmp_path / name,
            [(key, 0, (2, 2), 0, data)],
            version,
            [("n", 4, struct.pack(f"{order}I", number))],
            order,
        )

    m = mount(made("a.gguf", "w", 5))
    assert np.load(m.dir / ".npy/w.npy").tolist() == [[0, 1], [2, 3]]
    m.sh(f"echo 6 > meta/n; mv params/w params/{'w' * 50}; ckptfs commit .")
    assert m.path.read_bytes() == made("b.gguf", "w" * 50, 6).read_bytes()


def test_each_key_keeps_its_type(mount):
    m = mount("gguf/keys.gguf")
    before, keys = m.path.read_bytes(), read(m.path)[0]
    for name, (kinds, _) in keys.items():
        old, array = (m.dir / "meta" / name).read_bytes(), len(kinds) > 1
        assert (
            os.getxattr(m.dir / "meta" / name, "user.dtype").decode()
            == kinds[-1].lower() + "[]" * array
        )
        new = {"STRING": "x", "BOOL": False}.get(kinds[-1], 1)
        (m.dir / "meta" / name).write_text(json.dumps([new] * 3) if array else f"{new}\r\n")
        assert read(m.path)[0] == keys | {name: (kinds, [new] * 3 if array else new)}
        m.sh(f"echo [] > meta/{name}" if array else "")
        (m.dir / "meta" / name).write_bytes(old)
        assert m.path.read_bytes() == before
    assert m.text("meta/uint64s") == f"[\n{2**64 - 1},\n{2**64 - 1}\n]"
    for name, text in (
        ("uint8", "256"),
        ("uint32", "-1"),
        ("int8s", "[128]"),
        ("bool", "2"),
        ("int32", "1.5"),
        ("uint64s", f"[{2**64}]"),
        ("int64s", f"[{-(2**63) - 1}]"),
    ):
        m.sh(f"echo {text} > meta/{name}", code=1)
    m.sh("ckptfs revert .; sed -i s/plain/other/ meta/raw; sed -i s/3/4/ meta/nested")
    assert m.path.read_bytes() == before.replace(b"plain", b"other").replace(
        struct.pack("<Qi", 1, 3), struct.pack("<Qi", 1, 4)
    )


def test_a_new_key_gets_a_type(mount):
    m = mount("gguf/llama.gguf")
    m.sh(
        "echo 5 > meta/a; echo 1e4 > meta/llama.rope.freq_base; echo 1 > meta/tokenizer.ggml.eot_token_id"
    )
    m.sh(
        "echo '[1, 2]' > meta/.new; setfattr -n user.dtype -v 'int16[]' meta/.new; mv meta/.new meta/b"
    )
    m.sh("cp -a meta/llama.block_count meta/c; ckptfs commit .")
    m.sh("echo 8 | tee meta/llama.ssm.state_size", code=1)
    m.sh(
        "setfattr -n user.dtype -v u32 meta/llama.ssm.state_size; touch meta/d; setfattr -n user.dtype -v bool meta/d"
    )
    m.umount_leaving_unsaved()
    m.mount()
    m.sh("ckptfs restore .; echo true > meta/d; ckptfs commit .")
    assert list(read(m.path)[0].items())[-7:] == [
        ("a", (["STRING"], "5")),
        ("llama.rope.freq_base", (["FLOAT32"], 1e4)),
        ("tokenizer.ggml.eot_token_id", (["UINT32"], 1)),
        ("b", (["ARRAY", "INT16"], [1, 2])),
        ("c", (["UINT32"], 2)),
        ("d", (["BOOL"], True)),
        ("llama.ssm.state_size", (["UINT32"], 8)),
    ]
    assert generate(m.path)


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (f"mv params/{QUERY} params/{'x' * 64}", "1 to 63 bytes"),
        ("setfattr -n user.shape -v 1,1,1,1,32 params/output_norm.weight", "at most 4 dimensions"),
        (f"setfattr -n user.shape -v 64,16 params/{QUERY}", "not a multiple of its block"),
        ("setfattr -n user.cast -v uint8 params/output_norm.weight", "GGUF has no uint8"),
        (
            "setfattr -n user.dtype -v int32 meta/llama.block_count",
            "reads 'llama.block_count' as uint32",
        ),
        ("echo '[8 ]' > meta/llama.other", "would be a string"),
        ("echo 48 > meta/general.alignment", "power of two"),
        ("echo 16 > meta/general.alignment", "at least 32"),
        ("echo 2 > meta/split.count", "join the files"),
        ("mv meta/tokenizer.chat_template meta/llama.rope.freq_base", "as float32"),
        ("mv meta/tokenizer.chat_template meta/%", "empty"),
        ("sed -i 3d meta/tokenizer.ggml.scores", "change that too"),
        ('sed -i \'s/"b"/"a"/\' meta/tokenizer.ggml.tokens', "is there twice"),
    ],
)
def test_what_llama_cpp_would_refuse_is_refused(mount, edit, why):
    m = mount("gguf/llama.gguf")
    assert why in m.sh(f"{edit} || true; ckptfs commit . 2>&1 || true; cat .ckptfs/log")
    assert m.path.read_bytes() == (FIXTURES / "gguf/llama.gguf").read_bytes()


@pytest.mark.parametrize("fixture", ["llama.gguf", "split"])
def test_a_token_and_an_alignment_are_added(mount, fixture):
    m = mount(f"gguf/{fixture}", "batch")
    embedding = np.load(m.dir / ".npy/token_embd.weight.npy")
    np.save(m.dir / ".npy/token_embd.weight.npy", np.concatenate([embedding, NEW[:1]]))
    for name, last in (("tokens", '"new"'), ("scores", -99), ("token_type", 1)):
        m.sh(f"sed -i '$s/.*/,{last}]/' meta/tokenizer.ggml.{name}")
    m.sh("echo 256 > meta/general.alignment; ckptfs commit .")
    keys, tensors = read(m.path)
    assert keys["tokenizer.ggml.tokens"][1] == [
        *read(FIXTURES / "gguf" / fixture)[0]["tokenizer.ggml.tokens"][1],
        "new",
    ]
    assert np.array_equal(values_of(tensors["token_embd.weight"])[:-1], embedding)
    assert generate(m.path)


def test_a_split_model_is_whole_or_refused(mount, tmp_path):
    m = mount("gguf/split")
    files = sorted(m.path.iterdir())
    assert run(f"ckptfs ls {files[1]}") == run(f"ckptfs ls {FIXTURES}/gguf/llama.gguf")
    run(f"ckptfs convert {files[2]} one.gguf; cmp one.gguf {FIXTURES}/gguf/llama.gguf", tmp_path)
    assert "give a folder" in said(
        f"ckptfs edit -o output=copy.gguf {files[0]} -- true", tmp_path, 1
    )
    run(f"ckptfs edit -o output=copy {files[0]} -- cp .npy/{QUERY}.npy .npy/added.npy", tmp_path)
    assert read(tmp_path / "copy")[0]["split.tensors.count"][1] == len(m.index()) + 1
    m.umount()
    run(f"cp {files[0]} renamed.gguf; rm {files[1]}", tmp_path)
    assert "one of its 3 files, is missing" in said(f"ckptfs ls {files[0]}", code=1)
    assert "file 1 of the 3 of a split model" in said("ckptfs ls renamed.gguf", tmp_path, 1)
    llama("llama-gguf-split", "--merge", first_file(tmp_path / "copy"), tmp_path / "merged.gguf")
    assert "added" in read(tmp_path / "merged.gguf")[1]


def test_odd_layouts_survive(mount, tmp_path):
    tensors = [
        ("late", 0, (4,), 128, ONE),
        ("fork", 97, (2, 256), 0, b"q" * 64),
        ("a", 0, (4,), 64, ONE),
        ("b", 0, (2,), 72, ONE[:8]),
    ]
    m = mount(by_hand(tmp_path / "a.gguf", tensors))
    assert m.read("fork") == b"q" * 64 and (
        m.xattr("fork", "ggml_type"),
        m.xattr("fork", "ggml_shape"),
    ) == ("97", "2,256")
    assert "table's order" in run(f"ckptfs check {m.path}", code=1)
    m.write("b", bytes(8))
    assert m.read("a") == ONE[:8] + bytes(8)
    m.sh("rm params/b; ckptfs commit .")
    packed = [
        ("late", 0, (4,), 0, ONE),
        ("fork", 97, (2, 256), 32, b"q" * 64),
        ("a", 0, (4,), 96, ONE[:8] + bytes(8)),
    ]
    assert m.path.read_bytes() == by_hand(tmp_path / "b.gguf", packed).read_bytes()


def test_damage_and_limits_are_named(tmp_path):
    by_hand(tmp_path / "version", [], version=4)
    by_hand(tmp_path / "deep", [], keys=[("k", 9, struct.pack("<IQ", 9, 1) * 200)])
    by_hand(
        tmp_path / "long", [], keys=[("k", 9, struct.pack("<IQ", 0, 2**23 + 1) + bytes(2**23 + 1))]
    )
    by_hand(tmp_path / "huge", [], keys=[("k", 8, struct.pack("<Q", 10**8))])
    os.truncate(tmp_path / "huge", 2 * 10**8)
    (tmp_path / "cut").write_bytes((FIXTURES / "gguf/small.gguf").read_bytes()[:-64])
    for name, why in {
        "version": "version 4",
        "deep": "limit",
        "long": "limit",
        "huge": "limit",
        "cut": "it ends at byte",
    }.items():
        assert why in said(f"ckptfs ls {name}", tmp_path, 1)
    run("ckptfs extract cut saved", tmp_path, 1)
    assert sorted(os.listdir(tmp_path / "saved")) == ["a.bias", "a.weight", "steps"]


def test_a_released_format_wins_in_a_folder(tmp_path):
    run(
        f"cp {FIXTURES}/gguf/small.gguf {FIXTURES}/onnx/net.onnx {FIXTURES}/exported/net.pt2 {FIXTURES}/torch/state.pt .",
        tmp_path,
    )
    assert run("ckptfs ls .", tmp_path) == run("ckptfs ls state.pt", tmp_path)
    assert "holds 3 checkpoints" in said("rm state.pt; ckptfs ls .", tmp_path, 2)
    assert "b.weight" in run("rm net.*; mv small.gguf SMALL.BIN; ckptfs ls .", tmp_path)


def test_convert_never_loses_the_keys(tmp_path):
    split = FIXTURES / "gguf/split"
    for options in ("--drop 'split.*'", "--prefix a/"):
        assert "changes that a mount could" in said(
            f"ckptfs convert {options} {split} a.gguf", tmp_path, 1
        )
    run(f"ckptfs convert --alone {first_file(split)} first.gguf; ckptfs check first.gguf", tmp_path)
    llama("llama-gguf-split", "--merge", first_file(split), tmp_path / "merged.gguf")
    run("ckptfs convert --drop 'split.*' merged.gguf a.gguf", tmp_path)
    assert state(tmp_path / "a.gguf").keys() == state(FIXTURES / "gguf/llama.gguf").keys()


def test_stray_bytes_in_an_array_survive_a_copy_and_an_insertion(mount):
    m = mount("gguf/keys.gguf")
    m.sh("cp -a meta/raw meta/copy; jq '[\"new\"] + .' meta/copy > ../text; cp ../text meta/copy")
    field = gguf.GGUFReader(m.path).fields["copy"]
    assert [bytes(field.parts[i]) for i in field.data] == [
        b"new",
        b"\xff\xfe",
        b"plain",
        b"\\xff\\xfe",
    ]


def test_diff_sees_types(mount, tmp_path):
    m = mount("gguf/keys.gguf")
    m.sh("setfattr -n user.dtype -v uint16 meta/uint8; ckptfs commit .")
    assert "user.dtype uint8 -> uint16" in run(f"ckptfs diff {m.path}@1 {m.path}", code=1)
    a, b = (by_hand(tmp_path / str(kind), [("w", kind, (4,), 0, ONE)]) for kind in (97, 98))
    assert "user.ggml_type 97 -> 98" in run(f"ckptfs diff {a} {b}", code=1)


def test_a_vocabulary_is_not_emptied_by_a_slip(mount):
    m = mount("gguf/keys.gguf")
    m.sh("rm -rf ./* || true; sleep 1.5; ckptfs revert .")
    assert files_of(m.path) == files_of(FIXTURES / "gguf/keys.gguf")


def test_a_tensor_may_be_removed_and_added_as_it_was(mount):
    m = mount("gguf/small.gguf", "batch")
    m.sh(
        "mv params/b.weight params/y; cp -a params/y params/b.weight; rm params/y; ckptfs commit ."
    )
    assert files_of(m.path) == files_of(FIXTURES / "gguf/small.gguf")
