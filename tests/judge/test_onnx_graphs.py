"""An edit through a mount gives the model that the same edit in Python does."""

from functools import partial

import numpy as np
import onnx
import pytest
from conftest import FIXTURES, files_of, run, said
from onnx import helper, numpy_helper
from safetensors.numpy import load_file
from with_onnx import FEEDS, holding, model_file, outputs, passes, saved
from with_runtimes import follow_recipe, recipes

RECIPES = recipes("onnx.md")
NEW = np.arange(12, dtype=np.float32).reshape(3, 4)
OPS, VARS = "program/blocks/0/ops", "program/blocks/0/vars"
BRANCH_FEEDS = [{"x": NEW[1, :3], "which": np.array(which)} for which in (True, False)]


def loaded(path):
    """Loads a model, and clears the field that the loading of external data leaves behind."""
    model = onnx.load(model_file(path))
    for tensor in model.graph.initializer:
        tensor.ClearField("data_location")
    return model


def replace_weight(model):
    model.graph.initializer[0].raw_data = NEW.tobytes()


def rename_weight(model):
    graph = model.graph
    graph.initializer[0].name = graph.node[0].input[1] = graph.value_info[0].name = "head.weight"


def change_attribute(model):
    model.graph.node[1].attribute[0].f = 0.5


