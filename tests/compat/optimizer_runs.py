"""Twenty steps of each optimizer and scheduler. This module also runs in MXNet's environment."""

import json

import numpy as np

OPTIMIZERS = [
    ("sgd", {}), ("sgd", dict(momentum=0.9)), ("nag", {}), ("nag", dict(momentum=0.9)), ("signum", dict(wd_lh=0.1)),
    ("signum", dict(momentum=0)), ("dcasgd", {}), ("dcasgd", dict(lamda=2)), ("adam", {}),
    ("adamax", {}), ("nadam", {}), ("ftml", {}), ("ftrl", {}), ("adagrad", {}), ("adadelta", {}),
    ("rmsprop", dict(clip_weights=1.5)), ("rmsprop", dict(centered=True)), ("lamb", {}),
    ("lamb", dict(bias_correction=False, lower_bound=2.5, upper_bound=4)), ("lars", dict(eta=0.5)),
    ("lars", dict(eta=0.5, momentum=0.9, eps=0.01)), ("lbsgd", dict(momentum=0.9)),
    ("lbsgd", dict(warmup_strategy="lars")),
    *[("lbsgd", dict(warmup_strategy=each, batch_scale=3, warmup_epochs=2, updates_per_epoch=7, begin_epoch=1))
      for each in ("linear", "power2", "sqrt")],
]  # fmt: skip
WARMUP = dict(warmup_steps=4, warmup_begin_lr=0.01)
SCHEDULERS = [
    (name, dict(own, base_lr=0.1, **warmup))
    for name, own in [
        ("FactorScheduler", dict(step=3, factor=0.5, stop_factor_lr=0.01)),
        ("MultiFactorScheduler", dict(step=[2, 7, 8, 15], factor=0.5)),
        ("PolyScheduler", dict(max_update=16, pwr=3, final_lr=0.001)),
        ("CosineScheduler", dict(max_update=16, final_lr=0.001)),
    ]
    for warmup in ({}, WARMUP, dict(WARMUP, warmup_mode="constant"))
]
DRESSED = dict(wd=0.05, clip_gradient=0.4, rescale_grad=0.7, learning_rate=0.03)
NAMES = ["fc_weight", "fc_bias", "bn_gamma"]
SHAPES = [(4, 9), (5,), (3,)]


def _weights(mx, random, dtype="float32"):
    return [mx.nd.array(random.standard_normal(shape), dtype=dtype) for shape in SHAPES]


def with_trainer(mx, name, settings, dtype="float32", contexts=1):
    random, places = np.random.RandomState(0), [mx.cpu(at) for at in range(contexts)]
    params = mx.gluon.ParameterDict()
    for key, values, lr_mult, wd_mult in zip(NAMES, _weights(mx, random, dtype), [1, 0.5, 2], [1, 0, 3], strict=True):
        params.get(key, shape=values.shape, dtype=dtype, lr_mult=lr_mult, wd_mult=wd_mult).initialize("zeros", places)
        params[key].set_data(values)
    trainer = mx.gluon.Trainer(params, name, dict(settings))
    for _ in range(20):
        for place in places:
            with mx.autograd.record():
                pairs = zip(params.values(), _weights(mx, random, dtype), strict=True)
                losses = [param.data(place) * slope.as_in_context(place) for param, slope in pairs]
            mx.autograd.backward(losses)
        trainer.step(2)
    return [each.data(places[-1]).asnumpy().ravel().tolist() for each in params.values()]


def with_updater(mx, name, settings):
    random = np.random.RandomState(1)
    graph = mx.sym.Group([mx.sym.var(NAMES[0], lr_mult=0.5), mx.sym.var(NAMES[2], wd_mult=2)])
    optimizer = mx.optimizer.create(
        name, param_idx2name=dict(enumerate(NAMES)), sym=graph, begin_num_update=2, **settings
    )
    optimizer.set_lr_mult({1: 2, NAMES[2]: 0.25})
    weights, updater = _weights(mx, random), mx.optimizer.get_updater(optimizer)
    for _ in range(20):
        for index, grad in enumerate(_weights(mx, random)):
            updater(index, grad, weights[index])
    return [each.asnumpy().ravel().tolist() for each in weights]


def rates(mx, name, settings):
    scheduler = getattr(mx.lr_scheduler, name)(**settings)
    return [[scheduler(step) for step in range(21)]]


def scheduled(mx, optimizer, settings, name, schedule):
    """The libraries differ in which rate wins, so MXNet gets the winner in both places."""
    if mx.__name__ == "mxnet":
        rate = settings.get("learning_rate", schedule["base_lr"]) if "Factor" in name else schedule["base_lr"]
        settings, schedule = dict(settings, learning_rate=rate), dict(schedule, base_lr=rate)
    return with_trainer(mx, optimizer, dict(settings, lr_scheduler=getattr(mx.lr_scheduler, name)(**schedule)))


def with_both_rates(mx, name):
    schedule = mx.lr_scheduler.FactorScheduler(3, 0.5, base_lr=0.1)
    return with_trainer(mx, name, dict(DRESSED, lr_scheduler=schedule))


def _accumulates(own):
    """MXNet's running sum is the gradient buffer itself, which a Trainer's next backward overwrites."""
    return "batch_scale" in own


RUNS = [
    *[(with_trainer, name, own | more) for name, own in OPTIMIZERS for more in ({}, DRESSED) if not _accumulates(own)],
    *[(with_updater, name, own | DRESSED) for name, own in OPTIMIZERS],
    *[(with_trainer, name, own | DRESSED | dict(multi_precision=True), "float16")
      for name, own in OPTIMIZERS if name in ("sgd", "nag", "adam", "rmsprop")],
    *[(with_trainer, name, DRESSED, "float32", 2) for name in ("sgd", "adam")],
    *[(rates, *each) for each in SCHEDULERS],
    *[(scheduled, name, own, *each) for name, own in [("sgd", {}), ("sgd", DRESSED), ("adam", {})]
      for each in SCHEDULERS[1::3]],
    *[(scheduled, name, {}, *SCHEDULERS[1]) for name in dict(OPTIMIZERS)],
    *[(with_both_rates, name) for name in ("sgd", "adam", "adagrad", "ftrl")],
]  # fmt: skip

if __name__ == "__main__":
    import mxnet

    print("\n" + json.dumps([function(mxnet, *arguments) for function, *arguments in RUNS]))
