"""Loss scaling, alone and on several ranks."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.contrib import amp
from tests.distributed.support import job, needs_mpi, succeeded
from tests.precision.support import error, normal


def model(optimizer="sgd", scaled=True, hybrid=False, rate=0.1):
    mx.random.seed(0)
    net = gluon.nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(gluon.nn.Dense(5, "tanh", in_units=3), gluon.nn.Dense(2, in_units=5))
    net.initialize(mx.init.Xavier())
    net.hybridize(hybrid)
    trainer = gluon.Trainer(net.collect_params(), optimizer, dict(learning_rate=rate))
    if scaled:
        amp.init_trainer(trainer)
    return net, trainer


def backward(net, trainer, factor=0.01, key=0):
    with autograd.record():
        loss = net(normal(4, 3, key=key)).square().sum() * factor
        if trainer._amp_loss_scaler:
            with amp.scale_loss(loss, trainer) as scaled:
                loss = scaled
    loss.backward()


def weights(net, take=gluon.Parameter.data):
    return nd.concat(*[take(each).reshape(-1) for each in net.collect_params().values()], dim=0)


def change(net, trainer, **settings):
    before = weights(net)
    backward(net, trainer, **settings)
    trainer.step(4)
    return weights(net) - before


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_steps_are_those_of_float32(optimizer, hybrid):
    plain = model(optimizer, False)
    wanted = [change(*plain, key=key) for key in range(5)]
    amp.init()
    scaled = model(optimizer, hybrid=hybrid)
    for key, want in enumerate(wanted):
        assert error(change(*scaled, key=key), want) < 0.01


def test_tiny_gradients_survive():
    want = change(*model(scaled=False, rate=1e7), factor=1e-8)
    amp.init()
    assert error(change(*model(scaled=False, rate=1e7), factor=1e-8), want) > 0.5
    assert error(change(*model(rate=1e7), factor=1e-8), want) < 0.01


def test_an_overflow_skips_the_whole_step_and_the_scale_adapts():
    amp.init()
    net, trainer = model("adam")
    scaler = trainer._amp_loss_scaler
    scaler._scale_seq_len = 3
    assert not change(net, trainer, factor=1e4).asnumpy().any()
    assert (scaler.loss_scale, trainer.optimizer.num_update) == (2**15, 0)
    for scale in 2**15, 2**15, 2**16:
        assert change(net, trainer).asnumpy().all() and scaler.loss_scale == scale


def test_a_forward_pass_that_overflows_is_an_error_in_the_end():
    amp.init()
    net, trainer = model()
    with pytest.raises(mx.MXNetError, match="not finite even with"):
        for _ in range(40):
            change(net, trainer, factor=np.inf)
    assert np.isfinite(weights(net).asnumpy()).all()


@pytest.mark.parametrize("times", [1, 2])
def test_unscaled_gradients_can_be_clipped(times):
    found = []
    for scaled in False, True:
        net, trainer = model(scaled=scaled)
        backward(net, trainer)
        for _ in range(times * scaled):
            amp.unscale(trainer)
        found.append(weights(net, gluon.Parameter.grad))
        gluon.utils.clip_global_norm([each.grad() for each in net.collect_params().values()], 1e-3)
        trainer.step(1)
        found.append(weights(net))
    assert error(found[2], found[0]) < 1e-6 and error(found[3], found[1]) < 1e-6


@pytest.mark.parametrize("unscales", [False, True])
def test_accumulated_gradients(unscales):
    found = []
    for scaled in False, True:
        net, trainer = model(scaled=scaled, rate=10)
        net.collect_params().setattr("grad_req", "add")
        for _ in range(2):
            for key in range(3):
                backward(net, trainer, key=key)
                if scaled and unscales:
                    amp.unscale(trainer)
            trainer.step(12)
            net.collect_params().zero_grad()
        found.append(weights(net))
    assert error(*found) < 1e-6


def test_one_scaled_loss_serves_two_trainers():
    want, (net, _) = change(*model(scaled=False)), model()
    first, second = (gluon.Trainer(layer.collect_params(), "sgd", dict(learning_rate=0.1)) for layer in net)
    amp.init_trainer(first)
    before = weights(net)
    backward(net, first)
    first.step(4)
    second.step(4)
    assert error(weights(net) - before, want) < 1e-4


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_loss_layer_scales_its_own_gradient(hybrid):
    found = []
    for scaled in False, True:
        net, trainer = model(scaled=scaled)
        head = gluon.nn.HybridLambda(lambda F, x, label: F.SoftmaxOutput(x, label))
        head.hybridize(hybrid)
        for _ in range(4):
            with autograd.record():
                loss = head(net(normal(4, 3)), nd.array([0, 1, 1, 0]))
                if scaled:
                    with amp.scale_loss([loss], trainer) as [loss]:
                        pass
            loss.backward()
            trainer.step(4)
        found.append(weights(net))
    assert error(*found) < 1e-6


@pytest.mark.parametrize("loads_first", [False, True])
def test_the_scale_resumes_with_the_states(loads_first, tmp_path):
    amp.init()
    net, trainer = model("adam")
    for factor in 1e4, 1e4, 0.01:
        change(net, trainer, factor=factor)
    trainer.save_states(tmp_path / "states")
    _, resumed = model("adam", scaled=not loads_first)
    resumed.load_states(tmp_path / "states")
    amp.init_trainer(resumed)
    assert resumed._amp_loss_scaler._state() == [2**14, 1]


def test_a_trainer_without_a_scale_is_refused():
    with (
        pytest.raises(mx.MXNetError, match=r"call amp\.init_trainer"),
        amp.scale_loss(normal(1), model(scaled=False)[1]),
    ):
        pass


@needs_mpi
def test_an_overflow_on_one_rank_skips_the_step_on_all():
    source = """
        from ndgrad.contrib import amp
        amp.init()
        net = dense(in_units=2)
        trainer = gluon.Trainer(net.collect_params(), "sgd", dict(learning_rate=1), kvstore=kv)
        amp.init_trainer(trainer)
        seen = []
        for factor in 0.125, 1e4 if kv.rank else 0.125, 0.125:
            with autograd.record(), amp.scale_loss(net(nd.array([[1, kv.rank]])).sum() * factor, trainer) as loss:
                loss.backward()
            trainer.step(1)
            seen.append((net.bias.data().asscalar(), trainer._amp_loss_scaler.loss_scale))
        assert seen == [(-0.25, 2**16), (-0.25, 2**15), (-0.5, 2**15)], seen
        print("done")
    """
    assert succeeded(job(2, source)).count("done") == 2


def in_two_parts(net, trainer, spread):
    with autograd.record():
        hidden = net[0](normal(4, 3))
        cut = hidden.detach()
        cut.attach_grad()
        loss = net[1](cut).square().sum() * 0.01
        with amp.scale_loss(loss, trainer) as scaled:
            scaled.backward()
    hidden.backward(spread(cut.grad))


@pytest.mark.parametrize("spread", [lambda x: x, lambda x: x * 1])
def test_a_backward_pass_in_two_parts(spread):
    want, (net, trainer) = change(*model(scaled=False)), model()
    before = weights(net)
    in_two_parts(net, trainer, spread)
    trainer.step(4)
    assert error(weights(net) - before, want) < 1e-4


@pytest.mark.parametrize("other_scale", [None, 1024.0])
def test_heads_of_different_scales_share_a_pass(other_scale):
    want, pairs = change(*model(scaled=False)), [model(), model(scaled=bool(other_scale))]
    before, heads = weights(pairs[0][0]), []
    if other_scale:
        pairs[1][1]._amp_loss_scaler._loss_scale = other_scale
    for net, trainer in pairs:
        with autograd.record():
            heads.append(net(normal(4, 3)).square().sum() * 0.01)
            if trainer._amp_loss_scaler:
                with amp.scale_loss(heads[-1], trainer) as heads[-1]:
                    pass
    autograd.backward(heads)
    for net, trainer in pairs:
        trainer.step(4)
        assert error(weights(net) - before, want) < 1e-4


def test_a_term_that_is_added_after_scaling_is_refused():
    net, trainer = model()
    with autograd.record(), amp.scale_loss(net(normal(4, 3)).sum(), trainer) as scaled:
        total = scaled + net[0].weight.data().norm()
    with pytest.raises(mx.MXNetError, match="combine them first"):
        total.backward()
