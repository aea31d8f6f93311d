"""What a row of the operator table is made of, and how one is run."""

import contextlib
import functools
import zlib
from dataclasses import dataclass, field

import numpy as np

import ndgrad as mx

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


class Raises(Case):
    """A float32 call that must fail with a message that holds `text`."""

    def __init__(self, text, *inputs, **params):
        super().__init__(*inputs, **params)
        self.text = text


@dataclass
class Op:
    """A row.

    names: the name under `nd`, then its aliases, separated by spaces.
    reference: takes NumPy inputs (floats as float64) and the case's parameters.
    check: in place of a reference, for random results: `check(outputs, *inputs, **params)` asserts.
    result_dtype: one dtype or a function of the tested dtype and the parameters, which may give a list.
        By default the case's `dtype` parameter, or else the tested dtype.
    slack: multiplies the tolerances, for long sums.
    """

    names: str
    reference: object = None
    cases: list = field(default_factory=list)
    errors: list = field(default_factory=list)
    dtypes: tuple = FLOATS
    check: object = None
    result_dtype: object = None
    slack: float = 1

    @property
    def name(self):
        return self.names.split()[0]

    def expected_dtype(self, dtype, params):
        if callable(self.result_dtype):
            return self.result_dtype(dtype, **params)
        return params.get("dtype") or self.result_dtype or dtype


def _on_host(value, dtype):
    if isinstance(value, Fixed):
        return np.array(value.values, value.dtype)
    if not isinstance(value, np.ndarray):
        return value
    if dtype in INTEGERS and value.dtype.kind == "f":
        value = np.abs(value) if dtype == "uint8" else value
        return value.astype("int64").astype(dtype)
    return value.astype(dtype)


def arrays(host_inputs):
    return [mx.nd.array(each, dtype=each.dtype) if isinstance(each, np.ndarray) else each for each in host_inputs]


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def call(name, case, inputs, **extra):
    """The outputs, as a list. Every call makes the same random draws."""
    if hasattr(mx, "random"):
        mx.random.seed(7)
    function = functools.reduce(getattr, name.split("."), mx.nd)
    with mx.autograd.train_mode() if case.train else contextlib.nullcontext():
        return listed(function(*inputs, **case.params, **extra))
