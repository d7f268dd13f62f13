"""Safetensors files whose data the benchmark fills in with shell commands."""

import json
import math
from pathlib import Path

ELEMENT_BYTES = {"U8": 1, "F32": 4}


def write_header(name: str, dtype: str, shapes: dict[str, list[int]]) -> int:
    """Returns how many bytes of data must follow the header."""
    tensors, size = {}, 0
    for key, shape in shapes.items():
        span = [size, size := size + ELEMENT_BYTES[dtype] * math.prod(shape)]
        tensors[key] = {"dtype": dtype, "shape": shape, "data_offsets": span}
    header = json.dumps(tensors).encode()
    Path(name).write_bytes(len(header).to_bytes(8, "little") + header)
    return size
