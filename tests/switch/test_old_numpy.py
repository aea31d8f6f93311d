"""The habits of NumPy 1 that the switch brings back. Each program also passes on NumPy 1.23 by itself."""

import pytest

from tests.core.support import run_alone, run_python
from tests.switch.test_import import switched

pytestmark = pytest.mark.cpu_only
HABITS = r"""
    import math, numpy as np
    from numpy import *
    from numpy.lib import pad
    from numpy.lib.arraysetops import in1d, union1d
    from numpy.lib.function_base import average

    def raises(kind, function, *args):
        try:
            function(*args)
        except kind:
            return True

    class Own(np.ndarray): ...

    one = np.full((1, 1), 2.5, "float32")
    assert type(one) is np.ndarray and (float(one), int(one), "%.1f" % one, math.sqrt(one * 10)) == (2.5, 2, "2.5", 5)
    assert float(one.view(Own)) == float(np.matrix(one)) == float(one.view(np.recarray)) == one.__float__() == 2.5
    assert int(np.array([2**62 + 1])) == 2**62 + 1
    assert all([raises(TypeError, kind, np.ones(size)) for kind in (float, int) for size in (0, 2)])
    assert one and not one[one < 0] and not one[:0].view(Own) and raises(ValueError, np.ones(2).__bool__)
    total = np.zeros(2)
    total[1] = one[0]
    assert total.tolist() == [0, 2.5]

    found = np.fromstring(b"\x01\x02\x03", np.uint8, 2)
    found += 1
    assert found.tolist() == [2, 3] and np.fromstring("1, 2", int, sep=",").tolist() == [1, 2]
    assert np.fromstring(one.tostring(), dtype="float32") == 2.5 and one[0, 0].tostring() == one.tobytes()

    assert np.zeros(1, np.int).dtype == "int64" and np.float is float and product([2, 3]) == 6 and NaN != NaN
    assert in1d([[1], [2]], [2]).tolist() == [False, True] and np.lib.arraysetops.union1d is union1d is np.union1d
    assert average is np.average and pad is np.pad and np.linalg.linalg.norm is np.linalg.norm
    assert np.asfarray([1], "int32").dtype == "float64" and np.msort([[2], [1]]).tolist() == [[1], [2]]
    assert np.math is math and issubclass(np.VisibleDeprecationWarning, Warning) and np.float16 in np.sctypes["float"]
    assert not hasattr(np, "absent") and not hasattr(np.lib, "absent")

    grid = np.zeros((2, 2), "<i2")
    grid.itemset(1, 5), grid.itemset((1, 0), 6), grid.itemset(1, 1, 7)
    assert grid.tolist() == [[0, 5], [6, 7]] and raises(ValueError, grid.itemset, 3)
    assert grid.ptp(axis=0).tolist() == [6, 2] and grid.newbyteorder()[0, 1] == 5 * 256
    print("kept")
"""


def test_the_switch_brings_them_back():
    assert switched(HABITS) == "kept"


def test_nothing_changes_without_it():
    state = "print(sorted(vars(np.ndarray)), sorted(np.__all__), type(np.fromstring), np.__getattr__.__module__)"
    with_all = f"import ndgrad.__main__; [getattr(mx, name) for name in mx.__all__]; {state}"
    assert run_alone(with_all) == run_python("-c", f"import numpy as np; {state}").stdout.strip()
