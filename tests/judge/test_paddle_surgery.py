"""A program that is cut through files runs as the one that Paddle cuts."""

import collections
import contextlib
import pickle

import numpy as np
import paddle
import pytest
from conftest import files_of, run
from graphs import *
from graphs import OPS, Step, folder_of, needed, weight
from paddle import inference, static
from with_paddle import CORPUS, OWN, PIR, SUFFIX, X, add_unknown_field, assert_close, op, weights


def pir_names(block, counts=None):
    """Each result with the name that docs/surgery.md gives it."""
    counts = collections.Counter() if counts is None else counts
    for each in block.ops:
        kind = each.name().removeprefix("pd_op.")
        for nth, value in enumerate(each.results()):
            yield value, value.name if kind == "data" else f"{kind}_{counts[kind]}.out_{nth}"
        counts[kind] += 1
        for inner in each.blocks():
            yield from pir_names(inner, counts)


def parameter(number):
    start = paddle.nn.initializer.Assign(weight(number))
    return static.create_parameter([4, 4], "float32", f"w{number}", default_initializer=start)


def loop(a, b):
    def body(i, carried):
        return i + 1, paddle.tanh(carried * b)

    start = [paddle.zeros([1], "int64"), paddle.assign(a)]
    return paddle.assign(static.nn.while_loop(lambda i, _: i < 3, body, start)[1])


def add_step(number, step, values, halves, slope):
    a, b = values.get(step.a), values.get(step.b)
    if step.kind in ("left", "right") and (step.a, step.b) not in halves:
        halves[step.a, step.b] = paddle.split(paddle.concat([a, b], 1) * 2, 2, 1)
    return {
        "dense": lambda: paddle.matmul(a, parameter(number)),
        "tanh": lambda: paddle.tanh(a),
        "leaky": lambda: paddle.nn.functional.leaky_relu(a, slope),
        "add": lambda: a + b,
        "mul": lambda: a * b,
        "left": lambda: halves[step.a, step.b][0],
        "right": lambda: halves.pop((step.a, step.b))[1],
        "loop": lambda: loop(a, b),
        "branch": lambda: static.nn.cond(a.sum() > 0, lambda: a + b, lambda: a * b),
    }[step.kind]()


def predict_all(program, params, feeds, optimized=False):
    config = inference.Config(str(program), str(params) if params.stat().st_size else "")
    config.disable_mkldnn()
    config.disable_glog_info()
    config.switch_ir_optim(optimized)
    predictor = inference.create_predictor(config)
    assert sorted(predictor.get_input_names()) == sorted(feeds)
    for name, value in feeds.items():
        predictor.get_input_handle(name).copy_from_cpu(value)
    predictor.run()
    return {n: predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()}


class Kit:
    def build(self, folder, steps, feeds, fetches, rows=-1, slope=0.125, last=None):
        """`last` is not used, as Paddle gives the last output a name of its own."""
        program, startup, values, halves = static.Program(), static.Program(), {}, {}
        with static.program_guard(program, startup), paddle.utils.unique_name.guard():
            for n in needed(steps, feeds, fetches):
                values[n] = (
                    static.data(f"in{n}", [rows, 4], "float32")
                    if n in feeds
                    else add_step(n, steps[n], values, halves, slope)
                )
            named = list(pir_names(program.global_block())) if PIR else []
            names = {
                n: next(name for each, name in named if each.is_same(value)) if PIR else value.name
                for n, value in values.items()
            }
            executor = static.Executor(paddle.CPUPlace())
            executor.run(startup)
            ends = [[values[n] for n in numbers] for numbers in (feeds, fetches)]
            try:
                static.save_inference_model(str(folder / "model"), *ends, executor, program=program)
            except ValueError as error:  # Paddle 3 has saved the program by then
                assert "variables to be saved is 0" in str(error)
        (folder / "model.pdiparams").touch()
        if PIR:  # its predictor refuses an output that has an input's name
            text = (folder / "model.json").read_text()
            start = text.index('"1.fetch"')
            (folder / "model.json").write_text(text[:start] + text[start:].replace('"in', '"out'))
        return names

    def predict(self, folder, feeds):
        return predict_all(folder / f"model{SUFFIX}", folder / "model.pdiparams", feeds)


@pytest.fixture
def kit():
    paddle.enable_static()
    yield Kit()
    paddle.disable_static()


