"""Finds the kind of a node by any name that a file may hold."""

import functools

from ndgrad._graph.call import Schema, is_storable, schema_of
from ndgrad._ops.registry import OPERATORS, Operator

_NUMPY_NAMES = "_np", "_linalg", "_random_randint"  # how MXNet's nodes for `np` begin


def _folded(name: str) -> str:
    return "_" + name.replace("_", "").lower() if name.startswith("_") else name


def _names_in_files(operator: Operator) -> list[str]:
    definition = operator._definition
    names = [definition.name, *definition.aliases, *definition.read_as]
    if definition.stored_as and not definition.variant:
        names.append(definition.stored_as)
    if definition.npx:
        names.append(f"_npx_{definition.npx}")
    return names


@functools.lru_cache(maxsize=1)
def _by_name_in_files(_registered: int) -> dict[str, Operator]:
    """It is made again when the number of operators has grown."""
    operators = [each for key, each in OPERATORS.items() if key == each._definition.name and "." not in key]
    return {_folded(known): each for each in operators for known in _names_in_files(each)}


def _in_nd(name: str) -> Schema | None:
    found = _by_name_in_files(len(OPERATORS)).get(_folded(name))
    return schema_of(found) if found and is_storable(found) else None


def _in_np(name: str) -> Schema | None:
    if not name.startswith((*_NUMPY_NAMES, "_ndgrad")):
        return None
    from ndgrad._graph import np_call  # only now, as it imports all of `np`

    return np_call.find(name)


@functools.lru_cache(maxsize=1024)
def find(name: str, numpy_first: bool = False) -> Schema:
    """A few names serve both interfaces, and `numpy_first` chooses."""
    first, second = (_in_np, _in_nd) if numpy_first else (_in_nd, _in_np)
    found = first(name) or second(name)
    if found is None:
        raise ValueError(f"ndgrad has no operator {name[:100]!r}")
    return found


def find_variant(name: str, variant: str) -> Schema:
    for operator in OPERATORS.values():
        if (operator._definition.stored_as, operator._definition.variant) == (name, variant):
            return schema_of(operator)
    raise ValueError(f"ndgrad has no variant {variant[:100]!r} of the operator {name[:100]!r}")


def serves_both(name: str) -> bool:
    return name.startswith(_NUMPY_NAMES) and find(name, True) is not find(name, False)
