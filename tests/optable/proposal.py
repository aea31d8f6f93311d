"""Region proposals and position-sensitive pooling, against plain loops."""

import itertools
import math

import numpy as np

from tests.optable.detection import SLOPES, WIDE, names, overlap
from tests.optable.regions import ABSENT, ROIS, UNCHECKED, image_of, nearest_inside
from tests.optable.spec import Case, Op, Raises, normal, uniform


def proposal(
    cls_prob, bbox_pred, im_info, rpn_pre_nms_top_n=6000, rpn_post_nms_top_n=300, threshold=0.7, rpn_min_size=16,
    scales=(4, 8, 16, 32), ratios=(0.5, 1, 2), feature_stride=16, output_score=False, iou_loss=False,
):  # fmt: skip
    kinds, rows, last = list(itertools.product(ratios, scales)), [], np.array([0, 0, 1, 1])
    for image, (height, width, zoom) in enumerate(im_info):
        found = []
        for y, x, at in np.ndindex(*cls_prob.shape[2:], len(kinds)):
            ratio, scale = kinds[at]
            side = int(int(feature_stride**2 / ratio) ** 0.5 + 0.5)
            size, move = np.array([side, int(side * ratio + 0.5)]) * scale, bbox_pred[image, 4 * at : 4 * at + 4, y, x]
            centre = (np.array([x, y]) + 0.5) * feature_stride - 0.5
            if not iou_loss:
                centre, size = centre + move[:2] * size, size * np.exp(move[2:])
            box = np.concatenate([centre - (size - 1) / 2, centre + (size - 1) / 2]) + move * iou_loss
            box, score = box.clip(0, [width - 1, height - 1] * 2), cls_prob[image, len(kinds) + at, y, x]
            if min(box[2:] - box[:2]) + 1 < rpn_min_size * zoom:
                box, score = box + (last - 0.5) * rpn_min_size * zoom, -1
            found.append((score if y < height // feature_stride and x < width // feature_stride else -1, box))
        kept = []
        for score, box in sorted(found, key=lambda each: -each[0])[
            : rpn_pre_nms_top_n if rpn_pre_nms_top_n > 0 else None
        ]:
            if all(overlap(box + last, np.add(other[1:5], last)) <= threshold for other in kept):
                kept.append([image, *box, score])
        rows += itertools.islice(itertools.cycle(kept), rpn_post_nms_top_n)
    return np.split(np.array(rows), [5], 1)[: 1 + output_score]


def extent(roi, scale):
    left, top, right, bottom = np.floor(np.abs(roi[1:]) + 0.5) * np.sign(roi[1:])
    return np.array([top, left]) * scale, np.maximum(np.array([bottom - top + 1, right - left + 1]) * scale, 0.1)


def pooling(data, rois, spatial_scale, output_dim, pooled_size, group_size=0):
    result, groups = np.zeros((len(rois), output_dim, pooled_size, pooled_size)), group_size or pooled_size
    for region, i, j in np.ndindex(len(rois), pooled_size, pooled_size):
        maps = image_of(data, rois[region, 0]).reshape(output_dim, groups, groups, *data.shape[2:])
        start, size = extent(rois[region], spatial_scale)
        first, end = (start + np.add((i, j), more) * size / pooled_size for more in (0, 1))
        rows, columns = (slice(max(math.floor(a), 0), max(math.ceil(b), 0)) for a, b in zip(first, end, strict=True))
        part = maps[:, i * groups // pooled_size, j * groups // pooled_size, rows, columns]
        result[region, :, i, j] = part.mean((1, 2)) if part.size else 0
    return result


def deformable_pooling(
    data, rois, trans=None, *, spatial_scale, output_dim, group_size, pooled_size, part_size=0, sample_per_part=1,
    trans_std=0, no_trans=False,
):  # fmt: skip
    result = np.zeros((len(rois), output_dim, pooled_size, pooled_size))
    for region, channel, *at in np.ndindex(result.shape):
        maps = image_of(data, rois[region, 0]).reshape(output_dim, group_size, group_size, *data.shape[2:])
        plane = maps[channel][tuple(np.multiply(at, group_size) // pooled_size)]
        start, size = extent(rois[region], spatial_scale)
        if not no_trans:
            kind, (i, j) = (
                channel * (trans.shape[1] // 2) // output_dim,
                np.multiply(at, part_size or pooled_size) // pooled_size,
            )
            start = start + trans[region, [2 * kind + 1, 2 * kind], i, j] * trans_std * size
        steps = np.ndindex(sample_per_part, sample_per_part)
        points = [start - 0.5 + (at + np.divide(step, sample_per_part)) * size / pooled_size for step in steps]
        values = [nearest_inside(plane, *p) for p in points if (p >= -0.5).all() and (p + 0.5 <= plane.shape).all()]
        result[(region, channel, *at)] = np.mean(values) if values else 0
    return result


def proposals(batch):
    def inputs(kinds, info=(70.3, 85.2, 1.1)):
        return uniform(0, 1, batch, 2 * kinds, 4, 5), normal(batch, 4 * kinds, 4, 5) / 3, np.array([info] * batch)

    few = dict(scales=(1, 2.5), ratios=(0.7, 2), output_score=True)
    cases = [
        Case(*inputs(12), rpn_post_nms_top_n=8, **SLOPES),
        Case(*inputs(4), **few, rpn_pre_nms_top_n=20, rpn_post_nms_top_n=18, threshold=0.2, **SLOPES),
        Case(
            *inputs(4, (27.3, 35.1, 2)),
            **few,
            feature_stride=8,
            rpn_min_size=3,
            rpn_post_nms_top_n=9,
            iou_loss=True,
            **SLOPES,
        ),
        Case(*inputs(4), **few, rpn_pre_nms_top_n=-1, rpn_post_nms_top_n=70, **SLOPES),
    ]
    errors = [
        Raises(f"cls_prob must have shape ({batch}, 24, 4, 5)", *inputs(4)),
        Raises("im_info must have shape", *inputs(12, (64, 80))),
        Raises("must be positive", *inputs(1), scales=(1,), ratios=(0,)),
    ]
    return cases, errors


MAPS, PARTS = normal(2, 16, 7, 9), dict(spatial_scale=0.75, output_dim=4, group_size=2)

ROWS = [
    Op(names("Proposal"), proposal, *proposals(1), WIDE, slack=4),
    Op(names("MultiProposal"), proposal, *proposals(2), WIDE, slack=4),
    Op(
        names("PSROIPooling"),
        pooling,
        [
            Case(MAPS, ROIS, spatial_scale=1, output_dim=4, pooled_size=2),
            Case(MAPS, ROIS, **PARTS, pooled_size=4),
            Case(MAPS, ABSENT, **PARTS, pooled_size=2, **UNCHECKED),
        ],
        [
            Raises("= 36 channels", MAPS, ROIS, spatial_scale=1, output_dim=4, pooled_size=3),
            Raises("pooled_size must be positive", MAPS, ROIS, **PARTS, pooled_size=0),
        ],
        WIDE,
    ),
    Op(
        names("DeformablePSROIPooling"),
        deformable_pooling,
        [
            Case(MAPS, ROIS, normal(4, 2, 2, 2), **PARTS, pooled_size=2, trans_std=0.1),
            Case(MAPS, ROIS, normal(4, 4, 2, 2), **PARTS, pooled_size=3, part_size=2, sample_per_part=3, trans_std=0.2),
            Case(MAPS, ROIS, **PARTS, pooled_size=4, sample_per_part=2, no_trans=True),
            Case(MAPS, ABSENT, **PARTS, pooled_size=2, no_trans=True, **UNCHECKED),
        ],
        [
            Raises("needs trans", MAPS, ROIS, **PARTS, pooled_size=2),
            Raises("trans must have shape", MAPS, ROIS, normal(4, 6, 2, 2), **PARTS, pooled_size=2),
        ],
        WIDE,
        slack=4,
    ),
]
