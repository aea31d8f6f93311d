"""Makes the functions of `sym` from the registry's operators."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ndgrad._base.errors import REPORTED, report
from ndgrad._core.array import NDArray
from ndgrad._graph.call import Schema, schema_of
from ndgrad._graph.ir import Entry, is_note, sort_attributes, stored_key
from ndgrad._ops.help import document
from ndgrad._ops.registry import OPERATORS, Operator
from ndgrad.attribute import AttrScope
from ndgrad.name import NameManager
from ndgrad.symbol._symbol import Symbol, only_output
from ndgrad.symbol._tracing import connect


def _named(schema: Schema, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    if len(args) > len(schema.signature.positional):
        raise TypeError(f"takes at most {len(schema.signature.positional)} arguments, got {len(args)}")
    named = dict(zip(schema.signature.positional, args, strict=False))
    if twice := named.keys() & kwargs.keys():
        raise TypeError(f"got two values for {min(twice)!r}")
    return named | kwargs


def _close_up(inputs: dict[str, Any], last: str, slots: list[str], present: Sequence[str]) -> None:
    """By position an absent input takes no place, so the `last` positional argument may be for a later input."""
    if last not in present and inputs.get(last) is not None and last in slots:
        free = [role for role in slots[slots.index(last) :] if role in present and inputs.get(role) is None]
        if free:
            inputs[free[0]] = inputs.pop(last)


def _compose(schema: Schema, hint: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Symbol:
    name, attr = kwargs.pop("name", None), kwargs.pop("attr", None)
    if kwargs.pop("out", None) is not None or not isinstance(name, str | None):
        raise TypeError("a symbol takes no out, and its name must be a string")
    listed, given = (args, kwargs) if schema.variadic else ((), _named(schema, args, kwargs))
    inputs = {
        key: given.pop(key) for key in list(given) if key in schema.slots or isinstance(given[key], Symbol | NDArray)
    }
    kinds = {type(each) for each in (*listed, *inputs.values()) if isinstance(each, Symbol)} - {Symbol}
    for key in given:
        if not is_note(stored_key(key)) and key not in schema.converters and not schema.ignores(key):
            schema.convert(key, given[key])  # which refuses one that would otherwise become a note
    params, notes = sort_attributes(schema, AttrScope.current.get(attr) | given)
    if schema.count:
        params.setdefault(schema.count, len(listed) + len(inputs))
    call = schema.call(params)
    if args and not schema.variadic:
        _close_up(inputs, schema.signature.positional[len(args) - 1], schema.slots, call.inputs)
    entries: list[Entry | None] = [
        only_output(call.input_name(at), each) for at, each in enumerate(listed[: call.input_count(len(listed))])
    ]
    entries += [None] * (len(listed) - len(entries))
    for role in map(call.input_name, range(len(entries), call.input_count(len(listed) + len(inputs)))):
        symbol = inputs.pop(role, None)
        entries.append(None if symbol is None else only_output(role, symbol))
    if unused := [role for role, symbol in inputs.items() if symbol is not None]:
        raise TypeError(
            f"with these arguments its inputs are {', '.join(call.inputs) or 'unnamed'}, and not {unused[0]}"
        )
    kind = kinds.pop() if kinds else Symbol  # as with arrays, an input of `np` makes the result one
    symbol = kind(connect(NameManager.current.get(name, hint), call, notes, entries).outputs())
    return symbol._as_list() if schema.definition.gives_list else symbol


def function_for(name: str, operator: Operator) -> Callable[..., Symbol]:
    """MXNet names a node after the spelling that made it."""

    def function(*args: Any, **kwargs: Any) -> Symbol:
        try:
            return _compose(schema_of(operator), name.lower(), args, dict(kwargs))
        except REPORTED as error:
            raise report(error, name, args, kwargs) from None

    document(function, name, operator._definition, "Symbol")
    function.__module__ = "ndgrad.symbol"
    return function


def functions(operators: Mapping[str, Operator]) -> dict[str, Callable[..., Symbol]]:
    return {name: function_for(name, operator) for name, operator in operators.items()}


def make(operator: str, hint: str, /, *args: Any, **kwargs: Any) -> Symbol:
    """A node of the registry's `operator`, named after `hint`."""
    return function_for(hint, OPERATORS[operator])(*args, **kwargs)
