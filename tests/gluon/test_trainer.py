import copy
import pickle

import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, lr_scheduler, nd
from ndgrad.base import MXNetError
from tests.gluon.test_optimizer import BUILT_IN, values
from tests.optable.spec import normal


def parameters(names=("a", "b"), shape=(2,), ctx=None, **settings):
    made = [gluon.Parameter(name, shape=shape, init="ones", **settings) for name in names]
    for each in made:
        each.initialize(ctx=ctx)
    return made


def backward(params, slope=1):
    with autograd.record():
        losses = [each * slope * (at + 1) for param in params for at, each in enumerate(param.list_data())]
    autograd.backward(losses)


def weights(params):
    return values(*[each for param in params for each in param.list_data()])


def test_scale_clipping_decay_and_multipliers():
    a, b = params = parameters()
    trainer = gluon.Trainer([a, b, a], "sgd", dict(learning_rate=0.5, wd=0.25, rescale_grad=2, clip_gradient=3))
    b.lr_mult, b.wd_mult = 2, 0
    backward(params, nd.array([2, 100]))
    trainer.step(4)
    assert weights(params) == [[0.375, -0.625], [0, -2]]
    assert values(a.grad()) == [[2, 100]]
    trainer.set_learning_rate(0.125)
    assert (trainer.learning_rate, trainer._scale, trainer._params) == (0.125, 2, params)


def test_a_stale_gradient_raises_and_changes_nothing():
    params = parameters() + parameters(["frozen"], grad_req="null")
    trainer = gluon.Trainer(params, "sgd", dict(learning_rate=1))
    backward(params[:1])
    with pytest.raises(UserWarning, match="'b'"):
        trainer.step(1)
    assert (weights(params), trainer.optimizer.num_update) == ([[1, 1]] * 3, 0)
    trainer.step(1, ignore_stale_grad=True)
    assert weights(params) == [[0, 0], [1, 1], [1, 1]]
    with pytest.raises(UserWarning, match="'a'"):
        trainer.step(1)


def test_a_deferred_parameter():
    [late] = params = parameters(["late"], (0,), allow_deferred_init=True)
    trainer = gluon.Trainer(params, "sgd", dict(learning_rate=1, momentum=0.5))
    with pytest.raises(gluon.DeferredInitializationError, match="late"):
        trainer.step(1)
    trainer.step(1, ignore_stale_grad=True)
    late.set_data(nd.ones(3))
    backward(params)
    trainer.step(1)
    assert weights(params) == [[0] * 3]


def test_master_weights_keep_small_steps():
    params = parameters(dtype="float16")
    trainer = gluon.Trainer(params, "sgd", dict(learning_rate=2**-14, multi_precision=True))
    for _ in range(16):
        backward(params)
        trainer.step(1)
    assert weights(params) == [[1 - 2**-10] * 2] * 2


@pytest.mark.parametrize("kvstore", ["device", "local", None])
def test_gradients_are_summed_over_contexts(kvstore):
    [param] = params = parameters(["a"], (1,), [mx.current_context(), mx.cpu(1)])
    trainer = gluon.Trainer(params, "sgd", dict(learning_rate=1), kvstore)
    backward(params)
    trainer.step(1)
    assert (weights(params), values(*param.list_grad())) == ([[-2]] * 2, [[1], [2]])
    backward(params)
    trainer.allreduce_grads()
    assert values(*param.list_grad()) == [[3]] * 2
    for each in param.list_grad():
        each *= 2
    trainer.update(1)
    assert weights(params) == [[-8]] * 2
    with autograd.record():
        loss = param.data(mx.cpu(1)) * 5
    loss.backward()
    trainer.step(1, ignore_stale_grad=True)
    assert weights(params) == [[-13]] * 2
    backward(params)
    gluon.Trainer(params, "sgd", dict(learning_rate=1), kvstore, update_on_kvstore=False).step(1)
    assert (weights(params), values(*param.list_grad())) == ([[-16]] * 2, [[3]] * 2)


def test_states_follow_a_parameter_to_another_context():
    params = parameters(["a"], (1,), mx.cpu(1))
    trainer = gluon.Trainer(params, "sgd", dict(learning_rate=1, momentum=0.5))
    for _ in range(2):
        backward(params)
        trainer.step(1)
        params[0].reset_ctx(mx.current_context())
    assert weights(params) == [[-1.5]]


@pytest.mark.parametrize(
    "arguments, text",
    [
        (dict(kvstore="dist_async"), "dist_async"),
        (dict(compression_params=dict(type="2bit")), "compression"),
        (dict(params=[nd.ones(1)]), "NDArray"),
        (dict(optimizer=mx.optimizer.SGD(), optimizer_params=dict(wd=1)), "optimizer_params"),
    ],
)
def test_bad_arguments(arguments, text):
    with pytest.raises(MXNetError, match=text):
        gluon.Trainer(**dict(params=[], optimizer="sgd") | arguments)


