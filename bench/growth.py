"""How time and peak memory grow when a recurrence, a matching or a recorded loop has ten times the work."""

import contextlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.memory import peak_bytes
from ndgrad import autograd, gluon, nd
from ndgrad.ndarray import NDArray

ROUNDS = 3
Step = Callable[[], object]


def uniform(*shape: int) -> NDArray:
    return nd.random.uniform(0.1, 1, shape)


def with_backward(function: Callable[..., NDArray], *inputs: NDArray) -> Step:
    for each in inputs:
        each.attach_grad()

    def step() -> None:
        with autograd.record():
            result = function(*inputs)
        result.backward()

    return step


def ctc(times: int) -> Step:
    label = nd.random.randint(1, 30, (16, 200))
    return with_backward(lambda x: nd.CTCLoss(x, label), uniform(500 * times, 16, 30))


def matching(times: int) -> Step:
    side = round(600 * times**0.5)
    scores = uniform(side, side)
    return lambda: nd.contrib.bipartite_matching(scores, threshold=0)


def hawkes(times: int) -> Step:
    events, kinds = 2000 * times, 50 * times
    marks, lengths = nd.random.randint(0, kinds, (8, events)), nd.full(8, events)
    inputs = uniform(8, kinds), uniform(kinds), uniform(kinds), uniform(8, kinds), uniform(8, events)
    return with_backward(lambda *given: nd.contrib.hawkesll(*given, marks, lengths, lengths)[0], *inputs)


def correlation(times: int) -> Step:
    reach = round(((49 * times) ** 0.5 - 1) / 2)  # 7 by 7 displacements, or 23 by 23
    options = dict(max_displacement=reach, pad_size=reach, is_multiply=False)
    return with_backward(lambda a, b: nd.Correlation(a, b, **options), uniform(1, 64, 48, 64), uniform(1, 64, 48, 64))


def buffer_rows(times: int) -> Step:
    layer, rows = gluon.nn.Dense(4, in_units=1024), 300 * times
    layer.initialize()

    def step() -> None:
        buffer, results = nd.zeros((rows, 1, 1024)), []
        for row in range(rows):
            buffer[row] = row
            with autograd.record():
                results.append(layer(buffer[row]))
        autograd.backward(results)

    return step


def inner_gradients(times: int) -> Step:
    def adapted(weight: NDArray) -> NDArray:
        for _ in range(200 * times):
            weight = weight - 0.001 * autograd.grad((weight * weight).sum(), [weight], create_graph=True)[0]
        return weight

    return with_backward(adapted, uniform(256))


def index_assignments(times: int) -> Step:
    steps = 200 * times
    indices = [nd.arange(4 * step, 4 * step + 4, dtype="int64") for step in range(steps)]

    def filled(y: NDArray) -> NDArray:
        buffer = nd.zeros((4 * steps, 256))
        for each in indices:
            y = nd.tanh(y)
            buffer[each] = y
        return buffer

    return with_backward(filled, uniform(4, 256))


WORKLOADS = {
    "CTCLoss, by steps": ctc,
    "bipartite_matching, by scores": matching,
    "hawkesll, by events and marks": hawkes,
    "Correlation, by displacements (10.8 times)": correlation,
    "rows of a buffer as it is filled": buffer_rows,
    "inner loop of autograd.grad": inner_gradients,
    "index assignments in a loop": index_assignments,
}


def cost(name: str, times: int) -> tuple[float, int]:
    """The seconds of a step, and how far the inputs and the first step raise the peak of a fresh process."""
    nd.ones((512, 512)).sum()  # starts the threads
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # forgets what importing took
    before = peak_bytes()
    step = WORKLOADS[name](times)
    step()
    peak, seconds = peak_bytes() - before, []
    for _ in range(ROUNDS * 10 // times):
        started = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), peak


def in_new_process(name: str, times: int) -> list[float]:
    return json.loads(subprocess.check_output([sys.executable, "-m", "bench.growth", name, str(times)]))


def compare() -> dict[str, dict[str, float]]:
    results = {}
    for name in WORKLOADS:
        (small_seconds, small_peak), (seconds, peak) = (in_new_process(name, times) for times in (1, 10))
        found = results[name] = dict(
            time=seconds / small_seconds, memory=peak / max(small_peak, 1), seconds=seconds, peak_bytes=peak
        )
        print(
            f"{'growth':22} {name}: time {found['time']:.1f}x, to {seconds * 1000:.0f} ms;",
            f"memory {found['memory']:.1f}x, to {peak / 2**20:.0f} MiB",
            flush=True,
        )
    return results


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(cost(sys.argv[1], int(sys.argv[2]))))
    else:
        compare()
