"""Softmax and its gradient."""

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._cuda import lines
from ndgrad._cuda.launch import kernel

_FAMILY = lines.family("softmax", FLOATS)


@kernel("softmax", FLOATS)
def softmax(out: NDArray, x: NDArray, axis: int, scale: float, log: bool) -> None:
    lines.rewrite(_FAMILY, "softmax", lines.around(x.shape, axis), lines.Job((out,), (x,), (float(scale), log)))


@kernel("softmax_grad", FLOATS)
def softmax_grad(out: NDArray, head: NDArray, y: NDArray, axis: int, scale: float, log: bool) -> None:
    job = lines.Job((out,), (head, y), (float(scale), log))
    lines.rewrite(_FAMILY, "softmax_grad", lines.around(y.shape, axis), job)
