"""The traits of the small operators under `contrib`."""

from typing import Any

import numpy

from ndgrad._graph.traits import Partial, describe

describe(
    "_contrib_div_sqrt_dim _contrib_gradientmultiplier _contrib_quadratic _contrib_round_ste _contrib_sign_ste",
    same_shape=slice(1),
)
describe("_contrib_allclose", result_dtypes=lambda p, _: [numpy.uint8])
describe("_contrib_boolean_mask", apart=("index",))
describe("_contrib_index_copy", same_shape=slice(1), apart=("index_vector",))
describe("_contrib_index_array", result_dtypes=lambda p, _: [numpy.int64])
describe("_contrib_count_sketch", apart=("h", "s"), input_dtypes=lambda p, data: dict(h=data, s=data))


def _hawkes_shapes(p: Any, lda: Partial) -> dict[str, Partial]:
    return dict(alpha=lda[1:], beta=lda[1:], state=lda, valid_length=lda[:1], max_time=lda[:1])


describe(
    "_contrib_hawkesll",
    outputs=lambda p: ["output", "out_state"],
    input_shapes=_hawkes_shapes,
    apart=("marks", "valid_length"),
    input_dtypes=lambda p, data: dict(marks=numpy.int32, valid_length=data),
)
