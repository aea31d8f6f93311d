"""The functions of `sym` that are not one operator each, or whose arguments differ from those in `nd`."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy

from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._core.dtypes import as_dtype, row_of
from ndgrad._core.modes import is_np_shape
from ndgrad._formats.files import naming
from ndgrad._graph.custom import CustomCall
from ndgrad._graph.infer_shapes import has_ambiguous_shape
from ndgrad._graph.ir import INTERFACE, Node, is_note, stored_key
from ndgrad._ops.arguments import as_shape
from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.shared.storage import DENSE, STYPES, checked_stype
from ndgrad.attribute import AttrScope
from ndgrad.name import NameManager
from ndgrad.symbol._compose import make
from ndgrad.symbol._symbol import Symbol, only_output
from ndgrad.symbol._tracing import connect

FUNCTIONS: dict[str, Callable[..., Any]] = {}


def _export(function: Any) -> Any:
    function.__module__ = "ndgrad.symbol"
    function.__doc__ = function.__doc__ or OPERATORS[function.__name__].__doc__
    FUNCTIONS[function.__name__] = function
    return function


@_export
def var(
    name: str,
    attr: dict[str, str] | None = None,
    shape: Any = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: Any = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """A variable. Inference starts from its `shape` and `dtype`; the other arguments become attributes."""
    if not isinstance(name, str):
        raise InvalidType(f"a variable's name must be a string, got {name!r}")
    with naming(f"variable {name!r}"):
        if wrong := [key for key in kwargs if not is_note(key)]:
            raise ValueError(f"unknown argument {wrong[0]!r}; an attribute of your own must be named like __this__")
        stated = dict(
            __shape__=None if shape is None else as_shape(shape),
            __dtype__=None if dtype is None else row_of(dtype).mxnet_code,
            __init__=init if init is None or isinstance(init, str) else init.dumps(),
            __storage_type__=stype and STYPES.index(checked_stype(stype)),
            __lr_mult__=lr_mult,
            __wd_mult__=wd_mult,
        )
        notes = AttrScope.current.get(attr) | {key: each for key, each in (stated | kwargs).items() if each is not None}
    texts = {stored_key(key): str(each) for key, each in notes.items()}
    if is_np_shape() and has_ambiguous_shape(texts):
        texts[INTERFACE] = "np"
    return Symbol(Node(name, texts).outputs())


FUNCTIONS["Variable"] = var


@_export
def Group(symbols: Iterable[Symbol], create_fn: type[Symbol] | None = None) -> Symbol:
    """One symbol with the outputs of all."""
    symbols = [symbols] if isinstance(symbols, Symbol) else list(symbols) if isinstance(symbols, Iterable) else []
    if not symbols or not all(isinstance(each, Symbol) for each in symbols):
        raise InvalidType("Group needs a list of at least one Symbol, and nothing else")
    kinds = {type(each) for each in symbols}
    kind = create_fn or (kinds.pop() if len(kinds) == 1 else Symbol)
    return kind(tuple([head for each in symbols for head in each._heads]))._as_list()


@_export
def zeros(shape: Any, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Zeros. A length of 0 is inferred from the consumers, as for an RNN's first state."""
    stype = checked_stype(kwargs.pop("stype", None))
    made = make("zeros", "_zeros", shape=shape, dtype=dtype, **kwargs)
    return made if stype == DENSE else make("cast_storage", "cast_storage", made, stype=stype)


FUNCTIONS["empty"] = zeros


@_export
def ones(shape: Any, dtype: Any = None, **kwargs: Any) -> Symbol:
    return make("ones", "_ones", shape=shape, dtype=dtype, **kwargs)


@_export
def full(shape: Any, val: float | Symbol, dtype: Any = None, **kwargs: Any) -> Symbol:
    if isinstance(val, Symbol):
        return make("broadcast_mul", "_full", ones(shape, dtype, **kwargs), make("Cast", "cast", val, as_dtype(dtype)))
    return make("_full", "_full", shape=shape, value=val, dtype=dtype, **kwargs)


@_export
def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    name: str | None = None,
    dtype: Any = None,
    **kwargs: Any,
) -> Symbol:
    return make("arange", "_arange", start, stop, step, repeat, bool(infer_range), dtype=dtype, name=name, **kwargs)


@_export
def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    name: str | None = None,
    dtype: Any = None,
    **kwargs: Any,
) -> Symbol:
    return make("linspace", "_linspace", start, stop, num, endpoint, dtype=dtype, name=name, **kwargs)


@_export
def eye(N: int, M: int = 0, k: int = 0, dtype: Any = None, **kwargs: Any) -> Symbol:
    return make("eye", "_eye", N, M, k, dtype=dtype, **kwargs)


def _like(name: str) -> None:
    def like(data: Symbol | None = None, dtype: Any = None, **kwargs: Any) -> Symbol:
        # MXNet would read a dtype from a file, and ignore it.
        return make(name, name, data if dtype is None else make("Cast", "cast", data, dtype), **kwargs)

    like.__name__ = like.__qualname__ = name
    _export(like)


_like("zeros_like")
_like("ones_like")


@_export
def split_v2(ary: Symbol, indices_or_sections: Any, axis: int = 0, squeeze_axis: bool = False, **kwargs: Any) -> Symbol:
    if isinstance(indices_or_sections, numbers.Integral):
        if indices_or_sections < 1:
            raise InvalidValue(f"split_v2: cannot split into {indices_or_sections} parts")
        return make("_split_v2", "_split_v2", ary, (), axis, squeeze_axis, indices_or_sections, **kwargs)
    return make("_split_v2", "_split_v2", ary, (0, *as_shape(indices_or_sections)), axis, squeeze_axis, 0, **kwargs)


