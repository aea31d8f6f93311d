"""Turns what users pass into the types that an operator's annotations name.

MXNet sends every parameter through text, so programs also pass "(3, 3)", "True" or a NumPy number.
"""

import json
import numbers
import re
import sys
import types
import typing
from collections.abc import Callable
from typing import Any, Literal

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.device import device_of
from ndgrad._core.dtypes import as_dtype
from ndgrad._core.operator import Parameter
from ndgrad._core.shapes import normalize_axis
from ndgrad._core.write import needs_gradient
from ndgrad._ops.shared.conversion import values_of
from ndgrad._primitives.layout import is_float
from ndgrad.context import Context, current_context

Converter = Callable[[Any], Any]
_WORDS = {"true": True, "false": False, "none": None}
_IN_JSON = {"(": "[", ")": "]", "True": "true", "False": "false", "None": "null", "nan": "NaN", "inf": "Infinity"}


def members(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return typing.get_args(annotation) if is_union else (annotation,)


def parsed(value: Any) -> Any:
    if isinstance(value, NDArray):
        if is_float(value) and (value.ndim or needs_gradient(value)):
            raise TypeError("got an NDArray, whose gradient would be lost; use asscalar()")
        value = values_of(value)
    if isinstance(value, numpy.generic | numpy.ndarray):
        return value.tolist()
    return _from_text(value) if isinstance(value, str) else value


def _atom(text: str) -> Any:
    word = text.strip().lower()
    if word in _WORDS:
        return _WORDS[word]
    if re.fullmatch(r"[+-]?\d{1,400}l?", word):
        return int(word.removesuffix("l"))
    return float(word.removesuffix("f") if re.search(r"[\d.]f$", word) else word)


def _nested(text: str) -> Any:
    spelled = re.sub(r"[A-Za-z]{3,}|[()]", lambda match: _IN_JSON.get(match[0], match[0]), text)
    return json.loads(re.sub(r",\s*]", "]", spelled))


def _from_text(text: str) -> Any:
    """A number, a truth value, None or sequences of them. Any other text stays as it is."""
    bare = text.strip()
    try:
        if bare[:1] + bare[-1:] not in ("()", "[]"):
            return _atom(bare)
        if "(" in bare[1:] or "[" in bare[1:]:
            return _nested(bare)
        items = bare[1:-1].split(",")
        return tuple(map(_atom, items if items[-1].strip() else items[:-1]))
    except (ValueError, RecursionError):
        return text


def _is_none(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip() == "None")


def _array(value: Any) -> NDArray:
    if not isinstance(value, NDArray):
        raise TypeError(f"expected an NDArray, got {type(value).__name__}")
    return as_nd(value)


def _integer(value: Any) -> int:
    value = parsed(value)
    if isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise TypeError(f"expected an integer, got {value!r}")


def _number(value: Any) -> float:
    """An integer stays one, so that it reaches an int64 array exactly."""
    if type(value) is not int:
        value = parsed(value)
        if not isinstance(value, numbers.Real):
            raise TypeError(f"expected a number, got {value!r}")
        if not isinstance(value, numbers.Integral):
            return float(value)
        value = int(value)
    if value.bit_length() >= sys.float_info.max_exp:
        raise ValueError("the integer is beyond the range of float64")
    return value


def _boolean(value: Any) -> bool:
    value = parsed(value)
    if value not in (0, 1):
        raise TypeError(f"expected True or False, got {value!r}")
    return bool(value)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a string, got {value!r}")
    return value


def as_context(value: Any) -> Context:
    """A Context, also from its text, such as 'cpu(0)'."""
    if isinstance(value, str) and (match := re.fullmatch(r"(\w+)\((\d+)\)", value)):
        return Context(match[1], int(match[2]))
    if not isinstance(value, Context):
        raise TypeError(f"expected a Context, got {value!r}")
    return value


def _sequence(item: Converter) -> Converter:
    def convert(value: Any) -> tuple[Any, ...]:
        if type(value) is int and item is _integer:
            return (value,)
        if type(value) is not tuple:
            value = parsed(value)
            if not isinstance(value, list | tuple | range):
                value = (value,)
        return tuple([each if type(each) is int and item is not _array else item(each) for each in value])

    return convert


def _choice(options: tuple[Any, ...]) -> Converter:
    def convert(value: Any) -> Any:
        if type(value) is type(options[0]) and value in options:
            return value
        chosen = value.strip() if isinstance(options[0], str) and isinstance(value, str) else parsed(value)
        if not isinstance(chosen, str | int) or chosen not in options:
            raise ValueError(f"expected one of {', '.join(map(repr, options))}, got {value!r}")
        return chosen

    return convert


def _union(members: tuple[Any, ...]) -> Converter:
    converters = [_converter(member) for member in members if member not in (types.NoneType, NDArray)]

    def convert(value: Any) -> Any:
        if types.NoneType in members and _is_none(value):
            return None
        if NDArray in members and (isinstance(value, NDArray) or not converters):
            return _array(value)
        for each in converters[:-1]:
            try:
                return each(value)
            except TypeError:
                continue
        return converters[-1](value)

    return convert


_SIMPLE: dict[Any, Converter] = {
    NDArray: _array,
    int: _integer,
    float: _number,
    bool: _boolean,
    str: _text,
    DType: as_dtype,
    Context: as_context,
    Any: lambda value: value,
    types.NoneType: lambda value: None,  # the place of `out` in a signature
}
as_shape: Callable[[Any], Shape] = _sequence(_integer)


def _converter(annotation: Any) -> Converter:
    if annotation in _SIMPLE:
        return _SIMPLE[annotation]
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return _choice(members)
    return _sequence(_converter(members[0])) if origin is tuple else _union(members)


def converter(name: str, annotation: Any, default: Any) -> Converter:
    """For one parameter. None stands for a default that is a dtype or an empty tuple."""
    convert = _converter(annotation)
    none_is_default = default == () or default in (numpy.float32, numpy.int32)

    def named(value: Any) -> Any:
        try:
            return default if none_is_default and _is_none(value) else convert(value)
        except (TypeError, ValueError) as error:
            raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{name}: {error}") from None

    return named


def parameter(name: str, annotation: Any, default: Any) -> Parameter:
    candidates = (annotation, *(typing.get_args(annotation) if isinstance(annotation, types.UnionType) else ()))
    plain = next((each for each in candidates if each in (NDArray, int, float, bool)), None)
    return Parameter(plain, converter(name, annotation, default))


def device(ctx: Context | None) -> Context:
    """The context for a new array, after checking that arrays can live there."""
    ctx = current_context() if ctx is None else ctx
    device_of(ctx)
    return ctx


def normalize_axes(axes: Shape, ndim: int) -> Shape:
    """Distinct axes counted from the front, in the order given."""
    counted = tuple([normalize_axis(axis, ndim) for axis in axes])
    if len(counted) > 1 and len(set(counted)) != len(counted):
        raise ValueError(f"axes {axes} name an axis twice")
    return counted


def check_count(name: str, stated: int | None, arrays: tuple[NDArray, ...]) -> None:
    """Variadic operators need an array, and MXNet lets callers also state how many there are."""
    if not arrays:
        raise ValueError("needs at least one array")
    if stated not in (None, len(arrays)):
        raise ValueError(f"{name} is {stated}, but {len(arrays)} arrays were given")
