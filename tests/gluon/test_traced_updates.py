"""An update in place means in a hybridized block what it means eagerly."""

import json

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad.gluon import nn
from tests.gluon.tracing import UNRECORDED, VALUES, assert_as_eager, assert_same, block_of, imported, is_graph, outcome


def two_names(F, x):
    y = kept = x * 2
    before = kept + 1
    y *= 3
    y -= x
    y **= 2
    return before + kept


def returned_by_its_other_name(F, x):
    y = kept = x + 1
    y /= x
    return kept


def in_a_list_of_results(F, x):
    parts = F.split(x, 2, axis=0)
    first, _ = parts
    first += 5
    return parts[0] * parts[1]


def in_a_child(F, x):
    def doubled(F, y):
        y *= 2
        return y

    y = x + 1
    return nn.HybridLambda(doubled)(y) + y


def in_the_other_class(F, x):
    y = x + 1
    z = y.as_np_ndarray()
    z *= z
    return y


def of_a_view_alone(F, x):
    y = (x * 2).reshape((-1,))
    y += 1
    return y


def of_a_copy(F, x):
    y = x * 2
    z = F.reshape(y, (0, -1))
    z *= 3
    return y + z


def within_a_body(F, x):
    def body(row, state):
        y = kept = row + state
        y *= 2
        return kept, state

    return F.contrib.foreach(body, x, F.ones(3))[0]


def accumulate(row, state):
    row *= 2
    state += row
    return state, state


def of_a_row_and_a_state(F, x):
    return F.contrib.foreach(accumulate, x, F.ones(3))[0] + x


def of_a_loop_variable(F, x):
    def step(count, y):
        count += 1
        return y, [count, y * 2]

    return F.contrib.while_loop(lambda count, y: count < 2, step, [F.zeros(1), x], 3)[0]


@pytest.mark.parametrize(
    "function",
    [
        *[two_names, returned_by_its_other_name, in_a_list_of_results, in_a_child, in_the_other_class],
        *[of_a_view_alone, of_a_copy, within_a_body, of_a_row_and_a_state, of_a_loop_variable],
    ],
)
def test_an_update_reaches_every_name(function, tmp_path):
    block = assert_as_eager(function, UNRECORDED)
    assert is_graph(block)
    assert_same(outcome(block)[:2], outcome(block, autograd.pause)[:2])
    assert_same(outcome(imported(block, tmp_path)), outcome(block))


def through_a_view(F, x):
    y = x * 2
    row = y[1]
    row *= 3
    return y


def under_a_view(F, x):
    y = x * 2
    flat = y.reshape((-1,))
    y += 1
    return flat


def from_a_body(F, x):
    total = x[0] * 0

    def body(row, state):
        nonlocal total
        total += row
        return row, state

    F.contrib.foreach(body, x, F.ones(1))
    return total


def of_a_first_state(F, x):
    first = F.ones(3)
    return F.contrib.foreach(accumulate, x, first)[1] * first


def of_a_state_with_two_names(F, x):
    def body(row, states):
        total, other = states
        total += row
        return other, [total, total]

    return F.contrib.foreach(body, x, [F.ones(3), F.ones(3)])[0]


def of_a_branchs_result(F, x):
    y = x * 2
    chosen = F.contrib.cond(x.sum() > 0, lambda: y, lambda: x * 3)
    chosen += 1
    return y


@pytest.mark.parametrize(
    "function",
    [through_a_view, under_a_view, from_a_body, of_a_first_state, of_a_state_with_two_names, of_a_branchs_result],
)
def test_an_update_that_no_graph_can_hold_runs_eagerly(function, tmp_path):
    with pytest.raises(mx.MXNetError, match=r"has no graph.*chang"):
        assert_as_eager(function, UNRECORDED).export(tmp_path / "net")


def test_an_update_of_an_input_reaches_the_caller(tmp_path):
    def function(F, x):
        x -= 1
        return x * x

    block = assert_as_eager(function, UNRECORDED)
    assert_same(outcome(imported(block, tmp_path))[:1], [(VALUES - 1) ** 2])
    assert_same(outcome(block), [(VALUES - 1) ** 2, VALUES, 2 * (VALUES - 1)])  # where eager code raises


def test_an_update_of_an_input_reaches_its_views():
    def function(F, x, y):
        x += 1
        return y * 1

    def of_a_row(F, x):
        row = x[0]
        row *= 2
        return row + 1

    x = nd.zeros(2)
    assert block_of(function)(x, x[1:]).asscalar() == 1 and x.asnumpy().tolist() == [1, 1]
    assert_as_eager(of_a_row, UNRECORDED)


def test_an_update_of_data_is_followed_by_recorded_ones():
    def function(F, data, weight):
        data /= 2
        y = data * weight
        y += weight
        return y

    data, weight = nd.array([4]), nd.array([3])
    weight.attach_grad()
    with autograd.record():
        y = block_of(function)(data, weight)
    y.backward()
    assert [each.asscalar() for each in (y, data, weight.grad)] == [9, 2, 3]


def test_an_update_of_a_parameter_is_kept(tmp_path):
    class Counting(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.count = self.params.get("count", shape=(1,), init="zeros", grad_req="null")

        def hybrid_forward(self, F, x, count):
            count += 1
            return x * count

    block = Counting()
    block.initialize()
    block.hybridize()
    assert [block(nd.ones(1)).asscalar() for _ in range(3)] == [1, 2, 3]
    with pytest.raises(mx.MXNetError, match=r"changes the parameter \w+_count in place"):
        block.export(tmp_path / "net")


def test_an_update_keeps_the_dtype_and_the_shape(tmp_path):
    def function(F, x, y):
        x = x * 1
        x += y
        return x

    block, half = block_of(function), mx.np.ones(2, "float16")
    assert block(half, mx.np.ones(2)).dtype == np.float16
    with pytest.raises(mx.MXNetError, match="rounds float32"):
        block.export(tmp_path / "net")
    for x, y in (half, mx.np.ones((3, 2), "float16")), (mx.np.ones(2, "int32"), mx.np.ones(2)):
        with pytest.raises(mx.MXNetError, match="in place cannot turn"):
            block(x, y)


def test_plain_symbols_are_no_arrays():
    y = kept = sym.var("x") * 2
    y *= 3
    assert (y + kept).eval(x=nd.ones(1))[0].asscalar() == 8
    assert len(y) == 1 and [y[0].name, *[each.name for each in y]] == [y.name] * 2
    assert len(json.loads(y[-1].tojson())["nodes"]) == 3
