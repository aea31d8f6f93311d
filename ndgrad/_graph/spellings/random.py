"""The functions of `np.random` and `npx.random`."""

from typing import Any

import numpy

from ndgrad._graph.spellings import alike, describe, spell
from ndgrad._ops.np.promotion import float_dtype, promote
from ndgrad._ops.np.stored import INPUT, Values
from ndgrad._ops.registry import public


def _is_scalar(value: Any) -> bool:
    return value is INPUT or type(value) in (int, float)


def _law(stored_as: str, function: str, parameters: str, typed: bool = False, size: str = "size") -> None:
    """A node on which a parameter that is None is an input. Only a `typed` one has a dtype."""
    names = parameters.split()

    def write(p: Any) -> Values | None:
        given = {name: getattr(p, name) for name in names}
        if not all(map(_is_scalar, given.values())):
            return None
        numbers = {name: None if each is INPUT else each for name, each in given.items()}
        return numbers | dict(size=getattr(p, size)) | (dict(dtype=p.dtype) if typed and p.dtype else {})

    def read(**attrs: Any) -> Values:
        # Where MXNet lets a parameter be left out, a scale is 1 and any other is an input.
        given = {name: attrs.pop(name, 1 if name == "scale" else None) for name in names}
        return {name: INPUT if x is None else x for name, x in given.items()} | {size: attrs.pop("size", None)} | attrs

    spell(stored_as, function, write, read)


for _name, _parameters in dict(uniform="low high", normal="loc scale").items():
    _law(f"_npi_{_name}", f"np.random.{_name}", _parameters, True)
    _law(f"_npi_{_name}_n", f"npx.random.{_name}_n", _parameters, True, "batch_shape")
_law("_npi_gamma", "np.random.gamma", "shape scale", True)
_law("_npi_powerd", "np.random.power", "a")
for _name, _parameters in dict(
    exponential="scale", gumbel="loc scale", logistic="loc scale", pareto="a", rayleigh="scale", weibull="a"
).items():
    _law(f"_npi_{_name}", f"np.random.{_name}", _parameters)


def _write_bernoulli(p: Any) -> Values | None:
    given = dict(prob=p.prob, logit=p.logit)
    if not any(map(_is_scalar, given.values())) or p.dtype in (numpy.int8, numpy.int64):
        return None
    numbers = {name: None if each is INPUT else each for name, each in given.items()}
    return numbers | dict(is_logit=p.prob is None, size=p.size) | (dict(dtype=p.dtype) if p.dtype else {})


def _read_bernoulli(is_logit: bool, **attrs: Any) -> Values:
    name = "logit" if is_logit else "prob"
    return attrs | {name: INPUT if attrs.get(name) is None else attrs[name]}


spell("_npi_bernoulli", "npx.random.bernoulli", _write_bernoulli, _read_bernoulli)
spell(
    "_npi_choice",
    "np.random._positions",
    lambda p: dict(a=None if p.a is INPUT else p.a, size=p.size, replace=p.replace, weighted=p.p is INPUT),
    lambda a, size, replace=True, weighted=False: dict(
        a=INPUT if a is None else a, size=size, replace=replace, p=INPUT if weighted else None
    ),
)
spell(
    "_npi_multinomial",
    "np.random.multinomial",
    lambda p: dict(n=p.n, size=p.size) | ({} if p.pvals is INPUT else dict(pvals=p.pvals)),
    lambda n, pvals=None, size=None: dict(n=n, pvals=INPUT if pvals is None else pvals, size=size),
)


def _write_randint(p: Any) -> Values | None:
    if type(p.low) is not int or type(p.high) is not int or p.dtype not in (numpy.int32, numpy.int64):
        return None
    return dict(low=p.low, high=p.high, shape=p.size, dtype=p.dtype) if p.high < 2**63 else None


spell(
    "_random_randint _npi_random_randint",
    "np.random.randint",
    _write_randint,
    lambda low, high, shape=(), dtype=None: dict(low=low, high=high, size=shape or (), dtype=dtype or "int32"),
)
alike("_npi_shuffle", "np.random.permutation", "x")

# The result's dtype cannot be found by trial, since the trial's arrays would not broadcast to `size`.
for _each in (public("np.random") | public("npx.random")).values():
    describe(_each._name, result_dtypes=lambda p, given: [getattr(p, "dtype", None) or numpy.float32])
describe(
    "np.random.randint np.random.poisson np.random.multinomial np.random._positions",
    result_dtypes=lambda p, given: [getattr(p, "dtype", None) or numpy.int64],
)
describe("np.random.choice np.random.permutation", result_dtypes=lambda p, given: given[:1] or [numpy.int64])
describe(
    "np.random.multivariate_normal",
    result_dtypes=lambda p, given: [float_dtype(promote(given[0], given[-1])) if given else numpy.float32],
)
# MXNet's nodes for these also give their noise.
describe(
    "np.random.normal np.random.gumbel np.random.logistic np.random.exponential np.random.rayleigh np.random.weibull "
    "np.random.pareto npx.random.normal_n",
    outputs=lambda p: ["output0"],
    outputs_in_mxnet=2,
)
