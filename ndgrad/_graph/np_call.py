"""A call of a function of `np` as a node holds it.

Where MXNet has a node for the call, the function's record lists that stored form. Any other call is stored as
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

from ndgrad._base.errors import REPORTED
from ndgrad._core.array import NDArray
from ndgrad._graph import np_dtypes
from ndgrad._graph.call import Call, Schema, as_text
from ndgrad._ops.arguments import converter, parsed
from ndgrad._ops.np.edit import slice_text
from ndgrad._ops.np.promotion import checked_source
from ndgrad._ops.np.registry import NumPyDefinition, NumPyOperator
from ndgrad._ops.np.stored import INPUT, StoredForm, Values
from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.signature import Signature

OWN_PREFIX = "_ndgrad_v1_"
NO_ARRAYS = "a graph cannot hold an array; make it an input or a Constant"


def _constant(value: Any) -> Any:
    """An operand that is no symbol, as nested lists. The operator converts it each time it runs."""
    if isinstance(value, NDArray):
        raise TypeError(NO_ARRAYS)
    value = slice_text(value) if isinstance(value, slice) else parsed(value)
    if isinstance(value, list | tuple):
        return [_constant(each) for each in value]
    return value if value is None or type(value) is int or isinstance(value, str) else checked_source(value).tolist()


def _input_names(signature: Signature, values: Mapping[str, Any]) -> list[str]:
    """The parameter that each input goes to."""
    listed = [(name, values.get(name)) for name in signature.arrays]
    return [name for name, x in listed for each in (x if type(x) is tuple else [x]) if each is INPUT]


class NumPySchema(Schema):
    """A function in one of its stored forms."""

    variadic = False
    definition: NumPyDefinition

    def __init__(self, operator: NumPyOperator, form: StoredForm) -> None:
        self.operator, self.definition = operator, operator._definition
        self.form, self.name = form, form.names.split()[0]
        self.signature = signature = self.definition.signature
        attributes = [name for name in signature.attributes if name != "ctx"]  # a graph runs wherever it is bound
        self.converters: dict[str, Callable[[Any], Any]] = dict.fromkeys(signature.arrays, _constant)
        self.converters |= {name: converter(*signature.declared(name)) for name in attributes}
        self.defaults = {name: value for name, value in signature.defaults.items() if name in self.converters}

    def arguments(self, attrs: Mapping[str, str]) -> Values:
        given = {key: parsed(text) for key, text in attrs.items() if key != "ctx"}
        try:
            return self.form.read(**given)
        except TypeError:
            inspect.signature(self.form.read).bind(**given)  # its message names the attribute, and not our function
            raise

    def call(self, arguments: Mapping[str, Any]) -> "NumPyCall":
        return NumPyCall(self, {key: as_text(value) for key, value in arguments.items()})


class NumPyCall(Call):
    schema: NumPySchema
    promotes = True

    def __init__(self, schema: NumPySchema, attrs: dict[str, str]) -> None:
        self.schema, self.attrs = schema, attrs
        values, order, starred = schema.arguments(attrs), schema.form.order.split(), schema.signature.variadic
        self.inputs = sorted(_input_names(schema.signature, values), key=lambda x: order.index(x) if x in order else 0)
        if unknown := values.keys() - schema.converters.keys():
            raise TypeError(f"unknown argument {min(unknown)!r}")
        if missing := schema.converters.keys() - values.keys() - schema.defaults.keys() - {starred}:
            raise TypeError(f"needs the argument {min(missing)!r}")
        self.params = {key: schema.converters[key](x) for key, x in values.items() if key not in self.inputs}
        if starred in self.params and not isinstance(self.params[starred], list):
            raise TypeError(f"{starred} must be a list of arrays, got {attrs.get(starred)}")
        none_starred: Values = {starred: ()} if starred else {}
        self.settings = types.SimpleNamespace(**none_starred | schema.defaults | values | self.params)
        self.facts = self._facts(schema.definition)
        self._set_outputs(self._stated_outputs())

    def _facts(self, definition: NumPyDefinition) -> NumPyDefinition:
        """The record, with what it says of arguments put in terms of this call's inputs."""
        has_constant = any(isinstance(each, list) for each in self.params.values())
        return dataclasses.replace(
            definition,
            broadcasts=definition.broadcasts and not has_constant,
            may_be_masks=tuple([name for name in definition.may_be_masks if name in self.inputs]),
            own_dtype="all",
            input_dtypes=lambda p, first: dict.fromkeys(self.inputs, first),
            result_dtypes=self._result_dtypes,
            dtypes_need_shapes=definition.dtypes_need_shapes and self._dtypes_need_shapes,
        )

    def _stated_outputs(self) -> Sequence[str] | int:
        returns, outputs = self.schema.signature.returns, self._for_settings(self.facts.outputs)
        if typing.get_origin(returns) is tuple and ... not in typing.get_args(returns):
            return len(typing.get_args(returns))
        if typing.get_origin(returns) in (list, tuple) and not isinstance(outputs, int):
            raise TypeError("its number of results depends on its input's shape, which a graph does not know")
        return outputs

    @property
    def gives_list(self) -> bool:
        return self._outputs is None

    def _typed(self, dtypes: list[Any]) -> np_dtypes.TypedArguments:
        return np_dtypes.TypedArguments(self.schema.definition, self.settings, self.inputs, dtypes)

    def _result_dtypes(self, p: Any, given: list[Any]) -> list[Any]:
        return np_dtypes.result_dtypes(self.schema.definition.dtypes, self._typed(given), self.output_count)

    def _dtypes_need_shapes(self, p: Any, given: list[Any]) -> bool:
        need = self.schema.definition.dtypes_need_shapes
        assert need
        return np_dtypes.answer(lambda typed: need(typed, given), self._typed(given)) is not False

    def input_count(self, given: int) -> int:
        return len(self.inputs)

    def run(self, arrays: list[NDArray], changes: Values | None = None) -> list[NDArray]:
        signature, values = self.schema.signature, self.params | (changes or {})
        for name, array in zip(self.inputs, arrays, strict=True):
            values[name] = [*values.get(name, ()), array] if name in signature.lists else array
        leading = [values.pop(name) for name in signature.positional] if signature.variadic else []
        result = self.schema.operator(*leading, *values.pop(signature.variadic or "", ()), **values)
        return list(result) if isinstance(result, list | tuple) else [result]


