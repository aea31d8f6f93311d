import numpy as np

from tests.optable.spec import EVERY_DTYPE, FLOATS, NUMBERS, Case, Op, Raises, normal, spaced, uniform

NAN, INF = np.nan, np.inf
WIDE = ("float32", "float64")


def over_axes(function):
    def reference(x, axis=None, keepdims=False, exclude=False):
        axes = tuple(range(x.ndim)) if axis in (None, ()) else tuple(np.atleast_1d(axis) % x.ndim)
        if exclude and axis not in (None, ()):
            axes = tuple(each for each in range(x.ndim) if each not in axes)
        return np.atleast_1d(function(x, axis=axes, keepdims=keepdims))

    return reference


def reduction(names, function, values=spaced, dtypes=NUMBERS, extra=(), errors=()):
    cases = [
        Case(values(3, 4)),
        Case(values(2, 3, 4), axis=1),
        Case(values(2, 3, 4), axis=-1, keepdims=True),
        Case(values(2, 3, 2, 3), axis=(2, 0)),
        Case(values(2, 3, 4), axis=1, exclude=True),
        Case(values(2, 3), axis=(0, 1), exclude=True),
        Case(values(2, 3), axis=()),
        Case(values(1, 5, 1), axis=(0, 2)),
        Case(values(0, 3), axis=1),
        # Shapes past the kernels' block, lane and tile sizes.
        *[Case(values(*shape), axis=1, dtypes=WIDE) for shape in [(3, 83), (2, 131, 3), (2, 133, 70), (130, 5)]],
        *extra,
    ]
    errors = [Raises("axis 2", normal(3, 4), axis=2), Raises("twice", normal(3, 4), axis=(0, -2)), *errors]
    return Op(names, over_axes(function), cases, errors, dtypes, slack=2)


def near_one(*shape):
    return uniform(0.7, 1.35, *shape) * np.where(normal(*shape) < -1, -1, 1)


def exact_prod(x, **where):
    return np.prod(x.astype(np.longdouble) if x.dtype.kind == "f" else x, **where)


EMPTY = Case(np.zeros((2, 0)), axis=1, id="empty")
NO_EXTREME = Raises("no extreme", np.zeros((2, 0)), axis=1)
WITH_NAN = Case([[1, NAN, 3], [4, 5, 6]], axis=1, smooth=False, dtypes=FLOATS, id="nan")
TINY, HUGE = 2.0**-100, 2.0**100
PRODUCTS = [
    EMPTY,
    Case([[4, 0]], axis=1, grad=[[0, 4]], id="zero", differs="NaN at a zero", only="gradient"),
    Case([[0, 6, 0], [-1, 0, 7]], axis=1, id="two-zeros", differs="NaN at a zero", only="gradient"),
    Case([2, -3, 4, 1], dtypes=NUMBERS, id="integers"),
    Case([[1, 1], [0, 1]], axis=1, dtypes=("bool",), id="bool"),
    Case(
        [TINY, TINY, 3],
        grad=[3 * TINY, 3 * TINY, 0],
        dtypes=("float32",),
        id="underflow",
        differs="loses it",
        only="gradient",
    ),
    Case(
        [TINY, TINY, 3, HUGE, HUGE],
        grad=[3 * HUGE, 3 * HUGE, 1, 3 * TINY, 3 * TINY],
        dtypes=WIDE,
        id="partial-underflow",
        differs="loses it",
    ),
    Case([HUGE, HUGE, 0, 0], grad=[0] * 4, dtypes=WIDE, id="partial-overflow", differs="NaN at a zero"),
    Case([2, 0.5] * 3000, grad=[0.5, 2] * 3000, id="alternating"),
]


def extreme(names, function, shares):
    tied = Case(
        [[2, 2, 2, 2], [1, 5, 5, 1]],
        axis=1,
        grad=[[0.25] * 4, shares],
        id="ties",
        differs="no sharing",
        only="gradient",
    )
    return reduction(names, function, dtypes=EVERY_DTYPE, extra=[tied, WITH_NAN], errors=[NO_EXTREME])


def norm(x, ord=2, axis=None, out_dtype=None, keepdims=False):
    total = over_axes(np.sum)(np.abs(x.astype(np.longdouble)) ** ord, axis, keepdims)
    return total ** (1 / ord)


def search(name, function):
    def reference(x, axis=None, keepdims=False):
        return np.atleast_1d(function(x, axis=axis, keepdims=keepdims))

    cases = [
        Case(spaced(3, 4), axis=1),
        Case(spaced(3, 4)),
        Case(spaced(3, 4), keepdims=True),
        Case(spaced(2, 70, 3), axis=1, keepdims=True),
        Case(spaced(2, 127), axis=-1),
        Case([[1, 3, 3, 1]], axis=1, grad=[[0] * 4], id="ties"),
        Case([[1, NAN, 3, NAN]], axis=1, smooth=False, dtypes=FLOATS, id="nan"),
    ]
    errors = [NO_EXTREME, Raises("axis -3", normal(2, 2), axis=-3)]
    return Op(name, reference, cases, errors, EVERY_DTYPE, result_dtype=position_dtype)


