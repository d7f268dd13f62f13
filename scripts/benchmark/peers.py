"""The Python that a user would write in place of ckptfs, and the making of the models.

Usage: peers.py FUNCTION ARGUMENT...   Each imports only what it needs, as start-up is timed too.
"""

import sys

NAMES = [f"layers.{i:03}.weight" for i in range(256)]
SIDE = 1024


def make_torch() -> None:
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(1)
    state = {name: torch.randn(SIDE, SIDE) for name in NAMES}
    save_file(state, "a.safetensors")
    torch.save(state, "a.pt")
    save_file({name: tensor * 1.01 + 0.001 for name, tensor in state.items()}, "tuned.safetensors")


def make_paddle() -> None:
    import numpy as np
    import paddle

    state = {name: np.fromfile(f"raw/{name}", "float32").reshape(SIDE, SIDE) for name in NAMES}
    paddle.save({name: paddle.to_tensor(array) for name, array in state.items()}, "a.pdparams")
    layers = [
        paddle.nn.Linear(SIDE, SIDE, paddle.ParamAttr(name=name), bias_attr=False) for name in NAMES
    ]
    for layer, array in zip(layers, state.values(), strict=True):
        layer.weight.set_value(array)
    paddle.jit.save(paddle.nn.Sequential(*layers), "export", [paddle.static.InputSpec([1, SIDE])])


def make_text() -> None:
    import paddle

    paddle.save(paddle.load("a.pdparams"), "text.pdparams", protocol=2)


def make_large(count: str = "1024") -> None:
    import numpy as np
    import torch
    from safetensors.torch import save_file

    state = {f"layers.{i:03}.weight": torch.full((SIDE, SIDE), i + 0.5) for i in range(int(count))}
    torch.save({**state, "step": 1}, "large.pt")
    save_file(state, "large.safetensors")
    np.save("new.npy", np.ones((SIDE, SIDE), np.float32))


