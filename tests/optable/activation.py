import math

import numpy as np

from tests.optable.spec import Case, Fixed, Op, Raises, normal, spaced

WIDE = ("float32", "float64")
INF = np.inf
EXTREME = [-INF, -1e30, -200, 200, 1e30, INF]
SELU_ALPHA, SELU_SCALE = 1.6732632423543772848, 1.0507009873554804934
INTEGERS = Fixed([1, 2], "int32")


def softsign(x):
    return np.where(np.isinf(x), np.sign(x), x / (1 + np.abs(x)))


FUNCTIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "softrelu": lambda x: np.logaddexp(x, 0),
    "softsign": softsign,
}


def leaky_relu(x, gamma=None, act_type="leaky", slope=0.25, lower_bound=0.125, upper_bound=0.334):
    if act_type == "gelu":
        return np.where(x == -INF, 0, x * np.vectorize(math.erfc, otypes="d")(-x / math.sqrt(2)) / 2)
    if act_type == "selu":
        return SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * np.expm1(x))
    if act_type == "prelu":
        gamma = gamma[None] if gamma.ndim == 1 < x.ndim else gamma
        slope = gamma.reshape(gamma.shape + (1,) * (x.ndim - gamma.ndim))
    if act_type == "rrelu":
        slope = (lower_bound + upper_bound) / 2
    return np.where(x > 0, x, slope * (np.expm1(x) if act_type == "elu" else x))


def extreme(act_type, below, above, differs=None):
    grad = [below] * 3 + [above] * 3
    return Case(EXTREME, act_type=act_type, grad=grad, dtypes=WIDE, id=f"{act_type}-extreme", differs=differs)


RRELU = "also returns a mask, gives a wrong gradient outside training, and can crash in training"
SELU_SLOPE = dict(differs="wrong below 0", only="gradient")

ROWS = [
    Op(
        "Activation",
        lambda x, act_type: FUNCTIONS[act_type](x),
        [
            *[Case(spaced(*shape), act_type=name) for name in FUNCTIONS for shape in [(3, 7), (0, 2)]],
            Case([-1, 0, 1], act_type="relu", grad=[0, 0, 1]),
            Case([-INF, -1e30, 1e30, INF], act_type="softrelu", grad=[0, 0, 1, 1], dtypes=WIDE),
        ],
        [Raises("one of", normal(2), act_type="swish"), Raises("floating-point", INTEGERS, act_type="relu")],
    ),
    Op(
        "softsign",
        softsign,
        [
            Case(spaced(3, 7)),
            Case([0, 1, -1, 99999], grad=[1, 0.25, 0.25, 1e-10], dtypes=WIDE),
            Case([-INF, INF], grad=[0, 0], differs="NaN at inf"),
            Case([-4, 0, 1, 90], dtypes=("int32", "uint8"), id="integers"),
        ],
    ),
    Op(
        "hard_sigmoid",
        lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1),
        [
            Case(spaced(3, 7)),
            Case(spaced(9), alpha=-0.3, beta=0.25),
            Case([-INF, -2, 0, 2, INF], alpha=0.25, grad=[0, 0, 0.25, 0, 0]),
        ],
        [Raises("floating-point", INTEGERS)],
    ),
    Op(
        "LeakyReLU",
        leaky_relu,
        [
            Case(spaced(3, 7)),
            Case(spaced(0, 2)),
            *[Case(spaced(3, 7), act_type=name, slope=-1.5) for name in ("leaky", "elu")],
            *[Case(spaced(3, 7), act_type=name) for name in ("elu", "gelu")],
            Case(spaced(3, 7), act_type="selu", **SELU_SLOPE),
            *[Case(spaced(2, 3, 4), normal(*shape), act_type="prelu") for shape in [(3,), (1,), (2, 3)]],
            Case(spaced(2, 3, 4), normal(1, 3, 4), act_type="prelu", differs="refuses this shape"),
            Case(spaced(5), normal(5), act_type="prelu"),
            *[Case([0], act_type=name, grad=[0.25]) for name in ("leaky", "elu")],
            Case(spaced(3, 7), act_type="rrelu", lower_bound=0.1, upper_bound=0.7, differs=RRELU),
            Case(spaced(3, 7), act_type="rrelu", lower_bound=0.5, upper_bound=0.5, train=True, differs=RRELU),
            extreme("leaky", 0.25, 1),
            extreme("gelu", 0, 1, "NaN at -inf"),
            *[
                Case([-INF, -1e30, 200, INF], act_type=name, grad=[0, 0, scale, scale], dtypes=WIDE, **mark)
                for name, scale, mark in [("elu", 1, {}), ("selu", SELU_SCALE, SELU_SLOPE)]
            ],
        ],
        [
            Raises("given together", normal(2, 3), act_type="prelu"),
            Raises("must not exceed", normal(2), act_type="rrelu", lower_bound=1),
            Raises("gamma and", normal(2, 3), normal(3)),
            Raises("does not fit", normal(2, 3), normal(2), act_type="prelu"),
            Raises("gamma must be float32", normal(2, 1), Fixed([1], "float64"), act_type="prelu"),
            Raises("floating-point", INTEGERS),
        ],
    ),
]
