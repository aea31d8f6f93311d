"""Checks that the layers share."""

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS


def check_float(data: NDArray) -> None:
    if data.dtype not in FLOATS:
        raise TypeError(f"needs floating-point data, got {data.dtype.__name__}")


def check_rank(data: NDArray, least: int) -> None:
    if data.ndim < least:
        raise ValueError(f"needs data with at least {least} dimensions, got {data.ndim}")
