"""The layout methods, which results are views, and what the operator table cannot express."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd


def counting(*shape):
    return nd.arange(np.prod(shape), dtype="float64").reshape(shape).copy()


def check(array, want):
    np.testing.assert_array_equal(array.asnumpy(), np.asarray(want, array.dtype), strict=True)


VIEWS = {
    "row": lambda a: a[1],
    "rows": lambda a: a[1:3],
    "part of a row": lambda a: a[1, 0, 1:3],
    "element": lambda a: a[1, 0, 2],
    "new axis": lambda a: a[None],
    "everything": lambda a: a[...],
    "reshape": lambda a: a.reshape(2, -1),
    "reshape by keyword": lambda a: a.reshape(shape=[-1, 0], reverse=True),
    "view of a view": lambda a: a[1:].reshape(-1)[2:5],
    "expand_dims": lambda a: a.expand_dims(1, inplace=True),
    "flatten": lambda a: a.flatten(inplace=True),
    "squeeze": lambda a: a.squeeze(inplace=True),
    "T of a vector": lambda a: a[1, 0].T,
    "concatenate": lambda a: nd.concatenate([a], always_copy=False),
}
COPIES = {
    "column": lambda a: a[:, :, 1],
    "every other row": lambda a: a[::2],
    "listed rows": lambda a: a[[0, 1]],
    "T": lambda a: a.T,
    "T of one row": lambda a: a[0].T,
    "transpose": lambda a: a.transpose((0, 1, 2)),
    "reshape": lambda a: nd.reshape(a, (2, -1)),
    "reshape_like": lambda a: a.reshape_like(a),
    "expand_dims": lambda a: a.expand_dims(1),
    "flatten": lambda a: a.flatten(),
    "squeeze": lambda a: a.squeeze(1),
    "slice_axis": lambda a: a.slice_axis(0, 0, None),
    "broadcast_to": lambda a: a.broadcast_to(a.shape),
    "broadcast_like": lambda a: a.broadcast_like(other=a),
    "concatenate": lambda a: nd.concatenate([a]),
    "full": lambda a: nd.full(a.shape, a, dtype=a.dtype),
}


@pytest.mark.parametrize("name", VIEWS)
def test_views_share_writes_both_ways(name):
    base = counting(3, 1, 4)
    view, earlier = VIEWS[name](base), base.copy()
    places = view.asnumpy()
    base += 100
    check(view, places + 100)
    view[:] = -1
    check(base, np.where(np.isin(earlier.asnumpy(), places), -1, earlier.asnumpy() + 100))
    check(earlier, np.arange(12).reshape(3, 1, 4))


@pytest.mark.parametrize("name", COPIES)
def test_copies_share_no_writes(name):
    base = counting(3, 1, 4)
    first, second = COPIES[name](base), COPIES[name](base)
    values = second.asnumpy()
    first[:] = -1
    check(base, np.arange(12).reshape(3, 1, 4))
    base += 100
    check(second, values)


@pytest.mark.parametrize("function", [*VIEWS.values(), *COPIES.values()], ids=[*VIEWS, *COPIES])
def test_gradients_reach_the_elements_that_were_read(function):
    x = counting(3, 1, 4)
    x.attach_grad()
    with autograd.record():
        y = function(x)
        loss = y * y
    loss.backward()
    check(x.grad, 2 * x.asnumpy() * np.isin(x.asnumpy(), y.asnumpy()))


@pytest.mark.parametrize(
    "args, kwargs, shape",
    [
        ((4, 6), {}, (4, 6)),
        (((4, 6),), {}, (4, 6)),
        (([4, 6],), {}, (4, 6)),
        ((np.array([4, 6]),), {}, (4, 6)),
        ((np.int64(4), 6.0), {}, (4, 6)),
        ((-1,), {}, (24,)),
        ((0, -3), {}, (2, 12)),
        ((), {"shape": (-1, 0)}, (8, 3)),
        ((-1, 0), {"reverse": True}, (6, 4)),
        ((), {"shape": (-1, 0), "reverse": 0}, (8, 3)),
    ],
)
def test_reshape_takes_every_spelling(args, kwargs, shape):
    result = counting(2, 3, 4).reshape(*args, **kwargs)
    check(result, np.arange(24).reshape(shape))
    assert all(type(length) is int for length in result.shape)


def test_methods_give_what_their_operators_give():
    x = counting(2, 1, 3)
    check(x.T, x.asnumpy().T)
    check(x[1].T, [[3], [4], [5]])
    check(x.transpose(axes=(1, 2, 0)), x.asnumpy().transpose(1, 2, 0))
    for inplace in False, True:
        assert x.expand_dims(-1, inplace).shape == (2, 1, 3, 1)
        assert x.flatten(inplace).shape == x.squeeze(None, inplace).shape == x.squeeze((1,), inplace).shape == (2, 3)
        assert x[0, :, :1].squeeze(inplace=inplace).shape == (1,)
    check(x[0, 0].broadcast_to((2, 3)), [[0, 1, 2]] * 2)
    check(x[0, 0].broadcast_like(x), [[[0, 1, 2]]] * 2)


def test_slice_assign_writes_in_place():
    x = nd.zeros((3, 4))
    assert x.slice_assign(nd.array([[1, 2]]), (0, 0), (1, 4), (1, 2)) is x
    assert x.slice_assign_scalar(9, [None, 3], [0, None], [-1, None]) is x
    assert x.slice_assign_scalar(7, (1, 0), (2, 1), ()) is x
    check(x, [[1, 0, 2, 0], [7, 0, 0, 9], [0, 0, 0, 9]])


@pytest.mark.parametrize(
    "name, args, kwargs, text",
    [
        ("reshape", (), {}, "needs one shape"),
        ("reshape", (6,), {"shape": 6}, "needs one shape"),
        ("reshape", (6,), {"order": "F"}, "unknown argument 'order'"),
        ("reshape", (2, 2), {}, "cannot reshape"),
        ("reshape", (1.5, 4), {}, "integer"),
        ("reshape", ((2,), (3,)), {}, "integer"),
        ("reshape", (None,), {}, "integer"),
        ("reshape", (nd.array([6]),), {}, "NDArray"),
        ("reshape", (6,), {"reverse": "maybe"}, "reverse"),
        ("expand_dims", (3, True), {}, "axis 3"),
        ("squeeze", (0, True), {}, "length 2"),
        ("broadcast_like", (3,), {}, "NDArray"),
        ("slice_assign", (nd.ones(2), (0,), (1,), (1,)), {}, "broadcast"),
        ("slice_assign_scalar", (1, (0,), (1, 1), ()), {}, "differ in length"),
        ("slice_assign_scalar", (1, (0,), (1,), (0,)), {}, "zero"),
    ],
)
def test_errors_name_the_method(name, args, kwargs, text):
    x = counting(2, 3)
    with pytest.raises(mx.MXNetError, match=rf"^{name}\(.*\): .*{text}"):
        getattr(x, name)(*args, **kwargs)
    check(x, [[0, 1, 2], [3, 4, 5]])


@pytest.mark.parametrize("name", ["reshape_like", "broadcast_like", "slice_like"])
def test_an_array_that_lends_its_shape_gets_a_zero_gradient(name):
    x, like = nd.ones((2, 3)), nd.ones((2, 3))
    x.attach_grad()
    like.attach_grad()
    like.grad[:] = 5
    with autograd.record():
        y = getattr(nd, name)(x, like)
    y.backward()
    check(x.grad, np.ones((2, 3)))
    check(like.grad, np.zeros((2, 3)))


def test_concatenate_and_full_have_second_derivatives():
    x = nd.array([1, 2])
    x.attach_grad()
    with autograd.record():
        y = nd.concatenate([x, nd.ones(1), nd.full((3, 2), x).reshape(-1)]) ** 3
        (slope,) = autograd.grad(y, x, create_graph=True)
    slope.backward()
    check(slope, [12, 48])
    check(x.grad, [24, 48])


def test_a_long_float_range_is_rounded_only_once():
    count = 2**24 + 5
    check(nd.arange(count)[-8:], np.arange(count - 8, count))
    check(nd.arange(0, 1e5, 0.1), np.arange(10**6) * 0.1)


def test_new_arrays_follow_the_context_and_out():
    with mx.cpu(1):
        made = [nd.zeros(1), nd.ones(1), nd.empty(1), nd.full(1, 2), nd.arange(1), nd.linspace(0, 1, 2), nd.eye(2)]
    assert {each.context for each in made} == {mx.cpu(1)}
    assert nd.one_hot(made[0], 2).context == made[0].shape_array().context == mx.cpu(1)
    out = nd.zeros(2, dtype="int8")
    assert nd.full(2, 3, out=out) is out
    check(out, [3, 3])


@pytest.mark.parametrize("make", [nd.zeros, nd.empty, nd.arange, nd.eye, lambda n: nd.ones(1).tile(n)])
def test_more_memory_than_there_is_raises(make):
    with pytest.raises(MemoryError):
        make(2**56)
