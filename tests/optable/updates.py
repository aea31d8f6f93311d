"""The optimizers' steps. They have no gradients, so every input is Fixed. tests/gluon checks the states."""

import numpy as np

from tests.optable.spec import Case, Fixed, Op, Raises, normal, uniform

SHAPE = (5, 7)
RATES = dict(lr=0.125, wd=0.25, rescale_grad=0.5, clip_gradient=0.375)
HALF = np.float16


def inputs(kinds, dtype="float32", wide=""):
    """A letter for each array: n for any values, p for positive ones, s for small ones, r for a norm."""
    made = dict(n=normal, p=lambda *shape, key: uniform(1, 2, *shape, key=key))
    made |= dict(s=lambda *shape, key: uniform(-0.5, 0.5, *shape, key=key), r=lambda *_, key: [key + 0.5])
    return [
        Fixed(np.array(made[kind](*SHAPE, key=at), HALF), "float32" if str(at) in wide else dtype)
        for at, kind in enumerate(kinds)
    ]


def clip(x, bound):
    return x if bound < 0 else np.clip(x, -bound, bound)


def momentum_step(w, g, mom, lr, momentum=0, wd=0, rescale_grad=1, clip_gradient=-1):
    return w + momentum * mom - lr * (clip(g * rescale_grad, clip_gradient) + wd * w)


def sgd(w, g, **rates):
    return momentum_step(w, g, 0, **rates)


def nag(w, g, mom, momentum=0, **rates):
    return w + momentum**2 * mom + (1 + momentum) * (sgd(w, g, **rates) - w)


def adam(w, g, mean, var, lr, beta1, beta2, epsilon=1e-8, wd=0, rescale_grad=1, clip_gradient=-1):
    g = clip(g * rescale_grad + wd * w, clip_gradient)
    return w - lr * (beta1 * mean + (1 - beta1) * g) / (np.sqrt(beta2 * var + (1 - beta2) * g**2) + epsilon)


def ftml(w, g, d, v, z, lr, beta1, beta2, t, wd=0, rescale_grad=1, clip_grad=-1):
    g = clip(g * rescale_grad + wd * w, clip_grad)
    new = (1 - beta1**t) / lr * (np.sqrt((beta2 * v + (1 - beta2) * g**2) / (1 - beta2**t)) + 1e-8)
    return -(beta1 * z + (1 - beta1) * g - (new - beta1 * d) * w) / new


def ftrl(w, g, z, n, lr, lamda1, wd=0, rescale_grad=1, clip_gradient=-1):
    g = clip(g * rescale_grad, clip_gradient)
    z = z + g - (np.sqrt(n + g**2) - np.sqrt(n)) * w / lr
    return -np.sign(z) * np.maximum(abs(z) - lamda1, 0) / ((1 + np.sqrt(n + g**2)) / lr + wd)


def rmsprop(w, grad, n, g=None, delta=0, *, lr, clip_weights, wd=0, rescale_grad=1, clip_gradient=-1):
    grad = clip(grad * rescale_grad + wd * w, clip_gradient)
    mean = 0 if g is None else 0.95 * g + 0.05 * grad
    return clip(w + 0.9 * delta - lr * grad / np.sqrt(0.95 * n + 0.05 * grad**2 - mean**2 + 1e-8), clip_weights)


def signsgd(w, g, lr, wd=0, **_):
    return (1 - lr * wd) * w - lr * np.sign(g)


def signum(w, g, mom, lr, momentum, wd_lh, **rates):
    return (1 - lr * wd_lh) * w + lr * np.sign(momentum_step(w, g, mom, 1 - momentum, momentum, **rates) - w)


def lamb1(w, g, mean, var, beta1, beta2, t, wd, epsilon=1e-6, bias_correction=True, rescale_grad=1, clip_gradient=-1):
    g = clip(g * rescale_grad, clip_gradient)
    mean, var = beta1 * mean + (1 - beta1) * g, beta2 * var + (1 - beta2) * g**2
    if bias_correction:
        mean, var = mean / (1 - beta1**t), var / (1 - beta2**t)
    return mean / (np.sqrt(var) + epsilon) + wd * w


def lamb2(w, g, r1, r2, lr, lower_bound=0, upper_bound=np.inf):
    r1 = np.clip(r1, lower_bound, upper_bound if upper_bound >= 0 else np.inf)
    return w - lr * (r1 / r2 if r1 * r2 else 1) * g


def lars(lrs, weights, grads, wds, eta, eps, rescale_grad=1):
    scaled = lrs * eta * weights**0.5 / (grads**0.5 * rescale_grad + wds * weights**0.5 + eps)
    return np.where(weights * grads > 0, scaled, lrs)


def mastered(reference):
    return lambda w, *rest, **params: reference(rest[-1], *rest[:-1], **params)


def multi(reference):
    def each(*data, lrs, wds, num_weights, **shared):
        width = len(data) // num_weights
        return [reference(*data[at * width :][:width], lr=lrs[at], wd=wds[at], **shared) for at in range(num_weights)]

    return each


