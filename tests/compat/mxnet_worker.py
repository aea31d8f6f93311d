"""Runs calls of `nd` in MXNet's own environment. Requests and answers are lines of Python literals."""

import contextlib
import functools
import os
import sys

import numpy as np


def encode(array):
    return {"dtype": array.dtype.name, "shape": array.shape, "bytes": array.tobytes()}


def decode(value):
    return np.frombuffer(value["bytes"], value["dtype"]).reshape(value["shape"])


def evaluate(mx, name, inputs, params, train, differentiate):
    """Yield the outputs, and then the gradients for the inputs at the positions `differentiate`."""
    inputs = [mx.nd.array(decode(x), dtype=x["dtype"]) if isinstance(x, dict) else x for x in inputs]
    for at in differentiate:
        inputs[at].attach_grad()
    with mx.autograd.record(train_mode=train):
        result = functools.reduce(getattr, name.split("."), mx.nd)(*inputs, **params)
    outputs = list(result) if isinstance(result, list | tuple) else [result]
    yield [encode(each.asnumpy()) for each in outputs]
    head = np.random.RandomState(0).standard_normal(outputs[0].shape)
    outputs[0].backward(mx.nd.array(head, dtype=outputs[0].dtype), train_mode=train)
    yield [encode(inputs[at].grad.asnumpy()) for at in differentiate]


def main():
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    import mxnet

    for line in sys.stdin:
        stages = []
        with contextlib.suppress(Exception):  # what MXNet refuses is not compared
            stages.extend(evaluate(mxnet, *eval(line, {"inf": np.inf, "nan": np.nan, "np": np})))
        with contextlib.suppress(Exception):
            mxnet.nd.waitall()
        print(stages, file=answers)


if __name__ == "__main__":
    main()
