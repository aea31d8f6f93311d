"""Valid inputs for each target to start from."""

import json
import tempfile
from pathlib import Path

import numpy as np

import ndgrad as mx
from tests.formats import support
from tests.fuzz.targets import SEPARATOR
from tests.graph.flows import FLOWS
from tests.optable.symbols import as_symbol, is_numpy
from tests.optable.test_symbols import is_same
from tests.optable.test_table import ROWS, dtypes_of


def params():
    arrays = support.ours([support.sample(dtype) for dtype in support.DTYPES])
    shaped = support.ours([support.sample("float32", shape) for shape in [(), (0, 2), (1,) * 6]])
    with tempfile.TemporaryDirectory() as folder:
        for data in [], *arrays, *shaped, arrays[:3], dict(zip(support.NAMES, shaped, strict=False)):
            mx.nd.save(path := Path(folder, "a.params"), data)
            yield path.read_bytes()
    # ndgrad reads these, but never writes them.
    for version in support.V0, support.V1:
        yield support.params(support.record(support.sample("int16"), version), names=[b"w"])
    yield support.params(support.sparse_record((4, 2), [[1, 2], [3, 4]], [0, 3]))
    yield support.params(support.sparse_record((2, 3), [1, 2, 3], [0, 1, 3], [2, 0, 1]))


def _of_case(op, case):
    """Its variables state their shapes, so that inference runs the operator."""
    with mx.util.np_shape(is_numpy(op.name)), mx.util.np_array(is_numpy(op.name)):
        made, named = as_symbol(mx, op.name, case.host_inputs(dtypes_of(op, case)[0]), case.params, case.groups)
        graph = json.loads(made.tojson(remove_amp_cast=False))
    for node in graph["nodes"]:
        if node["name"] in named:
            node.setdefault("attrs", {})["__shape__"] = str(named[node["name"]].shape)
    return json.dumps(graph)


def _networks():
    for program, *shapes in FLOWS.values():
        variables = [mx.sym.Variable(f"x{at}", shape=shape, dtype="float32") for at, shape in enumerate(shapes)]
        outputs = program(mx.sym, *variables)
        yield mx.sym.Group(list(outputs))
    net = mx.sym.Convolution(mx.sym.Variable("data", shape=(0, 3, 8, 8), lr_mult=2), kernel=(3, 3), num_filter=4)
    net = mx.sym.Pooling(mx.sym.BatchNorm(net).relu(), kernel=(2, 2))
    yield mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=5))


def symbol():
    for network in _networks():
        yield network.tojson().encode()
    for op in ROWS:
        cases = [case for case in op.cases if is_same(op, case)]
        for case in cases[:1] + cases[1:][-1:]:
            yield _of_case(op, case).encode()


def records():
    magic = b"\x0a\x23\xd7\xce"
    packed = [mx.recordio.pack((0, label, 1, 2), b"abc") for label in (1, np.arange(3))]
    with tempfile.TemporaryDirectory() as folder:
        rec, idx = Path(folder, "a.rec"), Path(folder, "a.idx")
        for contents in [], [b""], packed, [magic * 2 + b"x", packed[0][:24] + magic]:
            with mx.recordio.MXIndexedRecordIO(idx, rec, "w") as writer:
                for key, record in enumerate(contents):
                    writer.write_idx(key, record)
            for encoding in "utf-8", "utf-16":
                yield rec.read_bytes() + SEPARATOR + idx.read_text().encode(encoding)


SEEDS = dict(params=params, symbol=symbol, records=records)
