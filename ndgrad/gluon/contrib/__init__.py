"""The blocks that MXNet keeps under `gluon.contrib`. Each subpackage is imported on first use."""

from importlib import import_module as _import_module
from pkgutil import iter_modules as _iter_modules
from typing import Any as _Any

from ndgrad._base.missing import no_attribute as _no_attribute

__all__ = [each.name for each in _iter_modules(__path__) if each.name[0] != "_"]


def __getattr__(name: str) -> _Any:
    if name not in __all__:
        raise _no_attribute(__name__, name)
    return _import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
