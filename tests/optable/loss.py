"""The loss layers. `LAYERS` has each one's value and prescribed gradient, for a head of ones, as NumPy formulas."""

import numpy as np

from tests.optable.spec import EVERY_DTYPE, Case, Fixed, Op, Raises, normal, uniform


def class_axes(x, multi_output=False, preserve_shape=False, **_):
    return (1,) if multi_output else (x.ndim - 1,) if preserve_shape else tuple(range(1, x.ndim))


def softmax(x, label, **params):
    return np.exp(x) / np.exp(x).sum(class_axes(x, **params), keepdims=True)


def per_line(x, label, axes):
    """The class of each line, and each element's own class, both ready to broadcast against `x`."""
    lines = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
    within = [length if axis in axes else 1 for axis, length in enumerate(x.shape)]
    return np.where(label < 0, -1, np.trunc(label)).reshape(lines), np.arange(np.prod(within)).reshape(within)


def softmax_slope(x, label, grad_scale=1, ignore_label=-1, normalization="null", smooth_alpha=0, **flags):
    axes = class_axes(x, **flags)
    count = int(np.prod([x.shape[axis] for axis in axes]))
    target, weight, lines = label, 1, x.size // count
    divisor = 1 if normalization == "null" else lines
    if label.shape != x.shape:
        classes, own = per_line(x, label, axes)
        target, kept = 1.0 * (classes == own), (classes >= 0) & (classes != np.trunc(ignore_label))
        weight = kept if flags.get("use_ignore") else classes >= 0
        if normalization == "valid":
            divisor = max(kept.sum(), 1)
        elif normalization == "null" and flags.get("multi_output"):
            divisor = np.prod(x.shape[2:])
    target = target * (1 - smooth_alpha) + (1 - target) * smooth_alpha / max(count - 1, 1)
    return (softmax(x, label, **flags) - target) * weight * grad_scale / divisor


def svm_slope(x, label, margin=1, regularization_coefficient=1, use_linear=False):
    classes, own = per_line(x, label, class_axes(x))
    too_low, too_high = np.maximum(margin - x, 0), np.maximum(margin + x, 0)
    slope = np.where(classes == own, -too_low, too_high) * (classes >= 0)
    return regularization_coefficient * (np.sign(slope) if use_linear else 2 * slope)


def scaled_loss_slope(x, grad_scale=1, valid_thresh=0, normalization="null"):
    divisors = {"null": 1, "batch": np.prod(x.shape[:-1]), "valid": (x > valid_thresh).sum()}
    return np.full(x.shape, grad_scale / max(divisors[normalization], 1))


def regression(error):
    return lambda x, label, grad_scale=1: error(x, label.reshape(x.shape)) * grad_scale / np.prod(x.shape[1:])


def same(x, *_, **__):
    return x


def sigmoid(x, *_, **__):
    return 1 / (1 + np.exp(-x))


LAYERS = {
    "SoftmaxOutput": (softmax, softmax_slope),
    "LinearRegressionOutput": (same, regression(np.subtract)),
    "LogisticRegressionOutput": (sigmoid, regression(lambda x, label: sigmoid(x) - label)),
    "MAERegressionOutput": (same, regression(lambda x, label: np.where(x > label, 1, -1))),
    "SVMOutput": (same, svm_slope),
    "MakeLoss": (same, scaled_loss_slope),
    "make_loss": (same, np.ones_like),
}


def scores(*shape):
    """Eighths from -1.5 to 1.5, which every dtype holds, and some of which lie on a kink."""
    return np.asarray(np.round(uniform(-1.5, 1.5, *shape) * 8) / 8)


def classes(count, *shape):
    return np.random.default_rng(shape).permutation(np.arange(int(np.prod(shape))) % count).reshape(shape)


def certain(*shape):
    """Probabilities so near 0 or 1 that no prediction from `scores` cancels them."""
    return np.where(normal(*shape) > 0.5, 255 / 256, 1 / 256)


def row(names, calls, errors=(), **fields):
    """A call is the inputs and then the arguments of its Case."""
    value, slope = LAYERS[names.split()[0]]
    cases = []
    for x, *labels, params in calls:
        labels = [np.array(each, "float64") for each in labels]
        own = {key: each for key, each in params.items() if key not in ("differs", "only", "train")}
        cases.append(Case(x, *map(Fixed, labels), grad=slope(x, *labels, **own), **params))
    return Op(names, value, cases, list(errors), **fields)


def wrong(why):
    return dict(differs=why, only="gradient")


MULTI, LAST = dict(multi_output=True), dict(preserve_shape=True)
LEFT_OUT = wrong("gives a line with a negative label a gradient")
MODES = [((5, 3), (5,), {}), ((2, 3, 2, 2), (2, 2, 2), MULTI), ((2, 4, 3), (2, 4), LAST)]
NORMALIZATIONS = ("null", "batch", "valid")
INTEGERS = Fixed([[1, 2]], "int32")

