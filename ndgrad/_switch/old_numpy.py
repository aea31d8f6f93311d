"""What NumPy has dropped. MXNet ran only beside a NumPy that had it, so its programs and libraries use it.

Only what would now raise is given a meaning, so code for a newer NumPy gets the results that it got before.
"""

import importlib
import math
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy

from ndgrad._switch.array_type import loosen_conversions, set_method

_BUILT_IN = dict(complex=complex, float=float, int=int, long=int, object=object, str=str, unicode=str, bool=bool)
_UNSTARRED = _BUILT_IN | dict(math=math, warnings=warnings)  # `from numpy import *` left these out
_RENAMED = """Inf=inf Infinity=inf infty=inf PINF=inf NaN=nan NAN=nan bool8=bool_ float_=float64 complex_=complex128
string_=bytes_ unicode_=str_ int0=intp uint0=uintp object0=object_ str0=str_ bytes0=bytes_ void0=void
cfloat=complex128 singlecomplex=complex64 longfloat=longdouble longcomplex=clongdouble clongfloat=clongdouble
alltrue=all sometrue=any product=prod cumproduct=cumprod round_=round row_stack=vstack trapz=trapezoid mat=asmatrix
typeDict=sctypeDict AxisError=exceptions.AxisError ComplexWarning=exceptions.ComplexWarning
RankWarning=exceptions.RankWarning TooHardError=exceptions.TooHardError
VisibleDeprecationWarning=exceptions.VisibleDeprecationWarning
ModuleDeprecationWarning=exceptions.ModuleDeprecationWarning byte_bounds=lib.array_utils.byte_bounds
DataSource=lib.npyio.DataSource sctypes=_core.sctypes obj2sctype=_core.numerictypes.obj2sctype
issctype=_core.numerictypes.issctype issubsctype=_core.numerictypes.issubsctype
issubclass_=_core.numerictypes.issubclass_ sctype2char=_core.numerictypes.sctype2char"""
_NEW_NAMES = dict(each.split("=") for each in _RENAMED.split())
_LIB_MODULES = """arraypad arraysetops arrayterator function_base histograms index_tricks nanfunctions polynomial
shape_base twodim_base type_check ufunclike utils"""
_MOVED_MODULES = {f"lib.{name}": f"lib._{name}_impl" for name in _LIB_MODULES.split()}
_MOVED_MODULES |= {"linalg.linalg": "linalg._linalg", "fft.helper": "fft._helper"}

_new_fromstring: Any = numpy.fromstring


def _fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "", **kwargs: Any) -> Any:
    """With no `sep`, a copy of the bytes as an array. With one, the numbers in the text."""
    if sep:
        return _new_fromstring(string, dtype, count, sep=sep, **kwargs)
    return numpy.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count, **kwargs).copy()


def _asfarray(a: Any, dtype: Any = float) -> Any:
    return numpy.asarray(a, dtype if numpy.issubdtype(dtype, numpy.inexact) else float)


def _in1d(ar1: Any, ar2: Any, *args: Any, **kwargs: Any) -> Any:
    return numpy.isin(ar1, ar2, *args, **kwargs).ravel()


def _itemset(array: Any, *args: Any) -> None:
    *index, value = args
    if len(index) == 1 and isinstance(index[0], tuple):
        index = list(index[0])
    array.item(*index)  # it takes the same indices, and refuses any that do not name one element
    if len(index) > 1:
        array[tuple(index)] = value
    else:
        array.flat[index[0] if index else 0] = value


_REWRITTEN = dict(
    NINF=-math.inf, PZERO=0.0, NZERO=-0.0, asfarray=_asfarray, in1d=_in1d, alen=len,
    asscalar=lambda a: a.item(), msort=lambda a: numpy.sort(a, axis=0),
)  # fmt: skip
_METHODS = dict(
    itemset=_itemset,
    newbyteorder=lambda array, new_order="S": array.view(array.dtype.newbyteorder(new_order)),
    ptp=lambda array, *args, **kwargs: numpy.ptp(array, *args, **kwargs),
    tostring=lambda array, order="C": array.tobytes(order),
)


def _new_name(path: str) -> Any:
    """None where this NumPy is too old to have it."""
    found = numpy
    for part in path.split("."):
        found = vars(found).get(part)  # type: ignore[assignment]
        if found is None:
            break
    return found


def _restore_names() -> None:
    """They are answered only where NumPy lacks them, so `dir(numpy)` and what it has stay as they are."""
    starred = {old: found for old, new in _NEW_NAMES.items() if (found := _new_name(new)) is not None} | _REWRITTEN
    dropped, own = starred | _UNSTARRED, vars(numpy)["__getattr__"]
    vars(numpy)["__getattr__"] = lambda name: dropped[name] if name in dropped else own(name)
    vars(numpy)["__all__"].extend(sorted(starred.keys() - vars(numpy)["__all__"]))


def _restore_lib_names() -> None:
    """`numpy.lib` also had the functions of its modules, such as `pad`."""
    own = vars(numpy.lib)["__getattr__"]
    public = {name for old, new in _MOVED_MODULES.items() for name in getattr(_new_name(new), "__all__", ())}
    vars(numpy.lib)["__getattr__"] = lambda name: getattr(numpy, name) if name in public else own(name)


def _restore_module(old: str, new: str) -> None:
    def lookup(name: str) -> Any:
        moved = importlib.import_module(f"numpy.{new}")
        return getattr(moved if name.startswith("__") or hasattr(moved, name) else numpy, name)

    module = sys.modules[f"numpy.{old}"] = ModuleType(f"numpy.{old}")
    vars(module).update(__getattr__=lookup, __spec__=ModuleSpec(module.__name__, None))
    parent, _, name = module.__name__.rpartition(".")
    setattr(importlib.import_module(parent), name, module)


def is_restored(name: str) -> bool:
    """Whether `numpy` has this name under the switch, in a form of ours."""
    return name in (*_UNSTARRED, *_REWRITTEN, *_NEW_NAMES, "fromstring")


def restore() -> None:
    version = numpy.lib.NumpyVersion(numpy.__version__)
    if version < "1.24.0" or vars(numpy)["__getattr__"].__module__ == __name__:
        return
    _restore_names()
    loosen_conversions()
    vars(numpy)["fromstring"] = _fromstring
    if version.major < 2:
        return
    _restore_lib_names()
    for old, new in _MOVED_MODULES.items():
        _restore_module(old, new)
    for name, method in _METHODS.items():
        set_method(numpy.ndarray, name, method)
    set_method(numpy.generic, "tostring", _METHODS["tostring"])
