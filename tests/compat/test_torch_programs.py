from tests.programs.check import check


def test_random_programs():
    assert sum(check(seed, ["torch"])["torch against eager"] for seed in range(1000, 1500)) == 500
