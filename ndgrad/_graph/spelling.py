"""A function of `np` as a graph holds it.

Where MXNet has a node for a call, that is its spelling, and `spellings` lists those. Any other call is stored as
`_ndgrad_v1_<function>`, with its arguments as attributes, and the names of those that are inputs under `inputs`.
"""

import dataclasses
import functools
import inspect
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from ndgrad._base.errors import REPORTED, UNTRACEABLE
from ndgrad._compiler.stand_in import TRACING
from ndgrad._core.array import NDArray
from ndgrad._core.tracer import placeholder
from ndgrad._graph.schema import MOST_OUTPUTS, Call, Schema
from ndgrad._graph.traits import TRAITS, Traits
from ndgrad._ops.arguments import converter, members, parsed
from ndgrad._ops.np.edit import slice_text
from ndgrad._ops.np.promotion import checked_source
from ndgrad._ops.np.registry import Arrays
from ndgrad._ops.registry import OPERATORS, Operator

Values = dict[str, Any]
OWN_PREFIX = "_ndgrad_v1_"
NO_ARRAYS = "a graph cannot hold an array; make it an input or a Constant"
INPUT = object()  # stands for a symbol among a call's arguments; a tuple of them, for a list


def _constant(value: Any) -> Any:
    """An operand that is no symbol, as nested lists. The operator converts it each time it runs."""
    if isinstance(value, NDArray):
        raise TypeError(NO_ARRAYS)
    value = slice_text(value) if isinstance(value, slice) else parsed(value)
    if isinstance(value, list | tuple):
        return [_constant(each) for each in value]
    return value if value is None or type(value) is int or isinstance(value, str) else checked_source(value).tolist()


class Signature:
    def __init__(self, operator: Operator) -> None:
        hints = typing.get_type_hints(operator.__wrapped__)
        self.python = inspect.signature(operator.__wrapped__)
        declared = [each for each in self.python.parameters.values() if each.name not in ("out", "ctx")]
        self.star = next((each.name for each in declared if each.kind is each.VAR_POSITIONAL), None)
        self.before_star = list(self.python.parameters)[: operator.__wrapped__.__code__.co_argcount]
        self.lists = {each.name for each in declared if Arrays in members(hints[each.name])} | {self.star}
        self.arrays = [x.name for x in declared if x.name in self.lists or NDArray in members(hints[x.name])]
        self.defaults = {each.name: each.default for each in declared if each.default is not each.empty}
        self.converters = {
            each.name: _constant if each.name in self.arrays else converter(each.name, hints[each.name], each.default)
            for each in declared
        }
        self.returns = hints["return"]

    def inputs(self, values: Mapping[str, Any]) -> list[str]:
        """The parameter that each input goes to."""
        listed = [(name, values.get(name)) for name in self.arrays]
        return [name for name, x in listed for each in (x if type(x) is tuple else [x]) if each is INPUT]


signature_of = functools.cache(Signature)


class Spelling(Schema):
    """`write` gives the attributes for a call's settings, or None if this spelling cannot hold them. `read` takes the
    attributes, and gives the arguments. Both see INPUT in the place of each input."""

    variadic = False

    def __init__(
        self,
        name: str,
        operator: Operator,
        write: Callable[[Any], Values | None],
        read: Callable[..., Values],
        order: Sequence[str] = (),
    ) -> None:
        self.name, self.operator, self.write, self.read = name, operator, write, read
        self.order = order  # of the inputs, if it is not the function's
        self.signature = signature_of(operator)
        self.converters = self.signature.converters

    def values(self, attrs: Mapping[str, str]) -> Values:
        given = {key: parsed(text) for key, text in attrs.items() if key != "ctx"}
        try:
            return self.read(**given)
        except TypeError:
            inspect.signature(self.read).bind(**given)  # its message names the attribute, and not our function
            raise

    def call(self, arguments: Mapping[str, Any]) -> "SpelledCall":
        texts = {key: numpy.dtype(x).name if isinstance(x, type) else str(x) for key, x in arguments.items()}
        return SpelledCall(self, texts)


