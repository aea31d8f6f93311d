"""Cutting an array into parts."""

import itertools
from typing import Any

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.shapes import normalize_axis
from ndgrad._ops.nd import layout as nd_layout
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import check_axes
from ndgrad._ops.np.stored import INPUT, StoredForm, Values
from ndgrad._primitives import layout


def _part_count(p: Any) -> int:
    cuts = p.indices_or_sections
    return cuts if isinstance(cuts, int) else len(cuts) + 1


def _form(name: str, axis: int | None = None) -> StoredForm:
    """For a function that has its own `axis`, or else takes one."""

    def write(p: Any) -> Values:
        cuts = p.indices_or_sections
        parts = dict(indices=(), sections=cuts) if isinstance(cuts, int) else dict(indices=(0, *cuts), sections=0)
        return parts | dict(axis=p.axis if axis is None else axis, squeeze_axis=False)

    def read(indices: Any, sections: int = 0, squeeze_axis: bool = False, **along: int) -> Values:
        if squeeze_axis or not (sections or (type(indices) is tuple and indices[:1] == (0,))):
            raise ValueError("needs sections, or indices that begin with 0, and no squeeze_axis")
        return dict(ary=INPUT, indices_or_sections=sections or indices[1:], **along if axis is None else {})

    return StoredForm(name, write, read)


_IN_PARTS: dict[str, Any] = dict(rearranges=True, dtypes=rules.like("ary"), outputs=_part_count)


@function("array_split", **_IN_PARTS)
def array_split(ary: NDArray, indices_or_sections: int | Shape, axis: int = 0) -> list[NDArray]:
    """Cut at the given positions, or into so many parts, of which the first ones may be longer by one."""
    axis = normalize_axis(axis, ary.ndim)
    length = ary.shape[axis]
    if isinstance(indices_or_sections, int):
        indices_or_sections = nd_layout.near_equal_cuts(length, indices_or_sections)
    spans = [range(length)[begin:end] for begin, end in itertools.pairwise([0, *indices_or_sections, length])]
    return [layout.narrow(ary, axis, span.start, len(span)) for span in spans]


@function("split", **_IN_PARTS, stored=[_form("_npi_split")])
def split(ary: NDArray, indices_or_sections: int | Shape, axis: int = 0) -> list[NDArray]:
    """Cut at the given positions, or into so many equal parts."""
    length = ary.shape[normalize_axis(axis, ary.ndim)]
    if isinstance(indices_or_sections, int) and indices_or_sections > 0 and length % indices_or_sections:
        raise ValueError(f"an axis of length {length} does not split into {indices_or_sections} equal parts")
    return array_split(ary, indices_or_sections, axis)


@function("vsplit", **_IN_PARTS, rewrite=lambda np, p: np.split(p.ary, p.indices_or_sections, 0))
def vsplit(ary: NDArray, indices_or_sections: int | Shape) -> list[NDArray]:
    """`split` along axis 0."""
    check_axes(ary, 2)
    return split(ary, indices_or_sections, 0)


@function("hsplit", **_IN_PARTS, stored=[_form("_npi_hsplit", 1)])
def hsplit(ary: NDArray, indices_or_sections: int | Shape) -> list[NDArray]:
    """`split` along axis 1."""
    check_axes(ary, 1)
    return array_split(ary, indices_or_sections, min(1, ary.ndim - 1))  # as in MXNet, it alone takes unequal parts


@function("dsplit", **_IN_PARTS, stored=[_form("_npi_dsplit", 2)])
def dsplit(ary: NDArray, indices_or_sections: int | Shape) -> list[NDArray]:
    """`split` along axis 2."""
    check_axes(ary, 3)
    return split(ary, indices_or_sections, 2)
