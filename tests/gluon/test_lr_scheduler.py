import pytest

from ndgrad import lr_scheduler as schedulers
from ndgrad import optimizer
from ndgrad.base import MXNetError


@pytest.mark.parametrize(
    "scheduler, wanted",
    [
        (schedulers.FactorScheduler(2, 0.5, 0.2, base_lr=1), [1, 1, 1, 0.5, 0.5, 0.25, 0.25, 0.2]),
        (schedulers.MultiFactorScheduler([1, 4], 0.5, base_lr=1), [1, 1, 0.5, 0.5, 0.5, 0.25]),
        (schedulers.PolyScheduler(4, 17, 2, 1), [17, 10, 5, 2, 1, 1]),
        (schedulers.CosineScheduler(3, 5, 1), [5, 4, 2, 1, 1]),
        (schedulers.CosineScheduler(4, 4, warmup_steps=2, warmup_begin_lr=2), [2, 3, 4, 2, 0]),
        (schedulers.PolyScheduler(4, 4, warmup_steps=2, warmup_begin_lr=2, warmup_mode="constant"), [2, 2, 4, 1, 0]),
    ],
)
def test_rates(scheduler, wanted):
    assert [scheduler(step) for step in range(len(wanted))] == pytest.approx(wanted)


def test_a_schedule_can_be_entered_late():
    assert schedulers.FactorScheduler(2, 0.5, base_lr=1)(7) == 0.125
    assert schedulers.MultiFactorScheduler([1, 4, 9], 0.5, base_lr=1)(7) == 0.25
    assert schedulers.CosineScheduler(3, 5, 1)(7) == 1


def test_the_optimizers_rate_becomes_the_base():
    made = optimizer.SGD(learning_rate=2, lr_scheduler=schedulers.FactorScheduler(1, 0.5), begin_num_update=2)
    assert made.learning_rate == 1
    with pytest.raises(UserWarning, match="lr_scheduler"):
        made.set_learning_rate(1)


@pytest.mark.parametrize(
    "name, settings, text",
    [
        ("FactorScheduler", dict(step=0), "step"),
        ("FactorScheduler", dict(step=1, factor=2), "factor"),
        ("MultiFactorScheduler", dict(step=[3, 3]), "increase"),
        ("MultiFactorScheduler", dict(step=3), "list"),
        ("PolyScheduler", dict(max_update=0), "max_update"),
        ("LRScheduler", dict(warmup_steps=-1), "warmup_steps"),
        ("LRScheduler", dict(warmup_begin_lr=1), "warmup_begin_lr"),
        ("LRScheduler", dict(warmup_mode="cubic"), "cubic"),
    ],
)
def test_bad_settings(name, settings, text):
    with pytest.raises(MXNetError, match=text):
        getattr(schedulers, name)(**settings)
