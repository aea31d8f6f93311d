"""Where the functions of `np` differ. NumPy 2 decides."""

import re

import numpy as np

from tests.compat.differential.compare import close, in_numpy
from tests.compat.differential.known.entry import (
    Known,
    dtypes,
    gives,
    is_exact,
    is_numpys,
    leaves_out_alone,
    refusal,
    refusals,
    takes_integers,
    unequal,
)

# MXNet hands these to NumPy 1.
BORROWED = """interp correlate unwrap i0 spacing modf frexp heaviside select cov corrcoef nan* poly* roots histogram2d
histogram_bin_edges float_power trapz linalg.qr linalg.cond linalg.lstsq linalg.matrix_power"""
BORROWED = " ".join(f"np.{name}" for name in BORROWED.split())
# MXNet's results for these can depart from NumPy's. Ours must then be NumPy's.
ITS_OWN = """prod mean var std trim_zeros nanmedian polydiv sum
clip reshape ravel diff around linspace logspace pad lexsort nanquantile
nanpercentile linalg.pinv linalg.norm"""
ITS_OWN = " ".join(f"np.{name}" for name in ITS_OWN.split())
UNCHECKED = "broadcast|differ|out of range|has no extreme|needs|is not a norm|"
UNCHECKED += "negative integer power|does not give a pair|change its kind|no such arithmetic|twice"


def unwraps_a_half(d):
    turns = np.diff(d.call.x.astype(float), axis=d.call["axis"]) / (d.call["period"] or np.nan)
    return np.isclose(turns % 1, 0.5, 0, 1e-5).any()


