"""The errors that users see. Inner code raises plain ones, and `report` names the operator."""

from errno import EACCES, ENOENT, EPERM
from typing import Any

import numpy

AxisError: Any = getattr(numpy, "exceptions", numpy).AxisError  # NumPy 1.25 moved it


class MXNetError(RuntimeError):
    """The base of every error that an operator or a backward pass raises."""

    __module__ = "ndgrad.base"


class InvalidValue(MXNetError, ValueError):
    pass


class Mismatch(InvalidValue, AssertionError):
    """Where MXNet asserts."""


class InvalidType(MXNetError, TypeError):
    pass


class InvalidIndex(MXNetError, IndexError):
    pass


class InvalidAxis(InvalidIndex, AxisError):
    def __init__(self, message: str) -> None:
        AxisError.__init__(self, message)


class OutOfRange(InvalidValue, OverflowError):
    pass


class InvalidMatrix(InvalidValue, numpy.linalg.LinAlgError):
    pass


class ZeroDivisor(MXNetError, ZeroDivisionError):
    pass


class Anomaly(MXNetError):
    """It names its operator and its node itself."""


class NotFinite(Anomaly, FloatingPointError):
    pass


class Clipped(Anomaly, IndexError):
    pass


class Refused(Anomaly):
    """A GPU found it after the operator had returned.

    It is no IndexError or ValueError, which code around an unrelated wait would take for its own: `for` ends on one.
    """


class NeedsValues(Exception):
    """An operator met the tracer's arrays, but its result's shape depends on their values."""


class Unavailable(MXNetError):
    """Made from a message; or as in MXNet from a function, its operator or None, and the arguments of the call."""

    _lack: str

    def __str__(self) -> str:
        if len(self.args) < 2:
            return super().__str__()
        function, alias, *given = self.args
        call = f"{getattr(function, '__name__', function)}({', '.join(type(each).__name__ for each in given)})"
        return call + f", the operator {alias}," * bool(alias) + f" {self._lack}"


class NotImplementedForSymbol(Unavailable):
    """What only an array, which has values, can do."""

    __module__ = "ndgrad.base"
    _lack = "is not implemented for Symbol, only for NDArray"


class NotSupportedForSparseNDArray(Unavailable):
    """What only a dense array can do."""

    __module__ = "ndgrad.base"
    _lack = "is not supported for sparse arrays"


class MissingExtra(MXNetError, ImportError):
    pass


class OutOfMemory(MXNetError, MemoryError):
    pass


class FileError(OSError, MXNetError):
    def __str__(self) -> str:
        return str(self.args[0])  # OSError would show `errno` and `filename` in its place


class MissingFile(FileError, FileNotFoundError):
    pass


class ForbiddenFile(FileError, PermissionError):
    pass


_KINDS: dict[type[Exception], type[MXNetError]] = {
    AxisError: InvalidAxis,
    numpy.linalg.LinAlgError: InvalidMatrix,
    ValueError: InvalidValue,
    OverflowError: OutOfRange,
    ZeroDivisor: ZeroDivisor,
    TypeError: InvalidType,
    IndexError: InvalidIndex,
    MemoryError: OutOfMemory,
    MXNetError: MXNetError,
}
REPORTED = tuple(_KINDS)
UNTRACEABLE: tuple[type[Exception], ...] = (NeedsValues, *REPORTED)
_FILE_KINDS: dict[int | None, type[FileError]] = {ENOENT: MissingFile, EACCES: ForbiddenFile, EPERM: ForbiddenFile}


def printable(name: object) -> str:
    """Text for a terminal, with each character that could move its cursor or start a line as an escape."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(name))


def _show(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, type):
        return f"{getattr(value.dtype, '__name__', value.dtype)}{list(value.shape)}"
    if type(value) in (tuple, list):
        inside = ", ".join([*map(_show, value[:8]), *["..."] * (len(value) > 8)])
        return f"[{inside}]" if type(value) is list else f"({inside})"
    text = value.__name__ if isinstance(value, type) else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _kind_of(error: Exception) -> type[MXNetError]:
    return next(ours for theirs, ours in _KINDS.items() if isinstance(error, theirs))


def report(error: Exception, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> MXNetError:
    """`error` as an MXNetError of the same kind, which names the call."""
    if isinstance(error, Anomaly):
        return error
    cause = getattr(error, "_cause", str(error))  # an operator that calls another reports only itself
    cause = cause.replace("Python int too large to convert to C long", "an integer does not fit in 64 bits")
    shown = [*map(_show, args[:8]), *["..."] * (len(args) > 8)]
    shown += [f"{key}={_show(value)}" for key, value in kwargs.items()]
    reported = _kind_of(error)(f"{name}({', '.join(shown)}): {cause}")
    reported._cause = cause  # type: ignore[attr-defined]
    return reported.with_traceback(error.__traceback__)


def located(error: Exception, name: str) -> MXNetError:
    """`error` as an MXNetError of the same kind, which starts with the `name` of a file or a node."""
    if isinstance(error, Anomaly):
        return error
    if not isinstance(error, OSError):
        return _kind_of(error)(f"{name}: {str(error) or type(error).__name__}").with_traceback(error.__traceback__)
    kind = _FILE_KINDS.get(error.errno, FileError)
    reported = kind(f"{name}: {error.strerror or error}")
    reported.errno, reported.strerror, reported.filename = error.errno, error.strerror, name
    return reported.with_traceback(error.__traceback__)
