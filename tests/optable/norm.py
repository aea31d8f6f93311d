import numpy as np

import ndgrad as mx
from tests.optable.spec import Case, Fixed, Op, Raises, normal, uniform

WIDE = ("float32", "float64")


def standardize(x, axes, eps):
    count = np.prod([x.shape[axis] for axis in axes])
    mean = x.astype(np.longdouble).sum(axes, keepdims=True) / count
    deviation = np.sqrt(((x - mean) ** 2).sum(axes, keepdims=True) / count + eps)
    return (x - mean) / deviation, mean, deviation


def along(vector, axis, ndim):
    return vector.reshape([len(vector) if each == axis % ndim else 1 for each in range(ndim)])


def layer_norm(x, gamma, beta, axis=-1, eps=1e-5, output_mean_var=False):
    unit, mean, deviation = standardize(x, (axis,), eps)
    result = unit * along(gamma, axis, x.ndim) + along(beta, axis, x.ndim)
    return [result, mean, deviation] if output_mean_var else result


def batch_norm(x, gamma, beta, mean, variance, eps=1e-3, fix_gamma=True, axis=1, **flags):
    gamma, beta, mean, variance = (along(each, axis, x.ndim) for each in (gamma, beta, mean, variance))
    deviation = np.sqrt(variance + eps)
    if mx.autograd.is_training() and not flags.get("use_global_stats"):
        _, mean, deviation = standardize(x, tuple(set(range(x.ndim)) - {axis % x.ndim}), eps)
    result = (x - mean) / deviation * (1 if fix_gamma else gamma) + beta
    return [result, mean.ravel(), 1 / deviation.ravel()] if flags.get("output_mean_var") else result


