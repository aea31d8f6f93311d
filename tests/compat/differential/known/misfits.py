"""Calls that MXNet lets pass although their shapes do not fit each other, or an index is out of range."""

import functools
import math

import numpy as np

from tests.compat.differential.calls import example
from tests.compat.differential.known.entry import NORMS, Refusal
from tests.optable.detection import boxes
from tests.optable.image import IMAGE, SIDES
from tests.optable.spec import Fixed, normal, uniform
from tests.optable.updates import inputs

misfit = functools.partial(Refusal, "shapes that do not fit each other")
outside = functools.partial(Refusal, "an index, label or length out of range")
INDEX = "index .* is out of range"


def norm_misfits(c):
    length = c["num_groups"] or c.x.shape[1 if c["axis"] is None else c["axis"]]
    return any(x.shape != (length,) for x in c.arrays[1:])


def multibox_misfits(c):
    anchors = c["anchor"].shape[1]
    if c["loc_pred"] is not None:
        return c["loc_pred"].shape != (len(c.x), 4 * anchors)
    return c["cls_pred"].shape[::2] != (len(c["label"]), anchors)


def attention_misfits(c):
    """Each head has one, two or three vectors of a projection, and a matrix of weights for each sample."""
    packed = dict(queries=1, keys_values=2, queries_keys_values=3)
    if any(c[name] is not None and c[name].shape[2] % (c["heads"] * count) for name, count in packed.items()):
        return True
    if c["attention"] is not None:
        return c["attention"].shape[::2] != (c.x.shape[1] * c["heads"], len(c.x))
    return c["queries"] is not None and c["keys_values"].shape[1:] != (c.x.shape[1], 2 * c.x.shape[2])


def encoding_misfits(c):
    refs = c["refs"].shape
    return (
        c["matches"].shape != c.x.shape
        or c["anchors"].shape != (*c.x.shape, 4)
        or refs[::2] != (len(c.x), 4)
        or len(refs) != 3
    )


