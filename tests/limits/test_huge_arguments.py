"""Every row of the operator table, eager and as a symbol, with huge numbers in place of its integers."""

import copy
import itertools
import math
import re
import resource
import warnings

import pytest

import ndgrad as mx
from tests.limits.support import in_child, limited, needs_proc, with_room_for
from tests.optable import rows
from tests.optable.spec import arrays, call
from tests.optable.symbols import as_symbol, is_numpy

pytestmark = [pytest.mark.cpu_only, needs_proc]
# Beyond 32 bits, beyond 64 bits once multiplied, and beyond them at once. Two lengths of WIDE overflow as bytes.
HUGE, WIDE = (2**32 + 1, 2**62, 2**64 + 1), 2**30 + 1
NAMES_NO_CAUSE = r"(: |MemoryError|C long|C ssize_t|index-sized integer)$"


def integers(value, path=()):
    """The path to each one in nested arguments."""
    if type(value) in (tuple, list, dict):
        for key, each in value.items() if type(value) is dict else enumerate(value):
            yield from integers(each, (*path, key))
    elif type(value) is int:
        yield path


def replaced(value, paths, number):
    if () in paths or not paths:
        return number if paths else value
    keys = value if type(value) is dict else range(len(value))
    items = {key: replaced(value[key], [path[1:] for path in paths if path[0] == key], number) for key in keys}
    return items if type(value) is dict else type(value)(items.values())


def enlarged(op):
    """Cases with one huge integer or two wide ones. An argument takes its turn once in each mode."""
    seen = set()
    for case in op.cases:
        mode = tuple([each for each in [*case.inputs, *case.params.values()] if isinstance(each, str)])
        paths = list(integers([case.inputs, case.params]))
        changes = [((path,), number) for path in paths for number in HUGE]
        for chosen, number in changes + [(pair, WIDE) for pair in itertools.combinations(paths, 2)]:
            if (key := (mode, chosen, number)) not in seen:
                seen.add(key)
                changed = copy.copy(case)
                changed.inputs, changed.params = replaced([case.inputs, case.params], chosen, number)
                yield changed


def refusal(op, case, host):
    try:
        call(op.name, case, arrays(host))
    except mx.MXNetError as error:
        return str(error)
    return ""


def is_beyond_any_memory(op, case, host):
    try:
        symbol, named = as_symbol(mx, op.name, host, case.params, case.groups)
        shapes = symbol.infer_shape(**{name: each.shape for name, each in named.items()})[1]
    except mx.MXNetError as error:
        return "too large for an array" in str(error)
    size = max([math.prod(each) for each in shapes or ()], default=0)
    assert size < 2**63, (op.name, case.params)
    return size > 2**50


def print_faults():
    """A call may work or raise, but must not crash, loop, or begin to fill the memory for a hopeless result."""
    warnings.simplefilter("ignore")
    table, count = rows(), 0
    with with_room_for(2**29), limited(resource.RLIMIT_CPU, 300):
        for op in table:
            mx.npx.set_np() if is_numpy(op.name) else mx.npx.reset_np()
            for case in enlarged(op):
                host, count = case.host_inputs((case.dtypes or op.dtypes)[0]), count + 1
                said = refusal(op, case, host)
                hopeless = op.in_graphs is True and op.name != "concatenate" and is_beyond_any_memory(op, case, host)
                asked = re.search(r"cannot allocate (\d+) bytes", said)
                if re.search(NAMES_NO_CAUSE, said) or (hopeless and (not said or (asked and int(asked[1]) < 2**40))):
                    print(op.name, case.params, said)
    assert count > 5000


def test_huge_integers_are_honoured_or_refused_at_once():
    assert in_child(print_faults, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1") == []
