"""The names that a function's code mentions, which lead to the state that it can reach."""

import dis
import functools
from collections.abc import Iterator
from types import CodeType


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _with_inner(each)


def names_in(code: CodeType) -> list[str]:
    """Of globals and attributes alike."""
    return [name for each in _with_inner(code) for name in each.co_names]


@functools.lru_cache(1024)
def globals_in(code: CodeType) -> frozenset[str]:
    instructions = (x for each in _with_inner(code) for x in dis.get_instructions(each))
    return frozenset(each.argval for each in instructions if each.opname == "LOAD_GLOBAL")
