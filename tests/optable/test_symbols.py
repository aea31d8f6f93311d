"""Every row again, as a symbol that has been through JSON: it must do just what the eager call does."""

import functools

import numpy as np
import pytest

import ndgrad as mx
import ndgrad._ops.np
from ndgrad._graph.lookup import find
from ndgrad._ops.registry import OPERATORS, methods
from tests.graph.support import versions_of
from tests.optable.spec import arrays, call, normal
from tests.optable.symbols import as_symbol, is_numpy
from tests.optable.test_table import ROWS, dtypes_of, each_case, has_gradient

RECORDS = {name: each._definition for name, each in OPERATORS.items() if name == each._definition.name}


def test_each_name_in_a_file_finds_its_own_operator():
    for record in RECORDS.values():
        for name in *record.read_as, *[record.stored_as] * bool(record.stored_as and not record.variant):
            assert find(name).definition is record


def test_each_name_of_a_node_of_np_opens_one_form():
    forms = [form for record in RECORDS.values() for form in getattr(record, "stored", ())]
    names = {name for form in forms for name in form.names.split()}
    assert len(names) > 150
    for name in names:
        assert [form for form in forms if form.opens_files and name in form.names.split()] == [find(name, True).form]


def test_a_search_for_its_definition_finds_a_function_of_np():
    """Only the ufuncs are lines of a table."""
    for name, record in RECORDS.items():
        if is_numpy(name) and not record.body.__module__.endswith("ufunc_maker"):
            assert record.body.__qualname__ == name.rpartition(".")[2].lstrip("_")


def test_sym_has_every_operator_and_method():
    for name in OPERATORS:
        if "._" not in name:
            assert functools.reduce(getattr, name.split("."), mx.sym._internal if name[0] == "_" else mx.sym)
    assert [name for name in methods() if not hasattr(mx.sym.Symbol, name)] == []


def assert_same(op, got, want, atol=0):
    rounding = 2e-3  # a graph holds the rate, which is 1 / scale in the dtype of the scale, perhaps float16
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    np.testing.assert_allclose(
        got.asnumpy(), want.asnumpy(), rtol=rounding * (op.name == "random.exponential"), atol=atol
    )


def is_refused(op, case):
    """As in MXNet: `sym.maximum` does not broadcast, a length of 0 is unknown, and draws take like operands."""
    if is_numpy(op.name):
        return False
    shapes = [np.shape(getattr(each, "values", each)) for each in case.inputs]
    if op.name in ("maximum", "minimum", "power"):
        return () not in shapes and len(set(shapes)) > 1
    if op.name.startswith("random.") and len({shape == () for shape in shapes}) > 1:
        return True
    makes_array = not any(isinstance(each, np.ndarray) for each in case.host_inputs("float32"))
    return makes_array and op.name not in ("arange", "linspace", "eye") and not call(op.name, case, case.inputs)[0].size


def is_same(op, case):
    """`concatenate` hides its arrays in a list, and in a symbol `infer_range` needs a consumer."""
    if op.name == "concatenate" or case.params.get("infer_range"):
        return False
    return op.in_graphs and not is_refused(op, case)


@pytest.mark.parametrize("op", [op for op in ROWS if not op.in_graphs], ids=lambda op: op.name)
def test_a_function_that_no_graph_can_hold_is_refused(op):
    case = op.cases[0]
    with pytest.raises((mx.MXNetError, AttributeError), match=op.name.split(".")[-1]):
        as_symbol(mx, op.name, case.host_inputs(dtypes_of(op, case)[0]), case.params, case.groups)


@each_case(lambda op, case: op.name != "concatenate" and is_refused(op, case))
def test_what_mxnet_cannot_hold_in_a_graph_is_refused(op, case):
    with pytest.raises(mx.MXNetError, match=r"must be equal|unknown lengths|must all be symbols"):
        symbol, named = as_symbol(mx, op.name, case.host_inputs("float32"), case.params, case.groups)
        symbol.eval(**dict(zip(named, arrays(named.values()), strict=True)))


# These may look at their operands' values, if only to check them.
READ_VALUES = """ravel_multi_index unravel_index contrib.RROIAlign npx.constraint_check np.average np.convolve
np.correlate np.cov np.digitize np.geomspace np.histogram np.histogram2d np.histogram_bin_edges np.insert
np.nanargmax np.nanargmin np.nanpercentile np.nanquantile np.percentile np.quantile""".split()  # noqa: SIM905


def must_compile(op, dtype):
    if op.name in READ_VALUES or op.name.endswith("_update") or (op.name == "np.power" and "int" in dtype):
        return False
    if (op.name, dtype) == ("lamb_update_phase1", "float16"):  # it checks that its states hold their values
        return False
    return op.in_graphs is True


