"""Elementwise operations, reductions and products."""

from tests.programs.draft import EXACT, FLAT, PICKS, ROUNDS
from tests.programs.forms import Form, family


def _named(name, field, torch=None):
    call = f"({{{field}}})"
    return Form(ROUNDS, f"np.{name}{call}", f"torch.{torch or name}{call}", f"nd.{name}{call}")


def _infix(kind, text):
    return Form(kind, text, text, text)


def _positive(draft, x):
    return x if (draft.namespace[x.name] > 0.3).all() else f"({x} * {x} + 0.5)"


@family(
    12,
    *[_named(name, "x") for name in ("sin", "cos", "tanh", "arctan", "arcsinh", "exp", "expm1", "sinh", "cosh")],
    *[_named(name, "positive") for name in ("sqrt", "log", "log2", "log10", "log1p", "reciprocal")],
    *[_named(name, "small") for name in ("tan", "arcsin", "arccos", "arctanh")],
    _named("radians", "x", "deg2rad"),
    _infix(ROUNDS, "2 ** {x}"),
    _infix(ROUNDS, "{x} ** {whole}"),
    _infix(ROUNDS, "{positive} ** -1.5"),
    _infix(ROUNDS, "{number} / {positive}"),
    Form(ROUNDS, "np.cbrt({positive})", "{positive} ** (1 / 3)", "nd.cbrt({positive})"),
    Form(ROUNDS, "{positive} ** -0.5", "torch.rsqrt({positive})", "nd.rsqrt({positive})", None),
    Form(ROUNDS, "np.arccosh({positive} + 1)", "torch.arccosh({positive} + 1)", "nd.arccosh({positive} + 1)"),
    Form(ROUNDS, "1 / (1 + np.exp(-{x}))", "torch.sigmoid({x})", "nd.sigmoid({x})", "npx.sigmoid({x})"),
    Form(ROUNDS, "erf({x})", "torch.erf({x})", "nd.erf({x})", "npx.erf({x})"),
    Form(ROUNDS, "lgamma({positive})", "lgamma({positive})", "nd.gammaln({positive})", "npx.gammaln({positive})"),
    Form(
        ROUNDS,
        "np.logaddexp({x}, 0)",
        "functional.softplus({x}, threshold=99)",
        "nd.Activation({x}, 'softrelu')",
        "npx.activation({x}, 'softrelu')",
    ),
)
def smooth(draft):
    x, rng = draft.pick(), draft.rng
    fields = dict(positive=_positive(draft, x), small=f"({x} / (1 + {x} * {x}))")
    return fields | dict(x=x, whole=rng.randint(0, 3), number=rng.choice([-1, 0, 0.5, 1, 2]))


@family(
    12,
    _infix(PICKS, "-{x}"),
    _infix(EXACT, "{x} * {number}"),
    _infix(EXACT, "{x} * {number} + 1"),
    _infix(EXACT, "{number} - {x}"),
    Form(EXACT, "np.square({x})", "torch.square({x})", "nd.square({x})"),
    Form(PICKS, "{x}.copy()", "{x}.clone()", "nd.identity({x})", "np.copy({x})"),
    Form(PICKS, "{x} * side({x})", "torch.abs({x})", "nd.abs({x})", "np.abs({x})"),
    Form(PICKS, "{x} * (side({x}) > 0)", "torch.relu({x})", "nd.relu({x})", "npx.relu({x})"),
    Form(
        PICKS,
        "np.where(side({x} + 1) < 0, -1, np.where(side({x} - 0.5) > 0, 0.5, {x}))",
        "torch.where({x} < -1, -1, torch.where({x} > 0.5, 0.5, {x}))",
        "nd.clip({x}, -1, 0.5)",
        "np.clip({x}, -1, 0.5)",
    ),
    Form(
        PICKS,
        "np.where(side({x} - {number}) < 0, {number}, {x})",
        "torch.where({x} < {number}, {number}, {x})",
        "nd.maximum({number}, {x})",
        "np.maximum({number}, {x})",
    ),
    Form(
        EXACT,
        "np.where(side({x}) > 0, {x}, {x} / 4)",
        "functional.leaky_relu({x}, 0.25)",
        "nd.LeakyReLU({x}, slope=0.25)",
        "npx.leaky_relu({x}, slope=0.25)",
    ),
    Form(
        EXACT,
        "np.where(side(abs({x}) - 1) <= 0, {x} * {x} / 2, {x} * side({x}) - 0.5)",
        "torch.where({x}.abs() <= 1, {x} * {x} / 2, {x}.abs() - 0.5)",
        "nd.smooth_l1({x}, 1)",
        "npx.smooth_l1({x}, 1)",
    ),
    Form(FLAT, "side({x})", "torch.sign({x}).detach()", "nd.sign({x})", "np.sign({x})"),
    Form(FLAT, "floor({x})", "torch.floor({x}).detach()", "nd.floor({x})", "np.floor({x})"),
    Form(FLAT, "held({x})", "{x}.detach()", "nd.BlockGrad({x})", "npx.stop_gradient({x})"),
    Form(FLAT, "index({x}) * 1.0", "index({x}).double()", *["{x}.astype('int32').astype('float64')"] * 2),
)
def piecewise(draft):
    return dict(x=draft.pick(), number=draft.rng.choice([-1, 0, 0.5, 1, 2]))


