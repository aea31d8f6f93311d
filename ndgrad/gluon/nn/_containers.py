"""Blocks made of other blocks, or of a function."""

from collections.abc import Callable, Iterator
from typing import Any

from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad._base.errors import InvalidIndex, InvalidValue, Mismatch
from ndgrad.gluon._block import Block
from ndgrad.gluon._hybrid import HybridBlock


class _Chain(Block):
    """Children in a row."""

    def add(self, *blocks: Block) -> None:
        """Append `blocks`."""
        for block in blocks:
            self.register_child(block)

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._children.values()))

    def __getitem__(self, key: int | slice) -> Any:
        """A child, or for a slice a container that shares those children."""
        blocks = list(self._children.values())
        if isinstance(key, slice):
            part = type(self)(prefix=self._prefix)
            part.add(*blocks[key])
            return part
        try:
            return blocks[key]
        except IndexError:
            raise InvalidIndex(f"{self.name} has {len(blocks)} blocks, so none at {key}") from None


class Sequential(_Chain):
    """Runs its blocks in the order in which they were added, each on the result of the one before."""

    def forward(self, x: Any) -> Any:
        for block in self._children.values():
            x = block(x)
        return x


class HybridSequential(_Chain, HybridBlock):
    """A `Sequential` of HybridBlocks, which `hybridize` makes into one graph."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        for block in self._children.values():
            x = block(x)
        return x


def _name_of(function: Any, *modules: Any) -> str:
    if not isinstance(function, str):
        if not callable(function):
            raise InvalidValue(f"function must be an operator's name or a callable, got {type(function).__name__}")
        return getattr(function, "__name__", type(function).__name__)
    for module in modules:
        if not callable(getattr(module, function, None)):
            raise Mismatch(f"{module.__name__} has no function {function!r}")
    return function


class Lambda(Block):
    """A block that calls `function`, or the function of `nd` that it names."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        self._func, self._func_name = function, _name_of(function, nd)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"

    def forward(self, *args: Any) -> Any:
        return (getattr(nd, self._func) if isinstance(self._func, str) else self._func)(*args)


class HybridLambda(HybridBlock):
    """A block that calls `function(F, x, ...)`, or the operator that it names."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        self._func, self._func_name = function, _name_of(function, nd, sym)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        return getattr(F, self._func)(x, *args) if isinstance(self._func, str) else self._func(F, x, *args)
