"""Batches for each metric, with its formula in NumPy. MXNet's interpreter imports this too."""

from dataclasses import dataclass, field

import numpy as np

_rng = np.random.RandomState(1)
_SIZES = 12, 20, 9
BINARY, CLASSES = (
    [(_rng.randint(0, count, size) * 1.0, _rng.dirichlet([1] * count, size)) for size in _SIZES] for count in (2, 4)
)
VALUES = [tuple(_rng.standard_normal((2, size, 3))) for size in _SIZES]


@dataclass
class Case:
    name: str
    batches: list
    formula: object
    options: dict = field(default_factory=dict)
    pooled: bool = True  # the score is that of all batches as one, and not the mean of theirs

    def expected(self, batches):
        batches = [map(np.concatenate, zip(*batches, strict=True))] if self.pooled else batches
        return np.mean([self.formula(*each) for each in batches])

    def feed(self, mx, made):
        """Only the global score keeps the first batch."""
        for at, batch in enumerate(self.batches):
            made.update(*([mx.nd.array(each, dtype="float64")] for each in batch))
            if at == 0:
                made.reset_local()


def chances(y, p):
    return p[np.arange(len(y)), y.astype(int)]


def f1(y, p):
    hits = (y * p.argmax(1)).sum()
    return 2 / (y.sum() / hits + p.argmax(1).sum() / hits)


def matthews(y, p):
    a, b = (each - each.mean(0) for each in np.eye(p.shape[1])[np.array([y, p.argmax(1)], int)])
    return (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())


def pearson(y, p):
    return np.corrcoef(y.ravel(), p.ravel())[0, 1]


MICRO = dict(average="micro")
CASES = [
    Case("acc", CLASSES, lambda y, p: (y == p.argmax(1)).mean()),
    Case("accuracy", [(y, p.argmax(1)) for y, p in CLASSES], lambda y, p: (y == p).mean()),
    Case("acc", [(y[:, None], p[:, None]) for y, p in CLASSES], lambda y, p: (y == p.argmax(2)).mean(), dict(axis=2)),
    Case("top_k_acc", CLASSES, lambda y, p: ((p > chances(y, p)[:, None]).sum(1) < 2).mean(), dict(top_k=2)),
    Case("f1", BINARY, f1, pooled=False),
    Case("f1", BINARY, f1, MICRO),
    Case("mcc", BINARY, matthews, pooled=False),
    Case("mcc", BINARY, matthews, MICRO),
    Case("pcc", CLASSES, matthews),
    Case("ce", CLASSES, lambda y, p: -np.log(chances(y, p) + 0.1).mean(), dict(eps=0.1)),
    Case("nll_loss", CLASSES, lambda y, p: -np.log(chances(y, p) + 1e-12).mean()),
    Case("perplexity", CLASSES, lambda y, p: np.exp(-np.log(chances(y, p)).mean()), dict(ignore_label=None)),
    Case("perplexity", CLASSES, lambda y, p: np.exp(-np.log(chances(y, p)[y > 0]).mean()), dict(ignore_label=0)),
    Case("mae", [(y[:, 0], p[:, :1]) for y, p in VALUES], lambda y, p: abs(y - p[:, 0]).mean(), pooled=False),
    Case("mse", VALUES, lambda y, p: ((y - p) ** 2).mean(), pooled=False),
    Case("rmse", VALUES, lambda y, p: ((y - p) ** 2).mean() ** 0.5, pooled=False),
    Case("pearsonr", VALUES, pearson, pooled=False),
    Case("pearsonr", VALUES, pearson, MICRO),
    *(Case(name, VALUES, lambda y, p: p.mean()) for name in ("loss", "torch", "caffe")),
]
