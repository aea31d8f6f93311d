import copy
import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad import test_utils as t
from tests.sparse.support import STYPES, X, check, holes, sparse

each_stype = pytest.mark.parametrize("stype", STYPES)


def test_components():
    matrix, rows = sparse("csr"), sparse("row_sparse")
    parts = [x.asnumpy().tolist() for x in (matrix.data, matrix.indices, matrix.indptr, rows.indices)]
    assert parts == [[0.5, -2, 3, 1], [1, 3, 0, 2], [0, 2, 2, 4], [0, 2]]
    check(rows.data, "default", X[::2])
    matrix.indices[:] = 99
    check(matrix, "csr", X)


def test_indices_are_put_in_order():
    check(nd.sparse.csr_matrix(([1, 2, 4], [2, 0, 2], [0, 3, 3])), "csr", [[2, 0, 5], [0, 0, 0]])
    check(nd.sparse.csr_matrix(([1, 2, 4], ([1, 0, 1], [0, 1, 0]))), "csr", [[0, 2], [5, 0]])
    check(nd.sparse.row_sparse_array(([[1], [2]], [2, 0])), "row_sparse", [[2], [0], [1]])


@pytest.mark.parametrize(
    "source, cause",
    [
        (([1], [3], [0, 1, 1]), "column 3 is outside"),
        (([1], [-1], [0, 1, 1]), "column -1 is outside"),
        (([1], [0.5], [0, 1, 1]), "no whole number"),
        (([1], [0], [0, 1]), "indptr must have 3"),
        (([1], [0], [0, 2, 1]), "must rise"),
        (([1, 2], [0], [0, 1, 1]), "data must have shape"),
        (([1], ([2], [0])), "row 2 is outside"),
        (np.ones((3, 2)), "source has shape"),
    ],
)
def test_a_bad_matrix_is_refused(source, cause):
    with pytest.raises(ValueError, match=cause):
        nd.sparse.csr_matrix(source, shape=(2, 3))


@pytest.mark.parametrize("rows, cause", [([1, 1], "row 1 is stored twice"), ([0, 3], "row 3 is outside")])
def test_bad_rows_are_refused(rows, cause):
    with pytest.raises(ValueError, match=cause):
        nd.sparse.row_sparse_array(([[1], [2]], rows), shape=(3, 1))


def test_scipy():
    scipy = pytest.importorskip("scipy.sparse")
    for kind in scipy.csr_matrix, scipy.coo_array, scipy.csc_matrix, scipy.lil_matrix:
        check(nd.array(kind(X)), "csr", X)
    assert (sparse("csr").asscipy().toarray() == X).all()
    with pytest.raises(TypeError, match="toarray"):
        mx.np.array(scipy.csr_matrix(X))


@each_stype
def test_copies_are_their_own(stype):
    x = sparse(stype)
    copies = [x.copy(), nd.array(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x)), x.astype("float64")]
    copies += [x.copyto(nd.zeros(x.shape, stype=stype)), x.copyto(mx.cpu(1))]
    x *= 2
    check(x, stype, X * 2)
    for each in copies:
        check(each, stype, X)


@each_stype
@pytest.mark.parametrize("other", [*STYPES, "default"])
def test_assignment_keeps_the_storage_type(stype, other):
    x, y = nd.zeros(X.shape, stype=stype), sparse(other)
    x[:] = y
    check(x, stype, X)
    y[:] = x * 2
    check(y, other, X * 2)
    y += x
    x -= y
    check(y, other, X * 3)
    check(x, stype, X * -2)
    assert nd.elemwise_add(y, y, out=x) is x
    check(x, stype, X * 6)
    x[:] = 0
    assert x.data.size == 0
    x[:] = X
    check(x, stype, X)


def test_rows_of_a_matrix():
    x = sparse("csr")
    for key in slice(1, None), slice(2, 1), slice(None, None, -1), [2, 0, -1]:
        check(x[key], "csr", X[key])
    check(x[-1], "csr", X[-1:])
    with pytest.raises(IndexError):
        x[3]


