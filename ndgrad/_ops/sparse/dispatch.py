"""Runs an operator that has a sparse argument: by its rule if it has one for those storage types, or else on dense
copies."""

import functools
import importlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from ndgrad._base.nests import mapped, within
from ndgrad._core import write
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.composite import is_sparse
from ndgrad._core.device import device_of
from ndgrad._core.dispatch import frozen, tie
from ndgrad._core.operator import published
from ndgrad._ops.arguments import converter
from ndgrad._ops.registry import OPERATORS, Operator
from ndgrad._ops.shared.storage import DENSE
from ndgrad._ops.sparse.stored import Stored, unrecorded
from ndgrad._primitives import layout


class Plan(NamedTuple):
    """How one call runs. Graphs read only the `stype` of its result, and its `row_gradients`."""

    stype: str
    run: Callable[[], Any]
    # Whether `run` also gives a gradient to the elements that an operand does not store. If not, and one is needed,
    # the operator runs on dense copies for its history.
    follows_zeros: bool = False
    row_gradients: tuple[Any, ...] = ()  # the operands whose gradients MXNet makes row-sparse


# It takes the operator, and the call's arguments as attributes. Outside `run` it may read only the storage types of the
# arrays, since graphs pass stand-ins.
Rule = Callable[[Operator, Any], Plan | None]
_RULES: dict[Operator, Rule] = {}
_FAMILIES = "elementwise", "products", "reductions", "selection", "updates"


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(map(OPERATORS.__getitem__, names), function))
        return function

    return register


@functools.cache
def rules() -> dict[Operator, Rule]:
    for family in _FAMILIES:
        importlib.import_module(f"ndgrad._ops.sparse.{family}")
    return _RULES


@functools.cache
def _converters(operator: Operator) -> dict[str, Callable[[Any], Any]]:
    signature = operator._definition.signature
    return {name: converter(*signature.declared(name)) for name in signature.python.parameters}


def _arguments(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """None if the call is at fault, which the operator itself will say."""
    signature, converters = operator._definition.signature, _converters(operator)
    named = dict(zip(signature.positional, args, strict=False))
    if not (named.keys().isdisjoint(kwargs) and kwargs.keys() <= converters.keys()):
        return None
    values = signature.defaults | {name: converters[name](value) for name, value in (named | kwargs).items()}
    if signature.variadic:
        values[signature.variadic] = tuple(map(converters[signature.variadic], args[len(named) :]))
    return SimpleNamespace(**values) if values.keys() >= {*signature.arrays, *signature.attributes} else None


def operate(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    out, signature = kwargs.get("out"), operator._definition.signature
    kwargs = {
        key: value
        for key, value in kwargs.items()
        if key not in ("name", "out")
        and (key in signature.python.parameters or not operator._definition.ignores(key, value))
    }
    if not signature.variadic and len(args) == len(signature.positional) + 1 and out is None:
        *listed, out = args
        args = tuple(listed)
    arrays, found = [each for each in (*args, *kwargs.values()) if isinstance(each, NDArray)], rules().get(operator)
    call = found and any(map(is_sparse, arrays)) and _arguments(operator, args, kwargs)
    plan = found(operator, call) if found and call else None
    if plan is None:
        return _on_dense_copies(operator, args, kwargs, out)
    for each in arrays:
        if device_of(each.context) is not device_of(arrays[0].context):
            raise ValueError(f"the arrays are on different devices, {arrays[0].context} and {each.context}")
    if plan.follows_zeros or not any(isinstance(each, Stored) and each._has_live_zeros for each in arrays):
        result = _finished(plan.run(), arrays)
    else:
        result = _with_dense_history(plan.stype, plan.run, _on_dense_copies(operator, args, kwargs, None))
    if out is None:
        return result
    if not isinstance(out, NDArray):
        raise TypeError(f"out must be an NDArray, got {type(out).__name__}")
    write.write(as_nd(out), result)
    return out


def _finished(result: Any, arrays: list[NDArray]) -> Any:
    """As from any operator: an array of its own, which belongs to the graph even if it depends on no value."""
    if isinstance(result, Stored):
        return result if write.is_live(result) or not any(map(write.is_live, arrays)) else tie(result, tuple(arrays))
    return published(tie(result, () if write.is_live(result) else tuple(arrays)))


def _with_dense_history(stype: str, run: Callable[[], Any], dense: NDArray) -> NDArray:
    if stype == DENSE:
        return dense
    with unrecorded():
        result = run()
    return result._following(dense)


def on_values(function: Callable[[NDArray], NDArray], x: Stored) -> Any:
    """For an elementwise function that keeps zeros."""

    def run() -> Stored:
        return x._with_values(function(x._values))

    return _with_dense_history(x.stype, run, function(x._dense())) if x._has_live_zeros else run()


def _on_dense_copies(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any) -> Any:
    """What the operator writes into a copy goes back into the sparse array."""
    copies: dict[int, tuple[Stored, NDArray, NDArray]] = {}

    def copied(x: Stored, is_read: bool = True) -> NDArray:
        if id(x) not in copies:
            dense = x._dense() if is_read else published(layout.full(x.shape, 0, x._type, x.context))
            copies[id(x)] = x, dense, frozen(dense)
        return copies[id(x)][1]

    args, kwargs = mapped(copied, (args, kwargs), Stored)
    if out is not None:
        kwargs["out"] = mapped(functools.partial(copied, is_read=False), out, Stored)
    result = Operator.__call__(operator, *args, **kwargs)
    targets = {id(each) for each in within(out, Stored)}
    for x, dense, before in copies.values():
        if id(x) in targets or not write.are_copies(dense, before):
            write.write(x, dense)
    return result if out is None else out
