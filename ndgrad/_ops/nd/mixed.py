"""The casts that mixed precision puts into graphs."""

from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS, NARROW_FLOATS, row_of
from ndgrad._core.masks import marks_of, restore_marks
from ndgrad._ops.arguments import check_count
from ndgrad._ops.definition import FIRST
from ndgrad._ops.precision import widest
from ndgrad._ops.registry import Operator, operator
from ndgrad._primitives import layout


def _as(x: NDArray, dtype: DType) -> NDArray:
    """Always by a primitive, which the search for attention can follow."""
    return layout.reshape(x, x.shape) if x.dtype is dtype else layout.cast(x, dtype)


def _casting(dtypes: tuple[DType, ...]) -> dict[str, Any]:
    """The facts of a cast that leaves all but these alone."""

    def result_dtypes(p: Any, given: list[Any]) -> list[Any] | None:
        return None if given[0] is None else [p.dtype if given[0] in dtypes else given[0]]

    return dict(same_shape=FIRST, result_dtypes=result_dtypes, on_masks="keeps", precision="own")


@operator("amp_cast", **_casting(FLOATS))
def amp_cast(data: NDArray, dtype: DType) -> NDArray:
    """Cast a floating-point array, and leave any other as it is."""
    return _as(data, dtype if layout.is_float(data) else data.dtype)


_MIXED: tuple[DType, ...] = (numpy.float32, *NARROW_FLOATS)


@operator("amp._cast", stored_as="amp_cast", variant="keeps float64", **_casting(_MIXED))
def automatic_cast(data: NDArray, dtype: DType) -> NDArray:
    """`amp_cast` for a graph that does not know its dtypes yet. Whoever chose float64 keeps it."""
    return _as(data, dtype if data.dtype in _MIXED else data.dtype)


def _multicast(dtypes: list[Any], cast_narrow: bool) -> list[Any]:
    floats = [each for each in dtypes if each in FLOATS]
    if not floats:
        return dtypes
    chosen = min(floats, key=lambda each: row_of(each).size) if cast_narrow else widest(floats)
    return [chosen if each in FLOATS else each for each in dtypes]


class _KeepingMasks(Operator):
    """Each result is a mask if its own input is."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = Operator.__call__(self, *args, **kwargs)
        restore_marks(list(result) if isinstance(result, list | tuple) else [result], marks_of(args))
        return result


@operator(
    "amp_multicast",
    kind=_KeepingMasks,
    gives_list=True,
    outputs=lambda p: p.num_outputs,
    pairs_shapes=True,
    own_dtype="all",
    result_dtypes=lambda p, given: None if None in given else _multicast(given, p.cast_narrow),
    precision="own",
)
def amp_multicast(*data: NDArray, num_outputs: int | None = None, cast_narrow: bool = False) -> Any:
    """Cast the floating-point arrays to the widest of their dtypes, or the narrowest."""
    check_count("num_outputs", num_outputs, data)
    results = list(map(_as, data, _multicast([each.dtype for each in data], cast_narrow)))
    return results if len(results) > 1 else results[0]
