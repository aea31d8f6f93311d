import threading

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad._core.storage import memory_stats
from tests.core.support import assert_values, in_threads, run_alone, settled_bytes, variable


def state():
    return autograd.is_recording(), autograd.is_training()


def test_scopes_nest_and_restore():
    assert state() == (False, False)
    with autograd.record():
        assert state() == (True, True)
        with autograd.pause():
            assert state() == (False, False)
            with autograd.train_mode():
                assert state() == (False, True)
        with autograd.predict_mode():
            assert state() == (True, False)
        with pytest.raises(KeyError), autograd.record(train_mode=False):
            assert state() == (True, False)
            raise KeyError
        assert state() == (True, True)
    assert (autograd.set_recording(True), autograd.set_recording(False)) == (False, True)
    assert (autograd.set_training(True), autograd.set_training(False)) == (False, True)


def test_modes_and_default_context_belong_to_the_thread():
    seen = []
    with autograd.record(), mx.cpu(3):
        thread = threading.Thread(target=lambda: seen.append((state(), mx.current_context())))
        thread.start()
        thread.join()
    assert seen == [((False, False), mx.cpu(0))]


def test_threads_differentiate_at_once_through_a_shared_variable():
    weight, results = variable(np.ones(100_000)), {}

    def work(factor):
        for _ in range(30):
            with autograd.record():
                loss = (nd.square(weight) * factor).sum()
            results[factor] = set(autograd.grad(loss, weight)[0].asnumpy())

    in_threads(work, range(1, 5))
    assert results == {factor: {2 * factor} for factor in range(1, 5)}


@pytest.mark.parametrize("grad_req, expected", [("write", [5, 9]), ("add", [10, 18])])
def test_uses_add_up_in_the_same_buffer(grad_req, expected):
    x = variable([1, 3], grad_req)
    buffer, view = x.grad, x.grad[1:]
    for _ in range(2):
        with autograd.record():
            y = x * x + 3 * x
        y.backward()
    assert x.grad is buffer
    assert_values(buffer, expected)
    assert_values(view, expected[1:])


def test_null_has_no_gradient():
    x, w = variable([1, 2], "null"), variable([3, 4])
    with autograd.record():
        y = x * w
    y.backward()
    assert x.grad is None
    assert_values(w.grad, [1, 2])
    with pytest.raises(ValueError, match="grad_req must be"):
        w.attach_grad("plus")
    assert_values(w.grad, [1, 2])


def test_gradients_share_memory_with_nothing():
    a, b, head = variable([1, 2]), variable([3, 4]), nd.array([5, 6])
    with autograd.record():
        y = a + b
    y.backward(head)
    a.grad[0] = 0
    head[1] = 0
    assert_values(a.grad, [0, 6])
    assert_values(b.grad, [5, 6])
    assert_values(head, [5, 0])


def test_a_gradient_buffer_can_be_the_head_gradient():
    a, b = variable([1, 2], "add"), variable([3, 4], "add")
    a.grad[:] = 1
    with autograd.record():
        y = a + b
    y.backward(a.grad)
    assert_values(a.grad, [2, 2])
    assert_values(b.grad, [1, 1])


@pytest.mark.parametrize(
    "cut", [nd.BlockGrad, lambda x: x > 0, lambda x: x.argmax(axis=0), nd.zeros_like, lambda x: x.astype("int32")]
)
def test_a_variable_behind_a_constant_gets_zeros_and_one_outside_is_left(cut):
    x, outside = variable([1, 2]), variable([1])
    x.grad[:] = outside.grad[:] = 7
    with autograd.record():
        y = cut(x).astype("float32") * 2
    y.backward()
    assert_values(x.grad, [0, 0])
    assert_values(outside.grad, [7])


def test_a_graph_behind_block_grad_survives_another_backward():
    x, w = variable([3]), variable([5])
    with autograd.record():
        hidden = x * x
        first, second = nd.BlockGrad(hidden) * w, hidden * 2
    first.backward()
    second.backward()
    assert_values(w.grad, [9])
    assert_values(x.grad, [12])


def test_backward_frees_the_graph():
    x = variable([3])
    with autograd.record():
        shared = x * x
        y, z = shared * 2, shared + x
    y.backward(retain_graph=True)
    y.backward()
    for head in y, z:
        with pytest.raises(mx.MXNetError, match="retain_graph"):
            head.backward()
    assert_values(x.grad, [12])


def test_a_head_must_be_recorded():
    x = variable([1, 2])
    with autograd.record():
        y, constant = x * 2, nd.ones(2) * 2
        with autograd.pause():
            paused = x * 2
    for head in y.sum(), constant, paused, y.detach():
        with pytest.raises(mx.MXNetError, match="record"):
            head.backward()


def test_attach_grad_on_an_intermediate_cuts_the_graph():
    x = variable([2])
    with autograd.record():
        middle = x * 3
        middle.attach_grad()
        y = middle * middle
    y.backward()
    assert_values(middle.grad, [12])
    assert_values(x.grad, [0])


def test_several_heads_and_a_head_behind_a_head():
    x = variable([2])
    with autograd.record():
        y = x * x
        z = y * x
    autograd.backward([y, z, y, x], [nd.array([10]), None, None, None])
    assert_values(x.grad, [44 + 12 + 1])