def make_arrays(size: str) -> None:
    import os

    import numpy as np

    os.mkdir("arrays")
    np.save("new.npy", np.ones(1, np.float32))
    for i in range(1, 401):
        np.save(f"arrays/{i}.npy", np.full(int(size) // 4, i, np.float32))


def make_transposed() -> None:
    import torch

    state: dict[str, torch.Tensor] = {}
    for dtype, rows in ("float32", 8192), ("bfloat16", 16384):
        tensor = torch.randn(rows, 8192).to(getattr(torch, dtype))
        state |= {f"{dtype}.contiguous": tensor.clone(), f"{dtype}.transposed": tensor.T}
    torch.save(state, "strided.pt")


def make_one_tensor() -> None:
    import torch
    from safetensors.torch import save_file

    tensor = torch.randn(131072, 4096)
    save_file({"w": tensor}, "one.safetensors")
    save_file({"w": tensor.mul_(1.01).add_(0.001)}, "other.safetensors")


def make_variables(count: str) -> None:
    """An export of Paddle 2 with a file for each variable, made of a chain's one parameter file."""
    import os
    import pathlib

    n = int(count)
    make_paddle_chain(str(2 * n))
    os.rename(f"chain{2 * n}", folder := pathlib.Path(f"variables{n}"))
    (folder / "model.pdmodel").rename(folder / "__model__")
    records = (folder / "model.pdiparams").read_bytes()
    for file in folder.glob("model.*"):
        file.unlink()
    for i in range(n):
        (folder / f"w{i}").write_bytes(records[: len(records) // n])


def list_export(prefix: str) -> None:
    import paddle

    for name, tensor in paddle.jit.load(prefix).state_dict().items():
        print(name, tensor.dtype, tensor.shape)


def list_safetensors() -> None:
    from safetensors import safe_open

    with safe_open("a.safetensors", "numpy") as file:
        for name in file.keys():  # noqa: SIM118
            print(name, file.get_slice(name).get_dtype(), file.get_slice(name).get_shape())


def list_torch() -> None:
    import torch

    for name, tensor in torch.load("a.pt", mmap=True).items():
        print(name, tensor.dtype, tensor.shape)


def list_paddle() -> None:
    import paddle

    for name, array in paddle.load("a.pdparams", return_numpy=True).items():
        print(name, array.dtype, array.shape)


def edit_safetensors(out: str) -> None:
    from safetensors.numpy import load_file, save_file

    state = load_file("a.safetensors")
    state[NAMES[100]][9] = 1
    save_file(state, out)


def edit_torch(out: str) -> None:
    import torch

    state = torch.load("a.pt")
    state[NAMES[100]][9] = 1
    torch.save(state, out)


def edit_export(out: str) -> None:
    import paddle

    model = paddle.jit.load("export")
    with paddle.no_grad():
        model.parameters()[100][9] = 1
    paddle.jit.save(model, out, [paddle.static.InputSpec([1, SIDE])])


def edit_paddle(out: str) -> None:
    import paddle

    state = paddle.load("a.pdparams", return_numpy=True)
    state[NAMES[100]][9] = 1
    paddle.save(state, out)


def diff() -> None:
    from safetensors.torch import load_file

    tuned = load_file("tuned.safetensors")
    for name, tensor in load_file("a.safetensors").items():
        a, b = tensor.flatten().double(), tuned[name].flatten().double()
        error = (a - b).abs()
        cosine = a.dot(b) / (a.norm() * b.norm())
        print(name, error.count_nonzero(), error.max(0), (error / b.abs()).max(0), cosine)


def stats() -> None:
    import numpy as np
    import xxhash
    from safetensors import safe_open

    with safe_open("a.safetensors", "numpy") as file:
        for name in NAMES:
            x = file.get_tensor(name)
            wide = x.astype("float64")
            counts = [np.count_nonzero(each) for each in (x == 0, np.isnan(x), np.isinf(x))]
            print(name, x.min(), x.max(), wide.mean(), wide.std(), np.linalg.norm(wide), counts)
            print(xxhash.xxh3_64_hexdigest(x))


def convert(out: str) -> None:
    from safetensors.torch import load_file, save_file

    save_file({name: tensor.bfloat16() for name, tensor in load_file("a.safetensors").items()}, out)


def make_gguf(mix: str) -> None:
    """The tensors take the types in turn. Any two of these bytes are a finite scale."""
    import gguf
    import numpy as np

    writer, kinds = gguf.GGUFWriter("a.gguf", "llama"), mix.split(",")
    tokens = [f"token{i}" for i in range(150_000)]
    writer.add_token_list(tokens)
    writer.add_token_merges([f"{token} s" for token in tokens])
    writer.add_token_scores([-0.5 * i for i in range(len(tokens))])
    writer.add_token_types([1] * len(tokens))
    for i, name in enumerate(NAMES):
        kind = gguf.GGMLQuantizationType[kinds[i % len(kinds)]]
        elements, size = gguf.GGML_QUANT_SIZES[kind]
        row = 4096 // elements * size
        blocks = np.random.default_rng(i).integers(16, 64, (4 * SIDE**2 // row, row), np.uint8)
        writer.add_tensor(name, blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()


def dequantize() -> None:
    import gguf

    for tensor in gguf.GGUFReader("a.gguf").tensors:
        gguf.dequantize(tensor.data, tensor.tensor_type)


def make_onnx() -> None:
    import numpy as np
    import onnx
    from onnx import helper

    array = np.ones((SIDE, SIDE), np.float32)
    nodes = [helper.make_node("MatMul", [f"x{i}", w], [f"x{i + 1}"]) for i, w in enumerate(NAMES)]
    ends = [[helper.make_tensor_value_info(f"x{i}", 1, [1, SIDE])] for i in (0, len(NAMES))]
    weights = [onnx.numpy_helper.from_array(array, name) for name in NAMES]
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", ends[0], ends[1], weights)), "a.onnx")


def make_onnx_chain(ops: str) -> None:
    import os

    import numpy as np
    import onnx
    from onnx import helper

    n, nodes, weights = int(ops), [], []
    for i in range(0, n, 2):
        nodes += [helper.make_node("Add", [f"x{i}", f"w{i}"], [f"x{i + 1}"])]
        nodes += [helper.make_node("Tanh", [f"x{i + 1}"], [f"x{i + 2}"])]
        weights += [onnx.numpy_helper.from_array(np.full(4, i, np.float32), f"w{i}")]
    values = [helper.make_tensor_value_info(f"x{i}", 1, [1, 4]) for i in range(n + 1)]
    graph = helper.make_graph(nodes, "g", values[:1], values[-1:], weights, value_info=values[1:-1])
    os.mkdir(f"chain{n}")
    onnx.save(helper.make_model(graph), f"chain{n}/model.onnx")
    print(f"x{n // 2}", file=open(f"middle{n}", "w"))


def lengthen_desc(data: bytes, links: int) -> bytes:
    from paddle.base.proto.framework_pb2 import ProgramDesc

    program, short = ProgramDesc.FromString(data), ProgramDesc.FromString(data).blocks[0]
    block, declared = program.blocks[0], {var.name: var for var in short.vars}
    _, add, tanh, fetch = (op for op in short.ops if op.type != "scale")
    del block.ops[1:], block.vars[:]
    block.vars.extend([declared["feed"], declared["fetch"], declared["x0"]])
    for i in range(links):
        for name, like in (f"w{i}", "w0"), (f"y{i}", "x0"), (f"x{i + 1}", "x0"):
            block.vars.append(declared[like])
            block.vars[-1].name = name
        add.inputs[0].arguments[0], add.inputs[1].arguments[0] = f"x{i}", f"w{i}"
        add.outputs[0].arguments[0] = tanh.inputs[0].arguments[0] = f"y{i}"
        tanh.outputs[0].arguments[0] = fetch.inputs[0].arguments[0] = f"x{i + 1}"
        block.ops.extend([add, tanh])
    block.ops.append(fetch)
    return bytes(program.SerializeToString())


def lengthen_pir(data: bytes, links: int) -> bytes:
    import copy
    import json

    program = json.loads(data)
    block = program["program"]["regions"][0]["blocks"][0]
    weight, feed, add, tanh, fetch = (op for op in block["ops"] if op["#"] != "1.scale")
    weights, ops, feed["O"][0]["%"] = [], [], 1
    for i in range(links):
        weight["A"][3], weight["O"]["%"] = f"w{i}", 3 * i + 2
        add["I"], add["O"][0]["%"] = [{"%": 3 * i + 1}, {"%": 3 * i + 2}], 3 * i + 3
        tanh["I"], tanh["O"][0]["%"] = [{"%": 3 * i + 3}], 3 * i + 4
        weights.append(copy.deepcopy(weight))
        ops += copy.deepcopy([add, tanh])
    fetch["I"], fetch["O"][0]["%"] = [{"%": 3 * links + 1}], 3 * links + 2
    block["ops"] = [*weights, feed, *ops, fetch]
    return json.dumps(program, separators=(",", ":")).encode()


def make_paddle_chain(ops: str) -> None:
    """Paddle takes many minutes to build so long a chain, so it builds one link, to be repeated."""
    import pathlib

    import paddle
    from paddle import static

    n, pir = int(ops), paddle.__version__ >= "3"
    paddle.enable_static()
    x, executor = static.data("x0", [1, 4], "float32"), static.Executor()
    y = paddle.tanh(x + static.create_parameter([4], "float32", "w0"))
    executor.run(static.default_startup_program())
    static.save_inference_model(f"chain{n}/model", x, y, executor)
    params = pathlib.Path(f"chain{n}/model.pdiparams")
    program = params.with_suffix(".json" if pir else ".pdmodel")
    params.write_bytes(params.read_bytes() * (n // 2))
    program.write_bytes((lengthen_pir if pir else lengthen_desc)(program.read_bytes(), n // 2))
    print(f"tanh_{n // 4 - 1}.out_0" if pir else f"x{n // 4}", file=open(f"middle{n}", "w"))


def make_dcp(folder: str, tensors: str, ranks: str, side: str = "1024") -> None:
    """Square float32 tensors, each cut by rows among all ranks."""
    import torch

    sys.path.append(f"{sys.path[0]}/../fixtures")
    from spreading import save_boxes

    n, rows = int(side), int(side) // int(ranks)
    whole, boxes = torch.randn(n, n), [(r, [r * rows, 0], [rows, n]) for r in range(int(ranks))]
    save_boxes(folder, {f"model.{i}": (whole, boxes) for i in range(int(tensors))}, int(ranks))


def consolidate(folder: str) -> None:
    from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

    dcp_to_torch_save(folder, "out")


def list_onnx() -> None:
    import onnx

    for tensor in onnx.load("a.onnx").graph.initializer:
        print(tensor.name, tensor.data_type, tensor.dims)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
