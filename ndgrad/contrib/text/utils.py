"""Counting tokens."""

import re as _re
from collections import Counter as _Counter

__all__ = ["count_tokens_from_str"]


def count_tokens_from_str(
    source_str: str,
    token_delim: str = " ",
    seq_delim: str = "\n",
    to_lower: bool = False,
    counter_to_update: _Counter[str] | None = None,
) -> _Counter[str]:
    """How often each token occurs. A delimiter is one character, or else a regular expression."""
    pattern = "|".join(_re.escape(each) if len(each) == 1 else each for each in (token_delim, seq_delim))
    counter = _Counter() if counter_to_update is None else counter_to_update
    counter.update(token.lower() if to_lower else token for token in _re.split(pattern, source_str) if token)
    return counter