def _broadcast(kind, text, name):
    return Form(kind, text.replace("%", "{y}"), text.replace("%", "{y}"), f"nd.broadcast_{name}({{x}}, {{y}})")


@family(
    22,
    *[_broadcast(EXACT, "{x} + %", "add"), _broadcast(EXACT, "{x} * %", "mul")] * 3,
    _broadcast(EXACT, "{x} - %", "sub"),
    Form(ROUNDS, "{x} / {positive}", "{x} / {positive}", "nd.broadcast_div({x}, {positive})"),
    # PyTorch's own power has a wrong mixed second derivative where the exponent is 0.
    Form(ROUNDS, "{positive} ** {x}", "({positive}.log() * {x}).exp()", "nd.broadcast_power({positive}, {x})"),
    Form(ROUNDS, "np.arctan2({x}, {positive})", "torch.atan2({x}, {positive})", None),
    Form(ROUNDS, "np.logaddexp({x}, {y})", "torch.logaddexp({x}, {y})", None),
    Form(
        ROUNDS,
        "{x} - {positive} * floor({x} / {positive})",
        "torch.remainder({x}, {positive})",
        "nd.broadcast_mod({x}, {positive})",
        "{x} % {positive}",
    ),
    Form(
        ROUNDS,
        "root({x} * {x} + {y} * {y}, abs({x}) + abs({y}))",
        "torch.linalg.vector_norm(torch.stack(torch.broadcast_tensors({x}, {y})), dim=0)",
        "nd.broadcast_hypot({x}, {y})",
        "np.hypot({x}, {y})",
    ),
    *[
        Form(
            PICKS,
            f"np.where(side({{x}} - {{y}}) {loses} 0, {{y}}, {{x}})",
            f"torch.where({{x}} {loses} {{y}}, {{y}}, {{x}})",
            f"nd.broadcast_{name}({{x}}, {{y}})",
            f"np.{name}({{x}}, {{y}})",
        )
        for name, loses in [("maximum", "<"), ("minimum", ">")]
    ],
    Form(
        FLAT,
        "(side({x} - {y}) >= 0) * 1.0",
        "({x} >= {y}).double()",
        "nd.broadcast_greater_equal({x}, {y})",
        "({x} >= {y}).astype('float64')",
    ),
    Form(
        PICKS,
        "np.where(side({c}) > 0, {x}, {y})",
        "torch.where({c} > 0, {x}, {y})",
        None,
        "np.where({c} > 0, {x}, {y})",
    ),
)
def broadcasting(draft):
    first = draft.pick()
    other = draft.shaped(*[draft.rng.choice([1, n]) if n != 1 else draft.rng.randint(1, 3) for n in first.shape])
    x, y = draft.rng.sample([first, draft.thin(first.shape) if draft.rng.random() < 0.8 else other], 2)
    return dict(x=x, y=y, c=first, positive=_positive(draft, y))


