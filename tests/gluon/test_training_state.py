"""What an optimizer keeps for each of its users, its schedule, and gradients that are summed once."""

import copy

import pytest

import ndgrad as mx
from ndgrad import gluon, lr_scheduler, nd, optimizer
from ndgrad.base import MXNetError
from tests.gluon.test_optimizer import BUILT_IN
from tests.gluon.test_trainer import backward, parameters, weights


@pytest.mark.parametrize("name", ["adam", "nadam", "lars", "lbsgd"])
def test_trainers_that_share_an_optimizer_step_as_with_their_own(name, tmp_path):
    def train(shared):
        settings = dict(rescale_grad=0.5, wd=0.1) | (dict(batch_scale=2) if name == "lbsgd" else {})
        schedules = [lr_scheduler.FactorScheduler(2, 0.5, base_lr=0.25) for _ in range(2)]
        rules = [optimizer.create(name, lr_scheduler=each, **settings) for each in schedules]
        groups = parameters(["a"]), parameters(["b", "c"], (3,), lr_mult=0.5, wd_mult=0)
        trainers = [gluon.Trainer(each, rules[0 if shared else at]) for at, each in enumerate(groups)]
        for step in range(6):
            for at, trainer in enumerate(trainers):
                backward(trainer._params, step + 1)
                trainer.step(at + 2)
            if step == 2:
                trainers = copy.deepcopy(trainers)
                trainers[0].save_states(tmp_path / "states")
                trainers[0].load_states(tmp_path / "states")
        return [weights(each._params) for each in trainers]

    if name == "lbsgd":  # it asks for the rate before it counts, so the second user sees the schedule a step ahead
        assert train(True)[0] == train(False)[0]
    else:
        assert train(True) == train(False)


def test_a_later_trainer_goes_on_with_the_schedule_and_starts_its_counts():
    rule, moves = optimizer.Adam(lr_scheduler=lr_scheduler.FactorScheduler(1, 0.5, base_lr=1)), []
    for _ in range(2):
        params = parameters(["a"], (1,))
        trainer = gluon.Trainer(params, rule)
        for _ in range(2):
            backward(params)
            trainer.step(8)
        moves.append(1 - params[0].data().asscalar())
    assert moves == pytest.approx([1 + 0.5, 0.25 + 0.125], 1e-4)


def test_a_shared_optimizer_has_one_rate():
    rule = optimizer.SGD()
    first, second = (gluon.Trainer(parameters(), rule) for _ in range(2))
    first.set_learning_rate(2)
    assert (second.learning_rate, first.optimizer, second.optimizer) == (2, rule, rule)
    assert list(first.optimizer.param_dict.values()) == first._params


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_default_rate_leaves_a_given_base_lr(name):
    schedule = lr_scheduler.FactorScheduler(5, base_lr=0.75)
    assert optimizer.create(name, lr_scheduler=schedule).learning_rate == 0.75
    both = optimizer.create(name, lr_scheduler=schedule, learning_rate=0.001)
    assert both.learning_rate == (0.75 if name == "ftrl" else 0.001)  # as in MXNet


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_given_rate_replaces_a_default_base_lr(name):
    schedule = lr_scheduler.FactorScheduler(5)
    assert optimizer.create(name, lr_scheduler=schedule, learning_rate=0.25).learning_rate == 0.25


def test_a_default_rate_replaces_a_default_base_lr():
    assert optimizer.Adam(lr_scheduler=lr_scheduler.FactorScheduler(5)).learning_rate == 0.001


@pytest.mark.parametrize("kind", ["FactorScheduler", "PolyScheduler", "CosineScheduler"])
def test_a_given_rate_rules_the_whole_schedule(kind):
    given, wanted = (getattr(lr_scheduler, kind)(8, warmup_steps=3, **own) for own in ({}, dict(base_lr=2)))
    first, second = (optimizer.SGD(learning_rate=each, lr_scheduler=given) for each in (2, 4))
    assert [first.lr_scheduler(at) for at in range(9)] == [wanted(at) for at in range(9)]
    assert second.lr_scheduler(3) == 4


@pytest.mark.parametrize("kind, rate", [("FactorScheduler", 2), ("PolyScheduler", 0.5), ("CosineScheduler", 0.5)])
def test_which_of_two_given_rates_wins(kind, rate):
    schedule = getattr(lr_scheduler, kind)(8, base_lr=0.5)
    assert optimizer.SGD(learning_rate=2, lr_scheduler=schedule).learning_rate == rate


@pytest.mark.parametrize("kind, step", [("FactorScheduler", 2), ("MultiFactorScheduler", [2, 4, 6])])
def test_a_schedule_can_go_back(kind, step):
    schedule = getattr(lr_scheduler, kind)(step, 0.5, base_lr=1)
    assert [schedule(at) for at in (7, 0, 3, 6, 4, 5, 2)] == [0.125, 1, 0.5, 0.25, 0.5, 0.25, 1]


def on_two_contexts(**settings):
    params = parameters(["a"], (1,), [mx.current_context(), mx.cpu(1)], **settings)
    return params, gluon.Trainer(params, "sgd", dict(learning_rate=1))


@pytest.mark.parametrize("calls", ["brs", "brrs", "brbs", "brbrs", "brru", "brsbs"])
def test_gradients_are_summed_once(calls):
    params, trainer = on_two_contexts()
    actions = dict(b=lambda: backward(params), r=trainer.allreduce_grads)
    actions |= dict(s=lambda: trainer.step(1), u=lambda: trainer.update(1))
    for each in calls:
        actions[each]()
    assert weights(params) == [[1 - 3 * max(calls.count("s"), 1)]] * 2
    with pytest.raises(UserWarning, match="has not written"):
        trainer.step(1)


def test_a_step_takes_the_sum_as_it_was_edited():
    params, trainer = on_two_contexts()
    backward(params)
    trainer.allreduce_grads()
    for each in params[0].list_grad():
        each[:] = nd.clip(each, -2, 2)
    trainer.step(1)
    assert weights(params) == [[-1]] * 2


def test_adding_to_a_sum_is_refused():
    params, trainer = on_two_contexts(grad_req="add")
    backward(params)
    trainer.allreduce_grads()
    backward(params)
    with pytest.raises(MXNetError, match="since allreduce_grads"):
        trainer.step(1)
    params[0].zero_grad()
    backward(params)
    trainer.step(1)
    assert weights(params) == [[-2]] * 2


def test_one_trainer_steps_by_the_sum_of_another():
    params, trainer = on_two_contexts()
    backward(params)
    gluon.Trainer(params, "sgd").allreduce_grads()
    trainer.step(1, ignore_stale_grad=True)
    assert weights(params) == [[-2]] * 2


def test_a_pickled_trainer_without_counts_of_its_own_takes_those_of_its_optimizer():
    trainer = gluon.Trainer(parameters(), "adam")
    for _ in range(2):
        backward(trainer._params)
        trainer.step(1)
    updater = object.__new__(optimizer.Updater)
    updater.__setstate__(dict(optimizer=copy.deepcopy(trainer.optimizer), states=trainer._updaters[0].states))
    updater(0, nd.ones(2), nd.ones(2))
    assert (updater.optimizer._index_update_count, updater.optimizer.num_update) == ({0: 3, 1: 2}, 3)
