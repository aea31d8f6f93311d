"""The symbols of `sym.np`, and its functions, which are made from those of `np`."""

import numbers
import re
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

from ndgrad._base.errors import REPORTED, InvalidType, report
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import kind_of
from ndgrad._graph.ir import Entry, is_note, stored_key
from ndgrad._graph.np_call import NO_ARRAYS, OWN_PREFIX, call_of
from ndgrad._ops.help import document
from ndgrad._ops.np.index import key_text
from ndgrad._ops.np.keywords import call_with_shared, shared_keywords
from ndgrad._ops.np.methods import ARITHMETIC, COMPARISONS, UNARY, shared_methods
from ndgrad._ops.np.promotion import checked_source, nearest_dtype
from ndgrad._ops.np.registry import NumPyOperator
from ndgrad._ops.np.stored import INPUT
from ndgrad._ops.registry import OPERATORS, methods, public
from ndgrad.attribute import AttrScope
from ndgrad.name import NameManager
from ndgrad.symbol._as_array import in_place, sliced, view_of
from ndgrad.symbol._compose import make
from ndgrad.symbol._symbol import Symbol, load_json, only_output
from ndgrad.symbol._tracing import connect


class _Symbol(Symbol):
    """A symbol that behaves as an `np` array does. With one output, indexing picks elements and not that output."""

    __array_ufunc__ = None  # NumPy's operators then defer to ours

    def __getitem__(self, index: Any) -> Any:
        if len(self._heads) > 1 or isinstance(index, str):
            return super().__getitem__(index)
        items = index if isinstance(index, tuple) else (index,)
        if items and all(type(each) in (int, slice) for each in items):  # as MXNet's graphs hold it
            part = sliced(self, items)
            codes = [-3 if type(each) is int else -2 for each in items]
            return view_of(self, find("reshape", "npx")(part, (*codes, -4)) if -3 in codes else part)
        key = key_text(items)
        arrays = [each for each in items if key_text((each,)) == '["index"]']
        part = find("_getitem")(self, arrays, key)
        return part if arrays else view_of(self, part)

    def __len__(self) -> int:
        """Refused for one output, since an array's length and items are its rows."""
        if len(self._heads) == 1:
            raise InvalidType(f"{self!r} has no length or items, since a graph does not know its rows; use np.split")
        return len(self._heads)

    def __iter__(self) -> Iterator[Symbol]:
        len(self)
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_json, super().__reduce__()[1]

    @property
    def num_outputs(self) -> int:
        return len(self._heads)

    def astype(
        self, dtype: Any, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> Symbol:
        if order not in ("C", "F", "A", "K") or casting != "unsafe":
            raise InvalidType("astype: a symbol takes only casting='unsafe', and an order of 'C', 'F', 'A' or 'K'")
        cast = make("Cast", "cast", self, dtype)
        return cast if copy else view_of(self, cast)

    def detach(self) -> Symbol:
        return view_of(self, make("BlockGrad", "blockgrad", self))

    def sort(self, *args: Any, **kwargs: Any) -> None:
        raise InvalidType("an array's sort works in place, which a graph cannot; use np.sort")


def _load_json(text: str) -> Symbol:
    return load_json(text).as_np_ndarray()


def symbols_among(value: Any) -> list[Symbol]:
    if isinstance(value, list | tuple):
        return [found for each in value if not isinstance(each, float | int) for found in symbols_among(each)]
    return [value] if isinstance(value, Symbol) else []


def constant(host: numpy.ndarray, dtype: Any, beside: Sequence[Symbol] = ()) -> Symbol:
    made = find("_constant")(host.tolist(), dtype, *[beside] * bool(beside))
    return made if host.size else made.reshape(host.shape)


def as_symbol(value: Any, beside: Sequence[Symbol]) -> Symbol:
    """What `array_like` is to arrays."""
    if isinstance(value, Symbol):
        return value
    if inside := symbols_among(value):
        return find("stack")([as_symbol(each, inside) for each in value])
    if isinstance(value, NDArray):
        raise TypeError(NO_ARRAYS)
    host = checked_source(value)
    if kind_of(host.dtype) != "f":
        return constant(host, nearest_dtype(host.dtype))
    return constant(host, nearest_dtype(host.dtype) if isinstance(value, numpy.ndarray) else None, beside)


def _needs_node(value: Any) -> bool:
    """Whether the nested lists of an attribute would lose a NumPy array's dtype or shape."""
    if not isinstance(value, numpy.ndarray) or not value.ndim:
        return False
    return not (value.dtype in (numpy.int64, numpy.bool_) and value.size)


def _compose(operator: NumPyOperator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name, attr, signature = kwargs.pop("name", None), kwargs.pop("attr", None), operator._definition.signature
    notes = {stored_key(key): str(kwargs.pop(key)) for key in list(kwargs) if is_note(stored_key(key))}
    if refused := [key for key in attr or () if not is_note(stored_key(key))]:
        raise ValueError(f"a key of attr must look like __this__, and {refused[0]!r} does not")
    out = kwargs.pop("out", None)
    given = signature.python.bind(*args, **kwargs).arguments
    if type(given.get("out")) is bool:  # MXNet's reductions have keepdims there
        given["keepdims"] = given.pop("out")
    if given.pop("out", out) is not None:
        raise TypeError("a symbol takes no out")
    given.pop("ctx", None)  # a graph runs wherever it is bound
    rewrite = None if name or attr or notes else operator._definition.rewrite
    if rewrite and (other := rewrite(_NP, types.SimpleNamespace(**signature.defaults | given))) is not None:
        return other
    entries: dict[str, Iterator[Entry]] = {}
    beside = symbols_among(list(given.values()))
    for key, value in given.items():
        if key not in signature.arrays:
            if symbols_among(value):
                raise TypeError(f"{key} cannot be a symbol")
            continue
        if key in signature.lists and isinstance(value, Symbol):
            raise TypeError(f"{key} must be a list, since a graph does not know how many rows a symbol has")
        items = value if key in signature.lists and isinstance(value, list | tuple | numpy.ndarray) else [value]
        if symbols_among(value) or any(map(_needs_node, items)):
            entries[key] = iter([only_output(key, as_symbol(each, beside)) for each in items])
            given[key] = (INPUT,) * len(items) if key in signature.lists else INPUT
    call = call_of(operator, given)
    by_function = call.schema.name.startswith((OWN_PREFIX, "_linalg"))
    hint = re.sub(r"^_(np[ix]?_)?", "", operator.__name__ if by_function else call.schema.name)
    scoped = {stored_key(key): text for key, text in AttrScope.current.get(attr).items() if is_note(stored_key(key))}
    node = connect(NameManager.current.get(name, hint), call, scoped | notes, [next(entries[x]) for x in call.inputs])
    return _Symbol(node.outputs())._apart() if call.gives_list else _Symbol(node.outputs())


def function_for(operator: Any) -> Callable[..., Any]:
    definition = operator._definition

    def function(*args: Any, **kwargs: Any) -> Any:
        if definition.takes_numbers and args and not kwargs and all(isinstance(x, numbers.Real) for x in args):
            return operator(*args)
        if not args and definition.first in kwargs:
            args = (kwargs.pop(definition.first),)
        try:
            if not shared_keywords(definition).isdisjoint(kwargs):
                return call_with_shared(definition, function, find, args, kwargs, None)
            return _compose(operator, args, dict(kwargs))
        except REPORTED as error:
            raise report(error, operator._name, args, kwargs) from None

    document(function, operator.__name__, definition, "Any")
    return function


def find(name: str, module: str = "np") -> Callable[..., Any]:
    return function_for(OPERATORS[f"{module}.{name}"])


def functions(module: str) -> dict[str, Callable[..., Any]]:
    return {name: function_for(operator) for name, operator in public(module).items()}


def namespace(module: str) -> Any:
    made = types.ModuleType(f"ndgrad.symbol.{module}")
    vars(made).update(functions(module))
    return made


def _infix(function: Callable[..., Any], reflected: bool) -> Callable[[Any, Any], Any]:
    def infix(self: Any, other: Any) -> Any:
        if type(other) is Symbol:
            raise InvalidType("a sym symbol and an np symbol do not combine; use as_np_ndarray() or as_nd_ndarray()")
        if not isinstance(other, Symbol | int | float | list | tuple | numpy.generic | numpy.ndarray):
            return NotImplemented
        return function(other, self) if reflected else function(self, other)

    return infix


_NP = namespace("np")  # for rewrites, which lie below symbols
_NP.is_symbol = lambda value: isinstance(value, Symbol)
_NP.random = types.SimpleNamespace(**functions("np.random"), positions=find("_positions", "np.random"))
for _special, _name in (ARITHMETIC | COMPARISONS).items():
    setattr(_Symbol, f"__{_special}__", _infix(find(_name), False))
    if _special in ARITHMETIC:
        setattr(_Symbol, f"__r{_special}__", _infix(find(_name), True))
        if _special != "divmod":
            setattr(_Symbol, f"__i{_special}__", in_place(_special))
_MEMBERS = {name: function_for(each) for name, each in methods("np").items()} | shared_methods(find)
for _name, _member in (_MEMBERS | {f"__{key}__": find(name) for key, name in UNARY.items()}).items():
    setattr(_Symbol, _name, _member)
