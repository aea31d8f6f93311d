"""The storage types, for operators that may make a sparse array out of dense ones. _ops/sparse has all the rest."""

from typing import Any

from ndgrad._base.errors import NeedsValues
from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.recorder import Recorder
from ndgrad._core.tracer import Tracer
from ndgrad._primitives import layout
from ndgrad.context import Context

STYPES = DENSE, ROW_SPARSE, CSR = "default", "row_sparse", "csr"  # in the order of MXNet's codes
CLASSES: dict[str, Any] = {}  # of the sparse ones, which _ops/sparse/arrays.py enters


def checked_stype(stype: Any, shape: Shape | None = None) -> str:
    """None is the default."""
    if stype is not None and not (isinstance(stype, str) and stype in STYPES):
        raise ValueError(f"the storage type must be one of {', '.join(map(repr, STYPES))}, got {stype!r}")
    if shape is not None and stype == CSR and len(shape) != 2:
        raise ValueError(f"a csr array has 2 axes, not shape {shape}")
    if shape == () and stype == ROW_SPARSE:
        raise ValueError("a row_sparse array needs at least 1 axis")
    return stype or DENSE


def _class_for(stype: str | None, shape: Shape, context: Context) -> Any:
    """None where a dense array will do, as it does for inference of shapes and dtypes."""
    device = device_of(context)
    if checked_stype(stype, shape) == DENSE or isinstance(device, Tracer):
        return None
    if isinstance(device, Recorder):
        raise NeedsValues("its result is sparse")
    return CLASSES[str(stype)]


def stored_as(x: NDArray, stype: str | None) -> NDArray:
    """For a dense `x`."""
    kind = _class_for(stype, x.shape, x.context)
    return x if kind is None else kind._from_dense(x)


def zeros_stored_as(stype: str | None, shape: Shape, dtype: DType, context: Context) -> NDArray:
    kind = _class_for(stype, shape, context)
    return layout.full(shape, 0, dtype, context) if kind is None else kind._zeros(shape, dtype, context)
