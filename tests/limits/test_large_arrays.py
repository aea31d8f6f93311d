"""Arrays of more than 2^31 elements, one byte each. At most two exist at a time."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad._base import machine
from ndgrad._core.storage import SANITIZED
from tests.limits.support import in_child

ROOM = 22 if SANITIZED else 6
pytestmark = [
    pytest.mark.cpu_only,
    pytest.mark.skipif(machine.memory_limit() < ROOM << 30, reason=f"it needs {ROOM} GiB"),
]
SIZE = 2**31 + 2**16
FAR = SIZE - 3


def check(array, expected):
    assert array.asnumpy().tolist() == expected


def positions(*values):
    return nd.array(values, dtype="int64")


def indexing(x):
    grid, wide = x.reshape((-1, 2**16)), x.as_np_ndarray()
    check(x[FAR - 1 : FAR + 2], [1, 6, 1])
    check(x[7 :: FAR - 7], [-2, 6])
    check(x[FAR :: 7 - FAR], [6, -2])
    check(x[positions(FAR, 7, -3)], [6, -2, 6])
    check(grid[positions(2**15, 0), positions(-3, 7)], [6, -2])
    check(grid[:, -3][-2:], [1, 6])
    check(wide[mx.np.array([FAR], dtype="int64")], [6])
    assert wide.item(FAR) == 6
    with pytest.raises(IndexError):
        x[positions(SIZE)]


def taking(x):
    grid = x.reshape((-1, 2**16))
    check(nd.take(x, positions(FAR, 7, 2**32 + 7)), [6, -2, 1])
    check(nd.take(x, positions(FAR + SIZE), mode="wrap"), [6])
    check(nd.take(x, nd.array([FAR], dtype="float64")), [6])
    check(nd.take(grid, positions(2**15))[0, -4:], [1, 6, 1, 1])
    check(nd.take(grid, positions(2**16 - 3), axis=1)[-2:], [[1], [6]])
    check(nd.pick(grid, nd.full(2**15 + 1, 2**16 - 3))[-2:], [1, 6])
    check(nd.gather_nd(grid, positions([2**15], [2**16 - 3])), [6])


def reducing(x):
    grid, wide = x.reshape((-1, 2**16)), x.as_np_ndarray()
    check(x.max(), [6])
    check(x.argmax(axis=0), [FAR])
    check(x.sum(), [2])  # modulo 256
    check(grid.max(axis=0)[-4:], [1, 6, 1, 1])
    check(grid.max(axis=1)[-2:], [1, 6])
    check(grid.argmax(axis=0)[-3], [2**15])
    check(wide.sum(), SIZE + 2)
    check(wide.mean(dtype="float64"), (SIZE + 2) / SIZE)


def copying(x):
    check(x[::-1][:4], [1, 1, 6, 1])
    check(x.reshape((-1, 2**16)).T[-3, -2:], [1, 6])
    assert np.from_dlpack(x)[FAR] == 6


def run_all():
    x = nd.zeros(SIZE, dtype="int8")
    x[-3] = 2
    x += 1
    x[positions(7, FAR)] = nd.array([-2, x[FAR].asscalar() * 2])
    for part in indexing, taking, reducing, copying:
        part(x)


def test_more_than_2_to_the_31_elements():
    in_child(run_all, NDGRAD_POISON="0")
