"""What an excuse is. It cannot be declared without saying what our result must be, nor without a call that needs it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tests.compat.differential.calls import Call
from tests.compat.differential.compare import tolerance_of
from tests.compat.differential.expected import admits

NORMS = "LayerNorm *BatchNorm* InstanceNorm GroupNorm"
SOFTMAXES = "softmax log_softmax softmin"


def _plain(name):
    """`npx` has the operators of `nd` in another spelling."""
    return re.sub(r"^npx\.|^contrib\.|^_internal\._(contrib_)?|_", "", name).lower()


@dataclass(eq=False)
class Excuse:
    """quote: the documentation's words. names: the operators, where `*` stands for any text.

    Each kind also has `when`, a condition on the call, and `example`, a call that no other excuse covers.
    """

    quote: str
    names: str

    def __post_init__(self):
        self.pattern = re.compile("|".join(re.escape(_plain(x)).replace(r"\*", ".*") for x in self.names.split()))

    def concerns(self, name):
        return bool(self.pattern.fullmatch(_plain(name)))

    def __str__(self):
        return f"{self.example.name}: {self.quote}"


@dataclass(eq=False)
class Refusal(Excuse):
    """MXNet lets the call pass. Our error must match `message`."""

    message: str
    when: Callable
    example: Call

    def covers(self, d):
        is_ours = d.kind.endswith("refused") and self.concerns(d.call.name) and re.search(self.message, d.ours)
        return bool(is_ours and self.when(d.call))


@dataclass(eq=False)
class Result(Excuse):
    """MXNet gives another result. kinds: of `Difference`, separated by spaces.

    reference: from the difference, with our result taken out of it, to the right shape and values; see `expected.py`.
    dtype: for that kind of difference, the right dtype or a function of the call that gives it.
    their_dtype: a pattern that narrows it to some of MXNet's.
    """

    kinds: str
    when: Callable
    reference: Callable
    example: Call
    dtype: object = None
    their_dtype: str = ".*"

    def __post_init__(self):
        super().__post_init__()
        assert callable(self.reference) and ("dtype" in self.kinds) == (self.dtype is not None), self

    def covers(self, d):
        if d.kind not in self.kinds.split() or not self.concerns(d.call.name) or not self.when(d.call):
            return False
        expected = self.reference(replace(d, ours=None))
        if d.kind != "count":
            return self._has_dtype(d) and admits(expected, d.ours, tolerance_of(d.call, [d.ours]))
        ours, expected = ([x] if isinstance(x, np.ndarray) else [*x] for x in (d.ours, expected))
        return [x.dtype for x in ours] == [x.dtype for x in expected] and all(
            admits(want, got, tolerance_of(d.call, ours)) for want, got in zip(expected, ours, strict=True)
        )

    def _has_dtype(self, d):
        if d.kind == "dtype":
            wanted = self.dtype(d.call) if callable(self.dtype) else self.dtype
            return d.ours.dtype == wanted and bool(re.fullmatch(self.their_dtype, d.theirs.dtype.name))
        # An output of another dtype is a difference of its own.
        return d.kind in ("shape", "output") or d.ours.dtype == d.theirs.dtype


def every_call(call):
    return True


def gives(name):
    return lambda call: call[name]


def has_nonfinite(call):
    return not all(np.isfinite(x).all() for x in call.arrays)


def has_ties(call):
    return np.unique(call.x).size < call.x.size


def takes_integers(call):
    return any(x.dtype.kind != "f" for x in call.arrays)
