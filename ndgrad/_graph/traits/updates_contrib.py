"""The traits of the optimizers' steps under `contrib`."""

import functools
from typing import Any

import numpy

from ndgrad._graph.traits import describe
from ndgrad._graph.traits.updates import _outputs, numbered
from ndgrad._ops.optim.updates_contrib import ROLES

describe("_contrib_group_adagrad_update", auxiliary=("history",), same_shape=slice(2))
describe("_adamw_update", auxiliary=ROLES[2:4], same_shape=slice(4), apart=("rescale_grad",))
describe("_adamw_update", input_dtypes=lambda p, weight: dict(rescale_grad=weight))
describe("_mp_adamw_update", auxiliary=ROLES[2:], same_shape=slice(5), apart=(*ROLES[2:], "rescale_grad"))
describe("_mp_adamw_update", input_dtypes=lambda p, _: dict.fromkeys((*ROLES[2:], "rescale_grad"), numpy.float32))
describe("_adamw_update _mp_adamw_update", input_shapes=lambda p, _: dict(rescale_grad=(1,)))


def _count(p: Any) -> int:
    return int(p.num_tensors if hasattr(p, "num_tensors") else p.num_weights)


def _inputs(width: int, p: Any) -> list[str]:
    names = numbered(ROLES[:width], _count(p))
    return [*names, "rescale_grad"] if hasattr(p, "etas") else names


def _weights(width: int, p: Any, given: list[Any]) -> list[Any]:
    return given[: width * _count(p) : width]


for _start, _width in ("_multi", 4), ("_multi_mp", 5):
    describe(
        f"{_start}_adamw_update {_start}_lamb_update",
        inputs=functools.partial(_inputs, _width),
        outputs=lambda p: _outputs(_count(p)),
        apart=None,
        result_dtypes=functools.partial(_weights, _width),
    )
