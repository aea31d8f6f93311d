"""Measurements of ndgrad alone: growth in time and memory, and import. Each runs in a fresh process."""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time

import numpy  # noqa: F401  (so that the import figure is on top of NumPy)

from bench import files
from bench.memory import peak_bytes


def import_seconds() -> float:
    started = time.perf_counter()
    import ndgrad  # noqa: F401

    return time.perf_counter() - started


def take_loop_growth() -> float:
    """How much longer a loop of `take` over 20,000 rows takes than one over 2,000, with backward."""
    from ndgrad import autograd, nd

    def loop(rows: int) -> float:
        table, row = nd.ones((rows, 64)), nd.zeros(1)
        table.attach_grad()
        started = time.perf_counter()
        with autograd.record():
            total = nd.zeros((1, 64))
            for _ in range(rows):
                total, row = total + nd.take(table, row), row + 1
        total.backward()
        elapsed = time.perf_counter() - started
        assert (table.grad.asnumpy() == 1).all()
        return elapsed

    return statistics.median(loop(20_000) / loop(2_000) for _ in range(7))


def tape_bytes_a_node() -> float:
    """The peak over recording and differentiating a million products, whose only saved value is a number."""
    from ndgrad import autograd, nd

    x = nd.ones(2, dtype="float64")
    x.attach_grad()
    before = peak_bytes()
    with autograd.record():
        y = x
        for _ in range(1_000_000):
            y = y * 1.0
    y.backward()
    assert (x.grad.asnumpy() == 1).all()
    return (peak_bytes() - before) / 1_000_000


def training_growth_bytes() -> float:
    """How far the peak rises over 10,000 steps of a small network, after the first 100."""
    from ndgrad import autograd, nd

    x, weights = nd.random.normal(shape=(32, 64)), [nd.random.normal(0, 0.1, (64, 64)) for _ in range(2)]
    for weight in weights:
        weight.attach_grad()
    for step in range(10_100):
        with autograd.record():
            loss = nd.square(nd.dot(nd.tanh(nd.dot(x, weights[0])), weights[1]) - x).mean()
        loss.backward()
        for weight in weights:
            weight -= 0.1 * weight.grad
        if step == 99:
            settled = peak_bytes()
    return peak_bytes() - settled


def graph_growth() -> float:
    """How much longer a 100,000-node graph takes than one of 10,000, at the worst of its five stages."""
    from ndgrad import cpu, sym

    def stages(nodes: int) -> list[float]:
        times = [time.perf_counter()]
        x, weight = sym.Variable("x"), sym.Variable("weight")
        for _ in range(nodes // 4):  # with its own bias, each round adds four nodes
            x = x + sym.tanh(sym.FullyConnected(x, weight, num_hidden=4))
        times.append(time.perf_counter())
        x.infer_shape(x=(2, 4))
        times.append(time.perf_counter())
        with tempfile.TemporaryDirectory() as folder:
            x.save(f"{folder}/graph.json")
            times.append(time.perf_counter())
            x = sym.load(f"{folder}/graph.json")
        times.append(time.perf_counter())
        bound = x.simple_bind(cpu(), x=(2, 4))
        bound.forward(is_train=True)
        bound.backward()
        return [later - earlier for earlier, later in itertools.pairwise([*times, time.perf_counter()])]

    rounds = [(stages(10_000), stages(100_000)) for _ in range(3)]  # in turns, since the machine's speed drifts
    small, large = ([*map(statistics.median, zip(*size, strict=True))] for size in zip(*rounds, strict=True))
    print(
        "build, infer, save, load, differentiate:",
        *[f"{a:.3f} s -> {b:.2f} s," for a, b in zip(small, large, strict=True)],
        file=sys.stderr,
    )
    return max(b / a for a, b in zip(small, large, strict=True))


def compile_seconds() -> float:
    """What a hybridized ResNet-50's first training step, which also makes the graph, adds to a later one."""
    from ndgrad import autograd, gluon, nd

    net, x = gluon.model_zoo.vision.resnet50_v1(), nd.ones((1, 3, 224, 224))
    net.initialize()
    net(x)
    net.hybridize()
    times = [time.perf_counter()]
    for _ in range(4):
        with autograd.record():
            y = net(x)
        y.backward()
        times.append(time.perf_counter())
    return times[1] - times[0] - (times[-1] - times[-2])


def load_time_ratio() -> float:
    return files.time_ratio()


def load_memory_ratio() -> float:
    return files.memory_ratio()


# Each measurement, the most that it may be, and how many processes its median is taken over.
LIMITS = {
    "import_seconds": (0.15, 5),
    "take_loop_growth": (13, 1),
    "tape_bytes_a_node": (400, 1),
    "training_growth_bytes": (1 << 20, 1),
    "graph_growth": (15, 1),
    "compile_seconds": (0.5, 3),
    "load_time_ratio": (1.3, 1),
    "load_memory_ratio": (1.1, 1),
}


def measure(name: str) -> float:
    command = [sys.executable, "-m", "bench.scaling", name]
    return statistics.median(json.loads(subprocess.check_output(command)) for _ in range(LIMITS[name][1]))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
