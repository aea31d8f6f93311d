"""Where the results of `np` differ. NumPy 2 decides."""

from dataclasses import replace

import numpy as np

from tests.compat.differential.calls import example
from tests.compat.differential.expected import Such
from tests.compat.differential.known.entry import Result, every_call, gives, has_nonfinite, has_ties, takes_integers
from tests.compat.differential.known.values import as_with
from tests.compat.differential.references import (
    by_mxnet,
    by_numpy,
    by_numpy_in_floats,
    by_table,
    by_table_in_floats,
    either,
    in_numpy,
    with_arguments,
)
from tests.optable.spec import Fixed, Several, normal, spaced

NAN = np.nan


def named(text):
    return " ".join(f"np.{name}" for name in text.split())


# MXNet hands these to NumPy 1.
BORROWED = named("""interp correlate unwrap i0 spacing modf frexp heaviside select cov corrcoef nan* poly* roots
histogram2d histogram_bin_edges float_power divmod linalg.qr linalg.cond linalg.lstsq linalg.matrix_power""")
# MXNet's results for these can depart from NumPy's.
ITS_OWN = named("""prod mean var std trim_zeros nanmedian polydiv sum clip reshape ravel around linspace logspace pad
lexsort nanquantile nanpercentile linalg.pinv linalg.norm""")


def promoted(call):
    """The one that is asked for, or the widest float dtype among the inputs, or else float32."""
    return call["dtype"] or max((x.dtype for x in call.arrays if x.dtype.kind == "f"), default="float32")


def numpys_dtype(call):
    return (in_numpy(call) or in_numpy(as_int8(call)))[0].dtype


def as_int8(call):
    """For a function that NumPy does not have for bools."""
    return call.with_arrays(lambda x: x.values.astype("int8") if x.values.dtype == bool else x.values)


def with_small_integers(d):
    return by_numpy(replace(d, call=as_int8(d.call)))


def numpy_gives_floats(call):
    return takes_integers(call) and any(x.dtype.kind == "f" for x in in_numpy(call) or [np.zeros(0)])


def of_one_number(d):
    """MXNet lets an array without axes have an axis 0 or -1."""
    return None if d.call.x.ndim else with_arguments(by_numpy_in_floats, axis=None)(d)


def interpolated(d):
    return np.where(np.isnan(np.array(d.call["x"], float)), NAN, by_numpy(d))


def has_bools(call):
    return any(x.dtype == bool for x in call.arrays)


def sorted_fully(d):
    return (np.argsort if "arg" in d.call.name else np.sort)(d.call.x, d.call["axis"], kind="stable")


def lies_between_neighbours(d):
    """Whichever way a binary search goes, it ends between two elements that enclose the value."""
    c = d.call
    edges = np.concatenate([[-np.inf], c.x if c["sorter"] is None else c.x[c["sorter"]], [np.inf]])
    before = np.less if c["side"] == "left" else np.less_equal

    def holds(places):
        inside = ((places >= 0) & (places <= c.x.size)).all()
        return inside and (before(edges[places], c["v"]) | (places == 0)) & (
            ~before(edges[places + 1], c["v"]) | (places == c.x.size)
        )

    return Such(np.shape(c["v"]), holds)


def is_hard_to_unwrap(call):
    """A step of half a period can go either way, and one past 2 ** 53 is lost in floats."""
    turns = np.diff(call.x.astype(float), axis=call["axis"]) / (call["period"] or NAN)
    return call["period"] <= 0 or np.isclose(turns % 1, 0.5, 0, 1e-4).any() or (abs(turns) > 2**50).any()


