"""A sequence as `unroll` takes and gives it: one array or symbol with a time axis, or a list of steps."""

from typing import Any

from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad._base.errors import InvalidType, Mismatch


def is_merged(sequence: Any) -> bool:
    return isinstance(sequence, nd.NDArray | sym.Symbol)


class Timeline:
    """The time axis of `inputs`, and of the sequences that are computed from them."""

    def __init__(self, length: int, inputs: Any, layout: str, valid_length: Any) -> None:
        if not isinstance(layout, str) or "T" not in layout or "N" not in layout:
            raise Mismatch(f"layout must name the axes T and N, as 'NTC' and 'TNC' do, got {layout!r}")
        self.axis, self.valid_length, whole = layout.index("T"), valid_length, is_merged(inputs)
        self.first = inputs[0] if isinstance(inputs, list | tuple) and inputs else inputs
        if not is_merged(self.first):
            raise InvalidType(f"unroll needs an array, a symbol or a list of them, got {type(self.first).__name__}")
        self.F: Any = sym if isinstance(self.first, sym.Symbol) else nd
        self.batch_size, found = 0, length if whole else len(inputs)
        if self.F is nd:
            axes = layout if whole else layout.replace("T", "")
            if self.first.ndim <= max(axes.find("T"), axes.find("N")):
                raise Mismatch(f"inputs of shape {self.first.shape} do not have the layout {axes!r}")
            self.batch_size = self.first.shape[axes.index("N")]
            found = self.first.shape[self.axis] if whole else found
        if length not in (None, found) or not found:
            raise Mismatch(f"unroll was given length {length}, but the inputs have {found} steps in layout {layout!r}")
        self.length = found

    def steps(self, sequence: Any) -> list[Any]:
        if not is_merged(sequence):
            return list(sequence)
        parts = self.F.split(sequence, num_outputs=self.length, axis=self.axis, squeeze_axis=True)
        return [parts] if self.length == 1 else list(parts)

    def merged(self, sequence: Any) -> Any:
        return sequence if is_merged(sequence) else self.F.stack(*sequence, axis=self.axis)

    def formed(self, sequence: Any, merge: bool | None) -> Any:
        """Merged, as a list, or with None as it is."""
        return sequence if merge is None else self.merged(sequence) if merge else self.steps(sequence)

    def masked(self, sequence: Any) -> Any:
        """With zeros for the padding."""
        if self.valid_length is None:
            return sequence
        return self.F.SequenceMask(self.merged(sequence), self.valid_length, use_sequence_length=True, axis=self.axis)

    def reversed(self, sequence: Any) -> list[Any]:
        """The padding stays at the end."""
        steps = self.steps(sequence)
        if self.valid_length is None:
            return steps[::-1]
        turned = self.F.SequenceReverse(self.F.stack(*steps), self.valid_length, use_sequence_length=True)
        return Timeline(self.length, turned, "TN", None).steps(turned)

    def last(self, steps: Any) -> Any:
        """Each sequence's last item before its padding."""
        if self.valid_length is None:
            return steps[-1]
        return self.F.SequenceLast(self.F.stack(*steps), self.valid_length, use_sequence_length=True)
