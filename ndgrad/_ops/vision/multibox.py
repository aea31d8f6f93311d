"""The single-shot detector's operators: its anchors, its training targets and its detections."""

import math
from typing import Literal

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.registry import operator
from ndgrad._ops.shared import boxes
from ndgrad._ops.shared.boxes import select
from ndgrad._primitives import elementwise, index, layout, reduce, sort

Numbers = tuple[float, ...]
_VARIANCES = 0.1, 0.1, 0.2, 0.2


def _check_lengths(count: int, **settings: Numbers) -> None:
    for name, numbers in settings.items():
        if len(numbers) != count:
            raise ValueError(f"{name} must have {count} numbers, got {len(numbers)}")


def _check_shape(name: str, x: NDArray, *wanted: int | str) -> None:
    """A word stands for any length."""
    if x.ndim != len(wanted) or any(
        type(want) is int and want != got for want, got in zip(wanted, x.shape, strict=True)
    ):
        raise ValueError(f"{name} must have shape ({', '.join(map(str, wanted))}), got {x.shape}")


def _count_anchors(anchor: NDArray) -> int:
    _check_shape("anchor", anchor, 1, "anchors", 4)
    if not anchor.size:
        raise ValueError("needs at least one anchor")
    return anchor.shape[1]


@operator("_contrib_MultiBoxPrior", "contrib.MultiBoxPrior", npx="multibox_prior", precision="wide")
def multibox_prior(
    data: NDArray,
    sizes: Numbers = (1,),
    ratios: Numbers = (1,),
    clip: bool = False,
    steps: Numbers = (-1, -1),
    offsets: Numbers = (0.5, 0.5),
) -> NDArray:
    """Anchors around every pixel of a (batch, channels, height, width) map, as (1, anchors, 4) fractions of the image.

    A pixel gets each size at the first ratio, then the first size at each other ratio. `steps`, the distances between
    centres, and `offsets`, a centre's place in its pixel, are (y, x). Steps that are not positive cover the image.
    """
    if not layout.is_float(data):
        raise TypeError(f"data must be floating-point, got {data.dtype.__name__}")
    _check_lengths(2, steps=steps, offsets=offsets)
    if data.ndim < 4 or not data.shape[2] * data.shape[3]:
        raise ValueError(f"data must be (batch, channels, height, width) with at least one pixel, got {data.shape}")
    if not sizes or not ratios or not min(ratios) > 0:
        raise ValueError(f"needs at least one size, and ratios that are positive, got {sizes} and {ratios}")
    if not all(0 <= each <= 1 for each in offsets):
        raise ValueError(f"offsets must be from 0 to 1, got {offsets}")
    if steps[0] * steps[1] < 0:
        raise ValueError(f"give both steps or neither, got {steps}")
    height, width = data.shape[2:4]
    # Each step rounds as MXNet's does, since a last bit can decide which of two anchors a box is matched to.
    real = numpy.float64 if data.dtype is numpy.float64 else numpy.float32
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    shapes = [(real(size), numpy.sqrt(real(ratio))) for size, ratio in kinds]
    halves = [
        [size / root / 2 for size, root in shapes],
        [size * real(height) / real(width) * root / 2 for size, root in shapes],
    ]
    grid, sides = (height, width, len(kinds)), []
    for axis in 0, 1:
        step = steps[axis] if min(steps) > 0 else 1 / grid[axis]
        centres = (layout.cast(index.positions(grid, axis, data), real) + offsets[axis]) * step
        half = layout.concat(*[layout.full((1,), float(each), real, data.context) for each in halves[axis]], 0)
        sides.append([layout.broadcast_to(each, grid) for each in (centres - half, centres + half)])
    (top, bottom), (left, right) = sides
    anchors = layout.reshape(boxes.joined(left, top, right, bottom), (1, math.prod(grid), 4))
    return layout.astype(elementwise.clip(anchors, 0, 1) if clip else anchors, data.dtype)


def _hardest(cls_pred: NDArray, candidates: NDArray, wanted: NDArray) -> NDArray:
    """A mask of the `wanted` candidates in each image that look least like background."""
    weights = elementwise.exp(cls_pred - reduce.max(cls_pred, (1,)))
    background = layout.reshape(layout.narrow(weights, 1, 0, 1) / reduce.sum(weights, (1,)), candidates.shape)
    # A NaN would sort after the anchors that are no candidates.
    keys = select(candidates, select(elementwise.is_finite(background), background, 0), 2)
    order = sort.order(keys, keys.shape[1], False)
    early = elementwise.less(index.positions(keys.shape, 1, keys), wanted)
    return index.put(candidates, index.flat_index(keys.shape, order, 1), early) * candidates


