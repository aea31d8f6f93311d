import numpy as np

from tests.optable.spec import EVERY_DTYPE, Case, Op, Raises, normal

EMPTY = "refuses an empty array"
# A source shape, the arguments, and the shape that they must give.
RESHAPES = [
    ((2, 3, 4), dict(shape=(4, 6)), (4, 6)),
    ((2, 3, 4), dict(shape=24), (24,)),
    ((2, 3, 4), dict(shape=[4, 0, 2]), (4, 3, 2)),
    ((2, 3, 4), dict(shape=(0, -1)), (2, 12)),
    ((2, 3, 4), dict(shape=(-1, 0, 0, 1)), (2, 3, 4, 1)),
    ((2, 3, 4), dict(shape=(-2, 1, 1)), (2, 3, 4, 1, 1)),
    ((2, 3, 4), dict(shape=(2, -2)), (2, 3, 4)),
    ((2, 3, 4), dict(shape=(-3, 0)), (6, 4)),
    ((2, 3, 4, 5), dict(shape=(-3, -3)), (6, 20)),
    ((2, 3, 4), dict(shape=(-4, 1, 2, -2)), (1, 2, 3, 4)),
    ((2, 3, 4), dict(shape=(-1, -4, -1, 3, -4, 2, -1)), (2, 1, 3, 2, 2)),
    ((10, 5, 4), dict(shape=(-1, 0)), (40, 5)),
    ((10, 5, 4), dict(shape=(-1, 0), reverse=True), (50, 4)),
    ((2, 3, 8), dict(shape=(-2, 2, 4, -4), reverse=True), (2, 3, 2, 4)),
    ((2, 3, 4), dict(target_shape=(0, 4)), (6, 4)),
    ((2, 3, 4), dict(target_shape=(7, 0, 2), keep_highest=True), (2, 6, 2)),
    ((2, 3, 4), dict(target_shape=(-1, 0, 2), keep_highest=True), (2, 6, 2)),
    ((2, 3, 4), dict(shape=(8, 3), target_shape=(0, 2)), (8, 3)),
    ((0, 3, 4), dict(shape=(0, -1)), (0, 12)),
    ((0, 3, 4), dict(shape=(-1, 6)), (0, 6)),
    ((1,), dict(shape=()), ()),
]


def reshape(x, **params):
    return x.reshape(next(result for *call, result in RESHAPES if call == [x.shape, params]))


def reshape_like(x, like, lhs_begin=None, lhs_end=None, rhs_begin=None, rhs_end=None):
    shape = list(x.shape)
    shape[lhs_begin:lhs_end] = like.shape[rhs_begin:rhs_end]
    return x.reshape(shape)


def broadcast_to(x, shape):
    return np.broadcast_to(x, [length or x.shape[at - len(shape)] for at, length in enumerate(shape)])


def broadcast_axes(x, axis=(), size=()):
    for along, length in zip(np.atleast_1d(axis), np.atleast_1d(size), strict=True):
        x = x.repeat(length, along)
    return x


def broadcast_like(x, like, lhs_axes=None, rhs_axes=None):
    if lhs_axes is None:
        return np.broadcast_to(x, like.shape)
    return broadcast_axes(x, lhs_axes, [like.shape[axis] for axis in rhs_axes])


