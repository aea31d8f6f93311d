"""Train a factorization machine on a LibSVM file, whose labels above 0 are the positive class.

    python -m examples.factorization_machine [FILE --features N]

Without a file it makes one: users who like the items that suit their hidden tastes, which no linear model can learn.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import ndgrad as mx
from ndgrad import autograd, gluon, nd


class FactorizationMachine(gluon.Block):
    """A linear model, plus a term for each pair of features: the product of their vectors."""

    def __init__(self, features: int, factors: int) -> None:
        super().__init__()
        self.bias = self.params.get("bias", shape=(1,), init="zeros")
        # So a step costs by the batch, and not by the number of features.
        by_rows = dict(stype="row_sparse", grad_stype="row_sparse")
        self.weight = self.params.get("weight", shape=(features, 1), init="zeros", **by_rows)
        self.vectors = self.params.get("vectors", shape=(features, factors), **by_rows)

    def forward(self, x: Any) -> Any:
        weight, vectors = (each.row_sparse_data(x.indices) for each in (self.weight, self.vectors))
        # The square of a sum has each pair twice, and each feature with itself.
        pairs = nd.dot(x, vectors).square() - nd.dot(x.square(), vectors.square())
        return self.bias.data() + nd.dot(x, weight) + pairs.sum(axis=1, keepdims=True) / 2


def write_ratings(path: Path, users: int = 150, items: int = 150, count: int = 24_000) -> int:
    """Gives the number of features."""
    random = np.random.default_rng(0)
    tastes = random.standard_normal((users + items, 3))
    who, what = random.integers(users, size=count), users + random.integers(items, size=count)
    likes = (tastes[who] * tastes[what]).sum(1) > 0
    path.write_text("".join(f"{int(y)} {a}:1 {b}:1\n" for y, a, b in zip(likes, who, what, strict=True)))
    return users + items


def train(path: Path, features: int, factors: int, epochs: int) -> float:
    """Gives the accuracy on the last fifth of the file, which it does not train on."""
    *training, held_out = [
        mx.io.LibSVMIter(
            data_libsvm=path, data_shape=(features,), batch_size=200, num_parts=5, part_index=part, round_batch=False
        )
        for part in range(5)
    ]
    net, loss, accuracy = FactorizationMachine(features, factors), gluon.loss.SigmoidBCELoss(), 0.0
    net.initialize(mx.init.Normal(0.1))
    trainer = gluon.Trainer(net.collect_params(), "adam", dict(learning_rate=0.03))
    for epoch in range(1, epochs + 1):
        for part in training:
            for batch in part:
                with autograd.record():
                    losses = loss(net(batch.data[0]), batch.label[0] > 0)
                losses.backward()
                trainer.step(len(losses))
            part.reset()
        hits = []
        for batch in held_out:
            is_right = (net(batch.data[0]).reshape(-1) > 0) == (batch.label[0] > 0)
            hits += is_right.asnumpy()[: len(is_right) - batch.pad].tolist()
        held_out.reset()
        print(f"epoch {epoch}: held-out accuracy {(accuracy := float(np.mean(hits))):.3f}")
    return accuracy


def main(arguments: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--features", type=int, help="one more than the file's highest index")
    parser.add_argument("--factors", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=8)
    options = parser.parse_args(arguments)
    if options.file and not options.features:
        parser.error("a file needs --features")
    mx.random.seed(0)
    with tempfile.TemporaryDirectory() as folder:
        path = options.file or Path(folder, "ratings.svm")
        return train(path, options.features if options.file else write_ratings(path), options.factors, options.epochs)


if __name__ == "__main__":
    main()
