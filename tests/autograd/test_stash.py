"""A Function gives the right derivative or raises, wherever it keeps its values."""

import collections
import gc
import threading
import types
import weakref

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from tests.core.support import assert_values, variable

KEPT = None


def keep_globally(value):
    global KEPT
    KEPT = value


class Slotted:
    __slots__ = ("value",)


def in_closure():
    kept = None

    def keep(_, value):
        nonlocal kept
        kept = value

    return keep, lambda _: kept


def in_attribute_of(holder):
    def keep(_, value):
        holder.value = value

    return keep, lambda _: holder.value


def on_class():
    def keep(self, value):
        type(self).value = value

    return keep, lambda self: self.value


def in_numpy():
    buffer = np.zeros(1)
    return lambda _, value: np.copyto(buffer, value.asnumpy()), lambda _: nd.array(buffer)


def in_tuple():
    buffers = (nd.zeros(1),)
    return lambda _, value: value.copyto(buffers[0]), lambda _: buffers[0]


def in_parameter():
    parameter = gluon.Parameter("kept", "null", (1,))
    parameter.initialize()
    return lambda _, value: parameter.set_data(value), lambda _: parameter.data()


def under_key(table):
    return lambda _, value: table.__setitem__(0, value), lambda _: table[0]


def by_setattr(holder):
    return lambda _, value: setattr(holder, "named", value), lambda _: holder.named


def in_list(items, take):
    return lambda _, value: items.append(value), lambda _: take(items)


PLACES = {
    "global": lambda: (lambda _, value: keep_globally(value), lambda _: KEPT),
    "closure": in_closure,
    "own dict": lambda: (lambda self, value: self.cache.update(y=value), lambda self: self.cache["y"]),
    "own array": lambda: (lambda self, value: value.copyto(self.buffer), lambda self: self.buffer),
    "number": lambda: (lambda self, value: self.cache.update(y=float(value)), lambda self: self.cache["y"]),
    "object": lambda: in_attribute_of(types.SimpleNamespace()),
    "slots": lambda: in_attribute_of(Slotted()),
    "thread local": lambda: in_attribute_of(threading.local()),
    "class": on_class,
    "NumPy buffer": in_numpy,
    "tuple": in_tuple,
    "Parameter": in_parameter,
    "UserDict": lambda: under_key(collections.UserDict()),
    "setattr": lambda: by_setattr(types.SimpleNamespace()),
    "stack": lambda: in_list([], list.pop),
    "last item": lambda: in_list([], lambda items: items[-1]),
    "deque of one": lambda: in_list(collections.deque(maxlen=1), lambda items: items[0]),
}
every_place = pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)


def exponential(place):
    keep, fetch = place()

    class Exp(autograd.Function):
        def __init__(self):
            self.cache, self.buffer = {}, nd.zeros(1)

        def forward(self, x):
            keep(self, y := nd.exp(x))
            return y

        def backward(self, head):
            return head * fetch(self)

    return Exp


@every_place
@pytest.mark.parametrize("shared", [False, True], ids=["an instance each", "one instance"])
def test_calls_do_not_mix(place, shared):
    kind, x = exponential(place), variable([0.5])
    first = kind()
    for _ in range(2):
        with autograd.record():
            a, b, c = (first if shared else kind() for _ in range(3))
            y = a(x) + 2 * b(x + 1) + c(-x)
        y.backward()
        assert_values(x.grad, [np.exp(0.5) + 2 * np.exp(1.5) - np.exp(-0.5)])


@every_place
def test_a_second_derivative_is_right_or_refused(place):
    function = exponential(place)()
    if place in (PLACES["number"], PLACES["NumPy buffer"]):
        with pytest.raises(mx.MXNetError, match=r"Exp\.backward"):
            autograd.hessian(lambda x: function(x) + x * x, nd.array([2]))
    else:
        assert_values(autograd.hessian(lambda x: function(x) + x * x, nd.array([2])), [[np.exp(2) + 2]])


def test_a_queue_serves_backward_passes_in_the_order_of_the_calls():
    function, xs = exponential(lambda: in_list([], lambda items: items.pop(0)))(), [variable([at]) for at in range(3)]
    with autograd.record():
        ys = [function(xs[0]), function(xs[1])]
        ys[0].backward()
        ys.append(function(xs[2]))
    ys[1].backward()
    ys[2].backward()
    assert_values(nd.concat(*[x.grad for x in xs], dim=0), np.exp([0, 1, 2]))


def test_a_place_that_was_set_to_the_value_that_it_had():
    settings = dict(factor=2)

    class Scale(autograd.Function):
        def forward(self, x, factor):
            settings["factor"] = factor
            return x * factor

        def backward(self, head):
            return head * settings["factor"]

    x = variable([1])
    with autograd.record():
        y = Scale()(x, 2) + Scale()(x, 3)
    y.backward()
    assert (float(x.grad), settings) == (5, dict(factor=3))


def paused(value):
    with autograd.pause():
        return value * 1


