"""What a row cannot say: operators that read their `out`."""

import numpy as np
import pytest

from ndgrad import nd


@pytest.mark.parametrize("check", [nd.all_finite, nd.multi_all_finite])
@pytest.mark.parametrize("before, value, after", [(1, 2, 1), (0, 2, 0), (1, np.inf, 0)])
def test_a_finiteness_flag_carries_on_without_init_output(check, before, value, after):
    flag = nd.array([before])
    assert check(nd.array([1, value]), init_output=False, out=flag) is flag
    assert flag.asscalar() == after
    assert check(nd.ones(2), out=flag).asscalar() == 1
