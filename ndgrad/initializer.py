"""First values for parameters. Every random one follows `mx.random.seed`."""

import json as _json
import logging as _logging
import math as _math
import re as _re
from collections.abc import Callable as _Callable
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

import numpy as _numpy

from ndgrad import ndarray as _nd
from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.checks import check_choice as _check_choice
from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._base.errors import Mismatch as _Mismatch
from ndgrad._base.registry import Registry as _Registry
from ndgrad._core.array import NDArray as _NDArray
from ndgrad._core.dtypes import FLOATS as _FLOATS

_ROLES = dict(
    weight="weight", parameters="weight", bias="bias", gamma="gamma", beta="beta", min="zero", max="one",
    moving_mean="zero", moving_var="one", moving_inv_var="zero", moving_avg="zero",
    weight_quantize="quantized_weight", bias_quantize="quantized_bias",
)  # fmt: skip
# For a name that is a plain string, as MXNet's oldest programs pass, its start can also say what it is.
_OLD_ROLES = {"upsampling": "bilinear", "stn_loc.*weight$": "zero", "stn_loc.*bias$": "loc_bias"}


def _role(name: str) -> str:
    old = {} if isinstance(name, InitDesc) else _OLD_ROLES
    roles = [role for start, role in old.items() if _re.match(start, name)]
    return next(iter(roles + [role for ending, role in _ROLES.items() if name.endswith(ending)]), "default")


class InitDesc(str):
    """A parameter's name, with its symbol's `attrs` and the initializer that it falls back on."""

    attrs: dict[str, _Any]
    global_init: _Any

    def __new__(cls, name: str, attrs: dict[str, _Any] | None = None, global_init: _Any = None) -> "InitDesc":
        made = super().__new__(cls, name)
        made.attrs, made.global_init = attrs or {}, global_init
        return made


class Initializer:
    """A subclass defines `_init_weight(name, array)`, and passes its arguments up so that `dumps` can state them."""

    _verbose = False
    _print_func: _Callable[[_NDArray], _Any] | None = None

    def __init__(self, **kwargs: _Any) -> None:
        self._kwargs = kwargs

    def set_verbosity(self, verbose: bool = False, print_func: _Callable[[_NDArray], _Any] | None = None) -> _Any:
        """Log each array's `print_func`, by default its root mean square. Returns the initializer."""
        self._verbose, self._print_func = verbose, print_func
        return self

    def _plain_kwargs(self) -> dict[str, _Any]:
        def plain(value: _Any) -> _Any:
            value = value.asnumpy() if isinstance(value, _NDArray) else value
            return value.tolist() if isinstance(value, _numpy.ndarray | _numpy.generic) else value

        return {key: plain(value) for key, value in getattr(self, "_kwargs", {}).items()}

    def dumps(self) -> str:
        """JSON from which `create` makes the same initializer."""
        return _json.dumps([type(self).__name__.lower(), self._plain_kwargs()])

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._plain_kwargs() == other._plain_kwargs()

    def __hash__(self) -> int:
        return hash(type(self))

    def __call__(self, desc: str, arr: _NDArray) -> None:
        """Fill `arr` by the `__init__` attribute of `desc`, or else by what the end of its name says that it is."""
        if not isinstance(desc, str):
            raise _InvalidType(f"an initializer takes a name and then an array, got {type(desc).__name__} first")
        if isinstance(desc, InitDesc):
            desc.global_init = desc.global_init or self
        if own := getattr(desc, "attrs", {}).get("__init__"):
            create(own)._init_weight(desc, arr)
        else:
            getattr(self, f"_init_{_role(desc)}")(desc, arr)
        if self._verbose:
            shown = (
                self._print_func(arr)
                if self._print_func
                else arr.astype("float64").norm().asscalar() / _math.sqrt(arr.size or 1)
            )
            _logging.info("Initialized %s: %s", desc, shown)

    def _init_weight(self, name: str, arr: _NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight")

    def _init_zero(self, name: str, arr: _NDArray) -> None:
        arr[...] = 0

    def _init_one(self, name: str, arr: _NDArray) -> None:
        arr[...] = 1

    _init_bias = _init_beta = _init_quantized_bias = _init_zero
    _init_gamma = _init_one

    def _init_bilinear(self, name: str, arr: _NDArray) -> None:
        Bilinear()._init_weight(name, arr)

    def _init_loc_bias(self, name: str, arr: _NDArray) -> None:
        if arr.shape != (6,):
            raise _Mismatch(f"{name!r} is named like an affine transform, but has shape {arr.shape} and not (6,)")
        arr[...] = _numpy.eye(2, 3).ravel()

    def _init_quantized_weight(self, name: str, arr: _NDArray) -> None:
        arr[...] = _nd.random.randint(-127, 127, arr.shape, ctx=arr.context)

    def _init_default(self, name: str, arr: _NDArray) -> None:
        raise _InvalidValue(f"the name {name!r} does not end in {', '.join(_ROLES)}; give that variable its own init")


_REGISTRY = _Registry(Initializer, "initializer")
register, alias, create = _REGISTRY.register, _REGISTRY.alias, _REGISTRY.create


def _draw(distribution: _Callable[..., _NDArray], first: float, second: float, arr: _NDArray) -> None:
    if arr._type not in _FLOATS:
        raise _InvalidType(f"random values need a floating-point array, not {arr._type.__name__}; use init='zeros'")
    dtype = _numpy.promote_types(arr.dtype, "float32")
    arr[...] = distribution(first, second, arr.shape, dtype=dtype, ctx=arr.context).reshape(arr.shape)


def _uniform(arr: _NDArray, scale: float) -> None:
    _draw(_nd.random.uniform, -scale, scale, arr)


def _normal(arr: _NDArray, sigma: float) -> None:
    _draw(_nd.random.normal, 0, sigma, arr)


@register
@alias("zeros")
class Zero(Initializer):
    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_zero


@register
@alias("ones")
class One(Initializer):
    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_one


@register
class Constant(Initializer):
    """A number, or an array that broadcasts to the parameter."""

    def __init__(self, value: _Any) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, name: str, arr: _NDArray) -> None:
        arr[...] = self.value


