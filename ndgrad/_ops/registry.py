"""The one table of operators, from which `nd` and the array methods are made."""

import importlib
import inspect
import typing
from collections.abc import Callable, Iterable
from typing import Any

from ndgrad._core import operator as core
from ndgrad._core.array import NDArray, as_legacy
from ndgrad._ops.arguments import parameter
from ndgrad._ops.provenance import EXTRACTING, MASK_RULES
from ndgrad._ops.signatures import signature_of

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

OPERATORS: dict[str, "Operator"] = {}
METHODS: dict[str, "Operator"] = {}


class Operator(core.Operator):
    """A function whose annotations convert and check its arguments, with `out=` and named errors."""

    _array = "NDArray"

    def __init__(self, name: str, function: Callable[..., Any], *options: Any) -> None:
        super().__init__(name, function, *options)
        self.__name__ = self.__qualname__ = name.rpartition(".")[2]
        self.__doc__ = function.__doc__
        self._extracts, self._mask_rule = name in EXTRACTING, MASK_RULES.get(name, 0)

    @property
    def __signature__(self) -> inspect.Signature:
        return signature_of(self, self._array)

    def __repr__(self) -> str:
        return f"<operator {self._name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self._name,)

    def _parameter(self, name: str, annotation: Any, default: Any) -> core.Parameter:
        return parameter(name, annotation, default)

    def _describe(self) -> tuple[tuple[core.Parameter, ...], core.Parameter | None, int, dict[str, core.Parameter]]:
        """The positional and variadic parameters, the place of `out`, and the parameters by name.

        This waits for the first call, to keep import fast.
        """
        hints = typing.get_type_hints(self.__wrapped__)
        positional, variadic, named = [], None, {}
        for name, declared in inspect.signature(self.__wrapped__).parameters.items():
            converter = self._parameter(name, hints[name], declared.default)
            if declared.kind is declared.VAR_POSITIONAL:
                variadic = converter
                continue
            named[name] = converter
            if declared.kind is not declared.KEYWORD_ONLY:
                positional.append(converter)
        out_at = -1 if variadic else list(named).index("out") if "out" in named else len(positional)
        return tuple(positional), variadic, out_at, named

    def _take_out(self, args: Arguments, kwargs: Keywords, out: Any, at: int) -> tuple[Arguments, Keywords, Any]:
        """For an `out` that is given by position, after the function's own arguments."""
        if len(args) > at + 1 or out is not None:
            raise TypeError(f"takes at most {at} arguments and out, got {len(args)}")
        return args[:at], kwargs, args[at]

    def _inherit(self, out: Any, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        """An operator that makes an array from nothing takes from `out` the shape, dtype and context it lacks."""
        code = self.__wrapped__.__code__
        names = code.co_varnames[: code.co_argcount]
        first = out[0] if isinstance(out, list | tuple) and out else out
        given = dict(zip(names, args, strict=False)) | kwargs
        wanted = self._inherited(names, given) if isinstance(first, NDArray) else ()
        unset = {
            name: getattr(as_legacy(first), name) for name in wanted if name in names and given.get(name) in (None, ())
        }
        return ((), given | unset) if unset else (args, kwargs)

    def _inherited(self, names: tuple[str, ...], given: Keywords) -> tuple[str, ...]:
        return ("shape", "dtype", "ctx") if "ctx" in names else ()


def _find(name: str) -> Operator:
    if name not in OPERATORS:
        importlib.import_module("ndgrad._ops.np")
    return OPERATORS[name]


def enter(made: Operator, aliases: Iterable[str]) -> Operator:
    for each in (made._name, *aliases):
        if OPERATORS.setdefault(each, made) is not made:
            raise ValueError(f"operator {each} is defined twice")
    return made


def operator(
    name: str, *aliases: str, method: bool = False, kind: type[Operator] = Operator
) -> Callable[[Callable[..., Any]], Operator]:
    """Register a function as `nd.<name>`, and with `method` as `NDArray.<name>` too."""

    def register(function: Callable[..., Any]) -> Operator:
        made = enter(kind(name, function), aliases)
        if method:
            METHODS[name] = made
        return made

    return register


def public(module: str = "") -> dict[str, Operator]:
    """Those of `nd`, or of a module under it. Only graphs name the others, whose names start with an underscore."""
    parts = [(name.rpartition("."), each) for name, each in OPERATORS.items()]
    return {name: each for (where, _, name), each in parts if where == module and name[0] != "_"}


def internal() -> dict[str, Operator]:
    return {name: each for name, each in OPERATORS.items() if name[0] == "_"}


def images() -> dict[str, Operator]:
    """Those of `nd.image`."""
    return {name.removeprefix("_image_"): each for name, each in OPERATORS.items() if name.startswith("_image_")}
