"""Count what a training step asks of a GPU's driver, at full size and with no GPU: `make gpu-counts`.

The shipped back end runs on a stand-in for PyCUDA and for cuBLAS that only counts, without cuDNN.
A launch is a kernel of ours or a call of cuBLAS. Its bytes are those of the arrays that it is given, each once: so they
are what it must move at least.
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
from ndgrad._core.device import device_of, provide_gpus
from ndgrad._cuda import cublas, cudnn, driver, launch
from ndgrad._cuda.gpu import Gpu

WARM_UP = 4  # steps, after which every chain has its own kernel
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


def count_launch(name: str) -> None:
    gpu = device_of(mx.gpu())
    launches[name] += 1
    traffic[name] += gpu.traffic
    gpu.traffic = 0


def load(_gpu: Any, source: Any, _dtype: str, name: str) -> Any:
    return SimpleNamespace(_launch_kernel=lambda *_: count_launch(f"{source.name}.{name}"))


@ctypes.CFUNCTYPE(ctypes.c_int)
def product() -> int:
    count_launch("cuBLAS")
    return 0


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
        Stream=lambda: SimpleNamespace(handle=1, synchronize=counted("wait")),
        Event=lambda _: event,
        device_attribute=mock.Mock(),
        event_flags=mock.Mock(),
        host_alloc_flags=mock.Mock(),
        mem_alloc=lambda _: calls.update(["allocation"]) or next(addresses),
        pagelocked_empty=lambda size, dtype, **_: np.empty(size, dtype),
        memcpy_htod_async=counted("copy"),
        memcpy_dtoh_async=download,
    )


def install() -> None:
    address = ctypes.cast(product, ctypes.c_void_p).value or 0
    mock.patch.object(cublas, "start", lambda _: cublas.Addresses(1, address, address)).start()
    mock.patch.object(cudnn, "library", lambda: (None, "")).start()
    mock.patch.object(launch, "load", load).start()
    provide_gpus(lambda number: Gpu(counting_driver(), number, driver.kernels()))


class Counts(NamedTuple):
    launches: float | None = None
    gigabytes: float | None = None
    waits: float | None = None


def counts_of(model: Model, hybrid: bool) -> Counts:
    with mx.gpu():
        step = model.in_gluon(mx, hybrid)[1]
        for _ in range(WARM_UP):
            step()
        for counter in calls, launches, traffic:
            counter.clear()
        step()
    return Counts(launches.total(), traffic.total() / 1e9, calls["wait"])


RESNET = gpu_models.resnet_step(128, 224, depths=(3, 4, 6, 3), stem=64)
BERT = gpu_models.bert_step("BERT-base", 32, 128, words=30522, width=768, heads=12, depth=12)
LSTM = gpu_models.lstm_step(35, 32, words=10000, width=650)
# Each with whether it is hybridized, and its budget.
STEPS = [
    (RESNET, True, Counts(900, 110, 0)),
    (replace(RESNET, name=f"{RESNET.name}, float16", half=True), True, Counts(None, 55, 0)),
    (BERT, True, Counts(500, 20, 0)),
    (LSTM, True, Counts(330, None, 0)),
    (replace(LSTM, name=f"{LSTM.name}, eager"), False, Counts(330, None, 0)),
    (gpu_models.mlp_step(128, 784, 512, 256, 10), True, Counts(6, None, 0)),
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu_counts", description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the step's name")
    parser.add_argument("--kernels", action="store_true", help="list each step's launches")
    options, is_over = parser.parse_args(), False
    install()
    print(f"{'':42}", *[f"{name:>22}" for name in Counts._fields])
    for model, hybrid, budget in [each for each in STEPS if re.search(options.only, each[0].name)]:
        cells = []
        for count, most in zip(counts_of(model, hybrid), budget, strict=True):
            over = most is not None and count > most
            is_over |= over
            cells.append(f"{count:.4g}" + ("" if most is None else f" ({'OVER' if over else 'of'} {most})"))
        print(f"{model.name:42}", *[f"{each:>22}" for each in cells], flush=True)
        for name, nbytes in traffic.most_common() if options.kernels else ():
            print(f"    {name:38} {launches[name]:22} {nbytes / 1e9:22.3f}")
    raise SystemExit(is_over)


if __name__ == "__main__":
    main()
