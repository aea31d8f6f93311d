"""The names that a function's code mentions, which lead to the state that it can reach."""

import dis
import functools
import sys
from collections.abc import Iterator
from types import CodeType

_LIBRARIES = sys.stdlib_module_names | {"ndgrad", "numpy"}


def is_library(module_name: object) -> bool:
    """Such a module keeps none of a user's state."""
    return str(module_name).partition(".")[0] in _LIBRARIES


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _with_inner(each)


@functools.lru_cache(1024)
def names_in(code: CodeType) -> tuple[str, ...]:
    """Of globals and attributes alike."""
    return tuple(name for each in _with_inner(code) for name in each.co_names)


@functools.lru_cache(1024)
def texts_in(code: CodeType) -> tuple[str, ...]:
    """Its string constants, which may be keys or the names of attributes."""
    return tuple(text for each in _with_inner(code) for text in each.co_consts if isinstance(text, str))


@functools.lru_cache(1024)
def globals_in(code: CodeType) -> frozenset[str]:
    instructions = (x for each in _with_inner(code) for x in dis.get_instructions(each))
    return frozenset(each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "STORE_GLOBAL"))