def _own_name(operator: NumPyOperator) -> str:
    return OWN_PREFIX + operator._definition.name.replace(".", "_")


def _own_form(operator: NumPyOperator) -> StoredForm:
    """It holds any call. A text is marked with a quote, so that it is not read back as a number."""
    signature = operator._definition.signature

    def write(p: Any) -> Values:
        names = _input_names(signature, vars(p))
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

    return StoredForm(_own_name(operator), write, read)


@functools.cache
def _schemas(operator: NumPyOperator) -> list[NumPySchema]:
    """Those of MXNet's forms, and last that of our own."""
    return [NumPySchema(operator, form) for form in (*operator._definition.stored, _own_form(operator))]


def call_of(operator: NumPyOperator, values: Mapping[str, Any]) -> NumPyCall:
    """The call with these arguments, in the first form that reads back as it was written."""
    *mxnets, own = _schemas(operator)
    names = _input_names(own.signature, values)
    params = {key: own.converters[key](x) for key, x in values.items() if key not in names}
    settings = types.SimpleNamespace(**own.defaults | dict(values) | params)
    call = own.call(own.form.write(settings) or {})
    for schema in mxnets:
        try:
            attrs = schema.form.write(settings)
            if attrs is not None and _same(vars((theirs := schema.call(attrs)).settings), vars(call.settings)):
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


def find(name: str) -> NumPySchema | None:
    for operator in OPERATORS.values():
        if not isinstance(operator, NumPyOperator):
            continue
        if name == _own_name(operator):
            return _schemas(operator)[-1]
        for at, form in enumerate(operator._definition.stored):
            if form.opens_files and name in form.names.split():
                return _schemas(operator)[at]
    return None