SOFTMAX_CALLS = [
    *[
        (scores(*shape), classes(3, *lines), dict(normalization=how, use_ignore=ignore, ignore_label=1, **mode))
        for shape, lines, mode in MODES
        for how in NORMALIZATIONS
        for ignore in (False, True)
    ],
    *[(scores(2, 3, 2, 2), classes(3, *lines), MULTI) for lines in [(2, 4), (2, 1, 2, 2)]],
    *[(scores(4, 3), classes(3, *lines), MULTI | LAST) for lines in [(4,), (4, 1)]],
    *[(scores(*shape), certain(*shape), dict(grad_scale=3, **mode)) for shape, _, mode in MODES],
    (scores(2, 2, 3), certain(2, 2, 3), {}),
    *[
        (scores(*shape), certain(*shape), params)
        for shape in [(3,), (2, 2, 2, 2)]
        for params in (dict(train=True), dict(differs="takes the last axis in float32 outside training"))
    ],
    (scores(3), certain(3), LAST),
    (scores(3), 2, LAST),
    (scores(3, 1, 4), [[3], [0], [1]], dict(normalization="batch")),
    (scores(2, 2, 3), [5, 0], {}),
    (scores(6, 3), [-1, 2, 1.7, -0.5, -100, 2.9], dict(grad_scale=0.5, **LEFT_OUT)),
    (scores(3, 3), [-100, 2, 1], dict(normalization="valid", **LEFT_OUT)),
    (scores(2, 3, 2), [[-1, 2], [1.7, 0]], MULTI | LEFT_OUT),
    (scores(3, 3), [1.7, 0, 2], dict(use_ignore=True, ignore_label=1.2, normalization="valid")),
    (scores(2, 3), [-1, -1], dict(use_ignore=True, normalization="valid")),
    (scores(3, 3), [2, 0, 7], dict(smooth_alpha=1 / 64, use_ignore=True, ignore_label=7)),
    (scores(2, 4, 3), classes(3, 2, 4), dict(smooth_alpha=1 / 64, **LAST)),
    (scores(2, 1), [0, 0], dict(smooth_alpha=0.25)),
    (scores(2, 3, 2), classes(3, 2, 2), dict(smooth_alpha=1 / 64, **MULTI, **wrong("ignores smooth_alpha"))),
    (scores(4, 3), certain(4, 3), dict(smooth_alpha=1 / 64, **wrong("ignores smooth_alpha"))),
    *[
        (scores(*shape), certain(*shape), dict(normalization=how, **mode, **wrong("ignores normalization")))
        for shape, _, mode in MODES
        for how in NORMALIZATIONS[1:]
    ],
    (scores(4, 3), classes(3, 4), dict(out_grad=True, **wrong("multiplies by the output, not by the head"))),
    (scores(0, 3), [], dict(normalization="batch")),
    (scores(0, 3), [], dict(normalization="valid")),
]
REGRESSION_SHAPES = [((4, 3), (4, 3)), ((4,), (4,)), ((4, 1), (4,)), ((4,), (4, 1)), ((2, 3, 2), (2, 6)), ((0, 2),) * 2]

ROWS = [
    row(
        "SoftmaxOutput Softmax",
        SOFTMAX_CALLS,
        [
            Raises("label must have shape (2,) or (2, 3)", normal(2, 3), normal(3)),
            Raises("label must have shape (2, 4)", normal(2, 3, 4), normal(2, 3), **MULTI),
            Raises("label must have shape (2, 3)", normal(2, 3, 4), normal(2), **LAST),
            Raises("at least 2 dimensions", normal(2), normal(2), **MULTI),
            Raises("smooth_alpha", normal(2, 3), normal(2), smooth_alpha=1.5),
            Raises("normalization", normal(2, 3), normal(2), normalization="mean"),
            Raises("floating-point", INTEGERS, normal(1)),
        ],
    ),
    *[
        row(
            name,
            [
                *[(scores(*shape), certain(*label), {}) for shape, label in REGRESSION_SHAPES],
                (scores(2, 3, 2), certain(2, 3, 2), dict(grad_scale=-2.5)),
                (np.array([[0.0, 1, 2]]), [[1, 1, 0]], {}),
            ],
            [
                Raises("size of data", normal(2, 3), normal(2)),
                Raises("first axis", normal(2, 3), normal(3, 2)),
                Raises("floating-point", INTEGERS, normal(1, 2)),
            ],
        )
        for name in LAYERS
        if "Regression" in name
    ],
    row(
        "SVMOutput",
        [
            (*inputs, dict(use_linear=linear, **params))
            for linear in (False, True)
            for *inputs, params in [
                (scores(5, 4), classes(4, 5), {}),
                (scores(5, 4), classes(4, 5), dict(margin=0.5, regularization_coefficient=3)),
                (np.array([[1.0, -1], [-1, 1]]), [0, 0], {}),
                (scores(3, 3), [-1, 2, 1.7], LEFT_OUT),
                (scores(2, 1, 3), [[2], [0]], {}),
                (scores(2, 2, 3), [5, 0], {}),
                (scores(0, 3), [], {}),
            ]
        ],
        [
            Raises("label must have shape (2,)", normal(2, 3), normal(2, 3)),
            Raises("at least 2 dimensions", normal(2), normal(2)),
            Raises("floating-point", INTEGERS, normal(1)),
        ],
    ),
    row(
        "MakeLoss",
        [
            *[
                (scores(*shape), dict(normalization=how, grad_scale=3))
                for how in NORMALIZATIONS
                for shape in [(4, 3), (5,), (2, 3, 2), (), (0, 2)]
            ],
            (np.array([0, 0.5, 1, 2]), dict(normalization="valid", valid_thresh=0.5)),
            (np.zeros(3), dict(normalization="valid")),
        ],
        [Raises("floating-point", INTEGERS)],
    ),
    row("make_loss", [(scores(2, 3) * 4, {}), (scores(0), {})], dtypes=EVERY_DTYPE),
]