@register
class Uniform(Initializer):
    """Uniform from `-scale` to `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: _NDArray) -> None:
        _uniform(arr, self.scale)


@register
class Normal(Initializer):
    """Normal, with mean 0 and standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: _NDArray) -> None:
        _normal(arr, self.sigma)


@register
class Orthogonal(Initializer):
    """`scale` times a matrix with orthonormal rows or columns, with all axes but the first taken as one."""

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale, self.rand_type = scale, _check_choice("rand_type", rand_type, "uniform", "normal")

    def _init_weight(self, name: str, arr: _NDArray) -> None:
        draw = _nd.zeros((arr.shape[0], _math.prod(arr.shape[1:])), dtype="float64")
        (_uniform if self.rand_type == "uniform" else _normal)(draw, 1)
        left, _, right = _numpy.linalg.svd(draw.asnumpy(), full_matrices=False)
        arr[...] = (self.scale * left @ right).reshape(arr.shape)


@register
class Xavier(Initializer):
    """Uniform within, or normal with a deviation of, `sqrt(magnitude / fan)`: the fan 'in', 'out' or their 'avg'."""

    def __init__(self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3) -> None:
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type = _check_choice("rnd_type", rnd_type, "uniform", "gaussian")
        self.factor_type, self.magnitude = (
            _check_choice("factor_type", factor_type, "avg", "in", "out"),
            float(magnitude),
        )

    def _init_weight(self, name: str, arr: _NDArray) -> None:
        if arr.ndim < 2:
            raise _InvalidValue(f"Xavier needs at least 2 axes, but {name!r} has shape {arr.shape}")
        fan_out, fan_in = (length * _math.prod(arr.shape[2:]) for length in arr.shape[:2])
        fan = {"in": fan_in, "out": fan_out, "avg": (fan_in + fan_out) / 2}[self.factor_type]
        (_uniform if self.rnd_type == "uniform" else _normal)(arr, _math.sqrt(self.magnitude / (fan or 1)))