def row(name, reference, kinds, *settings, wide="", errors=(), **more):
    """`wide` has the positions of the arrays that are float32 beside float16 weights."""
    dtypes = ["float16"] if wide else ["float32", "float64", "float16"]
    cases = [Case(*inputs(kinds, dtype, wide), dtypes=(dtype,), **each) for dtype in dtypes for each in settings]
    first, _, *rest = inputs(kinds, dtypes[0], wide)
    errors = [Raises("shape", first, Fixed([1.0], dtypes[0]), *rest, **settings[0]), *errors]
    return Op(name, reference, cases, errors, **more)


def both(**own):
    return dict(lr=0.25, **own), RATES | own


BETAS = dict(beta1=0.75, beta2=0.875)
MOMENTUM = both(momentum=0.75)
LAMB1 = (
    dict(t=3, wd=0.25, **BETAS),
    dict(t=1, wd=0, bias_correction=False, rescale_grad=0.5, clip_gradient=0.25, **BETAS),
)
LAMB2 = dict(lr=0.25), dict(lr=0.25, lower_bound=3.0), dict(lr=0.25, upper_bound=1.0), dict(lr=0.5, upper_bound=0.0)
MULTI = dict(lrs=(0.25, 0.5), wds=(0.125, 0.0), rescale_grad=0.5, clip_gradient=0.375, num_weights=2)
MULTI_MOMENTUM = MULTI | dict(momentum=0.75)
FTML = dict(lr=0.25, t=3, **BETAS)
NORMS = [Fixed(each) for each in ([0.5, 0.25, 1], [4, 0, 9], [1, 1, 0], [0.5, 0, 0.25])]
ONES = Fixed([1.0, 1.0])

ROWS = [
    row("sgd_update", sgd, "nn", *both(), errors=[Raises("int32", Fixed([1], "int32"), Fixed([1], "int32"), lr=1)]),
    row("sgd_mom_update", momentum_step, "nnn", *MOMENTUM),
    row("nag_mom_update", nag, "nnn", *MOMENTUM),
    row("mp_sgd_update", mastered(sgd), "nnn", *both(), wide="2",
        errors=[Raises("must be float32", ONES, ONES, Fixed([1, 1], "float16"), lr=1)]),
    row("mp_sgd_mom_update", mastered(momentum_step), "nnnn", *MOMENTUM, wide="23"),
    row("mp_nag_mom_update", mastered(nag), "nnnn", *MOMENTUM, wide="23"),
    row("adam_update", adam, "nnnp", *both(**BETAS), dict(lr=0.25, epsilon=0.5, **BETAS)),
    row("ftml_update", ftml, "nnppn", FTML, FTML | dict(wd=0.25, rescale_grad=0.5, clip_grad=0.375),
        errors=[Raises("from 1", *inputs("nnppn"), lr=1, t=0)]),
    row("ftrl_update", ftrl, "nnnp", *both(lamda1=0.5), slack=4),
    row("rmsprop_update", rmsprop, "nnp", *both(clip_weights=1.0)),
    row("rmspropalex_update", rmsprop, "nnpsn", *both(clip_weights=1.0)),
    row("signsgd_update", signsgd, "nn", *both()),
    row("signum_update", signum, "nnn", *both(momentum=0.75, wd_lh=0.125)),
    row("lamb_update_phase1", lamb1, "nnnp", *LAMB1),
    row("mp_lamb_update_phase1", mastered(lamb1), "nnnpn", *LAMB1, wide="234", result_dtype="float32"),
    row("lamb_update_phase2", lamb2, "nnrr", *LAMB2, errors=[Raises("one element", *[ONES] * 4, lr=1)]),
    row("mp_lamb_update_phase2", mastered(lamb2), "nnrrn", *LAMB2, wide="1234"),
    row("multi_sgd_update", multi(sgd), "nn" * 2, MULTI,
        errors=[Raises("num_weights=2", ONES, ONES, **MULTI), Raises("2 values", *[ONES] * 4, **MULTI | dict(lrs=1))]),
    row("multi_sgd_mom_update", multi(momentum_step), "nnn" * 2, MULTI_MOMENTUM),
    row("multi_mp_sgd_update", multi(mastered(sgd)), "nnn" * 2, MULTI, wide="25"),
    row("multi_mp_sgd_mom_update", multi(mastered(momentum_step)), "nnnn" * 2, MULTI_MOMENTUM, wide="2367"),
    Op("multi_lars", lars, [Case(*NORMS, eta=0.5, eps=0.125, rescale_grad=0.5)],
       [Raises("one shape", ONES, *NORMS[1:], eta=1, eps=0)], dtypes=("float32",)),
    Op("reset_arrays", lambda *data, num_arrays: [np.zeros_like(each) for each in data],
       [Case(Fixed([np.nan, 1]), Fixed([[2.0]]), num_arrays=2, differs="MXNet's has no outputs")],
       [Raises("num_arrays is 2", ONES, num_arrays=2)], dtypes=("float32",)),
]  # fmt: skip