@each_case(is_same)
def test_a_loaded_symbol_gives_the_eager_results(op, case):
    for dtype in dtypes_of(op, case):
        host = case.host_inputs(dtype)
        symbol, named = as_symbol(mx, op.name, host, case.params, case.groups)
        loaded = mx.sym.load_json(symbol.tojson(remove_amp_cast=False))
        assert loaded.tojson(remove_amp_cast=False) == symbol.tojson(remove_amp_cast=False)
        inputs = dict(zip(named, arrays(named.values()), strict=True))
        bound = loaded.bind(mx.current_context(), inputs, aux_states=inputs)
        mx.random.seed(7)
        got, wanted = bound.forward(case.train), call(op.name, case, arrays(host))
        for result, want in zip(got, wanted, strict=True):
            assert_same(op, result, want)
        assert versions_of(bound) or not must_compile(op, dtype)
        shapeless = not named and got[0].shape == (1,)  # a draw without a shape leaves it to its consumers
        known = all(each.size and each.ndim for each in [*named.values(), *got]) and not shapeless
        if op.in_graphs is True and (known or is_numpy(op.name)):
            if any(node.call and node.call.facts.may_be_masks for node in loaded._graph.nodes):
                loaded = loaded(**{name: mx.sym.var(name, dtype=each.dtype) for name, each in named.items()})
            shapes = loaded.infer_shape(**{name: each.shape for name, each in named.items()})[1]
            assert shapes == [each.shape for each in got]


@each_case(lambda op, case: is_same(op, case) and op.in_graphs is True)
def test_what_is_inferred_beside_an_unknown_length_is_true(op, case):
    symbol, named = as_symbol(mx, op.name, case.host_inputs(dtypes_of(op, case)[0]), case.params, case.groups)
    shapes = {name: each.shape for name, each in named.items()}
    if not shapes or not all(each.size and each.ndim for each in named.values()):
        return
    first = next(iter(shapes))
    with mx.util.np_shape():
        true = symbol.infer_shape_partial(**shapes)[1]
        for axis in range(len(shapes[first])):
            given = shapes | {first: (*shapes[first][:axis], -1, *shapes[first][axis + 1 :])}
            for found, shape in zip(symbol.infer_shape_partial(**given)[1], true, strict=True):
                assert None in (found, shape) or all(a in (-1, b) for a, b in zip(found, shape, strict=True))


@each_case(lambda op, case: has_gradient(op, case) and is_same(op, case))
def test_an_executor_gives_the_eager_gradients(op, case):
    host = case.host_inputs("float64")
    inputs = arrays(host)
    for at in case.data:
        inputs[at].attach_grad()
    with mx.autograd.record(case.train):
        outputs = call(op.name, case, inputs)
        anchors = [mx.nd.BlockGrad(inputs[at]) for at in case.data]
    heads = arrays([normal(*out.shape).astype(out.dtype) for out in outputs])
    moved = [head.as_in_context(out.context) for head, out in zip(heads, outputs, strict=True)]
    mx.autograd.backward(outputs + anchors, moved + [None] * len(anchors), train_mode=case.train)

    symbol, named = as_symbol(mx, op.name, host, case.params, case.groups)
    bound_inputs = dict(zip(named, arrays(named.values()), strict=True))
    buffers = {f"x{at}": arrays([np.full(host[at].shape, np.nan)])[0] for at in case.data}
    bound = symbol.bind(mx.current_context(), bound_inputs, buffers, aux_states=bound_inputs)
    mx.random.seed(7)
    bound.forward(case.train)
    bound.backward(heads, case.train)
    for at in case.data:
        if f"x{at}" in bound.arg_dict:
            # The rule has a thin product of a transposed operand, which docs/compiler.md lets add up in another order.
            assert_same(op, buffers[f"x{at}"], inputs[at].grad, 1e-15 * (op.name == "np.linalg.svd"))


@each_case(
    lambda op, case: (
        op.name in RECORDS and RECORDS[op.name].input_shapes and case.params.get("sample_type") != "nearest"
    )
)
def test_the_other_shapes_follow_from_the_first(op, case):
    host = case.host_inputs(dtypes_of(op, case)[0])
    if host[0].size and host[0].ndim:
        outputs = as_symbol(mx, op.name, host, case.params, case.groups)[0].infer_shape(x0=host[0].shape)[1]
        assert outputs == [each.shape for each in call(op.name, case, arrays(host))]


@pytest.mark.parametrize(
    "op", [op for op in ROWS if op.name in RECORDS and RECORDS[op.name].same_shape != slice(0)], ids=lambda op: op.name
)
def test_same_shape_holds(op):
    for case in op.cases:
        host = case.host_inputs(dtypes_of(op, case)[0])
        alike = [each.shape for each in host if isinstance(each, np.ndarray)][RECORDS[op.name].same_shape]
        assert set(alike) <= {call(op.name, case, arrays(host))[0].shape}
