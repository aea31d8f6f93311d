"""What the update operators' declarations share. Their states change in place, and the weight only through `out`."""

import functools
from typing import Any

import numpy

from ndgrad._core.extracts import check_keywords
from ndgrad._ops.definition import ALL
from ndgrad._ops.registry import Operator, operator

_MOST_UPDATED = 2**14  # each input gets a name, and a few bytes of a file can claim any number


class _InPlace(Operator):
    """When `out` is the weights themselves, the function gets `_in_place=True`, and steps them where they lie."""

    arrays_per_weight = 0  # of one that takes several weights

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        check_keywords(kwargs)
        out = kwargs.get("out")
        if out is None or not self._is_weights(out, args or (kwargs.get("weight"),)):
            return Operator.__call__(self, *args, **kwargs)
        kwargs["out"] = None
        Operator.__call__(self, *args, _in_place=True, **kwargs)
        return out

    def _is_weights(self, out: Any, args: tuple[Any, ...]) -> bool:
        if not (width := self.arrays_per_weight):
            return out is args[0]
        targets = out if isinstance(out, list | tuple) else [out]
        return list(map(id, targets)) == list(map(id, args[: len(args) // width * width : width]))


update_operator = functools.partial(operator, kind=_InPlace, precision="own")


def multi_update_operator(name: str, width: int, **facts: Any) -> Any:
    """For one that takes `width` arrays for each weight."""
    return operator(name, kind=type("_InPlace", (_InPlace,), dict(arrays_per_weight=width)), precision="own", **facts)


def in_float32(*inputs: str) -> dict[str, Any]:
    """The facts of an operator with these float32 inputs beside a weight of any dtype."""
    return dict(own_dtype=inputs, input_dtypes=lambda p, weight: dict.fromkeys(inputs, numpy.float32))


def stepping(*states: str) -> dict[str, Any]:
    """The facts of one weight's step, which writes `states`."""
    return dict(auxiliary=states, same_shape=ALL) | (in_float32(*states) if "weight32" in states else {})


def numbered(roles: tuple[str, ...], count: int) -> list[str]:
    """The names of the inputs of a step of `count` weights."""
    if count > _MOST_UPDATED:
        raise ValueError(f"a node updates at most {_MOST_UPDATED} arrays, not {count}")
    return [f"{role}_{at}" for at in range(count) for role in roles]