def unwrapped(d):
    """The first element stays. A step below `discont` does too, and another shrinks by whole periods."""
    c, period = d.call, abs(d.call["period"])
    exact = object if d.theirs.dtype.kind in "iu" else float
    x = np.moveaxis(c.x, c["axis"], 0).astype(exact)
    old = np.diff(x, axis=0)

    def holds(ours):
        y = np.moveaxis(ours, c["axis"], 0).astype(exact)
        new, slack = np.diff(y, axis=0), 0 if exact is object else 0.02 if c.dtype == "float16" else 1e-4
        if c.x.itemsize == 1:  # the result wraps, as a sum of such integers does
            is_kept = (abs(old) < (c["discont"] or 0)) & ((new - old) % 256 == 0)
            new = np.where(is_kept, old, (new + 128) % 256 - 128)
        whole = (
            abs((new - old + period / 2) % period - period / 2) <= slack + abs(old) * 1e-15
            if slack
            else (new - old) % period == 0
        )
        kept, shrunk = abs(new - old) <= slack, whole & (abs(new) <= period / 2 + slack)
        return (y[:1] == x[:1]).all() and np.where(abs(old) < (c["discont"] or 0), kept, shrunk)

    return Such(c.x.shape, holds) if period else with_small_integers(d)


def kept_with_repeats(d):
    """For `setxor1d`: the elements of each array that the other lacks."""
    a, b = (x.ravel() for x in d.call.arrays)
    return np.sort(np.concatenate([a[~np.isin(a, b)], b[~np.isin(b, a)]])) if "xor" in d.call.name else None


def spacing(d):
    """In the dtype of the result, and with the element's sign, which NumPy's float16 loses."""
    x = d.call.x.astype(promoted(d.call))
    return np.copysign(np.spacing(abs(x)), x)


def one_quantile_at_a_time(d):
    """NumPy too mixes up the axes of a matrix of quantiles."""
    q = np.asarray(d.call["q"])
    each = [with_arguments(by_numpy_in_floats, q=x)(d) for x in q.ravel().tolist()]
    return np.reshape(each, q.shape + each[0].shape)


def borrowed_values(d):
    """MXNet's, in another dtype, unless another excuse says what they are."""
    name = d.call.name
    if name == "np.polydiv" and not d.call.arrays[1].flat[0]:
        return d.theirs[1 - d.call.arrays[1].size :] if d.at else d.theirs
    if name == "np.interp":
        return interpolated(d)
    if name in ("np.nanquantile", "np.nanpercentile") and np.ndim(d.call["q"]) > 1:
        return one_quantile_at_a_time(d)
    own = {"np.spacing": spacing, "np.unwrap": unwrapped}
    return either(by_mxnet, own.get(name, by_numpy_in_floats), by_numpy)(d)


X, SQUARE = spaced(2, 3), normal(3, 3)