@each_stype
def test_what_needs_one_memory_is_refused(stype):
    x = sparse(stype)
    for call in x.as_np_ndarray, x.to_dlpack_for_read, lambda: x.reshape(-1), lambda: np.from_dlpack(x):
        with pytest.raises((mx.MXNetError, BufferError), match=r"sparse|dense"):
            call()


def test_huge_arrays_cost_by_their_elements():
    x = nd.sparse.csr_matrix(([3, 4], [5, 2**40 - 1], [0, 1, 2]), shape=(2, 2**40))
    w = nd.sparse.row_sparse_array(([[2, 1]], [5]), shape=(2**40, 2))
    check(nd.dot(x, w), "default", [[6, 3], [0, 0]])
    assert nd.dot(x, nd.ones((2, 2)), transpose_a=True).indices.asnumpy().tolist() == [5, 2**40 - 1]
    assert (nd.concat(x, x * x + x, dim=0).sum(1).asnumpy() == [3, 4, 12, 20]).all()
    assert nd.norm(abs(x)).asscalar() == 5 and nd.take(w, nd.array([5])).sum().asscalar() == 3
    with pytest.raises(MemoryError, match="does not fit as a dense one"):
        nd.exp(x)


@each_stype
@pytest.mark.parametrize("suffix", ["params", "npz", "safetensors"])
def test_files(stype, suffix, tmp_path):
    nd.save(path := tmp_path / f"x.{suffix}", dict(x=sparse(stype), empty=nd.zeros((2, 3), stype=stype)))
    loaded = nd.load(path)
    check(loaded["x"], stype if suffix == "params" else "default", X)
    check(loaded["empty"], loaded["x"].stype, np.zeros((2, 3)))


@pytest.mark.parametrize("columns", [1, 3, 8, 33, 200])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_products_and_their_gradients(columns, dtype):
    a, b, g = holes(37, 50, dtype=dtype), holes(50, columns, density=1, dtype=dtype), holes(37, columns, dtype=dtype)
    w = nd.array(b, dtype=dtype)
    w.attach_grad(stype="row_sparse")
    with autograd.record():
        y = nd.dot(sparse("csr", a), w)
    y.backward(nd.array(g, dtype=dtype))
    tolerance = 8 * np.finfo(dtype).eps
    check(y, "default", a.astype(float) @ b, tolerance)
    check(w.grad, "row_sparse", a.T.astype(float) @ g, tolerance)


def test_the_gradient_of_stored_values():
    values = nd.array([2, 3, 4])
    values.attach_grad()
    with autograd.record():
        matrix = nd.sparse.csr_matrix((values, [2**40 - 1, 0, 0], [0, 2, 3]), shape=(2, 2**40))
        y = nd.dot(matrix * matrix, nd.sparse.row_sparse_array(([[1], [10]], [0, 2**40 - 1])))
    y.backward()
    check(values.grad, "default", [40, 6, 8])


@each_stype
def test_random_arrays(stype):
    x, parts = t.rand_sparse_ndarray((40, 50), stype, 0.25, "float64", modifier_func=lambda value: value + 1)
    assert x.dtype is np.float64 and x.data.min() >= 1 and 0.02 < np.count_nonzero(x.asnumpy()) / x.size < 0.6
    assert len(parts) == 2 + (stype == "csr") and t.rand_ndarray((3, 3), stype, 0).data.size == 0
    check(t.create_sparse_array_zd((3, 1), "row_sparse", 1, 7, [2]), "row_sparse", [[0], [0], [7]])
    skewed = t.rand_ndarray((4, 8), "csr", 0.5, distribution="powerlaw")
    assert nd.contrib.getnnz(skewed, axis=1).asnumpy().tolist() == [1, 2, 4, 8]


@pytest.mark.numpy_mode
@pytest.mark.parametrize("key", [[0, 2, 0, -1], ([0, 0], [1, 1]), (slice(None), [3, 3]), X != 0, 1, "array"])
def test_add_at(key):
    want, ours = X.copy(), mx.np.array([2, 2, 0], "int64") if isinstance(key, str) else key
    key = [2, 2, 0] if isinstance(key, str) else key
    values = mx.np.array(holes(*X[key].shape, density=1))
    np.add.at(want, key, values.asnumpy())
    values.attach_grad()
    with autograd.record():
        total = mx.np.array(X)
        mx.np.add.at(total, ours, values)
    total.backward(mx.np.array(X))
    np.testing.assert_allclose(total.asnumpy(), want, 1e-6)
    np.testing.assert_array_equal(values.grad.asnumpy(), X[key])


