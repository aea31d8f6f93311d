"""Runs the first example in the docstring of each of DGL's layers, and prints its result and the weights' gradients.

The docstrings show the results of random weights, so both libraries get their random numbers from NumPy here.
"""

import doctest
import json
import os

import mxnet as mx
import numpy as np
from dgl.nn.mxnet import conv

BROKEN = {"NNConv"}  # its example is not valid Python


def draw(shape):
    return mx.nd.array(np.random.RandomState(0).uniform(-1, 1, shape))


def first_example(layer):
    names = {}
    with mx.autograd.record(train_mode=False):
        for statement in doctest.DocTestParser().get_examples(layer.__doc__.partition("Example")[2]):
            exec(statement.source, names)
            if "res" in names:
                break
    result, (block,) = names["res"], [each for each in names.values() if isinstance(each, layer)]
    weights = [each for each in block.collect_params().values() if each.grad_req != "null"]
    if weights:
        result.backward(draw(result.shape))
    return [each.asnumpy().tolist() for each in (result, *(weight.grad() for weight in weights))]


if __name__ == "__main__":
    mx.init.Initializer.__call__ = lambda self, name, array: draw(array.shape).copyto(array)
    layers = {name: getattr(conv, name) for name in conv.__all__ if name not in BROKEN}
    found = {name: first_example(layer) for name, layer in layers.items() if ">>>" in layer.__doc__}
    print(json.dumps(found), flush=True)
    os._exit(0)  # beside DGL, MXNet crashes or hangs as Python shuts down
