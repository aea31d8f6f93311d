"""One library in a process of its own. For each JSON request on standard input, it times some variants of a call."""

import functools
import importlib
import json
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.wide import setups
from bench.wide.calls import NAMES, Call, Input, Inputs

WARM_UP, BUDGET = 0.006, 0.004  # seconds
SAMPLES = 64  # elements of a result that are compared
Step = Callable[[], Any]


def first(result: Any) -> Any:
    return first(result[0]) if isinstance(result, list | tuple) and result else result


def sample(result: Any) -> list[float] | None:
    """The number of elements, and some of them."""
    result = first(result)
    if hasattr(result, "asnumpy"):
        result = result.asnumpy()
    elif hasattr(result, "detach"):
        result = result.detach().numpy()
    flat = np.asarray(result).reshape(-1)
    if flat.dtype.kind not in "biuf":
        return None
    return [flat.size, *flat[:: max(1, flat.size // SAMPLES)].astype("float64").tolist()]


def median_seconds(step: Step) -> float:
    started, count = time.perf_counter(), 0
    while count < 2 or time.perf_counter() - started < WARM_UP:
        before = time.perf_counter()
        step()
        count, last = count + 1, time.perf_counter() - before
    batch, times = range(max(1, int(BUDGET / 8 / last))), []
    while len(times) < 3 or sum(times) * len(batch) < BUDGET:
        before = time.perf_counter()
        for _ in batch:
            step()
        times.append((time.perf_counter() - before) / len(batch))
    return statistics.median(times)


@functools.lru_cache(maxsize=1)
def _inputs(source: str, lengths: tuple[tuple[str, int], ...], dtype: str) -> list[Input]:
    return Inputs(dtype).made(source, dict(lengths))


class Library:
    def __init__(self, name: str) -> None:
        self.name, self.module = name, importlib.import_module(name)

    def names(self, call: Call) -> dict[str, Any]:
        return dict(np=np)

    def array(self, given: Input, call: Call) -> Any:
        return given.values.copy()

    def contiguous(self, result: Any) -> str:
        """What makes such a result contiguous, as ndgrad's are."""
        return "np.ascontiguousarray({})" if isinstance(result, np.ndarray) and not result.flags.c_contiguous else "{}"

    def finishing(self, source: str, result: Any) -> str:
        """The expression, such that it leaves none of its work undone."""
        form = self.contiguous(first(result))
        if isinstance(result, list | tuple) and form != "{}":
            return f"[{form.format('each')} for each in {source}]"
        return form.format(source)

    def with_backward(self, forward: Step, variables: list[Any], names: dict[str, Any]) -> Step | None:
        return None

    def step(self, call: Call, dtype: str, backward: bool) -> Step | None:
        inputs = _inputs(call.inputs, tuple(call.lengths.items()), dtype)
        arrays = [self.array(each, call) for each in inputs]
        names = self.names(call) | dict(zip(NAMES, arrays, strict=False))
        names |= call.lengths | dict(host=inputs and inputs[0].values, dtype=dtype, numpy=np, setups=setups)
        setup, _, source = call.forms[self.name].rpartition("=>")
        if setup:
            names["net"] = self.prepared(eval(setup, names), dtype, backward)
        forward = eval(f"lambda: {self.finishing(source, eval(source.strip(), names))}", names)
        variables = [array for array, each in zip(arrays, inputs, strict=True) if each.has_gradient]
        return self.with_backward(forward, variables, names) if backward else forward

    def prepared(self, net: Any, dtype: str, backward: bool) -> Any:
        return net


class Torch(Library):
    def names(self, call: Call) -> dict[str, Any]:
        return dict(torch=self.module, nn=self.module.nn, F=self.module.nn.functional)

    def array(self, given: Input, call: Call) -> Any:
        return self.module.tensor(given.values)

    def contiguous(self, result: Any) -> str:
        return "({}).contiguous()" if self.module.is_tensor(result) and not result.is_contiguous() else "{}"

    def prepared(self, net: Any, dtype: str, backward: bool) -> Any:
        if not isinstance(net, self.module.nn.Module):
            return net
        return net.to(getattr(self.module, dtype)).train(backward).requires_grad_(backward)

    def with_backward(self, forward: Step, variables: list[Any], names: dict[str, Any]) -> Step | None:
        leaves = [each.requires_grad_() for each in variables]
        leaves += names["net"].parameters() if isinstance(names.get("net"), self.module.nn.Module) else []
        output = first(forward())
        if not getattr(output, "requires_grad", False):
            return None
        head = self.module.tensor(Inputs(names["dtype"]).real(*output.shape).values).to(output.dtype)

        def both() -> Any:
            for each in leaves:
                each.grad = None  # spares PyTorch an addition
            first(forward()).backward(head)
            return leaves[0].grad

        return both


class MXNet(Library):
    """Also ndgrad."""

    def names(self, call: Call) -> dict[str, Any]:
        mx = self.module
        (mx.npx.set_np if call.in_numpy else mx.npx.reset_np)()
        return dict(mx=mx, nd=mx.nd, np=mx.np, npx=mx.npx, nn=mx.gluon.nn, gluon=mx.gluon)

    def array(self, given: Input, call: Call) -> Any:
        return (self.module.np if call.in_numpy else self.module.nd).array(given.values, dtype=given.values.dtype)

    def finishing(self, source: str, result: Any) -> str:
        return f"({source}, nd.waitall())[0]" if self.name == "mxnet" else source  # which only queues its work

    def prepared(self, net: Any, dtype: str, backward: bool) -> Any:
        if isinstance(net, self.module.gluon.Block):
            net.cast(dtype)
            net.initialize()
        return net

    def with_backward(self, forward: Step, variables: list[Any], names: dict[str, Any]) -> Step | None:
        record, wait = self.module.autograd.record, self.module.nd.waitall if self.name == "mxnet" else None
        for each in variables:
            each.attach_grad()
        with record():
            output = first(forward())
        if not hasattr(output, "backward") or np.dtype(output.dtype).kind != "f":
            return None
        if not wait and not self.module._core.write.is_live(output):
            return None
        values = Inputs(names["dtype"]).real(*output.shape).values
        head = (self.module.nd if type(output) is self.module.nd.NDArray else self.module.np).array(
            values, dtype=output.dtype
        )

        def both() -> Any:
            with record():
                output = first(forward())
            output.backward(head)
            if wait:
                wait()
            return variables[0].grad if variables else head

        return both


def settle() -> None:
    """Waits until this process's threads stop spinning, or they would take a core from the next library's turn."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def measured(library: Library, call: Call, dtype: str, backward: bool) -> dict[str, Any]:
    """Empty if the call has no gradient."""
    try:
        step = library.step(call, dtype, backward)
        return {} if step is None else dict(sample=sample(step()), seconds=median_seconds(step))
    except Exception as error:  # a rival may lack the dtype or the function
        return {} if "has no gradient" in str(error) else dict(error=f"{type(error).__name__}: {error}"[:200])


def main(name: str, suite: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    library = dict(numpy=Library, torch=Torch).get(name, MXNet)(name)
    if name == "ndgrad" and suite == "no replay":
        library.module._core.replay.restart(float("inf"))
    print(json.dumps(library.module.__version__), file=answers)
    for line in sys.stdin:
        request = json.loads(line)
        found = [measured(library, Call(**call), *variant) for call, *variant in request["variants"]]
        settle()
        print(json.dumps(found), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
