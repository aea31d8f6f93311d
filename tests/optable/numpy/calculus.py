import numpy as np

from tests.optable.spec import FLOATS, NUMBERS, Case, Fixed, Like, Raises, normal, spaced

KNOTS = [0, 1, 3, 7]
SIGNED = tuple(each for each in NUMBERS if each != "uint8")  # NumPy's differences of uint8 wrap

ROWS = [
    Like(
        "diff",
        [
            Case(spaced(2, 4)),
            Case(spaced(4, 2), 2, 0),
            Case(spaced(3), 0),
            Case(spaced(3), 5),
            Case(spaced(2, 3), 1, -1, spaced(), spaced(2, 2)),
            Case(spaced(3), prepend=0.5),
        ],
        [Raises("negative", normal(3), -1), Raises("axis 1", normal(3), axis=1), Raises("axis -1", normal())],
    ),
    Like(
        "ediff1d",
        [
            Case(spaced(2, 3)),
            Case(spaced(3), spaced(2), spaced(1, 2)),
            Case(spaced(3), 1, 2, dtypes=SIGNED),
            Case(spaced(3), spaced(2), 2, dtypes=SIGNED),
            Case(spaced(1)),
            Case(spaced(0), to_begin=(1, 2), dtypes=SIGNED),
        ],
        [Raises("kind", Fixed([1, 2], "int32"), 0.5), Raises("bools", Fixed([True, False], "bool"))],
        NUMBERS,
    ),
    Like(
        "gradient",
        [
            Case(spaced(5), axis=0),
            Case(spaced(2), 0.3, axis=0),
            Case(spaced(3, 4), 2, axis=(1, 0), edge_order=2),
            Case(spaced(4, 2), KNOTS, np.asarray(spaced() + 5)),
            Case(spaced(2, 4), KNOTS, axis=-1, edge_order=2),
        ],
        [
            Raises("at least 2", normal(1)),
            Raises("at least 3", normal(2), edge_order=2),
            Raises("edge_order", normal(5), edge_order=3),
            Raises("3 spacings", normal(2, 2), 1, 2, 3),
            Raises("do not fit", normal(3), KNOTS),
        ],
        NUMBERS,
    ),
    Like("gradient", [Case(spaced(3)), Case(spaced(3, 2), 0.5)], dtypes=NUMBERS, in_graphs=False),
    Like(
        "trapezoid trapz",
        [
            Case(spaced(5)),
            Case(spaced(4, 2), KNOTS, axis=0),
            Case(spaced(2, 3), spaced(2, 3, key=1)),
            Case(spaced(2, 3), dx=0.25),
            Case(spaced(2, 1)),
            Case(spaced(0)),
        ],
        [Raises("broadcast", normal(3), KNOTS), Raises("axis 1", normal(3), axis=1)],
        SIGNED,
        reference=getattr(np, "trapezoid", None) or np.trapz,
    ),
    Like(
        "interp",
        [
            Case(spaced(2, 4) * 2.1 + 1, KNOTS, spaced(4)),
            Case([-1, 2, 9], KNOTS, spaced(4), spaced(), 5),
            Case(spaced(6), [5.1, 0.2, 1.9], spaced(3), period=3.5),
            Case(spaced(3), [1], [2]),
            Case(2.5, KNOTS, spaced(4)),
            Case(2**30 + 0.5, Fixed([2**30, 2**30 + 1], "int64"), spaced(2), id="no rounding"),
            Case([0, 1, 7], KNOTS, [0, 2, 3, 7], grad=[2, 0.5, 1], id="at the points"),
            Case([np.nan, np.inf, -np.inf, 0, 1], [0, 0, 1, 1], [1, 2, 3, 4], dtypes=FLOATS, smooth=False),
            Case([0, 0.5, 1], [0, 1], [1, np.inf], dtypes=FLOATS, smooth=False),
        ],
        [
            Raises("(0,)", normal(2), normal(0), normal(0)),
            Raises("one length", normal(2), KNOTS, normal(3)),
            Raises("period", normal(2), KNOTS, KNOTS, period=0),
        ],
        NUMBERS,
    ),
    Like(
        "unwrap",
        [
            Case(spaced(2, 5) * 3),
            Case(spaced(5, 2) * 3, 7, 0),
            Case([0, 2, 9, 3, 1], period=4, smooth=False),
            Case([0, 2, 9, 3, 1], period=3),
            Case(np.array([0, 2**60, 2**60 - 2, -(2**61) - 1]), period=4, dtypes=("int64",), smooth=False, id="large"),
            Case(spaced(0)),
            Case([0, np.inf, 1], dtypes=FLOATS, smooth=False),
        ],
        [Raises("axis 1", normal(3), axis=1)],
        SIGNED,
    ),
]
