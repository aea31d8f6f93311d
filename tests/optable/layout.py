import itertools

import numpy as np

from tests.optable.reshape import EMPTY, row
from tests.optable.spec import Case, Fixed, Op, Raises, arrays, normal


def split(x, parts, axis, squeeze_axis):
    return [each.squeeze(axis) if squeeze_axis else each for each in np.split(x, parts, axis)]


def sliced(x, begin, end, step=()):
    begin, end = ((each,) if isinstance(each, int) else each for each in (begin, end))
    return x[tuple(slice(*each) for each in itertools.zip_longest(begin, end, step))]


def slice_like(x, like, axes=()):
    for axis in axes or range(x.ndim):
        x = x.take(range(like.shape[axis % x.ndim]), axis)
    return x


def pad(x, mode, pad_width, constant_value=0):
    widths = np.reshape(pad_width, (-1, 2))
    padded = np.pad(x, widths.clip(0), mode, **({"constant_values": constant_value} if mode == "constant" else {}))
    return padded[tuple(slice(-min(before, 0), min(after, 0) or None) for before, after in widths)]


def diag(x, k=0, axis1=0, axis2=1):
    return np.diag(x, k) if x.ndim == 1 else x.diagonal(k, axis1, axis2)


def paddings(mode):
    crop = dict(differs="reads outside the array", only="gradient") if mode == "constant" else {}
    return [
        Case(normal(2, 1, 3, 4), mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 3, 0)),
        Case(normal(1, 2, 2, 3, 2), mode=mode, pad_width=(0, 0, 0, 0, 1, 1, 0, 2, 1, 1)),
        Case(normal(1, 1, 2, 2), mode=mode, pad_width=(0,) * 8),
        Case(normal(1, 1, 4, 4), mode=mode, pad_width=(0, 0, 0, 0, -1, 2, 1, -2), **crop),
        Case(normal(3, 1), mode=mode, pad_width=(2, 1, 0, 0), differs="needs 4 or 5 axes"),
    ]


