"""A function's signature as users may call it. Operators convert their arguments, so they take more than they state."""

import inspect
import re
import types
import typing
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._ops.arguments import members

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


def signature_of(function: Any, array: str) -> inspect.Signature:
    """`array` names the class that it works on, or is "Any" for the symbols of `np`."""
    body = inspect.unwrap(function)
    hints, is_operator, parameters = typing.get_type_hints(body), body is not function, list[inspect.Parameter]()
    makes_node = is_operator and array in ("Symbol", "Any")
    for declared in inspect.signature(body).parameters.values():
        each = _parameter(declared, hints.get(declared.name, Any), array, makes_node)
        if each.kind is each.POSITIONAL_OR_KEYWORD and each.default is each.empty:
            each = each.replace(default=Text("...")) if any(x.default is not x.empty for x in parameters) else each
        parameters += [each] * (each.name[0] != "_")
    if is_operator and not any(each.kind is each.VAR_KEYWORD for each in parameters):
        added = [x for x in ("name", "attr" if makes_node else "out") if x not in hints]
        parameters += [inspect.Parameter(x, inspect.Parameter.KEYWORD_ONLY, default=None) for x in added]
        if makes_node or hasattr(function, "_in_mxnet"):  # attributes, or another name for the first input
            parameters.append(inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD))
    return inspect.Signature(parameters, return_annotation=Text(_returned(hints.get("return", Any), array)))


class Signed:
    """As a plain function's `__wrapped__`, it gives `help` a signature that is worked out only on demand."""

    def __init__(self, body: Any, array: str) -> None:
        self.__wrapped__, self.array = body, array

    @property
    def __signature__(self) -> inspect.Signature:
        return signature_of(self, self.array)