def inputs(count: Any) -> tuple[Any, ...]:
    if type(count) is not int or not 0 <= count <= MOST_OUTPUTS:
        raise ValueError(f"{count!r} is not a number of inputs")
    return (INPUT,) * count


class SpelledCall(Call):
    schema: Spelling
    promotes = True

    def __init__(self, spelling: Spelling, attrs: dict[str, str]) -> None:
        signature = spelling.signature
        values = spelling.values(attrs)
        self.schema, self.attrs = spelling, attrs
        self.inputs = sorted(
            signature.inputs(values), key=lambda name: name in spelling.order and spelling.order.index(name)
        )
        if unknown := values.keys() - signature.converters.keys():
            raise TypeError(f"unknown argument {min(unknown)!r}")
        if missing := signature.converters.keys() - values.keys() - signature.defaults.keys() - {signature.star}:
            raise TypeError(f"needs the argument {min(missing)!r}")
        self.params = {key: signature.converters[key](x) for key, x in values.items() if key not in self.inputs}
        if signature.star in self.params and not isinstance(self.params[signature.star], list):
            raise TypeError(f"{signature.star} must be a list of arrays, got {attrs.get(signature.star)}")
        none_starred: Values = {signature.star: ()} if signature.star else {}
        self.settings = types.SimpleNamespace(**none_starred | signature.defaults | values | self.params)
        self.traits = dataclasses.replace(
            TRAITS.get(spelling.operator._name) or Traits(),
            apart=None,
            input_dtypes=lambda p, first: dict.fromkeys(self.inputs, first),
            result_dtypes=lambda p, given: self._result_dtypes(given),
        )
        self._outputs, self.output_count = self._count_outputs()
        if not 1 <= self.output_count <= MOST_OUTPUTS:
            raise ValueError(f"an operator has from 1 to {MOST_OUTPUTS} outputs, not {self.output_count}")

    def _count_outputs(self) -> tuple[Any, int]:
        returns = self.schema.signature.returns
        outputs = self.traits.outputs(self.settings)
        if typing.get_origin(returns) is tuple and ... not in typing.get_args(returns):
            outputs = len(typing.get_args(returns))
        elif typing.get_origin(returns) in (list, tuple) and not isinstance(outputs, int):
            raise TypeError("its number of results depends on its input's shape, which a graph does not know")
        return (None, outputs) if isinstance(outputs, int) else (outputs, len(outputs))

    @property
    def gives_list(self) -> bool:
        return self._outputs is None

    def _result_dtypes(self, given: list[Any]) -> list[Any] | None:
        """Found by running it on small square arrays, of whatever rank suits it. Otherwise it only moves elements."""
        if None in given:
            return None
        for rank in 2, 1, 3, 4, 5, 0:
            try:
                with TRACING:
                    results = self.run([placeholder((2,) * rank, dtype, TRACING) for dtype in given])
                return [each._type for each in results[: self.output_count]]
            except UNTRACEABLE:
                continue
        stated = TRAITS.get(self.schema.operator._name, Traits()).result_dtypes
        if stated:
            return stated(self.settings, given)
        return [getattr(self.settings, "dtype", None) or (given or [numpy.float32])[0]] * self.output_count

    def input_count(self, given: int) -> int:
        return len(self.inputs)

    def run(self, arrays: list[NDArray], changes: Values | None = None) -> list[NDArray]:
        signature, values = self.schema.signature, self.params | (changes or {})
        for name, array in zip(self.inputs, arrays, strict=True):
            values[name] = [*values.get(name, ()), array] if name in signature.lists else array
        leading = [values.pop(name) for name in signature.before_star] if signature.star else []
        result = self.schema.operator(*leading, *values.pop(signature.star or "", ()), **values)
        return list(result) if isinstance(result, list | tuple) else [result]


