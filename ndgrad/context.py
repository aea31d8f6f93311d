"""Devices, and each thread's default one."""

import operator as _operator
from typing import ClassVar as _ClassVar

from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._core import device as _device
from ndgrad._core import scopes as _scopes
from ndgrad._core import storage as _storage
from ndgrad._cuda import driver as _driver

__all__ = ["Context", "cpu", "cpu_pinned", "current_context", "gpu", "gpu_memory_info", "num_gpus"]


class _Current:
    def __get__(self, instance: object, owner: object) -> "Context":
        return current_context()


class Context(_scopes.Stacked):
    """A device. Inside `with context:` it is the default for new arrays on this thread."""

    devtype2str: _ClassVar[dict[int, str]] = {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
    devstr2type: _ClassVar[dict[str, int]] = {name: code for code, name in devtype2str.items()}
    default_ctx = _Current()

    def __init__(self, device_type: "str | Context", device_id: int = 0) -> None:
        if isinstance(device_type, Context):
            device_id, device_type = device_type.device_id, device_type.device_type
        if device_type not in self.devstr2type:
            raise _InvalidValue(f"device type {device_type!r} is not one of {', '.join(self.devstr2type)}")
        self.device_typeid: int = self.devstr2type[device_type]
        self.device_id: int = _operator.index(device_id)

    @property
    def device_type(self) -> str:
        return self.devtype2str[self.device_typeid]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Context):
            return NotImplemented
        return (self.device_typeid, self.device_id) == (other.device_typeid, other.device_id)

    def __hash__(self) -> int:
        return hash((self.device_typeid, self.device_id))

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __getnewargs_ex__(self) -> tuple[tuple[str, int], dict[str, object]]:
        """GluonTS reloads only objects that have this."""
        return (self.device_type, self.device_id), {}

    def empty_cache(self) -> None:
        """Give memory that no array uses back to the system."""
        if self.device_type != "gpu":
            _storage.empty_cache()
        elif self.device_id in _device.OPENED:
            _device.OPENED[self.device_id].empty_cache()


_defaults = Context._stack = _scopes.Stack(Context("cpu"))


def current_context() -> Context:
    """The context of the innermost `with` on this thread, or `cpu(0)`."""
    return _defaults.entered[-1]


def cpu(device_id: int = 0) -> Context:
    """The processor. Different ids are different contexts over the same cores and memory."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """MXNet's context for data on its way to a GPU. Here it is ordinary host memory."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """A GPU. Naming one always works; putting an array there needs PyCUDA, a driver and nvcc."""
    return Context("gpu", device_id)


def num_gpus() -> int:
    """How many GPUs ndgrad can use. Making an array on `gpu()` says why there are none."""
    return _driver.count()


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """The free and the total bytes of a GPU. Memory that `Context.empty_cache` would give back counts as used."""
    return _device.device_of(gpu(device_id)).memory_info()