def _encoded(anchor: NDArray, targets: NDArray, positive: NDArray, variances: Numbers) -> NDArray:
    """How each positive anchor must move to become its target, and zeros for the others."""
    (x, y, width, height), (to_x, to_y, to_width, to_height) = (
        # The same harmless box on both sides keeps NaN out of the others' values and gradients.
        [select(positive, each, 1) for each in boxes.centred(side)]
        for side in (anchor, targets)
    )
    moves = (to_x - x) / width, (to_y - y) / height, *map(elementwise.log, (to_width / width, to_height / height))
    return boxes.joined(*[move / variance for move, variance in zip(moves, variances, strict=True)])


@operator(
    "_contrib_MultiBoxTarget",
    "contrib.MultiBoxTarget",
    npx="multibox_target",
    outputs=["loc_target", "loc_mask", "cls_target"],
    precision="wide",
)
def multibox_target(
    anchor: NDArray,
    label: NDArray,
    cls_pred: NDArray,
    overlap_threshold: float = 0.5,
    ignore_label: float = -1,
    negative_mining_ratio: float = -1,
    negative_mining_thresh: float = 0.5,
    minimum_negative_samples: int = 0,
    variances: Numbers = _VARIANCES,
) -> list[NDArray]:
    """For each anchor, the four offsets to learn, their mask, and the class to learn, where 0 is background.

    `label` is (batch, objects, 5): a class and a box, up to the first class of -1. Each object takes the free anchor
    that it overlaps most, and any other anchor takes an object that it overlaps by more than `overlap_threshold`.
    With a positive `negative_mining_ratio`, only that many anchors for each matched one are background: those that
    `cls_pred` gets most wrong, of the ones that overlap less than `negative_mining_thresh`. The rest get
    `ignore_label`, as does all of an image without objects.
    """
    dtype, count = anchor.dtype, _count_anchors(anchor)
    anchor, label, cls_pred = boxes.floats(anchor=anchor, label=label, cls_pred=cls_pred)
    _check_lengths(4, variances=variances)
    if label.ndim != 3 or label.shape[1] < 1 or label.shape[2] < 5:
        raise ValueError(f"label must have shape (batch, objects, 5), with at least one row, got {label.shape}")
    batch, objects = label.shape[:2]
    _check_shape("cls_pred", cls_pred, batch, "classes", count)
    if negative_mining_ratio > 0 and not negative_mining_thresh > 0:
        raise ValueError(f"negative_mining_thresh must be positive, got {negative_mining_thresh}")

    fixed, grid = layout.stop_gradient(label), (batch, count)
    ended = reduce.cumsum(elementwise.equal(layout.narrow(fixed, 2, 0, 1), -1), 1, False)
    corners = layout.reshape(layout.narrow(fixed, 2, 1, 4), (batch, objects, 1, 4))
    overlaps = boxes.overlaps(layout.stop_gradient(anchor), corners)
    overlaps = elementwise.where(elementwise.greater_equal(overlaps, ended * 2), overlaps, -1)
    nearest = reduce.argmax(overlaps, 1)
    closeness = layout.reshape(index.take_along(overlaps, nearest, 1), grid)
    _, owner = boxes.paired(overlaps)
    if overlap_threshold > 0:
        near = select(elementwise.greater(closeness, overlap_threshold), layout.reshape(nearest, grid), -1)
        owner = elementwise.where(elementwise.less(owner, 0), near, owner)
    positive = elementwise.greater_equal(owner, 0)

    negative = select(
        elementwise.logical_not(layout.reshape(layout.narrow(ended, 1, 0, 1), (batch, 1))), 1 - positive, 0
    )
    if negative_mining_ratio > 0:
        share = layout.cast(reduce.sum(positive, (1,)), numpy.float32) * negative_mining_ratio
        wanted = elementwise.maximum(layout.cast(share, numpy.int64), minimum_negative_samples)
        candidates = select(elementwise.less(closeness, negative_mining_thresh), negative, 0)
        negative = _hardest(layout.stop_gradient(cls_pred), candidates, wanted)

    rows = boxes.rows_at(label, elementwise.relu(owner))
    others = elementwise.where(layout.cast(negative, label.dtype), 0, ignore_label)
    classes = select(positive, layout.reshape(layout.narrow(rows, 2, 0, 1), grid) + 1, others)
    offsets = _encoded(anchor, layout.narrow(rows, 2, 1, 4), positive, variances)
    mask = layout.broadcast_to(layout.reshape(layout.cast(positive, dtype), (*grid, 1)), offsets.shape)
    flat = [layout.reshape(each, (batch, 4 * count)) for each in (offsets, mask)]
    return [layout.astype(each, dtype) for each in (*flat, classes)]


