"""The operators that draw random numbers."""

import functools

from ndgrad._core.array import NDArray
from ndgrad._ops.definition import Definition
from ndgrad._ops.registry import Keywords, Operator, operator
from ndgrad._primitives.streams import returned_on_failure


class RandomOperator(Operator):
    """An operator that gives its streams back if it fails, even as late as the write to `out`."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self._around = returned_on_failure

    def _inherited(self, names: list[str], given: Keywords) -> tuple[str, ...]:
        """With arrays as parameters, `shape` is only the end of the result's, so `out` gives just the dtype."""
        has_arrays = any(isinstance(each, NDArray) for each in given.values())
        return ("dtype",) if has_arrays else super()._inherited(names, given)


# Like `operator`, for a function that calls `next_stream`.
random_operator = functools.partial(operator, kind=RandomOperator)
