"""The pickled form of an array. Stored pickles name the `restore` functions, so they stay and read every version."""

from typing import Any

import numpy

from ndgrad._base.errors import InvalidValue
from ndgrad._core.array import NDArray, ndarray
from ndgrad._core.dtypes import as_dtype
from ndgrad._core.host import from_host, to_numpy
from ndgrad._ops.arguments import as_context, device

_VERSION = 1


def reduce(array: NDArray) -> tuple[Any, ...]:
    """Values, shape, dtype and context are kept; the gradient and the history are not."""
    host = to_numpy(array)
    return restore_numpy if isinstance(array, ndarray) else restore, (
        _VERSION,
        host.tobytes(),
        host.dtype.name if host.dtype.kind == "V" else host.dtype.str,  # bfloat16 has no code
        array.shape,
        str(array.context),
    )


def restore(version: int, *fields: Any) -> NDArray:
    if version != _VERSION:
        raise InvalidValue(f"this array was pickled in format {version} by a newer ndgrad; this one reads {_VERSION}")
    data, dtype, shape, context = fields
    stored: Any = as_dtype(dtype) if dtype == "bfloat16" else dtype
    return from_host(numpy.frombuffer(data, stored).reshape(shape), dtype, device(as_context(context)))


def restore_numpy(version: int, *fields: Any) -> NDArray:
    return restore(version, *fields).as_np_ndarray()


def set_state(array: NDArray, state: dict[str, Any]) -> None:
    """MXNet pickles one record of its array files."""
    from ndgrad._formats import arrays, params

    if state["handle"] is not None:
        [loaded] = arrays.load_buffer(params.file_of_record(bytes(state["handle"])))
        array._become(loaded)  # type: ignore[arg-type]