NUMPY = [
    Known(
        "a call that NumPy refuses",
        "np.*",
        "refused",
        lambda d: re.search(UNCHECKED, d.ours) and in_numpy(d.call) is None,
    ),
    *refusals(
        "a call that NumPy refuses",
        ("np.polydiv", "is a vector of coefficients"),
        ("np.linalg.pinv", "needs square"),
        ("np.rot90 np.min np.max np.all np.any", "is out of range for . dim"),
    ),
    refusal("None for a required argument", "np.choose np.polyfit", "expected one of .*, got None"),
    refusal("a `dtype` that the arithmetic cannot use", "np.*", "cannot compute on float.. in"),
    Known(
        "`out` in `vstack`",
        f"{BORROWED} np.full np.*_like np.*stack np.compress np.choose np.ptp np.linalg.multi_dot",
        "state",
        leaves_out_alone,
    ),
    Known(
        "of `take` with no indices", "np.take", "gradient", lambda d: not d.call.arrays[-1].size and not d.ours.any()
    ),
    Known(
        "`nanquantile`",
        "np.nanquantile np.nanpercentile",
        "output, shape",
        lambda d: np.ndim(getattr(d.call["q"], "values", d.call["q"])) > 1 and isinstance(d.call["axis"], tuple | list),
    ),
    Known("`average`'s sum of weights", "np.average", "shape", lambda d: d.at == 1 and is_numpys(d)),
    Known("`interp` of NaN is NaN", "np.interp", "output", lambda d: np.isnan(d.call.x[unequal(d)]).all()),
    Known(
        "an empty `size` beside arrays", "*random.*", "shape", lambda d: d.call["size"] in ((), []) and d.call.arrays
    ),
    Known(
        "`x % 0`", "np.mod np.fmod np.remainder", "output", lambda d: not d.theirs[unequal(d)].any() and is_numpys(d)
    ),
    Known(
        "a 'nearest' quantile midway between two elements",
        "np.quantile np.percentile",
        "output",
        lambda d: "nearest" in (d.call["method"], d.call["interpolation"]) and is_numpys(d),
    ),
    Known("`unwrap` at a step of half a period", "np.unwrap", "output", unwraps_a_half),
    Known("its own rules", ITS_OWN, "output, shape", is_numpys),
    Known("its own rules", "np.var np.std np.mean np.average", "output", lambda d: takes_integers(d) and is_numpys(d)),
    Known(
        "a bool or a narrow integer beside a number",
        "np.*equal np.less np.greater",
        "output",
        lambda d: takes_integers(d) and is_numpys(d),
    ),
    Known(
        "a bool or a narrow integer beside a number",
        "np.*",
        "dtype",
        lambda d: dtypes("int64|int8", "bool")(d) and any(x.dtype == bool for x in d.call.arrays),
    ),
    Known(
        "cut off to integers", "np.*", "dtype", lambda d: dtypes("float32", r"u?int\d+|bool")(d) and takes_integers(d)
    ),
    Known("that it hands to NumPy", BORROWED, "dtype", dtypes("float32|float16", "float64|float32|float16")),
    Known("that it hands to NumPy", "np.nan*", "dtype", dtypes("int32|int64", "u?int64")),
    Known(
        "that it hands to NumPy",
        BORROWED,
        "output",
        lambda d: d.ours.dtype == "float16" and np.isinf(d.ours[unequal(d)]).all(),
    ),
    Known("`histogram`'s `density`", "np.histogram", "dtype, output", lambda d: d.call["density"] or d.call["normed"]),
    Known(
        "`diff`'s `prepend` and `append`",
        "np.diff",
        "shape",
        lambda d: (d.call["prepend"], d.call["append"]) != (None, None),
    ),
    Known("integer windows", "np.hamming np.hanning np.blackman", "output", is_exact),
    Known(
        "that it hands to NumPy",
        "np.spacing np.polydiv np.nanmedian np.unwrap np.histogram_bin_edges",
        "output, shape",
        takes_integers,
    ),
    Known(
        "`linalg` of integers", "np.linalg.*", "dtype", lambda d: dtypes("float32", "float64")(d) and takes_integers(d)
    ),
    Known("`linspace`'s step", "np.linspace", "dtype", lambda d: d.at == 1),
    Known(
        "a quantile that picks an element",
        "np.quantile np.percentile",
        "dtype",
        lambda d: d.ours == d.call.x.dtype and d.theirs == "float32",
    ),
    Known("sums of narrow integers", "np.sum np.prod np.cumsum np.trace", "dtype", dtypes("int64", "u?int8|int32")),
    Known("`unravel_index` and `bincount`", "np.unravel_index np.bincount", "dtype", dtypes("int64", r"u?int\d+")),
    Known("`clip` with crossed bounds", "np.clip", "gradient", lambda d: d.call["a_min"] > d.call["a_max"]),
    Known(
        "a lower-case `UPLO`", "np.linalg.eigh np.linalg.eigvalsh", "output, gradient", lambda d: d.call["UPLO"] == "u"
    ),
    Known(
        "the signs of singular vectors",
        "np.linalg.svd np.linalg.eig*",
        "output",
        lambda d: close(abs(d.ours), abs(d.theirs), 1e-3).all(),
    ),
    Known("Unspecified results", "np.isclose", "output", lambda d: min(d.call["rtol"], d.call["atol"]) < 0),
    Known("Unspecified results", "np.unwrap", "output", lambda d: d.call["period"] <= 0),
    Known(
        "Unspecified results", "np.linalg.pinv np.linalg.cond", "output, gradient", lambda d: abs(d.theirs).max() > 1e6
    ),
    # Whether a singular value comes out as 0 or as rounding noise depends on the processor's LAPACK.
    Known(
        "Unspecified results",
        "np.linalg.pinv",
        "output, gradient",
        lambda d: np.min(d.call["rcond"]) <= 0 and np.max(np.linalg.cond(d.call.x.astype(float))) > 1e15,
    ),
    Known("Unspecified results", "np.searchsorted", "output", lambda d: (d.call.x[1:] < d.call.x[:-1]).any()),
    Known(
        "Unspecified results",
        "np.intersect1d np.setxor1d np.setdiff1d np.isin np.in1d",
        "output, shape",
        gives("assume_unique"),
    ),
    Known(
        "`partition` sorts fully",
        "np.partition np.argpartition",
        "output",
        lambda d: np.array_equal(np.sort(d.ours, None), np.sort(d.theirs, None), equal_nan=True),
    ),
    Known('`bins="auto"` follows NumPy 2.3', "np.histogram_bin_edges", "shape", lambda d: d.call["bins"] == "auto"),
]
