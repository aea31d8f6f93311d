"""The traits of the array operators and the common layers."""

import math
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._core.dtypes import FLOATS
from ndgrad._core.shapes import normalize_axis
from ndgrad._graph.traits import OLD_NAMES, Partial, describe

# Names in files.

_LAWS = ["uniform", "normal", "exponential", "gamma", "poisson", "negative_binomial", "generalized_negative_binomial"]
_DRAWS = " ".join(f"random_{law}" for law in [*_LAWS, "randint"])
_SAMPLES = " ".join(f"sample_{law}" for law in _LAWS)
_RENAMED = dict(
    concat="Concat", flatten="Flatten", pad="Pad", reshape="Reshape", split="SliceChannel", swapaxes="SwapAxis",
    identity="_copy", cumsum="_np_cumsum", moveaxis="_np_moveaxis", flip="reverse", broadcast_axes="broadcast_axis",
)  # fmt: skip
for _name in f"{_DRAWS} {_SAMPLES} sample_multinomial shuffle ravel_multi_index unravel_index".split():
    _RENAMED[_name] = f"_{_name}"
for _name in "zeros", "ones", "arange", "linspace", "eye":
    _RENAMED[_name] = f"_{_name}"
for _name, _stored in _RENAMED.items():
    describe(_name, stored_as=_stored)

OLD_NAMES.update(
    _plus="elemwise_add", _add="elemwise_add", _grad_add="elemwise_add", _minus="elemwise_sub", _sub="elemwise_sub",
    _mul="elemwise_mul", _div="elemwise_div", _copyto="identity", _CrossDeviceCopy="identity",
    CuDNNBatchNorm="BatchNorm",
)  # fmt: skip

# Elementwise operators, and others that keep a shape.

_BINARY = [
    "mod",
    "power",
    "maximum",
    "minimum",
    "hypot",
    "equal",
    "not_equal",
    "greater",
    "greater_equal",
    "lesser",
    "lesser_equal",
]
_BINARY += "logical_and", "logical_or", "logical_xor"
_SCALAR = [*_BINARY, "plus", "minus", "mul", "div", "rminus", "rdiv", "rmod", "rpower"]
describe(" ".join(f"_{name}" for name in _BINARY), same_shape=slice(None))
describe("elemwise_add elemwise_sub elemwise_mul elemwise_div add_n", same_shape=slice(None))
describe(
    " ".join([f"_{name}_scalar" for name in _SCALAR] + [f"_random_{law}_like" for law in _LAWS]), same_shape=slice(1)
)
describe(
    """negative abs sign square reciprocal relu logical_not floor ceil trunc fix round rint sqrt rsqrt cbrt rcbrt exp
    expm1 log log1p log2 log10 sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh degrees radians
    sigmoid erf erfinv gamma gammaln identity BlockGrad clip smooth_l1 Cast amp_cast cast_storage zeros_like ones_like
    flip shuffle Activation softsign hard_sigmoid LeakyReLU Dropout softmax log_softmax softmin SoftmaxActivation
    BatchNorm BatchNorm_v1 LayerNorm InstanceNorm GroupNorm L2Normalization LRN SequenceMask SequenceReverse
    SoftmaxOutput SVMOutput LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput MakeLoss make_loss""",
    same_shape=slice(1),
)
describe(" ".join(f"broadcast_{name}" for name in [*_BINARY, "add", "sub", "mul", "div"]), broadcasts=True)
describe("where", same_shape=slice(1, 3), apart=("condition",))
describe("concat", joins_along=lambda p: p.dim)

# Arrays from nothing. A length of 0, or no shape at all, is to be inferred.


def _open(p: Any) -> Partial | None:
    return tuple([length if length > 0 else None for length in p.shape]) or None


