"""The operators on lists of boxes, against plain loops."""

import numpy as np

from tests.optable.detection import SLOPES, TILES, WIDE, boxes, names, overlap
from tests.optable.spec import Case, Fixed, Op, Raises, normal, spaced, uniform


def corners(box, format):
    return box if format == "corner" else np.concatenate([box[:2] - box[2:] / 2, box[:2] + box[2:] / 2])


def centre(box):
    return np.concatenate([(box[:2] + box[2:]) / 2, box[2:] - box[:2]])


def iou(lhs, rhs, format="corner"):
    rows, columns = ([corners(box, format) for box in each.reshape(-1, 4)] for each in (lhs, rhs))
    return np.reshape([[overlap(a, b) for b in columns] for a in rows], lhs.shape[:-1] + rhs.shape[:-1])


def matching(data, is_ascend=False, threshold=None, topk=-1):
    rows, columns = np.full(data.shape[:-1], -1), np.full(data.shape[:-2] + data.shape[-1:], -1)
    sign = 1 if is_ascend else -1
    for table in np.ndindex(data.shape[:-2]):
        good = [at for at in np.ndindex(data.shape[-2:]) if sign * data[table][at] < sign * threshold]
        for i, j in sorted(good, key=lambda at: sign * data[table][at]):
            if rows[table][i] < 0 and columns[table][j] < 0 and (topk <= 0 or (rows[table] >= 0).sum() < topk):
                rows[table][i], columns[table][j] = j, i
    return [rows, columns]


def encode(samples, matches, anchors, refs, means, stds):
    offsets, mask = np.zeros((2, *anchors.shape))
    for image, at in np.argwhere(samples > 0.5):
        own, goal = centre(anchors[image, at]), centre(refs[image, int(matches[image, at])])
        moves = np.concatenate([(goal[:2] - own[:2]) / own[2:], np.log(goal[2:] / own[2:])])
        offsets[image, at], mask[image, at] = (moves - means) / stds, 1
    return [offsets, mask]


def decode(data, anchors, std0=1, std1=1, std2=1, std3=1, clip=-1, format="center"):
    result = np.zeros(data.shape)
    for image, at in np.ndindex(data.shape[:2]):
        own, move = centre(corners(anchors[0, at], format)), data[image, at] * [std0, std1, std2, std3]
        growth = np.exp(np.minimum(move[2:], clip if clip > 0 else np.inf))
        result[image, at] = corners(np.concatenate([own[:2] + move[:2] * own[2:], own[2:] * growth]), "center")
    return result


def nms(
    data, overlap_thresh=0.5, valid_thresh=0, topk=-1, coord_start=2, score_index=1, id_index=-1, background_id=-1,
    force_suppress=False, in_format="corner", out_format="corner",
):  # fmt: skip
    if not topk:
        return data
    result, place = np.full(data.shape, -1.0), slice(coord_start, coord_start + 4)
    for table in np.ndindex(data.shape[:-2]):
        rows = [
            x for x in data[table] if x[score_index] > valid_thresh and (id_index < 0 or x[id_index] != background_id)
        ]
        kept = []
        for row in sorted(rows, key=lambda row: -row[score_index])[: topk if topk > 0 else None]:
            box, kind = corners(row[place], in_format), 0 if force_suppress or id_index < 0 else int(row[id_index])
            if not any(kind == its and overlap(box, other) > overlap_thresh for its, other in kept):
                result[table][len(kept)] = row
                result[table][len(kept), place] = box if out_format == "corner" else centre(box)
                kept.append((kind, box))
    return result


def detections(*shape, classes=(0.5, 1.5, 2.5)):
    """Classes are truncated, so halves survive finite differences."""
    kinds = np.random.default_rng(0).choice(classes, (*shape, 1))
    return np.concatenate([kinds, uniform(-0.2, 1, *shape, 1), boxes(*shape) + 1], -1)


FOUND, WHOLE = detections(2, 20), detections(2, 20, classes=(-2, -1, 0, 1))
TIED = np.concatenate([np.ones((1, 5, 2)), TILES], 2)
SAMPLES, MATCHES = Fixed([[1, 0, 1], [-1, 1, 1]]), Fixed([[1, -1, 0], [7, 1, 1]])
ENCODED = boxes(2, 3), boxes(2, 2, key=1), [0, 0.1, -0.2, 0.3], [0.1, 0.2, 0.3, 0.4]
CONVERTED = dict(differs="MXNet's gradient leaves out the change of format", only="gradient")

