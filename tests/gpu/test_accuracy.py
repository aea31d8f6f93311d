"""Elementary functions and casts over every magnitude. Most tests of tests/core/test_accuracy.py stay on the host."""

import numpy as np
import pytest

from ndgrad import nd
from tests.core.test_accuracy import BOUNDS, assert_within, samples
from tests.gpu.support import assert_devices_agree

# On a GPU these come from CUDA's library, which is less exact than the host's.
FROM_LIBRARY, LIBRARY_BOUND = {"sin", "cos", "tan", "sinh", "cosh", "log2", "log10", "cbrt", "erf"}, 5


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", BOUNDS)
def test_error_bound(name, dtype):
    (function, bound), x = BOUNDS[name], samples(dtype)
    bound = LIBRARY_BOUND if name in FROM_LIBRARY else bound
    with np.errstate(all="ignore"):
        assert_within(getattr(nd, name)(nd.array(x, dtype=dtype)), function(x.astype(np.longdouble)), bound)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_casts_and_remainders_are_the_cpus(dtype):
    halves, a = np.arange(1 << 16, dtype="uint16").view("float16"), samples(dtype)
    with np.errstate(all="ignore"):
        ties = (halves[1:].astype(dtype) + halves[:-1]) / 2
        x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), a])
    assert_devices_agree(lambda x: x.astype(dtype), halves, backward=False)
    for target in "float16", "int8", "uint8", "int32", "int64", "bool":
        assert_devices_agree(lambda x: x.astype(target), x, backward=False)  # noqa: B023
    assert_devices_agree(nd.modulo, a, np.random.default_rng(1).permutation(a), backward=False)