describe(f"zeros ones _full {_DRAWS}", open_shape=_open)
describe(
    "arange",
    open_shape=lambda p: (None,) if p.infer_range and p.stop is None else (),
    completed=lambda p, shape: dict(stop=p.start + (shape[0] // p.repeat - 0.5) * p.step),
)
describe("random_randint", result_dtypes=lambda p, _: [p.dtype or numpy.int32])
describe(_SAMPLES, apart=None, result_dtypes=lambda p, _: [p.dtype or numpy.float32])

# Layers with parameters.


def _product(lengths: Partial) -> int | None:
    return None if None in lengths else math.prod(lengths)  # type: ignore[arg-type]


def _without(data: Partial, axis: int) -> Partial:
    axis = normalize_axis(axis, len(data))
    return data[:axis] + data[axis + 1 :]


def _dense(p: Any, data: Partial) -> dict[str, Partial]:
    return dict(weight=(p.num_hidden, _product(data[1:]) if p.flatten else data[-1]), bias=(p.num_hidden,))


def _filters(p: Any, data: Partial, transposed: bool = False) -> dict[str, Partial]:
    last = (p.layout or "").endswith("C")
    channels = data[-1 if last else 1]
    first, second = (channels, p.num_filter) if transposed else (p.num_filter, channels)
    share = second and second // p.num_group
    return dict(weight=(first, *p.kernel, share) if last else (first, share, *p.kernel), bias=(p.num_filter,))


def _vectors(length: Callable[[Any, Partial], int | None]) -> Callable[[Any, Partial], dict[str, Partial]]:
    return lambda p, data: dict.fromkeys(_STATISTICS, (length(p, data),))


def _statistics(*names: str) -> Callable[[Any], list[str]]:
    return lambda p: ["output", *names * p.output_mean_var]


_STATISTICS = "gamma", "beta", "moving_mean", "moving_var"
describe("FullyConnected Convolution Convolution_v1 Deconvolution", uses=dict(bias=lambda p: not p.no_bias))
describe("FullyConnected", required=("num_hidden",), input_shapes=_dense)
describe("Convolution Convolution_v1", required=("kernel", "num_filter"), input_shapes=_filters)
describe("Deconvolution", required=("kernel", "num_filter"), input_shapes=lambda p, data: _filters(p, data, True))
describe(
    "Embedding",
    input_shapes=lambda p, _: dict(weight=(p.input_dim, p.output_dim)),
    apart=("data",),
    input_dtypes=lambda p, _: dict(weight=p.dtype),
    result_dtypes=lambda p, _: [None],
)
describe(
    "BatchNorm BatchNorm_v1",
    auxiliary=_STATISTICS[2:],
    initializers=dict(moving_mean='["zero", {}]', moving_var='["one", {}]'),
    outputs=_statistics("mean", "var"),
    input_shapes=_vectors(lambda p, data: data[getattr(p, "axis", 1)]),
    input_dtypes=lambda p, data: dict.fromkeys(_STATISTICS, numpy.float32 if data is numpy.float16 else data),
    result_dtypes=lambda p, given: [None, *[numpy.float32 if given[0] is numpy.float16 else None] * 2],
)
describe("LayerNorm GroupNorm", outputs=_statistics("mean", "std"))
describe("LayerNorm", input_shapes=_vectors(lambda p, data: data[p.axis]))
describe("GroupNorm", input_shapes=_vectors(lambda p, data: p.num_groups))
describe("InstanceNorm", input_shapes=_vectors(lambda p, data: data[1]))
describe("BatchNorm BatchNorm_v1 LayerNorm GroupNorm InstanceNorm", hidden=3, apart=_STATISTICS)
describe("LayerNorm GroupNorm InstanceNorm", input_dtypes=lambda p, data: dict(gamma=data, beta=data))
describe("Dropout L2Normalization LRN sort", hidden=2)
describe("LRN", required=("nsize",))
describe(
    "LeakyReLU",
    uses=dict(gamma=lambda p: p.act_type == "prelu"),
    initializers=dict(gamma='["Constant", {"value": 0.25}]'),
    input_shapes=lambda p, data: dict(gamma=data[1:2] or data),
)
describe(
    "UpSampling",
    inputs=lambda p: ("data", "weight") if p.sample_type == "bilinear" else None,
    initializers=dict(weight='["bilinear", {}]'),
    input_shapes=lambda p, data: dict(weight=(data[1], 1, *[2 * p.scale - p.scale % 2] * 2)),
)
describe("Crop", apart=("arg1",))

# Labels, lengths and indices.


def _softmax_label(p: Any, data: Partial) -> dict[str, Partial]:
    return dict(label=(data[0], _product(data[2:])) if p.multi_output else data[:-1] or data)


_REGRESSIONS = "LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput"
_SEQUENCES = "SequenceMask SequenceLast SequenceReverse"
describe(f"{_REGRESSIONS} SoftmaxOutput SVMOutput MakeLoss make_loss BlockGrad", needs_head=False)
describe("make_loss", outputs=lambda p: ["loss"])
describe("SoftmaxOutput", input_shapes=_softmax_label)
describe("SVMOutput softmax_cross_entropy", input_shapes=lambda p, data: dict(label=data[:-1]))
describe(_REGRESSIONS, input_shapes=lambda p, data: dict(label=data[:1] if data[1:] == (1,) else data))
describe(
    _SEQUENCES,
    uses=dict(sequence_length=lambda p: p.use_sequence_length),
    input_shapes=lambda p, data: dict(sequence_length=(data[1 - p.axis],)),
)
describe(
    f"{_REGRESSIONS} {_SEQUENCES} SoftmaxOutput SVMOutput softmax_cross_entropy",
    apart=("label", "sequence_length"),
    input_dtypes=lambda p, data: dict(label=data, sequence_length=data),
)
describe(
    "softmax",
    uses=dict(length=lambda p: p.use_length),
    input_shapes=lambda p, data: dict(length=_without(data, p.axis) or (1,)),
    apart=("length",),
)
describe("pick", input_shapes=lambda p, data: dict(index=_without(data, p.axis)), apart=("index",))
describe("take batch_take gather_nd scatter_nd", apart=("indices",))
describe("reshape_like broadcast_like slice_like", apart=("rhs", "shape_like"))

# Several outputs, and results of another dtype.


def _multicast(p: Any, given: list[Any]) -> list[Any] | None:
    if None in given:
        return None
    floats = sorted([each for each in given if each in FLOATS], key=lambda each: numpy.dtype(each).itemsize)
    return [floats[0 if p.cast_narrow else -1] if each in FLOATS else each for each in given]


describe("split", outputs=lambda p: p.num_outputs)
describe("_split_v2", outputs=lambda p: count if (count := p.sections or len(p.indices)) != 1 else ["output"])
describe("moments", outputs=lambda p: 2)
describe("sort", outputs=lambda p: 1)
describe(
    "topk",
    outputs=lambda p: dict(both=2, value=1).get(p.ret_typ) or ["output"],
    result_dtypes=lambda p, _: dict(indices=[p.dtype], both=[None, p.dtype]).get(p.ret_typ, [None]),
)
describe(
    "sample_multinomial", outputs=lambda p: 2 if p.get_prob else ["output"], result_dtypes=lambda p, _: [p.dtype, None]
)
describe(
    "_histogram",
    uses=dict(bins=lambda p: p.bin_cnt is None),
    outputs=lambda p: 2,
    apart=("bins",),
    result_dtypes=lambda p, given: [numpy.float32] * 2 if p.bin_cnt and not p.range else [numpy.int64, given[-1]],
)
describe("amp_multicast", outputs=lambda p: p.num_outputs, apart=None, result_dtypes=_multicast)
describe("amp_cast", result_dtypes=lambda p, given: given[0] and [p.dtype if given[0] in FLOATS else None])
describe("norm", result_dtypes=lambda p, _: [p.out_dtype])
describe("cumsum", result_dtypes=lambda p, given: [p.dtype or (numpy.int64 if given[0] is numpy.bool_ else None)])
describe("argmax argmin", result_dtypes=lambda p, given: [numpy.float32 if given[0] is numpy.bool_ else None])
describe("shape_array size_array", result_dtypes=lambda p, _: [numpy.int64])
describe("multi_sum_sq all_finite multi_all_finite", apart=None, result_dtypes=lambda p, _: [numpy.float32])
