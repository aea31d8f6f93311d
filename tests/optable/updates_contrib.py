"""The optimizers' steps under `contrib`. tests/gluon/test_contrib.py checks the states and the functions."""

import numpy as np

from tests.optable.contrib import named
from tests.optable.spec import Case, Fixed, Op, Raises
from tests.optable.updates import BETAS, clip, inputs, lamb1, lamb2


def adamw(w, g, mean, var, *rest, lr, eta, beta1=0.9, beta2=0.999, epsilon=1e-8, wd=0, clip_gradient=-1):
    *master, scale = rest
    w = master[0] if master else w
    if scale == 0 or not np.isfinite(scale):
        return w
    g = clip(g * scale, clip_gradient)
    step = (beta1 * mean + (1 - beta1) * g) / (np.sqrt(beta2 * var + (1 - beta2) * g**2) + epsilon)
    return (1 - eta * wd) * w - eta * lr * step


def multi_adamw(*data, lrs, wds, etas, num_weights, **shared):
    groups = np.split(np.array(data[:-1]), num_weights)
    return [adamw(*groups[at], data[-1], lr=lrs[at], wd=wds[at], eta=etas[at], **shared) for at in range(num_weights)]


def multi_lamb(*data, learning_rates, wds, step_count, num_tensors, lower_bound=0, upper_bound=np.inf, **shared):
    results = []
    for at, (w, g, mean, var, *master) in enumerate(np.split(np.array(data), num_tensors)):
        w = master[0] if master else w
        step = lamb1(w, g, mean, var, t=step_count[at], wd=wds[at], **shared)
        results.append(lamb2(w, step, *map(np.linalg.norm, (w, step)), learning_rates[at], lower_bound, upper_bound))
    return results


def group_adagrad(w, g, history, lr, rescale_grad=1, clip_gradient=-1, epsilon=1e-5):
    g = clip(g * rescale_grad, clip_gradient)
    return w - lr * g / np.sqrt(history.reshape(-1, 1) + (g**2).mean(1, keepdims=True) + epsilon)


def adagrad(w, g, history, lr, epsilon=1e-7, wd=0, rescale_grad=1, clip_gradient=-1):
    g = clip(g * rescale_grad, clip_gradient)
    return w - lr * (g / np.sqrt(history + g**2 + epsilon) + wd * w)


def row(name, reference, kinds, settings, wide="", scales=(None,), errors=()):
    def given(dtype, scale):
        return inputs(kinds, dtype, wide) + ([] if scale is None else [Fixed([scale])])

    dtypes = ["float16"] if wide else ["float32", "float64", "float16"]
    cases = [
        Case(*given(dtype, scale), dtypes=(dtype,), differs=None if scale in (None, 0.5) else SKIPPED, **each)
        for dtype in dtypes
        for scale in scales
        for each in (settings if scale in (None, 0.5) else settings[:1])
    ]
    first, _, *rest = given(dtypes[0], scales[0])
    wrong = [Raises(text, *given(dtypes[0], scales[0]), **settings[0] | changes) for text, changes in errors]
    return Op(
        f"_internal.{name}",
        reference,
        cases,
        [Raises("shape", first, Fixed([1.0], dtypes[0]), *rest, **settings[0]), *wrong],
    )


SKIPPED = "MXNet leaves the result of a skipped step unwritten"
SCALES = 0.5, 0, np.inf, np.nan
ADAMW = dict(lr=0.25, eta=0.5), dict(lr=0.25, eta=2, wd=0.125, epsilon=0.5, clip_gradient=0.25, **BETAS)
SEVERAL = dict(lrs=(0.25, 0.5), wds=(0.125, 0), etas=(0.5, 1), num_weights=2)
MULTI = SEVERAL, SEVERAL | dict(epsilon=0.5, clip_gradient=0.25, **BETAS)
LAYERS = dict(learning_rates=(0.25, 0.5), wds=(0.125, 0), step_count=(1, 3), num_tensors=2, **BETAS)
LAMB = (
    LAYERS,
    LAYERS | dict(lower_bound=8, bias_correction=False),
    LAYERS | dict(upper_bound=2, rescale_grad=0.5, clip_gradient=0.25),
)
COUNTS = [("each of 3 weights", dict(num_weights=3)), ("etas needs 2", dict(etas=(1,)))]
HISTORY = np.arange(5.0)

ROWS = [
    row("_adamw_update", adamw, "nnnp", ADAMW, scales=SCALES),
    row("_mp_adamw_update", adamw, "nnnpn", ADAMW, "234", SCALES),
    row("_multi_adamw_update", multi_adamw, "nnnp" * 2, MULTI, scales=SCALES[:2], errors=COUNTS),
    row("_multi_mp_adamw_update", multi_adamw, "nnnpn" * 2, MULTI, "234789", SCALES[:2], COUNTS),
    row("_multi_lamb_update", multi_lamb, "nnnp" * 2, LAMB, errors=[("from 1", dict(step_count=(1, 0)))]),
    row("_multi_mp_lamb_update", multi_lamb, "nnnpn" * 2, LAMB, "234789"),
    Op(
        "sparse.adagrad_update _internal._sparse_adagrad_update",
        adagrad,
        [
            Case(*inputs("nnp"), lr=0.25),
            Case(*inputs("nnp"), lr=0.25, wd=0.125, rescale_grad=0.5, clip_gradient=0.25, epsilon=0.5),
        ],
        dtypes=("float32",),
    ),
    Op(
        named("group_adagrad_update"),
        group_adagrad,
        [
            Case(*inputs("nn"), Fixed(HISTORY[:, None]), lr=0.25),
            Case(*inputs("nn"), Fixed(HISTORY), lr=0.25, rescale_grad=0.5, clip_gradient=0.25, epsilon=0.5),
        ],
        [Raises("one value a row", *inputs("nnp"), lr=1)],
        dtypes=("float32",),
    ),
]
