"""Where the optimizers' steps differ."""

import numpy as np

from tests.compat.differential.calls import example
from tests.compat.differential.known.entry import Result, every_call, gives
from tests.compat.differential.references import by, by_table, in_table, only_at, unchanged, when_sensitive, widened
from tests.optable import updates_contrib
from tests.optable.spec import Fixed
from tests.optable.updates import MULTI, SHAPE, clip, inputs


def nag_momentum(d):
    c = widened(d.call)
    weight = c["weight"] if c["weight32"] is None else c["weight32"]
    return c["momentum"] * c["mom"] - c["lr"] * (
        clip(c["grad"] * c["rescale_grad"], c["clip_gradient"]) + c["wd"] * weight
    )


def signsgd(w, g, lr, wd=0, rescale_grad=1, clip_gradient=-1):
    return (1 - lr * wd) * w - lr * np.sign(clip(g * rescale_grad, clip_gradient))


def centred_rmsprop(d):
    """The weight or `delta`, with a negative variance as 0."""
    c = widened(d.call)
    grad, decay = clip(c["grad"] * c["rescale_grad"] + c["wd"] * c["weight"], c["clip_gradient"]), c["gamma1"]
    variance = decay * c["n"] + (1 - decay) * grad**2 - (decay * c["g"] + (1 - decay) * grad) ** 2
    with np.errstate(all="ignore"):
        delta = c["gamma2"] * c["delta"] - c["lr"] * grad / np.sqrt(np.maximum(variance, 0) + c["epsilon"])
    return delta if d.at == 4 else clip(c["weight"] + delta, c["clip_weights"]) if d.at in (0, 5) else None


ADAMS = "*adam*_update *lamb_update *lamb_update_phase1 ftml_update"
HALF, SCALE, TWO = "float16", Fixed([0.5]), [SHAPE] * 2

STEPS = [
    Result(
        "`mom` takes the decay of the new weight",
        "*nag_mom_update",
        "state",
        lambda c: c["wd"] and ("mp_" in c.name or c["out"] is c["weight"]),
        only_at(2, nag_momentum),
        example("mp_nag_mom_update", *inputs("nnnn", HALF, "23"), lr=0.25, momentum=0.75, wd=1),
    ),
    Result(
        "Leaves `weight32` as it was",
        "mp_lamb_update_phase2",
        "state",
        gives("lr"),
        only_at(4, lambda d: in_table(widened(d.call))[0]),
        example("mp_lamb_update_phase2", *inputs("nnrrn", HALF, "1234"), lr=0.25),
    ),
    Result(
        "Ignores the sign of `rescale_grad`",
        "signsgd_update",
        "output",
        lambda c: c["rescale_grad"] <= 0 or not c["clip_gradient"],
        by(signsgd),
        example("signsgd_update", *inputs("nn"), lr=0.25, rescale_grad=-1),
    ),
    Result(
        "a negative variance",
        "rmspropalex_update",
        "output state",
        lambda c: not 0 < c["gamma1"] <= 1 or c["epsilon"] < 0,
        centred_rmsprop,
        example("rmspropalex_update", *inputs("nnpsn"), lr=0.25, gamma1=-0.4),
    ),
    Result(
        "Ignores `weight32` beside float32 weights",
        "multi_mp_sgd* multi_mp_adamw_update",
        "output",
        lambda c: c.x.dtype == "float32",
        by_table,
        example("multi_mp_sgd_update", *inputs("nnn" * 2), **MULTI, out=TWO),
    ),
    Result(
        "leaves `grad` alone",
        "adamw_update mp_adamw_update",
        "state",
        lambda c: c.arrays[4 + ("mp_" in c.name)].item() != 1,
        only_at(1, unchanged),
        example("_internal._adamw_update", *inputs("nnnp"), SCALE, lr=0.25, eta=0.5),
    ),
    Result(
        "takes the norm of `weight32`",
        "multi_mp_lamb_update",
        "output",
        lambda c: not np.allclose(c.x, c.arrays[4], 1e-3),
        by_table,
        example("_internal._multi_mp_lamb_update", *inputs("nnnpn" * 2), **updates_contrib.LAYERS, out=TWO),
    ),
    Result(
        "Gives other weights than in float32",
        "multi_adamw_update",
        "output",
        lambda c: c.x.dtype != "float32",
        by_table,
        example(
            "_internal._multi_adamw_update",
            *inputs("nnnp" * 2, HALF),
            Fixed([0.5], HALF),
            **updates_contrib.SEVERAL,
            given=HALF,
            out=TWO,
        ),
    ),
    Result(
        "a decay rate outside 0 to 1",
        ADAMS,
        "output",
        lambda c: c.x.dtype == HALF and not 0 <= c["beta2"] <= 1,
        when_sensitive("beta2", 2e-3),
        example(
            "adam_update", *inputs("nnnp", HALF), lr=0.25, epsilon=0.5, beta1=0.75, beta2=-0.4, wd=0.25, given=HALF
        ),
    ),
    Result(
        "a negative `epsilon`",
        ADAMS,
        "output",
        lambda c: c.x.dtype == HALF and c["epsilon"] < 0,
        when_sensitive("epsilon", 2e-3),
        example(
            "adam_update",
            *inputs("nnnp", HALF),
            lr=0.25,
            epsilon=-1,
            beta1=0.75,
            beta2=0.875,
            rescale_grad=-0.4,
            given=HALF,
        ),
    ),
    Result(
        "Returns `[]`",
        "reset_arrays",
        "count",
        every_call,
        lambda d: [np.zeros_like(x) for x in d.call.arrays],
        example("reset_arrays", *inputs("nn"), num_arrays=2),
    ),
]
