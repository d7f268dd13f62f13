"""A graph that is cut through files runs as the one that the onnx package makes."""

import re
import subprocess

import graphs
import numpy as np
import onnx
import onnx.utils
import onnxruntime
import pytest
from conftest import FIXTURES, files_of, run, said
from graphs import *
from graphs import OPS, folder_of, needed, weight
from onnx import TensorProto as Type
from onnx import helper, numpy_helper
from with_onnx import FEEDS, model_file, outputs, passes, saved
from with_runtimes import follow_recipe, published, recipes

node = helper.make_node
RECIPES = recipes("surgery.md")


def declared(name, *shape, kind=Type.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def constant(name, value):
    return node("Constant", [], [name], value=numpy_helper.from_array(np.array(value)))


def loop(out, a, b, rows):
    nodes = [
        constant(f"{out}.one", np.float32(1)),
        node("Mul", [f"{out}.carried", b], [f"{out}.mixed"]),
        node("Tanh", [f"{out}.mixed"], [f"{out}.bent"]),
        node("Div", [f"{out}.bent", f"{out}.one"], [f"{out}.next"]),
        node("Identity", [f"{out}.go"], [f"{out}.again"]),
    ]
    given = [declared(f"{out}.i", kind=Type.INT64), declared(f"{out}.go", kind=Type.BOOL)]
    results = [declared(f"{out}.again", kind=Type.BOOL), declared(f"{out}.next", rows, 4)]
    body = helper.make_graph(nodes, "body", [*given, declared(f"{out}.carried", rows, 4)], results)
    return [constant(f"{out}.count", 3), node("Loop", [f"{out}.count", "", a], [out], body=body)]


def branch(out, a, b, rows):
    sides = {
        f"{side}_branch": helper.make_graph(
            [node(kind, [a, b], [f"{out}.{side}"])], side, [], [declared(f"{out}.{side}", rows, 4)]
        )
        for side, kind in (("then", "Add"), ("else", "Mul"))
    }
    return [
        node("ReduceSum", [a], [f"{out}.sum"], keepdims=0),
        constant(f"{out}.zero", np.float32(0)),
        node("Greater", [f"{out}.sum", f"{out}.zero"], [f"{out}.which"]),
        node("If", [f"{out}.which"], [out], **sides),
    ]


def nodes_of(number, step, made, rows, slope):
    out, a, b = (f"v{n}" for n in (number, step.a, step.b))
    if step.kind in ("left", "right"):
        first = number - (step.kind == "right")
        pair = [f"v{n}" if n in made else f"v{n}.idle" for n in (first, first + 1)]
        both = [node("Concat", [a, b], [f"{out}.both"], axis=1)]
        both += [node("Split", [f"{out}.both"], pair, axis=1, num_outputs=2)]
        return [] if step.kind == "right" and first in made else both
    return {
        "dense": lambda: [node("MatMul", [a, f"w{number}"], [out])],
        "tanh": lambda: [node("Tanh", [a], [out])],
        "leaky": lambda: [node("LeakyRelu", [a], [out], alpha=slope)],
        "add": lambda: [node("Add", [a, b], [out])],
        "mul": lambda: [node("Mul", [a, b], [out])],
        "loop": lambda: loop(out, a, b, rows),
        "branch": lambda: branch(out, a, b, rows),
    }[step.kind]()


def predict_all(path, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options)
    assert [each.name for each in session.get_inputs()] == list(feeds)
    return dict(
        zip((each.name for each in session.get_outputs()), session.run(None, feeds), strict=True)
    )


class Kit:
    def build(self, folder, steps, feeds, fetches, rows="batch", slope=0.125, last=None):
        made = [n for n in needed(steps, feeds, fetches) if n not in feeds]
        inner = [n for n in made if n not in fetches]
        graph = helper.make_graph(
            [each for n in made for each in nodes_of(n, steps[n], made, rows, slope)],
            "graph",
            *([declared(f"v{n}", rows, 4) for n in numbers] for numbers in (feeds, fetches)),
            [numpy_helper.from_array(weight(n), f"w{n}") for n in made if steps[n].kind == "dense"],
            value_info=[declared(f"v{n}", rows, 4) for n in inner],
        )
        if last:
            graph.node[-1].output[0] = graph.output[-1].name = last
        folder.mkdir()
        opsets = [helper.make_opsetid("", 21)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "m.onnx")
        return {n: f"v{n}" for n in range(len(steps))}

    def predict(self, folder, feeds):
        assert passes(folder / "m.onnx", True)
        return predict_all(folder / "m.onnx", feeds)


@pytest.fixture
def kit():
    return Kit()


def extracted(path, feeds, fetches):
    model = onnx.shape_inference.infer_shapes(onnx.load(model_file(path)))
    return onnx.utils.Extractor(model).extract_model(feeds, fetches)


def bypassed(path):
    model = onnx.load(model_file(path))
    model.graph.node[3].input[0] = "hidden"
    return model


HIDDEN = {"hidden": FEEDS["x"][:, :3]}
# Each recipe has a row: how the onnx package makes the same cut, the inputs to feed, and the number
# of tensors and the outputs that our cut must have.
CUTS = [
    (lambda p: extracted(p, ["x"], ["hidden"]), FEEDS, 2, ["hidden"]),
    (lambda p: extracted(p, ["x"], ["y", "hidden"]), FEEDS, 5, ["y", "hidden"]),
    (lambda p: extracted(p, ["hidden"], ["y"]), HIDDEN, 2, ["y"]),
    (lambda p: extracted(p, ["x"], ["y"]), FEEDS, 5, ["logits"]),
    (bypassed, FEEDS, 5, ["y"]),
    (lambda p: extracted(p, ["x"], ["active"]), FEEDS, 5, ["active"]),
    (lambda p: extracted(p, ["hidden"], ["y"]), HIDDEN, 2, ["y"]),
]


@pytest.mark.parametrize("fixture", ["net.onnx", "external"])
@pytest.mark.parametrize("title", RECIPES)
def test_recipe(mount, tmp_path, fixture, title):
    m = mount(f"onnx/{fixture}")
    cut, feeds, tensors, fetches = dict(zip(RECIPES, CUTS, strict=True))[title]
    wanted, before = outputs(cut(m.path), feeds), files_of(m.path)
    follow_recipe(m, RECIPES[title], "model.onnx")
    path = tmp_path / "head.onnx" if "copy" in title else model_file(m.path)
    found = predict_all(path, {"image": feeds["x"]} if "Rename" in title else feeds)
    assert list(found) == fetches and [each.tolist() for each in found.values()] == wanted
    model = onnx.load(path)
    assert len(model.graph.initializer) + str(model).count('"Constant"') == tensors
    assert passes(path, True) and model.metadata_props[0].value == "cat,dog"
    run(f"ckptfs undo {m.path}", code=int("copy" in title))
    assert files_of(m.path) == before


def test_a_type_that_is_not_declared_is_never_guessed(mount, tmp_path):
    m = mount("onnx/net.onnx")
    before, folder = files_of(m.path), folder_of("active")
    m.sh(f"echo active > program/feeds; echo 2,3 > {folder}/shape")
    assert f"dtype and shape of 'active'; write those files in {folder}" in m.sh(
        "ckptfs status .", 1
    )
    assert "program/feeds is pending" in m.sh("ckptfs prune . 2>&1", 1)
    m.sh(f"echo banana > {folder}/dtype", 1)
    m.sh(f"rm {folder}/dtype; cd ..; fusermount3 -u {m.dir}; flock {m.path} true")
    assert files_of(m.path) == before
    m.mount()
    m.sh(f"ckptfs restore .; echo float32 > {folder}/dtype; ckptfs status .")
    fed = {"active": HIDDEN["hidden"]}
    wanted = outputs(extracted(FIXTURES / "onnx/net.onnx", ["active"], ["y"]), fed)
    assert outputs(m.path, fed) == wanted
    convert = f"ckptfs convert {FIXTURES}/onnx/net.onnx cut.onnx --feeds"
    assert "NAME=float32[batch,3]" in said(f"{convert} active", tmp_path, 1)
    run(f"{convert} 'active=float32[batch, 3]'", tmp_path)
    assert outputs(tmp_path / "cut.onnx", fed) == wanted


def test_unknown_fields_survive(mount, tmp_path):
    model = onnx.load(FIXTURES / "onnx/net.onnx")
    graph = model.graph
    kept = [model, graph, graph.node[0], graph.input[0], graph.value_info[1], graph.initializer[0]]
    for number, message in enumerate(kept):
        message.MergeFromString(b"\xfa\x07\x05mine%d" % number)
    m = mount(saved(tmp_path / "a.onnx", model))
    m.sh(f"echo hidden > program/fetches; mv {folder_of('x')} {folder_of('z')}; ckptfs prune .")
    assert len(set(re.findall(rb"\xfa\x07\x05mine\d", m.path.read_bytes()))) == len(kept)
    assert len(onnx.load(m.path).graph.node) == 1


@pytest.mark.parametrize("options", ["", "nest"])
def test_the_tensors_of_blocks_and_attributes_follow(case, mount, options):
    c = case(graphs.NESTED)
    model = onnx.load(c.folder / "m.onnx")
    table = numpy_helper.from_array(np.arange(9, dtype="float32"))
    for name in "first", "second":
        model.graph.node.append(node("Table", ["v0"], [name], domain="mine", values=table))
    m = mount(saved(c.tmp / "a.onnx", model), options)
    m.sh(
        f"mv {folder_of('first')} {folder_of('kept')}; rm -r {OPS}/*{len(model.graph.node) - 1}.Table"
    )
    m.sh(f"mv {folder_of('w7')} {folder_of('a.b')}; ckptfs commit .")
    assert [path for path in m.index() if "values" in path or path == "a.b"] == [
        "a.b",
        "attributes/kept.values",
    ]
    m.sh("printf 'v5\\nv1\\n' > program/feeds; ckptfs prune .")
    assert [re.sub("[./]", " ", path) for path in m.index()] == [
        "a b",
        "block_1 v6 one",
        "v6 count",
    ]
    (c.tmp / "cut").mkdir()
    m.sh(f"cp {m.path} {c.tmp}/cut/m.onnx")
    c.assert_is(c.tmp / "cut", [5, 1], [7])


def test_a_function_and_a_tensor_of_strings_are_operated_on(mount):
    m = mount("onnx/branches.onnx")
    feeds = [{"x": np.ones(3, "float32"), "which": np.array(each)} for each in (True, False)]
    wanted = [outputs(m.path, each) for each in feeds]
    inside = "program/functions/Scale/blocks/0/vars"
    m.sh(f"mv {inside}/given {inside}/a; mv {inside}/result {inside}/b; ckptfs prune .")
    model = onnx.load(m.path)
    assert (model.functions[0].input, model.functions[0].output) == (["a"], ["b"])
    assert [each.name for each in model.graph.initializer] == ["outer"]
    assert [outputs(m.path, each) for each in feeds] == wanted
    m.sh(f"mv {folder_of('x')} {folder_of('then.mixed')}")
    assert "has a value named 'then.mixed'" in m.sh("ckptfs commit . 2>&1", 1)


def random_feeds(path):
    kinds = {
        "tensor(float)": "float32",
        "tensor(float16)": "float16",
        "tensor(int64)": "int64",
        "tensor(int32)": "int32",
        "tensor(int8)": "int8",
        "tensor(string)": object,
        "tensor(bool)": bool,
    }
    size = {"silero": 8000, "ocr": 48, "yunet": 32}.get(path.parent.name.split("-")[1], 1)
    return {
        each.name: np.random.default_rng(0)
        .uniform(
            0, 2, [n if isinstance(n, int) else size if i else 1 for i, n in enumerate(each.shape)]
        )
        .astype(kinds[each.type] if "string" not in each.type else str)
        for each in onnxruntime.InferenceSession(str(path)).get_inputs()
    }


@pytest.mark.parametrize("path", published("onnx-*"))
def test_a_published_model_is_cut_in_two(mount, tmp_path, path):
    feeds, model = random_feeds(path), onnx.load(path)
    if "reshape_size" in feeds:
        feeds |= {"reshape_size": np.array([-1, 1, 128]), "var_sentence_length": np.array(1)}
    made = [each.output[0] for each in model.graph.node if each.op_type != "Constant"]
    name, ends = made[len(made) // 2], [each.name for each in model.graph.output]
    model.graph.output.add().name = name
    wanted = predict_all(saved(tmp_path / "probed.onnx", model), feeds)
    value = wanted[name]
    dtype = value.dtype.name if value.dtype != object else pytest.skip("a value of strings")
    shape = ",".join(map(str, value.shape))
    m = mount(path.parent, inside=path.name)
    (m.dir / folder_of(name) / "dtype").write_text(dtype)
    (m.dir / folder_of(name) / "shape").write_text(shape + "\n")
    m.sh(f"echo '{name}' > program/fetches; ckptfs prune .")
    left = {n: feeds[n] for n in m.text("program/feeds").split("\n") if n}
    assert predict_all(m.path, left)[name].tobytes() == value.tobytes()
    first = onnx.load(m.path).graph
    theirs = onnx.utils.Extractor(onnx.load(m.path)).extract_model(list(left), [name]).graph
    if m.text("program/listing.txt").count("\nblock ") == 0:  # Extractor misses what subgraphs use
        assert [len(first.node), len(first.initializer)] == [
            len(theirs.node),
            len(theirs.initializer),
        ]
    both = ",".join([f"{name}={dtype}[{shape}]", *feeds])
    run(f"ckptfs convert --feeds '{both}' {path} rest.onnx", tmp_path)
    listed = run("ckptfs cat rest.onnx program/feeds", tmp_path).splitlines()
    fed = {n: (feeds | {name: value})[n] for n in listed}
    found = predict_all(tmp_path / "rest.onnx", fed)
    assert name in listed
    if value.dtype == "float16":  # the runtime rounds to float16 only at inputs and outputs
        model.graph.output[-1].CopyFrom(declared(name, *value.shape, kind=Type.FLOAT16))
        theirs = onnx.utils.Extractor(model).extract_model(listed, ends)
        wanted = predict_all(saved(tmp_path / "theirs.onnx", theirs), fed)
    assert [found[n].tolist() for n in ends] == [wanted[n].tolist() for n in ends]


def test_a_neighbourhood_of_a_large_graph_stays_small(kit, tmp_path):
    steps = [graphs.Step("input")]
    for n in range(0, 2000, 4):
        steps += [
            graphs.Step(*each)
            for each in [("dense", n), ("tanh", n + 1), ("mul", n + 2, 0), ("add", n + 3, n)]
        ]
    kit.build(tmp_path / "big", steps, [0], [2000])

    def drawn(arguments):
        dot = run(f"ckptfs graph {arguments} big", tmp_path)
        plain = subprocess.run(
            ["dot", "-Tplain"], input=dot, text=True, capture_output=True, check=True
        )
        return re.findall(r'^node op_\d+ .*?"(\d{4})\.', plain.stdout, re.M)

    for centre in "1001", "1001.Tanh", f"mnt/{OPS}/1001.Tanh/":
        assert drawn(f"--around {centre} --hops 1") == ["1000", "1001", "1002"]
    assert drawn("--around v1000 --hops 1") == ["0999", "1000", "1003"]
    assert 7 <= len(drawn("--around v1002")) <= 12
    assert "did you mean '1001.Tanh'" in said("ckptfs graph --around 1001.tanh big", tmp_path, 2)


def save_nodes(path, nodes, results, others=()):
    graph = helper.make_graph(nodes, "graph", [declared("x", 2, 4)], results, value_info=others)
    opsets = [helper.make_opsetid("", 21)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


def test_a_new_shape_opens_the_sizes_inside_a_sequence(mount, tmp_path):
    nodes = [
        node("SequenceConstruct", ["x", "x"], ["both"]),
        node("ConcatFromSequence", ["both"], ["y"], axis=1),
    ]
    both = helper.make_tensor_sequence_value_info("both", Type.FLOAT, [2, 4])
    m = mount(save_nodes(tmp_path / "m.onnx", nodes, [declared("y", 2, 8)], [both]))
    m.sh(f"echo 7,4 > {folder_of('x')}/shape")
    assert passes(m.path, True)
    assert predict_all(m.path, {"x": graphs.sample(0, 7)})["y"].shape == (7, 8)


def test_diff_tells_namesakes_apart_and_names_dead_code(tmp_path):
    def model(name, first, second, *more):
        nodes = [node("Relu", ["x"], [first]), node("Tanh", ["x"], [second]), *more]
        save_nodes(tmp_path / name, [*nodes, node("Sub", ["a", "b"], ["y"])], [declared("y", 2, 4)])

    model("a.onnx", "a", "b")
    model("swapped.onnx", "b", "a")
    model("dead.onnx", "a", "b", node("Neg", ["b"], ["c"]))
    swapped = run("ckptfs diff --ops a.onnx swapped.onnx", tmp_path, code=1)
    assert "inputs/0  a (from 0000.Relu) -> a (from 0001.Tanh)" in swapped
    assert run("ckptfs diff --ops a.onnx dead.onnx", tmp_path, code=1).endswith("nothing uses\n")


def test_a_constant_with_a_long_name_outlives_a_cut(tmp_path):
    name = "c" * 400
    nodes = [
        constant(name, np.arange(5000, dtype="float32")),
        node("Add", ["x", name], ["y"]),
        node("Neg", ["y"], ["z"]),
    ]
    graph = helper.make_graph(
        nodes, "g", [declared("x", 5000)], [declared("z", 5000)], value_info=[declared("y", 5000)]
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, tmp_path / "a.onnx")
    run("ckptfs convert --fetches y a.onnx b.onnx", tmp_path)
    session = onnxruntime.InferenceSession(tmp_path / "b.onnx")
    assert session.run(["y"], {"x": np.ones(5000, "float32")})[0].tolist() == list(range(1, 5001))
