"""Sums of products."""

from typing import Any

from ndgrad._graph.spellings import alike, describe, spell
from ndgrad._ops.arguments import as_shape
from ndgrad._ops.np.stored import INPUT, Values, inputs

alike("_np_dot", "np.dot", "a b")
alike("_npi_matmul", "np.matmul", "a b")
alike("_npi_tensordot_int_axes", "np.tensordot", "a b", "axes", only=lambda p: isinstance(p.axes, int))


def _tensordot_axes(p: Any, rank: int) -> tuple[Any, Any]:
    if not isinstance(p.axes, int):
        return tuple(p.axes) if len(p.axes) == 2 else ((), ())
    count = min(p.axes, rank)
    return tuple(range(-count, 0)), tuple(range(count))


describe("np.dot np.matmul", summed_axes=lambda p, rank: (-1, max(rank - 2, 0)))
describe("np.inner", summed_axes=lambda p, rank: (-1, -1))
describe("np.tensordot", summed_axes=_tensordot_axes)


def _write_tensordot(p: Any) -> Values:
    return dict(a_axes_summed=as_shape(p.axes[0]), b_axes_summed=as_shape(p.axes[1]))


def _read_tensordot(a_axes_summed: Any, b_axes_summed: Any) -> Values:
    return dict(a=INPUT, b=INPUT, axes=(a_axes_summed, b_axes_summed))


spell("_npi_tensordot", "np.tensordot", _write_tensordot, _read_tensordot)
spell(
    "_npi_einsum",
    "np._einsum",
    lambda p: dict(num_args=len(p.operands), optimize=0, subscripts=p.subscripts),
    lambda num_args, subscripts="", optimize=0: dict(operands=inputs(num_args), subscripts=subscripts),
)
