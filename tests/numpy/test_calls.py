"""The functions of `np` that call users' functions, nest their results or write in place."""

import numpy
import pytest

import ndgrad as mx
from ndgrad import np
from tests.core.support import assert_strictly_close
from tests.optable.spec import spaced

pytestmark = pytest.mark.numpy_mode


def put_along_axis(space, x):
    target = space.zeros((3, 4), dtype="float64")
    space.put_along_axis(target, numpy.array([[0, -1, 0]]), x[:, :3], 1)
    return target


def fill_diagonal(space, x, shape, wrap=False):
    target = space.ones(shape, dtype="float64")
    space.fill_diagonal(target, x[0, :2], wrap)
    return target


PROGRAMS = {
    "along, numbers": lambda space, x: space.apply_along_axis(lambda v, p: (v**p).sum(), 0, x, 2),
    "along, matrices": lambda space, x: space.apply_along_axis(lambda v: space.outer(v, v[:2]), 0, x),
    "along, lists": lambda space, x: space.apply_along_axis(lambda v, at: [v[0], v[at] * v[1]], -1, x, at=2),
    "along, constants": lambda space, x: space.apply_along_axis(lambda v: 0.5, 1, x),
    "over": lambda space, x: space.apply_over_axes(space.prod, x, [1, 0]),
    "over, kept": lambda space, x: space.apply_over_axes(space.cumsum, x, -1),
    "pieces": lambda space, x: space.piecewise(x, [x > 0, x > 2], [space.sqrt, x[0, 0], lambda v: v * v]),
    "one piece": lambda space, x: space.piecewise(x[0], x[0] > 0, [lambda v, p: v**p], 3),
    "constant pieces": lambda space, x: space.piecewise(x, [x > 0, x > 9], [2, space.log]),
    "0-d piece": lambda space, x: space.piecewise(x[0, 0], [x[0, 0] > 9, x[0, 0] < 9], [1, space.exp]),
    "weights": lambda space, x: space.histogramdd(x[:, :3], (2, 1, 3), weights=x[:, 3])[0],
    "density": lambda space, x: space.histogramdd([x[0], x[1]], [2, (-4, 0, 4)], density=True)[0],
    "edges": lambda space, x: space.histogramdd(x[:, :2], 3, [None, (0, 1)])[1][0],
    "range": lambda space, x: space.histogram(x, 2, (-5, x.max() + 1), density=True)[0],
    "put": put_along_axis,
    "diagonal": lambda space, x: fill_diagonal(space, x, (3, 3, 3)),
    "tall": lambda space, x: fill_diagonal(space, x, (7, 2)),
    "wrapped": lambda space, x: fill_diagonal(space, x, (7, 2), True),
    "pad values": lambda space, x: space.pad(x, 1, constant_values=x[:2, :2]),
    "ramp ends": lambda space, x: space.pad(x, 2, "linear_ramp", end_values=x[0, :2]),
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_values_and_gradients_are_numpys(program):
    host = spaced(3, 4)
    x, want = np.array(host), program(numpy, host)
    x.attach_grad()
    with mx.autograd.record():
        got = program(np, x)
    head = spaced(*want.shape, key=1)
    got.backward(np.array(head))
    assert type(got) is np.ndarray
    assert_strictly_close(got.asnumpy(), want)
    moves = numpy.eye(12).reshape(12, 3, 4) * 1e-6
    slopes = [((program(numpy, host + move) - program(numpy, host - move)) * head).sum() / 2e-6 for move in moves]
    numpy.testing.assert_allclose(x.grad.asnumpy().ravel(), slopes, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "kind, name, arguments",
    [
        (ValueError, "apply_along_axis", lambda x: (np.sum, 1, x[:0])),
        (ValueError, "apply_along_axis", lambda x: (lambda v: v[v > 0], 1, x)),
        (IndexError, "apply_along_axis", lambda x: (np.sum, 2, x)),
        (ValueError, "apply_over_axes", lambda x: (lambda a, axis: a.sum(), x, 0)),
        (ValueError, "piecewise", lambda x: (x, [x > 0], [1, 2, 3])),
        (IndexError, "piecewise", lambda x: (x, [x[0] > 0], [1])),
        (ValueError, "histogramdd", lambda x: (x, (2, 2))),
        (IndexError, "put_along_axis", lambda x: (x, [[0], [3]], 9, 1)),
        (ValueError, "put_along_axis", lambda x: (x, [0], 9, 1)),
        (ValueError, "put_along_axis", lambda x: (x, [[0], [1]], [1, 2, 3], 1)),
        (TypeError, "put_along_axis", lambda x: ([1], [0], 9, 0)),
        (ValueError, "fill_diagonal", lambda x: (x[0], 9)),
    ],
)
def test_bad_input_is_named_and_changes_nothing(kind, name, arguments):
    x = np.arange(6).reshape(2, 3)
    with pytest.raises(kind, match=rf"np\.{name}\("):
        getattr(np, name)(*arguments(x))
    assert x.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_an_error_in_a_users_function_stays_as_it_is():
    error = ValueError("mine")

    def fail(_):
        raise error

    with pytest.raises(ValueError) as raised:
        np.apply_along_axis(fail, 0, np.ones(2))
    assert raised.value is error


def test_writes_reach_the_base_of_a_view_and_may_read_it():
    x = np.arange(8).reshape(2, 2, 2)
    np.fill_diagonal(x[1], x[1, ::-1, 0])
    np.put_along_axis(x[0], [3, 0], x[0, 0], None)
    np.put_along_axis(x[0, 1, 0], [0], 9, None)
    assert x.tolist() == [[[1, 1], [9, 0]], [[6, 5], [6, 4]]]
    x[1].partition(1)
    assert x[1].tolist() == [[5, 6], [4, 6]]


def test_a_write_into_a_variable_is_refused_under_record():
    x = np.ones((2, 2))
    x.attach_grad()
    with mx.autograd.record(), pytest.raises(mx.MXNetError, match="fill_diagonal"):
        np.fill_diagonal(x, 0)
    assert x.tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("name, first", [("around", "x"), ("ravel", "x"), ("diag", "array"), ("vstack", "arrays")])
def test_the_first_parameter_also_has_mxnets_name(name, first):
    x, symbol = np.array([1.25, 2.5]), mx.sym.Variable("x").as_np_ndarray()
    array, symbol = ([x, x], [symbol, symbol]) if name == "vstack" else (x, symbol)
    wanted = getattr(np, name)(array).tolist()
    assert getattr(np, name)(**{first: array}).tolist() == wanted
    assert getattr(mx.sym.np, name)(**{first: symbol}).eval(x=x)[0].tolist() == wanted


def test_none_stands_for_false_or_the_default_as_in_numpy():
    x = np.arange(0, 4, None)
    assert np.reshape(x, (2, 2), order=None).tolist() == [[0, 1], [2, 3]]
    assert np.isin(x, x[:1], invert=None).tolist() == [True, False, False, False]
