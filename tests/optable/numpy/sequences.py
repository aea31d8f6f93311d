import numpy as np

from tests.optable.spec import FLOATS, Case, Like, Raises, uniform


def window_row(name):
    return Like(
        name,
        [*[Case(length) for length in (6, 7, 2, 1, 0, -1)], Case(5, dtype="float64")],
        [Raises("integer", 2.5, kind=TypeError)],
        ("float32",),
        lambda M, dtype=None: getattr(np, name)(M),
    )


ROWS = [
    *map(window_row, ["bartlett", "blackman", "hamming", "hanning"]),
    Like(
        "geomspace",
        [
            Case(1, 1000, 4),
            Case(-8, -1, 3, False, dtype="float64"),
            Case(uniform(1, 2, 3), uniform(5, 9, 2, 1), 4, axis=-1),
            *[Case(uniform(1, 2), 5, num) for num in (0, 1)],
        ],
        [Raises("must not be 0", 0, 1), Raises("negative", 1, 2, -1)],
        FLOATS,
    ),
]
