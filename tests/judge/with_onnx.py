"""The onnx package and onnxruntime as judges."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

onnxruntime.set_default_logger_severity(4)
FEEDS = {"x": np.arange(8, dtype=np.float32).reshape(2, 4) - 3}


def model_file(path):
    return path / "net.onnx" if path.is_dir() else path


def outputs(model, feeds):
    """What onnxruntime computes. `model` is a path or a ModelProto."""
    given = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return [each.tolist() for each in onnxruntime.InferenceSession(given).run(None, feeds)]


def passes(path, full):
    try:
        onnx.checker.check_model(path, full_check=full)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def holding(*tensors):
    """A model that has these tensors and no ops."""
    graph = helper.make_graph([], "g", [], [], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def saved(path, model):
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return path


def field(number, body):
    """A field of protobuf that has a length, with a number below 16 and a body below 16 KiB."""
    size = [len(body)] if len(body) < 128 else [len(body) % 128 + 128, len(body) // 128]
    return bytes([number << 3 | 2, *size]) + body