def test_add_at_counts_and_refuses():
    counts = mx.np.zeros(3, "int32")
    np.add.at(counts, [0, 0, 2], 1)
    for index, value, kind in (0, 0.5, TypeError), (3, 1, IndexError):
        with pytest.raises(kind):
            mx.np.add.at(counts, mx.np.array([index], "int64"), value)
    assert counts.asnumpy().tolist() == [2, 0, 1]


@each_stype
def test_a_write_through_a_view_outdates_recorded_values(stype):
    with autograd.record():
        x = sparse(stype) * 1
    x.detach()[:] = X + 1
    with autograd.record():
        check(nd.dot(x, nd.ones((4, 1))), "default", (X + 1).sum(1, keepdims=True))


@each_stype
def test_a_result_becomes_a_variable(stype):
    w = nd.ones(X.shape)
    w.attach_grad()
    with autograd.record():
        x = sparse(stype) * w
        y = x + x.tostype("default")
    with pytest.raises(ValueError, match="attach_grad"):
        autograd.grad(y, [x])
    x.attach_grad()
    with autograd.record():
        y = nd.dot(x, nd.ones((4, 1)))
    y.backward()
    check(x.grad, stype, np.ones(X.shape))
    assert not w.grad.asnumpy().any()


@pytest.mark.parametrize("reads_all", [False, True])
def test_functions_of_a_table_have_second_derivatives(reads_all):
    found = []
    for stype in "default", "row_sparse":
        w = sparse(stype, X.astype("float64"))
        w.attach_grad()
        with autograd.record():
            table = nd._internal._square_sum(nd.sin(w * 2), axis=1, keepdims=True) * 3
            y = nd.exp(table) if reads_all else nd.take(table, nd.array([1, 2, 2]))
            [slope] = autograd.grad(y, [w], create_graph=True)
        slope.backward()
        w[:] = 7
        found.append(np.hstack([table.asnumpy(), slope.asnumpy(), w.grad.asnumpy()]))
    np.testing.assert_allclose(*found, 1e-12)


def test_updates_in_place():
    w = nd.ones(X.shape).tostype("row_sparse")
    half, before = w / 2, w.copy()
    w -= sparse("row_sparse")
    w += w
    w *= nd.array([3])
    for array, values in (w, 6 - 6 * X), (half, 0.5 + 0 * X), (before, 1 + 0 * X):
        check(array, "row_sparse", values)


def test_gluon_splits_and_loads_a_matrix():
    for axis, parts in (0, 3), (1, 2):
        for got, want in zip(gluon.utils.split_data(sparse("csr"), parts, axis), np.split(X, parts, axis), strict=True):
            check(got, "csr", want)


@pytest.mark.cpu_only
def test_workers_send_sparse_batches():
    [batch] = gluon.data.DataLoader(list(X), 3, num_workers=1, batchify_fn=lambda x: sparse("csr", np.array(x)))
    check(batch, "csr", X)


def test_a_custom_operator_states_its_storage_types():
    class Double(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], in_data[0] * 2)

    @mx.operator.register("sparse_double")
    class DoubleProp(mx.operator.CustomOpProp):
        def infer_storage_type(self, in_stype):
            return in_stype, in_stype, []

        def create_operator(self, *_):
            return Double()

    check(nd.Custom(sparse("csr"), op_type="sparse_double"), "csr", X * 2)


@pytest.mark.parametrize("multiply", [nd.dot, lambda x, w: nd.FullyConnected(x, w.T, no_bias=True, num_hidden=1)])
def test_a_gradient_does_not_change_a_product(multiply):
    x, w = sparse("csr"), nd.array([[1], [np.inf], [1], [1]])
    x.attach_grad()
    with autograd.record():
        y = multiply(x, w)
    y.backward()
    check(y, "default", [[np.inf], [0], [4]])
    check(x.grad, "csr", np.tile([1, np.inf, 1, 1], (3, 1)))
