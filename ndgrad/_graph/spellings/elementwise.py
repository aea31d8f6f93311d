"""Elementwise functions."""

import math
from typing import Any

from ndgrad._graph.spellings import alike, describe, spell
from ndgrad._ops.np.stored import INPUT, Values

_UNARY = """absolute arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh degrees exp expm1 floor isfinite
isinf isnan isneginf isposinf log log10 log1p log2 logical_not negative radians reciprocal rint sign sin sinh sqrt
square tan tanh""".split()  # noqa: SIM905
for _name in _UNARY:
    alike(f"_npi_{_name}" + " _npi_abs" * (_name == "absolute"), f"np.{_name}", "x")
alike("_npi_trunc _npi_fix", "np.trunc", "x")
alike("_npi_bitwise_not", "np.invert", "x")
alike("_npi_around", "np.around", "a", "decimals")
alike("_npi_nan_to_num", "np._nan_to_num", "x", "nan posinf neginf", copy=True)
describe(" ".join(f"np.{name}" for name in [*_UNARY, "trunc", "invert", "around"]), same_shape=slice(1))


def _with_number(stored_as: str, function: str, array: str, number: str) -> None:
    def write(p: Any) -> Values | None:
        value = getattr(p, number)
        fits = type(value) is float or (type(value) is int and abs(value) < 2**63)  # MXNet would wrap a larger one
        return dict(scalar=value, is_int=type(value) is int) if fits else None

    def read(scalar: float = 1, is_int: bool = True) -> Values:
        return {array: INPUT, number: int(scalar) if is_int and float(scalar).is_integer() else float(scalar)}

    spell(stored_as, function, write, read)


_MIRRORED = "subtract", "true_divide", "mod", "power", "arctan2", "copysign", "ldexp"
_OTHERS = "add multiply maximum minimum hypot lcm bitwise_and bitwise_or bitwise_xor equal not_equal"
for _name in *_MIRRORED, *_OTHERS.split(), "less", "less_equal", "greater", "greater_equal":
    alike(f"_npi_{_name}", f"np.{_name}", "x1 x2")
    _with_number(f"_npi_{_name}_scalar", f"np.{_name}", "x1", "x2")
    if _name in _MIRRORED:
        _with_number(f"_npi_r{_name}_scalar", f"np.{_name}", "x2", "x1")
    describe(f"np.{_name}", broadcasts=True)

alike("_npi_where", "np.where", "condition x y")
alike("_npi_where_lscalar", "np.where", "condition y", "scalar=x")
alike("_npi_where_rscalar", "np.where", "condition x", "scalar=y")
alike("_npi_where_scalar2", "np.where", "condition", "x y")


def _write_clip(p: Any) -> Values | None:
    low, high = -math.inf if p.a_min is None else p.a_min, math.inf if p.a_max is None else p.a_max
    return dict(a_min=low, a_max=high) if {type(low), type(high)} <= {int, float} else None


def _read_clip(a_min: float, a_max: float) -> Values:
    return dict(a=INPUT, a_min=None if a_min == -math.inf else a_min, a_max=None if a_max == math.inf else a_max)


spell("_npi_clip", "np.clip", _write_clip, _read_clip)
