"""Applies the dtype rules of a function of `np` to one of its calls."""

from collections.abc import Iterator, Sequence
from typing import Any

from ndgrad._base.types import DType
from ndgrad._compiler.stand_in import TRACING
from ndgrad._core.array import NDArray
from ndgrad._core.tracer import placeholder
from ndgrad._ops.np.dtype_rules import Rule
from ndgrad._ops.np.registry import NumPyDefinition, array_converter


class _Unknown(Exception):
    """A rule has read an input whose dtype is not known."""


class TypedArguments:
    """A call's arguments for a rule: placeholders for the inputs, and constants as the body would get them."""

    def __init__(self, definition: NumPyDefinition, settings: Any, inputs: list[str], dtypes: list[Any]) -> None:
        self._definition, self._settings = definition, settings
        self._dtypes: dict[str, list[Any]] = {}
        for name, dtype in zip(inputs, dtypes, strict=True):
            self._dtypes.setdefault(name, []).append(dtype)

    def __getattr__(self, name: str) -> Any:
        if name in self._dtypes:
            return self._input(name)
        signature, value = self._definition.signature, getattr(self._settings, name)
        if name not in signature.arrays:
            return value
        convert = array_converter(*signature.declared(name), self._definition.floats)
        if name == signature.variadic:
            return tuple([convert(each, self._inputs()) for each in value])
        return convert(value, self._inputs())

    def _input(self, name: str) -> NDArray | tuple[NDArray, ...]:
        if None in self._dtypes[name]:
            raise _Unknown
        arrays = tuple([placeholder((1,), dtype, TRACING) for dtype in self._dtypes[name]])
        return arrays if name in self._definition.signature.lists else arrays[0]

    def _inputs(self) -> Iterator[Any]:
        """They are read only by a constant that takes its precision from them."""
        return map(self._input, self._dtypes)


def answer(rule: Rule, arguments: TypedArguments) -> Any:
    """What the rule gives, or None if that depends on an unknown dtype."""
    try:
        with TRACING:
            return rule(arguments)
    except _Unknown:
        return None


def result_dtypes(rules: Rule | Sequence[Rule], arguments: TypedArguments, count: int) -> list[DType | None]:
    answers = [answer(rule, arguments) for rule in ([rules] if callable(rules) else rules[:count])] or [None]
    if isinstance(answers[0], list):
        return answers[0]
    return answers + answers[-1:] * (count - len(answers))
