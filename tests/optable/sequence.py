import numpy as np

from tests.optable.spec import EVERY_DTYPE, FLOATS, Case, Fixed, Op, Raises, normal

NAN, INF = np.nan, np.inf


def each_sequence(function, keeps_time=True):
    def reference(x, lengths=None, use_sequence_length=False, axis=0, **params):
        sequences = x if axis else x.swapaxes(0, 1)
        lengths = lengths.astype(int) if use_sequence_length else [x.shape[axis]] * len(sequences)
        results = [function(*each, **params) for each in zip(sequences, lengths, strict=True)]
        return np.stack(results, 1 - axis if keeps_time else 0)

    return reference


def mask(items, length, value=0):
    length = max(length, 0)
    return np.concatenate([items[:length], np.full_like(items[length:], value)])


def reverse(items, length):
    return np.concatenate([items[:length][::-1], items[length:]])


def given(x, lengths, dtype="float32", **params):
    return Case(x, Fixed(lengths, dtype), use_sequence_length=True, **params)


def refused(text, lengths):
    return Raises(text, normal(3, 2), Fixed(lengths), use_sequence_length=True)


def cases(axis_1_differs=None, **no_lengths):
    return [
        given(normal(4, 3, 2), [2, 4, 1]),
        given(normal(3, 2), [1.7, 3]),
        given(normal(9, 7, 2, 35), [1, 9, 3, 4, 8, 2, 5], "int32"),
        given(normal(3, 4, 2), [2, 4, 1], "int64", axis=1, differs=axis_1_differs),
        Case(normal(3, 2, 2), **no_lengths),
        Case(normal(3, 2), axis=1, **dict(differs=axis_1_differs) | no_lengths),
    ]


def padded_with_nan(grad):
    return given([[1, 2], [NAN, 3], [INF, -INF]], [1, 2], grad=grad, dtypes=FLOATS, id="nan-padding")


ERRORS = [
    refused("sequence_length must be", [NAN, 1]),
    refused("shape (2,)", [1, 1, 1]),
    Raises("together", normal(3, 2), Fixed([1, 1])),
    Raises("together", normal(3, 2), use_sequence_length=True),
    Raises("time axis", normal(3)),
    Raises("axis", normal(3, 2, 2), axis=2),
]

ROWS = [
    Op(
        "SequenceMask",
        each_sequence(mask),
        [
            *cases(),
            given(normal(3, 2), [0, 5], value=7),
            given(normal(3, 2), [-1, 1]),
            given(normal(2, 3), [1, 2], value=-INF, axis=1, smooth=False, dtypes=FLOATS),
            padded_with_nan([[1, 1], [0, 1], [0, 0]]),
        ],
        ERRORS,
        EVERY_DTYPE,
    ),
    Op(
        "SequenceLast",
        each_sequence(lambda items, length: items[length - 1] if length else np.zeros_like(items[0]), keeps_time=False),
        [
            *cases(differs="sometimes gives zeros without lengths", only="gradient"),
            padded_with_nan([[1, 0], [0, 1], [0, 0]]),
            given(normal(3, 2, 2), [0, 2], differs="reads outside the array"),
            given(
                [[NAN, 2], [INF, 3]], [0, 2], grad=[[0, 0], [0, 1]], dtypes=FLOATS, differs="reads outside the array"
            ),
        ],
        [*ERRORS, refused("from 0 to 3", [-1, 1]), refused("from 0 to 3", [1, 4]), Raises("empty", normal(0, 2))],
        EVERY_DTYPE,
    ),
    Op(
        "SequenceReverse",
        each_sequence(reverse),
        [*cases("refuses axis 1"), given(normal(3, 2, 1), [0, 2]), padded_with_nan(np.ones((3, 2)))],
        [*ERRORS, refused("from 0 to 3", [-1, 1]), refused("from 0 to 3", [1, 4])],
        EVERY_DTYPE,
    ),
]