def pin_batch(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 2
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 2


def set_key(model):
    model.metadata_props.add(key="release", value="1.2")


EDITS = dict(
    zip(
        RECIPES, [replace_weight, rename_weight, change_attribute, pin_batch, set_key], strict=False
    )
)


def assert_as_in_python(m, wanted, feeds=(FEEDS,)):
    assert loaded(m.path) == wanted
    assert passes(model_file(m.path), False)
    assert [outputs(model_file(m.path), each) for each in feeds] == [
        outputs(wanted, each) for each in feeds
    ]


@pytest.mark.parametrize("fixture", ["net.onnx", "external"])
@pytest.mark.parametrize("title", RECIPES)
def test_recipe(mount, tmp_path, fixture, title):
    m = mount(f"onnx/{fixture}")
    wanted = loaded(m.path)
    np.save(tmp_path / "new.npy", NEW)
    follow_recipe(m, RECIPES[title], "model.onnx")
    if title in EDITS:
        EDITS[title](wanted)
    else:
        found = load_file(tmp_path / "weights.safetensors")
        assert all(
            np.array_equal(found[t.name], numpy_helper.to_array(t))
            for t in wanted.graph.initializer
        )
    assert_as_in_python(m, wanted)
    assert passes(model_file(m.path), True)


def test_typed_weights_and_constants_are_patched_in_their_fields(mount):
    m = mount("onnx/net.onnx")
    wanted = loaded(m.path)
    wanted.graph.initializer[1].float_data[:] = NEW[0, :3]
    wanted.graph.node[2].attribute[0].t.raw_data = NEW[1, :3].tobytes()
    wanted.graph.initializer[2].int64_data[:] = [2, -3, 301]
    for name, values in {
        "fc.bias": NEW[0, :3],
        "%2Fnet%2Fgain": NEW[1, :3],
        "steps": np.array([2, -3, 301]),
    }.items():
        assert m.replaced_during(partial(m.write, name, values.tobytes())) == 0
    assert_as_in_python(m, wanted)
    m.write("steps", np.array([-1, 2**40, 0]).tobytes())
    wanted.graph.initializer[2].int64_data[:] = [-1, 2**40, 0]
    assert_as_in_python(m, wanted)


def test_external_values_are_a_patch(mount):
    m = mount("onnx/external")
    inodes = [each.stat().st_ino for each in sorted(m.path.iterdir())]
    m.write("fc.weight", NEW.tobytes())
    m.write("fc.bias", bytes(12))
    assert [each.stat().st_ino for each in sorted(m.path.iterdir())] == inodes


@pytest.mark.parametrize("fixture", ["net.onnx", "external"])
@pytest.mark.parametrize(
    ("path", "text"),
    [
        (f"{VARS}/x/shape", "[2, 4]"),
        (f"{VARS}/hidden/shape", "n,3"),
        (f"{OPS}/0006.Transpose/attrs/perm", "0,1"),
        (f"{OPS}/0003.Mul/inputs/0", "hidden"),
        ("meta/producer_name", "another"),
        ("meta/doc_string", "text"),
        ("meta/model_version", "5"),
        ("meta/metadata_props/labels", "cow"),
    ],
)
def test_a_change_that_is_taken_back_leaves_the_bytes(mount, fixture, path, text):
    m = mount(f"onnx/{fixture}")
    before = files_of(m.path)
    m.sh(f"cp {path} ../old; echo '{text}' > {path}")
    assert files_of(m.path) != before and run(
        f"ckptfs diff {m.path} {FIXTURES}/onnx/{fixture}", code=1
    )
    m.sh(f"cp ../old {path}")
    assert files_of(m.path) == before


@pytest.mark.parametrize(
    ("typed", "dims"),
    [
        ("N, 4", ["N", 4]),
        ("(batch_size,4)\r", ["batch_size", 4]),
        ("?,4", [None, 4]),
        ("-1x4", [-1, 4]),
        ("past + 1,4", ["past + 1", 4]),
        ('"?",4', ["?", 4]),
        ('["a,b", "7"]', ["a,b", "7"]),
        ("Nx3x4", None),
        ("N 4", None),
        ("N;4", None),
        ("N,,4", None),
        ("1.5,4", None),
    ],
)
def test_shapes_as_they_are_typed(mount, typed, dims):
    m = mount("onnx/net.onnx")
    m.sh(f"echo '{typed}' > {VARS}/x/shape", code=int(dims is None))
    wanted = helper.make_tensor_value_info("x", 1, dims or ["batch", 4])
    assert loaded(m.path).graph.input[0] == wanted
    m.sh(
        f"ckptfs revert .; cp {VARS}/x/shape ../text; echo 1 > {VARS}/x/shape; cp ../text {VARS}/x/shape"
    )
    assert loaded(m.path).graph.input[0] == wanted


def test_the_tree_of_subgraphs_and_functions(mount):
    m = mount("onnx/branches.onnx")
    assert sorted(m.index()) == [
        "block_1/own",
        "block_2/own",
        "few/indices",
        "few/values",
        "functions/Scale/outer",
        "outer",
    ]
    assert (m.text("program/feeds"), m.text("program/fetches")) == ("x\nwhich", "y")
    assert m.text(f"program/blocks/{m.text(f'{OPS}/0000.If/attrs/then_branch')}/name") == "then"
    assert m.text(f"{OPS}/0003.ConstantOfShape/attrs/value") == "float32 [1] 0.5"
    assert (
        m.text(f"{OPS}/0001.Scale/domain") == "local"
        and m.text("program/functions/Scale/feeds") == "given"
    )
    assert (
        m.text("meta/names") == '[\n"cat",\n"dog"\n]'
        and m.text("meta/opsets") == "ai.onnx\t21\nlocal\t1"
    )
    drawn = run(f"ckptfs graph {m.path} | dot -Tplain")
    assert drawn.count('"input\\n') == 3 and drawn.count('"output\\n') == 4


def test_a_rename_reaches_its_own_scope_and_no_other(mount):
    m = mount("onnx/branches.onnx")
    wanted, before = loaded(m.path), files_of(m.path)
    names = {
        "outer": "shared",
        "block_1/own": "block_1/mine",
        "functions/Scale/outer": "functions/Scale/inner",
        "few": "rare",
    }
    m.sh(
        "".join(f"mv params/{old} params/{new};" for old, new in names.items()) + "ckptfs commit ."
    )
    first, second = (attribute.g for attribute in wanted.graph.node[0].attribute)
    wanted.graph.initializer[0].name = first.node[0].input[1] = second.node[0].input[1] = "shared"
    first.initializer[0].name = first.node[1].input[1] = "mine"
    wanted.functions[0].node[0].output[0] = wanted.functions[0].node[1].input[1] = "inner"
    wanted.graph.sparse_initializer[0].values.name = wanted.graph.node[4].input[1] = "rare"
    assert_as_in_python(m, wanted, BRANCH_FEEDS)
    m.sh(
        "".join(f"mv params/{new} params/{old};" for old, new in names.items()) + "ckptfs commit ."
    )
    assert files_of(m.path) == before


def test_weights_in_subgraphs_functions_and_sparse_tensors_take_values(mount):
    m = mount("onnx/branches.onnx")
    wanted = loaded(m.path)
    for name, tensor in {
        "block_2/own": wanted.graph.node[0].attribute[1].g.initializer[0],
        "functions/Scale/outer": wanted.functions[0].node[0].attribute[0].t,
        "few/values": wanted.graph.sparse_initializer[0].values,
    }.items():
        tensor.raw_data = NEW.tobytes()[: len(tensor.raw_data)]
        m.write(name, tensor.raw_data)
    assert_as_in_python(m, wanted, BRANCH_FEEDS)


@pytest.mark.parametrize("fixture", ["net.onnx", "external"])
def test_a_new_tensor_takes_a_constants_place(mount, tmp_path, fixture):
    m = mount(f"onnx/{fixture}")
    wanted = loaded(m.path)
    np.save(tmp_path / "new.npy", NEW[2, :3])
    m.sh("cp ../new.npy .npy/gain.npy; rm params/%2Fnet%2Fgain params/spare")
    assert "op 3 of block 0 still uses it" in m.sh("ckptfs commit . 2>&1", code=1)
    m.sh(f"echo gain > {OPS}/0003.Mul/inputs/1; ckptfs commit .")
    wanted.graph.initializer[3].CopyFrom(numpy_helper.from_array(NEW[2, :3], "gain"))
    wanted.graph.node[3].input[1] = "gain"
    del wanted.graph.node[2]
    assert_as_in_python(m, wanted)


@pytest.mark.parametrize("fixture", ["net.onnx", "external"])
def test_a_declaration_follows_its_tensor(mount, fixture):
    m = mount(f"onnx/{fixture}")
    m.sh(f"echo 3,2 | tee {VARS}/fc.weight/shape", code=1)
    m.sh("ckptfs revert .")
    np.save(m.dir / ".npy/fc.weight.npy", NEW[:, :2])
    m.sh(f"echo batch,2 > {VARS}/x/shape")
    assert m.text(f"{VARS}/fc.weight/shape") == "3,2" and passes(model_file(m.path), True)
    assert np.shape(outputs(model_file(m.path), {"x": NEW[:2, :2]})) == (1, 3, 2)


def test_in_an_early_model_every_initializer_is_an_input(mount, tmp_path):
    model = holding(numpy_helper.from_array(NEW, "w"), numpy_helper.from_array(NEW, "old"))
    model.ir_version = 3
    model.graph.input.extend(
        helper.make_tensor_value_info(name, 1, NEW.shape) for name in ("w", "old")
    )
    m = mount(saved(tmp_path / "a.onnx", model))
    m.sh("cp .npy/w.npy .npy/new.npy; mv params/w params/v; rm params/old; ckptfs commit .")
    assert [each.name for each in onnx.load(m.path).graph.input] == ["v", "new"] and passes(
        m.path, True
    )


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        ("rm params/outer", "op 0 of block 2 still uses it"),
        ("mv params/outer params/own", "has a value named 'own'"),
        ("mv params/block_1/own params/block_1/x", "has a value named 'x'"),
        ("cp .npy/outer.npy .npy/chosen.npy", "has a value named 'chosen'"),
        ("mv params/block_1/own params/moved", "cannot move to another graph"),
        (f"echo y > {OPS}/0002.Shape/inputs/0", "no earlier op"),
        (f"echo own > {OPS}/0002.Shape/inputs/0", "an earlier op"),
        ("echo chosen > program/blocks/1/ops/0001.Add/inputs/0", "no earlier op"),
        (f"echo > {OPS}/0002.Shape/inputs/0", "its first input"),
        (f"echo q8_0 > {VARS}/x/dtype", "ONNX has no q8_0"),
    ],
)
def test_what_would_break_the_graph_is_refused(mount, edit, why):
    m = mount("onnx/branches.onnx")
    assert why in m.sh(f"{edit} || true; ckptfs commit . 2>&1 || true; cat .ckptfs/log")
    assert files_of(m.path) == files_of(FIXTURES / "onnx/branches.onnx")


