"""A module's parameters: the arrays that its executors use, and the copies on the CPU that users see."""

from collections.abc import Mapping
from typing import Any

import numpy

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad._base.errors import Mismatch
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.composite import as_dense
from ndgrad._graph import queries
from ndgrad.context import cpu
from ndgrad.initializer import InitDesc, create
from ndgrad.module._base import Params
from ndgrad.module._batches import as_array
from ndgrad.module._group import ExecutorGroup


def _mean(arrays: list[NDArray]) -> NDArray:
    if len(arrays) == 1:
        return arrays[0]
    first, *others = (each.as_in_context(cpu()).astype(numpy.float64) for each in arrays)
    return sum(others, first) / len(arrays)


class Weights:
    """Modules that share their parameters share this. `dirty` says that the copies on the CPU are behind."""

    def __init__(self, args: Params | None = None, aux: Params | None = None) -> None:
        self.args, self.aux, self.dirty = args or {}, aux or {}, False
        self._bound: tuple[dict[str, list[NDArray]], ...] = {}, {}

    def attach(self, group: ExecutorGroup) -> None:
        self._bound = (
            dict(zip(group.param_names, group.param_arrays, strict=True)),
            dict(zip(group.aux_names, group.aux_arrays, strict=True)),
        )

    def unsynced(self) -> tuple[Params, Params]:
        """The copies as they are. From binding on, there is one of each array, even before it is initialized."""
        with autograd.pause():
            for copies, bound in zip((self.args, self.aux), self._bound, strict=True):
                for name, arrays in bound.items():
                    if name not in copies:
                        _keep(copies, name, arrays[0], arrays[0])
        return self.args, self.aux

    def read(self) -> tuple[Params, Params]:
        if self.dirty:
            with autograd.pause():
                for copies, bound in zip((self.args, self.aux), self._bound, strict=True):
                    for name, arrays in bound.items():
                        _keep(copies, name, _mean(arrays) if copies is self.aux else arrays[0], arrays[0])
            self.dirty = False
        return self.args, self.aux

    def write(
        self, args: Mapping[str, Any] | None, aux: Mapping[str, Any] | None, allow_missing: bool,
        initializer: Any = None, attributes: Mapping[str, Any] | None = None,
    ) -> None:  # fmt: skip
        """Names that are not bound are passed over. After an error, nothing has changed."""
        initializer = create(initializer) if isinstance(initializer, str) else initializer
        changes = {}
        with autograd.pause():
            for given, copies, bound in zip((args, aux), (self.args, self.aux), self._bound, strict=True):
                if given is not None and not allow_missing and (missing := sorted(bound.keys() - given.keys())):
                    raise Mismatch(f"there is no value for {queries.some(missing)}; give one, or allow_missing=True")
                for name, arrays in sorted(bound.items()):  # MXNet's order, which seeded initializers show
                    if given is not None and name in given:
                        value = as_nd(as_array(given[name], arrays[0].dtype))
                        if value.shape != arrays[0].shape:
                            raise Mismatch(f"{name!r} has shape {arrays[0].shape}, but was given {value.shape}")
                        value = value.copy()  # it may be another parameter's array, which changes below
                    elif initializer is not None:
                        value = as_dense(arrays[0]).copyto(cpu())
                        initializer(InitDesc(name, (attributes or {}).get(name)), value)
                    elif given is None and not allow_missing and name not in copies:
                        raise Mismatch(f"there is neither a value for {name!r} nor an initializer")
                    else:
                        self.dirty |= name not in copies
                        continue
                    changes[name] = value
            for copies, bound in zip((self.args, self.aux), self._bound, strict=True):
                for name in filter(changes.__contains__, bound):
                    _keep(copies, name, changes[name], bound[name][0])
                    for each in bound[name]:
                        changes[name].copyto(each)


def _keep(copies: Params, name: str, value: NDArray, like: NDArray) -> None:
    if name not in copies or (copies[name].shape, copies[name].dtype) != (like.shape, like.dtype):
        copies[name] = nd.zeros(like.shape, cpu(), like.dtype, like.stype)
    value.copyto(copies[name])
