"""A function's signature as users may call it. Operators convert their arguments, so they take more than they state."""

import inspect
import re
import types
import typing
from collections.abc import Callable
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._ops.arguments import members
from ndgrad._ops.definition import Definition
from ndgrad._ops.signature import Signature

_PLAIN = bool, int, float, str


class Text(str):
    __repr__ = str.__str__


def _alternatives(text: str) -> list[str]:
    return re.split(r" \| (?![^\[]*\])", text)  # not within brackets


def _accepted(annotation: Any, array: str) -> str:
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if len(options := members(annotation)) > 1:
        return " | ".join(dict.fromkeys(part for each in options for part in _alternatives(_accepted(each, array))))
    if annotation is NDArray:
        return "Any" if array == "ndarray" else array  # `np` also takes lists and numbers
    if origin is typing.Literal:
        return f"Literal{list(inner)} | str" if isinstance(inner[0], str) else "Any"
    if origin is tuple and inner[1:] == (...,):
        return f"{_accepted(inner[0], array)} | Sequence[{_accepted(inner[0], array)}]"
    name = getattr(annotation, "__name__", "")
    if annotation in _PLAIN or name in ("Context", "Symbol"):
        return name
    return "None" if annotation is types.NoneType else "Any"


def _returned(annotation: Any, array: str) -> str:
    options = members(annotation)
    arrays = [x for x in options if isinstance(x, type) and (issubclass(x, NDArray) or x.__name__ == "Symbol")]
    if array == "Symbol" and (arrays or typing.get_origin(annotation) in (list, tuple)):
        return array  # also for several outputs
    if arrays:
        kind = array if arrays[0] is NDArray else arrays[0].__name__
        return kind if len(options) == 1 else f"{kind} | Any"
    if typing.get_origin(annotation) is list and typing.get_args(annotation) == (NDArray,):
        return f"list[{array}]"
    return _accepted(annotation, array) if annotation in (*_PLAIN, types.NoneType) else "Any"


def _parameter(declared: inspect.Parameter, annotation: Any, array: str, makes_node: bool) -> inspect.Parameter:
    text, default = _accepted(Any if declared.name == "out" else annotation, array), declared.default
    is_input = annotation is NDArray and declared.kind is not declared.VAR_POSITIONAL
    if array == "Symbol" and makes_node and is_input and default is declared.empty:
        default = None  # it becomes a variable
    if default is None and not text.endswith(("None", "Any")):
        text += " | None"
    return declared.replace(annotation=Text(text), default=default)


def _shown(signature: Signature, array: str, makes_node: bool) -> list[inspect.Parameter]:
    parameters: list[inspect.Parameter] = []
    for name, declared in signature.python.parameters.items():
        each = _parameter(declared, signature.annotations.get(name, Any), array, makes_node)
        follows_default = any(x.default is not x.empty for x in parameters)
        if follows_default and each.kind is each.POSITIONAL_OR_KEYWORD and each.default is each.empty:
            each = each.replace(default=Text("..."))
        if name[0] != "_":
            parameters.append(each)
    return parameters


def plain_signature(function: Callable[..., Any], array: str) -> inspect.Signature:
    """For a function that is no operator. `array` names the class that it works on, or is "Any" for `sym.np`."""
    signature = Signature(function)
    returns = Text(_returned(signature.returns, array))
    return inspect.Signature(_shown(signature, array, False), return_annotation=returns)


def shown_signature(definition: Definition, array: str) -> inspect.Signature:
    signature, makes_node = definition.signature, array in ("Symbol", "Any")
    parameters = _shown(signature, array, makes_node)
    added = [name for name in ("name", "attr" if makes_node else "out") if name not in signature.python.parameters]
    parameters += [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in added]
    if makes_node or getattr(definition, "first", None):  # attributes, or another name for the first input
        parameters.append(inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD))
    return inspect.Signature(parameters, return_annotation=Text(_returned(signature.returns, array)))


class _Deferred:
    """`inspect` asks what a function wraps for its signature, so this need not be worked out at import."""

    def __init__(self, definition: Definition, array: str) -> None:
        self.definition, self.array = definition, array

    @property
    def __signature__(self) -> inspect.Signature:
        return shown_signature(self.definition, self.array)


def document(function: Any, name: str, definition: Definition, array: str) -> None:
    """Make a function that stands for an operator look like it to `help`."""
    function.__name__ = function.__qualname__ = name
    function.__doc__, function._definition = definition.body.__doc__, definition
    function.__wrapped__ = _Deferred(definition, array)
