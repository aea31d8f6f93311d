"""The estimator. tests/compat/test_contrib.py compares its events, files and results with MXNet's."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import gluon, nd
from ndgrad.gluon.contrib import estimator as kit


def batches():
    return [(nd.array([[1], [2]]), nd.array([2, 4])), (nd.array([[-1]]), nd.array([-2]))]


def make(rate=0.1):
    net = gluon.nn.Dense(1, use_bias=False, in_units=1)
    trainer = gluon.Trainer(net.collect_params(), "sgd", dict(learning_rate=rate, momentum=0.5))
    return kit.Estimator(
        net, gluon.loss.L2Loss(), initializer=mx.init.Zero(), trainer=trainer, context=mx.current_context()
    )


def weight(estimator):
    return estimator.net.weight.data().asscalar()


def test_fit_steps_and_logs(capsys):
    estimator = make()
    estimator.fit(batches(), batches(), batches=1)
    assert weight(estimator) == pytest.approx(0.5)
    assert estimator.train_metrics[0].get() == ("training l2loss", 5)
    assert "validation l2loss: 2.2500" in capsys.readouterr().out


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    whole, resumed = make(), make()
    whole.fit(batches(), epochs=4)
    make().fit(batches(), epochs=2, event_handlers=kit.CheckpointHandler(tmp_path, max_checkpoints=1))
    assert sorted(each.name for each in tmp_path.iterdir()) == [f"model-epoch1batch4.{x}" for x in ("params", "states")]
    handler = kit.CheckpointHandler(tmp_path, resume_from_checkpoint=True)
    resumed.fit(batches(), epochs=4, event_handlers=handler)
    assert weight(resumed) == weight(whole)
    with pytest.raises(mx.MXNetError, match="already reached"):
        make().fit(batches(), epochs=4, event_handlers=handler)


def test_auto_mode_takes_a_rising_loss_as_worse(tmp_path):
    estimator, first = make(rate=3), make(rate=3)
    monitor = estimator.val_metrics[0]
    stopper = kit.EarlyStoppingHandler(monitor, patience=2)
    estimator.fit(batches(), batches(), 9, [stopper, kit.CheckpointHandler(tmp_path, monitor=monitor, save_best=True)])
    first.fit(batches(), epochs=1)
    assert stopper.stopped_epoch == 2
    np.testing.assert_array_equal(nd.load(str(tmp_path / "model-best.params"))["weight"].asnumpy(), weight(first))


@pytest.mark.parametrize(
    "text, call",
    [
        ("either epochs or batches", lambda: make().fit(batches())),
        ("at least 1", lambda: make().fit(batches(), epochs=-1)),
        ("no batch", lambda: make().fit(iter(batches()), epochs=2)),
        ("EventHandler", lambda: make().fit(batches(), epochs=1, event_handlers=[print])),
        ("loss must be", lambda: kit.Estimator(gluon.nn.Dense(1), print)),
        ("monitor", lambda: kit.EarlyStoppingHandler("loss")),
        ("log_interval", lambda: kit.LoggingHandler("batch")),
    ],
)
def test_refusals(text, call):
    with pytest.raises(mx.MXNetError, match=text):
        call()
