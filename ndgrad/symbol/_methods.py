"""Symbol's methods that are operators, and Python's operators on symbols."""

from typing import Any

from ndgrad._ops.registry import METHODS
from ndgrad.symbol._compose import make
from ndgrad.symbol._functions import combine
from ndgrad.symbol._symbol import Symbol
from ndgrad.symbol.op import _ALL

for _name in *METHODS, "reshape", "flatten", "expand_dims", "squeeze", "broadcast_like":
    setattr(Symbol, _name, _ALL[_name])


def _infix(special: str, kind: str, reflected: bool = True) -> None:
    setattr(Symbol, f"__{special}__", lambda self, other: combine(kind, self, other))
    if reflected:
        setattr(Symbol, f"__r{special}__", lambda self, other: combine(kind, other, self))


for _special, _kind in dict(add="plus", sub="minus", mul="mul", truediv="div", mod="mod", pow="power").items():
    _infix(_special, _kind)
_COMPARISONS = dict(eq="equal", ne="not_equal", gt="greater", ge="greater_equal", lt="lesser", le="lesser_equal")
for _special, _kind in _COMPARISONS.items():
    _infix(_special, _kind, reflected=False)

_OTHERS: dict[str, Any] = dict(astype=_ALL["cast"], __abs__=_ALL["abs"], __neg__=lambda self: self * -1.0)
# MXNet names this node unlike that of `sym.power`.
_OTHERS["__rpow__"] = lambda self, other: make("_rpower_scalar", "_rpower_scalar", self, scalar=other)
for _name, _method in _OTHERS.items():
    setattr(Symbol, _name, _method)
