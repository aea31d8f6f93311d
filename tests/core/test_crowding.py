"""The choice of threads on a busy machine, on a clock of the test's own."""

import os

import pytest

import ndgrad as mx
from ndgrad import nd, runtime
from ndgrad._cpu.crowding import Throttle


def run(throttle, start, end, most, wait):
    """Loops of a millisecond, which each `wait(threads)` longer. Gives the threads of each, and all the waiting."""
    time, counts, waited = start, [], 0
    while time < end:
        counts.append(threads := throttle.allowed(most, time))
        late = wait(threads) if threads > 1 else 0
        time, waited = time + 1e-3 + late, waited + late
        throttle.note(threads, time, late)
    return counts, waited


def test_threads_that_are_on_time_stay():
    assert set(run(Throttle(), 100, 110, 8, lambda _: 1e-4)[0]) == {8}


def test_a_rare_stall_changes_nothing():
    waits = iter(([0] * 499 + [4e-3]) * 100)
    assert set(run(Throttle(), 100, 110, 8, lambda _: next(waits))[0]) == {8}


@pytest.mark.parametrize("most, free", [(2, 1), (16, 1), (16, 4), (6, 3)])
def test_late_threads_are_left_out_until_the_machine_is_free(most, free):
    throttle = Throttle()
    counts, waited = run(throttle, 100, 120, most, lambda threads: 4e-3 * (threads > free))
    assert waited < 0.2 and counts.count(free) > 0.9 * len(counts)
    assert run(throttle, 120, 125, most, lambda _: 0)[0][-1] == most


@pytest.mark.skipif(not runtime.has_openmp(), reason="there is one thread")
def test_set_thread_count():
    before, x = runtime.thread_count(), nd.random.normal(shape=(300, 500))
    wanted = nd.dot(x, x.T).asnumpy()
    try:
        for count in 1, 3, before + 1:
            runtime.set_thread_count(count)
            assert runtime.thread_count() == count
            assert (nd.dot(x, x.T).asnumpy() == wanted).all()
    finally:
        runtime.set_thread_count(before)


@pytest.mark.parametrize("count", [0, -1, 10**30, 2.0, "2", None, True])
def test_a_bad_count_is_refused(count):
    with pytest.raises(mx.MXNetError, match="thread count"):
        runtime.set_thread_count(count)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_refuses_more_threads():
    if (child := os.fork()) == 0:
        try:
            runtime.set_thread_count(2)
        except mx.MXNetError as error:
            os._exit("forked" not in str(error))
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
