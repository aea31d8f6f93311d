"""Saving and loading arrays. The formats are imported on first use, to keep `import ndgrad` fast."""

import os
from collections.abc import Mapping, Sequence

from ndgrad._core.array import NDArray
from ndgrad._core.modes import is_np_shape


def save(fname: str | bytes | os.PathLike, data: NDArray | Sequence[NDArray] | Mapping[str, NDArray]) -> None:
    """Save an array, a list of arrays or a dict of them: as `.safetensors` or `.npz` if the name ends so, and
    otherwise in MXNet's format. If the save fails, an earlier file of that name is intact."""
    from ndgrad._formats import arrays

    arrays.save(fname, data, is_np_shape())


def load(fname: str | bytes | os.PathLike) -> list[NDArray] | dict[str, NDArray]:
    """The list or dict of arrays in an MXNet, safetensors, `.npz` or `.npy` file, whatever its name. They are on
    `cpu(0)`, or on the GPU that they were saved from if it is usable."""
    from ndgrad._formats import arrays

    return arrays.load(fname)


def load_frombuffer(buf: bytes | bytearray | memoryview) -> list[NDArray] | dict[str, NDArray]:
    """Like `load`, from the bytes of a file."""
    from ndgrad._formats import arrays

    return arrays.load_buffer(buf)