@family(
    6,
    _infix(EXACT, "{x} * {y} + {z}"),
    _infix(EXACT, "{x} - {y}"),
    Form(EXACT, "{x} + {y} + {z}", "{x} + {y} + {z}", "nd.add_n({x}, {y}, {z})"),
    Form(PICKS, "np.where(side({c}), {x}, {y})", "torch.where({c} != 0, {x}, {y})", "nd.where({c}, {x}, {y})", None),
)
def alike(draft):
    x = draft.pick()
    z = draft.shaped(*x.shape)
    return dict(x=x, y=draft.shaped(*x.shape), z=z, c=z)


def _reduction(kind, name, numpy=None, torch=None, legacy=True):
    call = f"{name}({{x}}, axis={{axes}}, keepdims={{keep}})"
    torch = torch or f"torch.{name}({{x}}, {{listed}}, {{keep}})"
    return Form(kind, numpy or f"np.{call}", torch, f"nd.{call}" if legacy else None, f"np.{call}")


def _reduced(draft, x):
    listed = tuple(sorted(draft.rng.sample(range(x.ndim), draft.rng.randint(1, x.ndim))))
    axes = None if len(listed) == x.ndim else listed[0] - x.ndim if len(listed) == 1 else listed
    return dict(x=x, axes=axes, listed=listed, keep=draft.rng.random() < 0.5)


_PROD = _reduction(EXACT, "prod", torch="product({x}, {listed}, {keep})")


@family(8, _reduction(EXACT, "sum"), _PROD)
def totals(draft):
    return _reduced(draft, draft.pick(lambda x: x.ndim))


@family(
    8,
    _reduction(ROUNDS, "mean"),
    _reduction(PICKS, "max", "extreme({x}, {axes}, {keep})", "torch.amax({x}, {listed}, {keep})"),
    _reduction(PICKS, "min", "-extreme(-{x}, {axes}, {keep})", "torch.amin({x}, {listed}, {keep})"),
    _reduction(ROUNDS, "var", torch="torch.var({x}, {listed}, correction=0, keepdim={keep})", legacy=False),
    _reduction(
        ROUNDS,
        "std",
        "root(np.var({x}, {axes}, keepdims={keep}), np.ptp({x}, {axes}, keepdims={keep}))",
        # Unshifted, PyTorch takes the rounding in the mean of equal values for a spread.
        "torch.std({x} - {x}.detach().amax({listed}, True), {listed}, correction=0, keepdim={keep})",
        legacy=False,
    ),
    Form(
        ROUNDS,
        "root(np.sum({x} * {x}, {axes}, keepdims={keep}), np.max(abs({x}), {axes}, keepdims={keep}))",
        "torch.linalg.vector_norm({x}, dim={listed}, keepdim={keep})",
        "nd.norm({x}, axis={listed}, keepdims={keep})",
        None,
    ),
)
def statistics(draft):
    return _reduced(draft, draft.pick(lambda x: x.ndim and x.size))