def offsets_misfit(c):
    taps = math.prod(c["kernel"]) * c["num_deformable_group"]
    spans = zip(
        c.x.shape[2:],
        c["kernel"],
        *[np.resize(c[x] or n, 2) for x, n in dict(stride=1, dilate=1, pad=0).items()],
        strict=False,
    )
    size = [(n + 2 * pad - dilate * (k - 1) - 1) // stride + 1 for n, k, stride, dilate, pad in spans]
    mask_misfits = c["mask"] is not None and c["mask"].shape != (len(c.x), taps, *size)
    return c["offset"].shape != (len(c.x), 2 * taps, *size) or mask_misfits


def shifts_misfit(c):
    shape, side = np.shape(c["trans"]), c["part_size"] or c["pooled_size"]
    return not c["no_trans"] and (
        shape[:1] + shape[2:] != (len(c["rois"]), side, side) or shape[1] % 2 or c["output_dim"] % (shape[1] // 2)
    )


def shapes_differ(arrays):
    return len({x.shape for x in arrays}) > 1


def exceeds_size(c):
    size = tuple(np.atleast_1d(c["size"]))
    return c["size"] is not None and any(
        x.ndim > len(size) or any(n not in (1, m) for n, m in zip(x.shape[::-1], size[::-1], strict=False))
        for x in c.arrays
    )


def exceeds(indices, lengths):
    """`indices` has a row for each axis. A length of -1 is unknown."""
    return any(
        n >= 0 and ((row >= n) | (row < -n)).any() for row, n in zip(indices, np.atleast_1d(lengths), strict=False)
    )


def has_unknown_class(c):
    classes = c.x.shape[1] if c["multi_output"] else c.x.shape[-1] if c["preserve_shape"] else c.x[0].size
    counted = c["label"] != c["ignore_label"] if c["use_ignore"] else True
    return c["label"].shape != c.x.shape and ((c["label"] >= classes) & counted).any()


def ctc_has_no_class(c):
    blank, end = (0, 0) if c["blank_label"] == "first" else (c.x.shape[2] - 1, -1)
    if c["use_label_lengths"]:
        used = np.arange(c["label"].shape[1]) < c.arrays[-1][:, None]
    else:
        used = np.cumsum(c["label"] == end, 1) == 0
    return (used & ((c["label"] < 0) | (c["label"] == blank) | (c["label"] >= c.x.shape[2]))).any()


def events_misfit(c):
    marks, lengths = c["marks"], c["valid_length"]
    used = np.arange(marks.shape[1]) < lengths[:, None]
    return lengths.max() > marks.shape[1] or exceeds([marks[used]], c.x.shape[1])


def leaves_the_image(c):
    height, width = c.x.shape[-3:-1]
    return min(c["x"], c["y"]) < 0 or c["x"] + c["width"] > width or c["y"] + c["height"] > height


X, MAPS, ONES = normal(2, 3), normal(1, 4, 5, 6), np.ones(3)
ENCODING = Fixed([[1]]), Fixed([[0]]), boxes(1, 1), boxes(1, 1), np.ones(4), np.ones(4)
REGION, SCORES = Fixed([[0, 0, 0, 3, 3]]), normal(4, 1, 3)
POSITIONS = dict(spatial_scale=1, output_dim=1, group_size=2, pooled_size=2)
BORDER = "_internal._cvcopyMakeBorder"

MISFITS = [
    misfit(
        NORMS,
        r"(gamma|beta|moving_\w+) must have shape",
        norm_misfits,
        example("BatchNorm", X, np.ones(4), ONES, ONES, ONES, smooth=False),
    ),
    misfit(
        "LeakyReLU",
        "gamma of shape .* does not fit",
        lambda c: c["act_type"] == "prelu" and len(c["gamma"]) not in (1, c.x.shape[c["gamma"].ndim == 1 < c.x.ndim]),
        example("LeakyReLU", normal(3, 4), ONES, act_type="prelu"),
    ),
    misfit(
        "im2col",
        "data must have . dimensions for kernel",
        lambda c: c.x.ndim != np.size(c["kernel"]) + 2,
        example("im2col", MAPS, kernel=(2,)),
    ),
    misfit(
        "col2im",
        "data must have shape",
        lambda c: c.x.ndim != 3,
        example("col2im", normal(1, 4, 1, 1), output_size=(2, 2), kernel=(2, 2)),
    ),
    misfit(
        "MultiBoxTarget MultiBoxDetection",
        "_pred must have shape",
        multibox_misfits,
        example("contrib.MultiBoxDetection", uniform(0, 1, 1, 2, 3), normal(2, 12), boxes(1, 3)),
    ),
    misfit(
        "full",
        "cannot broadcast",
        lambda c: np.ndim(c["val"]) and np.size(c["val"]) not in (1, np.atleast_1d(c["shape"])[-1]),
        example("full", (2, 0), Fixed([1, 2, 3])),
    ),
    misfit(
        "cvcopyMakeBorder",
        "values has . entries",
        lambda c: 1 < np.size(c["values"]) < c.x.shape[-1],
        example(BORDER, IMAGE, **SIDES, values=(5, 6)),
    ),
    misfit(
        "interleaved_matmul_*",
        "must have shape",
        attention_misfits,
        example("contrib.interleaved_matmul_selfatt_qk", normal(4, 3, 12), heads=3),
    ),
    misfit(
        "box_encode",
        "must have shape",
        encoding_misfits,
        example("contrib.box_encode", ENCODING[0], Fixed([[[0]]]), *ENCODING[2:]),
    ),
    misfit(
        "box_decode",
        "anchors must have shape",
        lambda c: c["anchors"].shape[1:] != c.x.shape[1:],
        example("contrib.box_decode", normal(2, 5, 4), boxes(1, 1, 5)),
    ),
    misfit(
        "*DeformableConvolution",
        "(offset|mask) must have shape",
        offsets_misfit,
        example(
            "contrib.ModulatedDeformableConvolution",
            MAPS,
            normal(2, 2, 5, 6),
            normal(2, 1, 5, 6),
            normal(1, 4, 1, 1),
            kernel=(1, 1),
            num_filter=1,
            no_bias=True,
        ),
    ),
    misfit(
        "DeformablePSROIPooling",
        "trans must have shape",
        shifts_misfit,
        example("contrib.DeformablePSROIPooling", MAPS, REGION, normal(2, 2, 2, 2), **POSITIONS),
    ),
    misfit(
        "*PSROIPooling",
        "data must have output_dim",
        lambda c: c.x.shape[1] != c["output_dim"] * (c["group_size"] or c["pooled_size"]) ** 2,
        example("contrib.PSROIPooling", MAPS, REGION, **POSITIONS | dict(group_size=1)),
    ),
    misfit(
        "Correlation",
        "must have one shape",
        lambda c: shapes_differ(c.arrays[:2]),
        example("Correlation", MAPS, normal(1, 1, 1, 1), smooth=False),
    ),
    misfit(
        "*Proposal BilinearResize2D Crop",
        r"must be \(batch, channels|must have 4 dimensions",
        lambda c: any(x.ndim != 4 for x in c.arrays[:2]),
        example(
            "contrib.Proposal",
            uniform(0, 1, 1, 2, 2, 2, 1),
            normal(1, 4, 2, 2),
            [[32, 32, 1]],
            scales=(1,),
            ratios=(1,),
            smooth=False,
        ),
    ),
    misfit(
        "adamw_update mp_adamw_update",
        "must have one element|a state has shape",
        lambda c: c["rescale_grad"].size != 1 or shapes_differ(c.arrays[:4] + [c["weight32"]] * ("mp_" in c.name)),
        example("_internal._adamw_update", *inputs("nnnp"), Fixed([1, 1]), lr=1, eta=1),
    ),
    misfit(
        "multi*adamw_update",
        "must have one element",
        lambda c: c["data"][-1].values.size != 1,
        example(
            "_internal._multi_adamw_update",
            *inputs("nnnp"),
            Fixed([1, 1]),
            lrs=(1,),
            wds=(0,),
            etas=(1,),
            num_weights=1,
            out=[(5, 7)],
        ),
    ),
    misfit(
        "GridGenerator",
        "needs at least two pixels",
        lambda c: c["transform_type"] == "warp" and 1 in c.x.shape[2:],
        example("GridGenerator", normal(1, 2, 1, 3), transform_type="warp"),
    ),
    misfit(
        "batch_take fill_element_0index",
        "needs a matrix",
        lambda c: c.x.ndim != 2 or any(x.size != len(c.x) for x in c.arrays[1:]),
        example("batch_take", normal(1, 2, 3), Fixed([[[0], [1]]], "int32")),
    ),
    misfit("stack", "shapes .* differ", lambda c: shapes_differ(c.arrays), example("stack", X, normal(6))),
    misfit(
        "CTCLoss", "needs data of shape", lambda c: c.x.shape[-1] < 2, example("CTCLoss", normal(4, 1, 1), Fixed([[0]]))
    ),
    misfit(
        "np.polydiv np.polyint",
        "is a vector of coefficients",
        lambda c: any(x.ndim > 1 for x in c.arrays),
        example("np.polydiv", X[:1], [1, 2], smooth=False),
    ),
    misfit(
        "np.interp",
        "must be single numbers",
        lambda c: np.ndim(c["left"]) or np.ndim(c["right"]),
        example("np.interp", [0], [1, 2], [3, 4], [5], smooth=False),
    ),
    misfit(
        "np.linalg.pinv",
        "needs square",
        lambda c: c["hermitian"] and not c.x.size and c.x.shape[-1] != c.x.shape[-2],
        example("np.linalg.pinv", np.zeros((0, 2)), hermitian=1, smooth=False),
    ),
    misfit(
        "npx.random.*",
        "do not broadcast to size",
        exceeds_size,
        example("npx.random.bernoulli", [0.1, 0.2, 0.3], size=(1, 1), smooth=False),
    ),
    misfit(
        "broadcast_like",
        "name an axis twice",
        lambda c: len({x % c.x.ndim for x in np.ravel(c["lhs_axes"] or [])}) < np.size(c["lhs_axes"] or []),
        example("broadcast_like", [1], ONES, lhs_axes=(0, -1), rhs_axes=(0, 0), smooth=False),
    ),
    outside(
        "scatter_nd",
        INDEX,
        lambda c: exceeds(c["indices"], c["shape"]),
        example("scatter_nd", [1], Fixed([[2]]), shape=(2,), smooth=False),
    ),
    outside(
        "ravel_multi_index",
        INDEX,
        lambda c: exceeds(c.x, c["shape"]) or c.x.min() < 0,
        example("ravel_multi_index", [[3], [1]], shape=(2, 2), smooth=False),
    ),
    outside(
        "unravel_index",
        INDEX,
        lambda c: exceeds([c.x], np.prod(c["shape"])),
        example("unravel_index", [22], shape=(1, 6), smooth=False),
    ),
    outside(
        "box_encode",
        INDEX,
        lambda c: exceeds([c["matches"][c.x > 0.5]], c["refs"].shape[1]),
        example("contrib.box_encode", ENCODING[0], Fixed([[1]]), *ENCODING[2:]),
    ),
    outside(
        "index_copy",
        INDEX,
        lambda c: exceeds(c.arrays[1:2], len(c.x)),
        example("contrib.index_copy", [[1]], Fixed([1], "int32"), [[2]], smooth=False),
    ),
    outside(
        "fill_element_0index",
        INDEX,
        lambda c: exceeds(c.arrays[2:3], c.x.shape[1]),
        example("fill_element_0index", X, [1, 2], Fixed([3, 0]), smooth=False),
    ),
    outside(
        "hawkesll",
        INDEX,
        events_misfit,
        example(
            "contrib.hawkesll", [[1]], [0.5], [1], [[0]], [[1]], Fixed([[1]], "int32"), Fixed([1]), [2], smooth=False
        ),
    ),
    outside(
        "Embedding",
        INDEX,
        lambda c: exceeds([c.x], len(c["weight"])),
        example("Embedding", Fixed([2]), X, input_dim=2, output_dim=3),
    ),
    outside(
        "SoftmaxOutput SVMOutput softmax_cross_entropy",
        INDEX,
        has_unknown_class,
        example("SoftmaxOutput", X, Fixed([0, 3])),
    ),
    outside("CTCLoss", "each label must be a class", ctc_has_no_class, example("CTCLoss", SCORES, Fixed([[1, -1]]))),
    outside(
        "CTCLoss",
        "each of label_lengths must be",
        lambda c: c["use_label_lengths"] and c.arrays[-1].max() > c["label"].shape[1],
        example("CTCLoss", SCORES, Fixed([[1]]), Fixed([4]), Fixed([2]), use_data_lengths=True, use_label_lengths=True),
    ),
    outside(
        "SequenceLast SequenceReverse",
        "each sequence_length must be",
        lambda c: c["use_sequence_length"] and c.arrays[1].max() > c.x.shape[c["axis"]],
        example("SequenceLast", X, Fixed([3, 1, 1]), True, smooth=False),
    ),
    outside(
        "image.crop",
        "does not lie inside",
        leaves_the_image,
        example("image.crop", IMAGE, x=-1, y=2, width=3, height=2, smooth=False),
    ),
]