@register
class MSRAPrelu(Xavier):
    """He's normal initialisation, for rectifiers whose negative side has `slope`."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope**2))
        self._kwargs = dict(factor_type=factor_type, slope=slope)


@register
class Bilinear(Initializer):
    """The kernels with which a deconvolution interpolates bilinearly."""

    def __init__(self) -> None:
        super().__init__()

    def _init_weight(self, name: str, arr: _NDArray) -> None:
        if arr.ndim != 4:
            raise _InvalidValue(f"Bilinear needs 4 axes, but {name!r} has shape {arr.shape}")
        factor = (arr.shape[3] + 1) // 2
        centre = factor - (1 + factor % 2) / 2
        down, across = (1 - abs(_numpy.arange(length) - centre) / factor for length in arr.shape[2:])
        arr[...] = _numpy.outer(down, across)


@register
class LSTMBias(Initializer):
    """Zeros, with `forget_bias` for the forget gate."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: _NDArray) -> None:
        hidden, spare = divmod(arr.shape[0], 4)
        if spare:
            raise _Mismatch(f"{name!r} has shape {arr.shape}, which does not divide among an LSTM's 4 gates")
        arr[...] = 0
        arr[hidden : 2 * hidden] = self.forget_bias


@register
class FusedRNN(Initializer):
    """For the flat parameters of `RNN`: `init`, or else the global initializer, fills each gate's matrix."""

    def __init__(
        self,
        init: _Any,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        self._init = init and create(init)
        super().__init__(
            init=self._init and self._init.dumps(), num_hidden=num_hidden, num_layers=num_layers,
            mode=_check_choice("mode", mode, "rnn_relu", "rnn_tanh", "lstm", "gru"), bidirectional=bidirectional,
            forget_bias=forget_bias,
        )  # fmt: skip

    def _init_weight(self, name: str, arr: _NDArray) -> None:
        hidden, layers, mode = (self._kwargs[key] for key in ("num_hidden", "num_layers", "mode"))
        gates, ways = dict(lstm=4, gru=3).get(mode, 1), 1 + self._kwargs["bidirectional"]
        inputs = arr.size // (ways * gates * hidden) - (hidden + 2) - (layers - 1) * (ways * hidden + hidden + 2)
        if arr.ndim != 1 or inputs < 1 or arr.size % (ways * gates * hidden):
            raise _Mismatch(f"{name!r} has shape {arr.shape}, which fits no {layers}-layer {mode} of {hidden} units")
        fill, start = self._init or getattr(name, "global_init", None) or Uniform(), 0
        for layer in range(layers):
            for width in [ways * hidden if layer else inputs, hidden] * ways:
                for _ in range(gates):
                    fill(InitDesc(f"{name}_weight"), arr[start : start + hidden * width].reshape((hidden, width)))
                    start += hidden * width
        biases = arr[start:].reshape((-1, gates, hidden))
        biases[:] = 0
        if mode == "lstm":
            biases[:, 1] = self._kwargs["forget_bias"]


class Load:
    """Values by name, from a dict or a file. `default_init` fills the rest."""

    def __init__(self, param: _Any, default_init: _Any = None, verbose: bool = False) -> None:
        named: _Any = param if isinstance(param, dict) else _nd.load(param)
        self.param = {_re.sub("^(arg|aux):", "", name): array for name, array in dict(named).items()}
        self.default_init, self.verbose = default_init, verbose

    def __call__(self, name: str, arr: _NDArray) -> None:
        if name not in self.param and self.default_init is None:
            raise _Mismatch(f"{name!r} is not among the loaded values, and there is no default_init")
        if name not in self.param:
            self.default_init(name, arr)
        elif self.param[name].shape != arr.shape:
            raise _Mismatch(f"{name!r} has shape {arr.shape}, but the loaded value has {self.param[name].shape}")
        else:
            arr[...] = self.param[name]
        if self.verbose:
            _logging.info("Initialized %s %s", name, "from the loaded values" if name in self.param else "by default")


class Mixed:
    """Uses the initializer of the first regular expression that matches the start of a name."""

    def __init__(self, patterns: _Sequence[str], initializers: _Sequence[_Any]) -> None:
        if len(patterns) != len(initializers):
            raise _Mismatch(f"got {len(patterns)} patterns for {len(initializers)} initializers")
        self.map = list(zip(map(_re.compile, patterns), initializers, strict=True))

    def __call__(self, name: str, arr: _NDArray) -> None:
        chosen = next((each for pattern, each in self.map if pattern.match(name)), None)
        if chosen is None:
            raise _InvalidValue(f"no pattern matches {name!r}; end the patterns with '.*'")
        chosen(name, arr)


_borrow(globals(), "is_np_array NDArray ndarray random registry")
