"""Faster R-CNN's region proposals. Here a box includes its last pixel, so its width is right - left + 1."""

import math
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._ops.definition import Partial
from ndgrad._ops.registry import operator
from ndgrad._ops.shared import boxes
from ndgrad._ops.shared.boxes import select
from ndgrad._ops.shared.interpolation import check_images, counting, trailing
from ndgrad._ops.shared.suppression import survivors
from ndgrad._ops.vision.multibox import Numbers, _check_shape
from ndgrad._primitives import elementwise, index, layout, sort


def _anchor_sides(stride: int, scales: Numbers, ratios: Numbers, like: NDArray) -> list[NDArray]:
    """The widths and the heights: whole pixels for each ratio, times each scale."""
    widths = [math.floor(math.sqrt(math.floor(stride * stride / ratio)) + 0.5) for ratio in ratios]
    heights = [math.floor(width * ratio + 0.5) for width, ratio in zip(widths, ratios, strict=True)]
    return [
        layout.concat(
            *[layout.full((1,), side * scale, like.dtype, like.context) for side in sides for scale in scales], 0
        )
        for sides in (widths, heights)
    ]


def _input_shapes(p: Any, scores: Partial) -> dict[str, Partial]:
    return dict(bbox_pred=(scores[0], 4 * len(p.scales) * len(p.ratios), *scores[2:]), im_info=(scores[0], 3))


_FACTS: dict[str, Any] = dict(
    outputs=lambda p: ["output", "score"] if p.output_score else ["output"],
    outputs_in_mxnet=2,
    input_shapes=_input_shapes,
)


# Two operators, since a graph keeps the name that it was made with.
@operator("_contrib_Proposal", "contrib.Proposal", precision="wide", **_FACTS)
@operator("_contrib_MultiProposal", "contrib.MultiProposal", precision="wide", **_FACTS)
def proposal(
    cls_prob: NDArray,
    bbox_pred: NDArray,
    im_info: NDArray,
    rpn_pre_nms_top_n: int = 6000,
    rpn_post_nms_top_n: int = 300,
    threshold: float = 0.7,
    rpn_min_size: int = 16,
    scales: Numbers = (4, 8, 16, 32),
    ratios: Numbers = (0.5, 1, 2),
    feature_stride: int = 16,
    output_score: bool = False,
    iou_loss: bool = False,
) -> NDArray | list[NDArray]:
    """`rpn_post_nms_top_n` regions for each image, as rows of its number and a box. `output_score` adds scores.

    `cls_prob` has a background channel for each anchor, then the scores. `bbox_pred` has four offsets for each: those
    of `box_decode`, or with `iou_loss` of the corners. A row of `im_info` is a height, a width and a scale. Boxes that
    are too small, or anchored past the image, score -1. If too few survive suppression, they are repeated.
    Like `BlockGrad` it passes no gradient, since Faster R-CNN trains with its proposals held fixed.
    """
    dtype = cls_prob.dtype
    given = boxes.floats(cls_prob=cls_prob, bbox_pred=bbox_pred, im_info=im_info)
    cls_prob, bbox_pred, im_info = map(layout.stop_gradient, given)
    check_images(cls_prob=cls_prob)
    if not scales or not ratios or not min(*scales, *ratios, feature_stride, rpn_post_nms_top_n) > 0:
        raise ValueError("scales, ratios, feature_stride and rpn_post_nms_top_n must be positive")
    (batch, _, height, width), kinds = cls_prob.shape, len(scales) * len(ratios)
    _check_shape("cls_prob", cls_prob, batch, 2 * kinds, height, width)
    _check_shape("bbox_pred", bbox_pred, batch, 4 * kinds, height, width)
    _check_shape("im_info", im_info, batch, 3)

    grid, length = (batch, height, width, kinds), height * width * kinds
    scores = layout.transpose(layout.narrow(cls_prob, 1, kinds, kinds), (0, 2, 3, 1))
    moves = boxes.fields(layout.reshape(layout.transpose(bbox_pred, (0, 2, 3, 1)), (*grid, 4)))
    image_height, image_width, scale = (trailing(each, 3) for each in boxes.fields(im_info))
    sides, least, spans = _anchor_sides(feature_stride, scales, ratios, scores), scale * rpn_min_size, []
    for at, (axis, limit) in enumerate(((2, image_width), (1, image_height))):
        cell, side = counting(grid, axis, scores), sides[at]
        centre = cell * feature_stride + (feature_stride - 1) / 2
        if iou_loss:
            ends = centre - (side - 1) / 2 + moves[at], centre + (side - 1) / 2 + moves[at + 2]
        else:
            centre, half = moves[at] * side + centre, (elementwise.exp(moves[at + 2]) * side - 1) / 2
            ends = centre - half, centre + half
        spans.append([elementwise.relu(elementwise.minimum(each, limit - 1)) for each in ends])
        scores = select(elementwise.less(cell, elementwise.trunc(limit / feature_stride)), scores, -1)
    (left, right), (top, bottom) = spans
    small = elementwise.less(elementwise.minimum(right - left, bottom - top) + 1, least)
    margin, scores = small * least / 2, layout.reshape(elementwise.where(small, -1, scores), (batch, length))
    corners = layout.reshape(
        boxes.joined(left - margin, top - margin, right + margin, bottom + margin), (batch, length, 4)
    )

    ranked = sort.order(scores, min(rpn_pre_nms_top_n, length) if rpn_pre_nms_top_n > 0 else length, True)
    left, top, right, bottom = boxes.fields(boxes.rows_at(corners, ranked))
    everyone = layout.full(ranked.shape, 1, ranked.dtype, ranked.context)
    order, kept = survivors(boxes.joined(left, top, right + 1, bottom + 1), everyone, None, threshold)
    turns = elementwise.modulo(index.positions((batch, rpn_post_nms_top_n), 1, kept), kept)
    chosen, count = index.take_along(ranked, index.take_along(order, turns, 1), 1), batch * rpn_post_nms_top_n
    image = layout.broadcast_to(counting((batch, 1, 1), 0, scores), (*chosen.shape, 1))
    rois = layout.astype(layout.reshape(layout.concat(image, boxes.rows_at(corners, chosen), 2), (count, 5)), dtype)
    if not output_score:
        return rois
    return [rois, layout.astype(layout.reshape(index.take_along(scores, chosen, 1), (count, 1)), dtype)]
