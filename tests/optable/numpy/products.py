from tests.optable.spec import NUMBERS, Case, Fixed, Like, Raises, normal

V, W, A, B, CUBE = normal(3) * 3, normal(3, key=5) * 3, normal(2, 3) * 3, normal(3, 4) * 3, normal(2, 3, 2) * 3
BEYOND_FLOATS = Case(Fixed([[2**40 + 1, 3]], "int64"), Fixed([[2**20 + 1], [5]], "int64"), id="exact")
BROADCAST = dict(differs="wrong for an axis that broadcasts", only="gradient")

ROWS = [
    Like(
        "dot",
        [
            Case(A, B),
            Case(V, W),
            Case(A, V),
            Case(V, B),
            Case(normal(), A),
            Case(normal(2, 2, 3), CUBE),
            Case(normal(2, 0), normal(0, 3)),
            Case(A, Fixed([1, 2, 3], "int32")),
            BEYOND_FLOATS,
        ],
        [Raises("summed axes", A, A), Raises("do not match", V, A)],
    ),
    Like(
        "matmul",
        [
            Case(A, B),
            Case(V, W),
            Case(V, CUBE),
            Case(CUBE, A),
            Case(normal(3, 1, 2, 3), CUBE, **BROADCAST),
            BEYOND_FLOATS,
        ],
        [Raises("at least 1", normal(), A), Raises("broadcast", normal(3, 2, 3), CUBE)],
    ),
    Like(
        "tensordot",
        [Case(A, B, 1), Case(CUBE, normal(3, 2)), Case(V, A, 0), Case(CUBE, A, ((1, 0), (1, 0))), Case(A, B, (1, 0))],
        [Raises("do not match", A, B), Raises("axis 2", A, B, (2, 0), kind=IndexError)],
    ),
    Like("inner", [Case(V, W), Case(A, normal(2, 2, 3)), Case(normal(), A)], [Raises("do not match", A, B)]),
    Like("vdot", [Case(A, normal(3, 2)), Case(V, W)], [Raises("do not match", A, V)]),
    Like("outer", [Case(V, W), Case(A, normal())]),
    Like("kron", [Case(A, normal(2, 2)), Case(V, A), Case(normal(), V)]),
    Like(
        "cross",
        [Case(V, W), Case(A, V), Case(B, normal(3, 1), axis=0), Case(CUBE, V, axisa=1, axisc=0)],
        [Raises("length 3", B, B)],
        NUMBERS,
    ),
    Like(
        "einsum",
        [
            Case("ij,jk->ik", A, B),
            Case("ij,jk,kl", A, B, normal(4, 2)),
            Case("iji->j", CUBE),
            Case("...j,j...->...", A, normal(3, 1), **BROADCAST),
            Case("bij,bjk->bki", CUBE, normal(2, 2, 2)),
            Case("i,j->ji", V, normal(2)),
            Case("ij->", A),
            Case(",i", normal(), V),
            Case("ij,jk", *BEYOND_FLOATS.inputs, id="exact"),
        ],
        [
            Raises("differ in length", "ij,jk", A, A),
            Raises("do not fit", "ijk", A),
            Raises("operand(s)", "ij,jk", A),
            Raises("appear once", "ij->k", A),
        ],
        slack=2,
    ),
]
