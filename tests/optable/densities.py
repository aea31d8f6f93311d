"""The probability densities."""

import copy
import math

import numpy as np

from tests.optable.spec import FLOATS, Case, Fixed, Op, Raises, normal, uniform

GAMMA = np.vectorize(math.gamma, otypes=[float])
OUTSIDE = "MXNet applies the formula outside the support too, and gives NaN on its edge"


def law(formula):
    def density(x, *parameters, is_log=False):
        result = formula(x, *[each.reshape(each.shape + (1,) * (x.ndim - each.ndim)) for each in parameters])
        return np.log(result) if is_log else result

    return density


def from_zero(formula):
    return law(lambda x, *parameters: np.where(x < 0, 0, formula(np.abs(x), *parameters)))


def negative_binomial(x, k, p):
    return GAMMA(x + k) / GAMMA(x + 1) / GAMMA(k) * p**k * (1 - p) ** x


def dirichlet(x, alpha, is_log=False):
    alpha = alpha.reshape(alpha.shape[:-1] + (1,) * (x.ndim - alpha.ndim) + alpha.shape[-1:])
    result = GAMMA(alpha.sum(-1)) * (np.abs(x) ** (alpha - 1) / GAMMA(alpha)).prod(-1) * (x >= 0).all(-1)
    return np.atleast_1d(np.log(result) if is_log else result)


def counted(case, dtype):
    """With whole counts, which get no gradient."""
    made = copy.deepcopy(case)
    made.inputs[0], made.dtypes = Fixed(case.inputs[0].round(), dtype), (dtype,)
    return made


def row(name, reference, ranges, edges=(), counts=False):
    def inputs(shape, draws):
        return uniform(1.1, 2.9, *shape, *draws), *[uniform(*each, *shape) for each in ranges]

    cases = [
        Case(*inputs(shape, draws), is_log=is_log)
        for shape, draws, is_log in [((2,), (3,), False), ((2, 2), (2, 2), True), ((3,), (), False)]
    ]
    if name != "normal":
        below = np.array([[-1.5, 2.0]]), *inputs((1,), ())[1:]
        cases += [Case(*below, differs=OUTSIDE), Case(*below, is_log=True, smooth=False, differs=OUTSIDE)]
    sample, parameters = uniform(1, 2, 2, 3), inputs((2,), ())[1:]
    errors = [
        Raises("does not fit", sample.T, *parameters),
        Raises("like the sample", Fixed(sample, "float64"), *parameters),
        Raises("floating-point", Fixed(sample, "int32"), *parameters),
    ]
    if len(ranges) > 1:
        errors.append(Raises("one shape", sample, parameters[0], normal(3)))
    cases += edges
    if counts:
        cases = [counted(case, dtype) for case in cases for dtype in FLOATS]
    return Op(f"random_pdf_{name} _internal._random_pdf_{name}", reference, cases, errors, slack=2)


def simplex(*shape):
    parts = uniform(0.5, 1.5, *shape)
    return parts / parts.sum(-1, keepdims=True)


ROWS = [
    row("uniform", law(lambda x, a, b: ((a <= x) & (x <= b)) / (b - a)), [(0, 1), (3, 4)],
        [Case([[1, 3]], [1], [3], grad=[[0, 0]])]),
    row("normal", law(lambda x, m, s: np.exp(-((x - m) ** 2) / (2 * s * s)) / (s * np.sqrt(2 * np.pi))),
        [(0, 3), (1, 2)]),
    row("gamma", from_zero(lambda x, a, b: b**a * x ** (a - 1) * np.exp(-b * x) / GAMMA(a)), [(0.5, 3), (0.5, 2)],
        [Case([0, 0, 0], [1, 2, 3], [2, 2, 2], grad=[-4, 4, 0], differs=OUTSIDE)]),
    row("exponential", from_zero(lambda x, lam: lam * np.exp(-lam * x)), [(0.5, 2)], [Case([0], [2], grad=[-4])]),
    row("poisson", from_zero(lambda x, lam: lam**x * np.exp(-lam) / GAMMA(x + 1)), [(0.5, 4)],
        [Case([[0, 1, 2]], [0], smooth=False, differs=OUTSIDE), Case([[0, 1, 20]], [15])], counts=True),
    row("negative_binomial", from_zero(negative_binomial), [(1, 4), (0.2, 0.8)],
        [Case([[0, 1], [0, 1]], [2, 2], [1, 0], smooth=False, differs=OUTSIDE)], counts=True),
    row("generalized_negative_binomial", from_zero(lambda x, m, a: negative_binomial(x, 1 / a, 1 / (1 + m * a))),
        [(1, 4), (0.2, 0.8)], [Case([[0, 1]], [0], [0.5], smooth=False, differs=OUTSIDE)], counts=True),
    Op("random_pdf_dirichlet _internal._random_pdf_dirichlet", dirichlet,
       [
           Case(simplex(2, 4, 3), uniform(0.5, 3, 2, 3)),
           Case(simplex(2, 3), uniform(0.5, 3, 2, 3), is_log=True),
           Case(simplex(4, 2), uniform(0.5, 3, 2)),
           Case(simplex(3), uniform(0.5, 3, 3)),
           Case([0, 1], [2, 1], grad=[2, 0], differs=OUTSIDE),
           Case([[-0.5, 1.5], [0.25, 0.75]], [2, 3], differs=OUTSIDE),
       ],
       [Raises("does not fit", simplex(2, 3), uniform(1, 2, 2, 2))], slack=2),
]  # fmt: skip