def cut_by_paddle(prefix, folder, feeds, fetches):
    """Paddle 3 reads a ProgramDesc only in its old mode."""
    with paddle.pir_utils.OldIrGuard() if PIR else contextlib.nullcontext():
        with static.scope_guard(static.Scope()):
            executor = static.Executor(paddle.CPUPlace())
            program, _, _ = static.load_inference_model(str(prefix), executor)
            ends = [[program.global_block().var(n) for n in names] for names in (feeds, fetches)]
            static.save_inference_model(str(folder / "inference"), *ends, executor, program=program)
    return folder


def predict_published(folder, feeds):
    stem = folder / "inference"
    return predict_all(stem.with_suffix(".pdmodel"), stem.with_suffix(".pdiparams"), feeds)


@pytest.mark.skipif(not (CORPUS / "pd-ocr-cls").exists(), reason="the corpus is not here")
@pytest.mark.parametrize("model", ["pd-ocr-cls", "pd-ocr-v3-det"])
def test_a_published_model_is_cut_in_two(kit, mount, tmp_path, model):
    m, prefix = mount(CORPUS / model), CORPUS / model / "inference"
    x = {"x": np.random.default_rng(1).normal(size=(1, 3, 64, 192)).astype("float32")}
    name, last = m.text(f"{op(m, 'batch_norm', 3)}/outputs/Y"), m.text("program/fetches")
    m.sh(f"echo {name} > program/fetches; ckptfs prune .")
    theirs = cut_by_paddle(prefix, tmp_path / "first", ["x"], [name])
    (value,) = predict_published(theirs, x).values()
    assert predict_published(m.path, x)[name].tobytes() == value.tobytes()
    assert files_of(m.path)["inference.pdiparams"] == files_of(theirs)["inference.pdiparams"]
    info = pickle.loads(files_of(m.path)["inference.pdiparams.info"])
    old = pickle.loads(prefix.with_suffix(".pdiparams.info").read_bytes())
    assert all(info[key] == old[key] for key in m.index())
    m.sh("ckptfs undo .")
    assert files_of(m.path) == files_of(CORPUS / model)

    name = m.text(f"{op(m, 'batch_norm', 0)}/outputs/Y")
    fed = {
        name: predict_published(
            cut_by_paddle(prefix, tmp_path / "stem", ["x"], [name]), x
        ).popitem()[1]
    }
    run(f"ckptfs convert --feeds {name} {prefix} rest/inference.pdmodel", tmp_path)
    (wanted,) = predict_published(
        cut_by_paddle(prefix, tmp_path / "second", [name], [last]), fed
    ).values()
    assert predict_published(tmp_path / "rest", fed)[last].tobytes() == wanted.tobytes()
    assert wanted.tobytes() == predict_published(CORPUS / model, x)[last].tobytes()


def test_an_export_keeps_its_names_and_unknown_fields(mount):
    m = mount(f"{OWN}/net")
    m.umount()
    file = m.path / f"model{SUFFIX}"
    unknown = add_unknown_field(file)
    m.mount()
    name, w = (
        m.text(f"{op(m, 'add' if PIR else 'elementwise_add')}/outputs/{0 if PIR else 'Out'}"),
        weights(),
    )
    m.sh(f"echo {name} > program/fetches; mv {folder_of('linear_0.b_0')} {folder_of('z')}")
    m.sh(f"mv {folder_of('x')} {folder_of('image')}; ckptfs prune .")
    assert file.read_bytes().endswith(unknown) and list(m.index()) == ["linear_0.w_0", "z"]
    assert PIR or m.xattr("z", "structured_name") == "hidden.bias"
    layer = paddle.jit.load(str(m.path / "model"))
    assert_close(layer(paddle.to_tensor(X)).numpy(), X @ w["hidden.weight"] + w["hidden.bias"])
    assert list(predict_all(file, m.path / "model.pdiparams", {"image": X}, True)) == [name]


def test_jit_load_takes_the_inputs_in_their_new_order(case, mount):
    c = case([Step("input"), Step("input"), Step("dense", 0), Step("add", 2, 1)])
    m = mount(c.folder)
    m.sh(c.write("feeds", [1, 0]))
    paddle.disable_static()
    found = paddle.jit.load(str(m.path / "model"))(*map(paddle.to_tensor, (X, -X)))
    assert_close(found.numpy(), -X @ weight(2) + X)


