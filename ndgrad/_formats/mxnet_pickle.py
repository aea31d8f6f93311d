"""Reads a pickle of MXNet's as plain data. Nothing that the pickle names is imported or called.

The unpickler only notes each call that the pickle asks for. Afterwards, those that make arrays and containers are
carried out here, an object becomes an `Instance` with its attributes, and any other call is refused.
"""

import io
import pickle
import re
from dataclasses import dataclass
from typing import Any

import numpy

from ndgrad._formats import arrays, params

_START = re.compile(rb"\x80[\x02-\x05][\x95(\]}]|\(+dp[01]\n|\(?\}q[\0\1]")  # Python 2 wrote the last two
_ARRAY = re.compile(r"mxnet\.[\w.]*(NDArray|ndarray)")


@dataclass
class Instance:
    """An object, by the name of its class."""

    kind: str
    attributes: dict[str, Any]


@dataclass
class Named:
    """A function or a class."""

    name: str


class _Call:
    """Each name in a pickle stands for a subclass of this."""

    path: str
    args: tuple[Any, ...]
    entries: dict[Any, Any]
    state: Any = None

    def __new__(cls, *args: Any) -> "_Call":
        made = super().__new__(cls)
        made.args, made.entries = args, {}
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Call]:
        module = {"__builtin__": "builtins", "copy_reg": "copyreg"}.get(module, module)
        return type("Call", (_Call,), dict(path=f"{module}.{name}".replace("numpy._core.", "numpy.core.")))


def _bytes(value: Any) -> bytes:
    value = _data(value)
    return value.encode("latin-1") if isinstance(value, str) else bytes(memoryview(value))


def _numbers(dtype: _Call, content: Any) -> numpy.ndarray:
    kind = numpy.dtype(str(dtype.args[0])).newbyteorder(dtype.state[1])
    if kind.kind not in "biuf":
        raise ValueError(f"the pickle holds NumPy values of dtype {kind}, which are not numbers")
    return numpy.frombuffer(_bytes(content), kind)


def _result(path: str, args: tuple[Any, ...], call: _Call) -> Any:
    match path, args, call.state:
        case _, (None,), {"handle": record} if _ARRAY.fullmatch(path):
            [array] = arrays.load_buffer(params.file_of_record(_bytes(record)))
            return array
        case "builtins.bytearray" | "_codecs.encode", (content, *_), None:
            return _bytes(content)
        case "collections.OrderedDict", (), None:
            return _data(call.entries)
        case "numpy.core.multiarray.scalar", (dtype, content), None:
            return _numbers(dtype, content)[0]
        case "numpy.core.multiarray._reconstruct", _, (_, shape, dtype, is_fortran, content):
            return _numbers(dtype, content).reshape(shape, order="F" if is_fortran else "C")
        case "copyreg._reconstructor", (kind, _, None), _:  # how the oldest protocols make an object
            return _result(kind.path, (), call)
        case _, (), dict() | None if not call.entries:
            return Instance(path.rpartition(".")[2], _data(call.state or {}))
    raise ValueError(f"the pickle calls {path}, which is not one of MXNet's classes; that could run code")


def _data(value: Any) -> Any:
    if isinstance(value, _Call):
        return _result(value.path, value.args, value)
    if isinstance(value, type) and issubclass(value, _Call):
        return Named(value.path.rpartition(".")[2])
    if isinstance(value, dict):
        return {_data(key): _data(each) for key, each in value.items()}
    return type(value)(map(_data, value)) if isinstance(value, list | tuple) else value


def is_pickle(head: bytes) -> bool:
    return bool(_START.match(head))


def loads(content: bytes) -> Any:
    """Arrays, numbers, text, containers, and an `Instance` or a `Named` for all else."""
    try:
        return _data(_Unpickler(io.BytesIO(content), encoding="latin-1").load())
    except (pickle.UnpicklingError, EOFError, AttributeError, LookupError, TypeError, OverflowError) as error:
        raise ValueError(f"the pickle is truncated or damaged ({error})") from None
    except RecursionError:
        raise ValueError("the pickle holds an object that contains itself") from None
