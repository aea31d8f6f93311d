"""Layers that trade channels for resolution."""

import math
from typing import Any

import numpy

from ndgrad._base.errors import Mismatch
from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon.nn._window import Lengths

_KEEP, _MERGE, _SPLIT = 0, -3, -4  # the codes of `reshape`


class _PixelShuffle(HybridBlock):
    _rank: int

    def __init__(self, factor: Lengths) -> None:
        super().__init__()
        given: Any = factor if numpy.ndim(factor) else [factor] * self._rank
        if len(given) != self._rank or not all(int(each) == each >= 1 for each in given):
            raise Mismatch(
                f"{type(self).__name__}: factor must be a positive integer, or {self._rank} of them, got {factor!r}"
            )
        self._factors = tuple(map(int, given))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._factors if self._rank > 1 else self._factors[0]})"

    def _grouped(self, F: Any, x: Any) -> Any:
        """With the channels of one new pixel block on an axis of their own, the third."""
        return F.reshape(x, (_KEEP, _SPLIT, -1, math.prod(self._factors), *[_KEEP] * self._rank))


class PixelShuffle1D(_PixelShuffle):
    """Turns `(N, C * f, W)` into `(N, C, W * f)`."""

    _rank = 1

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.reshape(F.transpose(self._grouped(F, x), (0, 1, 3, 2)), (_KEEP, _KEEP, _MERGE))


class PixelShuffle2D(_PixelShuffle):
    """Turns `(N, C * f1 * f2, H, W)` into `(N, C, H * f1, W * f2)`."""

    _rank = 2

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        blocks = F.reshape(self._grouped(F, x), (_KEEP, _KEEP, _SPLIT, *self._factors, _KEEP, _KEEP))
        return F.reshape(F.transpose(blocks, (0, 1, 4, 2, 5, 3)), (_KEEP, _KEEP, _MERGE, _MERGE))


class PixelShuffle3D(_PixelShuffle):
    """Turns `(N, C * f1 * f2 * f3, D, H, W)` into `(N, C, D * f1, H * f2, W * f3)`."""

    _rank = 3

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        # An axis at a time, because MXNet could not run an exported transpose of eight.
        x = self._grouped(F, x)
        for at, factor in enumerate(self._factors):
            before, after = [_KEEP] * (at + 2), [_KEEP] * (2 - at)
            x = F.swapaxes(x, at + 2, at + 3)
            if after:
                x = F.reshape(x, (*before, _KEEP, _SPLIT, factor, math.prod(self._factors[at + 1 :]), *after))
            x = F.reshape(x, (*before, _MERGE, *after, *after[:1]))
        return x
