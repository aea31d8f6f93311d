"""Steps that pass through sparse arrays. Their inputs have many zeros, which need their gradients too."""

from tests.programs.draft import EXACT, PICKS, ROUNDS
from tests.programs.forms import Form, family


def _as_dense(text):
    return f"nd.cast_storage({text}, 'default')"


def _sparse(name, stype="{s}"):
    return f"nd.cast_storage({{{name}}}, '{stype}')"


A, B, CSR = _sparse("a"), _sparse("b"), _sparse("a", "csr")


@family(
    5,
    Form(PICKS, "{a} * 1", "{a} * 1", _as_dense(A), None),
    Form(PICKS, "{a} * 1", "{a} * 1", _as_dense(f"nd.cast_storage({A}, '{{t}}')"), None),
    Form(EXACT, "{a} + {b}", "{a} + {b}", _as_dense(f"nd.elemwise_add({A}, {B})"), None),
    Form(EXACT, "{a} - {b}", "{a} - {b}", f"nd.elemwise_sub({A}, {{b}})", None),
    Form(EXACT, "{a} * {b}", "{a} * {b}", _as_dense(f"nd.elemwise_mul({A}, {B})"), None),
    Form(EXACT, "{a} * {b} * 2", "{a} * {b} * 2", _as_dense(f"nd.elemwise_mul({{a}}, {B}) * 2"), None),
    Form(ROUNDS, "np.sin({a})", "torch.sin({a})", _as_dense(f"nd.sin({A})"), None),
    Form(ROUNDS, "np.cos({a})", "torch.cos({a})", f"nd.cos({A})", None),
    Form(EXACT, "{a}.sum(0)", "{a}.sum(0)", f"nd.sum({A}, 0)", None),
    Form(EXACT, "{a}.sum(1)", "{a}.sum(1)", f"nd.sum({A}, 1)", None),
    Form(EXACT, "({a} * {a}).sum(1)", "({a} * {a}).sum(1)", f"nd._internal._square_sum({A}, axis=1)", None),
    Form(EXACT, "{a}.T @ {b}", "{a}.T @ {b}", _as_dense(f"nd.dot({A}, {{b}}, transpose_a=True)"), None),
    Form(EXACT, "{a} @ {b}.T", "{a} @ {b}.T", f"nd.dot({CSR}, {B}, transpose_b=True)", None),
    Form(PICKS, "np.concatenate([{a}, {b}])", "torch.cat([{a}, {b}])", _as_dense(f"nd.concat({A}, {B}, dim=0)"), None),
)
def _two_matrices(draft):
    a = draft.pick(lambda x: x.ndim == 2 and x.size, (3, 4))
    s, t = draft.rng.choices(["csr", "row_sparse"], k=2)
    return dict(a=a, b=draft.shaped(*a.shape), s=s, t=t)
