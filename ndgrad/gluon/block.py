"""Blocks: the parts that networks are made of."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.gluon._block import Block
from ndgrad.gluon._hybrid import HybridBlock, SymbolBlock
from ndgrad.gluon._naming import _BlockScope  # noqa: F401
from ndgrad.gluon._nesting import _flatten, _regroup

__all__ = ["Block", "HybridBlock", "SymbolBlock", "_flatten", "_regroup"]

for _class in Block, HybridBlock, SymbolBlock:
    _class.__module__ = __name__  # pickles name this

_borrow(
    globals(),
    "_brief_print_list _indent DeferredInitializationError HookHandle initializer is_np_array load_json "
    "MXNetError NDArray ndarray np_array np_shape Parameter ParameterDict Symbol symbol",
)
