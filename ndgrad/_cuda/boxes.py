"""Kernels over boxes: greedy suppression and matching, and the greatest element of a region."""

import numpy

from ndgrad._core.array import NDArray
from ndgrad._cuda.launch import Family, divider, kernel

_DTYPES = numpy.float32, numpy.float64
_FAMILY = Family("boxes", _DTYPES, exact=True)
_MATCHING = Family("match", (numpy.int64,))


@kernel("suppress", _DTYPES)
def suppress(out: NDArray, boxes: NDArray, index: NDArray, threshold: float) -> None:
    rows, length = out.shape
    _FAMILY.run("suppress", boxes, rows, rows, out, boxes, index, length, float(threshold))


@kernel("match", (numpy.int64,))
def match(out: NDArray, candidates: NDArray, index: NDArray, columns: int) -> None:
    tables, rows, depth = candidates.shape
    _MATCHING.run("match", out, tables, tables, out, candidates, index, rows, columns, depth)


@kernel("region_argmax", _DTYPES)
def region_argmax(out: NDArray, x: NDArray, index: NDArray) -> None:
    _, height, width, channels = x.shape
    _FAMILY.each("region_argmax", x, out.size, out, x, index, height, width, divider(channels), x.size)
