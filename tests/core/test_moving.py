"""Copies, casts and picks, at the sizes and strides where their loops change."""

import itertools

import numpy as np
import pytest

import ndgrad
from ndgrad import autograd, nd
from ndgrad._core.dtypes import TABLE, as_dtype

DTYPES = [as_dtype(row.name) for row in TABLE]
WORDS = ["uint8", "float16", "float32", "float64"]


def numbered(shape, dtype):
    return np.random.default_rng(0).integers(0, 127, shape).astype(dtype)


def ours(a):
    return ndgrad.np.array(a, dtype=a.dtype)


def assert_same(result, expected):
    np.testing.assert_array_equal(result.asnumpy(), expected, strict=True)


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", WORDS)
@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 8, 16, 17, 32, 67, 128, 131])
def test_strided_copies(width, dtype):
    for shape in (3, 37, width), (70, 2, 3, width):
        a = numbered(shape, dtype)
        x = ours(a)
        for axis in range(a.ndim):
            assert_same(ndgrad.np.flip(x, axis), np.flip(a, axis))
            assert_same(ndgrad.np.roll(x, 1, axis), np.roll(a, 1, axis))
            assert_same(ndgrad.np.repeat(x, 3, axis), np.repeat(a, 3, axis))
            assert_same(ndgrad.np.moveaxis(x, axis, -1), np.moveaxis(a, axis, -1))
            assert_same(ndgrad.np.moveaxis(x, -1, axis), np.moveaxis(a, -1, axis))
        for step in 2, 3, 4:
            assert_same(x[..., ::step], a[..., ::step])
        assert_same(ndgrad.np.tile(x, (2, 2)), np.tile(a, (2, 2)))
        assert_same(ndgrad.np.repeat(x[0], width), np.repeat(a[0], width))
        assert_same(ndgrad.np.pad(x, 2, "edge"), np.pad(a, 2, "edge"))


@pytest.mark.parametrize("source", DTYPES)
def test_casts_between_all_dtypes(source):
    for target, length in itertools.product(DTYPES, (5, 1061)):
        a = numbered(length, source)
        assert_same(ours(a).astype(target), a.astype(target))


@pytest.mark.parametrize("source", [*DTYPES, ">f8", "uint16"])
def test_large_arrays_from_and_to_numpy(source):
    a = numbered((3, 90_001), source)
    a.flags.writeable = False
    for target in "float16", "float32", "int32":
        assert_same(nd.array(a, dtype=target), a.astype(target))
    assert_same(nd.array(a.T), a.T.astype("float32"))


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ["sum", "max", "min", "norm"])
@pytest.mark.parametrize(
    "shape, axis", [((20_001,), 0), ((300, 37), 1), ((301, 3), 0), ((131, 2100), 0), ((5, 70, 9), (0, 2)), ((9, 3), 1)]
)
def test_float16_is_reduced_as_float32(name, shape, axis):
    x = nd.array(np.random.default_rng(0).normal(size=shape), dtype="float16")
    wide = getattr(nd, name)(x.astype("float32"), axis=axis)
    assert_same(getattr(nd, name)(x, axis=axis), wide.asnumpy().astype("float16"))


@pytest.mark.parametrize("count", [1, 7])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_take_along_axis_and_its_gradient(axis, count):
    a = numbered((61, 59, 57), "float32")
    shape = a.shape[:axis] + (count,) + a.shape[axis + 1 :]
    index = np.random.default_rng(1).integers(-a.shape[axis], a.shape[axis], shape)
    x = ours(a)
    x.attach_grad()
    with autograd.record():
        picked = ndgrad.np.take_along_axis(x, ours(index), axis)
    picked.backward()
    assert_same(picked, np.take_along_axis(a, index, axis))
    times_picked, places = np.zeros_like(a), list(np.indices(shape))
    places[axis] = index
    np.add.at(times_picked, tuple(places), 1)
    assert_same(x.grad, times_picked)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_the_first_bad_index_of_many_is_named(dtype):
    index = np.zeros(60_000, dtype)
    index[[20_000, 50_000]] = 5, 9
    with pytest.raises(IndexError, match="index 5"):
        nd.take(nd.zeros(5), nd.array(index, dtype=dtype), mode="raise")


@pytest.mark.parametrize("count", [2, 256, 257, 30_001])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_evenly_spaced_numbers_are_rounded_once(count, dtype):
    for module, endpoint in itertools.product((nd, ndgrad.np), (True, False)):
        expected = np.linspace(-0.3, 7.1, count, endpoint).astype(dtype)
        assert_same(module.linspace(-0.3, 7.1, count, endpoint, dtype=dtype), expected)
    assert_same(nd.arange(-5, 2 * count - 5, 2, dtype=dtype), np.arange(-5, 2 * count - 5, 2).astype(dtype))
