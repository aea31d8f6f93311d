"""Symbol's methods that are operators, and Python's operators on symbols."""

import functools
import numbers
from typing import Any

from ndgrad._core.scopes import current_tracing
from ndgrad._ops.registry import methods
from ndgrad.symbol._as_array import in_place, part, view_of
from ndgrad.symbol._compose import make
from ndgrad.symbol._functions import combine
from ndgrad.symbol._symbol import Symbol
from ndgrad.symbol.op import _ALL

for _name in *methods(), "flatten", "expand_dims", "squeeze", "broadcast_like":
    setattr(Symbol, _name, _ALL[_name])


@functools.wraps(_ALL["reshape"])
def _reshape(self: Symbol, *args: Any, **kwargs: Any) -> Symbol:
    if current_tracing() and len(args) > 1 and all(isinstance(each, numbers.Integral) for each in args):
        args = (args,)  # an array's method takes separate lengths, where the operator has `reverse`
    return view_of(self, _ALL["reshape"](self, *args, **kwargs))


def as_np_ndarray(self: Symbol) -> Symbol:
    """The same outputs, with the methods and infix forms of `sym.np`."""
    from ndgrad.symbol._numpy import _Symbol  # only now, as it imports all of `np`

    return _Symbol(self._heads)


def _infix(special: str, kind: str, reflected: bool = True) -> None:
    setattr(Symbol, f"__{special}__", lambda self, other: combine(kind, self, other))
    if reflected:
        setattr(Symbol, f"__r{special}__", lambda self, other: combine(kind, other, self))


for _special, _kind in dict(add="plus", sub="minus", mul="mul", truediv="div", mod="mod", pow="power").items():
    _infix(_special, _kind)
    if _special != "pow":  # `**=` makes a new nd array too
        setattr(Symbol, f"__i{_special}__", in_place(_special))
_COMPARISONS = dict(eq="equal", ne="not_equal", gt="greater", ge="greater_equal", lt="lesser", le="lesser_equal")
for _special, _kind in _COMPARISONS.items():
    _infix(_special, _kind, reflected=False)

_OTHERS: dict[str, Any] = dict(astype=_ALL["cast"], __abs__=_ALL["abs"], __neg__=lambda self: self * -1.0)
_OTHERS |= dict(reshape=_reshape, as_np_ndarray=as_np_ndarray, _part=part, _copied=_ALL["BlockGrad"])
# MXNet names this node unlike that of `sym.power`.
_OTHERS["__rpow__"] = lambda self, other: make("_rpower_scalar", "_rpower_scalar", self, scalar=other)
for _name, _method in _OTHERS.items():
    setattr(Symbol, _name, _method)
