"""Calls of each loss, with its formula in NumPy. MXNet's interpreter imports this too."""

from dataclasses import dataclass, field

import numpy as np

_rng = np.random.RandomState(0)
X, Y, Z = _rng.standard_normal((3, 4, 3, 5))
P, Q = _rng.uniform(0.1, 0.9, (2, 4, 3, 5))
SIGNS, COUNTS, CLASSES = np.sign(Y), _rng.randint(0, 5, X.shape) * 1.0, _rng.randint(0, 3, (4, 5)) * 1.0
PER_SAMPLE, PER_COLUMN = _rng.uniform(0.5, 2, (4, 1, 1)), _rng.uniform(0.5, 2, (1, 1, 5))
ROWS, OTHERS, PAIRED = X[:, 0], Y[:, 0], np.array([1.0, -1, -1, 1])


def mean(terms):
    return terms.mean((1, 2))


def log_softmax(x, axis=-1):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def binary(p, y, positive=1):
    return -positive * y * np.log(p) - (1 - y) * np.log(1 - p)


def huber(d, rho):
    return np.where(abs(d) > rho, abs(d) - rho / 2, d**2 / (2 * rho))


def picked(logs, classes):
    return np.take_along_axis(logs, classes.astype(int)[:, None], 1)


def stirling(n):
    return np.where(n > 1, (n + 0.5) * np.log(np.maximum(n, 1)) - n + np.log(2 * np.pi) / 2, 0)


def cosine(a, b, label, margin=0):
    cos = (a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1))
    return np.where(label == 1, 1 - cos, np.maximum(cos - margin, 0))[:, None]


def sdml(a, b, smoothing=0.3):
    target = np.where(np.eye(len(a)), 1 - smoothing, smoothing / (len(a) - 1))
    return (target * (np.log(target) - log_softmax(-((a[:, None] - b) ** 2).sum(2)))).sum(1)


def ctc(x, label, *lengths):
    from tests.optable.ctc import by_every_path

    used = dict(use_data_lengths=True, use_label_lengths=True) if lengths else {}
    return by_every_path(x.swapaxes(0, 1), label, *lengths, blank_label="last", **used)


@dataclass
class Call:
    name: str
    inputs: tuple
    formula: object
    options: dict = field(default_factory=dict)
    like_mxnet: bool = True

    def run(self, mx, hybrid=False, dtype="float32", record=True):
        """The loss, and the gradient of its sum for the first input."""
        block = getattr(mx.gluon.loss, self.name)(**self.options)
        block.hybridize(hybrid)
        arrays = [each if each is None else mx.nd.array(each, dtype=dtype) for each in self.inputs]
        if not record:
            return (block(*arrays).asnumpy(),)
        arrays[0].attach_grad()
        with mx.autograd.record():
            loss = block(*arrays)
        loss.backward()
        return loss.asnumpy(), arrays[0].grad.asnumpy()