ROWS = [
    row(
        "concat Concat",
        lambda *parts, dim=1, num_args=None: np.concatenate(parts, dim),
        [
            Case(normal(2, 3), normal(2, 1), normal(2, 2)),
            Case(normal(2, 3), normal(1, 3), dim=0, num_args=2),
            Case(normal(3, 2, 67), normal(3, 2, 130), dim=-1),
            Case(normal(2, 3)),
            Case(normal(2, 0), normal(2, 3), differs=EMPTY),
        ],
        [
            Raises("differ outside axis 1", normal(2, 3), normal(3, 3)),
            Raises("differ outside axis 0", normal(2, 3), normal(3), dim=0),
            Raises("axis 1", normal(2), normal(2)),
            Raises("int32", normal(2), Fixed([1], "int32"), dim=0),
            Raises("num_args", normal(2, 3), num_args=2),
            Raises("at least one"),
        ],
    ),
    # A list hides its arrays from the table's gradient checks; tests/core/test_reshaping.py has those.
    Op(
        "concatenate",
        lambda arrays, axis=0, **_: np.concatenate([each.asnumpy() for each in arrays], axis),
        [
            Case(arrays=arrays([normal(2, 3), normal(1, 3)])),
            Case(arrays=arrays([normal(2, 3), normal(2, 1)]), axis=1, always_copy=False),
            Case(arrays=arrays([normal(2)])),
        ],
        [Raises("at least one", arrays=[]), Raises("NDArray", arrays=[1, 2]), Raises("NDArray", arrays=[[1.0]])],
        ("float64",),
    ),
    row(
        "stack",
        lambda *parts, axis=0, num_args=None: np.stack(parts, axis),
        [
            *[Case(normal(2, 3), normal(2, 3, key=1), axis=axis) for axis in (0, 1, 2, -1, -3)],
            Case(normal(1), normal(1, key=1), normal(1, key=2), num_args=3),
            Case(normal(3)),
            Case(normal(0, 3), normal(0, 3), differs=EMPTY),
        ],
        [Raises("differ", normal(1, 3), normal(3, 3)), Raises("axis 2", normal(3), axis=2), Raises("at least one")],
    ),
    row(
        "split SliceChannel",
        lambda x, num_outputs, axis=1, squeeze_axis=False: split(x, num_outputs, axis, squeeze_axis),
        [
            Case(normal(2, 6), num_outputs=3),
            Case(normal(4, 3), num_outputs=2, axis=0),
            Case(normal(2, 2, 3), num_outputs=3, axis=-1, squeeze_axis=True),
            Case(normal(2, 3), num_outputs=1),
            Case(normal(2, 0), num_outputs=2, differs=EMPTY),
        ],
        [
            Raises("at most 65536", normal(2, 0), num_outputs=2**40),
            Raises("equal parts", normal(2, 5), num_outputs=2),
            Raises("equal parts", normal(2, 5), num_outputs=0),
            Raises("squeeze_axis", normal(2, 4), num_outputs=2, squeeze_axis=True),
        ],
    ),
    row(
        "split_v2",
        lambda x, parts, axis=0, squeeze_axis=False: split(x, parts, axis, squeeze_axis),
        [
            Case(normal(6, 2), 3),
            Case(normal(2, 6), (1, 4), axis=-1),
            Case(normal(3, 2), (1, 2), squeeze_axis=True),
            Case(normal(4), (0, 3)),
            Case(normal(4), 1),
        ],
        [Raises("ascend", normal(4), (3, 1)), Raises("ascend", normal(4), (5,)), Raises("equal parts", normal(4), 3)],
    ),
    row(
        "slice crop",
        sliced,
        [
            Case(normal(3, 4), begin=(0, 1), end=(2, 4)),
            Case(normal(3, 4), begin=1, end=2),
            Case(normal(3, 4, 2), begin=(None, -3), end=(-1, None)),
            Case(normal(5, 4), begin=(None, 3), end=(None, -5), step=(2, -1)),
            Case(normal(5, 7), begin=(4, 1), end=(0, 99), step=(-3, None)),
            Case(normal(3, 4), begin=(2,), end=(1,)),
        ],
        [
            Raises("too many", normal(3), begin=(0, 0), end=(1, 1)),
            Raises("differ in length", normal(3, 3), begin=(0,), end=(1, 1)),
            Raises("zero", normal(3), begin=(0,), end=(1,), step=(0,)),
        ],
    ),
    row(
        "slice_axis",
        lambda x, axis, begin, end: x.take(np.arange(x.shape[axis])[begin:end], axis),
        [
            Case(normal(3, 4), axis=1, begin=1, end=3),
            Case(normal(3, 4), axis=0, begin=0, end=None),
            Case(normal(2, 3, 4), axis=-1, begin=-3, end=-1),
            Case(normal(3, 4), axis=0, begin=3, end=3, differs=EMPTY),
        ],
        [
            Raises("end=9", normal(3), axis=0, begin=0, end=9),
            Raises("begin=-4", normal(3), axis=0, begin=-4, end=2),
            Raises("begin=2", normal(3), axis=0, begin=2, end=1),
            Raises("axis 1", normal(3), axis=1, begin=0, end=1),
        ],
    ),
    row(
        "slice_like",
        slice_like,
        [
            Case(normal(3, 4), normal(2, 3)),
            Case(normal(3, 4), normal(2), axes=(0,)),
            Case(normal(3, 4), normal(5, 1, 2), axes=(-1,)),
        ],
        [Raises("less than 4", normal(3), normal(4)), Raises("as many axes", normal(3, 3), normal(2))],
    ),
    row(
        "flip reverse",
        np.flip,
        [
            *[Case(normal(2, 3, 4), axis=axis) for axis in (0, 2, (2, 0))],
            Case(normal(3, 131), axis=-1, differs="refuses a negative axis"),
            Case(normal(0, 2), axis=0, differs=EMPTY),
        ],
        [Raises("axis 1", normal(3), axis=1)],
    ),
    row(
        "tile",
        lambda x, reps: np.tile(x, reps),
        [
            *[Case(normal(2, 3), reps=reps) for reps in [(2, 3), 2, (2, 1, 2), (1, 1), ()]],
            Case(normal(2, 3), reps=(0, 2), differs=EMPTY),
        ],
        [Raises("negative", normal(2), reps=-1), Raises("too large", normal(2), reps=(2**40, 2**40))],
    ),
    row(
        "repeat",
        lambda x, repeats, axis=None: x.repeat(repeats, axis),
        [
            *[Case(normal(2, 3, 2), repeats=3, axis=axis) for axis in (None, 0, 1, -1)],
            Case(normal(2, 3), repeats=1),
            Case(normal(3, 7, 5), repeats=2, axis=2),
            Case(normal(17, 3, 1), repeats=3, axis=1),
            Case(normal(2, 3), repeats=0, axis=1, differs="gives shape (0,)"),
        ],
        [Raises("negative", normal(2), repeats=-1), Raises("axis 1", normal(2), repeats=2, axis=1)],
    ),
    row(
        "pad Pad",
        pad,
        [
            *paddings("constant"),
            *paddings("edge"),
            *paddings("reflect"),
            Case(normal(1, 1, 2, 1), mode="constant", pad_width=(0, 0, 0, 0, 1, 0, 3, 3), constant_value=2.5),
            Case(normal(1, 1, 2, 1), mode="edge", pad_width=(0, 0, 0, 0, 5, 0, 3, 3)),
        ],
        [
            Raises("too short", normal(2), mode="reflect", pad_width=(2, 0)),
            Raises("too short", normal(0), mode="edge", pad_width=(1, 0)),
            Raises("4 widths", normal(2, 2), mode="edge", pad_width=(1, 1)),
            Raises("crops more", normal(2), mode="constant", pad_width=(-2, -1)),
            Raises("'wrap'", normal(2), mode="wrap", pad_width=(1, 1)),
        ],
    ),
    row(
        "diag",
        diag,
        [
            *[Case(normal(*shape), k=k) for shape in [(3,), (3, 5), (5, 3)] for k in (0, 1, -2)],
            Case(normal(2, 3, 4)),
            Case(normal(3, 2, 4), k=1, axis1=-1, axis2=0),
            Case(normal(2, 3), k=4, differs=EMPTY),
        ],
        [Raises("twice", normal(2, 2), axis2=0), Raises("axis 2", normal(2, 2), axis2=2)],
    ),
]
