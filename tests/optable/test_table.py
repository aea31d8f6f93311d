"""The checks that every row of the operator table gets."""

import functools

import numpy as np
import pytest

import ndgrad as mx
from ndgrad._ops.registry import OPERATORS, Operator, methods
from tests.optable import rows
from tests.optable.spec import FLOATS, Fixed, Like, arrays, call, listed, normal, reference_results, widened
from tests.optable.symbols import grouped, is_numpy

ROWS = rows()
TOLERANCE = {"float64": 1e-12, "float32": 4e-6, "float16": 3e-3}
STEP = 1e-6
METHODS, NUMPY_METHODS = methods(), methods("np")


def each_case(wanted=lambda op, case: True):
    found = [
        pytest.param(op, case, id=f"{op.name}-{case.id or at}")
        for op in ROWS
        for at, case in enumerate(op.cases)
        if wanted(op, case)
    ]
    return pytest.mark.parametrize("op, case", found)


def dtypes_of(op, case):
    return case.dtypes or op.dtypes


def has_gradient(op, case):
    return case.smooth and case.data and "float64" in dtypes_of(op, case)


def assert_close(got, want, tolerance, note=""):
    """Relative to each element, with a floor at the size of a typical one."""
    got, want = np.asarray(got, "float64"), np.asarray(want, "float64")
    assert got.shape == want.shape, note
    finite = np.abs(want[np.isfinite(want)])
    floor = tolerance * max(finite.mean() if finite.size else 0, 1e-3)
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=floor, err_msg=note)


def test_every_operator_has_a_row():
    named = [name.removeprefix("_internal.") for op in ROWS for name in op.names.split()]
    extension = [f"npx.{name}" for name in mx.npx.__all__ if isinstance(getattr(mx.npx, name), Operator)]
    # A private function of np is reached through a public one.
    assert sorted({name for name in [*OPERATORS, *extension] if "._" not in name} - set(named)) == []
    assert [op.name for op in ROWS if not op.cases] == []


def test_every_function_of_np_that_gives_arrays_has_a_row():
    """The others give Python values or nested lists, read a file or write in place. `tests/numpy` has those."""
    others = """allclose array_equal array_equiv fill_diagonal genfromtxt histogramdd isscalar may_share_memory
    min_scalar_type ndim promote_types put_along_axis result_type shape shares_memory size"""
    named = {name for op in ROWS for name in op.names.split()}
    own = [name for name in mx.np.__all__ if getattr(getattr(mx.np, name), "__module__", "") == "ndgrad.numpy"]
    assert sorted(name for name in own if f"np.{name}" not in named and name != "ndarray") == others.split()


@pytest.mark.parametrize("op", ROWS, ids=lambda op: op.name)
def test_aliases_and_methods_agree(op):
    case = op.cases[0]
    host = case.host_inputs(dtypes_of(op, case)[0])
    first, *others = [call(name, case, arrays(host)) for name in op.names.split()]
    if op.name in METHODS:
        others.append(call(f"NDArray.{op.name}", case, arrays(host)))
    if op.name.startswith("np.") and op.name[3:] in NUMPY_METHODS:
        others.append(call(f"np.ndarray.{op.name[3:]}", case, arrays(host)))
    assert {type(each) for each in first} == {mx.np.ndarray if is_numpy(op.name) else mx.nd.NDArray}
    for other in others:
        for got, want in zip(other, first, strict=True):
            np.testing.assert_array_equal(got.asnumpy(), want.asnumpy())


@each_case()
def test_values(op, case):
    for dtype in dtypes_of(op, case):
        host = case.host_inputs(dtype)
        got = [each.asnumpy() for each in call(op.name, case, arrays(host))]
        expected = op.expected_dtype(dtype, case)
        expected = expected if isinstance(expected, list) else [expected] * len(got)
        assert [each.dtype for each in got] == [np.dtype(each) for each in expected], dtype
        if op.check:
            op.check(got, *grouped(widened(host), case.groups), **case.params)
            continue
        with np.errstate(all="ignore"):
            for result, want in zip(got, reference_results(op, case, host), strict=True):
                want = np.asarray(want).astype(result.dtype)
                if result.dtype.kind == "f":
                    tolerance = max(TOLERANCE[result.dtype.name], TOLERANCE.get(dtype, 0))
                    assert_close(result, want, tolerance * op.slack, dtype)
                else:
                    np.testing.assert_array_equal(result, want, dtype, strict=True)


