"""Reads the table in _formulas/formulas.hpp, and chooses the type that computes each formula for each dtype."""

import functools
import re

from ndgrad._core.dtypes import compute_dtype, row_of
from ndgrad._cuda.compile import FORMULAS

_ARITY = dict(UNARY=1, BINARY=2, TERNARY=3, QUATERNARY=4, QUINARY=5)
_ROWS = re.findall(r"^([A-Z]+ARY)\((\w+), (\w+),", (FORMULAS / "formulas.hpp").read_text("utf-8"), re.M)
NAMES = tuple(dict.fromkeys(name for _, name, _ in _ROWS))
PREDICATES = {f"is_{name}": name for name in ("equal", "not_equal", "less", "less_equal")}  # these give bools
# They take most of the time to compile, and many programs need none.
RARE = {
    "cbrt", "log2", "log10", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "arcsinh", "arccosh",
    "arctanh", "erfinv", "gamma", "gammaln", "polygamma", "hypot", "floor_divide", "modulo", "remainder", "fmod", "gcd",
    "exponent", "arctan2", "bessel_i", "left_shift", "right_shift", "multiply_clip", "weighted_sum", "decayed_sum",
    "decayed_sum_of_squares", "add_weighted_sum", "subtract_over_root", "nan_to_num", "saturate", "saturate_grad",
    "significand",
}  # fmt: skip


@functools.cache
def instances(dtype: str) -> dict[str, tuple[str, str, int]]:
    """For each formula that takes `dtype`: its struct, the type that computes it, and its number of operands."""
    wide = row_of("uint8" if dtype == "bool" else compute_dtype(dtype))
    kinds = ("Numbers", "Floats" if wide.kind == "float" else "Integers")
    lines = {}
    for arity, name, types in _ROWS:
        if types in kinds or (types == "Floats" and name not in lines):
            computed = wide.cpp_type if types in kinds else "double"
            lines[name] = f"{name}_of_{types}", computed, _ARITY[arity]
    return lines


def rows(dtype: str, rare: bool) -> str:
    chosen = {name: instance for name, instance in instances(dtype).items() if (name in RARE) == rare}
    listed = [f"ROW({NAMES.index(name)}, {name}, {', '.join(map(str, each))})" for name, each in chosen.items()]
    arities = [f"EACH({arity})" for arity in sorted({arity for _, _, arity in chosen.values()})]
    return f"#define ROWS(ROW) {' '.join(listed)}\n#define ARITIES(EACH) {' '.join(arities)}\n"