def depth_to_space(x, block_size):
    batch, channels, height, width = x.shape
    out = np.zeros((batch, channels // block_size**2, height * block_size, width * block_size), x.dtype)
    for at, part in enumerate(np.split(x, block_size**2, 1)):
        out[..., at // block_size :: block_size, at % block_size :: block_size] = part
    return out


def space_to_depth(x, block_size):
    places = np.ndindex(block_size, block_size)
    return np.concatenate([x[..., row::block_size, column::block_size] for row, column in places], 1)


def row(names, reference, cases, errors=()):
    return Op(names, reference, cases, list(errors), EVERY_DTYPE)


ROWS = [
    row(
        "reshape Reshape",
        reshape,
        [Case(normal(*shape), **params, differs=None if all(shape) else EMPTY) for shape, params, result in RESHAPES],
        [
            Raises("cannot reshape", normal(2, 3), shape=(2, 2)),
            Raises("does not divide", normal(2, 3), shape=(4, -1)),
            Raises("only one", normal(2, 3), shape=(-1, -1)),
            Raises("code 0", normal(2, 3), shape=(0, 0, 0)),
            Raises("code -3", normal(2, 3), shape=(0, -3)),
            Raises("cannot split", normal(2, 6), shape=(0, -4, 2, 2)),
            Raises("cannot split", normal(2, 6), shape=(0, -4, 6)),
            Raises("cannot split", normal(2, 6), shape=(0, -4, -2, -3)),
            Raises("-5", normal(2, 3), shape=(-5,)),
            Raises("negative", normal(2, 3), target_shape=(-1,)),
        ],
    ),
    row(
        "reshape_like",
        reshape_like,
        [
            Case(normal(6), normal(3, 2)),
            Case(normal(6, 2), normal(5, 2, 3), lhs_begin=0, lhs_end=1, rhs_begin=-2),
            Case(normal(2, 3, 4), normal(12, 5), lhs_begin=-2, rhs_end=-1),
        ],
        [Raises("cannot reshape", normal(6), normal(5)), Raises("rhs_end=3", normal(6), normal(6), rhs_end=3)],
    ),
    row(
        "flatten Flatten",
        lambda x: x.reshape(len(x), np.prod(x.shape[1:], dtype=int)),
        [Case(normal(2, 3, 4)), Case(normal(3)), Case(normal(0, 2, 3), differs=EMPTY)],
    ),
    row(
        "expand_dims",
        np.expand_dims,
        [Case(normal(2, 3), axis=axis) for axis in (0, 1, 2, -1, -3)],
        [Raises("axis 3", normal(2, 3), axis=3)],
    ),
    row(
        "squeeze",
        lambda x, axis=None: np.atleast_1d(x.squeeze(axis)),
        [*[Case(normal(1, 3, 1), axis=axis) for axis in (None, 0, -1, (2, 0), ())], Case(normal(1, 1))],
        [Raises("length 3", normal(1, 3), axis=1), Raises("twice", normal(1, 3), axis=(0, 0))],
    ),
    row(
        "transpose",
        lambda x, axes=(): x.transpose(axes or None),
        [
            *[Case(normal(*shape)) for shape in [(2, 3), (4,), (2, 3, 4), (67, 131)]],
            *[Case(normal(2, 3, 4), axes=axes) for axes in [(), (0, 1, 2), (1, 2, 0)]],
            Case(normal(2, 3, 4), axes=(-1, 0, 1), differs="refuses a negative axis"),
            Case(normal(3, 70, 1, 65), axes=(3, 2, 0, 1)),
            Case(normal(0, 3), differs=EMPTY),
        ],
        [Raises("permutation", normal(2, 3), axes=(0, 0)), Raises("permutation", normal(2, 3), axes=(1,))],
    ),
    row(
        "swapaxes SwapAxis",
        lambda x, dim1=0, dim2=0: x.swapaxes(dim1, dim2),
        [Case(normal(2, 3, 4), dim1=0, dim2=2), Case(normal(2, 3, 4), dim1=-1, dim2=1), Case(normal(2, 3))],
        [Raises("axis 2", normal(2, 3), dim2=2)],
    ),
    row(
        "moveaxis",
        np.moveaxis,
        [Case(normal(2, 3, 4), *move) for move in [(0, -1), (2, 0), (1, 1), ((0, 1), (-1, -2)), ((2, 0), (0, 1))]],
        [Raises("as many", normal(2, 3), (0, 1), 0), Raises("twice", normal(2, 3), (0, 1), (0, 0))],
    ),
    row(
        "broadcast_to",
        broadcast_to,
        [
            *[Case(normal(1, 3, 1), shape=shape) for shape in [(2, 3, 4), (2, 0, 0), (1, 3, 1), (70, 3, 67)]],
            Case(normal(3), shape=(2, 3), differs="only the method adds axes"),
        ],
        [
            Raises("cannot broadcast", normal(2, 3), shape=(4, 3)),
            Raises("cannot broadcast", normal(1, 3), shape=(0,)),
            Raises("too large", normal(1, 1), shape=(2**40, 2**40)),
        ],
    ),
    row(
        "broadcast_axes broadcast_axis",
        broadcast_axes,
        [
            Case(normal(1, 2, 1), axis=2, size=3),
            Case(normal(1, 2, 1), axis=(2, 0), size=(2, 3)),
            Case(normal(1, 2, 1)),
            Case(normal(2, 1), axis=-1, size=3, differs="refuses a negative axis"),
        ],
        [Raises("cannot broadcast", normal(2), axis=0, size=4), Raises("in number", normal(1), axis=0, size=(2, 3))],
    ),
    row(
        "broadcast_like",
        broadcast_like,
        [
            Case(normal(1, 3), normal(2, 3)),
            Case(normal(1, 2, 1), normal(3, 4), lhs_axes=(0, -1), rhs_axes=(-1, 0)),
            Case(normal(1, 1), normal(3), lhs_axes=(0, 1), rhs_axes=(0, 0)),
            Case(normal(1, 3), normal(0, 3), differs=EMPTY),
        ],
        [Raises("cannot broadcast", normal(2, 1), normal(1, 4)), Raises("both", normal(1), normal(2), lhs_axes=(0,))],
    ),
    row(
        "depth_to_space",
        depth_to_space,
        [Case(normal(*shape), block_size=n) for shape, n in [((2, 8, 2, 3), 2), ((1, 9, 1, 2), 3), ((1, 2, 2, 2), 1)]],
        [Raises("6 channels", normal(1, 6, 2, 2), 2), Raises("4 axes", normal(4, 2, 2), 2)],
    ),
    row(
        "space_to_depth",
        space_to_depth,
        [Case(normal(2, 3, 4, 6), block_size=2), Case(normal(1, 1, 3, 6), block_size=3)],
        [Raises("do not tile", normal(1, 1, 2, 3), 2), Raises("positive", normal(1, 1, 2, 2), 0)],
    ),
]
