"""An operator as a graph sees it: arrays are its inputs, and every other argument is an attribute in text."""

import functools
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.arguments import converter
from ndgrad._ops.definition import GraphFacts
from ndgrad._ops.registry import Operator

MOST_OUTPUTS = 2**20
_COUNTS = "num_args", "num_arrays", "num_outputs"  # what MXNet calls the number of a variadic operator's inputs


def as_text(value: Any) -> str:
    return numpy.dtype(value).name if isinstance(value, type) else str(value)


def is_storable(operator: Operator) -> bool:
    """False if it takes either an array or a number, or a list of arrays. A graph says those with other operators."""
    signature = operator._definition.signature
    return all(signature.annotations[name] in (NDArray, NDArray | None) for name in signature.arrays)


class Schema:
    """One kind of node: its name in files, and how its attributes are read."""

    def __init__(self, operator: Operator) -> None:
        self.operator, self.definition = operator, operator._definition
        self.name = self.definition.stored_as or self.definition.name
        self.signature = signature = self.definition.signature
        self.variadic = signature.variadic is not None
        self.slots = [name for name in signature.arrays if name != signature.variadic]
        self.converters = {name: converter(*signature.declared(name)) for name in signature.attributes}
        self.defaults = {name: value for name, value in signature.defaults.items() if name in self.converters}
        self.required = [x for x in self.converters if x not in self.defaults or x in self.definition.required]
        self.count = next((name for name in _COUNTS if self.variadic and name in self.converters), None)

    def ignores(self, name: str) -> bool:
        return self.definition.ignores(name)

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
            if not (value is None and name in ("dtype", "out_dtype", "ctx", *_COUNTS, *self.definition.required)):
                texts.append((name, as_text(value)))
        return _call(self, tuple(sorted(texts)))


class Plain(Schema):
    """For a node that no operator of the registry stands behind. Its call says all the rest."""

    variadic = False

    def __init__(self, name: str, keys: Iterable[str]) -> None:
        self.name, self.converters = name, dict.fromkeys(keys, str)

    def ignores(self, name: str) -> bool:
        return False


class Call:
    """An operator with its parameters. They are read from text, so a graph is the same once it is saved and loaded."""

    promotes = False  # its inputs may differ in dtype, as in `np`
    subgraphs: tuple[Any, ...] = ()
    facts: GraphFacts
    _outputs: Sequence[str] | None  # their names, unless they are numbered

    def __init__(self, schema: Schema, attrs: dict[str, str]) -> None:
        if missing := [name for name in schema.required if name not in attrs]:
            raise TypeError(f"needs the argument {missing[0]!r}")
        self.schema, self.facts, self.attrs = schema, schema.definition, attrs
        # A graph runs wherever it is bound.
        self.params = {name: schema.convert(name, text) for name, text in attrs.items() if name != "ctx"}
        self.settings = p = types.SimpleNamespace(**schema.defaults | self.params)
        self._set_outputs(self._for_settings(self.facts.outputs))  # first, as a stated count may also size the inputs
        optional = self.facts.optional
        self.inputs = [name for name in schema.slots if name not in optional or optional[name](p)]
        if schema.variadic:
            self.inputs = list(self.facts.input_names(p) or ())  # or none, where any number will do
        self._in_order = schema.variadic or self.inputs == schema.signature.positional[: len(self.inputs)]

    def _for_settings(self, fact: Any) -> Any:
        return fact(self.settings) if callable(fact) else fact

    def _set_outputs(self, outputs: Sequence[str] | int) -> None:
        self._outputs, self.output_count = (None, outputs) if isinstance(outputs, int) else (outputs, len(outputs))
        if not 1 <= self.output_count <= MOST_OUTPUTS:
            raise ValueError(f"an operator has from 1 to {MOST_OUTPUTS} outputs, not {self.output_count}")

    @property
    def needs_head_grad(self) -> bool:
        return self._for_settings(self.facts.needs_head_grad)

    def inner_calls(self) -> list["Call"]:
        """Those in its subgraphs, at any depth."""
        calls = [node.call for graph in self.subgraphs for node in graph.nodes if node.call]
        return calls + [inner for each in calls if each.subgraphs for inner in each.inner_calls()]

    def input_count(self, given: int) -> int:
        return len(self.inputs) if self.inputs or not self.schema.variadic else given

    def input_name(self, at: int) -> str:
        return self.inputs[at] if self.inputs else f"arg{at}"

    def output_name(self, at: int) -> str:
        return self._outputs[at] if self._outputs else f"output{at}"

    def run(self, arrays: list[NDArray], changes: dict[str, Any] | None = None) -> list[NDArray]:
        params = self.params | changes if changes else self.params
        if self._in_order and not changes:
            result = self.schema.operator._on_converted(arrays, params)
        elif self._in_order:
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
