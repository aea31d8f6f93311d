"""The switches between MXNet's two array interfaces, and questions about the environment."""

import functools as _functools
import inspect as _inspect
import os as _os
from typing import Any as _Any

from ndgrad import context as _context
from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._core import modes as _modes
from ndgrad._core.modes import is_np_array, is_np_shape

__all__ = ["get_gpu_count", "get_gpu_memory", "getenv", "is_np_array", "is_np_shape", "np_array", "np_shape"]
__all__ += ["reset_np", "set_np", "set_np_shape", "setenv", "use_np", "use_np_array", "use_np_shape"]


def set_np(shape: bool = True, array: bool = True) -> None:
    """Set both switches: see `is_np_shape` and `is_np_array`."""
    if array and not shape:
        raise _InvalidValue("NumPy arrays need NumPy shapes, so array=True needs shape=True")
    _modes.SHAPE.set(shape)
    _modes.ARRAY.set(array)


def reset_np() -> None:
    """Turn both switches off."""
    set_np(False, False)


def set_np_shape(active: bool) -> bool:
    """Set the switch that `is_np_shape` reads, and return its old state."""
    if not active and is_np_array():
        raise _InvalidValue("NumPy arrays need NumPy shapes; use reset_np() to turn both off")
    return _modes.SHAPE.set(active)


def np_shape(active: bool = True) -> _modes.Pushed:
    """A `with` block that sets `is_np_shape` for its thread."""
    return _modes.SHAPE.scope(active)


def np_array(active: bool = True) -> _modes.Pushed:
    """A `with` block that sets `is_np_array` for its thread."""
    return _modes.ARRAY.scope(active)


def _wrapped_member(member: _Any, flag: _modes.Flag) -> _Any:
    if isinstance(member, property):
        get, put, delete = [each and _under(each, flag) for each in (member.fget, member.fset, member.fdel)]
        return property(get, put, delete, member.__doc__)
    if isinstance(member, staticmethod | classmethod):
        return type(member)(_under(member.__func__, flag))
    return _under(member, flag) if _inspect.isfunction(member) else None


def _under(target: _Any, flag: _modes.Flag) -> _Any:
    if isinstance(target, type):
        for name in dir(target):
            wanted = name in ("__init__", "__call__") or not name.startswith("__")
            if wanted and (member := _wrapped_member(_inspect.getattr_static(target, name), flag)):
                setattr(target, name, member)
        return target
    if not callable(target):
        raise _InvalidType(f"expected a function or a class to decorate, got {type(target).__name__}")

    @_functools.wraps(target)
    def wrapper(*args: _Any, **kwargs: _Any) -> _Any:
        with flag.scope(True):
            return target(*args, **kwargs)

    return wrapper


def use_np_shape(func: _Any) -> _Any:
    """Decorate a function, or a class with all its methods, to run under `np_shape()`."""
    return _under(func, _modes.SHAPE)


def use_np_array(func: _Any) -> _Any:
    """Decorate a function, or a class with all its methods, to run under `np_array()`."""
    return _under(func, _modes.ARRAY)


def use_np(func: _Any) -> _Any:
    """Both `use_np_shape` and `use_np_array`."""
    return use_np_shape(use_np_array(func))


def get_gpu_count() -> int:
    return _context.num_gpus()


def get_gpu_memory(gpu_dev_id: int) -> tuple[int, int]:
    """The free and the total bytes."""
    return _context.gpu_memory_info(gpu_dev_id)


def getenv(name: str) -> str | None:
    return _os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Set an environment variable, or with None remove it."""
    if value is None:
        _os.environ.pop(name, None)
    else:
        _os.environ[name] = value
