"""Calls for the operator table's rows, made by enlarging one of each row's own cases.

Equal lengths stay equal, which keeps most operators' demands. Those that an operator fixes are found by trial.
"""

import ast
import itertools
import math
import random
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

import ndgrad as mx
from bench.wide.calls import ELEMENTS, NAMES, SIZES, Call
from bench.wide.worker import MXNet
from tests.optable.spec import Case, Fixed, Op, listed

# PyTorch's name, where it is not ours. A form of PyTorch's counts only if its results agree.
_IN_TORCH = dict(
    power="pow", mod="remainder", modulo="remainder", sub="subtract", lesser="less", lesser_equal="less_equal",
    equal="eq", gammaln="lgamma", rint="round", radians="deg2rad", degrees="rad2deg", invert="bitwise_not",
    left_shift="bitwise_left_shift", right_shift="bitwise_right_shift", max="amax", min="amin", copy="clone",
    around="round", fabs="abs", identity="clone", expand_dims="unsqueeze", nanmean="nanmean", BlockGrad="detach",
    softsign="nn.functional.softsign", partition="", empty_like="empty_like",
)  # fmt: skip
_PROBES = 8, 16  # factors that show how a call's arrays grow
_OURS = MXNet("ndgrad")


def _values(given: Any) -> np.ndarray | None:
    return np.asarray(given.values) if isinstance(given, Fixed) else given if isinstance(given, np.ndarray) else None


def _literal(value: Any) -> str:
    ast.literal_eval(text := repr(value))
    return text


def _input_source(given: Any, shape: tuple[int, ...], dtype: str) -> str:
    """Values over the range of the case's own."""
    values, lengths = _values(given), "".join(f", {each}" for each in shape)
    assert values is not None
    values = values[np.isfinite(values)]
    low, high = float(values.min()), float(values.max())
    if isinstance(given, Fixed) and (values == np.round(values)).all():
        return f"among({np.unique(values).tolist()}, {given.dtype!r}{lengths})"
    if isinstance(given, Fixed) or not dtype.startswith("float"):
        low, own = (low, "") if isinstance(given, Fixed) else (max(low, 0), dtype)
        return f"fixed(uniform({low}, {high}{lengths}), {own!r})"
    return f"uniform({low}, {high}{lengths})"


def _arguments(case: Case, params: dict[str, Any]) -> str:
    names = iter(NAMES)
    texts = iter([_literal(each) if _values(each) is None else next(names) for each in case.inputs])
    given = [
        next(texts) if count is None else f"[{', '.join(itertools.islice(texts, count))}]" for count in case.groups
    ]
    return ", ".join([*given, *[f"{name}={_literal(value)}" for name, value in params.items()]])


def _forms(op: Op, arguments: str) -> dict[str, str]:
    module, _, name = op.name.rpartition(".")
    in_numpy = module.startswith("np")
    forms = dict(ndgrad=f"{'' if in_numpy else 'nd.'}{op.name}({arguments})")
    if module in ("", "np", "np.linalg") and not op.check:
        name = name.removeprefix("broadcast_").removeprefix("elemwise_")
        if name := _IN_TORCH.get(name, name):
            forms["torch"] = f"torch.{'linalg.' * module.endswith('linalg')}{name}({arguments})"
    if module.split(".")[0] == "np":
        forms["numpy"] = forms["ndgrad"]
    if op.in_mxnet:
        forms["mxnet"] = forms["ndgrad"]
    return forms


def _call(op: Op, case: Case, lengths: dict[int, int], size: str) -> Call:
    dtypes, params = case.dtypes or op.dtypes, dict(case.params)
    arrays = [(each, values.shape) for each in case.inputs if (values := _values(each)) is not None]
    dtype = "float32" if "float32" in dtypes else dtypes[0]
    inputs = [_input_source(each, tuple([lengths.get(x, x) for x in shape]), dtype) for each, shape in arrays]
    if 0 in lengths:  # the number of draws
        params["size" if op.name.startswith("np") else "shape"] = (lengths[0],)
    name = op.name + (f" axis={params['axis']}" if params.get("axis") is not None else "")
    forms, is_random = _forms(op, _arguments(case, params)), bool(op.check) or "empty" in op.name
    group = "np" if op.name.startswith("np") else "nd"
    return Call(group, name, size, ", ".join(inputs), forms, {}, not is_random, group == "np")


def _largest_array(op: Op, case: Case, lengths: dict[int, int]) -> int:
    step = _OURS.step(_call(op, case, lengths, "small"), "float32", False)
    assert step
    shapes = [values.shape for each in case.inputs if (values := _values(each)) is not None]
    sizes = [math.prod([lengths.get(x, x) for x in shape]) for shape in shapes]
    return max(1, *sizes, *[getattr(each, "size", 1) for each in listed(step())])


def _growth(op: Op, case: Case) -> tuple[tuple[int, ...], float, float] | None:
    """The most lengths that may change together, and the size of the largest array as `scale * factor ** power`."""
    shapes = [values.shape for each in case.inputs if (values := _values(each)) is not None]
    lengths = sorted({x for shape in shapes for x in shape if x > 1})
    if not all(map(math.prod, shapes)) or len(lengths) > 6:
        return None
    choices = [free for count in range(len(lengths), 0, -1) for free in itertools.combinations(lengths, count)]
    for free in [(0,)] * bool(op.check and re.search("random|sample_", op.name)) + choices:
        try:
            low, high = (_largest_array(op, case, {x: f + at for at, x in enumerate(free)}) for f in _PROBES)
        except (mx.MXNetError, ValueError, TypeError, IndexError, SyntaxError):
            continue
        least, most = (each + (len(free) - 1) / 2 for each in _PROBES)  # the mean length of each probe
        power = max(1, round(math.log(high / low) / math.log(most / least)))
        return free, high / most**power, power
    return None


def _near(wanted: float, own: int, divisibly: bool) -> int:
    return max(own, round(wanted / own) * own if divisibly else round(wanted))


def calls_for(op: Op, seed: int) -> Iterator[Call]:
    """From its first case that can be enlarged, and also from the first such with an axis."""
    has_axis = None
    for case in op.cases:
        if has_axis is not None and case.params.get("axis") is None:
            continue
        if not (growth := _growth(op, case)):
            continue
        free, scale, power = growth
        for size in SIZES:
            draw, factor = random.Random(f"{seed} {op.name} {size}"), (ELEMENTS[size] / scale) ** (1 / power)
            yield _call(
                op, case, {x: _near(factor * draw.uniform(0.8, 1.25), x, "split" in op.name) for x in free}, size
            )
        has_axis = case.params.get("axis") is not None
        if has_axis:
            return
