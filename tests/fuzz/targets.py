"""What is done with each input. A target returns if ndgrad reads the input or refuses it clearly, and else raises."""

import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

import ndgrad as mx
from ndgrad._formats import recordio

SEPARATOR = b"\n--index--\n"  # between the two files in an input of `records`
_LARGE = re.compile(r"(?<![\w.])\d{4}|\d[eE]\+?\d")
# What Python says of a slip in our own code. That names no cause, even inside an MXNetError.
_SLIP = re.compile(
    r"(list|tuple|range object) (assignment )?index out of range|object (is not (subscr|iter|call)|has no len)"
    r"|unsupported operand|not supported between|values to unpack|cannot unpack|zip\(\) argument|arg is an empty"
)


@contextmanager
def may_refuse():
    try:
        yield
    except mx.MXNetError as error:
        # Only a shape that no array can have is refused for its size without an attempt to allocate it.
        if _SLIP.search(str(error)) or (isinstance(error, MemoryError) and "too large for an array" not in str(error)):
            raise


def params(data):
    with may_refuse():
        loaded = mx.nd.load_frombuffer(data)
        for array in loaded.values() if isinstance(loaded, dict) else loaded:
            stored = array if array.stype == "default" else array.data  # a few bytes can claim any dense shape
            assert stored.asnumpy().shape == stored.shape


def symbol(data):
    loaded = None
    with may_refuse():
        loaded = mx.sym.load_json(data)
    if loaded is None:
        return
    names = loaded.list_arguments(), loaded.list_auxiliary_states(), loaded.list_outputs()
    saved = loaded.tojson(remove_amp_cast=False)
    again = mx.sym.load_json(saved)
    assert (again.list_arguments(), again.list_auxiliary_states(), again.list_outputs()) == names
    assert again.tojson(remove_amp_cast=False) == saved
    loaded.tojson()
    # Inference runs the operators, and the work of some, such as resize and polyval, grows with the stated lengths.
    if not _LARGE.search(saved.rpartition('"arg_nodes"')[0]):
        with may_refuse():
            loaded.infer_shape_partial()
        with may_refuse():
            loaded.infer_type_partial()


def _unpack(record):
    with may_refuse():
        header, rest = mx.recordio.unpack(record)
        assert len(record) == 24 + 4 * header.flag + len(rest)


def records(data):
    content, _, index = data.partition(SEPARATOR)
    with tempfile.TemporaryDirectory() as folder:
        rec, idx = Path(folder, "a.rec"), Path(folder, "a.idx")
        rec.write_bytes(content), idx.write_bytes(index)
        with may_refuse(), mx.recordio.MXRecordIO(rec, "r") as reader:
            for record in iter(reader.read, None):
                _unpack(record)
        with may_refuse(), mx.recordio.MXIndexedRecordIO(idx, rec, "r") as reader:
            for key in reader.keys:
                with may_refuse():
                    _unpack(reader.read_idx(key))
        for index_name in str(idx), "":
            with may_refuse():
                by_position = recordio.Records(rec, index_name)
                for position in range(len(by_position)):
                    with may_refuse():
                        by_position[position]


TARGETS = dict(params=params, symbol=symbol, records=records)