def _decoded(anchor: NDArray, offsets: NDArray, variances: Numbers) -> NDArray:
    x, y, width, height = boxes.centred(anchor)
    right, down, wider, taller = (each * scale for each, scale in zip(boxes.fields(offsets), variances, strict=True))
    x, y = right * width + x, down * height + y
    across, along = elementwise.exp(wider) * width / 2, elementwise.exp(taller) * height / 2
    return boxes.joined(x - across, y - along, x + across, y + along)


@operator("_contrib_MultiBoxDetection", "contrib.MultiBoxDetection", npx="multibox_detection", precision="wide")
def multibox_detection(
    cls_prob: NDArray,
    loc_pred: NDArray,
    anchor: NDArray,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: Literal[0] = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Numbers = _VARIANCES,
    nms_topk: int = -1,
) -> NDArray:
    """(batch, anchors, 6) detections, best first: a class, its probability and a box. Class -1 marks no detection.

    `cls_prob` is (batch, classes, anchors), with the background first. Anchors whose best other class is below
    `threshold` become rows of -1 at the end. A box is suppressed if it is not among the best `nms_topk`, or overlaps a
    better one of its class, or with `force_suppress` of any class, by `nms_threshold`. If that is not in (0, 1],
    nothing is sorted or suppressed.
    """
    dtype, count = cls_prob.dtype, _count_anchors(anchor)
    cls_prob, loc_pred, anchor = boxes.floats(cls_prob=cls_prob, loc_pred=loc_pred, anchor=anchor)
    _check_lengths(4, variances=variances)
    _check_shape("cls_prob", cls_prob, "batch", "classes", count)
    batch, classes = cls_prob.shape[:2]
    _check_shape("loc_pred", loc_pred, batch, 4 * count)
    if classes < 2:
        return layout.full((batch, count, 6), -1, dtype, cls_prob.context)

    grid, objects = (batch, count), layout.narrow(cls_prob, 1, 1, classes - 1)
    best = reduce.argmax(objects, 1)
    scores, best = layout.reshape(index.take_along(cls_prob, best + 1, 1), grid), layout.reshape(best, grid)
    dropped = elementwise.less(scores, threshold)
    order, places = sort.order(dropped, count, False), index.positions(grid, 1, scores)
    found = elementwise.less(places, count - reduce.sum(layout.cast(dropped, numpy.int64), (1,)))
    suppresses, listed = 0 < nms_threshold <= 1, found
    if suppresses:
        ranked = sort.order(elementwise.where(dropped, -math.inf, scores), count, True)
        listed = found * elementwise.less(places, nms_topk) if nms_topk > 0 else found
        order = elementwise.where(listed, ranked, order)  # past `nms_topk`, MXNet leaves the rows unsorted

    offsets = boxes.rows_at(layout.reshape(loc_pred, (*grid, 4)), order)
    found = layout.reshape(found, (*grid, 1))
    corners = _decoded(index.gather(layout.reshape(anchor, (count, 4)), order, 0), select(found, offsets, 0), variances)
    corners = elementwise.clip(corners, 0, 1) if clip else corners
    best = elementwise.where(listed, index.take_along(best, order, 1), -1)
    if suppresses:
        kept = boxes.suppressed(corners, listed - 1 if force_suppress else best, nms_threshold)
        best = elementwise.where(elementwise.less(kept, 0), -1, best)
    heads = boxes.joined(layout.cast(best, scores.dtype), index.take_along(scores, order, 1))
    return layout.astype(select(found, layout.concat(heads, corners, 2), -1), dtype)
