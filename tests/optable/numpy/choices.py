import numpy as np

from tests.optable.spec import FLOATS, NUMBERS, Case, Fixed, Like, Raises, normal, spaced

NAN, INF = np.nan, np.inf
MASK = Fixed([[1, 0, 1], [0, 0, 1]], "bool")
INVERTED = dict(differs="beside a number, the elements that were not chosen get the gradient", only="gradient")

ROWS = [
    Like("nonzero", [Case([[0, 2], [3, 0]], smooth=False), Case(spaced(0))], in_graphs=False),
    Like(
        "where",
        [
            Case(MASK, spaced(2, 3), spaced(3)),
            Case(Fixed([0.5, 0, NAN], "float16"), spaced(2, 3), 1, dtypes=NUMBERS, **INVERTED),
            Case(MASK, -1.5, spaced(2, 1), **INVERTED),
            Case(MASK, 1.0, 0.0),
            Case(MASK, [[1, NAN, 2], [INF, 1, 3]], 0, dtypes=FLOATS, id="unchosen", **INVERTED),
        ],
        [Raises("both x and y", MASK, normal(3)), Raises("broadcast", MASK, normal(2), normal(2))],
    ),
    Like(
        "clip",
        [
            Case(spaced(2, 5), 1, 2),
            Case(spaced(5), None, 1.5),
            Case(spaced(5), 0, None),
            Case(spaced(2, 3), normal(3) - 1, normal(2, 1) + 2),
            Case(spaced(4), 2, 1, id="crossed", differs="the lower bound wins"),
            Case([0, 1, 2, 3], 1, 2, grad=[0, 1, 1, 0]),
        ],
        dtypes=NUMBERS,
    ),
    Like(
        "around round round_",
        [
            Case(spaced(5)),
            Case(spaced(5), 1, dtypes=("float64", "int32")),
            Case(spaced(5) * 30, decimals=-1, differs="rounds integers toward zero", only="int32"),
            Case([0.5, 1.5, 2.5, NAN, INF], smooth=False, dtypes=FLOATS),
        ],
        dtypes=NUMBERS,
    ),
    Like(
        "nan_to_num",
        [
            Case([1, NAN, INF, -INF], nan=2.0, posinf=3.0, neginf=-4.0, dtypes=FLOATS, grad=[1, 0, 0, 0]),
            Case(spaced(3)),
        ],
    ),
    Like(
        "isclose",
        [
            Case([1, 2, 3], [1, 2.5, 4], smooth=False),
            Case([1, 2, 100], [1, 3, 102], rtol=0.05, atol=0.5, smooth=False),
            *[
                Case([NAN, INF, INF, 1], [NAN, INF, -INF, INF], equal_nan=each, dtypes=FLOATS, smooth=False)
                for each in (False, True)
            ],
        ],
    ),
    Like("real conj conjugate", [Case(spaced(2, 3))]),
    Like("imag", [Case(spaced(2, 3))]),
]
