"""Runs calls of `nd` and `sym` in MXNet's own environment. Requests and answers are lines of Python literals."""

import contextlib
import functools
import os
import signal
import sys

import numpy as np

from tests.optable.symbols import as_symbol, grouped, is_numpy

PATIENCE = 5  # seconds


def encode(array):
    return {"dtype": array.dtype.name, "shape": array.shape, "bytes": array.tobytes()}


def decode(value):
    return np.frombuffer(value["bytes"], value["dtype"]).reshape(value["shape"])


def maker(mx, name):
    """The function that makes arrays for this operator, after entering the mode that it needs."""
    if is_numpy(name):
        mx.npx.set_np()
    return mx.np.array if is_numpy(name) else mx.nd.array


def evaluate(mx, name, inputs, params, groups, train, differentiate):
    """Yield the outputs, and then the gradients for the inputs at the positions `differentiate`."""
    array = maker(mx, name)
    inputs = [array(decode(x), dtype=x["dtype"]) if isinstance(x, dict) else x for x in inputs]
    for at in differentiate:
        inputs[at].attach_grad()
    with mx.autograd.record(train_mode=train):
        result = functools.reduce(getattr, name.split("."), mx if is_numpy(name) else mx.nd)(
            *grouped(inputs, groups), **params
        )
    outputs = list(result) if isinstance(result, list | tuple) else [result]
    yield [encode(each.asnumpy()) for each in outputs]
    head = np.random.RandomState(0).standard_normal(outputs[0].shape)
    outputs[0].backward(array(head, dtype=outputs[0].dtype), train_mode=train)
    yield [encode(inputs[at].grad.asnumpy()) for at in differentiate]


def compose(mx, name, inputs, params, groups):
    """Yield the JSON of a call as a symbol, and the names of its arguments, states and outputs."""
    maker(mx, name)
    with mx.name.NameManager():
        symbol = as_symbol(mx, name, [decode(x) if isinstance(x, dict) else x for x in inputs], params, groups)[0]
    yield symbol.tojson(False), symbol.list_arguments(), symbol.list_auxiliary_states(), symbol.list_outputs()


def run_json(mx, name, text, inputs, train):
    """Yield the outputs of a graph."""
    array = maker(mx, name)
    symbol = mx.sym.load_json(text)
    named = {f"x{at}": array(decode(x), dtype=x["dtype"]) for at, x in enumerate(inputs) if isinstance(x, dict)}
    yield [encode(each.asnumpy()) for each in symbol.bind(mx.cpu(), named, aux_states=named).forward(train)]


def answer(mx, line, pipe):
    signal.alarm(PATIENCE)
    stages = []
    with contextlib.suppress(Exception):  # what MXNet refuses is not compared
        function, *arguments = eval(line, {"inf": np.inf, "nan": np.nan, "np": np})
        stages.extend(globals()[function](mx, *arguments))
    with open(pipe, "w") as file:
        file.write(repr(stages))


def main():
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    os.environ.update(MXNET_ENGINE_TYPE="NaiveEngine", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    import mxnet

    for line in sys.stdin:
        # Some calls crash MXNet, hang it or corrupt its heap, so each gets a process of its own.
        reader, writer = os.pipe()
        if os.fork() == 0:
            answer(mxnet, line, writer)
            os._exit(0)
        os.close(writer)
        with open(reader) as file:
            text = file.read()
        print(text if os.wait()[1] == 0 else [], file=answers)


if __name__ == "__main__":
    main()