@_export
def histogram(a: Symbol, bins: Symbol | int = 10, range: Any = None, **kwargs: Any) -> Symbol:
    given = dict(bins=bins) if isinstance(bins, Symbol) else dict(bin_cnt=bins)
    return make("_histogram", "_histogram", a, **given, **({} if range is None else dict(range=range)), **kwargs)


@_export
def concatenate(arrays: Sequence[Symbol], axis: int = 0, always_copy: bool = True, **kwargs: Any) -> Symbol:
    return arrays[0] if len(arrays) == 1 and not always_copy else make("concat", "concat", *arrays, dim=axis, **kwargs)


@_export
def Custom(*data: Symbol, name: str | None = None, attr: dict[str, str] | None = None, **kwargs: Any) -> Symbol:
    """The operator that `operator.register` has named `op_type`. Its inputs may also be given by name."""
    named = {key: kwargs.pop(key) for key in list(kwargs) if isinstance(kwargs[key], Symbol)}
    given = AttrScope.current.get(attr) | kwargs
    notes = {stored_key(key): str(given.pop(key)) for key in list(given) if is_note(stored_key(key))}
    with naming("Custom"):
        call = CustomCall({key: each for key, each in given.items() if each is not None})
        symbols = [*data, *[named.pop(role, None) for role in call.inputs[len(data) :]]]
        if named:
            raise ValueError(f"its inputs are {', '.join(call.inputs)}, and not {min(named)} as well")
        entries = [None if each is None else only_output("an input", each) for each in symbols]
        node = connect(NameManager.current.get(name, "custom"), call, notes, entries)
    return type(symbols[0])(node.outputs()) if symbols and symbols[0] is not None else Symbol(node.outputs())


# Operators on two operands, of which one may be a number.

_MIRRORED = dict(
    minus="rminus", div="rdiv", mod="rmod", power="rpower",
    greater="lesser", greater_equal="lesser_equal", lesser="greater", lesser_equal="greater_equal",
)  # fmt: skip
_ELEMENTWISE = dict(plus="elemwise_add", minus="elemwise_sub", mul="elemwise_mul", div="elemwise_div")
# MXNet's automatic names for these scalar forms have no inner underscore.
_RUN_TOGETHER = {*_ELEMENTWISE, "rminus", "rdiv", "mod", "rmod", "power", "rpower", "maximum", "minimum", "hypot"}


def combine(kind: str, left: Any, right: Any, broadcasting: str | None = None, **kwargs: Any) -> Any:
    """Two symbols must have one shape, unless a `broadcasting` operator is given."""
    if isinstance(left, Symbol) and isinstance(right, Symbol):
        operator = broadcasting or _ELEMENTWISE.get(kind, f"_{kind}")
        return make(operator, broadcasting or f"_{kind}", left, right, **kwargs)
    if not isinstance(left, Symbol):
        kind, left, right = _MIRRORED.get(kind, kind), right, left
    if not isinstance(left, Symbol) or not isinstance(right, numbers.Real | numpy.bool_):
        raise InvalidType(f"a Symbol combines with a Symbol or a number, not with {type(right).__name__}")
    hint = f"_{kind}scalar" if kind in _RUN_TOGETHER else f"_{kind}_scalar"
    return make(f"_{kind}_scalar", hint, left, scalar=right, **kwargs)


def _binary(names: str, kind: str, broadcasting: str | None = None) -> None:
    on_numbers = OPERATORS.get(names.split()[0], numpy.hypot)

    def binary(left: Any = None, right: Any = None, **kwargs: Any) -> Any:
        operands: list[Any] = []
        for given, other_names in (left, ("lhs", "base")), (right, ("rhs", "exp")):
            values = [given] * (given is not None) + [kwargs.pop(key) for key in other_names if key in kwargs]
            if len(values) != 1:
                side = "right" if operands else "left"
                raise InvalidType(f"{binary.__name__} takes two operands, and got {len(values)} for the {side} one")
            operands += values
        if all(isinstance(each, numbers.Real) for each in operands):
            return on_numbers(*operands)
        return combine(kind, operands[0], operands[1], broadcasting, **kwargs)

    binary.__name__ = binary.__qualname__ = names.split()[0]
    binary.__doc__ = OPERATORS.get(binary.__name__, OPERATORS["broadcast_hypot"]).__doc__
    FUNCTIONS.update(dict.fromkeys(names.split(), _export(binary)))


# MXNet's `sym` has the first four, for operands of one shape. The rest broadcast, as they do in `nd`.
for _name in "maximum", "minimum", "hypot", "power pow":
    _binary(_name, _name.split()[0])
_binary("add", "plus", "broadcast_add")
_binary("subtract", "minus", "broadcast_sub")
_binary("multiply", "mul", "broadcast_mul")
_binary("divide true_divide", "div", "broadcast_div")
_binary("modulo", "mod", "broadcast_mod")
for _name in [
    "equal",
    "not_equal",
    "greater",
    "greater_equal",
    "lesser",
    "lesser_equal",
    "logical_and",
    "logical_or",
    "logical_xor",
]:
    _binary(_name, _name, f"broadcast_{_name}")
