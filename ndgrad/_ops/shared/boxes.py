"""Geometry that the detection operators share. A box is its left, top, right and bottom, on an array's last axis."""

from ndgrad._core.array import NDArray
from ndgrad._primitives import boxes as prim
from ndgrad._primitives import elementwise, index, layout, sort

_LEAST_MATCH = 1e-6  # boxes that overlap no more than this are never paired


def floats(**arrays: NDArray) -> list[NDArray]:
    """Arrays of one floating-point dtype, with float16 as float32."""
    dtypes = {each.dtype for each in arrays.values()}
    if len(dtypes) > 1 or not all(map(layout.is_float, arrays.values())):
        given = ", ".join(f"{name} of {each.dtype.__name__}" for name, each in arrays.items())
        raise TypeError(f"needs arrays of one floating-point dtype, got {given}")
    return [layout.widened(each) for each in arrays.values()]


def select(mask: NDArray, a: NDArray, b: NDArray | float) -> NDArray:
    """`where`, for a mask of any dtype."""
    return elementwise.where(layout.astype(mask, a.dtype), a, b)


def fields(x: NDArray) -> list[NDArray]:
    """The entries of the last axis, each as an array without that axis."""
    return [layout.reshape(layout.narrow(x, x.ndim - 1, at, 1), x.shape[:-1]) for at in range(x.shape[-1])]


def joined(*parts: NDArray) -> NDArray:
    """The inverse of `fields`."""
    return layout.concat(*[layout.reshape(each, (*each.shape, 1)) for each in parts], parts[0].ndim)


def centred(boxes: NDArray) -> list[NDArray]:
    """The centre's x and y, the width and the height."""
    left, top, right, bottom = fields(boxes)
    return [(left + right) * 0.5, (top + bottom) * 0.5, right - left, bottom - top]


def rows_at(x: NDArray, positions: NDArray) -> NDArray:
    """From each table in `x`, which is (batch, length, width), the rows that a row of `positions` names."""
    batch, length, width = x.shape
    return index.gather(layout.reshape(x, (batch * length, width)), index.flat_index((batch, length), positions, 1), 0)


def overlaps(a: NDArray, b: NDArray) -> NDArray:
    """The intersection over union of boxes that broadcast together, or 0 where the union has no area."""
    (left, top, right, bottom), (x0, y0, x1, y1) = fields(a), fields(b)
    shared = elementwise.relu(elementwise.minimum(right, x1) - elementwise.maximum(left, x0))
    shared = shared * elementwise.relu(elementwise.minimum(bottom, y1) - elementwise.maximum(top, y0))
    return shared / elementwise.nonzero((right - left) * (bottom - top) + (x1 - x0) * (y1 - y0) - shared)


def suppressed(boxes: NDArray, groups: NDArray, threshold: float) -> NDArray:
    """Greedy non-maximum suppression of (batch, length, 4) boxes, best first. See `suppress` for `groups`."""
    batch, length = groups.shape
    left, top, right, bottom = sides = fields(layout.stop_gradient(boxes))
    planes = [layout.reshape(each, (batch, 1, length)) for each in (*sides, (right - left) * (bottom - top))]
    return prim.suppress(layout.concat(*planes, 1), groups, threshold)


def paired(scores: NDArray, above: float = _LEAST_MATCH, most: int = 0) -> tuple[NDArray, NDArray]:
    """Greedy matching: the best pair in each (rows, columns) table is taken first, then the best of what is left.

    Gives the column for each row and the row for each column, or -1. Only scores `above` a bound pair, and a positive
    `most` limits the pairs. No score may be NaN.
    """
    batch, rows, columns = scores.shape
    # The other rows take fewer than `rows` columns, so a row need look no further down its list than that.
    depth = min(rows, columns, most if most > 0 else rows)
    preferences = sort.order(scores, depth, True)
    scores = index.take_along(scores, preferences, 2)
    preferences = select(elementwise.greater(scores, above), preferences, -1)
    ranking = sort.order(layout.reshape(scores, (batch, rows * depth)), rows * depth, True)
    partners = prim.match(preferences, ranking, columns)
    return layout.narrow(partners, 1, 0, rows), layout.narrow(partners, 1, rows, columns)