def test_bad_head_gradients_change_nothing():
    x = variable([[1, 2], [3, 4]])
    with autograd.record():
        y = x * 2
    for bad in nd.ones(2), nd.ones((1,)), np.ones((2, 2)):
        with pytest.raises(mx.MXNetError, match="backward"):
            y.backward(bad)
    with pytest.raises(ValueError, match="2 gradients for 1"):
        autograd.backward([y], [None, None])
    y.backward(nd.ones((2, 1, 2), dtype="float64"))
    assert_values(x.grad, np.full((2, 2), 2))


def test_grad_leaves_the_buffers_alone():
    x, unused = variable([2]), variable([1])
    with autograd.record():
        middle = x * x
        y = middle * x
    with pytest.raises(mx.MXNetError, match="no part"):
        autograd.grad(y, [x, unused])
    with pytest.raises(mx.MXNetError, match="attach_grad"):
        autograd.grad(y, nd.ones(1))
    assert [float(each) for each in autograd.grad(y, [x, middle, x])] == [12, 2, 12]
    assert_values(x.grad, [0])


def test_derivatives_of_every_order():
    x = variable([2], dtype="float64")
    with autograd.record():
        y = x**4
    found = []
    for _ in range(6):
        [y] = autograd.grad(y, x, create_graph=True)
        found.append(float(y))
    assert found == [32, 48, 48, 24, 0, 0]


def test_create_graph_follows_the_head_gradient():
    x, head = variable([2, 3]), variable([1, 1])
    with autograd.record():
        [slope] = autograd.grad(x * x, x, head, create_graph=True)
    slope.backward()
    assert_values(head.grad, [4, 6])


def test_mark_variables_fills_the_given_buffers():
    a, b, flat = nd.array([1, 2]), nd.array([3]), nd.ones(3)
    autograd.mark_variables([a, b], [flat[:2], flat[2:]], ["write", "add"])
    with autograd.record():
        y = a * b
    y.backward()
    assert_values(flat, [3, 3, 4])
    for buffer in nd.ones(3), nd.ones(2, dtype="float64"), a:
        with pytest.raises(mx.MXNetError, match="mark_variables"):
            autograd.mark_variables(a, buffer)


def test_gradients_cross_contexts_and_dtypes():
    x = variable([1, 2], dtype="float16")
    with autograd.record():
        y = nd.array([x.as_in_context(mx.cpu(1)).astype("float64") * 3, [1, 1]]) * 2
    y.backward()
    assert (x.grad.dtype, x.grad.context) == (np.float16, mx.current_context())
    assert_values(x.grad, [6, 6])


def test_float16_gradients_add_up_in_float32():
    x, table = variable([1], dtype="float16"), variable([1, 1], dtype="float16")
    with autograd.record():
        uses = [x * 1 for _ in range(3000)] + [nd.take(table, nd.zeros(3000))]
    autograd.backward(uses)
    assert_values(x.grad, [3000])
    assert_values(table.grad, [3000, 0])


def test_integer_gradients_are_exact_or_refused():
    x = variable([3, 4], dtype="int32")
    with autograd.record():
        exact, rounded, halved = x * x, nd.sqrt(x), x.astype("float32") / 2
    with pytest.raises(mx.MXNetError, match="float32 gradient"):
        exact.backward(nd.array([0.5, 0.5]))
    with pytest.raises(mx.MXNetError, match="int32 cannot hold"):
        halved.backward()
    exact.backward()
    with pytest.raises(mx.MXNetError, match="sqrt rounds int32"):
        rounded.backward()
    assert_values(x.grad, [6, 8])


@pytest.mark.cpu_only
def test_the_tape_keeps_only_what_rules_read():
    x, constant = variable(np.ones(1 << 16)), nd.ones(1 << 16)
    before = settled_bytes()
    with autograd.record():
        y = x
        for _ in range(20):
            y = (y + x) * constant
    assert memory_stats()[0] - before == 4 * y.size


@pytest.mark.cpu_only
@pytest.mark.parametrize("step", ["y * 1.0", "Same()(y)"])
def test_a_deep_tape_is_differentiated_and_freed(step):
    script = f"""
        class Same(autograd.Function):
            def forward(self, x):
                self.inputs = {{"x": x}}
                return x
            def backward(self, g):
                return g
        x = nd.ones(2)
        x.attach_grad()
        for differentiate in False, True:
            with autograd.record():
                y = x
                for _ in range({1_000_000 if "*" in step else 100_000}):
                    y = {step}
            if differentiate:
                y.backward()
            del y
        print(x.grad.asnumpy())
    """
    assert run_alone(script) == "[1. 1.]"


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_slices_of_reshaped_arrays_add_up_with_other_uses(dtype):
    x = variable(np.zeros((2, 3)), dtype=dtype)
    with autograd.record():
        flat = x.reshape(6)
        uses = [flat[1:3], flat * 10, nd.take(flat.reshape(3, 2), nd.array([2, 2])), x[0] * 100]
    of_flat, of_x = autograd.grad(uses, [flat, x], retain_graph=True)
    autograd.backward(uses)
    assert_values(of_flat, [10, 11, 11, 10, 12, 12])
    for gradient in of_x, x.grad:
        assert_values(gradient, [[110, 111, 111], [10, 12, 12]])


def test_grad_for_an_intermediate_leaves_the_graph_behind_it():
    x, w = variable([1]), variable([2])
    with autograd.record():
        middle = x * 3
        autograd.grad(middle * w, middle)
        again = middle * w
    again.backward()
    assert_values(x.grad, [6])


def test_threads_add_into_one_gradient():
    x = variable(np.ones(100_000), "add")

    def work(_):
        for _ in range(100):
            with autograd.record():
                y = x * 1
            y.backward()

    in_threads(work, range(2))
    assert (x.grad.asnumpy() == 200).all()