def all_finite(*arrays, num_arrays=1):
    return np.array([all(np.isfinite(each).all() for each in arrays)])


def position_dtype(dtype, **_):
    return "float32" if dtype == "bool" else dtype


INTEGER_NORM = dict(differs="wrong for integers", only="int32")

ROWS = [
    reduction("sum sum_axis", np.sum, dtypes=EVERY_DTYPE, extra=[EMPTY, WITH_NAN]),
    reduction("mean", np.mean, extra=[Case(np.full(70000, 100.0), dtypes=("float16", "int8"), differs="wraps")]),
    reduction("prod", exact_prod, near_one, FLOATS, PRODUCTS),
    extreme("max max_axis", np.max, [0, 0.5, 0.5, 0]),
    extreme("min min_axis", np.min, [0.5, 0, 0, 0.5]),
    reduction("nansum", np.nansum, extra=[Case([1, NAN, 3], grad=[1, 0, 1], dtypes=FLOATS)]),
    reduction("nanprod", np.nanprod, near_one, FLOATS, [Case([2, NAN, 3], grad=[3, 0, 2])]),
    Op(
        "norm",
        norm,
        [
            Case(spaced(3, 4), **INTEGER_NORM),
            Case(spaced(2, 3, 4), axis=(0, 2), keepdims=True, **INTEGER_NORM),
            Case(spaced(3, 70), axis=0, **INTEGER_NORM),
            Case(spaced(3, 4), ord=1, axis=1),
            Case(spaced(5), out_dtype="float64"),
            Case(
                [[0, 0], [3, 4]],
                axis=1,
                grad=[[0, 0], [0.6, 0.8]],
                id="origin",
                differs="NaN at the origin, and wrong for integers",
                only="gradient int32",
            ),
            Case([3e30, 4e30], grad=[0.6, 0.8], dtypes=WIDE, id="huge"),
            Case([3e-200, 4e-200], grad=[0.6, 0.8], dtypes=("float64",), id="tiny"),
        ],
        [Raises("expected one of 1, 2", normal(3), ord=3)],
        NUMBERS,
        result_dtype=lambda dtype, out_dtype=None, **_: out_dtype or dtype,
    ),
    Op(
        "moments",
        lambda x, axes=None, keepdims=False: [over_axes(each)(x, axes, keepdims) for each in (np.mean, np.var)],
        [Case(normal(3, 4), axes=0), Case(normal(2, 3, 4), axes=(0, 2), keepdims=True), Case(normal(5) + 100)],
        [Raises("axis 1", normal(3), axes=1)],
        slack=4,
    ),
    search("argmax", np.argmax),
    search("argmin", np.argmin),
    Op(
        "argmax_channel",
        lambda x: x.argmax(1),
        [Case(spaced(2, 3, 4))],
    ),
    Op(
        "cumsum",
        lambda x, axis=None, dtype=None: np.cumsum(x, axis),
        [
            Case(spaced(3, 4)),
            Case(spaced(2, 3, 21), axis=1),
            Case(spaced(3, 4), axis=-1, dtype="float64"),
            Case(spaced(2, 0), axis=0),
            Case(np.full(300000, 0.3), dtypes=("float32",), id="long", differs="drifts"),
        ],
        [Raises("axis 2", normal(3, 4), axis=2)],
        NUMBERS,
    ),
    Op(
        "multi_sum_sq",
        lambda *arrays, num_arrays: np.array([(each**2).sum() for each in arrays]),
        [Case(normal(2, 3), normal(5), num_arrays=2)],
        [Raises("num_arrays is 2", normal(2), num_arrays=2)],
        result_dtype="float32",
    ),
    Op(
        "all_finite",
        all_finite,
        [
            Case(normal(3, 67)),
            Case(normal(0, 2)),
            Case(np.full(9, 6e4), smooth=False, dtypes=FLOATS, id="sum-overflows"),
            *[Case([1] * 70 + [bad], smooth=False, dtypes=FLOATS) for bad in (NAN, INF, -INF)],
        ],
        [Raises("needs an out", normal(2), init_output=False)],
        EVERY_DTYPE,
        result_dtype="float32",
    ),
    Op(
        "multi_all_finite",
        all_finite,
        [Case(normal(2, 3), normal(5), num_arrays=2), Case([INF], normal(5), num_arrays=2, smooth=False)],
        [Raises("num_arrays is 2", normal(2), num_arrays=2), Raises("at least one")],
        result_dtype="float32",
    ),
]
