"""`np.random` and the detection operators on the GPU, against the CPU."""

import pytest

from ndgrad import nd, np, npx
from tests.core.support import run_python
from tests.gpu.support import assert_devices_agree, needs_emulator
from tests.optable.detection import boxes
from tests.optable.spec import normal, uniform

SIZE = 600
random = np.random


@pytest.mark.parametrize(
    "draw",
    [
        lambda: random.uniform(np.zeros(1), 3, SIZE),
        lambda: random.normal(np.ones(1), 3, SIZE),
        lambda: random.gumbel(size=SIZE) + random.logistic(size=SIZE) + random.weibull(2, SIZE),
        lambda: random.beta(0.3, 2, SIZE),
        lambda: random.multivariate_normal([0, 1], [[2, 1], [1, 2]], SIZE),
    ],
)
def test_a_seed_gives_the_same_values_on_both_devices(draw):
    assert_devices_agree(draw, tolerance=2e-6)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: random.randint([5, 2**30], size=(SIZE, 2)),
        lambda: random.multinomial(5, [0.2, 0.3, 0.5], SIZE) + random.multinomial(500, [0.2, 0.3, 0.5], SIZE),
        lambda: random.choice(SIZE, 99, False) + random.choice(SIZE, 99, False, np.ones(SIZE) / SIZE),
        lambda: npx.random.bernoulli(0.3, size=SIZE),
    ],
)
def test_a_seed_gives_the_same_counts_on_both_devices(draw):
    assert_devices_agree(draw)


def test_suppression_of_rows_longer_than_a_block():
    inputs = uniform(0, 1, 2, 3, SIZE), normal(2, 4 * SIZE), boxes(1, SIZE)
    assert_devices_agree(nd.contrib.MultiBoxDetection, *inputs, tolerance=1e-12)


@needs_emulator
def test_no_kernel_lacks_a_barrier():
    command = ["-m", "pytest", "-qx", "-p", "no:cacheprovider", "--context=gpu", __file__, "-k", "suppression"]
    done = run_python(*command, CUDA_EMULATOR_REVERSE="1")
    assert done.returncode == 0, done.stdout[-3000:]