def test_convert_edits_a_copy_or_refuses(tmp_path):
    source = FIXTURES / "onnx/net.onnx"
    run(f"ckptfs convert --drop spare --rename s/fc/head/ {source} a.onnx", tmp_path)
    assert [t.name for t in onnx.load(tmp_path / "a.onnx").graph.initializer] == [
        "head.weight",
        "head.bias",
        "steps",
    ]
    assert outputs(tmp_path / "a.onnx", FEEDS) == outputs(source, FEEDS)
    for arguments, why in {
        f"--drop fc.bias {source}": "still uses it",
        f"--dtype float16 {source}": "one dtype",
        f"{FIXTURES}/torch/state.pt": "needs a graph",
    }.items():
        assert why in said(f"ckptfs convert {arguments} b.onnx", tmp_path, 1)


def test_a_prefix_is_renamed_under_nest(mount):
    m = mount("onnx/net.onnx", "nest")
    m.sh("mv params/fc params/head; ckptfs commit .")
    assert list(loaded(m.path).graph.node[0].input) == ["x", "head.weight", "head.bias"]


@pytest.mark.parametrize("options", ["", "batch", "batch,nest"])
def test_an_input_may_name_a_tensor_whose_renaming_is_pending(mount, options):
    m = mount("onnx/net.onnx", options)
    m.sh(f"mv params/spare params/z; echo z > {OPS}/0003.Mul/inputs/1; ckptfs commit .")
    assert list(loaded(m.path).graph.node[3].input) == ["active", "z"]


