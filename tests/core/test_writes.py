"""Backward sees what forward saw, and a write under `record` is differentiated or refused."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad._core.storage import bytes_taken
from tests.core.support import assert_values, in_threads, run_alone, variable

WRITES = {
    "whole": lambda x: x.__setitem__(slice(None), 9),
    "element": lambda x: x.__setitem__(1, 9),
    "picked": lambda x: x.__setitem__([0, 1], 9),
    "in place": lambda x: x.__imul__(9),
    "logic": lambda x: x.__ixor__(1),
    "view": lambda x: x.reshape((1, 2)).__setitem__((0, 1), 9),
    "out": lambda x: nd.exp(nd.ones(2), out=x),
    "copyto": lambda x: nd.zeros(2).copyto(x),
}
every_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


@every_write
def test_later_writes_do_not_reach_backward(write):
    x, factor = variable([1, 2]), nd.array([3, 4])
    with autograd.record():
        y = nd.exp(x * factor)
        total = y.sum()
    for array in x, factor, y, y.detach():
        write(array)
    total.backward()
    assert_values(x.grad, [3 * np.exp(3), 4 * np.exp(8)])
    assert factor.asnumpy().tolist() != [3, 4]


@every_write
def test_views_follow_a_write_and_copies_do_not(write):
    x = nd.array([3, 4])
    view, copies = x[1:], [x.copy(), nd.reshape(x, (2,)), nd.array(x), x.astype("float32"), +x]
    write(x)
    assert float(view) == x.asnumpy()[1] != 4
    for copy in copies:
        assert_values(copy, [3, 4])


@every_write
@pytest.mark.parametrize("target", [lambda x: x, lambda x: x * 1, lambda x: x[:], lambda x: (x * 1).reshape((2,))])
def test_writes_into_the_graph_are_refused(write, target):
    x = variable([1, 2])
    with autograd.record():
        array = target(x)
        with pytest.raises(mx.MXNetError, match="while recording"):
            write(array)
        assert_values(array, [1, 2])
        with autograd.pause():
            write(array)
    assert array.asnumpy().tolist() != [1, 2]


@pytest.mark.parametrize(
    "write",
    [
        lambda buffer, x: buffer.__setitem__(slice(None), x * 2),
        lambda buffer, x: buffer.__setitem__(..., x * 2),
        lambda buffer, x: buffer.__setitem__([0, 1], x * 2),
        lambda buffer, x: nd.broadcast_add(x, x, out=buffer),
        lambda buffer, x: (x * 2).copyto(buffer),
    ],
)
def test_a_plain_buffer_takes_recorded_values_unless_it_has_a_view(write):
    x, buffer = variable([1, 2]), nd.zeros(2)
    view = buffer[1:]
    with autograd.record():
        with pytest.raises(mx.MXNetError, match="view"):
            write(buffer, x)
        assert_values(buffer, [0, 0])
        del view
        write(buffer, x)
        y = buffer * buffer
    y.backward()
    assert_values(x.grad, [8, 16])


def test_a_buffer_is_filled_row_by_row():
    x, rows = variable([2, 3]), nd.ones((4, 2))
    with autograd.record():
        for step in range(3):
            rows[step + 1] = rows[step] * x
        rows[1, 0] = 0
    rows.backward()
    assert_values(x.grad, [0 + 4 + 12, 1 + 6 + 27])


@pytest.mark.parametrize("whole", [slice(None), slice(0, 2), ...])
def test_a_cleared_buffer_forgets_its_history(whole):
    x, buffer = variable([2]), nd.zeros(2)
    with autograd.record():
        buffer[0] = x * 100
    buffer[whole] = 0
    with autograd.record():
        buffer[1] = x
    buffer.backward()
    assert_values(x.grad, [1])


def recorded_result(x):
    return x * 2


def assigned_buffer(x):
    buffer = nd.zeros(3)
    buffer[:2], buffer[2] = x[:2] * 2, x[2] * 2
    return buffer


ELEMENT_WRITES = {
    "element": lambda y, w: y.__setitem__(1, 9),
    "from a variable": lambda y, w: y.__setitem__(slice(1, 2), w),
    "picked": lambda y, w: y.__setitem__([1, 1], 9),
    "mask": lambda y, w: y.__setitem__(np.array([False, True, False]), 9),
    "view": lambda y, w: y.reshape((3, 1)).__setitem__((1, 0), 9),
    "detached": lambda y, w: y.detach().__setitem__([1], 9),
    "in place": lambda y, w: y[1:2].__iadd__(5),
    "out": lambda y, w: nd.abs(w, out=y[1:2]),
}


@pytest.mark.parametrize("make", [recorded_result, assigned_buffer])
@pytest.mark.parametrize("write", ELEMENT_WRITES.values(), ids=ELEMENT_WRITES)
@pytest.mark.parametrize("with_view", [False, True])
def test_an_overwritten_element_loses_its_history(write, make, with_view):
    x, w = variable([1, 2, 3]), variable([9])
    with autograd.record():
        y = make(x)
        earlier, used = y * 10, y.reshape((1, 3)) if with_view else y
    write(y, w)
    with autograd.record():
        later = used * used
    autograd.backward([earlier, later])
    assert_values(later.reshape(-1), [4, 81, 36])
    assert_values(x.grad, [20 + 8, 20, 20 + 24])
    assert_values(w.grad, [0])


@pytest.mark.parametrize("through", [lambda y: y, nd.NDArray.detach])
def test_a_head_that_was_overwritten_is_refused(through):
    x = variable([1, 2])
    with autograd.record():
        loss = x * x
    through(loss).__itruediv__(2)
    with pytest.raises(mx.MXNetError, match="overwritten"):
        loss.backward()


def test_a_view_of_a_variable_follows_its_updates():
    x = variable([1, 2])
    with autograd.record():
        first = x[:1]
    x += 4
    with autograd.record():
        y = first * first
    y.backward()
    assert_values(x.grad, [10, 0])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("key", [lambda at: at, lambda at: [at]], ids=["integer", "index array"])
def test_filling_a_buffer_takes_memory_in_proportion(key, dtype):
    def allocated(count):
        x, before = variable(np.ones(512), dtype=dtype), bytes_taken()
        with autograd.record():
            rows, reads = nd.ones((count + 1, 512), dtype=dtype), []
            for at in range(count):
                reads.append(rows[at] * x)
                rows[key(at + 1)] = rows[at] * x
        autograd.backward([rows, *reads])
        assert_values(x.grad, np.full(512, count * (count + 1)), rtol=1e-3)
        return bytes_taken() - before

    assert allocated(40) < 5 * allocated(10)


def test_adding_recorded_values_in_place_is_refused():
    x, total = variable([1]), nd.zeros(1)
    with autograd.record():
        with pytest.raises(mx.MXNetError, match="in place"):
            total += x
        total += x.detach()
    assert_values(total, [1])


def test_the_source_is_read_before_it_is_written():
    x = nd.arange(3000)
    x[1:] += x[:-1]
    assert_values(x, np.maximum(2 * np.arange(3000) - 1, 0))
    grid = nd.array([[1, 2], [3, 4]])
    grid -= grid[0]
    assert_values(grid, [[0, 0], [2, 2]])


def test_a_bad_target_is_left_as_it_was():
    x, y = nd.ones(3), nd.zeros((1, 2))
    with pytest.raises(ValueError, match=r"shape \(2, 3\) into an array of shape \(3,\)"):
        x += nd.ones((2, 3))
    with pytest.raises(TypeError, match="float64 result into a float32"):
        nd.exp(nd.ones(3, dtype="float64"), out=x)
    with pytest.raises(ValueError, match="split"):
        nd.split(nd.ones((1, 4)), 2, out=[y, x])
    assert_values(x, [1, 1, 1])
    assert_values(y, [[0, 0]])


def test_writing_while_another_thread_reads_is_safe():
    script = """
        import threading
        x, stop = nd.ones(1 << 22), False
        def replace():
            while not stop:
                x[:] = nd.ones(1 << 22)
                mx.cpu().empty_cache()
        thread = threading.Thread(target=replace)
        thread.start()
        totals = {float((x + x).sum()) for _ in range(100)}
        stop = True
        thread.join()
        print(totals)
    """
    assert run_alone(script) == str({2.0**23})


def test_threads_write_different_rows_of_one_array():
    def fill(first):
        for row in range(first, 16, 2):
            x[row] = 1

    for _ in range(20):
        x = nd.zeros((16, 100_000))
        in_threads(fill, range(2))
        assert float(x.min()) == 1


def test_a_row_is_written_without_a_copy_of_the_array():
    script = """
        import resource
        x = nd.ones((4096, 8192))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        x[1] += 1
        x[2] = x[1]
        print(float(x[2, 0]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.2 * before)
    """
    assert run_alone(script) == "2.0 True"
