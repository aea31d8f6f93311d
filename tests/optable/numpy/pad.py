import numpy as np

from tests.optable.spec import FLOATS, NUMBERS, Case, Fixed, Like, Raises, normal, spaced

WIDTHS = ((1, 2), (2, 0))
STATISTICS = "maximum", "minimum", "mean", "median"
SIGNED = tuple(each for each in NUMBERS if each != "uint8")


def padded(x, pad_width, mode="constant", **options):
    """NumPy leaves the border of 'empty' unset."""
    return np.pad(x, pad_width, "constant" if mode == "empty" else mode, **options)


ROWS = [
    Like(
        "pad",
        [
            Case(spaced(3, 4), WIDTHS, differs="MXNet makes the node twice, and so numbers it otherwise"),
            *[Case(spaced(3, 4), WIDTHS, mode) for mode in ("edge", "reflect", "symmetric", *STATISTICS)],
            *[Case(spaced(3, 4), WIDTHS, mode) for mode in ("wrap", "linear_ramp", "empty")],
            *[Case(spaced(3), (7, 11), mode) for mode in ("reflect", "symmetric", "wrap")],
            *[Case(spaced(2, 1), 3, mode) for mode in ("reflect", "symmetric", "wrap")],
            *[
                Case(spaced(2, 3), width, mode, reflect_type="odd", dtypes=SIGNED)
                for mode in ("reflect", "symmetric")
                for width in (1, (7, 9))
            ],
            *[Case(spaced(3, 4), 1, mode, stat_length=((1, 2), (3, 9))) for mode in STATISTICS],
            Case(spaced(4), 2, "mean", stat_length=2),
            Case(spaced(2, 3), WIDTHS, constant_values=3, differs="MXNet pads with 0"),
            Case(spaced(2, 3), 1, constant_values=(1, 2)),
            Case(spaced(2, 3), ((1,), (2,)), constant_values=((1, 2), (3, 4))),
            Case(spaced(2, 3), 2, "linear_ramp", end_values=((1, 2), (3, 4))),
            Case(spaced(3), 4, "linear_ramp", end_values=2.5),
            Case([np.inf, 1], 1, "reflect", dtypes=FLOATS, smooth=False),
            Case(Fixed([2**62 + 1], "int64"), 1, constant_values=2**62 + 3),
            Case(spaced(0, 2), 1),
            Case(spaced(0, 2), ((0, 0), (1, 3)), "reflect"),
            Case([2, 2], 1, "maximum", grad=[2, 2], id="tie"),
        ],
        [
            Raises("negative", normal(3), -1),
            Raises("integer", normal(3), 1.5),
            Raises("pair for each", normal(3), WIDTHS),
            Raises("constant_values of shape", normal(3), 1, constant_values=(1, 2, 3)),
            Raises("mode", normal(3), 1, "mirror"),
            Raises("takes no end_values", normal(3), 1, "edge", end_values=1),
            Raises("empty", normal(0), 1, "edge"),
            Raises("length 0", normal(3), 1, "maximum", stat_length=0),
            Raises("cannot hold", Fixed([1], "int32"), 1, "mean", stat_length=0, kind=ValueError),
        ],
        reference=padded,
    ),
]