@functools.cache
def own_spelling(operator: Operator) -> Spelling:
    signature = signature_of(operator)

    def write(p: Any) -> Values:
        names = signature.inputs(vars(p))
        given = {
            key: x for key, x in vars(p).items() if key not in names and x is not signature.defaults.get(key, INPUT)
        }
        return {key: f"'{x}" if isinstance(x, str) else x for key, x in given.items()} | dict(inputs=" ".join(names))

    def read(inputs: str = "", **attrs: Any) -> Values:
        names = str(inputs).split()
        if wrong := set(names) - set(signature.arrays):
            raise ValueError(f"{min(wrong)!r} is not one of its arrays")
        given = {key: x.removeprefix("'") if isinstance(x, str) else x for key, x in attrs.items()}
        return given | {name: (INPUT,) * names.count(name) if name in signature.lists else INPUT for name in names}

    return Spelling(OWN_PREFIX + operator._name.replace(".", "_"), operator, write, read)


STORED: dict[str, Spelling] = {}
_BY_FUNCTION: dict[str, list[Spelling]] = {}


def spell(
    stored_as: str, function: str, write: Callable[[Any], Values | None], read: Callable[..., Values], order: str = ""
) -> None:
    """`stored_as` may list further names that files hold. The first spelling of a function that fits is written."""
    spelling = Spelling(stored_as.split()[0], OPERATORS[function], write, read, order.split())
    STORED.update(dict.fromkeys(stored_as.split(), spelling))
    _BY_FUNCTION.setdefault(spelling.operator._name, []).append(spelling)


def alike(
    stored_as: str,
    function: str,
    arrays: str,
    attrs: str = "",
    only: Callable[[Any], bool] = lambda p: True,
    **fixed: Any,
) -> None:
    """A spelling whose inputs are `arrays`, or with a star one list, and whose `attrs` are 'name' or 'theirs=ours'.

    It is written `only` for settings that MXNet can read. `fixed` attributes may not be anything else.
    """
    names = {theirs: ours or theirs for theirs, _, ours in (each.partition("=") for each in attrs.split())}

    def write(p: Any) -> Values | None:
        if not only(p):
            return None
        count = dict(num_args=len(getattr(p, arrays[1:]))) if arrays.startswith("*") else {}
        written = {theirs: getattr(p, ours) for theirs, ours in names.items()} | count | fixed
        return {key: each for key, each in written.items() if each is not None or key == "axis"}

    def read(**given: Any) -> Values:
        values = dict.fromkeys(arrays.split(), INPUT)
        if arrays.startswith("*"):
            values = {arrays[1:]: inputs(given.pop("num_args", None))}
        for key, value in given.items():
            if key in names:
                values[names[key]] = value
            elif key not in fixed or value != fixed[key]:
                raise TypeError(f"the attribute {key}={value} is not supported")
        return values

    spell(stored_as, function, write, read, arrays)


def spelled(operator: Operator, values: Mapping[str, Any]) -> SpelledCall:
    """The call with these arguments, in the first spelling that reads back as it was written."""
    signature = signature_of(operator)
    names = signature.inputs(values)
    params = {key: signature.converters[key](x) for key, x in values.items() if key not in names}
    settings = types.SimpleNamespace(**signature.defaults | dict(values) | params)
    own = own_spelling(operator)
    call = own.call(own.write(settings) or {})
    for spelling in _BY_FUNCTION.get(operator._name, ()):
        try:
            attrs = spelling.write(settings)
            if attrs is not None and _same(vars((theirs := spelling.call(attrs)).settings), vars(call.settings)):
                return theirs
        except REPORTED:
            continue
    return call


def _same(a: Values, b: Values) -> bool:
    # By their text, in which 1 is not 1.0 or True, and NaN equals itself. (1,), [1] and 1 mean the same.
    return a.keys() == b.keys() and all(_bare(a[key]) == _bare(b[key]) for key in a)


def _bare(value: Any) -> str:
    if isinstance(value, str):
        return repr(value)
    return re.sub(r"[\[(]([^,\[(]*?),?[])]", r"\1", repr(value)).translate(str.maketrans("()", "[]"))


def find(name: str) -> Spelling | None:
    if not name.startswith(OWN_PREFIX):
        return STORED.get(name)
    matches = [each for key, each in OPERATORS.items() if "." in key and OWN_PREFIX + key.replace(".", "_") == name]
    return own_spelling(matches[0]) if matches else None
