import pytest

from tests.programs.check import check

BATCH = 50


@pytest.mark.parametrize("first", range(0, 400, BATCH))
def test_random_programs(first):
    assert sum(check(seed, ["hybridized", "bound"])["programs"] for seed in range(first, first + BATCH)) == BATCH
