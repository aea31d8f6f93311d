"""Lists, ranges, numbers and NumPy's arrays beside ours."""

import array
import collections

import numpy
import pytest

from ndgrad import np

ODD = 2**24 + 1  # which float32 cannot hold


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64"])
def test_a_fraction_in_a_list_of_integer_arrays_is_kept(dtype):
    assert np.array([[np.ones((), dtype), 1.5], [-2, 300]]).tolist() == [[1, 1.5], [-2, 300]]


def test_the_elements_of_a_vector_serve_as_arrays_without_axes():
    x = np.array([3, 1, 2])
    results = np.stack(x), np.stack(x.as_nd_ndarray()), np.choose([2, 0], x), np.select(x < 3, x), np.stack(range(2))
    assert [each.tolist() for each in results] == [[3, 1, 2], [3, 1, 2], [2, 3], 1, [0, 1]]
    assert np.ravel_multi_index(x.astype("int64"), (4, 4, 4)).tolist() == 54
    with pytest.raises(ValueError, match="0-d"):
        np.concatenate(x)


@pytest.mark.parametrize("other", [range(3), array.array("d", [0, 1, 2]), collections.deque([0, 1, 2])])
def test_any_sequence_of_numbers_is_an_operand(other):
    x = np.ones(3)
    assert ((x == other).tolist(), (other - x).tolist()) == ([False, True, False], [-1, 0, 1])


@pytest.mark.parametrize("kind", [list, numpy.array])
def test_integers_are_compared_exactly(kind):
    x, other = np.array([ODD, ODD], "int64"), kind([float(ODD), ODD - 0.5])
    assert ((x == other).tolist(), (x > other).tolist()) == ([True, False], [False, True])


def test_a_numpy_array_keeps_its_precision_beside_masks_and_positions():
    host, flags = numpy.array([0.1, 1e300]), np.ones(2) > 0
    results = np.where(flags, host, 0), np.take(host, np.arange(2, dtype="int64")), host * flags
    assert [each.tolist() for each in results] == [host.tolist()] * 3
    assert (np.ones(1) * host[:1]).dtype == "float32"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_numpy_array_is_not_narrowed_to_float16(dtype):
    assert (np.ones(1, "float16") * numpy.array([1e5], dtype)).tolist() == [1e5]


def test_an_elementwise_result_broadcasts_into_out():
    out = np.zeros((2, 2))
    assert np.add(np.arange(2), 1, out=out).tolist() == [[1, 2], [1, 2]]
    assert np.ldexp(3, 1, out=out).tolist() == [[6, 6], [6, 6]]
    for refused in lambda: np.sum(out, 0, out=out), lambda: np.exp(np.ones(3), out=out):
        with pytest.raises(ValueError, match="shape"):
            refused()
    assert out.tolist() == [[6, 6], [6, 6]]
