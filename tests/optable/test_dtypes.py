"""For every row, a graph infers the dtypes that the eager call gives."""

import contextlib
import re
import warnings

import numpy as np

import ndgrad as mx
from tests.optable.spec import EVERY_DTYPE, Case, Fixed, arrays, call
from tests.optable.symbols import as_symbol, is_numpy
from tests.optable.test_symbols import RECORDS, is_same
from tests.optable.test_table import dtypes_of, each_case

# One for each way in which two dtypes may meet: that of one input, and that of the others.
PAIRS = [("float16", "float64"), ("int64", "float16"), ("int8", "uint8"), ("bool", "int32"), ("bool", "float32")]
# Eager code takes inputs of several dtypes for these, but as in MXNet inference needs them to be equal.
ONE_DTYPE = re.compile(r"_update|multi_lars|hawkesll|with_attr_like_rhs|BilinearResize2D|KLSparseReg")


def mixtures(case):
    """The inputs, with one of them in another dtype than the rest."""
    places = [at for at, each in enumerate(case.inputs) if isinstance(each, np.ndarray | Fixed)]
    for odd, usual in [*PAIRS, *[pair[::-1] for pair in PAIRS]] if len(places) > 1 else ():
        host, doubles = case.host_inputs(usual), case.host_inputs("float64")
        for at in places[:4] if len(places) > 2 else places[1:]:
            yield [*host[:at], *Case(doubles[at]).host_inputs(odd), *host[at + 1 :]]


def eager_dtypes(op, case, host):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return [each.dtype for each in call(op.name, case, arrays(host))]
        finally:
            mx.nd.waitall()  # where a GPU refuses a value


def assert_inferred(symbol, host, wanted):
    named = {f"x{at}": each for at, each in enumerate(host) if f"x{at}" in symbol.list_inputs()}
    dtypes = {name: each.dtype for name, each in named.items()}
    found = symbol.infer_type_partial(**dtypes)[1]
    if None in found and any(node.call and node.call.facts.dtypes_need_shapes for node in symbol._graph.nodes):
        with mx.util.np_shape():
            shaped = symbol(**{name: mx.sym.var(name, shape=each.shape) for name, each in named.items()})
            found = shaped.infer_type_partial(**dtypes)[1]
    assert found == wanted, dtypes


@each_case(is_same)
def test_inferred_dtypes_are_the_eager_ones(op, case):
    listed = dtypes_of(op, case)
    symbol = as_symbol(mx, op.name, case.host_inputs(listed[0]), case.params, case.groups)[0]
    with np.errstate(all="ignore"):
        others = [case.host_inputs(each) for each in EVERY_DTYPE if case.data and each not in listed]
        others += mixtures(case)
    tried = [(host, eager_dtypes(op, case, host)) for host in map(case.host_inputs, listed)]
    for host in others:
        with contextlib.suppress(mx.MXNetError):
            tried.append((host, eager_dtypes(op, case, host)))
    for host, wanted in tried:
        try:
            assert_inferred(symbol, host, wanted)
        except mx.MXNetError as error:
            is_mixed = len({each.dtype for each in host if isinstance(each, np.ndarray)}) > 1
            assert is_mixed and ONE_DTYPE.search(op.name) and "must be equal" in str(error)


def test_every_function_of_np_has_a_rule():
    assert [name for name, record in RECORDS.items() if is_numpy(name) and not record.dtypes] == []
