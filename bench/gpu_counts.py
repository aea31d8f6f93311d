"""Count what a training step asks of a GPU's driver, at full size and with no GPU: `make gpu-counts`.

The shipped back end runs on a stand-in for PyCUDA and for cuBLAS that only counts, without cuDNN.
A launch is a kernel of ours or a call of cuBLAS, also within a CUDA graph. Its bytes are those of the arrays that it is
given, each once: so they are what it must move at least. A call is anything that the driver is asked for, bar making
the context current; a whole graph is one.
"""

import argparse
import collections
import ctypes
import itertools
import re
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import ndgrad as mx
from bench import gpu_models
from bench.models import Model
from ndgrad._core import replay
from ndgrad._core.device import device_of, provide_gpus
from ndgrad._cuda import cublas, cublas_lt, cudnn, driver, graph_calls, launch
from ndgrad._cuda.gpu import Gpu
from ndgrad._cuda.graphs import Graphs

WARM_UP = 200  # steps, after which each eager call that recurs has its program, and each program its graphs
COUNTED = 4  # steps, of which the worst is shown
calls: collections.Counter[str] = collections.Counter()
launches: collections.Counter[str] = collections.Counter()
traffic: collections.Counter[str] = collections.Counter()  # the bytes of each kind of launch


def counted(name: str, result: Any = None) -> Any:
    def call(*_: Any) -> Any:
        calls[name] += 1
        return result

    return call


def download(host: memoryview, *_: Any) -> None:
    calls["copy"] += 1
    np.frombuffer(host, np.uint8)[:] = 0


class CountedGraphs:
    """Stands in for the functions of `graph_calls`."""

    def __init__(self) -> None:
        self.capturing: list[tuple[str, int]] | None = None
        self.graphs: list[list[tuple[str, int]]] = []

    def begin_capture(self, _stream: int) -> None:
        calls["capture"] += 1
        self.capturing = []

    def end_capture(self, _stream: int) -> int:
        self.graphs.append(self.capturing or [])
        self.capturing = None
        return len(self.graphs) - 1

    def launch(self, executable: int, *_: Any) -> None:
        submit(self.graphs[executable])

    def destroy(self, _executable: int) -> None:
        calls["destroy"] += 1


graphs = CountedGraphs()


def submit(kernels: list[tuple[str, int]]) -> None:
    calls["launch"] += 1
    for name, nbytes in kernels:
        launches[name] += 1
        traffic[name] += nbytes


def count_launch(name: str) -> None:
    gpu = device_of(mx.gpu())
    kernel, gpu.traffic = (name, gpu.traffic), 0
    (graphs.capturing.extend if graphs.capturing is not None else submit)([kernel])


def load(_gpu: Any, source: Any, _dtype: str, name: str) -> Any:
    return SimpleNamespace(_launch_kernel=lambda *_: count_launch(f"{source.name}.{name}"))


# Functions for Cython to call. Each ignores its arguments, and succeeds.
product = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: count_launch("cuBLAS") or 0)
setting = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def counting_driver() -> Any:
    addresses, context = itertools.count(1 << 40, 1 << 40), SimpleNamespace(push=lambda: None, pop=lambda: None)
    event = SimpleNamespace(record=counted("event"), query=counted("event", True), synchronize=counted("wait"))
    device = SimpleNamespace(
        compute_capability=lambda: (9, 0), get_attribute=lambda _: 132, retain_primary_context=lambda: context
    )
    return SimpleNamespace(
        Error=OSError,
        MemoryError=MemoryError,
        Context=context,
        Device=lambda _: device,
        Stream=lambda *_: SimpleNamespace(handle=1, synchronize=counted("wait")),
        Event=lambda _: event,
        device_attribute=mock.Mock(),
        event_flags=mock.Mock(),
        host_alloc_flags=mock.Mock(),
        mem_alloc=lambda _: calls.update(["allocation"]) or next(addresses),
        mem_get_info=counted("query", (80 << 30, 80 << 30)),
        pagelocked_empty=lambda size, dtype, **_: np.empty(size, dtype),
        memcpy_htod_async=counted("copy"),
        memcpy_dtoh_async=download,
    )


def install() -> None:
    addresses = cublas.Addresses(1, *map(address_of, (setting, setting, product, product)))
    mock.patch.object(cublas, "start", lambda _: addresses).start()
    mock.patch.multiple(
        cublas_lt,
        functions=lambda: True,
        address_of=lambda name: address_of(product if name == "Matmul" else setting),
        Plan=lambda *_: SimpleNamespace(is_one=True, addresses=[1] * 5),
    ).start()
    mock.patch.object(cudnn, "library", lambda: (None, "")).start()
    mock.patch.object(launch, "load", load).start()
    for name in "begin_capture", "end_capture", "launch", "destroy":
        mock.patch.object(graph_calls, name, getattr(graphs, name)).start()
    provide_gpus(lambda number: Gpu(counting_driver(), number, driver.kernels(), Graphs))


class Counts(NamedTuple):
    launches: float | None = None
    gigabytes: float | None = None
    calls: float | None = None
    waits: float | None = 0


def counts_of(model: Model, hybrid: bool) -> Counts:
    found = []
    replay.restart()  # so that no step depends on those before it
    with mx.gpu():
        step = model.in_gluon(mx, hybrid)[1]
        for _ in range(WARM_UP + COUNTED):
            for counter in calls, launches, traffic:
                counter.clear()
            step()
            found.append((launches.total(), traffic.total() / 1e9, calls.total(), calls["wait"]))
    return Counts(*map(max, zip(*found[WARM_UP:], strict=True)))


RESNET = gpu_models.resnet_step(128, 224, depths=(3, 4, 6, 3), stem=64)
BERT = gpu_models.bert_step("BERT-base", 32, 128, words=30522, width=768, heads=12, depth=12)
LSTM = gpu_models.lstm_step(35, 32, words=10000, width=650)
# Each with whether it is hybridized, and its budget.
STEPS = [
    (RESNET, True, Counts(900, 110)),
    (replace(RESNET, name=f"{RESNET.name}, float16", half=True), True, Counts(gigabytes=55)),
    (BERT, True, Counts(500, 20)),
    (LSTM, True, Counts(330)),
    (replace(LSTM, name=f"{LSTM.name}, eager"), False, Counts(330)),
    (gpu_models.mlp_step(128, 784, 512, 256, 10), True, Counts(calls=6)),
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu_counts", description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the step's name")
    parser.add_argument("--kernels", action="store_true", help="list each step's launches")
    options, is_over = parser.parse_args(), False
    install()
    print(f"{'':42}", *[f"{name:>18}" for name in Counts._fields])
    for model, hybrid, budget in [each for each in STEPS if re.search(options.only, each[0].name)]:
        cells = []
        for count, most in zip(counts_of(model, hybrid), budget, strict=True):
            over = most is not None and count > most
            is_over |= over
            cells.append(f"{count:.4g}" + ("" if most is None else f" ({'OVER' if over else 'of'} {most})"))
        print(f"{model.name:42}", *[f"{each:>18}" for each in cells], flush=True)
        for name, nbytes in traffic.most_common() if options.kernels else ():
            print(f"    {name:38} {launches[name]:18} {nbytes / 1e9:18.3f}")
    raise SystemExit(is_over)


if __name__ == "__main__":
    main()
