"""A write into a copy that looks like a view arrives or raises, and a copy with a name is an array of its own."""

import types
import weakref

import numpy
import pytest

import ndgrad as mx
from ndgrad import autograd, nd, np
from tests.core.support import assert_values, settled_bytes, variable

GRID = numpy.arange(24.0).reshape(2, 3, 4)
both = pytest.mark.parametrize("F", [nd, np], ids=["nd", "np"])
LOST = [
    "x[:, 0][1] = 5",
    "x[:, 0][1][2] = 5",
    "x[:, 0][:, ::2][0] = 5",
    "x[:, 0][:] += 1",
    "x[:, 0][1] *= 2",
    "x[0][:, 1][2] = 5",
    "x[::-1][0] = 5",
    "x.T[0] = 1",
    "x[0].T[0] += 1",
    "x.swapaxes(0, 1)[0] = 1",
    "x.flatten()[0] = 1",
    "F.reshape(x, (6, 4))[:, 0][0] = 1",
    "x[[1, 0]][0] = 1",
    "x[x > 3][0] = 1",
    "F.add(part, 1, out=x[:, 1])",
    "F.exp(part, out=(x[:, 1],))",
    "F.exp(x.T, out=x.T)",
    "F.random.uniform(0, 1, (2, 4), out=x[:, 1])",
    "part.copyto(x[:, 1])",
]
LOST_IN_ND = ["F.sgd_update(part, part, lr=1, out=x[:, 1])", "F.exp(part, x[:, 1])", "F.slice_axis(x, 0, 0, 1)[:] = 0"]
LOST_IN_NP = [
    "column = x[:, 0]; column[1] = 5",
    "column = x[:, 0]; column += 1",
    "column = x[:, 0]; column[1] += 1",
    "column = x[:, 0]; np.exp(part, out=column)",
    "column = x.reshape(6, 4)[:, 0]; column[1] = 5",
    "column = x.T[0]; column[1] = 5",
    "x[:, 0].fill(1)",
    "x.T.fill(1)",
    "x.T.sort()",
    "x.ravel()[3] = 1",
    "np.split(x, 2, 2)[0][:] = 1",
    "np.fill_diagonal(x[0].T, 1)",
    "np.exp(x.T, x.T)",
    "numpy.add(part, 1, out=x[:, 1])",
]


@pytest.mark.parametrize(("F", "code"), [(nd, x) for x in LOST + LOST_IN_ND] + [(np, x) for x in LOST + LOST_IN_NP])
def test_a_write_that_would_be_lost_is_refused(F, code):
    x = F.array(GRID, dtype="float32")
    with pytest.raises(mx.MXNetError, match="would go into a copy"):
        exec(code, dict(F=F, np=np, numpy=numpy, x=x, part=F.ones((2, 4))))
    assert_values(x, GRID)


@both
@pytest.mark.parametrize(
    "code",
    ["x[:, 0] += 1", "x[:, 0] *= x[:, 1]", "x[1][2][3] = 5", "x[1][:, 0] -= 1", "x[[1, 0]] += 1", "x[x > 5] *= 2"],
)
def test_writes_that_arrive(F, code):
    x, expected = F.array(GRID, dtype="float32"), GRID.copy()
    exec(code, dict(x=x))
    exec(code, dict(x=expected))
    assert_values(x, expected)


def test_a_named_slice_in_nd_is_an_array_of_its_own():
    x = nd.array(GRID)
    y, holder = x[:, 0], types.SimpleNamespace(y=x[:, 0])
    nd.ones((2, 4)).copyto(y)
    nd.ones((2, 4)).copyto(holder.y)
    nd.random.uniform(out=holder.y)
    nd.sgd_update(y, y, lr=1, out=holder.y)
    nd.add(*[y, 1], out=y)
    nd.add(*[nd.ones((2, 4)), 1], out=y)
    nd.add(nd.ones((2, 4)), 1, out=holder.y)
    y += 1
    holder.y += 1
    y[:] += 1
    holder.y[:] += 1
    y[0][1] = holder.y[0][1] = 0
    holder.y[0][:] += 0
    assert_values(y, [[4, 0, 4, 4], [4, 4, 4, 4]])
    assert_values(holder.y, y.asnumpy())
    assert_values(x, GRID)


def test_np_writes_into_copies_that_are_meant():
    x = np.array(GRID)
    for y in x[:, 0].copy(), x.reshape(6, 4), x.T, x[[1, 0]], x[[1, 0]][:, 0], np.array(GRID)[:, 0]:
        y[0] = 1
        y += 1
        assert (y[0] == 2).all()
    assert_values(x, GRID)
    assert_values(np.add(np.ones((2, 3)), 1, out=np.zeros(6).reshape(2, 3)), numpy.full((2, 3), 2))


@both
def test_a_slice_does_not_hold_its_source(F):
    before, x = settled_bytes(), F.ones((1000, 1000))
    column, source = x[:, 0], weakref.ref(x)
    del x
    assert source() is None
    assert settled_bytes() - before < 10_000
    assert column.shape == (1000,)


def test_a_slice_is_no_view_for_recorded_writes():
    w, buffer = variable([2, 3]), nd.zeros((2, 2))
    column = buffer[:, 0]
    with autograd.record():
        buffer[0] = w * w
    buffer.backward()
    assert_values(w.grad, [4, 6])
    assert_values(column, [0, 0])