ROWS = [
    Op(
        names("box_iou"),
        iou,
        [
            Case(boxes(5), boxes(3), **SLOPES),
            Case(boxes(2, 3), boxes(1, 2, 2), format="center", **SLOPES),
            Case([[0, 0, 0, 0], [-1, -1, -1, -1], [1, 1, 0, 0]], [[0, 0, 0, 0], [0, 0, 1, 1]], smooth=False),
            Case(np.zeros((0, 4)), boxes(3)),
        ],
        [Raises("length 4", normal(2, 5), boxes(3))],
        WIDE,
        slack=4,
    ),
    Op(
        names("bipartite_matching"),
        matching,
        [
            Case(spaced(2, 7, 3), threshold=-5),
            Case(spaced(3, 6), threshold=-2.5, is_ascend=True),
            Case(spaced(2, 1, 4, 4), False, 1, -1),
            Case(spaced(5, 4), threshold=-5, topk=2, differs="MXNet makes one pair more than topk"),
            Case([[1, 1], [1, 1], [2, 0]], threshold=0, smooth=False, id="ties"),
            Case([[1, 0], [0, 0]], threshold=0, smooth=False, id="at-threshold"),
            Case([[np.nan, 1], [2, 3]], threshold=0, smooth=False, differs="NaN upsets MXNet's sort"),
            Case(np.zeros((3, 0)), threshold=0),
        ],
        [Raises("rows, columns", normal(3), threshold=0), Raises("'threshold'", normal(3, 3))],
    ),
    Op(
        names("box_encode"),
        encode,
        [Case(SAMPLES, MATCHES, *ENCODED, **SLOPES)],
        [
            Raises("out of range", Fixed(np.ones((2, 3))), MATCHES, *ENCODED),
            Raises("matches must have shape (2, 3)", SAMPLES, normal(2, 2), *ENCODED),
            Raises("stds must have shape (4)", SAMPLES, MATCHES, *ENCODED[:3], [1, 1]),
        ],
        WIDE,
        slack=4,
    ),
    Op(
        names("box_decode"),
        decode,
        [
            Case(normal(2, 5, 4), boxes(1, 5), **SLOPES),
            Case(normal(2, 5, 4), boxes(1, 5), std0=0.1, std1=0.2, std2=2, std3=3, clip=0.5, format="corner", **SLOPES),
        ],
        [Raises("anchors must have shape (1, 5, 4)", normal(2, 5, 4), boxes(1, 4))],
    ),
    Op(
        f"{names('box_nms')} {names('box_non_maximum_suppression')}",
        nms,
        [
            Case(FOUND),
            Case(FOUND[0], overlap_thresh=0.2, id_index=0, valid_thresh=0.3),
            Case(FOUND[:1, :4], topk=0),
            Case(FOUND[:, None], overlap_thresh=0.2, id_index=0, force_suppress=True, topk=7),
            Case(WHOLE, overlap_thresh=0.1, id_index=0, smooth=False),
            Case(WHOLE, overlap_thresh=0, id_index=0, background_id=0, valid_thresh=-1, topk=50, smooth=False),
            Case(FOUND[..., [2, 3, 4, 5, 0, 0, 1]], coord_start=0, score_index=6, id_index=4, overlap_thresh=0.2),
            Case(FOUND, in_format="center", overlap_thresh=0.7, **CONVERTED),
            Case(FOUND, out_format="center", **CONVERTED),
            Case(FOUND, in_format="center", out_format="center", overlap_thresh=0.7),
            Case(FOUND - [0, 0, 2, 0, 2, 0], out_format="center", differs="MXNet converts no box that starts below 0"),
            Case(TIED, smooth=False, id="ties"),
            Case(FOUND, valid_thresh=2),
            Case(np.zeros((2, 0, 6))),
        ],
        [
            Raises("at least 5 fields", boxes(3)),
            Raises("different fields", FOUND, coord_start=3),
            Raises("different fields", FOUND, id_index=1),
            Raises("floating-point", Fixed(FOUND, "int32")),
        ],
        WIDE,
    ),
]  # fmt: skip
