import ctypes
import gc
import pickle
import struct

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad._core.storage import memory_stats
from tests.core.support import assert_values, run_alone, settled_bytes, variable
from tests.optable.spec import EVERY_DTYPE

pytestmark = pytest.mark.cpu_only
numpy_writes = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.2.5", reason="its DLPack is read-only")


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_memory_is_shared_both_ways(dtype):
    host = np.zeros((3, 2), dtype)
    x = nd.from_numpy(host)
    back = np.from_dlpack(x[1:])
    x[:] = nd.ones((3, 2))
    host[2, 1] = 0
    assert (x.dtype, back.dtype) == (host.dtype, host.dtype)
    assert x.asnumpy().tolist() == host.tolist() == [[1, 1], [1, 1], [1, 0]]
    assert back.tolist() == [[1, 1], [1, 0]]


def test_asarray_copies_unless_told_not_to():
    x = nd.array([1, 2])
    copied, converted, shared = np.asarray(x), np.asarray(x, "int8"), x.__array__(copy=False)
    x += 1
    assert (copied.tolist(), converted.dtype, shared.tolist()) == ([1, 2], np.int8, [2, 3])


def test_each_side_keeps_the_memory_alive_and_then_frees_it():
    before = settled_bytes()
    host, x = np.from_dlpack(nd.ones(1000) * 2), nd.from_numpy(np.full(1000, 3.0))
    nd.zeros(1000).to_dlpack_for_read()
    gc.collect()
    assert (host.sum(), float(x.sum())) == (2000, 3000)
    del host
    assert memory_stats()[0] == before


def test_the_tape_and_copies_are_safe_from_outside_writes():
    host, x = np.array([3, 4], "float32"), variable([1, 2])
    shared = nd.from_numpy(host)
    copies = [shared.copy(), nd.reshape(shared, (2,)), nd.BlockGrad(shared)]
    with autograd.record():
        y = x * shared + x
    host[:] = 9
    y.backward(retain_graph=True)
    assert_values(x.grad, [4, 5])
    with autograd.record():
        y = x + 1
    y.backward(shared)
    host[:] = 0
    assert_values(x.grad, [9, 9])
    for each in copies:
        assert_values(each, [3, 4])


@numpy_writes
def test_an_export_after_forward_does_not_reach_backward():
    x = variable([1, 2])
    gradient = np.from_dlpack(x.grad)
    with autograd.record():
        y = x * x
    np.from_dlpack(x)[:] = 0
    y.backward()
    assert_values(x, [0, 0])
    assert gradient.tolist() == [2, 4]


def test_two_arrays_over_one_memory_may_overlap():
    host = np.arange(3000, dtype="float32")
    nd.from_numpy(host[1:])[:] = nd.from_numpy(host[:-1])
    assert host.tolist() == [0, *range(2999)]


@numpy_writes
def test_read_only_memory_stays_so():
    host = np.ones(2, "float32")
    host.flags.writeable = False
    x = nd.from_numpy(host)
    with pytest.raises(ValueError, match="read-only"):
        x += 1
    assert not x.writable and not np.from_dlpack(x).flags.writeable
    assert (x + 1).writable and x.copy().writable


def test_what_cannot_be_shared_is_refused():
    capsule = nd.ones(2).to_dlpack_for_write()
    assert_values(nd.from_dlpack(capsule), [1, 1])
    for source, message in (capsule, "unused"), (np.ones((2, 3)).T, "contiguous"), (np.ones(2, "int16"), "16 bits"):
        with pytest.raises(mx.MXNetError, match=message):
            nd.from_dlpack(source)
    assert nd.from_numpy(np.ones((2, 3)).T, zero_copy=False).dtype is np.float64


def flags_and_address(capsule):
    """Read at the offsets that dlpack.h gives a DLManagedTensorVersioned."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    start = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return struct.unpack("24xQQ", ctypes.string_at(start, 40))


def test_a_copy_is_flagged_as_one():
    x = nd.ones(100)
    capsules = [x.__dlpack__(max_version=(1, 3), copy=copy) for copy in (None, False, True)]
    flags, addresses = zip(*map(flags_and_address, capsules), strict=True)
    assert flags == (0, 0, 2) and addresses[0] == addresses[1] != addresses[2]


def test_an_empty_array_has_no_address():
    x = nd.ones((0, 3))
    assert flags_and_address(x.__dlpack__(max_version=(1, 0))) == (0, 0)
    assert np.from_dlpack(x).shape == (nd.from_dlpack(x) + 1).shape == (0, 3)


def test_a_long_chain_of_loans_is_freed():
    script = """
        before, x = mx._core.storage.memory_stats()[0], nd.ones(100)
        for _ in range(200_000):
            x = nd.from_dlpack(x)
        del x
        print(mx._core.storage.memory_stats()[0] - before)
    """
    assert run_alone(script) == "0"


def unpickled(host):
    restore, (version, _, *fields) = nd.zeros(host.shape, dtype=bool).__reduce__()
    return restore(*pickle.loads(pickle.dumps((version, host.tobytes(), *fields))))


@pytest.mark.parametrize("imported", [nd.from_numpy, mx.np.array, lambda host: nd.array(host, dtype=bool), unpickled])
def test_any_byte_but_zero_is_true(imported):
    octets = np.array([0, 1, 2, 255], np.uint8)
    assert imported(octets.view(bool)).asnumpy().view(np.uint8).tolist() == [0, 1, 1, 1]
    assert octets.tolist() == [0, 1, 2, 255]