def group_norm(x, gamma, beta, num_groups=1, eps=1e-5, output_mean_var=False):
    unit, mean, deviation = standardize(x.reshape(len(x), num_groups, np.prod(x.shape[1:]) // num_groups), (2,), eps)
    result = (unit * gamma[:, None] + beta[:, None]).reshape(x.shape)
    return [result, mean[..., 0], deviation[..., 0]] if output_mean_var else result


def l2_normalization(x, eps=1e-10, mode="instance"):
    axes = {"instance": range(1, x.ndim), "channel": [1], "spatial": range(2, x.ndim)}[mode]
    return x / np.sqrt((x**2).sum(tuple(axes), keepdims=True) + eps)


def lrn(x, nsize, alpha=1e-4, beta=0.75, knorm=2):
    channels = np.arange(x.shape[1])
    near = np.abs(channels[:, None] - channels) <= (nsize - 1) // 2
    return x / (knorm + alpha / nsize * np.einsum("cd,nd...->nc...", near, x**2)) ** beta


def parameters(length):
    return uniform(0.5, 2, length), normal(length, key=5)


def layer(*shape, offset=0, **params):
    return Case(normal(*shape) + offset, *parameters(shape[params.get("axis", -1)]), **params)


def batch(*shape, offset=0, dtypes=WIDE, **params):
    """One case for each dtype, which the moving statistics must fit."""
    channels = shape[params.get("axis", 1)]
    moving = normal(channels, key=6), uniform(0.4, 3, channels)
    inputs = normal(*shape) + offset, *parameters(channels)
    params = {"train": True, "fix_gamma": False} | params
    return [Case(*inputs, *[Fixed(each, dtype) for each in moving], dtypes=(dtype,), **params) for dtype in dtypes]


def batch_dtypes(dtype, output_mean_var=False, **_):
    return [dtype, *[np.promote_types(dtype, "float32")] * 2] if output_mean_var else dtype


LARGE_MEAN = dict(offset=1e5, smooth=False, dtypes=("float32",), differs="loses digits")
VECTORS = [normal(3)] * 4

ROWS = [
    Op(
        "LayerNorm",
        layer_norm,
        [
            layer(3, 5),
            layer(4),
            layer(3, 1, dtypes=("float64",)),
            layer(2, 4, 3, axis=1, eps=0.1),
            layer(4, 2, 3, axis=0, output_mean_var=True),
            layer(2, 5, output_mean_var=True),
            layer(0, 3),
            layer(3, 0),
            # Past the kernel's vectors, batches, chunks and blocks.
            *[layer(*shape, dtypes=WIDE) for shape in [(301, 10), (35, 64), (5, 157), (1, 700), (3, 9001)]],
            *[layer(*shape, axis=1, dtypes=WIDE) for shape in [(3, 5, 531), (2, 301, 70), (70, 6, 3), (2, 3, 0)]],
            layer(3, 1000, **LARGE_MEAN),
            layer(1000, 3, axis=0, **LARGE_MEAN),
        ],
        [
            Raises("gamma must have shape (4,)", normal(3, 4), normal(3), normal(4)),
            Raises("beta must be float32", normal(2, 1), normal(1), Fixed([0], "float64")),
            Raises("axis 2", normal(3, 3), *VECTORS[:2], axis=2),
            Raises("eps", normal(3, 3), *VECTORS[:2], eps=-1),
            Raises("floating-point", *[Fixed([1], "int32")] * 3),
        ],
        slack=2,
    ),
    Op(
        "BatchNorm",
        batch_norm,
        [
            *batch(4, 3, 2, 2, output_mean_var=True),
            *batch(4, 3, 2, dtypes=("float16",), output_mean_var=True, differs="needs float32 parameters"),
            *batch(5, 3, eps=0.1, momentum=0.5, cudnn_off=True),
            *batch(3, 2, 4, axis=-1, fix_gamma=True),
            *batch(3, 2, 4, axis=0),
            *batch(3, 2, 2, train=False, output_mean_var=True),
            *batch(3, 2, use_global_stats=True),
            *batch(0, 2, 3),
            *batch(2, 0, 3),
            # Past the kernel's vectors, chunks, tiles and blocks.
            *[case for shape in [(37, 3, 49), (2, 2, 4500), (131, 261)] for case in batch(*shape)],
            *batch(40, 2, 25, **LARGE_MEAN),
            *batch(1000, 2, **LARGE_MEAN),
        ],
        [
            Raises("moving_var must have shape (3,)", normal(2, 3), *VECTORS[:3], normal(2), train=True),
            Raises("axis 1", normal(3), *VECTORS),
        ],
        result_dtype=batch_dtypes,
        slack=2,
    ),
    Op(
        "InstanceNorm",
        lambda x, gamma, beta, eps=1e-3: group_norm(x, gamma, beta, x.shape[1], eps),
        [
            Case(normal(2, 3, 4), *parameters(3)),
            Case(normal(1, 2, 5, 7), *parameters(2), eps=0.1),
            Case(normal(0, 2, 3), *parameters(2)),
        ],
        [Raises("at least 3 dimensions", normal(2, 3), *VECTORS[:2]), Raises("gamma", normal(2, 2, 3), *VECTORS[:2])],
        slack=2,
    ),
    Op(
        "GroupNorm",
        group_norm,
        [
            Case(normal(2, 3, 2), *parameters(1)),
            Case(normal(2, 6, 2, 2), *parameters(3), num_groups=3, eps=0.1, output_mean_var=True),
            Case(normal(0, 2, 3), *parameters(2), num_groups=2, output_mean_var=True),
        ],
        [
            Raises("4 channels into 3 groups", normal(2, 4, 2), *VECTORS[:2], num_groups=3),
            Raises("gamma must have shape (1,)", normal(2, 3, 2), *VECTORS[:2]),
        ],
        slack=2,
    ),
    Op(
        "L2Normalization",
        l2_normalization,
        [
            *[Case(normal(2, 3, 2, 2), mode=mode) for mode in ("instance", "channel", "spatial")],
            Case(normal(3), eps=0.5),
            Case(normal(0, 3)),
            Case([[0, 0]], eps=0.25, grad=[[2, 2]]),
            Case([[3e30, 4e30]], dtypes=WIDE, smooth=False, differs="overflows"),
        ],
        [Raises("at least 3 dimensions", normal(2, 3), mode="spatial")],
    ),
    Op(
        "LRN",
        lrn,
        [
            Case(normal(2, 5, 2, 2), nsize=3),
            *[Case(normal(1, 6, 3, 7), nsize=nsize, alpha=2, beta=0.6, knorm=1) for nsize in (1, 4, 5, 99)],
            Case(normal(2, 0, 2, 2), nsize=3),
        ],
        [Raises("nsize", normal(1, 2, 2, 2)), Raises("at least 2 dimensions", normal(3), nsize=1)],
    ),
]
