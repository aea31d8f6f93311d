import numpy as np

from ndgrad import nd

STYPES = "row_sparse", "csr"
X = np.float32([[0, 0.5, 0, -2], [0, 0, 0, 0], [3, 0, 1, 0]])


def sparse(stype, values=X):
    return nd.array(values, dtype=values.dtype).tostype(stype)


def holes(*shape, density=0.3, dtype="float32", seed=0):
    numbers = np.random.default_rng([seed, *shape])
    return (numbers.standard_normal(shape) * (numbers.random(shape) < density)).astype(dtype)


def check(array, stype, values, tolerance=0):
    assert array.stype == stype
    assert array.shape == np.shape(values)
    np.testing.assert_allclose(array.asnumpy(), values, rtol=tolerance, atol=tolerance)
