import functools

import numpy as np

from tests.optable.numpy.reduce import ALL_NAN, BAD_AXIS, HOLES, NAN, TWICE, over_axes, with_holes
from tests.optable.spec import FLOATS, INTEGERS, NUMBERS, Case, Fixed, Like, Raises, differing, normal, spaced, uniform

PICKING = "lower", "higher", "nearest", "inverted_cdf", "closest_observation"
MIXING = "midpoint", "averaged_inverted_cdf", "interpolated_inverted_cdf", "hazen", "weibull"
UNBIASED = "median_unbiased", "normal_unbiased"
Rough = functools.partial(Case, smooth=False)
# We follow the rules of later releases, for which earlier ones are no reference.
OUTDATED = {
    rule
    for rule, since in dict(closest_observation="2.0.1", auto="2.3.0").items()
    if np.lib.NumpyVersion(np.__version__) < since
}
WIDE = ("float32", "float64", *INTEGERS)


def quantile_row(name, whole):
    def reference(a, q, *args, interpolation=None, **options):
        if np.ndim(q) > 1:  # NumPy 1's nanquantile misplaces the axes of q
            return np.stack([reference(a, row, *args, interpolation=interpolation, **options) for row in q])
        return getattr(np, name)(a, q, *args, **options, **{"method": interpolation} if interpolation else {})

    cases = [
        Case(spaced(2, 4), 0.25 * whole),
        Case(spaced(3, 4), 0.375 * whole, 1, keepdims=True),
        *[Case(spaced(6), 0.25 * whole, interpolation=method) for method in PICKING[:3]],
        Case(spaced(2, 3, 2), 0.125 * whole, (2, 0), method="midpoint"),
        Case(spaced(3, 4), np.array([0.23, 0.61]) * whole, 0, dtypes=("float32", "float64")),
        Case(spaced(2, 3), ((0.0,), (whole,)), -1, keepdims=True),
        *[
            Case(spaced(8), tuple(whole * q for q in (0, 0.25, 0.3, 0.4375, 1)), method=method)
            for method in (*PICKING, *MIXING, *UNBIASED)
            if method not in OUTDATED
        ],
        Case(spaced(11), (0.7 * whole,), method="lower", id="q is not rounded"),
        Case(spaced(), 0.5 * whole),
    ]
    for case in cases:
        case.differs = "MXNet has no gradient, and turns the integers that it picks into floats"
        case.only = ["gradient", *["int32"] * bool(set(case.params.values()) & set(PICKING))]
    return Like(
        name,
        [
            *cases,
            Case(spaced(6), 0.5 * whole, interpolation="nearest", differs="MXNet rounds a half up, NumPy to even"),
            Case(HOLES, 0.25 * whole, 0, dtypes=FLOATS, smooth="nan" in name, differs="MXNet cannot order NaN"),
            Rough([[NAN, NAN], [1, 2]], 0.5 * whole, 1, dtypes=FLOATS, differs="MXNet cannot order NaN"),
        ],
        [
            Raises("q must lie", normal(3), whole + 1),
            Raises("q must lie in", normal(3), [0, NAN]),
            Raises("method", normal(3), 0, method="best"),
            Raises("only one", normal(3), 0, method="lower", interpolation="higher", kind=TypeError),
            Raises("axis 1", normal(3), 0, 1),
            *[Raises("length 0", normal(0), 0, kind=IndexError)] * ("nan" not in name),
        ],
        NUMBERS,
        reference,
    )


MIDDLES = [
    *over_axes(),
    ALL_NAN,
    Rough([[1, np.inf], [np.inf, np.inf], [-np.inf, np.inf]], axis=1, dtypes=FLOATS),
    Rough([1, np.inf, 2], dtypes=FLOATS),
    Case([1, 1, 1], grad=[0, 1, 0], id="tie"),
    Case([4, 1, 3, 2], grad=[0, 0, 0.5, 0.5]),
]
SLOTS = Fixed([1, 4, 1, 0], "int64")
EDGES = Fixed([0, 1, 3, 4], "int32")
BINNED = [
    Case(spaced(2, 5), 4, (-2, 2)),
    Rough([0, 1, 1, 3, 4, 5], [0, 1, 3, 4]),
    Case(spaced(8), 3, dtypes=WIDE),
    Case(spaced(8), (-3, 0, 1), dtypes=FLOATS),
    Rough([2, 2], 2),
    Case(spaced(8), 3, [-2.5, 3], dtypes=FLOATS),
    Case(spaced(0), 2),
    Rough([NAN, np.inf, 1, -np.inf], 2, (0, 2), dtypes=FLOATS),
]
RULES = "auto", "fd", "doane", "scott", "rice", "sturges", "sqrt"
RULED = [Rough(spaced(40) ** 3, rule, dtypes=("float64",)) for rule in RULES if rule not in OUTDATED]
BAD_BINS = [
    Raises("positive", normal(3), 0),
    Raises("integer", normal(3), 2.5),
    Raises("must rise", normal(3), [2, 1]),
    Raises("vector of edges", normal(3), normal(2, 2)),
    Raises("low and high", normal(3), 2, (2, 1)),
    Raises("not finite", [1, NAN]),
    Raises("one of", normal(3), "best"),
    Raises("do not fit", normal(3), 2, weights=(1, 2)),
    Raises("too narrow", [1, 1 + 2e-7], 10, kind=ValueError),
]
POINTS = spaced(8), spaced(8, key=1)
OBSERVED = [
    Case(spaced(3, 5)),
    Case(spaced(5)),
    Case(spaced(5), spaced(5, key=1)),
    Case(spaced(5, 2), spaced(5, key=1), False),
    Case(spaced(2, 5), dtype="float64"),
]
SLID = [
    *[
        Case(spaced(n), spaced(k, key=1), mode)
        for n, k in ((5, 2), (3, 4), (12, 10), (37, 45))
        for mode in ("full", "same", "valid")
    ],
    Rough(spaced(12) + 5, [np.inf, *range(1, 10)], "full", dtypes=FLOATS, id="no padding times infinity"),
    Case(Fixed([2**53 + 1, 1], "int64"), Fixed([3], "int64")),
]

