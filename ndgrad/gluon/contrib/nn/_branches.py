"""Blocks side by side."""

from typing import Any

from ndgrad import ndarray as nd
from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon._parameter_dict import ParameterDict
from ndgrad.gluon.nn._containers import HybridSequential, Sequential, _Chain


class _Branches(_Chain):
    def __init__(self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def __getitem__(self, key: int | slice) -> Any:
        found = super().__getitem__(key)
        if isinstance(key, slice):
            found.axis = self.axis
        return found

    def _joined(self, F: Any, x: Any) -> Any:
        return F.concat(*[block(x) for block in self._children.values()], dim=self.axis)


class Concurrent(_Branches, Sequential):
    """Gives each of its blocks the same input, and joins their results along `axis`."""

    def forward(self, x: Any) -> Any:
        return self._joined(nd, x)


class HybridConcurrent(_Branches, HybridSequential):
    """A `Concurrent` of HybridBlocks, which `hybridize` makes into one graph."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self._joined(F, x)


class Identity(HybridBlock):
    """Returns its input: the shortcut among branches."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x
