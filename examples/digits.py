"""Train a small convolutional network on the UCI handwritten digits that come with scikit-learn.

The data are by E. Alpaydin and C. Kaynak: 1797 images of 8 x 8 pixels.
"""

import argparse
import math
import time

import numpy as np
from sklearn.datasets import load_digits

import ndgrad as mx
from ndgrad import autograd, nd

BATCH = 32
MOMENTUM = 0.9
LAYERS = {"conv1": (16, 1, 3, 3), "conv2": (32, 16, 3, 3), "hidden": (64, 32 * 4 * 4), "scores": (10, 64)}

Parameters = dict[str, tuple[nd.NDArray, nd.NDArray]]
Data = tuple[nd.NDArray, nd.NDArray]


def load(seed: int) -> tuple[Data, Data]:
    """Images and labels for training, and a random fifth that is held out."""
    digits = load_digits()
    order = np.random.default_rng(seed).permutation(len(digits.target))
    images, labels = nd.array(digits.images[order, None] / 16), nd.array(digits.target[order])
    held_out = len(order) // 5
    return (images[held_out:], labels[held_out:]), (images[:held_out], labels[:held_out])


def initialize() -> Parameters:
    parameters = {}
    for name, shape in LAYERS.items():
        weight, bias = nd.random.normal(0, math.sqrt(2 / math.prod(shape[1:])), shape), nd.zeros(shape[0])
        weight.attach_grad()
        bias.attach_grad()
        parameters[name] = weight, bias
    return parameters


def network(parameters: Parameters, x: nd.NDArray) -> nd.NDArray:
    for name in "conv1", "conv2":
        x = nd.relu(nd.Convolution(x, *parameters[name], kernel=(3, 3), pad=(1, 1), num_filter=LAYERS[name][0]))
    x = nd.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="max")
    x = nd.Dropout(nd.relu(nd.FullyConnected(x, *parameters["hidden"], num_hidden=64)), p=0.25)
    return nd.FullyConnected(x, *parameters["scores"], num_hidden=10)


def accuracy(parameters: Parameters, data: Data) -> float:
    images, labels = data
    return float((network(parameters, images).argmax(axis=1) == labels).mean())


def train(epochs: int, seed: int) -> float:
    """Stochastic gradient descent with momentum. Returns the accuracy on the held-out digits."""
    mx.random.seed(seed)
    (images, labels), held_out = load(seed)
    parameters = initialize()
    velocities = [(each, nd.zeros_like(each)) for layer in parameters.values() for each in layer]
    for epoch in range(epochs):
        rate = 0.02 * (1 + math.cos(math.pi * epoch / epochs))
        order, total = nd.random.shuffle(nd.arange(len(labels))), 0.0
        for start in range(0, len(labels), BATCH):
            batch = order[start : start + BATCH]
            with autograd.record():
                loss = -nd.pick(nd.log_softmax(network(parameters, images[batch])), labels[batch]).mean()
            loss.backward()
            for parameter, velocity in velocities:
                velocity[:] = MOMENTUM * velocity - rate * parameter.grad
                parameter += velocity
            total += float(loss) * len(batch)
        score = accuracy(parameters, held_out)
        print(f"epoch {epoch + 1:2}/{epochs}  loss {total / len(labels):.4f}  held-out {score:.1%}", flush=True)
    return accuracy(parameters, held_out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gpu", type=int, nargs="?", const=0, metavar="NUMBER", help="train on this GPU (default 0)")
    options = parser.parse_args()
    context = mx.cpu() if options.gpu is None else mx.gpu(options.gpu)
    cores = f"instruction set {mx.runtime.instruction_set()}, {mx.runtime.thread_count()} thread(s)"
    print(f"ndgrad {mx.__version__}: {cores if options.gpu is None else context}")
    started = time.perf_counter()
    with context:
        score = train(options.epochs, options.seed)
    print(f"Accuracy on held-out digits: {score:.1%}, after {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
