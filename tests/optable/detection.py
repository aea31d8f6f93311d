"""The detection operators, against plain loops."""

import itertools
import math

import numpy as np

from tests.optable.spec import NUMBERS, Case, Fixed, Op, Raises, normal, spaced, uniform

WIDE = ("float32", "float64")  # float16 would round the inputs across thresholds, and make ties
VARIANCES = 0.1, 0.1, 0.2, 0.2
SLOPES = dict(differs="MXNet gives zeros", only="gradient")


def boxes(*shape, key=0):
    corners = uniform(0, 0.6, *shape, 2, key=key)
    return np.concatenate([corners, corners + uniform(0.2, 0.5, *shape, 2, key=key)], -1)


def overlap(a, b):
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return shared and shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


def prior(data, sizes=(1,), ratios=(1,), clip=False, steps=(-1, -1), offsets=(0.5, 0.5)):
    height, width = data.shape[2:4]
    steps = steps if min(steps) > 0 else (1 / height, 1 / width)
    kinds = [(each, ratios[0]) for each in sizes] + [(sizes[0], each) for each in ratios[1:]]
    found = []
    for y, x, (size, ratio) in itertools.product(range(height), range(width), kinds):
        centre = ((np.array([y, x]) + offsets) * steps)[::-1]
        half = np.array([height / width * ratio**0.5, ratio**-0.5]) * size / 2
        found.append([*centre - half, *centre + half])
    return np.clip([found], 0, 1) if clip else np.array([found])


def owners_of(table, threshold):
    owners = {}
    for row, column in sorted(np.ndindex(table.shape), key=lambda at: -table[at]):
        if table[row, column] > 1e-6 and column not in owners and row not in owners.values():
            owners[column] = row
    return {at: each.argmax() for at, each in enumerate(table.T) if each.max() > threshold > 0} | owners


def target(
    anchor, label, cls_pred, overlap_threshold=0.5, ignore_label=-1, negative_mining_ratio=-1,
    negative_mining_thresh=0.5, minimum_negative_samples=0, variances=VARIANCES,
):  # fmt: skip
    [anchor], batch = anchor, len(label)
    offsets, mask = np.zeros((2, batch, len(anchor), 4))
    classes = np.full((batch, len(anchor)), float(ignore_label))
    for image in range(batch):
        objects = list(itertools.takewhile(lambda row: row[0] != -1, label[image]))
        if not objects:
            continue
        table = np.array([[overlap(row[1:5], each) for each in anchor] for row in objects])
        owners = owners_of(table, overlap_threshold)
        for at, owner in owners.items():
            own, box = anchor[at], objects[owner][1:5]
            size, shift = own[2:] - own[:2], (box[:2] + box[2:] - own[:2] - own[2:]) / 2
            offsets[image, at] = np.array([*shift / size, *np.log((box[2:] - box[:2]) / size)]) / variances
            mask[image, at], classes[image, at] = 1, objects[owner][0] + 1
        others = [at for at in range(len(anchor)) if at not in owners]
        if negative_mining_ratio > 0:
            background = np.exp(cls_pred[image, 0]) / np.exp(cls_pred[image]).sum(0)
            others = sorted([at for at in others if table[:, at].max() < negative_mining_thresh], key=background.item)
            others = others[: max(int(len(owners) * negative_mining_ratio), minimum_negative_samples)]
        classes[image, others] = 0
    return [offsets.reshape(batch, -1), mask.reshape(batch, -1), classes]


def detection(
    cls_prob, loc_pred, anchor, clip=True, threshold=0.01, nms_threshold=0.5, force_suppress=False,
    variances=VARIANCES, nms_topk=-1,
):  # fmt: skip
    result = np.full((len(cls_prob), anchor.shape[1], 6), -1.0)
    for chances, moves, out in zip(cls_prob, loc_pred, result, strict=True):
        rows = []
        for own, chance, move in zip(anchor[0], chances[1:].T, moves.reshape(-1, 4) * variances, strict=True):
            size = own[2:] - own[:2]
            centre, half = (own[:2] + own[2:]) / 2 + move[:2] * size, np.exp(move[2:]) * size / 2
            box = np.array([*centre - half, *centre + half])
            if chance.size and chance.max() >= threshold:
                rows.append([chance.argmax(), chance.max(), *(box.clip(0, 1) if clip else box)])
        out[: len(rows)] = np.reshape(rows, (-1, 6))
        if rows and 0 < nms_threshold <= 1:
            best = sorted(rows, key=lambda row: -row[1])[: nms_topk if nms_topk > 0 else None]
            out[: len(best)], out[len(best) :, 0] = best, -1
            for first, second in itertools.combinations(out[: len(best)], 2):
                rivals = first[0] >= 0 and (force_suppress or first[0] == second[0])
                if rivals and overlap(first[2:], second[2:]) >= nms_threshold:
                    second[0] = -1
    return result


