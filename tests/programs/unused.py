"""Infinities, NaNs and poles in elements that a later step leaves out. Only ndgrad's texts compute them."""

import numpy

from tests.programs.draft import ROUNDS
from tests.programs.forms import operation
from tests.programs.program import Step
from tests.programs.reference import Unfit

# A factor and a term that spoil an element.
_SPOILERS = numpy.array([(1, numpy.nan), (1, numpy.inf), (1, -numpy.inf), (numpy.inf, 0), (0, 0), (0, -1), (1, 1e300)])
# The same text serves every library. Each takes positive numbers, and gives them.
_ELEMENTWISE = [
    *["F.sqrt({})", "F.log({} + 1)", "F.log1p({})", "F.reciprocal({})", "F.exp(-{})", "F.tanh({})", "F.arctan({})"],
    *["F.square({})", "F.sin({}) + 1.5", "F.arcsinh({})", "F.abs({})", "{} ** 1.5", "{} ** -0.5", "2 / {}"],
    *["F.arccos(1 / ({} + 1.5))", "{} * {other}", "{} / {other}", "{other} / {}", "{} ** (1 / {other})"],
]
# Along the last axis, which they keep: for NumPy, PyTorch, `nd` and `np`.
_ROWWISE = [
    ("softmax({0}, -1)", "{0}.softmax(-1)", "nd.softmax({0})", "npx.softmax({0})"),
    ("np.log(softmax({0}, -1))", "{0}.log_softmax(-1)", "nd.log_softmax({0})", "npx.log_softmax({0})"),
    ("np.cumsum({0}, -1)", "{0}.cumsum(-1)", "nd.cumsum({0}, -1)", "np.cumsum({0}, -1)"),
    ("np.cumprod({0}, -1)", "{0}.cumprod(-1)", None, "np.cumprod({0}, -1)"),
    (
        "{0} * {0}.prod(-1, keepdims=True)",
        "{0} * {0}.prod(-1, True)",
        "nd.broadcast_mul({0}, nd.prod({0}, -1, keepdims=True))",
        "{0} * np.prod({0}, -1, keepdims=True)",
    ),
    (
        "{0} / np.linalg.norm({0}, axis=-1, keepdims=True)",
        "{0} / {0}.norm(dim=-1, keepdim=True)",
        "nd.broadcast_div({0}, nd.norm({0}, axis=-1, keepdims=True))",
        "{0} / np.linalg.norm({0}, axis=-1, keepdims=True)",
    ),
    (
        "standard({0}, -1, 0.5)",
        "functional.layer_norm({0}, {0}.shape[-1:], eps=0.5)",
        "nd.LayerNorm({0}, {ones}, {ones} * 0, -1, 0.5)",
        "npx.layer_norm({0}, {ones}, {ones} * 0, -1, 0.5)",
    ),
]


def _chain(draft, x):
    """A function of `x` squared plus a half, with `{}` for that argument, and the values that it reads."""
    other, text = draft.shaped(*x.shape), "{}"
    for _ in range(draft.rng.randint(1, 3)):
        text = "(" + draft.rng.choice(_ELEMENTWISE).format(text, other=f"({other} * {other} + 1)") + ")"
        if draft.evaluate(text.replace("F.", "np.").format(f"({x} * {x} + 0.5)"), ROUNDS).min() < 1e-3:
            raise Unfit  # a slope of the next link might truly overflow
    return text, [x, *[other] * (f"{other} " in text)]


def _texts(draft, x, kept, chain):
    """The chain for NumPy, for PyTorch, and for ndgrad with spoilers wherever `kept` is false."""
    spoilers = _SPOILERS[draft.numbers.integers(len(_SPOILERS), size=x.shape)]
    factor, term = (draft.constant(numpy.where(kept, clean, spoilers[..., at])) for at, clean in enumerate([1, 0]))
    clean = f"({x} * {x} + 0.5)"
    arguments = [("np", clean), ("torch", clean), (draft.interface, f"({clean} * {factor} + {term})")]
    return [chain.replace("F.", f"{library}.").format(argument) for library, argument in arguments]


@operation(5)
def unused_elements(draft):
    x = draft.pick(lambda x: x.size)
    kept, otherwise = draft.numbers.random(x.shape) < 0.6, draft.shaped(*x.shape)
    (chain, operands), mask = _chain(draft, x), draft.constant(kept * 1.0)
    reference, torch, ours = _texts(draft, x, kept, chain)
    ours = f"{draft.interface}.where({mask}, {ours}, {otherwise})"
    others = f"np.where({mask}, {reference}, {otherwise})", f"torch.where({mask} != 0, {torch}, {otherwise})"
    draft.add(Step("unused elements", ours, ours, *others), ROUNDS, [*operands, otherwise])


@operation(4)
def unused_rows(draft):
    x = draft.pick(lambda x: x.size and x.ndim > 1 and x.shape[0] > 1)
    count, (chain, operands) = draft.rng.randint(1, x.shape[0] - 1), _chain(draft, x)
    kept = draft.numbers.random(x.shape) < 0.5
    kept[:count] = True
    is_legacy = draft.interface == "nd"
    *forms, legacy, modern = draft.rng.choice([each for each in _ROWWISE if each[2] or not is_legacy])
    forms, ones = [*forms, legacy if is_legacy else modern], draft.constant(numpy.ones(x.shape[-1]))
    texts = _texts(draft, x, kept, chain)
    reference, torch, ours = (form.format(text, ones=ones) for form, text in zip(forms, texts, strict=True))
    ours = f"nd.slice_axis({ours}, 0, 0, {count})" if is_legacy else f"({ours})[:{count}]"
    draft.add(Step("unused rows", ours, ours, f"({reference})[:{count}]", f"({torch})[:{count}]"), ROUNDS, operands)