@each_case(lambda op, case: op.name in OPERATORS)
def test_out_is_filled_and_results_are_copies(op, case):
    host = case.host_inputs(dtypes_of(op, case)[0])
    inputs = arrays(host)
    results = call(op.name, case, inputs)
    wanted = [each.asnumpy() for each in results]
    after_call = [each.asnumpy() for each in inputs if isinstance(each, mx.nd.NDArray)]
    for result in results:
        result[...] = 1
    for array, values in zip([x for x in inputs if isinstance(x, mx.nd.NDArray)], after_call, strict=True):
        np.testing.assert_array_equal(array.asnumpy(), values)
    filled = call(op.name, case, arrays(host), out=results if len(results) > 1 else results[0])
    for got, result, want in zip(filled, results, wanted, strict=True):
        assert got is result
        np.testing.assert_array_equal(got.asnumpy(), want)


def forward(op, case, inputs):
    """The floating-point outputs, recorded, and a head gradient for each."""
    with mx.autograd.record(train_mode=case.train):
        outputs = [each for each in call(op.name, case, inputs) if np.dtype(each.dtype).kind == "f"]
    heads = [normal(*out.shape, key=at + 1).astype("float16").astype(out.dtype) for at, out in enumerate(outputs)]
    return outputs, [arrays([head])[0].as_in_context(out.context) for head, out in zip(heads, outputs, strict=True)]


def variables(host, grad_req="write"):
    inputs = arrays(host)
    for each in inputs:
        # np promotes an integer operand, which could not hold the gradient that it then gets.
        if type(each) is mx.nd.NDArray or (isinstance(each, mx.np.ndarray) and each.dtype.kind == "f"):
            each.attach_grad(grad_req)
    return inputs


def backward(op, case, inputs):
    outputs, heads = forward(op, case, inputs)
    # The zero term keeps every input in the graph, also one whose shape alone is read.
    with mx.autograd.record():
        anchors = [mx.nd.BlockGrad(each) for each in inputs if getattr(each, "grad", None) is not None]
    mx.autograd.backward(outputs + anchors, heads + [None] * len(anchors), train_mode=case.train)


def gradients(op, case, host):
    inputs = variables(host)
    backward(op, case, inputs)
    return [inputs[at].grad.asnumpy() for at in case.data]


def directions(shape):
    """Every element of a small array, and a few random mixtures for a large one."""
    size = int(np.prod(shape))
    return np.eye(size).reshape(size, *shape) if size <= 24 else [normal(*shape, key=key) for key in range(10, 14)]


def difference(function, host, moves):
    """The central difference of `function` along `moves`, a direction for each of some inputs."""
    above, below = (
        [np.asarray(x + sign * moves[at]) if at in moves else x for at, x in enumerate(host)] for sign in (STEP, -STEP)
    )
    return [(high - low) / (2 * STEP) for high, low in zip(function(above), function(below), strict=True)]


def only_float64(op, case):
    expected = op.expected_dtype("float64", case)
    return all(np.dtype(each).name not in ("float32", "float16") for each in listed(expected))


@each_case(lambda op, case: has_gradient(op, case) and only_float64(op, case))
def test_first_derivative(op, case):
    host = case.host_inputs("float64")
    heads = [each.asnumpy() for each in forward(op, case, variables(host))[1]]

    def outputs(moved):
        return [each.asnumpy() for each in forward(op, case, arrays(moved))[0]]

    for at, gradient in zip(case.data, gradients(op, case, host), strict=True):
        ways = directions(gradient.shape)
        slopes = [difference(outputs, host, {at: way}) for way in ways]
        want = [sum((slope * head).sum() for slope, head in zip(each, heads, strict=True)) for each in slopes]
        assert_close([(gradient * way).sum() for way in ways], want, 1e-5 * op.slack, f"input {at}")


def slopes_of_squares(op, case, inputs, create_graph):
    """Squaring the outputs makes a second derivative pass through the rules of linear operators too."""
    wanted = [inputs[at] for at in case.data]
    outputs, heads = forward(op, case, inputs)
    with mx.autograd.record():
        outputs = [out * out + out for out in outputs] + [mx.nd.BlockGrad(each) for each in wanted]
    heads += [None] * len(wanted)
    return mx.autograd.grad(outputs, wanted, heads, create_graph=create_graph, train_mode=case.train)


