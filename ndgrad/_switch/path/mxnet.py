"""ndgrad, under MXNet's name and version. Every module below this one is ndgrad's own."""

import sys as _sys

import ndgrad as _ndgrad
from ndgrad._switch import old_numpy as _old_numpy
from ndgrad._switch.finder import Finder as _Finder

__version__ = "1.9.1"
__path__: list[str] = []
__all__ = _ndgrad.__all__

_sys.meta_path[:] = [_Finder(), *[each for each in _sys.meta_path if not isinstance(each, _Finder)]]
_old_numpy.restore()


def __getattr__(name: str) -> object:
    globals()[name] = found = getattr(_ndgrad, name)
    return found


def __dir__() -> list[str]:
    return dir(_ndgrad)