NUMPY = [
    Result(
        "`out` in `vstack`",
        named("nan* full *_like *stack compress choose ptp linalg.multi_dot"),
        "state",
        lambda c: c["out"] is not None,
        by_numpy,
        example("np.vstack", Several(X, X), out=[(4, 3)]),
    ),
    Result(
        "`average`'s sum of weights",
        "np.average",
        "shape",
        gives("returned"),
        by_numpy,
        example("np.average", X, 0, returned=True),
    ),
    Result(
        "`interp` of NaN is NaN",
        "np.interp",
        "output",
        has_nonfinite,
        interpolated,
        example("np.interp", [NAN, 1], [0], [2], smooth=False),
    ),
    Result(
        "an empty `size` beside arrays",
        "np.random.*",
        "shape",
        lambda c: c["size"] in ((), []) and c.arrays,
        as_with(size=None),
        example("np.random.power", [1, 2], size=[], smooth=False),
    ),
    Result("`x % 0`", named("mod fmod"), "output", lambda c: not np.all(c["x2"]), by_numpy, example("np.mod", X, 0)),
    Result(
        "a 'nearest' quantile midway between two elements",
        named("quantile percentile"),
        "output",
        lambda c: "nearest" in (c["method"], c["interpolation"]),
        by_numpy,
        example("np.quantile", [1, 2], 0.5, interpolation="nearest"),
    ),
    Result(
        '`reshape(order="F")`',
        "npx.reshape",
        "output",
        lambda c: c["order"] == "F",
        lambda d: d.call.x.reshape(d.theirs.shape, order="F"),
        example("npx.reshape", spaced(2, 3), (-1,), order="F", smooth=False),
    ),
    Result(
        "its own rules",
        ITS_OWN,
        "output shape",
        every_call,
        either(by_numpy, by_numpy_in_floats),
        example("np.prod", np.zeros(0)),
    ),
    Result(
        "its own rules",
        named("var std mean"),
        "output",
        takes_integers,
        with_arguments(by_numpy_in_floats, dtype=None),
        example("np.std", [0, 0, 2], dtype="int32", given="int64"),
    ),
    Result(
        "ties in `argsort`",
        named("sort argsort"),
        "output",
        lambda c: has_nonfinite(c) or has_ties(c),
        sorted_fully,
        example("np.argsort", spaced(301), given="uint8"),
    ),
    Result(
        "a bool or a narrow integer beside a number",
        named("*equal less greater"),
        "output",
        takes_integers,
        by_numpy,
        example("np.less", [1, 2], 1000, given="int8"),
    ),
    Result(
        "a bool or a narrow integer beside a number",
        "np.*",
        "dtype",
        lambda c: has_bools(c) and not numpy_gives_floats(as_int8(c)),
        with_small_integers,
        example("np.power", [1, 0], [1, 1], given="bool"),
        numpys_dtype,
        "bool",
    ),
    Result(
        "cut off to integers",
        "np.*",
        "dtype",
        numpy_gives_floats,
        either(by_numpy_in_floats, of_one_number, by_table_in_floats),
        example("np.exp", X, given="int32"),
        "float32",
        r"u?int\d+|bool",
    ),
    Result(
        "`linalg` of integers",
        "np.linalg.*",
        "dtype",
        takes_integers,
        either(by_mxnet, by_table_in_floats),
        example("np.linalg.solve", np.eye(2), X, given="int32"),
        "float32",
        "float64",
    ),
    Result(
        "that it hands to NumPy",
        BORROWED,
        "dtype",
        every_call,
        borrowed_values,
        example("np.interp", X, [0, 1], [2, 3], smooth=False),
        promoted,
    ),
    Result(
        "that it hands to NumPy",
        "np.nan*",
        "dtype",
        takes_integers,
        by_numpy,
        example("np.nanprod", X, given="uint8"),
        "int64",
        "u?int64",
    ),
    Result(
        "that it hands to NumPy",
        "np.correlate",
        "output",
        takes_integers,
        by_numpy_in_floats,
        example("np.correlate", Fixed([2**40], "int64"), [1], given="float16", smooth=False),
    ),
    Result(
        "`histogram`'s `density`",
        "np.histogram",
        "dtype",
        lambda c: c["density"] or c["normed"],
        by_numpy,
        example("np.histogram", X, 3, (-4, 4), density=1),
        promoted,
    ),
    Result(
        "`diff`'s `prepend` and `append`",
        "np.diff",
        "shape",
        lambda c: c["prepend"] is not None or c["append"] is not None,
        by_numpy,
        example("np.diff", X, append=0),
    ),
    Result(
        "integer windows",
        named("hamming hanning blackman"),
        "output",
        lambda c: np.dtype(c["dtype"]).kind in "iu",
        lambda d: getattr(np, d.call.name[3:])(d.call["M"]),
        example("np.hanning", 7, dtype="int8"),
    ),
    Result(
        "`linspace`'s step",
        "np.linspace",
        "dtype",
        gives("retstep"),
        by_numpy,
        example("np.linspace", 0, 1, 3, retstep=True),
        "float32",
    ),
    Result(
        "a quantile that picks an element",
        named("quantile percentile"),
        "dtype",
        lambda c: c.x.dtype != "float32",
        by_numpy,
        example("np.percentile", X, 25.0, interpolation="higher", given="int8"),
        lambda c: c.x.dtype,
    ),
    Result(
        "sums of narrow integers",
        named("sum prod cumsum trace"),
        "dtype",
        takes_integers,
        by_numpy,
        example("np.sum", X, given="int32"),
        "int64",
    ),
    Result(
        "`unravel_index` and `bincount`",
        named("unravel_index bincount"),
        "dtype",
        takes_integers,
        by_numpy,
        example("np.bincount", [1, 1, 3], given="uint8"),
        "int64",
    ),
    Result(
        "a lower-case `UPLO`",
        named("linalg.eigh linalg.eigvalsh"),
        "output gradient",
        lambda c: c["UPLO"] == "u",
        by_table,
        example("np.linalg.eigvalsh", SQUARE, "u"),
    ),
    Result(
        "the signs of singular vectors", "np.linalg.svd", "output", every_call, by_table, example("np.linalg.svd", X)
    ),
    Result(
        "`partition` sorts fully",
        named("partition argpartition"),
        "output",
        every_call,
        sorted_fully,
        example("np.partition", spaced(20), 4, smooth=False),
    ),
    Result(
        '`bins="auto"` follows NumPy 2.3',
        "np.histogram_bin_edges",
        "shape",
        lambda c: isinstance(c["bins"], str),
        either(by_numpy, by_numpy_in_floats),
        example("np.histogram_bin_edges", normal(40) ** 3, "auto", smooth=False),
    ),
    Result(
        "`unwrap` at a step of half a period",
        "np.unwrap",
        "output",
        is_hard_to_unwrap,
        unwrapped,
        example("np.unwrap", [0, 2, 9, 3, 1], period=0.16, smooth=False),
    ),
    Result(
        "`unwrap` of 8-bit integers",
        "np.unwrap",
        "output",
        lambda c: c.x.itemsize == 1,
        unwrapped,
        example("np.unwrap", [0, 2, 9, 3, 1], period=3, given="uint8"),
    ),
    Result(
        "`spacing`",
        "np.spacing",
        "output",
        lambda c: takes_integers(c) or "float16" in (c.dtype, c["dtype"]),
        spacing,
        example("np.spacing", [1, -24], dtype="float16", given="int8"),
    ),
    Result(
        "`cov` of one row with `rowvar=False`",
        named("cov corrcoef"),
        "shape",
        lambda c: not c["rowvar"] and any(x.ndim == 2 and len(x) == 1 for x in c.arrays[:2]),
        by_numpy_in_floats,
        example("np.cov", X[:1], rowvar=False, bias=True, smooth=False),
    ),
    Result(
        "`polydiv` by a leading 0",
        "np.polydiv",
        "shape",
        lambda c: not c.arrays[1].flat[0],
        lambda d: d.theirs[1 - d.call.arrays[1].size :],
        example("np.polydiv", [1, 0, 1, 1], [0, 1], smooth=False),
    ),
    Result(
        "`nanquantile`",
        named("nanquantile nanpercentile"),
        "output shape",
        lambda c: np.ndim(c["q"]) > 1,
        one_quantile_at_a_time,
        example("np.nanquantile", spaced(2, 3, 2), ((0.0,), (1,)), (2, 0), smooth=False),
    ),
    Result(
        "a negative tolerance",
        "np.isclose",
        "output",
        lambda c: min(c["rtol"], c["atol"]) < 0,
        by_numpy,
        example("np.isclose", [1], [1], atol=-0.4, smooth=False),
    ),
    Result(
        "`searchsorted` in an unsorted array",
        "np.searchsorted",
        "output",
        lambda c: (c.x[1:] < c.x[:-1]).any(),
        lies_between_neighbours,
        example("np.searchsorted", [0, 1, 1, 0, 0, 0], [0, 1], smooth=False),
    ),
    Result(
        "a false `assume_unique`",
        named("intersect1d setxor1d setdiff1d isin in1d"),
        "output shape",
        gives("assume_unique"),
        either(with_arguments(by_numpy, assume_unique=False), by_numpy, kept_with_repeats),
        example("np.intersect1d", [1, 1, 2], [2, 3], assume_unique=True, smooth=False),
    ),
]