BCE, CE = "SigmoidBCELoss", "SoftmaxCELoss"
WORDS, TIMES, SIZES = np.array([[0.0, 1], [2, 2], [3, -1], [1, 0]]), np.array([2.0, 3, 1, 3]), np.array([2.0, 1, 1, 2])
CALLS = [
    Call("L2Loss", (X, Y), lambda x, y: mean((x - y) ** 2) / 2),
    Call("L2Loss", (X, Y, PER_SAMPLE), lambda x, y, w: mean(w * (x - y) ** 2) * 1.5, dict(weight=3)),
    Call("L2Loss", (X[:, 0, :1], Y[:, 0, 0]), lambda x, y: (x[:, 0] - y) ** 2 / 2),
    Call("L1Loss", (X, Y), lambda x, y: abs(x - y).mean((0, 2)), dict(batch_axis=1)),
    Call("L1Loss", (X[0, 0], Y[0, 0]), lambda x, y: abs(x - y)),
    Call("HuberLoss", (X, Y, PER_COLUMN), lambda x, y, w: mean(w * huber(x - y, 0.7)), dict(rho=0.7)),
    Call(BCE, (X, Q), lambda x, y: mean(binary(sigmoid(x), y))),
    Call(BCE, (X, Q, None, PER_COLUMN), lambda x, y, _, w: mean(binary(sigmoid(x), y, w))),
    Call(BCE, (P, Q, PER_SAMPLE, PER_COLUMN), lambda p, y, s, w: mean(s * binary(p, y, w)), dict(from_sigmoid=True)),
    Call("LogisticLoss", (X, SIGNS), lambda x, y: mean(np.log1p(np.exp(-x * y)))),
    Call("LogisticLoss", (X, Q), lambda x, y: mean(binary(sigmoid(x), y)), dict(label_format="binary")),
    Call(CE, (X, CLASSES, PER_SAMPLE), lambda x, y, w: -mean(w * picked(log_softmax(x, 1), y)), dict(axis=1)),
    Call(CE, (X, CLASSES), lambda x, y: -mean(picked(x, y)), dict(axis=1, from_logits=True)),
    Call(CE, (X, Q), lambda x, y: -(log_softmax(x) * y).sum(2).mean(1), dict(sparse_label=False)),
    Call("KLDivLoss", (X, Q, PER_SAMPLE), lambda x, y, w: (w * y * (np.log(y) - x)).sum((1, 2))),
    Call(
        "KLDivLoss",
        (X, Q),
        lambda x, y: (y * (np.log(y) - log_softmax(x, 1))).sum((1, 2)),
        dict(from_logits=False, axis=1),
    ),
    Call("HingeLoss", (X, SIGNS), lambda x, y: mean(np.maximum(0.5 - x * y, 0)), dict(margin=0.5)),
    Call("SquaredHingeLoss", (X, SIGNS), lambda x, y: 2 * mean(np.maximum(1 - x * y, 0) ** 2), dict(weight=2)),
    Call("TripletLoss", (X, Y, Z), lambda x, y, z: np.maximum(((x - y) ** 2 - (x - z) ** 2).sum((1, 2)) + 1, 0)),
    Call("PoissonNLLLoss", (X, COUNTS, PER_SAMPLE), lambda x, n, w: [(w * (np.exp(x) - n * x)).mean()]),
    Call("PoissonNLLLoss", (P, COUNTS), lambda p, n: [(p - n * np.log(p + 1e-8)).mean()], dict(from_logits=False)),
    *(
        Call(
            "PoissonNLLLoss",
            (X, COUNTS + least),
            lambda x, n: [(np.exp(x) - n * x + stirling(n)).mean()],
            dict(compute_full=True),
            like_mxnet=least > 0,
        )
        for least in (0, 1)
    ),
    Call("CosineEmbeddingLoss", (ROWS, OTHERS, PAIRED), lambda *each: cosine(*each, -0.9), dict(margin=-0.9)),
    Call("CosineEmbeddingLoss", (ROWS, OTHERS, PAIRED, P[:, 0, :1]), lambda a, b, y, w: cosine(a, b, y) * w),
    Call(
        "CosineEmbeddingLoss",
        (ROWS, OTHERS, PAIRED, P[:, 0, 0]),
        lambda a, b, y, w: cosine(a, b, y) * w[:, None],
        like_mxnet=False,
    ),
    Call("SDMLLoss", (ROWS, OTHERS), lambda a, b: sdml(a, b, 0.1), dict(smoothing_parameter=0.1)),
    Call("SDMLLoss", (ROWS.T, OTHERS.T), lambda a, b: 2 * sdml(a.T, b.T), dict(weight=2, batch_axis=1), False),
    Call("CTCLoss", (X, WORDS, None, None, P[:, 0, 0]), lambda x, y, _, __, w: ctc(x, y) * w),
    Call("CTCLoss", (X, WORDS, TIMES, SIZES), ctc),
    Call("CTCLoss", (X, WORDS, None, SIZES), lambda x, y, _, sizes: ctc(x, y, [3] * 4, sizes)),
    Call(
        "CTCLoss",
        (X.swapaxes(0, 1), WORDS.T),
        lambda x, y: ctc(x.swapaxes(0, 1), y.T),
        dict(layout="TNC", label_layout="TN"),
    ),
]
