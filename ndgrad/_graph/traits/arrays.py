"""The traits of the operators that make, combine and rearrange arrays."""

import math
from typing import Any

import numpy

from ndgrad._core.dtypes import FLOATS
from ndgrad._core.shapes import normalize_axis
from ndgrad._graph.traits import Partial, describe
from ndgrad._graph.traits.aliases import DRAWS, LAWS, SAMPLES
from ndgrad._ops.nd.elementwise import UNARY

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
    " ".join([f"_{name}_scalar" for name in _SCALAR] + [f"_random_{law}_like" for law in LAWS]), same_shape=slice(1)
)
describe(" ".join(UNARY), same_shape=slice(1))
describe(
    """clip smooth_l1 Cast amp_cast cast_storage zeros_like ones_like
    flip shuffle Activation softsign hard_sigmoid LeakyReLU Dropout softmax log_softmax softmin SoftmaxActivation
    BatchNorm BatchNorm_v1 LayerNorm InstanceNorm GroupNorm L2Normalization LRN SequenceMask SequenceReverse
    SoftmaxOutput SVMOutput LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput MakeLoss make_loss""",
    same_shape=slice(1),
)
describe(" ".join(f"broadcast_{name}" for name in [*_BINARY, "add", "sub", "mul", "div"]), broadcasts=True)
describe("where", same_shape=slice(1, 3), apart=("condition",))
describe("_slice_assign _slice_assign_scalar IdentityAttachKLSparseReg", same_shape=slice(1))
describe("_identity_with_attr_like_rhs", same_shape=slice(None))
describe("concat", joins_along=lambda p: p.dim)

# Rearrangements, whose input may follow from their output.


def _of_same_size(p: Any, data: Partial | None, output: Partial) -> Partial | None:
    if data is None or data.count(None) != 1 or not all(output):
        return None
    length, rest = divmod(math.prod(filter(None, output)), math.prod(filter(None, data)))
    return None if rest else tuple([length if each is None else each for each in data])


def _before_expansion(p: Any, data: Partial | None, output: Partial) -> Partial | None:
    axis = normalize_axis(p.axis, len(output))
    return output[:axis] + output[axis + 1 :] or None


describe("reshape flatten squeeze", from_output=_of_same_size)
describe("expand_dims", from_output=_before_expansion)

# Arrays from nothing. A length of 0, or no shape at all, is to be inferred.


def _open(p: Any) -> Partial | None:
    return tuple([length if length > 0 else None for length in p.shape]) or None


describe(f"zeros ones _full {DRAWS}", open_shape=_open)
describe(
    "arange",
    open_shape=lambda p: (None,) if p.infer_range and p.stop is None else (),
    completed=lambda p, shape: dict(stop=p.start + (shape[0] // p.repeat - 0.5) * p.step),
)
describe("random_randint", result_dtypes=lambda p, _: [p.dtype or numpy.int32])
describe(SAMPLES, apart=None, result_dtypes=lambda p, _: [p.dtype or numpy.float32])

# Several outputs, and results of another dtype.


def _multicast(p: Any, given: list[Any]) -> list[Any] | None:
    if None in given:
        return None
    floats = sorted([each for each in given if each in FLOATS], key=lambda each: numpy.dtype(each).itemsize)
    return [floats[0 if p.cast_narrow else -1] if each in FLOATS else each for each in given]


def _beside_number(p: Any, given: list[Any]) -> list[Any]:
    if given[0] is None or given[0] in FLOATS:
        return [None]
    return [numpy.float64 if not p.is_int else numpy.int64 if given[0] is numpy.bool_ else None]


describe(" ".join(f"_{name}_scalar" for name in _SCALAR), result_dtypes=_beside_number)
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
