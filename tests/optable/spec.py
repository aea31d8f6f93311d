"""What a row of the operator table is made of, and how one is run."""

import contextlib
import copy
import functools
import warnings
import zlib
from dataclasses import dataclass, field

import numpy as np

import ndgrad as mx
from tests.optable.symbols import grouped, is_numpy

FLOATS = ("float32", "float64", "float16")
INTEGERS = ("int32", "int64", "int8", "uint8")
NUMBERS = FLOATS + INTEGERS
EVERY_DTYPE = (*NUMBERS, "bool")


def uniform(low, high, *shape, key=0):
    return np.random.default_rng([key, zlib.crc32(repr((low, high, shape)).encode())]).uniform(low, high, shape)


def normal(*shape, key=0):
    return np.random.default_rng([key, *shape]).standard_normal(shape)


def spaced(*shape, key=0):
    """Values in (-4, 4) that are well apart and not whole, so that finite differences cross no kink."""
    size = int(np.prod(shape))
    values = (np.arange(size) + 0.37) * 7.3 / max(size, 1) - 3.61
    return np.random.default_rng([key, *shape]).permutation(values).reshape(shape)


@dataclass
class Fixed:
    """An input that keeps its own dtype, such as an index or a length. Its gradient must be zero."""

    values: object
    dtype: str = "float32"


class Several(tuple):
    """Inputs that the function takes as one list."""

    def __new__(cls, *inputs):
        return super().__new__(cls, inputs)


class Case:
    """One call. A list or NumPy array among the inputs becomes an NDArray of the dtype under test.

    grad: the first input's exact gradient for a head of ones, at a kink where differences would not do.
    smooth: False to skip finite differences. dtypes: overrides the row's.
    train: run in training mode. differs: why MXNet gives another result.
    only: narrows `differs` to "gradient" or to a tested dtype, or to several of them, separated by spaces.
    """

    def __init__(
        self, *inputs, id=None, grad=None, smooth=True, dtypes=None, train=False, differs=None, only="", **params
    ):
        self.groups = [len(each) if isinstance(each, Several) else None for each in inputs]
        inputs = [x for each in inputs for x in (each if isinstance(each, Several) else [each])]
        self.inputs = [np.array(each, "float64") if isinstance(each, list) else each for each in inputs]
        self.params, self.id, self.grad, self.dtypes = params, id, grad, dtypes
        self.smooth, self.train = smooth and grad is None, train
        self.differs, self.only = differs, only.split()

    def differs_in(self, part):
        return bool(self.differs) and (not self.only or part in self.only)

    def host_inputs(self, dtype):
        return [_on_host(each, dtype) for each in self.inputs]

    @property
    def data(self):
        """The positions of the inputs that can have a gradient."""
        return [at for at, each in enumerate(self.inputs) if isinstance(each, np.ndarray)]


def differing(cases, why, only=""):
    """The cases, marked as ones where MXNet differs."""
    marked = copy.deepcopy(cases)
    for case in marked:
        case.differs, case.only = why, only.split()
    return marked


class Raises(Case):
    """A float32 call that must fail with a message that holds `text`.

    Under `np` it must also raise what NumPy raises, or `kind` if NumPy accepts the call.
    """

    def __init__(self, text, *inputs, kind=None, **params):
        super().__init__(*inputs, **params)
        self.text, self.kind = text, kind


@dataclass
class Op:
    """A row.

    names: the name under `nd`, then its aliases, separated by spaces.
    reference: takes NumPy inputs (floats as float64) and the case's parameters.
    check: in place of a reference, for random results: `check(outputs, *inputs, **params)` asserts.
    result_dtype: one dtype or a function of the tested dtype and the parameters, which may give a list.
        By default the case's `dtype` parameter, or else the tested dtype.
    slack: multiplies the tolerances, for long sums.
    in_graphs: False if a symbol refuses it, and "no shape" if its result's shape depends on values.
    in_mxnet: False for an operator that MXNet lacks, which `tests/compat` then leaves out.
    compared: False for one that MXNet has, and that `tests/compat` compares only within whole models.
    """

    names: str
    reference: object = None
    cases: list = field(default_factory=list)
    errors: list = field(default_factory=list)
    dtypes: tuple = FLOATS
    check: object = None
    result_dtype: object = None
    slack: float = 1
    in_graphs: object = True
    in_mxnet: bool = True
    compared: bool = True

    @property
    def name(self):
        return self.names.split()[0]

    def expected_dtype(self, dtype, case):
        if callable(self.result_dtype):
            return self.result_dtype(dtype, **case.params)
        return case.params.get("dtype") or self.result_dtype or dtype


class Like(Op):
    """A row for a function of `np`, by its names there. NumPy's own is the default reference, also for the dtypes,
    except that a float result has the widest float dtype among the inputs, or else float32."""

    def __init__(self, names, cases, errors=(), dtypes=EVERY_DTYPE, reference=None, **others):
        if not others.get("check"):
            reference = reference or functools.reduce(getattr, names.split()[0].split("."), np)
        super().__init__(" ".join(f"np.{x}" for x in names.split()), reference, cases, errors, dtypes, **others)

    def expected_dtype(self, dtype, case):
        if self.result_dtype or self.check or case.params.get("dtype"):
            return super().expected_dtype(dtype, case)
        host = case.host_inputs(dtype)
        floats = [each.dtype for each in host if isinstance(each, np.ndarray) and each.dtype.kind == "f"]
        widest = max(floats, default="float32")
        theirs = [np.asarray(each).dtype for each in reference_results(self, case, host, widen=False)]
        return [widest if each.kind == "f" else _NEAREST.get(each.name, each) for each in theirs]


_NEAREST = dict(int16="int32", uint16="int32", uint32="int64", uint64="int64")


def widened(host_inputs):
    return [x.astype("float64") if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x for x in host_inputs]


def reference_results(op, case, host_inputs, widen=True):
    inputs = grouped(widened(host_inputs) if widen else copy.deepcopy(host_inputs), case.groups)
    with (
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
        mx.autograd.train_mode() if case.train else mx.autograd.predict_mode(),
    ):
        warnings.simplefilter("ignore")
        return listed(op.reference(*inputs, **case.params))


def _on_host(value, dtype):
    if isinstance(value, Fixed):
        return np.array(value.values, value.dtype)
    if not isinstance(value, np.ndarray):
        return value
    if dtype == "bool" and value.dtype.kind == "f" and mx.is_np_array():
        return np.asarray(value > 0)
    if dtype in INTEGERS and value.dtype.kind == "f":
        value = np.asarray(np.abs(value)) if dtype == "uint8" else value
        return value.astype("int64").astype(dtype)
    return value.astype(dtype)


def arrays(host_inputs):
    make = mx.np.array if mx.is_np_array() else mx.nd.array
    return [make(each, dtype=each.dtype) if isinstance(each, np.ndarray) else each for each in host_inputs]


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def call(name, case, inputs, **extra):
    """The outputs, as a list. Every call makes the same random draws."""
    mx.random.seed(7)
    function = functools.reduce(getattr, name.split("."), mx if is_numpy(name) else mx.nd)
    with mx.autograd.train_mode() if case.train else contextlib.nullcontext():
        return listed(function(*grouped(inputs, case.groups), **case.params, **extra))