def roi_pooling(data, rois, pooled_size, spatial_scale):
    result = np.zeros((len(rois), data.shape[1], *pooled_size))
    for (image, *corners), out in zip(rois, result, strict=True):
        left, top, right, bottom = (int(x * spatial_scale + math.copysign(0.5, x)) for x in corners)
        for at in np.ndindex(pooled_size) if 0 <= int(image) < len(data) else ():
            spans = zip(at, (top, left), (max(bottom - top, 0) + 1, max(right - left, 0) + 1), pooled_size, strict=True)
            key = [slice(max(x + i * n // bins, 0), max(x - (-(i + 1) * n // bins), 0)) for i, x, n, bins in spans]
            part = data[int(image), :, key[0], key[1]]
            out[:, at[0], at[1]] = part.max((1, 2)) if part.size else 0
    return result


def arange_like(data, start=0, step=1, repeat=1, axis=None):
    shape = data.shape if axis is None else (data.shape[axis],)
    return (start + np.arange(math.prod(shape)) // repeat * step).reshape(shape)


def names(name):
    return f"contrib.{name} _internal._contrib_{name}"


MAP, ANCHORS, SCORES = normal(1, 2, 3, 5), boxes(1, 30), normal(3, 3, 30)
LABELS = np.concatenate([[[[0], [1], [1], [0]]] * np.ones((3, 1, 1)), boxes(3, 4, key=1)], 2)
PADDED = LABELS.copy()
PADDED[0, 2] = PADDED[1] = -1
TWINS = np.array([[[1, 0, 0, 0.5, 0.5]] * 3])
TILES = np.array([[[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.25], [0, 0, 0.25, 0.5], [0.5, 0.5, 1, 1], [0, 0, 0.5, 0.5]]])
CHANCES, MOVES = uniform(0, 1, 2, 3, 30), normal(2, 120)
ROIS = [[0, 0, 0, 8, 6], [1, 2.5, 1, 5, 4.4], [1, -3, -2, 3, 20], [0, 5, 5, 2, 2], [0, 30, 0, 40, 3], [-1, 0, 0, 3, 3]]
ROIS += [[-2, 0, 0, 3, 3], [2, 0, 0, 3, 3]]


class Roi(Case):
    """The regions take the dtype under test, and a gradient of zero."""

    def __init__(self, data, rois=ROIS, **params):
        super().__init__(data, np.reshape(rois, (-1, 5)) + 0.01, **dict(pooled_size=(2, 4), spatial_scale=1) | params)


ROWS = [
    Op(
        names("MultiBoxPrior"),
        prior,
        [
            Case(MAP),
            Case(MAP, sizes=(0.75, 0.5, 0.25), ratios=(1, 2, 0.5)),
            Case(MAP, sizes=(0.9,), ratios=(3, 1), clip=True, steps=(0.3, 0.2), offsets=(0, 0.7)),
        ],
        [
            Raises("at least one pixel", normal(3, 5)),
            Raises("at least one size", MAP, sizes=()),
            Raises("positive", MAP, ratios=(1, 0)),
            Raises("both steps", MAP, steps=(0.1, -1)),
            Raises("2 numbers", MAP, steps=(0.1,)),
            Raises("from 0 to 1", MAP, offsets=(0, 2)),
            Raises("floating-point", Fixed(MAP, "int32")),
        ],
    ),
    Op(
        names("MultiBoxTarget"),
        target,
        [
            Case(ANCHORS, LABELS, SCORES, **SLOPES),
            Case(ANCHORS, PADDED, SCORES, ignore_label=-5, variances=(1, 0.5, 0.25, 2), smooth=False),
            Case(ANCHORS, LABELS, SCORES, overlap_threshold=0, negative_mining_ratio=1.5, **SLOPES),
            Case(ANCHORS, PADDED, SCORES, negative_mining_ratio=0.5, negative_mining_thresh=0.3, smooth=False),
            Case(ANCHORS, LABELS, SCORES, negative_mining_ratio=100, smooth=False, id="few-candidates"),
            Case(
                ANCHORS, LABELS, SCORES, negative_mining_ratio=0.1, minimum_negative_samples=5,
                differs="MXNet ignores the minimum",
            ),
            Case(TILES, TWINS, np.zeros((1, 2, 5)), smooth=False, id="ties"),
            Case(TILES[:, :2], TWINS, np.zeros((1, 2, 2)), smooth=False, id="more-objects-than-anchors"),
        ],
        [
            Raises("anchor must have shape (1, anchors, 4)", boxes(2, 30), LABELS, SCORES),
            Raises("label must have shape", ANCHORS, LABELS[..., :4], SCORES),
            Raises("cls_pred must have shape (3, classes, 30)", ANCHORS, LABELS, SCORES[:2]),
            Raises("4 numbers", ANCHORS, LABELS, SCORES, variances=(1, 1)),
            Raises("must be positive", ANCHORS, LABELS, SCORES, negative_mining_ratio=3, negative_mining_thresh=0),
            Raises("one floating-point dtype", ANCHORS, Fixed(LABELS, "float64"), SCORES),
        ],
        WIDE,
        slack=4,
    ),
    Op(
        names("MultiBoxDetection"),
        detection,
        [
            Case(CHANCES, MOVES, ANCHORS, **SLOPES),
            Case(CHANCES, MOVES, ANCHORS, clip=False, threshold=0.6, force_suppress=True, **SLOPES),
            Case(CHANCES, MOVES, ANCHORS, threshold=0.4, nms_topk=9, nms_threshold=0.2, **SLOPES),
            Case(CHANCES, MOVES, ANCHORS, threshold=0.5, nms_threshold=0, variances=(0.3, 0.2, 0.1, 0.4), **SLOPES),
            Case(CHANCES, MOVES, ANCHORS, threshold=2, smooth=False),
            Case(CHANCES[:, :1], MOVES, ANCHORS, smooth=False),
            Case(np.full((1, 2, 5), 0.5), np.zeros((1, 20)), TILES, threshold=0.5, smooth=False, id="ties"),
            Case(uniform(0, 1, 1, 3, 300), normal(1, 1200), boxes(1, 300), smooth=False, dtypes=WIDE[:1], id="many"),
        ],
        [
            Raises("loc_pred must have shape (2, 120)", CHANCES, MOVES[:, :8], ANCHORS),
            Raises("cls_prob must have shape", CHANCES[0], MOVES, ANCHORS),
            Raises("background_id", CHANCES, MOVES, ANCHORS, background_id=1),
        ],
        WIDE,
    ),
    Op(
        "ROIPooling",
        roi_pooling,
        [
            Roi(spaced(2, 3, 7, 9)),
            Roi(spaced(2, 3, 7, 9), pooled_size=(4, 1), spatial_scale=0.5),
            Roi(spaced(1, 131, 2, 3), ROIS[:2], smooth=False, id="many-channels"),
            Roi(np.ones((1, 1, 2, 2)), [[0, 0, 0, 1, 1]] * 2, pooled_size=(1, 1), grad=[[[[2, 0], [0, 0]]]], id="ties"),
            Roi(np.array([[[[1, np.nan, 3, 2, -np.inf]]]]), [0, 0, 0, 7, 0], smooth=False, differs="MXNet hides NaN"),
            Roi(spaced(2, 3, 7, 9), []),
            Roi(np.zeros((0, 3, 7, 9))),
        ],
        [
            Raises("(regions, 5)", MAP, normal(2, 4), pooled_size=(2, 2), spatial_scale=1),
            Raises("two positive", MAP, ROIS, pooled_size=(2, 0), spatial_scale=1),
            Raises("from 0 to 1", MAP, ROIS, pooled_size=(2, 2), spatial_scale=16),
            Raises("nan", MAP, [[0, np.nan, 0, 1, 1]], pooled_size=(2, 2), spatial_scale=1),
        ],
    ),
    Op(
        names("arange_like"),
        arange_like,
        [
            Case(MAP),
            Case(MAP, start=3, step=2, repeat=4),
            Case(MAP, start=0.5, step=-0.25, repeat=2, axis=-1, dtypes=WIDE),
            Case(np.zeros((0, 2))),
            Case(np.zeros(()), start=4),
        ],
        [Raises("axis 4", MAP, axis=4), Raises("repeat", MAP, repeat=0)],
        NUMBERS,
    ),
]  # fmt: skip
