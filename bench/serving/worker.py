"""One library serving one model, in a fresh process. It answers each JSON request on standard input with a line."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from bench.memory import peak_bytes
from bench.serving import engines
from bench.serving.models import MODELS, next_word, normal, sentences
from bench.worker import measure, on_host, settle

LENGTHS = range(8, 128, 3)  # forty
DECODED = 100
ATTENTION = 1, 8, 4096, 64  # batch, heads, tokens, width


class Server:
    def __init__(self, name: str) -> None:
        self.name, self.library = name, engines.imported(name)

    def load(self, model: str, folder: str, save: str) -> dict[str, float]:
        """The seconds to the first result, and how far four calls raise the peak."""
        given = MODELS[model].inputs()
        peak, started = peak_bytes(), time.perf_counter()
        self.run, self.array = engines.LOADERS[self.name](self.library, MODELS[model], Path(folder), len(given))
        self.inputs = list(map(self.array, given))
        self.run(*self.inputs)
        first = time.perf_counter() - started
        for _ in range(3):
            outputs = self.run(*self.inputs)
        peak = peak_bytes() - peak
        np.savez(save, *map(on_host, outputs if isinstance(outputs, list | tuple) else [outputs]))
        return dict(first_result=first, peak_megabytes=peak / 1e6)

    def time(self) -> float:
        return measure(lambda: self.run(*self.inputs))

    def lengths(self, model: str, folder: str, save: str) -> dict[str, float]:
        """The first calls of a model, each on another length."""
        run, array = engines.LOADERS[self.name](self.library, MODELS[model], Path(folder), 4)
        calls = [list(map(array, sentences(1, n))) for n in np.random.default_rng(0).permutation(LENGTHS)]
        started = time.perf_counter()
        outputs = [run(*inputs) for inputs in calls]
        seconds = time.perf_counter() - started
        np.savez(save, *[on_host(each[0] if isinstance(each, list) else each) for each in outputs])
        return dict(seconds=seconds)

    def decode(self, model: str, folder: str, save: str) -> dict[str, float]:
        """The first calls of a model, each on the likeliest word and the cache that the one before gave."""
        given = next_word(1)
        run, array = engines.LOADERS[self.name](self.library, MODELS[model], Path(folder), len(given))
        word, _, *cache = map(array, given)
        started = time.perf_counter()
        for position in range(1, 1 + DECODED):
            logits, *cache = run(word, array(np.full((1, 1), position, "int32")), *cache)
            word = array(on_host(logits).argmax(-1).astype("int32"))
        seconds = time.perf_counter() - started
        np.savez(save, on_host(logits))
        return dict(seconds=seconds)

    def attention(self, save: str) -> dict[str, float]:
        """With backward. ndgrad's is spelled out, for its compiler to find."""
        *given, head = normal(4, *ATTENTION)
        step = (self._attention_in_torch if self.name == "torch" else self._attention_in_gluon)(given, head)
        peak, times = peak_bytes(), []
        for _ in range(3):
            results, started = None, time.perf_counter()
            results = step()
            times.append(time.perf_counter() - started)
        peak = peak_bytes() - peak
        np.savez(save, *map(on_host, results))
        return dict(seconds=min(times), peak_megabytes=peak / 1e6)

    def _attention_in_torch(self, given: list[np.ndarray], head: Any) -> Any:
        torch = self.library
        inputs, head = [torch.tensor(each, requires_grad=True) for each in given], torch.tensor(head)

        def step() -> list[Any]:
            out = torch.nn.functional.scaled_dot_product_attention(*inputs)
            return [out, *torch.autograd.grad(out, inputs, head)]

        return step

    def _attention_in_gluon(self, given: list[np.ndarray], head: Any) -> Any:
        mx = self.library
        inputs, head = list(map(mx.nd.array, given)), mx.nd.array(head)
        block = mx.gluon.nn.HybridLambda(
            lambda F, q, k, v: F.batch_dot(F.softmax(F.batch_dot(q, k, transpose_b=True) / ATTENTION[-1] ** 0.5), v)
        )
        block.hybridize()
        for each in inputs:
            each.attach_grad()

        def step() -> list[Any]:
            with mx.autograd.record():
                out = block(*inputs)
            out.backward(head)
            return [out, *[each.grad for each in inputs]]

        return step


def main(name: str) -> None:
    # Libraries print as they like, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    server = Server(name)
    print(json.dumps(server.library.__version__), file=answers)
    for line in sys.stdin:
        request = json.loads(line)
        answer = getattr(server, request.pop("do"))(**request)
        settle()
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main(sys.argv[1])