@each_case(lambda op, case: has_gradient(op, case) and only_float64(op, case))
def test_second_derivative(op, case):
    """A Hessian-vector product."""
    host = case.host_inputs("float64")
    moves = {at: normal(*host[at].shape, key=20 + at) for at in case.data}

    first = functools.partial(slopes_of_squares, op, case)
    want = difference(lambda moved: [each.asnumpy() for each in first(variables(moved), False)], host, moves)
    inputs = variables(host)
    mx.autograd.backward(first(inputs, True), arrays(moves.values()))
    for at, each in zip(case.data, want, strict=True):
        assert_close(inputs[at].grad.asnumpy(), each, 1e-5 * op.slack, f"input {at}")


@each_case(has_gradient)
def test_narrow_gradients_match_float64(op, case):
    for dtype in {"float32", "float16"} & set(dtypes_of(op, case)):
        host = case.host_inputs(dtype)
        wide = [x.astype("float64") if at in case.data else x for at, x in enumerate(host)]
        for got, want in zip(gradients(op, case, host), gradients(op, case, wide), strict=True):
            assert got.dtype == dtype
            assert_close(got, want, 8 * TOLERANCE[dtype] * op.slack, dtype)


@each_case(lambda op, case: case.grad is not None)
def test_stated_gradient(op, case):
    for dtype in set(FLOATS) & set(dtypes_of(op, case)):
        inputs = variables(case.host_inputs(dtype))
        mx.autograd.backward(forward(op, case, inputs)[0])
        np.testing.assert_allclose(inputs[0].grad.asnumpy(), case.grad, rtol=TOLERANCE[dtype], err_msg=dtype)


@each_case(lambda op, case: case.data and "float32" in dtypes_of(op, case))
def test_grad_req_on_dirty_buffers(op, case):
    host = case.host_inputs("float32")
    clean = gradients(op, case, host)
    for grad_req, dirt, times in ("write", np.nan, 1), ("add", 3, 2):
        inputs = variables(host, grad_req)
        for each in inputs:
            if isinstance(each, mx.nd.NDArray) and each.asnumpy().dtype.kind == "f":
                each.grad[...] = dirt
        for _ in range(times):
            backward(op, case, inputs)
        start = np.float32(0 if grad_req == "write" else dirt)
        for at, once in zip(case.data, clean, strict=True):
            np.testing.assert_array_equal(inputs[at].grad.asnumpy(), sum([once] * times, start))
        for each, given in zip(inputs, case.inputs, strict=True):
            if isinstance(given, Fixed) and given.dtype in FLOATS:
                assert (each.grad.asnumpy() == start).all()
    for silent in case.data if len(case.data) > 1 else ():
        inputs, buffer = variables(host), arrays([np.full(host[silent].shape, 3, "float32")])[0]
        mx.autograd.mark_variables(inputs[silent], buffer, "null")
        backward(op, case, inputs)
        assert (buffer.asnumpy() == 3).all()
        for at, once in zip(case.data, clean, strict=True):
            if at != silent:
                np.testing.assert_array_equal(inputs[at].grad.asnumpy(), once)


@pytest.mark.parametrize(
    "op, error", [pytest.param(op, error, id=f"{op.name}-{error.text}") for op in ROWS for error in op.errors]
)
def test_errors(op, error):
    host = error.host_inputs("float32")
    inputs = arrays(host)
    with pytest.raises(mx.MXNetError) as raised:
        call(op.name, error, inputs)
    assert op.name.split(".")[-1] in str(raised.value)
    assert error.text in str(raised.value).partition("): ")[2]
    if isinstance(op, Like) and not error.kind:
        with pytest.raises(Exception) as theirs:
            reference_results(op, error, host, widen=False)
        kinds = [kind for kind in type(theirs.value).__mro__ if "._" not in kind.__module__ and kind.__name__[0] != "_"]
        assert isinstance(raised.value, kinds[0])
    assert isinstance(raised.value, error.kind or Exception)
    for array, values in zip(inputs, host, strict=True):
        if isinstance(values, np.ndarray):
            np.testing.assert_array_equal(array.asnumpy(), values)
