"""An operator as a graph sees it: arrays are its inputs, and every other argument is an attribute in text."""

import functools
import importlib
import inspect
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._graph.traits import OLD_NAMES, TRAITS, Traits
from ndgrad._ops.arguments import converter
from ndgrad._ops.registry import OPERATORS, Operator

MOST_OUTPUTS = 2**20
_NUMPY_NAMES = "_np", "_linalg", "_random_randint"  # how the nodes of `np` begin
_COUNTS = "num_args", "num_arrays", "num_outputs"  # what MXNet calls the number of a variadic operator's inputs


class Schema:
    def __init__(self, operator: Operator) -> None:
        self.operator, self.traits = operator, TRAITS.get(operator._name) or Traits()
        self.name = self.traits.stored_as or operator._name
        hints = typing.get_type_hints(operator.__wrapped__)
        declared = [each for each in inspect.signature(operator.__wrapped__).parameters.values() if each.name[0] != "_"]
        self.variadic = any(each.kind is each.VAR_POSITIONAL for each in declared)
        self.positional = [each.name for each in declared if each.kind is each.POSITIONAL_OR_KEYWORD]
        self.slots = [name for name in self.positional if hints[name] in (NDArray, NDArray | None)]
        params = [each for each in declared if each.name not in self.slots and each.kind is not each.VAR_POSITIONAL]
        self.converters = {each.name: converter(each.name, hints[each.name], each.default) for each in params}
        self.defaults = {each.name: each.default for each in params if each.default is not each.empty}
        self.required = [name for name in self.converters if name not in self.defaults or name in self.traits.required]
        self.count = next((name for name in _COUNTS if self.variadic and name in self.converters), None)
        # Those that take either an array or a number, or a list of arrays, are spelled with others in a graph.
        self.storable = not any(NDArray in typing.get_args(hints[each.name]) for each in params)

    def convert(self, name: str, value: Any) -> Any:
        if name not in self.converters:
            raise TypeError(
                f"unknown argument {name!r}; the arguments are {', '.join([*self.slots, *self.converters])}"
            )
        return self.converters[name](value)

    def call(self, arguments: Mapping[str, Any]) -> "Call":
        """The arguments may be values or their text."""
        texts = []
        for name, given in arguments.items():
            if name == "ctx" and given in ("", None):
                continue
            value = self.convert(name, given)
            # MXNet would not read None for these.
            if not (value is None and name in ("dtype", "out_dtype", "ctx", *_COUNTS, *self.traits.required)):
                texts.append((name, numpy.dtype(value).name if isinstance(value, type) else str(value)))
        return _call(self, tuple(sorted(texts)))


class Plain(Schema):
    """For a node that no operator of the registry stands behind. Its call says all the rest."""

    variadic = False

    def __init__(self, name: str, keys: Iterable[str]) -> None:
        self.name, self.converters = name, dict.fromkeys(keys, str)


class Call:
    """An operator with its parameters. They are read from text, so a graph is the same once it is saved and loaded."""

    promotes = False  # its inputs may differ in dtype, as in `np`
    subgraphs: tuple[Any, ...] = ()

    def __init__(self, schema: Schema, attrs: dict[str, str]) -> None:
        if missing := [name for name in schema.required if name not in attrs]:
            raise TypeError(f"needs the argument {missing[0]!r}")
        self.schema, self.traits, self.attrs = schema, schema.traits, attrs
        # A graph runs wherever it is bound.
        self.params = {name: schema.convert(name, text) for name, text in attrs.items() if name != "ctx"}
        self.settings = p = types.SimpleNamespace(**schema.defaults | self.params)
        outputs = self.traits.outputs(p)
        self.output_count = outputs if isinstance(outputs, int) else len(outputs)
        self._outputs = None if isinstance(outputs, int) else outputs
        if not 1 <= self.output_count <= MOST_OUTPUTS:  # first, as a stated count may also size the inputs
            raise ValueError(f"an operator has from 1 to {MOST_OUTPUTS} outputs, not {self.output_count}")
        self.inputs = [name for name in schema.slots if name not in self.traits.uses or self.traits.uses[name](p)]
        if schema.variadic:
            self.inputs = list(self.traits.inputs(p) or ())  # or none, where any number will do
        self._in_order = schema.variadic or self.inputs == schema.positional[: len(self.inputs)]

    def input_count(self, given: int) -> int:
        return len(self.inputs) if self.inputs or not self.schema.variadic else given

    def input_name(self, at: int) -> str:
        return self.inputs[at] if self.inputs else f"arg{at}"

    def output_name(self, at: int) -> str:
        return self._outputs[at] if self._outputs else f"output{at}"

    def run(self, arrays: list[NDArray], changes: dict[str, Any] | None = None) -> list[NDArray]:
        params = self.params | changes if changes else self.params
        if self._in_order:
            result = self.schema.operator(*arrays, **params)
        else:
            result = self.schema.operator(**dict(zip(self.inputs, arrays, strict=True)), **params)
        return result if type(result) is list else [result]


@functools.lru_cache(maxsize=4096)
def _call(schema: Schema, texts: tuple[tuple[str, str], ...]) -> Call:
    return Call(schema, dict(texts))


@functools.cache
def schema_of(operator: Operator) -> Schema:
    return Schema(operator)


def _plain(name: str) -> str:
    return "_" + name.replace("_", "").lower() if name.startswith("_") else name


@functools.lru_cache(maxsize=1024)
def find(name: str, numpy_first: bool = False) -> Schema:
    """By any name that a file may hold. A few serve both interfaces, and `numpy_first` chooses."""
    found = None if numpy_first and name.startswith(_NUMPY_NAMES) else _legacy(name)
    if found is None and name.startswith((*_NUMPY_NAMES, "_ndgrad")):
        importlib.import_module("ndgrad._graph.spellings")
        found = importlib.import_module("ndgrad._graph.spelling").find(name) or _legacy(name)
    if found is None:
        raise ValueError(f"ndgrad has no operator {name[:100]!r}")
    return found


def find_variant(name: str, variant: str) -> Schema:
    for own, traits in TRAITS.items():
        if (traits.stored_as, traits.variant) == (name, variant):
            return schema_of(OPERATORS[own])
    raise ValueError(f"ndgrad has no variant {variant[:100]!r} of the operator {name[:100]!r}")


def serves_both(name: str) -> bool:
    return name.startswith(_NUMPY_NAMES) and find(name, True) is not find(name, False)


def _legacy(name: str) -> Schema | None:
    stored = {traits.stored_as: own for own, traits in TRAITS.items() if traits.stored_as and not traits.variant}
    names = {
        _plain(each): own for each, own in (dict(zip(OPERATORS, OPERATORS, strict=True)) | stored | OLD_NAMES).items()
    }
    own = names.get(_plain(name))
    return None if own is None or "." in own or not schema_of(OPERATORS[own]).storable else schema_of(OPERATORS[own])
