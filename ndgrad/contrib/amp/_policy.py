"""Between operators' records and MXNet's lists of names."""

import importlib
from collections.abc import Callable, Iterable
from typing import Any

from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._base.types import DType
from ndgrad._core.dtypes import NARROW_FLOATS, as_dtype
from ndgrad._graph import lookup
from ndgrad._ops.definition import Definition, WideIf
from ndgrad._ops.precision import Policy, is_cast
from ndgrad._ops.registry import OPERATORS


def target(dtype: Any) -> DType:
    try:
        found = as_dtype(dtype)
    except TypeError as error:
        raise InvalidType(f"target_dtype: {error}") from None
    if found not in NARROW_FLOATS:
        raise InvalidValue(f"target_dtype must be float16 or bfloat16, got {found.__name__}")
    return found


def _name_of(argument: str, name: Any) -> str:
    """The definition's own, from any that an operator has."""
    if not isinstance(name, str):
        raise InvalidType(f"{argument} must hold the names of operators, got {name!r}")
    if name.startswith("np."):
        importlib.import_module("ndgrad._ops.np")
    try:
        return (OPERATORS.get(name) or lookup.find(name).operator)._definition.name
    except ValueError as error:
        raise InvalidValue(f"{argument}: {error}") from None


def _names(argument: str, given: Any) -> frozenset[str] | None:
    if given is not None and not isinstance(given, list | tuple | set):
        raise InvalidType(f"{argument} must be a list of the names of operators, got {type(given).__name__}")
    return None if given is None else frozenset(_name_of(argument, each) for each in given)


def _conditions(given: Iterable[Any]) -> dict[str, WideIf]:
    found = {}
    for each in given:
        match each:
            case [str() as name, str() as setting, [*values]]:
                name = _name_of("conditional_fp32_ops", name)
                if setting not in OPERATORS[name]._definition.signature.attributes:
                    raise InvalidValue(f"conditional_fp32_ops: {name} has no setting {setting!r}")
                found[name] = WideIf(setting, tuple(map(str, values)))
            case _:
                raise InvalidType(f"conditional_fp32_ops must hold (operator, setting, list of values), got {each!r}")
    return found


def policy_for(dtype: Any, narrow_argument: str, narrow: Any, wide: Any, conditional: Any) -> Policy:
    narrow, wide = _names(narrow_argument, narrow), _names("fp32_ops", wide)
    if both := (narrow or set()) & (wide or set()):
        raise InvalidValue(f"{min(both)} is in both {narrow_argument} and fp32_ops")
    return Policy(target(dtype), narrow, wide, None if conditional is None else _conditions(conditional))


def definitions(test: Callable[[Definition], bool]) -> list[tuple[str, Definition]]:
    """Those of `nd` and `sym` that pass, under each of their names."""
    found: dict[str, Definition] = {}
    for key, operator in OPERATORS.items():
        if "." not in key and test(record := operator._definition):
            found |= dict.fromkeys([key, record.stored_as or key], record)
    return list(found.items())


def joins_inputs(record: Definition) -> bool:
    """Whether it may have several that share a dtype."""
    signature = record.signature
    shared = [role for role in signature.arrays if is_cast(record, role, "widest")]
    return len(shared) > 1 or signature.variadic in shared
