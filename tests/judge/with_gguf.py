"""gguf-py and llama.cpp as judges, and GGUF files that neither would write."""

import ctypes
import os
import struct
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest

LLAMA = Path(os.environ["CACHE"]) / "llama"


def need_llama():
    if not (LLAMA / "bin/llama-simple").exists():
        pytest.skip("llama.cpp is not installed, as there is no micromamba")


def first_file(path):
    return min(path.glob("*.gguf")) if path.is_dir() else path


def read(path):
    """The keys of a file, or of a split model's first, with their types; and all the tensors."""
    readers = [
        gguf.GGUFReader(each) for each in (sorted(path.glob("*.gguf")) if path.is_dir() else [path])
    ]
    keys = {
        name: ([kind.name for kind in field.types], field.contents())
        for name, field in readers[0].fields.items()
        if not name.startswith("GGUF.") and name not in ("raw", "nested")
    }
    return keys, {tensor.name: tensor for reader in readers for tensor in reader.tensors}


def values_of(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type).reshape(tensor.shape[::-1].tolist())


def llama(tool, *arguments):
    need_llama()
    done = subprocess.run([LLAMA / "bin" / tool, *arguments], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def generate(path):
    return llama("llama-simple", "-m", first_file(path), "-n", "4", "a")


def ggml(function, data, size, count):
    """Calls one of ggml's functions on a row of `count` elements, whose result has `size` bytes."""
    need_llama()
    out = ctypes.create_string_buffer(size)
    getattr(ctypes.CDLL(str(LLAMA / "lib/libggml-base.so")), function)(
        data, out, ctypes.c_int64(count)
    )
    return out.raw


def by_hand(path, tensors, version=3, keys=(), order="<"):
    """Writes a GGUF file.

    A tensor is (name, type number, shape, offset, bytes), and a key is (name, type, bytes).
    """
    count = f"{order}{'I' if version == 1 else 'Q'}"

    def string(text):
        return struct.pack(count, len(text)) + text.encode()

    head = (
        b"GGUF"
        + struct.pack(f"{order}I", version)
        + struct.pack(count, len(tensors))
        + struct.pack(count, len(keys))
    )
    for name, kind, stored in keys:
        head += string(name) + struct.pack(f"{order}I", kind) + stored
    data = bytearray()
    for name, kind, shape, offset, stored in tensors:
        head += string(name) + struct.pack(f"{order}I", len(shape))
        head += b"".join(struct.pack(count, n) for n in shape[::-1]) + struct.pack(
            f"{order}IQ", kind, offset
        )
        data += bytes(max(0, offset - len(data)))
        data[offset : offset + len(stored)] = stored
    path.write_bytes(head + bytes(-len(head) % 32) + data + bytes(-len(data) % 32))
    return path


def same_bits(a, b):
    """NaNs count as one value, as their payloads follow the order of a sum's operands."""
    return (
        a.shape == b.shape
        and ((a.view(np.uint32) == b.view(np.uint32)) | (np.isnan(a) & np.isnan(b))).all()
    )
