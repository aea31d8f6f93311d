"""Memory stays flat over 100,000 training steps."""

import gc
import sys

import pytest

from ndgrad import autograd, gluon, nd
from ndgrad._core.storage import SANITIZED, memory_stats
from ndgrad.gluon import nn
from tests.limits.support import in_child, needs_proc, process_bytes, stack_of, trainer_of
from tests.optable.spec import normal

pytestmark = [pytest.mark.cpu_only, needs_proc, pytest.mark.skipif(SANITIZED, reason="ASan holds on to freed memory")]


def train(hybrid):
    """Without the cycle collector, so that a cycle in each step would show too."""
    net, loss = stack_of(hybrid, nn.Dense(16, "tanh"), nn.Dropout(0.1), nn.Dense(1)), gluon.loss.L2Loss()
    loss.hybridize(hybrid)
    trainer, x = trainer_of(net), nd.array(normal(8, 4))
    label = x.sum(axis=1)

    def held_after(steps):
        for _ in range(steps):
            with autograd.record():
                losses = loss(net(x), label)
            losses.backward()
            trainer.step(8)
        assert float(losses.mean()) < 0.5
        return sum(memory_stats()), sys.getallocatedblocks(), process_bytes()[1]

    gc.disable()
    early, late = held_after(2000), held_after(100_000)
    arrays, objects, resident = (after - before for before, after in zip(early, late, strict=True))
    assert arrays == 0 and objects < 1000 and resident < 500_000  # 5 bytes a step


@pytest.mark.parametrize("hybrid", [False, True])
def test_memory_is_flat(hybrid):
    in_child(train, hybrid, OMP_NUM_THREADS="1")
