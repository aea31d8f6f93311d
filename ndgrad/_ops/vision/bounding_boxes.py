"""Operators on lists of boxes: overlaps, matching, offsets from anchors, and suppression."""

import math
from typing import Literal

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.definition import FIRST
from ndgrad._ops.nd.reduce import exact_positions
from ndgrad._ops.registry import operator
from ndgrad._ops.shared import boxes
from ndgrad._ops.shared.boxes import select
from ndgrad._ops.shared.interpolation import trailing
from ndgrad._ops.shared.suppression import survivors
from ndgrad._ops.vision.multibox import _check_shape
from ndgrad._primitives import elementwise, index, layout, sort

Format = Literal["corner", "center"]


def _around(x: NDArray, y: NDArray, width: NDArray, height: NDArray) -> NDArray:
    across, down = width / 2, height / 2
    return boxes.joined(x - across, y - down, x + across, y + down)


def _corners(given: NDArray, format: Format) -> NDArray:
    return given if format == "corner" else _around(*boxes.fields(given))


@operator("_contrib_box_iou", "contrib.box_iou")
def box_iou(lhs: NDArray, rhs: NDArray, format: Format = "corner") -> NDArray:
    """The intersection over union of each box of `lhs` with each of `rhs`, in the shape lhs[:-1] + rhs[:-1]."""
    dtype = lhs.dtype
    if lhs.shape[-1:] != (4,) or rhs.shape[-1:] != (4,):
        raise ValueError(f"the last axes must have length 4, got shapes {lhs.shape} and {rhs.shape}")
    a, b = (_corners(each, format) for each in boxes.floats(lhs=lhs, rhs=rhs))
    table = boxes.overlaps(layout.reshape(a, (a.size // 4, 1, 4)), layout.reshape(b, (1, b.size // 4, 4)))
    return layout.astype(layout.reshape(table, lhs.shape[:-1] + rhs.shape[:-1] or (1,)), dtype)


@operator(
    "_contrib_bipartite_matching", "contrib.bipartite_matching", outputs=2, required=("threshold",), precision="wide"
)
def bipartite_matching(
    data: NDArray, is_ascend: bool = False, threshold: float | None = None, topk: int = -1
) -> list[NDArray]:
    """Pairs rows with columns in each table of scores, best pair first. Gives each row's column and each column's row.

    A pair must score above `threshold`, or with `is_ascend` below it. A positive `topk` limits the pairs. -1 is none.
    """
    if threshold is None:
        raise TypeError("needs the argument 'threshold'")
    if data.ndim < 2:
        raise ValueError(f"data must be (..., rows, columns), got {data.shape}")
    *outer, rows, columns = data.shape
    shapes = (*outer, rows), (*outer, columns)
    [scores] = boxes.floats(data=layout.stop_gradient(data))
    if not data.size:
        return [layout.full(shape, -1, data.dtype, data.context) for shape in shapes]
    scores = layout.reshape(-scores if is_ascend else scores, (math.prod(outer), rows, columns))
    bound = float(-threshold if is_ascend else threshold)
    scores = select(elementwise.greater(scores, bound), scores, -math.inf)
    # `paired` is fastest with few rows, and ties fall the same either way round unless `topk` cuts them short.
    if rows > columns and not 0 < topk < columns:
        found = boxes.paired(layout.transpose(scores, (0, 2, 1)), bound, topk)[::-1]
    else:
        found = boxes.paired(scores, bound, topk)
    exact = [exact_positions(each, max(rows, columns), data.dtype) for each in found]
    return [layout.reshape(each, shape) for each, shape in zip(exact, shapes, strict=True)]


@operator(
    "_contrib_box_encode",
    "contrib.box_encode",
    outputs=2,
    own_dtype=("samples", "matches"),
    input_dtypes=lambda p, first: dict.fromkeys(("matches", "anchors", "refs", "means", "stds"), first),
)
def box_encode(
    samples: NDArray, matches: NDArray, anchors: NDArray, refs: NDArray, means: NDArray, stds: NDArray
) -> list[NDArray]:
    """The offsets from each anchor to its match in `refs`, less `means` and over `stds`, and their mask.

    Boxes are corners. Both results are (batch, anchors, 4), and zero where `samples` is not above 0.5.
    """
    dtype = anchors.dtype
    anchors, refs, means, stds = boxes.floats(anchors=anchors, refs=refs, means=means, stds=stds)
    _check_shape("anchors", anchors, "batch", "anchors", 4)
    _check_shape("refs", refs, anchors.shape[0], "objects", 4)
    for name, each in ("samples", samples), ("matches", matches):
        _check_shape(name, each, *anchors.shape[:2])
    for name, each in ("means", means), ("stds", stds):
        _check_shape(name, each, 4)
    positive = elementwise.greater(layout.astype(layout.stop_gradient(samples), anchors.dtype), 0.5)
    chosen = index.as_index(select(positive, layout.stop_gradient(matches), 0), refs.shape[1], "raise")
    (x, y, width, height), (to_x, to_y, to_width, to_height) = (
        # The same harmless box on both sides keeps NaN out of the others' values and gradients.
        [select(positive, each, 1) for each in boxes.centred(side)]
        for side in (anchors, boxes.rows_at(refs, chosen))
    )
    growth = map(elementwise.log, (to_width / width, to_height / height))
    moves = boxes.joined((to_x - x) / width, (to_y - y) / height, *growth)
    mask = layout.broadcast_to(trailing(positive), moves.shape)
    return [layout.astype(each, dtype) for each in (select(mask, (moves - means) / stds, 0), mask)]


@operator("_contrib_box_decode", "contrib.box_decode")
def box_decode(
    data: NDArray,
    anchors: NDArray,
    std0: float = 1,
    std1: float = 1,
    std2: float = 1,
    std3: float = 1,
    clip: float = -1,
    format: Format = "center",
) -> NDArray:
    """The corners of `anchors`, which are in `format`, once moved by the (batch, anchors, 4) offsets in `data`.

    The offsets are first multiplied by the `std`s. A positive `clip` caps the logarithm of a side's growth.
    """
    dtype = data.dtype
    data, anchors = boxes.floats(data=data, anchors=anchors)
    _check_shape("data", data, "batch", "anchors", 4)
    if anchors.shape != data.shape:
        _check_shape("anchors", anchors, 1, *data.shape[1:])
    x, y, width, height = boxes.fields(anchors) if format == "center" else boxes.centred(anchors)
    right, down, *growth = (each * std for each, std in zip(boxes.fields(data), (std0, std1, std2, std3), strict=True))
    wider, taller = (elementwise.exp(elementwise.minimum(each, clip) if clip > 0 else each) for each in growth)
    return layout.astype(_around(right * width + x, down * height + y, wider * width, taller * height), dtype)


@operator(
    "_contrib_box_nms",
    "contrib.box_nms",
    "_contrib_box_non_maximum_suppression",
    "contrib.box_non_maximum_suppression",
    read_as=["_contrib_box_non_maximum_suppression"],
    same_shape=FIRST,
    outputs_in_mxnet=2,
    outputs=["output0"],
    precision="wide",
)
def box_nms(
    data: NDArray,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: Format = "corner",
    out_format: Format = "corner",
) -> NDArray:
    """Non-maximum suppression in each (boxes, fields) table: the rows that are kept, best first, then rows of -1.

    The best `topk` rows take part, of those that score above `valid_thresh` and are not of the class `background_id`.
    One is dropped if it overlaps a better one by more than `overlap_thresh`. With an `id_index`, and without
    `force_suppress`, that must be one of its class. `topk=0` turns all this off, and gives a copy.
    """
    if data.ndim < 2 or data.shape[-1] < 5:
        raise ValueError(f"data must be (..., boxes, fields) with at least 5 fields, got {data.shape}")
    *outer, length, width = data.shape
    used = [*range(coord_start, coord_start + 4), score_index, *[id_index] * (id_index >= 0)]
    if min(used) < 0 or max(used) >= width or len(set(used)) < len(used):
        raise ValueError(f"coord_start, score_index and id_index must name different fields of {width}, got {used}")
    [rows] = boxes.floats(data=data)
    if not data.size or not topk:
        return layout.reshape(data, data.shape)
    batch, count = math.prod(outer), min(topk, length) if topk > 0 else length
    rows = layout.reshape(rows, (batch, length, width))

    def field(table: NDArray, at: int) -> NDArray:
        return layout.reshape(layout.narrow(layout.stop_gradient(table), 2, at, 1), table.shape[:2])

    scores = field(rows, score_index)
    valid = elementwise.greater(scores, valid_thresh)
    if id_index >= 0:
        valid = valid * elementwise.not_equal(field(rows, id_index), background_id)
    order = sort.order(select(valid, scores, -math.inf), count, True)
    rows, listed = boxes.rows_at(rows, order), layout.cast(index.take_along(valid, order, 1), numpy.int64)
    given = layout.narrow(rows, 2, coord_start, 4)
    corners = _corners(given, in_format)
    classes = None if id_index < 0 or force_suppress else field(rows, id_index)
    order, kept = survivors(corners, listed, classes, overlap_thresh)
    if in_format != out_format:
        converted = corners if out_format == "corner" else boxes.joined(*boxes.centred(given))
        rows = layout.set_window(rows, converted, (0, 0, coord_start), (1, 1, 1))
    found = trailing(elementwise.less(index.positions(order.shape, 1, order), kept))
    rows = layout.astype(select(found, boxes.rows_at(rows, order), -1), data.dtype)
    if count < length:
        rows = layout.concat(rows, layout.full((batch, length - count, width), -1, data.dtype, data.context), 1)
    return layout.reshape(rows, data.shape)
