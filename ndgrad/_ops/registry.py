"""The one table of operators, from which `nd` and the array methods are made."""

import inspect
import typing
from collections.abc import Callable
from typing import Any

from ndgrad._core import operator as core
from ndgrad._core.array import NDArray
from ndgrad._ops.arguments import parameter

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

OPERATORS: dict[str, "Operator"] = {}
METHODS: dict[str, "Operator"] = {}


class Operator(core.Operator):
    """A function whose annotations convert and check its arguments, with `out=` and named errors."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        super().__init__(name, function)
        self.__name__ = self.__qualname__ = name
        self.__doc__ = function.__doc__

    def __repr__(self) -> str:
        return f"<operator {self._name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self._name,)

    def _describe(self) -> tuple[tuple[core.Parameter, ...], core.Parameter | None, dict[str, core.Parameter]]:
        """The positional, variadic and named parameters. This waits for the first call, to keep import fast."""
        hints = typing.get_type_hints(self.__wrapped__)
        positional, variadic, named = [], None, {}
        for name, declared in inspect.signature(self.__wrapped__).parameters.items():
            converter = parameter(name, hints[name], declared.default)
            if declared.kind is declared.VAR_POSITIONAL:
                variadic = converter
                continue
            named[name] = converter
            if declared.kind is not declared.KEYWORD_ONLY:
                positional.append(converter)
        return tuple(positional), variadic, named

    def _inherit(self, out: Any, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        """An operator that makes an array from nothing takes from `out` the shape, dtype and context it lacks."""
        code = self.__wrapped__.__code__
        names = code.co_varnames[: code.co_argcount]
        first = out[0] if isinstance(out, list | tuple) and out else out
        given = dict(zip(names, args, strict=False)) | kwargs
        wanted = self._inherited(names, given) if isinstance(first, NDArray) else ()
        unset = {name: getattr(first, name) for name in wanted if name in names and given.get(name) in (None, ())}
        return ((), given | unset) if unset else (args, kwargs)

    def _inherited(self, names: tuple[str, ...], given: Keywords) -> tuple[str, ...]:
        return ("shape", "dtype", "ctx") if "ctx" in names else ()


def _find(name: str) -> Operator:
    return OPERATORS[name]


def operator(
    name: str, *aliases: str, method: bool = False, kind: type[Operator] = Operator
) -> Callable[[Callable[..., Any]], Operator]:
    """Register a function as `nd.<name>`, and with `method` as `NDArray.<name>` too."""

    def register(function: Callable[..., Any]) -> Operator:
        made = kind(name, function)
        for each in (name, *aliases):
            if OPERATORS.setdefault(each, made) is not made:
                raise ValueError(f"operator {each} is defined twice")
        if method:
            METHODS[name] = made
        return made

    return register


def public() -> dict[str, Operator]:
    """The others, whose names start with an underscore, are those that only MXNet's graphs name."""
    return {name: each for name, each in OPERATORS.items() if name[0] != "_"}


def internal() -> dict[str, Operator]:
    return {name: each for name, each in OPERATORS.items() if name[0] == "_"}
