"""Sorting, searching and sets."""

import functools
from typing import Any

import numpy

from ndgrad._graph.spellings import alike, describe
from ndgrad._ops.np.promotion import promote

alike("_npi_sort", "np.sort", "a", "axis", is_ascend=True)
alike("_npi_argsort", "np.argsort", "a", "axis", is_ascend=True, dtype="int64")
describe("np.argpartition np.lexsort np.searchsorted np.digitize", result_dtypes=lambda p, given: [numpy.int64])


def _extras(p: Any) -> int:
    return p.return_index + p.return_inverse + p.return_counts


alike("_npi_unique", "np.unique", "ar", "return_index return_inverse return_counts axis")
describe(
    "np.unique",
    outputs=lambda p: 1 + _extras(p) if _extras(p) else ["output"],
    result_dtypes=lambda p, given: given + [numpy.int64] * _extras(p),
)


def _common(p: Any, given: list[Any]) -> list[Any]:
    positions = [numpy.int64] * 2 * getattr(p, "return_indices", False)
    return [functools.reduce(promote, given) if given else numpy.float32, *positions]


describe("np.intersect1d", outputs=lambda p: 3 if p.return_indices else ["output"])
describe("np.intersect1d np.union1d np.setxor1d", result_dtypes=_common)
