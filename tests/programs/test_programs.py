import pytest

import ndgrad as mx
from tests.programs.check import check

BATCH = 50


@pytest.mark.parametrize("first", range(0, 1000, BATCH))
def test_random_programs(first):
    compiles = first < 100 or mx.current_context().device_type == "cpu"  # a GPU needs nvcc for each new chain
    modes = ["hybridized", "bound"] * compiles
    assert sum(check(seed, modes)["programs"] for seed in range(first, first + BATCH)) == BATCH
