"""One library in a process of its own. It answers each JSON request on standard input with a line."""

import functools
import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from bench import floor
from bench.memory import peak_bytes
from bench.models import Model, freshly_compiled, torch_device
from bench.workloads import CHAINS, NP_WORKERS, WORKLOADS, Workload

Step = Callable[[], list[Any]]  # does the work once, and returns the output and the gradients
BUDGET, BATCH = 0.02, 0.001  # seconds for one library's turn, and between looks at the clock
WARM_UP = 3  # steps before a model's results are compared, so that the updates count too
# Of the workers that are not named after theirs.
MODULES = {"nd": "ndgrad", "compiled": "torch", "vectorized": "torch", "no TF32": "torch"}


def hybridized(mx: Any, program: Any) -> Any:
    class Block(mx.gluon.HybridBlock):
        def hybrid_forward(self, F: Any, *inputs: Any) -> Any:
            return program(F, *inputs)

    block = Block()
    block.hybridize(static_alloc=True, static_shape=True)
    return lambda _, *inputs: block(*inputs)


def head_for(output: Any) -> np.ndarray:
    return np.random.RandomState(1).standard_normal(tuple(output.shape)).astype("float32")


def mxnet_step(mx: Any, workload: Workload, legacy: bool = False) -> Step:
    program: Any
    program, nd = (workload.numpy, mx.np) if workload.group in NP_WORKERS and not legacy else (workload.nd, mx.nd)
    inputs = [nd.array(each, dtype=each.dtype) for each in workload.make_inputs()]
    floats = [each for each in inputs if np.dtype(each.dtype).kind == "f"] if workload.backward else []
    head = nd.array(head_for(program(nd, *inputs)), dtype="float16" if workload.half else "float32")
    program = hybridized(mx, program) if workload.group == CHAINS else program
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


def torch_step(torch: Any, workload: Workload, device: str = "cpu", compiled: bool = False) -> Step:
    program = workload.torch
    inputs = [torch.tensor(each, device=device) for each in workload.make_inputs()]
    if not workload.backward:
        return lambda: [program(torch, *inputs)]
    head = torch.tensor(head_for(program(torch, *inputs)), device=device, dtype=torch.half if workload.half else None)
    program = freshly_compiled(torch, program) if compiled else program
    floats = [each.requires_grad_() for each in inputs if each.is_floating_point()]

    def both() -> list[Any]:
        for each in floats:
            each.grad = None  # spares PyTorch an addition
        output = program(torch, *inputs)
        output.backward(head)
        return [output, *[each.grad for each in floats]]

    return both


def jax_step(jax: Any, workload: Workload) -> Step:
    program = functools.partial(workload.torch, jax.numpy)
    inputs = [jax.numpy.asarray(each) for each in workload.make_inputs()]
    head = jax.numpy.asarray(head_for(program(*inputs)))

    @jax.jit
    def both(head: Any, *inputs: Any) -> list[Any]:
        output, pull_back = jax.vjp(program, *inputs)
        return [output, *pull_back(head)]

    return lambda: jax.block_until_ready(both(head, *inputs))


def numpy_step(numpy: Any, workload: Workload) -> Step:
    program, inputs = workload.numpy, [numpy.asarray(each) for each in workload.make_inputs()]
    assert program is not None
    return lambda: [program(numpy, *inputs)]


def copy_step(mx: Any, nbytes: int) -> Step:
    """The driver's own copy within a GPU, which reads and writes `nbytes` in all: the floor for a streamed operator."""
    gpu = mx._core.device.device_of(mx.gpu())
    arrays = [mx.nd.ones(nbytes // 8) for _ in range(2)]
    target, source = (each.__cuda_array_interface__["data"][0] for each in arrays)
    return lambda: gpu.call(gpu.driver.memcpy_dtod_async, target, source, nbytes // 2, gpu.stream) or arrays


def on_host(value: Any) -> np.ndarray:
    if hasattr(value, "detach") and not hasattr(value, "asnumpy"):
        return value.detach().cpu().numpy()
    return value.asnumpy() if hasattr(value, "asnumpy") else value.get() if hasattr(value, "get") else value


def move_to_gpu(name: str, library: Any) -> Callable[[], Any]:
    """Returns the library's way to wait for its queued work."""
    if library.__name__ == "ndgrad":
        library.gpu().__enter__()
        return library.nd.waitall
    if library.__name__ == "cupy":
        return library.cuda.Device().synchronize
    if name == "no TF32":  # by default its convolutions and recurrent layers round their operands to 11 bits
        library.backends.cudnn.allow_tf32 = library.backends.cuda.matmul.allow_tf32 = False
    if torch_device("gpu") == "cuda":
        return library.cuda.synchronize
    library.backends.mkldnn.enabled = False  # its LSTM refuses float16 on most processors
    return lambda: None


def measure(step: Callable[[], Any], wait: Callable[[], Any] = lambda: None, batch: float = BATCH) -> float:
    """The median time of a step, from batches of about `batch` seconds, once the threads are awake."""

    def seconds(count: int) -> float:
        started = time.perf_counter()
        for _ in range(count):
            step()
        wait()
        return (time.perf_counter() - started) / count

    seconds(2)
    count = max(1, int(batch / seconds(1)))
    times: list[float] = []
    while len(times) < 3 or sum(times) * count < BUDGET:
        times.append(seconds(count))
    return statistics.median(times)


def settle() -> None:
    """Waits until this process's threads stop spinning, or they would take a core from the next library's turn."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.005:
            return


def main(name: str, suite: str) -> None:
    # Libraries print as they like, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    library, device = importlib.import_module(MODULES.get(name, name)), "cpu" if suite == "cpu" else "gpu"
    on_torch = functools.partial(torch_step, device=torch_device(device), compiled=name == "compiled")
    on_mxnet = functools.partial(mxnet_step, legacy=name == "nd")
    make_step = dict(torch=on_torch, jax=jax_step, numpy=numpy_step, cupy=numpy_step).get(library.__name__, on_mxnet)
    # On a GPU, a longer batch hides the time that the first launch and the last wait take.
    wait, batch = (move_to_gpu(name, library), 5e-3) if device == "gpu" else (lambda: None, BATCH)
    wait()
    print(json.dumps(library.__version__), file=answers)
    for line in sys.stdin:
        request, answer = json.loads(line), None
        if "prepare" in request:
            workload = WORKLOADS[suite][request["prepare"]]
            is_model, step, timed = isinstance(workload, Model), None, None  # the last workload's arrays can go
            is_plain = isinstance(workload, Workload)
            step = make_step(library, workload) if is_plain else workload.step(name, library, device)
            started = time.perf_counter()
            results = step()
            wait()
            answer = time.perf_counter() - started
            for _ in range(WARM_UP * is_model):
                results = step()
            np.savez(request["save"], *map(on_host, results))
            del results
        elif "peak" in request:
            answer = peak_bytes()
        elif "floor" in request:
            answer = floor.seconds(floor.Work(*request["floor"]), measure)
        else:
            timed = copy_step(library, request["copy"]) if "copy" in request else step
            answer = measure(timed, wait, batch)
        settle()
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
