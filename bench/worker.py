"""One library in a process of its own. It answers each JSON request on standard input with a line."""

import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.workloads import WORKLOADS, Workload

Step = Callable[[], list[Any]]  # does the work once, and returns the output and the gradients


def head_for(output: Any) -> np.ndarray:
    return np.random.RandomState(1).standard_normal(tuple(output.shape)).astype("float32")


def mxnet_step(mx: Any, workload: Workload) -> Step:
    program, nd = workload.nd, mx.nd
    inputs = [nd.array(each, dtype=each.dtype) for each in workload.make_inputs()]
    floats = [each for each in inputs if each.dtype is np.float32] if workload.backward else []
    head = nd.array(head_for(program(nd, *inputs)))
    for each in floats:
        each.attach_grad()

    def forward() -> list[Any]:
        return [program(nd, *inputs)]

    def both() -> list[Any]:
        with mx.autograd.record():
            output = program(nd, *inputs)
        output.backward(head)
        return [output, *[each.grad for each in floats]]

    step = both if workload.backward else forward
    if mx.__name__ == "ndgrad":
        return step

    def finished() -> list[Any]:
        results = step()
        nd.waitall()  # MXNet only queues its work
        return results

    return finished


def torch_step(torch: Any, workload: Workload) -> Step:
    program = workload.torch
    inputs = [torch.tensor(each) for each in workload.make_inputs()]
    if not workload.backward:
        return lambda: [program(torch, *inputs)]
    head = torch.tensor(head_for(program(torch, *inputs)))
    floats = [each.requires_grad_() for each in inputs if each.is_floating_point()]

    def both() -> list[Any]:
        for each in floats:
            each.grad = None  # spares PyTorch an addition
        output = program(torch, *inputs)
        output.backward(head)
        return [output, *[each.grad for each in floats]]

    return both


def numpy_step(numpy: Any, workload: Workload) -> Step:
    program, inputs = workload.numpy, workload.make_inputs()
    assert program is not None
    return lambda: [program(numpy, *inputs)]


def on_host(value: Any) -> np.ndarray:
    return (
        value.asnumpy() if hasattr(value, "asnumpy") else value.detach().numpy() if hasattr(value, "detach") else value
    )


def seconds(step: Step, count: int) -> float:
    started = time.perf_counter()
    for _ in range(count):
        step()
    return (time.perf_counter() - started) / count


def measure(step: Step, budget: float) -> float:
    """The median time of a step, from batches of about a millisecond, once the threads are awake."""
    seconds(step, 2)
    count = max(1, int(1e-3 / seconds(step, 1)))
    times: list[float] = []
    while len(times) < 3 or sum(times) * count < budget:
        times.append(seconds(step, count))
    return statistics.median(times)


def main(name: str) -> None:
    # Libraries print as they like, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    library = importlib.import_module(name)
    make_step = {"torch": torch_step, "numpy": numpy_step}.get(name, mxnet_step)
    print(json.dumps(library.__version__), file=answers)
    for line in sys.stdin:
        request, answer = json.loads(line), None
        if "prepare" in request:
            step = make_step(library, WORKLOADS[request["prepare"]])
            np.savez(request["save"], *map(on_host, step()))
        else:
            answer = measure(step, request["budget"])
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main(sys.argv[1])