@pytest.mark.parametrize(
    "edit", ["mv params/fc.bias params/spare", "cp .npy/fc.bias.npy .npy/spare.npy"]
)
def test_an_input_never_gets_the_tensor_that_is_leaving_its_name(mount, edit):
    commands = f"mv params/spare params/old; {edit}; echo spare > {OPS}/0003.Mul/inputs/1"
    m = mount("onnx/net.onnx")
    m.sh(f"{commands}; ckptfs commit .")
    assert list(loaded(m.path).graph.node[3].input) == ["active", "spare"]
    assert "passing from one tensor" in mount("onnx/net.onnx", "batch").sh(
        f"{commands}; ckptfs commit . 2>&1", code=1
    )


def test_text_reads_back_as_what_was_printed(mount, tmp_path):
    names = ["aA", "a\\x41", " aA "]
    model = holding(*(numpy_helper.from_array(NEW, name) for name in names))
    model.graph.node.extend(
        helper.make_node("Odd", [name, "aA"], [f"{name}!"], scales=[-0.0, 1.0]) for name in names
    )
    m = mount(saved(tmp_path / "a.onnx", model))
    m.sh(
        f"for op in {OPS}/*; do cp $op/inputs/0 $op/inputs/1; sed -i s/1/2/ $op/attrs/scales; done"
    )
    for name, node in zip(names, onnx.load(m.path).graph.node, strict=True):
        assert (
            list(node.input) == [name, name]
            and str(list(node.attribute[0].floats)) == "[-0.0, 2.0]"
        )


def test_diff_sees_the_types_of_what_is_no_tensor(tmp_path):
    for name, kinds in {"a": (1, 1), "b": (7, 1), "c": (1, 7)}.items():
        model = holding()
        model.graph.input.append(helper.make_tensor_sequence_value_info("s", kinds[0], None))
        model.graph.node.append(
            helper.make_node(
                "Optional", [], ["o"], type=helper.make_tensor_type_proto(kinds[1], ["n"])
            )
        )
        saved(tmp_path / name, model)
    assert "+ var s: sequence(int64)" in run("ckptfs diff a b", tmp_path, 1)
    assert 'type="int64 [n]"' in run("ckptfs diff a c", tmp_path, 1)
