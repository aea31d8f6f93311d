"""A function's signature as users may call it. Operators convert their arguments, so they take more than they state."""

import inspect
import types
import typing
from typing import Any

from ndgrad import numpy as np
from ndgrad._core.array import NDArray
from ndgrad.context import Context
from ndgrad.symbol import Symbol

HEADER = """# Written by the build.
# mypy: ignore-errors
import builtins
from collections.abc import Callable, Sequence
from typing import Any, Literal

from ndgrad._core.array import NDArray, ndarray
from ndgrad.context import Context
from ndgrad.symbol._symbol import Symbol
"""
_PLAIN = bool, int, float, str
_LITERAL = *_PLAIN, types.NoneType


def _options(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return typing.get_args(annotation) if is_union else (annotation,)


def _accepted(annotation: Any, array: str) -> str:
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if len(options := _options(annotation)) > 1:
        return " | ".join(dict.fromkeys(_accepted(each, array) for each in options))
    if annotation is NDArray:
        return "Any" if array == "ndarray" else array  # `np` also takes lists and numbers
    if origin is typing.Literal:
        return f"Literal{list(inner)} | {_accepted(str, array)}" if isinstance(inner[0], str) else "Any"
    if origin is tuple and inner[1:] == (...,):
        return f"{_accepted(inner[0], array)} | Sequence[{_accepted(inner[0], array)}]"
    if annotation in _PLAIN:  # `np` has names such as `bool` of its own
        return "builtins." * (array in ("ndarray", "Any") and hasattr(np, annotation.__name__)) + annotation.__name__
    return "None" if annotation is types.NoneType else annotation.__name__ if annotation in (Context, Symbol) else "Any"


def _returned(annotation: Any, array: str) -> str:
    options = _options(annotation)
    arrays = [each for each in options if isinstance(each, type) and issubclass(each, NDArray | Symbol)]
    if array == "Symbol" and (arrays or typing.get_origin(annotation) in (list, tuple)):
        return array  # also for several outputs
    if arrays:
        kind = array if arrays[0] is NDArray else arrays[0].__name__
        return kind if len(options) == 1 else f"{kind} | Any"
    if typing.get_origin(annotation) is list and typing.get_args(annotation) == (NDArray,):
        return f"list[{array}]"
    return _accepted(annotation, array) if annotation in _LITERAL else "Any"


class _Text(str):
    __repr__ = str.__str__


def _parameter(declared: inspect.Parameter, annotation: Any, array: str, makes_node: bool) -> inspect.Parameter:
    text, default = _accepted(Any if declared.name == "out" else annotation, array), declared.default
    if (
        makes_node
        and default is declared.empty
        and annotation is NDArray
        and declared.kind is not declared.VAR_POSITIONAL
    ):
        default = None  # it becomes a variable
    elif repr(default) in ("inf", "-inf", "nan") or not (default is declared.empty or isinstance(default, _LITERAL)):
        default = _Text("...")
    if default is None and not text.endswith(("None", "Any")):
        text += " | None"
    return declared.replace(annotation=_Text(text), default=default)


def function_stub(name: str, function: Any, array: str, method: bool = False) -> str:
    """`array` names the class that it works on."""
    body = inspect.unwrap(function)
    if not inspect.isfunction(body):
        return f"{name}: Callable[..., Any]"
    hints, is_operator, parameters = typing.get_type_hints(body), body is not function, list[inspect.Parameter]()
    makes_node = is_operator and array in ("Symbol", "Any")
    for declared in inspect.signature(body).parameters.values():
        each = _parameter(declared, hints.get(declared.name, Any), array, makes_node)
        if each.kind is each.POSITIONAL_OR_KEYWORD and method and not parameters:
            each = inspect.Parameter("self", each.kind)
        elif each.kind is each.POSITIONAL_OR_KEYWORD and each.default is each.empty:
            each = each.replace(default=_Text("...")) if any(x.default is not x.empty for x in parameters) else each
        parameters += [each] * (each.name[0] != "_")
    if is_operator and not any(each.kind is each.VAR_KEYWORD for each in parameters):
        added = [x for x in ("name", "attr" if makes_node else "out") if x not in hints]
        parameters += [inspect.Parameter(x, inspect.Parameter.KEYWORD_ONLY, default=None) for x in added]
        if makes_node or hasattr(function, "_in_mxnet"):  # attributes, or another name for the first input
            parameters.append(inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD))
    signature = inspect.Signature(parameters, return_annotation=_Text(_returned(hints.get("return", Any), array)))
    return f"def {name}{signature}:\n    {inspect.getdoc(function) or ''!r}"