def train(trainer, steps):
    for step in steps:
        mx.random.seed(step)
        backward(trainer._params, nd.array(normal(2, key=step), dtype=trainer._params[0].dtype))
        trainer.step(3)
    return weights(trainer._params)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_resuming_is_exact(name, dtype, tmp_path):
    settings = dict(wd=0.1, multi_precision=True, lr_scheduler=lr_scheduler.FactorScheduler(2, 0.9, warmup_steps=2))
    settings |= dict(momentum=0.9) if name in ("sgd", "nag", "dcasgd", "lars", "lbsgd") else {}
    settings |= dict(lbsgd=dict(batch_scale=2), lars=dict(eta=1), groupadagrad=dict(wd=0)).get(name, {})
    like = dict(dtype=dtype, shape=(1, 2))  # GroupAdaGrad takes only matrices
    first = gluon.Trainer({each.name: each for each in parameters(["l9_w", "l10_w"], **like)}, name, settings)
    halfway = train(first, range(5))
    first.save_states(tmp_path / "states")
    second = gluon.Trainer({each.name: each for each in parameters(["l11_w", "l12_w"], **like)}, name)
    second.load_states(tmp_path / "states")
    for old, new in zip(first._params, second._params, strict=True):
        new.set_data(old.data())
    third = copy.deepcopy(first)
    assert train(first, range(5, 12)) == train(second, range(5, 12)) == train(third, range(5, 12)) != halfway


class Halved:
    def __init__(self):
        self.inner = lr_scheduler.FactorScheduler(1, 0.5, base_lr=1)

    def __call__(self, step):
        return self.inner(step) / 2


def test_a_users_scheduler_is_filled_in(tmp_path):
    first, second = (gluon.Trainer(parameters(), "sgd", dict(lr_scheduler=Halved())) for _ in range(2))
    train(first, range(3))
    first.save_states(tmp_path / "states")
    second.load_states(tmp_path / "states")
    assert (second.optimizer.lr_scheduler.inner.count, second.learning_rate) == (2, 0.125)
    with pytest.raises(MXNetError, match="Halved"):
        gluon.Trainer(parameters(), "sgd").load_states(tmp_path / "states")


@pytest.mark.parametrize(
    "text, name, settings, change",
    [
        ("does not hold the states", "adam", {}, lambda data: pickle.dumps(({}, None))),
        ("damaged", "adam", {}, lambda data: data[:-9]),
        ("damaged", "adam", {}, lambda data: data[:-9] + b"\1" + data[-8:]),
        ("format 3", "adam", {}, lambda data: data[:16] + b"\3" + data[17:]),
        ("SGD, not of Adam", "sgd", {}, bytes),
        ("'c' stands for 'b'", "adam", dict(names="ac"), bytes),
        ("'b' has no match", "adam", dict(names="a"), bytes),
        ("'a' has shape", "adam", dict(shape=(3, 2)), bytes),
        ("'a' is float32", "adam", dict(dtype="float64"), bytes),
    ],
)
def test_wrong_states_are_refused(text, name, settings, change, tmp_path):
    path = tmp_path / "file"
    other, trainer = gluon.Trainer(parameters(**settings), name), gluon.Trainer(parameters(), "adam")
    train(other, range(1))
    train(trainer, range(2))
    other.save_states(path)
    path.write_bytes(change(path.read_bytes()))
    before = trainer._updaters[0].get_states(True)
    with pytest.raises(MXNetError, match=f"file: .*{text}"):
        trainer.load_states(path)
    assert trainer._updaters[0].get_states(True) == before


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    trainer, path = gluon.Trainer(parameters(), "sgd"), tmp_path / "states"
    path.write_bytes(b"earlier")
    trainer._updaters[0].states[0] = object()
    with pytest.raises(MXNetError, match="cannot save"):
        trainer.save_states(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"earlier", [path])


def test_update_takes_a_reduction_made_by_hand_once():
    [param] = params = parameters(["a"], (1,), [mx.current_context(), mx.cpu(1)])
    trainer = gluon.Trainer(params, "sgd", dict(learning_rate=1), update_on_kvstore=False)
    backward(params)
    with pytest.raises(ValueError, match=r"'a' differ between .* call allreduce_grads"):
        trainer.update(1)
    assert weights(params) == [[1]] * 2
    for each in param.list_grad():
        each[:] = 3
    trainer.update(1)
    assert weights(params) == [[-2]] * 2
