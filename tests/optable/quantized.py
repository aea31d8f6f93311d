"""MXNet's operators on quantized arrays, and the nodes that `contrib.quantization` writes. None has a gradient."""

import numpy as np

from tests.optable.contrib import named
from tests.optable.spec import Case, Fixed, Op, Raises, normal, uniform


def signed(*shape, key=0):
    return Fixed(uniform(-128, 128, *shape, key=key) // 1, "int8")


def unsigned(*shape):
    return Fixed(uniform(0, 256, *shape) // 1, "uint8")


def ends(*numbers):
    return [Fixed([each]) for each in numbers]


def vector(length, low=0.001, high=0.01):
    return Fixed(uniform(low, high, length))


def correlated(x, weight, stride=(), pad=(), num_group=1, **_):
    rank = x.ndim - 2
    x = np.pad(x.astype("float64"), [(0, 0), (0, 0), *[(each, each) for each in pad or (0,) * rank]])
    windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[2:], tuple(range(2, x.ndim)))
    windows = windows[(slice(None), slice(None), *[slice(None, None, each) for each in stride])]
    axes = (1, *range(rank + 2, windows.ndim)), tuple(range(1, weight.ndim))
    groups = zip(np.split(windows, num_group, 1), np.split(weight, num_group), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(*each, axes) for each in groups], -1), -1, 1)


def multiplied(x, weight, flatten=True, **_):
    return (x.reshape(len(x), -1) if flatten else x).astype("float64") @ weight.T