@pytest.mark.skipif(not PIR, reason="only PIR has ops that say that they work in place")
def test_a_new_output_is_never_overwritten_in_place(case, mount):
    c = case([Step("input"), Step("dense", 0), Step("tanh", 1), Step("dense", 2)])
    file = c.folder / "model.json"
    file.write_text(file.read_text().replace('"1.tanh"', '"1.tanh_"'))
    m = mount(c.folder)
    m.sh(f"echo {c.names[1]} >> program/fetches || true")
    assert "overwrites 'matmul_0.out_0' in place" in m.sh("ckptfs status .", 1)
    m.sh(c.write("fetches", [1]))
    c.assert_is(m.path, [0], [1])


def test_functions_keep_the_tensors_that_any_of_them_needs(mount):
    m = mount(f"{OWN}/functions-apart", inside="model.infer.pdiparams")
    name = m.text(f"{op(m, 'matmul')}/outputs/{0 if PIR else 'Out'}")
    m.sh(f"echo {name} > program/fetches")
    assert "1 tensor that no output needs cannot be removed" in m.sh("ckptfs prune . 2>&1")
    w = np.load(m.dir / ".npy/linear_0.w_0.npy")
    assert list(m.index()) == ["linear_0.b_0", "linear_0.w_0"]
    assert_close(predict_all(m.path.parent / f"model.infer{SUFFIX}", m.path, {"x": X})[name], X @ w)


@pytest.mark.parametrize("edit", ["reverse", "rename the first", "rename the second"])
def test_jit_load_gives_the_outputs_in_their_listed_order(mount, tmp_path, edit):
    class Pair(paddle.nn.Linear):
        def forward(self, x):
            return x @ self.weight, paddle.tanh(x + self.bias)

    layer = Pair(4, 4)
    wanted = [each.numpy() for each in layer(paddle.to_tensor(X))]
    paddle.jit.save(layer, str(tmp_path / "pair/model"), [static.InputSpec([None, 4], name="x")])
    m = mount(tmp_path / "pair")
    slots = sorted(m.dir.glob(f"{OPS}/*.fetch/inputs/*"))
    if edit == "reverse":
        m.sh("tac program/fetches > ../list; cat ../list > program/fetches")
        wanted.reverse()
    else:
        m.sh(f"mv {folder_of(slots['second' in edit].read_text().strip())} {folder_of('logits')}")
    m.commit()
    loaded = paddle.jit.load(str(m.path / "model"))(paddle.to_tensor(X))
    predicted = predict_all(m.path / f"model{SUFFIX}", m.path / "model.pdiparams", {"x": X}, True)
    for found in [each.numpy() for each in loaded], predicted.values():
        assert_close(np.stack(list(found)), np.stack(wanted))


@pytest.mark.skipif(not PIR, reason="only in PIR has an output a name apart from its value's")
def test_an_output_goes_by_any_of_its_names_once(case, mount):
    c = case([Step("input"), Step("dense", 0), Step("tanh", 1), Step("leaky", 1)])
    run(f"ckptfs convert --fetches fetch_1.out_0 {c.folder} {c.tmp}/cut/")
    c.assert_is_pruned(c.tmp / "cut", [0], [3])
    m = mount(c.folder)
    slot = f"{op(m, 'fetch', 1)}/inputs/0"
    for command, why in [
        ("echo fetch_0.out_0 >> program/fetches", "twice"),
        (f"echo {c.names[2]} >> program/fetches", "is an output already"),
        (f"echo {c.names[2]} > {slot}", "is an output already"),
        (f"echo fetch_0.out_0 > {slot}", "has left the program"),
    ]:
        m.sh(command + " || true")
        assert why in m.sh("ckptfs commit . 2>&1", code=1)
        m.sh("ckptfs revert .")
    m.sh("head -n 1 program/fetches >> program/feeds")
    c.assert_is(m.path, [0, 2], [2, 3])


@pytest.mark.skipif(not PIR, reason="a ProgramDesc says that its loop writes the condition")
def test_the_first_condition_of_a_loop_is_no_output_beside_it(case, mount):
    c = case([Step("input"), Step("dense", 0), Step("loop", 1, 0)])
    m = mount(c.folder)
    m.sh(f"cat {op(m, 'while')}/inputs/0 >> program/fetches || true")
    assert "while, which overwrites" in m.sh("ckptfs status .", 1)


def test_a_value_cannot_have_the_name_of_no_variable(mount):
    m = mount(f"{OWN}/net")
    m.sh(f"mv {folder_of('x')} {folder_of('@EMPTY@')}")
    assert "no variable" in m.sh("ckptfs commit . 2>&1", code=1)
    m.sh("ckptfs revert .")