@pytest.mark.parametrize("hide", [paused, nd.BlockGrad, nd.NDArray.detach, lambda x: nd.array(x.asnumpy())])
def test_what_backward_takes_off_the_tape_is_refused_in_higher_orders(hide):
    class Square(autograd.Function):
        def forward(self, x):
            self.x = x
            return x * x

        def backward(self, head):
            return hide(head * 2 * self.x)

    def beside_a_skip(x):
        return Square()(x) + x * x

    x = nd.array([3])
    assert_values(autograd.value_and_grad(beside_a_skip, x)[1], [12])
    for differentiate in lambda: autograd.hessian(beside_a_skip, x), lambda: autograd.jvp(beside_a_skip, x, x):
        with pytest.raises(mx.MXNetError, match=r"Square\.backward.*off the tape"):
            differentiate()


class Owned(autograd.Function):
    def __init__(self, owner):
        self.owner = owner

    def forward(self, x):
        return x * 2


def through_a_graph(y):
    block = gluon.nn.HybridLambda(lambda F, x: x + 1)
    block.hybridize()
    return block(y)


@pytest.mark.parametrize(
    "call", [lambda owner, x: Owned(owner)(x), lambda owner, x: autograd.checkpoint(owner.body, x)]
)
@pytest.mark.parametrize(
    "then", [lambda y: y, lambda y: nd.tanh(y)[:1] * 2, through_a_graph, nd.NDArray.as_np_ndarray, nd.zeros_like]
)
def test_a_cycle_through_the_tape_is_collected(call, then):
    class Owner:
        def body(self, x):
            return x * 2

    owner = Owner()
    with autograd.record():
        owner.result = then(call(owner, variable([1, 2])))
    kept, owner = owner.result, weakref.ref(owner)
    gc.collect()
    assert owner() is not None
    del kept
    gc.collect()
    assert owner() is None


@pytest.mark.parametrize("take", [list.pop, lambda items: items.pop(0)], ids=["stack", "queue"])
def test_a_second_pass_finds_what_the_first_took_away(take):
    items, x, other = [], variable([1]), variable([2])
    function = exponential(lambda: in_list(items, take))()
    with autograd.record():
        y, later = function(x), function(other)
    for _ in range(2):
        y.backward(retain_graph=True)
        assert_values(x.grad, [np.e])
    later.backward()
    assert_values(other.grad, [np.exp(2)])
    assert items == []


class Scaled(autograd.Function):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, x):
        return x * self.factor

    def backward(self, head):
        return head * self.factor


def test_what_forward_only_read_may_change_afterwards():
    x, by_number, by_array = variable([1]), Scaled(2), Scaled(nd.array([10]))
    with autograd.record():
        y = by_number(x) + by_array(x)
        by_number.factor, by_array.factor[:] = 5, 100
        y = y + by_number(x)
    y.backward()
    assert_values(x.grad, [17])
    assert (by_number.factor, float(by_array.factor)) == (5, 100)


@pytest.mark.parametrize("wrap", [lambda x: lambda: x, lambda x: types.SimpleNamespace(held=x)])
def test_an_input_within_a_new_object_may_be_overwritten(wrap):
    class Square(autograd.Function):
        def forward(self, x):
            self.box = wrap(x)
            return x * x

        def backward(self, head):
            return head * 2 * (self.box() if callable(self.box) else self.box.held)

    x = variable([1, 2])
    with autograd.record():
        y = Square()(x)
    x[:] = 7
    y.backward()
    assert_values(x.grad, [2, 4])


def test_a_large_workspace_that_is_reused_is_refused():
    space = np.zeros(10**6)
    function = exponential(lambda: (lambda _, y: space.put(0, float(y)), lambda _: float(space[0])))()
    x = variable([1])
    with autograd.record():
        y = function(x) + function(x * 2)
    with pytest.raises(mx.MXNetError, match="save_for_backward"):
        y.backward()


def test_what_backward_counts_is_kept():
    counts = dict(calls=0, total=nd.zeros(1))

    class Counting(autograd.Function):
        def forward(self, x):
            counts["calls"] += 1
            return x + 0 * counts["total"]

        def backward(self, head):
            counts["calls"] += 10
            counts["total"] += head
            return head

    with autograd.record():
        y = Counting()(Counting()(Counting()(variable([1]))))
    y.backward()
    assert (counts["calls"], float(counts["total"])) == (33, 3)


def test_a_call_does_not_hold_the_graph_of_the_one_before():
    class Chained(autograd.Function):
        def forward(self, x):
            return x + state.last.size

        def backward(self, head):
            return head

    state, x, calls = types.SimpleNamespace(last=nd.zeros(1)), variable([1]), []
    for _ in range(3):
        with autograd.record():
            state.last = (function := Chained())(x)
        calls.append(weakref.ref(function))
    gc.collect()
    assert calls[0]() is None


def test_jvp_refuses_a_backward_that_is_not_linear():
    class Clipped(Scaled):
        def backward(self, head):
            return head.clip(-0.5, 0.5)

    assert_values(autograd.jvp(Scaled(3), nd.ones(1), nd.ones(1))[1], [3])
    with pytest.raises(mx.MXNetError, match="not linear"):
        autograd.jvp(Clipped(1), nd.ones(1), nd.ones(1))


def test_a_queue_that_hands_over_another_calls_value_is_refused():
    function, x = exponential(lambda: in_list([], lambda items: items.pop(0)))(), variable([1])
    with autograd.record():
        y = function(x) + function(x * 2)
    with pytest.raises(mx.MXNetError, match="another call"):
        y.backward()