@family(
    8,
    Form(EXACT, "np.cumsum({x}, {axis})", "torch.cumsum({x}, {axis})", "nd.cumsum({x}, {axis})"),
    Form(EXACT, "np.cumprod({x}, {axis})", "torch.cumprod({x}, {axis})", None),
    Form(EXACT, "np.diff({x}, axis={axis})", "torch.diff({x}, dim={axis})", None),
    Form(
        ROUNDS,
        "softmax({x}, {axis})",
        "{x}.softmax({axis})",
        "nd.softmax({x}, axis={axis})",
        "npx.softmax({x}, axis={axis})",
    ),
    Form(
        ROUNDS,
        "np.log(softmax({x} / 2, {axis}))",
        "({x} / 2).log_softmax({axis})",
        "nd.log_softmax({x}, axis={axis}, temperature=2)",
        "npx.log_softmax({x}, axis={axis}, temperature=2)",
    ),
    Form(
        PICKS,
        "np.take_along_axis({x}, order({x}, {axis}), {axis})",
        "torch.sort({x}, dim={axis}, stable=True)[0]",
        "nd.sort({x}, {axis})",
        "np.sort({x}, {axis})",
    ),
    Form(
        PICKS,
        "np.take_along_axis({x}, order(-{x}, {axis}).take(range({count}), {axis}), {axis})",
        "torch.sort({x}, dim={axis}, descending=True, stable=True)[0].narrow({axis}, 0, {count})",
        "nd.topk({x}, {axis}, {count}, 'value')",
        "npx.topk({x}, {axis}, {count}, 'value')",
    ),
    Form(
        EXACT,
        "np.take_along_axis({x}, order({x}, {axis}).take({middle}, {axis}), {axis}).mean({axis})",
        "torch.sort({x}, dim={axis}, stable=True)[0].index_select({axis}, torch.tensor({middle})).mean({axis})",
        None,
        "np.median({x}, {axis})",
    ),
    Form(
        FLAT,
        "order({x}, {axis}) * 1.0",
        "torch.argsort({x}, dim={axis}, stable=True).double()",
        "nd.argsort({x}, {axis}, dtype='float64')",
        "np.argsort({x}, {axis}).astype('float64')",
    ),
    Form(
        FLAT,
        "order(-{x}, {axis}).take(0, {axis}) * 1.0",
        "torch.argmax({x}, {axis}).double()",
        "nd.argmax({x}, {axis}).astype('float64')",
        "np.argmax({x}, {axis}).astype('float64')",
    ),
)
def along_an_axis(draft):
    x = draft.pick(lambda x: x.ndim and x.size)
    axis = draft.rng.randrange(-x.ndim, x.ndim)
    length = x.shape[axis]
    return dict(x=x, axis=axis, count=draft.rng.randint(1, length), middle=[(length - 1) // 2, length // 2])


@family(
    4,
    Form(EXACT, "np.tensordot({x}, {y}, 1)", "torch.tensordot({x}, {y}, 1)", "nd.dot({x}, {y})"),
    Form(EXACT, "{x} @ {y}", "{x} @ {y}", None),
    Form(
        EXACT, "np.einsum('...i,ij,ij->...j', {x}, {y}, {y})", "torch.einsum('...i,ij,ij->...j', {x}, {y}, {y})", None
    ),
    Form(EXACT, "np.kron({x}, {y})", "torch.kron({x}.contiguous(), {y}.contiguous())", None),
)
def products(draft):
    x = draft.pick(lambda x: x.ndim)
    return dict(x=x, y=draft.shaped(x.shape[-1], draft.rng.choice([x.shape[-1], *draft.shape(1)])))


@family(
    3,
    Form(EXACT, "{x} @ np.swapaxes({y}, -1, -2)", "{x} @ {y}.mT", "nd.linalg.gemm2({x}, {y}, transpose_b=True)"),
    Form(EXACT, "np.swapaxes({x}, -1, -2) @ {y}", "{x}.mT @ {y}", "nd.linalg.gemm2({x}, {y}, transpose_a=True)"),
    *[
        Form(
            ROUNDS,
            f"np.linalg.{name}({{x}} @ np.swapaxes({{x}}, -1, -2) / 8 + {{eye}})",
            f"torch.linalg.{name}({{x}} @ {{x}}.mT / 8 + {{eye}})",
            f"nd.linalg.{legacy}(nd.broadcast_add(nd.linalg.syrk({{x}}, alpha=0.125), {{eye}}))",
        )
        for name, legacy in [("inv", "inverse"), ("det", "det"), ("cholesky", "potrf")]
    ],
)
def matrices(draft):
    x = draft.pick(lambda x: x.ndim > 1 and x.size and x.shape[-2] < 6)
    rows = range(x.shape[-2])
    return dict(x=x, y=draft.shaped(*x.shape), eye=draft.constant([[float(i == j) for i in rows] for j in rows]))