def nearest(x, dtype="int8"):
    return np.clip(np.rint(x), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


# MXNet's.


def grid(dtype, low, high):
    """The step, and the integer that stands for 0."""
    if dtype == "uint8":
        step = (max(high[0], 0) - min(low[0], 0)) / 255
        return step, round(max(-low[0], 0) / step)
    return max(abs(low[0]), abs(high[0])) / np.iinfo(dtype).max, 0


def dequantize(data, low, high):
    step, zero = grid(data.dtype, low, high)
    return (data.astype("float64") - zero) * step


def in_range(x, low, high, dtype):
    step, zero = grid(dtype, low, high)
    return [nearest(np.rint(x / step) + zero, dtype), low, high]


def quantize(x, low, high, out_type="uint8"):
    size = np.maximum(np.abs(low), np.abs(high))
    return in_range(x, *((low, high) if out_type == "uint8" else (-size, size)), out_type)


def chosen(out_type="int8", min_calib_range=-1, **_):
    return out_type if out_type != "auto" else "int8" if min_calib_range < 0 else "uint8"


def quantize_v2(x, **params):
    if x.dtype == "uint8":
        return [x, [0], [255]]
    low, high = params.get("min_calib_range", x.min()), params.get("max_calib_range", x.max())
    return quantize(x, np.array([low]), np.array([high]), chosen(**params))


def layer(product):
    def reference(data, weight, *others, no_bias=False, **params):
        bias, *others = others
        (step, zero), weight_step = grid(data.dtype, *others[:2]), grid("int8", *others[2:4])[0]
        sums, step = product(data.astype("int64") - zero, weight, **params), step * weight_step
        if not no_bias:
            shift = dequantize(bias, *others[4:]) / step
            sums = sums + (shift if product is multiplied else shift.reshape(-1, *[1] * (sums.ndim - 2)))
        return [nearest(sums, "int32"), [-step * 2**31], [step * 2**31]]

    return reference


def pooling(data, low, high, pool_type="max", **_):
    windows = dequantize(data, low, high).reshape(*data.shape[:2], -1, 3)
    return in_range((windows.max if pool_type == "max" else windows.mean)(-1), low, high, data.dtype)


def concat(a, b, *others, num_args, dim=1):
    joined = np.concatenate([dequantize(a, *others[:2]), dequantize(b, *others[2:])], dim)
    return in_range(joined, np.minimum(*others[::2]), np.maximum(*others[1::2]), b.dtype)


def ranged(name, reference, cases, errors, dtype):
    def result_dtype(_, **params):
        return [dtype(**params) if callable(dtype) else dtype, "float32", "float32"]

    return Op(named(name), reference, cases, errors, ("float32",), None, result_dtype, compared=False)


FLOATS, PRODUCT = Fixed(normal(3, 7)), ends(-1, 2, -0.7, 0.3)
CALIBRATED = dict(out_type="auto", min_calib_range=0, max_calib_range=1.3)
ROWS = [
    ranged(
        "quantize",
        quantize,
        [Case(FLOATS, *ends(-1.3, 2)), Case(FLOATS, *ends(0.5, 2)), Case(FLOATS, *ends(-1, 0.5), out_type="int8")],
        [Raises("one float32", FLOATS, Fixed([0, 0]), Fixed([1])), Raises("NaN", Fixed([np.nan]), *ends(0, 1))],
        lambda out_type="uint8": out_type,
    ),
    ranged(
        "quantize_v2",
        quantize_v2,
        [Case(FLOATS), Case(FLOATS, out_type="auto"), Case(FLOATS, **CALIBRATED), Case(unsigned(4), out_type="uint8")],
        [Raises("must not exceed", FLOATS, min_calib_range=1, max_calib_range=0), Raises("NaN", Fixed([1, np.inf]))],
        chosen,
    ),
    ranged(
        "requantize",
        lambda *given, **params: quantize_v2(dequantize(*given), **params),
        [Case(Fixed(normal(9) * 1e6 // 1, "int32"), *ends(-3e3, 3e3), **params) for params in ({}, CALIBRATED)],
        [Raises("must be int8 or uint8 or int32", FLOATS, *ends(-1, 1))],
        chosen,
    ),
    Op(
        named("dequantize"),
        dequantize,
        [Case(signed(2, 5), *ends(-1, 3)), Case(unsigned(9), *ends(0, 3)), Case(unsigned(9), *ends(-1, 3))],
        dtypes=("float32",),
        compared=False,
    ),
    ranged(
        "quantized_conv",
        layer(correlated),
        [
            Case(
                signed(2, 3, 5, 6), signed(4, 3, 3, 2), signed(4), *PRODUCT, *ends(-1, 1), kernel=(3, 2), num_filter=4
            ),
            Case(
                unsigned(1, 4, 9),
                signed(6, 2, 3),
                signed(6),
                *PRODUCT,
                *ends(-1, 1),
                kernel=(3,),
                num_filter=6,
                num_group=2,
                pad=(1,),
                stride=(2,),
            ),
        ],
        [Raises("ends of the ranges", signed(1, 1, 2), signed(1, 1, 1), signed(1), *PRODUCT, kernel=(1,))],
        "int32",
    ),
    ranged(
        "quantized_fully_connected",
        layer(multiplied),
        [
            Case(signed(2, 3, 5), signed(4, 15), signed(4), *PRODUCT, *ends(-2, 1), num_hidden=4),
            Case(unsigned(2, 3, 70), signed(4, 70), None, *PRODUCT, num_hidden=4, flatten=False, no_bias=True),
        ],
        [Raises("weight must be int8", signed(2, 3), unsigned(1, 3), *PRODUCT, num_hidden=1, no_bias=True)],
        "int32",
    ),
    ranged(
        "quantized_act",
        lambda data, low, high, act_type: [np.maximum(data, 0), low, high],
        [Case(signed(3, 4), *ends(-1, 2), act_type="relu")],
        [Raises("relu", signed(3), *ends(-1, 2), act_type="tanh")],
        "int8",
    ),
    ranged(
        "quantized_flatten",
        lambda data, *others: [data.reshape(len(data), -1), *others],
        [Case(unsigned(2, 3, 2), *ends(0, 2))],
        [],
        "uint8",
    ),
    ranged(
        "quantized_pooling",
        pooling,
        [Case(signed(2, 3, 6), *ends(-1, 2), kernel=(3,), stride=(3,), pool_type=each) for each in ("max", "avg")],
        [],
        "int8",
    ),
    ranged(
        "quantized_embedding",
        lambda data, weight, *others, **_: [weight[data.astype(int)], *others],
        [Case(Fixed([[2, 0]]), signed(3, 4), *ends(-1, 2), input_dim=3, output_dim=4)],
        [],
        "int8",
    ),
    ranged(
        "quantized_concat",
        concat,
        [Case(unsigned(2, 3), signed(2, 2), *ends(0, 3.1, -1.3, 2), num_args=2)],
        [Raises("num_args", signed(2, 2), *ends(0, 1), num_args=2)],
        "int8",
    ),
]


# Our own.


def along(values, like, axis=1):
    return values.reshape(-1, *[1] * (like.ndim - 1 - axis % like.ndim))


def own_layer(product):
    def reference(data, weight, scale, bias, *residual, zero=0, low=-np.inf, high=np.inf, out_type="float32", **params):
        step, axis = 1, 1 if product is correlated else -1
        if data.dtype.kind == "f":
            span = np.ptp(data.reshape(len(data), -1), axis=1)
            step = along(span / 255, data, 0)
            data = np.rint(data / step)
        y = product(data.astype("int64") - zero, weight, **params)
        y = y * (step if np.isscalar(step) else along(step, y, 0)) * along(scale, y, axis) + along(bias, y, axis)
        y = np.clip(y + residual[0] * along(residual[1], y) if residual else y, low, high)
        return nearest(y) if out_type == "int8" else y

    return reference


def own(name, reference, cases, errors=(), dtype="float32"):
    def result_dtype(_, out_type=dtype, **params):
        return out_type

    return Op(
        f"_internal._ndgrad_v1_{name}", reference, cases, errors, ("float32",), None, result_dtype, in_mxnet=False
    )


FILTERS, WINDOW = (signed(4, 3, 3, 3), vector(4), vector(4, -9, 9)), dict(kernel=(3, 3), num_filter=4, pad=(1, 1))
MATRIX = signed(4, 15), vector(4), vector(4, -9, 9)
ROWS += [
    own(
        "quantize",
        lambda x, scale, zero=0, axis=1: nearest(x * along(scale, x, axis) + zero),
        [Case(Fixed(normal(2, 3, 4)), vector(3, 9, 99), zero=-7), Case(FLOATS, vector(7, 9, 99), axis=-1)],
        [Raises("NaN", Fixed([[np.nan]]), vector(1))],
        "int8",
    ),
    own("dequantize", lambda weight, scale: weight * along(scale, weight, 0), [Case(signed(3, 2, 2), vector(3))]),
    own(
        "int8_conv",
        own_layer(correlated),
        [
            Case(signed(2, 3, 5, 4), *FILTERS, zero=5, low=0, **WINDOW),
            Case(Fixed(normal(2, 3, 5, 4)), *FILTERS, stride=(2, 1), **WINDOW),
            Case(
                signed(1, 3, 2, 2),
                *FILTERS,
                signed(1, 4, 2, 2),
                vector(4),
                with_residual=True,
                out_type="int8",
                **WINDOW,
            ),
        ],
        [Raises("zero must fit", signed(2, 3, 5, 4), *FILTERS, zero=128, **WINDOW)],
    ),
    own(
        "int8_dense",
        own_layer(multiplied),
        [
            Case(signed(2, 3, 5), *MATRIX, num_hidden=4, out_type="int8", zero=-128),
            Case(Fixed(normal(3, 15)), *MATRIX, num_hidden=4, flatten=False, high=2),
        ],
        [Raises("weight must have shape (4, 14)", signed(2, 14), *MATRIX, num_hidden=4)],
    ),
    own(
        "int8_weight_dense",
        lambda x, weight, scale, bias, **params: multiplied(x, weight, **params) * scale + bias,
        [Case(Fixed(normal(2, 3, 15)), *MATRIX, num_hidden=4, flatten=False)],
    ),
    own(
        "int8_max_pool",
        lambda x, **_: x.reshape(2, 3, 2, 2, 2, 3).max((3, 5)),
        [Case(signed(2, 3, 4, 6), kernel=(2, 3), stride=(2, 3))],
        dtype="int8",
    ),
]
