"""The operator of connectionist temporal classification: its checks, and the states of its labels."""

import math
from typing import Literal

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._cpu.ctc_labels import bad_label, bad_length
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.checks import check_float
from ndgrad._primitives import elementwise, index, layout, reduce
from ndgrad._primitives.ctc import ctc


def _within(values: NDArray, count: int, message: str) -> NDArray:
    try:
        return index.as_index(values, count, "raise")
    except IndexError:
        raise ValueError(message) from None


def _lengths(name: str, given: NDArray | None, used: bool, batch: int) -> NDArray | None:
    if used != (given is not None):
        raise ValueError(f"{name} and use_{name}=True must be given together")
    if given is None:
        return None
    if given.shape != (batch,):
        raise ValueError(f"{name} must have shape {(batch,)}, got {given.shape}")
    return layout.astype(given, numpy.float64)


def _column(name: str, lengths: NDArray, most: int) -> NDArray:
    return layout.reshape(_within(lengths, most + 1, bad_length(name, most)), (lengths.size, 1))


def _states_composed(
    label: NDArray, times: NDArray | None, sizes: NDArray | None, steps: int, classes: int, first: bool
) -> NDArray:
    (batch, width), low, blank = label.shape, int(first), 0 if first else classes - 1
    if times is None:
        times = layout.full((batch, 1), steps, numpy.int64, label.context)
    else:
        times = _column("data_lengths", times, steps)
    label = layout.stop_gradient(label)
    if sizes is None:
        paddings = reduce.cumsum(layout.astype(elementwise.equal(label, 0 if first else -1), numpy.int64), 1, False)
        sizes = reduce.sum(elementwise.logical_not(paddings), (1,))
    else:
        sizes = _column("label_lengths", sizes, width)
    inside = index.positions(label.shape, 1, label) < sizes
    symbols = elementwise.where(layout.astype(inside, label.dtype), label - low, 0)
    symbols = elementwise.where(inside, _within(symbols, classes - 1, bad_label(classes, first)) + low, blank)
    blanks = layout.full((batch, 2 * width + 1), blank, numpy.int64, label.context)
    return layout.concat(times, sizes, layout.set_window(blanks, symbols, (0, 1), (1, 2)), 1)


# The `index` of `ctc`, from float64 labels and lengths, which it checks. States past a label's end emit blanks.
_states = Primitive(
    "ctc_states",
    shape=lambda label, *_: (label.shape[0], 2 * label.shape[1] + 3),
    params=("steps", "classes", "first"),
    optional=("times", "sizes"),
    dtype=numpy.int64,
    vjp=dict.fromkeys(("label", "times", "sizes")),
    composition=_states_composed,
    raises=True,
)


@operator(
    "CTCLoss",
    "ctc_loss",
    "contrib.CTCLoss",
    "contrib.ctc_loss",
    read_as=["_contrib_CTCLoss"],
    optional=dict(data_lengths=lambda p: p.use_data_lengths, label_lengths=lambda p: p.use_label_lengths),
    outputs=["output0"],
    outputs_in_mxnet=2,
    own_dtype=("label", "data_lengths", "label_lengths"),
    precision="wide",
)
def ctc_loss(
    data: NDArray,
    label: NDArray,
    data_lengths: NDArray | None = None,
    label_lengths: NDArray | None = None,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: Literal["first", "last"] = "first",
) -> NDArray:
    """Each label's negative log-likelihood, given logits of shape (time, batch, classes).

    `label` has a row for each sample. Without `label_lengths`, a row ends at its first 0 if the blank is the 'first'
    class, and at its first -1 if it is the 'last'. A label that is impossible, as when it cannot fit in its time, has
    an infinite loss and no gradient.
    """
    check_float(data)
    if data.ndim != 3 or label.ndim != 2 or label.shape[0] != data.shape[1] or data.shape[2] < 2:
        raise ValueError("needs data of shape (time, batch, classes) with at least 2 classes, and a label a sample")
    if use_label_lengths and not use_data_lengths and label_lengths is None:
        data_lengths, label_lengths = None, data_lengths  # by position, an absent input takes no place
    steps, batch, classes = data.shape
    times = _lengths("data_lengths", data_lengths, use_data_lengths, batch)
    sizes = _lengths("label_lengths", label_lengths, use_label_lengths, batch)
    states = _states(layout.astype(label, numpy.float64), times, sizes, steps, classes, blank_label == "first")
    loss = ctc(layout.widened(data), states)
    # As a constant, an impossible label's loss uses no logit, even one whose own slope is infinite.
    return layout.astype(elementwise.where(elementwise.equal(loss, math.inf), math.inf, loss), data.dtype)
