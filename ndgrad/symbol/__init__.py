"""MXNet's `sym`: graphs of the operators that `nd` has."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from ndgrad._base.missing import no_attribute as _no_attribute
from ndgrad.symbol import _functions, _internal, _methods, contrib, image, linalg, op, random  # noqa: F401
from ndgrad.symbol._symbol import Symbol, load, load_json

if _TYPE_CHECKING:
    from ndgrad._stubs.symbol import *  # noqa: F403

__all__ = ["Symbol", "contrib", "image", "linalg", "load", "load_json", "op", "random"]

globals().update(op._ALL | _functions.FUNCTIONS)
__all__ += [*op._ALL | _functions.FUNCTIONS]
Symbol.__module__ = load.__module__ = load_json.__module__ = __name__  # pickles name `load_json`
symbol = _import_module(__name__)  # MXNet's file for these names
gen_contrib, gen_image, gen_linalg, gen_op, gen_random = contrib, image, linalg, op, random  # as editors import them

# These wait for their first use, which keeps `import ndgrad` fast.
_LATER = dict(np="numpy", npx="numpy_extension", numpy="numpy", numpy_extension="numpy_extension", sparse="sparse")


def __getattr__(name: str) -> _Any:
    if name not in _LATER:
        raise _no_attribute(__name__, name)
    globals()[name] = module = _import_module(f"ndgrad.symbol.{_LATER[name]}")
    return module
