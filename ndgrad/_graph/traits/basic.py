"""The traits of the common layers and losses."""

import math
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._core.shapes import normalize_axis
from ndgrad._graph.traits import Partial, describe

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
    return lambda p: ["output", *names * getattr(p, "output_mean_var", False)]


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
    "BatchNorm BatchNorm_v1 _contrib_BatchNormWithReLU",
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
describe("_contrib_BatchNormWithReLU", hidden=4, apart=_STATISTICS, same_shape=slice(1))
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
describe(
    "IdentityAttachKLSparseReg",
    auxiliary=("moving_avg",),
    initializers=dict(moving_avg='["zero", {}]'),
    input_shapes=lambda p, data: dict(moving_avg=data[1:2]),
)
describe("Crop", apart=("arg1",))

# Labels, lengths and indices.


def _softmax_label(p: Any, data: Partial) -> dict[str, Partial]:
    return dict(label=(data[0], _product(data[2:])) if p.multi_output else data[:-1] or data)


_REGRESSIONS = "LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput"
_SEQUENCES = "SequenceMask SequenceLast SequenceReverse"
describe(f"{_REGRESSIONS} SVMOutput MakeLoss make_loss BlockGrad", needs_head=lambda p: False)
describe("make_loss", outputs=lambda p: ["loss"])
describe("SoftmaxOutput", needs_head=lambda p: p.out_grad, input_shapes=_softmax_label)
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
describe("pick gluon._pick_label", input_shapes=lambda p, data: dict(index=_without(data, p.axis)), apart=("index",))
describe("gluon._pick_label", stored_as="pick", variant="label")
describe("gluon._weigh", stored_as="broadcast_mul", variant="weigh", broadcasts=True)
describe("take batch_take gather_nd scatter_nd", apart=("indices",))
describe("fill_element_0index", same_shape=slice(1), apart=("rhs",))
describe("reshape_like broadcast_like slice_like", apart=("rhs", "shape_like"))