ROWS = [
    Like("median", [*MIDDLES, Rough(HOLES, axis=0, dtypes=FLOATS)], [BAD_AXIS, TWICE]),
    Like("nanmedian", [*with_holes(), *MIDDLES], [BAD_AXIS, TWICE]),
    *[
        quantile_row(prefix + name, whole)
        for prefix in ("", "nan")
        for name, whole in (("quantile", 1), ("percentile", 100))
    ],
    Like(
        "bincount",
        differing(
            [
                Case(SLOTS),
                Case(SLOTS, spaced(4), 7, dtypes=FLOATS),
                Case(SLOTS, minlength=2),
                Case(Fixed([], "int64"), minlength=2),
            ],
            "MXNet has no gradient, and its executor loses the shape",
            "gradient",
        )
        + [Case(Fixed([1] * 300, "uint8"), differs="MXNet's counts wrap")],
        [
            Raises("integers, not", normal(2)),
            Raises("got -1", Fixed([1, -1], "int32")),
            Raises("vector", Fixed([[1]], "int32")),
            Raises("minlength", SLOTS, minlength=-1),
            Raises("do not fit", SLOTS, normal(3)),
        ],
        in_graphs="no shape",
    ),
    Like(
        "bincount",
        [Case(Fixed([2, 0, 2], "int32"), differs="MXNet's executor loses the shape", only="graph")],
        result_dtype="int32",
        in_graphs="no shape",
    ),
    Like(
        "histogram",
        [
            *BINNED,
            Case(spaced(8), 3, None, None, uniform(1, 3, 8), dtypes=("float32", "float64", "int32")),
            Case(spaced(8), [-3, 0.1, 3.5], None, True, uniform(1, 3, 8), dtypes=FLOATS),
            Case(spaced(8), 3, density=True, dtypes=WIDE),
        ],
        BAD_BINS,
    ),
    Like("histogram", [*RULED, Rough(spaced(9), "sqrt", (0, 4), True, dtypes=FLOATS)], in_graphs="no shape"),
    Like("histogram_bin_edges", BINNED, BAD_BINS),
    Like("histogram_bin_edges", RULED, in_graphs="no shape"),
    Like(
        "histogram2d",
        [
            Case(*POINTS, 3),
            Case(*POINTS, 2, [[-3, 3], [0, 4]], dtypes=FLOATS[:2]),
            Case(*POINTS, (2, 3), ((-3, 3), (0, 4)), True),
            Case(*POINTS, EDGES, None, None, uniform(1, 3, 8), dtypes=FLOATS),
            Case(*POINTS, (2, (-4.0, 0.0, 1.0))),
            Case(*POINTS, 2, density=True),
        ],
        [Raises("one length", normal(2), normal(3)), Raises("positive", normal(2), normal(2), (0, 2))],
        WIDE,
    ),
    Like(
        "cov",
        [
            *OBSERVED,
            *[Case(spaced(2, 4), bias=bias) for bias in (True, None, 0)],
            Case(spaced(2, 4), ddof=2),
            Case(spaced(2, 4), None, True, False, None, Fixed([1, 3, 2, 1], "int32"), uniform(1, 3, 4)),
            Case(spaced(2, 4), fweights=(1, 3, 2, 1)),
        ],
        [
            Raises("vectors or matrices", normal(2, 2, 2)),
            Raises("ddof", normal(3), ddof=0.5),
            Raises("whole numbers", normal(2), fweights=(1, 1.5)),
            Raises("negative", normal(2), aweights=(1, -2)),
            Raises("observations", normal(2), aweights=(1, 2, 3)),
            Raises("sum to zero", normal(2), aweights=(0, 0)),
        ],
    ),
    Like("corrcoef", OBSERVED, [Raises("vectors or matrices", normal(2, 2, 2))], NUMBERS),
    *[
        Like(
            name,
            SLID + [Case(spaced(), spaced(3))] * (name == "convolve"),
            [
                Raises("(0,)", normal(0), normal(2)),
                Raises("(2, 2)", normal(2, 2), normal(2)),
                Raises("mode", normal(2), normal(2), "most"),
            ],
        )
        for name in ("convolve", "correlate")
    ],
]
