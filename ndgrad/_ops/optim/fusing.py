"""Makes a kernel of an optimizer's rule. What all rules share is here: float16, master copies and the settings.

A rule is a pure function of elementwise primitives, `rule(weight, grad, *states, /, *settings)`, which gives the new
weight and states. It sees float32 in place of float16, and each number as a 0-d array. So it is traced once for each
`Variant`, and a new learning rate costs nothing.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import numpy

from ndgrad._base.types import DType
from ndgrad._compiler.flat import FlatChain, FlatInput, flat_chain, flat_kernel
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import constant, tie
from ndgrad._core.dtypes import compute_dtype
from ndgrad._core.operator import published
from ndgrad._core.write import write
from ndgrad._ops.stepping import Kind, Stepper
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives.layout import astype, widened

# The annotations of settings. One that is an NDArray is given as an array, either 0-d or shaped like the weight.
# Any may be given as None, which the rule sees.
Number = Annotated[NDArray, "a number"]
Bound = Annotated[NDArray | None, "a number, or None if that is negative"]


class Decay(NamedTuple):
    """A rate such as 0.999, and one minus it. In float32 that difference would keep only four digits."""

    kept: NDArray
    rest: NDArray


_KINDS = {Number: Kind.NUMBER, Number | None: Kind.NUMBER, NDArray: Kind.ARRAY, Bound: Kind.BOUND, Decay: Kind.DECAY}


def wide_dtype(dtype: DType, has_master: bool = False) -> DType:
    """That of a weight's arithmetic, states and settings."""
    return numpy.float32 if has_master else compute_dtype(dtype)


class Variant(NamedTuple):
    """All that a kernel depends on, apart from its rule."""

    dtype: DType  # of the weight
    grad_dtype: DType
    has_master: bool
    follows: bool
    in_place: bool
    states: tuple[bool, ...]  # whether each is present
    settings: tuple[Kind, ...]

    @property
    def wide(self) -> DType:
        return wide_dtype(self.dtype, self.has_master)

    @property
    def arrays(self) -> list[FlatInput]:
        """The targets and the sources of a step, in the order of _ops/stepping.pyx."""
        narrow, wide = FlatInput(self.dtype), FlatInput(self.wide)
        targets = [narrow] + [wide] * (self.has_master + sum(self.states))
        given = [FlatInput(self.wide, x is Kind.ELEMENT) for x in self.settings if x in (Kind.ARRAY, Kind.ELEMENT)]
        return targets + [FlatInput(self.grad_dtype)] + [narrow] * (not self.in_place) + given

    @property
    def number_count(self) -> int:
        return self.settings.count(Kind.NUMBER) + self.settings.count(Kind.BOUND) + 2 * self.settings.count(Kind.DECAY)


def _followed(master: NDArray, weight: NDArray) -> NDArray:
    """A master copy only adds digits to its weight. Where it does not round to it, that has been written, and wins."""
    wide = astype(weight, master._type)
    return prim.where(prim.equal(astype(astype(master, weight._type), master._type), wide), master, wide)


def _setting(kind: Kind, arrays: Iterator[NDArray], numbers: Iterator[NDArray]) -> Any:
    if kind is Kind.ABSENT:
        return None
    if kind is Kind.DECAY:
        return Decay(next(numbers), next(numbers))
    return next(arrays if kind in (Kind.ARRAY, Kind.ELEMENT) else numbers)


class UpdateRule(Stepper):
    """Decorates a rule. `step` and `step_all` run its kernel, and a call gives the plain function's results."""

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        settings = [each for each in parameters if each.kind is not each.POSITIONAL_ONLY]
        if unknown := [each.name for each in settings if each.annotation not in _KINDS]:
            raise TypeError(f"the setting {unknown[0]} must be a Number, a Bound, a Decay or an NDArray")
        kinds = [_KINDS[each.annotation] for each in settings]
        super().__init__(len(parameters) - len(settings) - 2, kinds)
        self._function = function

    def __call__(self, *args: Any) -> Any:
        return self._function(*args)

    def _new_targets(self, variant: Variant, inputs: list[NDArray]) -> list[NDArray]:
        """The whole step, from its arrays and then its numbers."""
        arrays, numbers = iter(inputs), iter(inputs[len(variant.arrays) :])
        target, master = next(arrays), next(arrays) if variant.has_master else None
        states = [next(arrays) if is_present else None for is_present in variant.states]
        grad, weight = next(arrays), target if variant.in_place else next(arrays)
        settings = [_setting(kind, arrays, numbers) for kind in variant.settings]

        start = widened(weight) if master is None else _followed(master, weight) if variant.follows else master
        results = self._function(start, astype(grad, variant.wide), *states, *settings)
        moved, *states = results if states else [results]
        kept = [moved] * variant.has_master + [each for each in states if each is not None]
        return [astype(moved, variant.dtype), *kept]

    def _chain_for(self, variant: Variant) -> FlatChain:
        function = functools.partial(self._new_targets, variant)
        return flat_chain(function, variant.arrays, variant.number_count, variant.wide)

    def _kernel_for(self, fields: tuple[Any, ...], on_host: bool) -> Any:
        return flat_kernel(self._chain_for(Variant(*fields)), on_host)

    def _unfused(self, fields: tuple[Any, ...]) -> Callable[..., None]:
        """A primitive at a time, for shape inference and for the compiler, which fuses the step with its graph."""
        variant = Variant(*fields)

        def step(targets: Sequence[NDArray], sources: Sequence[NDArray], numbers: Sequence[float]) -> None:
            scalars = [constant(each, variant.wide, targets[0].context) for each in numbers]
            results = self._new_targets(variant, [*targets, *sources, *scalars])
            for target, value in zip(targets, [published(tie(each, ())) for each in results], strict=True):
                write(target, value)

        return step
