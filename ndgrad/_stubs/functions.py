"""The text of one function's stub."""

import inspect
import re
import types
from typing import Any

from ndgrad import numpy as np
from ndgrad._ops.help import Text, plain_signature, shown_signature

HEADER = """# Written by the build.
# mypy: ignore-errors
import builtins
from collections.abc import Callable, Sequence
from typing import Any, Literal

from ndgrad._core.array import NDArray, ndarray
from ndgrad.context import Context
from ndgrad.symbol._symbol import Symbol
"""


def _type(text: Any, array: str) -> Any:
    """`np` has names such as `bool` of its own."""
    taken = [each for each in ("bool", "int", "float", "str") if hasattr(np, each)]
    if not (taken and isinstance(text, Text) and array in ("ndarray", "Any")):
        return text
    return Text(re.sub(rf"(?<!')\b({'|'.join(taken)})\b(?!')", r"builtins.\1", text))


def _parameter(declared: inspect.Parameter, array: str) -> inspect.Parameter:
    default = declared.default
    is_literal = isinstance(default, int | float | str | types.NoneType) and repr(default) not in ("inf", "-inf", "nan")
    default = default if is_literal or default is declared.empty else Text("...")
    return declared.replace(annotation=_type(declared.annotation, array), default=default)


def function_stub(name: str, function: Any, array: str, method: bool = False) -> str:
    if hasattr(function, "_definition"):
        shown = shown_signature(function._definition, array)
    elif inspect.isfunction(function):
        shown = plain_signature(function, array)
    else:
        return f"{name}: Callable[..., Any]"
    parameters = [_parameter(each, array) for each in shown.parameters.values()]
    if method and parameters[0].kind is inspect.Parameter.POSITIONAL_OR_KEYWORD:
        parameters[0] = inspect.Parameter("self", parameters[0].kind)
    signature = inspect.Signature(parameters, return_annotation=_type(shown.return_annotation, array))
    return f"def {name}{signature}:\n    {inspect.getdoc(function) or ''!r}"
