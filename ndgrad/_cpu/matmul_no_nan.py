"""A matrix product in which the zeros of a `sparse` operand are terms that are not there, so 0 * inf is no NaN.

It is the plain product unless that is not finite. Only then does a GPU's data come to the host.
"""

import math
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.host import fill, from_host, host_view
from ndgrad._core.kernels import KERNELS, kernel
from ndgrad._core.tracer import placeholder

Host = numpy.ndarray
Pair = tuple[bool, bool]


def provide(table: dict[str, Any]) -> None:
    """Add the kernel to a back end's `table`, whose own product and sum it calls."""

    @kernel("matmul_no_nan", (numpy.float32, numpy.float64), strided=True, table=table)
    def matmul_no_nan(out: NDArray, left: NDArray, right: NDArray, transposes: Pair, sparse: Pair) -> None:
        def on_device(x: Host) -> NDArray:
            return from_host(x, out.dtype, out.context)

        def times(x: Host, y: Host) -> Host:
            table["matmul"](out, on_device(x), on_device(y), *transposes)
            return host_view(out).copy()

        table["matmul"](out, left, right, *transposes)
        if not any(sparse):
            return
        total = placeholder((1,) * out.ndim, out.dtype, out.context)
        table["sum"](total, out, tuple(range(out.ndim)))
        if math.isfinite(host_view(total).item()):
            return
        # Multiply the finite elements, and count the terms of each result that are not finite.
        a, b = host_view(left), host_view(right)
        odd_a, odd_b = ~numpy.isfinite(a), ~numpy.isfinite(b)
        sign_a, sign_b = (numpy.nan_to_num(numpy.sign(x)) for x in (a, b))
        count = times(odd_a, (b != 0) | (not sparse[1])) + times((a != 0) | (not sparse[0]), odd_b)
        signs = times(odd_a * sign_a, sign_b) + times(sign_a, odd_b * sign_b)
        special = numpy.where(abs(signs) == count, numpy.copysign(numpy.inf, signs), numpy.nan)
        fill(out, numpy.where(count, special, times(numpy.where(odd_a, 0, a), numpy.where(odd_b, 0, b))))


provide(KERNELS)
