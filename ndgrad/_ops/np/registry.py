"""How a function of `np` is declared.

Annotations convert its arguments, as in `nd`, with these additions. `NDArray` also takes lists, numbers and NumPy
arrays. `Operand` leaves a number as it is. `Arrays` takes a sequence. A parameter `out: None` only holds the place of
`out` among the positional arguments. `NDArray | Any` may be an input of a graph, but converts nothing.
"""

import contextlib
import numbers
import types
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray, as_numpy, ndarray
from ndgrad._core.operator import Parameter
from ndgrad._ops import arguments
from ndgrad._ops.arguments import members
from ndgrad._ops.definition import Definition
from ndgrad._ops.np.dtype_rules import Rule
from ndgrad._ops.np.keywords import call_with_shared, shared_keywords
from ndgrad._ops.np.promotion import array_like
from ndgrad._ops.np.stored import StoredForm
from ndgrad._ops.registry import OPERATORS, Arguments, Body, Keywords, Operator, enter
from ndgrad._ops.signature import Arrays
from ndgrad._primitives import layout


@dataclass(kw_only=True, eq=False, repr=False)
class NumPyDefinition(Definition):
    first: str | None = None  # MXNet's name for the first parameter, if that is not NumPy's
    takes_numbers: bool = False  # it is elementwise, and given only numbers it returns one
    takes_any_keyword: bool | None = False
    neutral: int | None = None  # of a reduction that takes `where`: what stands for an element that is left out
    floats: DType = numpy.float32  # what Python's floats become, if no array beside them says
    dtypes: Rule | Sequence[Rule] = ()  # of the results, in order; the last rule serves all that remain

    # Speed.
    either_class: bool = False  # the body works on `np` arrays too, and is so short that converting them would show

    # The stored form. A call that none of these can hold is stored under a name of ndgrad's own.
    stored: Sequence[StoredForm] = ()  # MXNet's nodes for it; the first that fits is written
    # The same call in functions that have such nodes, or None to leave the call as it is. It gets the arguments,
    # after a namespace with the functions of `sym.np` and `is_symbol`.
    rewrite: Callable[[Any, Any], Any] | None = None


def _arrays(value: Any, siblings: Iterable[Any]) -> Arrays:
    if not isinstance(value, list | tuple | range | NDArray | numpy.ndarray):
        raise TypeError(f"expected a list of arrays, got {type(value).__name__}")
    siblings = tuple([each for each in siblings if each is value or isinstance(each, NDArray)])
    # An element of a plain NDArray would keep an axis.
    return tuple([array_like(each, siblings) for each in (as_numpy(value) if isinstance(value, NDArray) else value)])


def array_converter(name: str, annotation: Any, default: Any, floats: DType) -> Callable[[Any, Iterable[Any]], Any]:
    """For a parameter that takes arrays. It also gets the call's other arguments, whose precision and context count."""
    options = members(annotation)
    others = [each for each in options if each not in (NDArray, Arrays, types.NoneType)]
    otherwise = arguments.converter(name, annotation, default)

    def convert(value: Any, siblings: Iterable[Any]) -> Any:
        if Any in options or (value is None and types.NoneType in options):
            return value
        if isinstance(value, numpy.generic) or (isinstance(value, numpy.ndarray) and not value.ndim):
            value = value.item() if others else value
        if others and isinstance(value, numbers.Real | str):
            return value if type(value) in (bool, float) and float in others else otherwise(value)
        try:
            return _arrays(value, siblings) if Arrays in options else array_like(value, siblings, floats)
        except (TypeError, ValueError) as error:
            raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{name}: {error}") from None

    return convert


class NumPyOperator(Operator):
    _array = "ndarray"
    _definition: NumPyDefinition

    def __init__(self, definition: NumPyDefinition) -> None:
        super().__init__(definition, True)
        self._first = definition.first
        self._mask_rule = 0  # the masks of `np` are bools, which need no mark

    def _parameter(self, name: str, annotation: Any, default: Any) -> Parameter:
        options = members(annotation)
        if NDArray in options or Arrays in options:
            plain = (ndarray if self._definition.either_class else NDArray) if NDArray in options else None
            convert = array_converter(name, annotation, default, self._definition.floats)
            return Parameter(plain, convert, True, Arrays in options, float in options)
        if annotation is bool or name == "order":  # NumPy takes None for these
            strict, unset = arguments.converter(name, annotation, default), False if annotation is bool else default
            return Parameter(bool if annotation is bool else None, lambda x: unset if x is None else strict(x))
        return arguments.parameter(name, annotation, default)

    def _with_other_keywords(self, args: Arguments, kwargs: Keywords, out: Any) -> Any:
        if shared_keywords(self._definition).isdisjoint(kwargs):
            return super()._with_other_keywords(args, kwargs, out)
        return call_with_shared(self._definition, self, lambda name: OPERATORS[f"np.{name}"], args, kwargs, out)

    def _take_out(self, args: Arguments, kwargs: Keywords, out: Any, at: int) -> tuple[Arguments, Keywords, Any]:
        if at >= len(self._definition.signature.positional):
            return super()._take_out(args, kwargs, out, at)
        if type(args[at]) is bool and len(args) == at + 1:  # MXNet's reductions have keepdims here
            return args[:at], kwargs | dict(keepdims=args[at]), out
        if out is not None:
            raise TypeError("got two values for out")
        return (*args[:at], None, *args[at + 1 :]), kwargs, args[at]

    def _fit(self, result: Any, target: NDArray) -> NDArray:
        """As in NumPy, a result may change its precision on the way into `out`, but not its kind. An elementwise
        one also broadcasts."""
        result = array_like(result, (target,))
        if self._definition.takes_numbers and result.shape != target.shape:
            with contextlib.suppress(ValueError):  # the write names the shapes
                result = layout.broadcast_to(result, target.shape)
        if not numpy.can_cast(result.dtype, target.dtype, "same_kind"):
            raise TypeError(f"cannot write a {result.dtype.__name__} result into a {target._type.__name__} array")
        return layout.astype(result, target._type)


def function(
    name: str, *aliases: str, module: str = "np", kind: type[NumPyOperator] = NumPyOperator, **facts: Any
) -> Callable[[Body], Body]:
    """Register a function as `<module>.<name>`. The `facts` are the fields of a NumPyDefinition.

    The function stays plain, for other operators to call.
    """

    def register(body: Body) -> Body:
        others = [f"{module}.{each}" for each in aliases]
        definition = NumPyDefinition(name=f"{module}.{name}", aliases=others, body=body, **facts)
        enter(kind(definition))
        return body

    return register
