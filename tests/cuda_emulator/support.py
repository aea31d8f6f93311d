"""What the emulator's tests share with the programs that they start."""

import functools
import struct
from pathlib import Path

import numpy as np
import pycuda.driver as cuda
from pycuda.compiler import compile as compile_source

HERE = Path(__file__).resolve().parent
OPTIONS = ["-std=c++17", "--pre-include=cuda_fp16.h", "--pre-include=assert.h", "--fmad=false"]


def image_of(source, *options):
    return compile_source(source, options=[*OPTIONS, *options], no_extern_c=True, arch="sm_90")


class Gpu:
    """A device's primary context, current inside `with`, and the kernels of kernels.cu."""

    def __init__(self, ordinal=0):
        cuda.init()
        self.context = cuda.Device(ordinal).retain_primary_context()

    def __enter__(self):
        self.context.push()
        return self

    def __exit__(self, *error):
        self.context.pop()

    @functools.cached_property
    def module(self):
        return cuda.module_from_buffer(image_of((HERE / "kernels.cu").read_text()))

    def launch(self, name, *arguments, grid=(1,), block=(1,), shared=0, stream=None):
        """Each argument is an 8-byte word, or bytes that are packed already."""
        packed = b"".join(value if isinstance(value, bytes) else struct.pack("q", int(value)) for value in arguments)
        self.module.get_function(name)._launch_kernel(grid, block, packed, shared, stream)


def zeros(count, dtype="f4"):
    return cuda.to_device(np.zeros(count, dtype))


def read(memory, count, dtype="f4"):
    return cuda.from_device(memory, count, dtype)


def operands(out, a, b, count):
    return struct.pack("4q1440x", int(out), int(a), int(b), count)
