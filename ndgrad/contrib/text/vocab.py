"""Numbering tokens."""

import numbers as _numbers
from collections import Counter as _Counter
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._base.errors import Mismatch as _Mismatch

__all__ = ["Vocabulary"]


class Vocabulary:
    """Index 0 is `unknown_token`. Then come `reserved_tokens`, and the tokens of `counter` from the most frequent.

    Of those, at most `most_freq_count` are kept, each seen at least `min_freq` times. Ties are in sorted order.
    """

    def __init__(
        self,
        counter: _Counter[_Any] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: _Any = "<unk>",
        reserved_tokens: _Sequence[_Any] | None = None,
    ) -> None:
        if min_freq <= 0:
            raise _Mismatch(f"min_freq must be positive, got {min_freq}")
        if most_freq_count is not None and most_freq_count < 0:
            raise _Mismatch(f"most_freq_count must not be negative, got {most_freq_count}")
        if not isinstance(counter, _Counter | None):
            raise _Mismatch(f"counter must be a collections.Counter, got {type(counter).__name__}")
        special = [unknown_token, *(reserved_tokens or ())]
        if len(taken := set(special)) < len(special):
            raise _Mismatch(f"reserved_tokens must differ from each other and from {unknown_token!r}")
        counts = counter or _Counter()
        frequent = sorted(token for token, count in counts.items() if count >= min_freq and token not in taken)
        frequent.sort(key=counts.__getitem__, reverse=True)
        self._unknown_token, self._reserved_tokens = unknown_token, None if reserved_tokens is None else special[1:]
        self._idx_to_token = special + frequent[:most_freq_count]
        self._token_to_idx = {token: index for index, token in enumerate(self._idx_to_token)}

    def __len__(self) -> int:
        return len(self._idx_to_token)

    @property
    def idx_to_token(self) -> list[_Any]:
        return self._idx_to_token

    @property
    def token_to_idx(self) -> dict[_Any, int]:
        return self._token_to_idx

    @property
    def unknown_token(self) -> _Any:
        return self._unknown_token

    @property
    def reserved_tokens(self) -> list[_Any] | None:
        return self._reserved_tokens

    def to_indices(self, tokens: _Any) -> _Any:
        """The index of a token, or those of a list of them."""
        if isinstance(tokens, list):
            return [self._token_to_idx.get(token, 0) for token in tokens]
        return self._token_to_idx.get(tokens, 0)

    def to_tokens(self, indices: _Any) -> _Any:
        """The token with an index, or those with a list of them."""
        if isinstance(indices, list):
            return [self.to_tokens(index) for index in indices]
        if not isinstance(indices, _numbers.Integral) or not -len(self) <= int(indices) < len(self):
            raise _InvalidValue(f"a token's index must be an integer below {len(self)}, got {indices!r}")
        return self._idx_to_token[int(indices)]
