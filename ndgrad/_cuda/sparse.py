"""A CSR matrix times a dense one."""

from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._cuda.launch import Family, blocks_for, divider, kernel

_DTYPES = numpy.float32, numpy.float64
_FAMILY = Family("sparse", _DTYPES)
_WARP = 32


@kernel("csr_matmul", _DTYPES)
def csr_matmul(out: NDArray, values: NDArray | None, dense: NDArray, indices: NDArray, indptr: NDArray, _: Any) -> None:
    width = out.size // len(out)
    column_bits = (min(width, _WARP) - 1).bit_length()
    strips = -(-width >> column_bits)
    warps, arrays = len(out) * strips, (out, values, dense, indices, indptr)
    _FAMILY.run("csr_matmul", out, blocks_for(warps * _WARP), warps, arrays, width, divider(strips), column_bits)
