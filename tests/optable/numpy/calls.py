from tests.optable.spec import FLOATS, Case, Fixed, Like, Raises, Several, normal

X = normal(2, 3)
EAGER = dict(dtypes=FLOATS, in_graphs=False)

ROWS = [
    Like("apply_along_axis", [Case(lambda v: v[::-1] * v[0], 0, X)], [Raises("axis 2", abs, 2, X)], **EAGER),
    Like("apply_over_axes", [Case(lambda a, axis: a.prod(axis), X, (1, 0))], **EAGER),
    Like("piecewise", [Case(X, Several(Fixed(X > 0, "bool")), (lambda v: v * v, 2))], **EAGER),
]
