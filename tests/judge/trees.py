"""Trees of dicts, lists, tuples, plain values and NumPy arrays, which every environment has.

As a program it is Paddle's side of test_torch_pairs.py. It takes a pickled list of jobs, each a
function's name and its arguments, and replaces that list with the results."""

import pickle
import sys
from pathlib import Path

import numpy as np


def mapped(tree, change):
    if isinstance(tree, dict):
        return {key: mapped(value, change) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(mapped(item, change) for item in tree)
    return change(tree)


def pack(array):
    """Gives an array as bytes, as two releases of NumPy cannot read each other's pickles."""
    return b"%s %s %s" % (
        array.dtype.str.encode(),
        bytes(array.shape).hex().encode(),
        array.tobytes(),
    )


def unpack(packed):
    dtype, shape, data = packed.split(b" ", 2)
    return np.frombuffer(data, dtype.decode()).reshape(list(bytes.fromhex(shape.decode()))).copy()


def arrays_as(tree, make):
    return mapped(tree, lambda leaf: make(unpack(leaf)) if isinstance(leaf, bytes) else leaf)


def save_pdparams(path, tree):
    paddle.save(arrays_as(tree, paddle.to_tensor), path)


def load_pdparams(path):
    return mapped(paddle.load(path), lambda v: pack(v.numpy()) if paddle.is_tensor(v) else v)


def save_pdiparams(path, flat):
    paddle.enable_static()
    program, scope = paddle.static.Program(), paddle.static.Scope()
    for name, array in arrays_as(flat, lambda array: array).items():
        shape, dtype = array.shape, array.dtype
        program.global_block().create_var(name=name, shape=shape, dtype=dtype, persistable=True)
        scope.var(name).get_tensor().set(array, paddle.CPUPlace())
    Path(path).with_suffix(".pdmodel").write_bytes(program.desc.serialize_to_string())
    with paddle.static.scope_guard(scope):
        executor, variables = paddle.static.Executor(paddle.CPUPlace()), list(program.list_vars())
        paddle.static.save_vars(
            executor, str(Path(path).parent), program, variables, None, Path(path).name
        )
    paddle.disable_static()


def load_pdiparams(path):
    data, records = Path(path).read_bytes(), []
    while data:
        Path(f"{path}.rest").write_bytes(data)
        tensor = paddle.base.core.LoDTensor()
        data = data[paddle.base.core.load_lod_tensor(tensor, f"{path}.rest") :]
        records.append(pack(np.array(tensor)))
    return records


if __name__ == "__main__":
    import paddle

    jobs = pickle.loads(Path(sys.argv[1]).read_bytes())
    Path(sys.argv[1]).write_bytes(pickle.dumps([globals()[name](*rest) for name, *rest in jobs]))
