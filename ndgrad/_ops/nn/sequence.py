"""Operators on a batch of padded sequences. Time runs along `axis`, and the batch along the other of the first two."""

from typing import Any, Literal

from ndgrad._core.array import NDArray
from ndgrad._ops.definition import FIRST
from ndgrad._ops.registry import operator
from ndgrad._primitives import elementwise, index, layout

_LONGEST = 2**61


def _lengths(data: NDArray, given: NDArray | None, used: bool, axis: int, most: int) -> NDArray | None:
    """The checked lengths as int64, ready to broadcast over the first two axes."""
    if used != (given is not None):
        raise ValueError("sequence_length and use_sequence_length=True must be given together")
    if given is None:
        return None
    batch = data.shape[1 - axis]
    if given.shape != (batch,):
        raise ValueError(f"sequence_length must have shape {(batch,)}, got {given.shape}")
    try:
        lengths = index.as_index(given, most + 1, "raise")
    except IndexError:
        bounds = "" if most == _LONGEST else f" from 0 to {most}"
        raise ValueError(f"each sequence_length must be a number{bounds}") from None
    return layout.reshape(lengths, (batch, 1) if axis else (1, batch))


def _steps(data: NDArray, axis: int) -> int:
    if data.ndim < 2:
        raise ValueError("data needs a time axis and a batch axis")
    return data.shape[axis]


def _at_times(data: NDArray, times: NDArray, axis: int) -> NDArray:
    """Each sequence's items at `times`, a matrix that is laid out like the first two axes."""
    first, second, *rest = data.shape
    rows = layout.reshape(data, (first * second, *rest))
    return index.gather(rows, index.flat_index((first, second), times, axis), 0)


def _kept(data: NDArray, flags: NDArray, value: float) -> NDArray:
    """`value` in place of the items whose `flags`, a matrix over the first two axes, are 0."""
    flags = layout.astype(flags, data.dtype)
    return elementwise.where(layout.reshape(flags, flags.shape + (1,) * (data.ndim - 2)), data, value)


_LENGTHS: dict[str, Any] = dict(
    optional=dict(sequence_length=lambda p: p.use_sequence_length),
    input_shapes=lambda p, data: dict(sequence_length=(data[1 - p.axis],)),
    own_dtype=("sequence_length",),
    input_dtypes=lambda p, data: dict(sequence_length=data),
)


@operator("SequenceMask", npx="sequence_mask", same_shape=FIRST, **_LENGTHS)
def sequence_mask(
    data: NDArray,
    sequence_length: NDArray | None = None,
    use_sequence_length: bool = False,
    value: float = 0,
    axis: Literal[0, 1] = 0,
) -> NDArray:
    """`data` with `value` past the end of each sequence. A length beyond the time axis masks nothing.

    A negative one masks everything: programs subtract from the lengths, also of a batch's empty rows.
    """
    _steps(data, axis)
    if sequence_length is not None:
        sequence_length = elementwise.maximum(layout.stop_gradient(sequence_length), 0)
    lengths = _lengths(data, sequence_length, use_sequence_length, axis, _LONGEST)
    if lengths is None:
        return data
    return _kept(data, index.positions(data.shape[:2], axis, data) < lengths, value)


@operator("SequenceLast", npx="sequence_last", **_LENGTHS)
def sequence_last(
    data: NDArray, sequence_length: NDArray | None = None, use_sequence_length: bool = False, axis: Literal[0, 1] = 0
) -> NDArray:
    """The last item of each sequence, or zeros for one of length 0."""
    steps = _steps(data, axis)
    lengths = _lengths(data, sequence_length, use_sequence_length, axis, steps)
    if steps == 0:
        raise ValueError("an empty time axis has no last item")
    if lengths is None:
        last = layout.narrow(data, axis, steps - 1, 1)
    else:
        last = _kept(_at_times(data, elementwise.maximum(lengths - 1, 0), axis), lengths > 0, 0)
    return layout.reshape(last, (data.shape[1 - axis], *data.shape[2:]))


@operator("SequenceReverse", npx="sequence_reverse", same_shape=FIRST, **_LENGTHS)
def sequence_reverse(
    data: NDArray, sequence_length: NDArray | None = None, use_sequence_length: bool = False, axis: Literal[0, 1] = 0
) -> NDArray:
    """Each sequence in reverse order, with its padding left in place."""
    steps = _steps(data, axis)
    lengths = _lengths(data, sequence_length, use_sequence_length, axis, steps)
    if lengths is None:
        return layout.narrow(data, axis, steps - 1, steps, -1)
    times = index.positions(data.shape[:2], axis, data)
    return _at_times(data, elementwise.where(times < lengths, lengths - 1 - times, times), axis)
