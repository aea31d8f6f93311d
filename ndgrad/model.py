"""Checkpoints: a symbol in `prefix-symbol.json`, and its parameters in a `prefix-0000.params` for each epoch."""

import logging as _logging
from collections.abc import Mapping as _Mapping
from typing import Any as _Any
from typing import NamedTuple as _NamedTuple

from ndgrad import ndarray as _nd
from ndgrad import symbol as _sym
from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._formats import files as _files
from ndgrad._formats import saving as _saving

__all__ = ["BatchEndParam", "load_checkpoint", "load_params", "save_checkpoint"]

_Parameters = dict[str, _nd.NDArray]


class BatchEndParam(_NamedTuple):
    """What a callback gets after a batch. `locals` holds the variables of the loop that called it."""

    epoch: int
    nbatch: int
    eval_metric: _Any
    locals: _Any


def _params_file(prefix: _files.Path, epoch: int) -> str:
    return f"{_files.name_of(prefix)}-{int(epoch):04d}.params"


def _symbol_file(prefix: _files.Path) -> str:
    return f"{_files.name_of(prefix)}-symbol.json"


def _tagged(arg_params: _Mapping[str, _nd.NDArray], aux_params: _Mapping[str, _nd.NDArray] | None) -> _Parameters:
    return {
        f"{kind}:{name}": each
        for kind, given in (("arg", arg_params), ("aux", aux_params))
        for name, each in (given or {}).items()
    }


def _checkpoint_saves(
    prefix: _files.Path,
    epoch: int,
    symbol: _sym.Symbol | None,
    arg_params: _Mapping[str, _nd.NDArray],
    aux_params: _Mapping[str, _nd.NDArray] | None,
    remove_amp_cast: bool = True,
) -> list[_saving.Save]:
    named = _tagged(arg_params, aux_params)
    saves: list[_saving.Save] = []
    if symbol is not None:
        saves.append((_symbol_file(prefix), lambda name: symbol.save(name, remove_amp_cast)))
    return [*saves, (_params_file(prefix, epoch), lambda name: _nd.save(name, named))]


def save_checkpoint(
    prefix: _files.Path,
    epoch: int,
    symbol: _sym.Symbol | None,
    arg_params: _Mapping[str, _nd.NDArray],
    aux_params: _Mapping[str, _nd.NDArray] | None,
    remove_amp_cast: bool = True,
) -> None:
    """Save the parameters, and the symbol unless it is None. If either fails, both old files stay as they were."""
    _saving.together(*_checkpoint_saves(prefix, epoch, symbol, arg_params, aux_params, remove_amp_cast))
    _logging.info('Saved checkpoint to "%s"', _params_file(prefix, epoch))


def load_params(prefix: _files.Path, epoch: int) -> tuple[_Parameters, _Parameters]:
    """The arguments and the auxiliary states of a checkpoint."""
    return _read_tagged(_params_file(prefix, epoch))


def _read_tagged(path: _files.Path) -> tuple[_Parameters, _Parameters]:
    loaded, found = _nd.load(path) or {}, dict[str, _Parameters](arg={}, aux={})
    for key, array in loaded.items() if isinstance(loaded, dict) else [("(no name)", loaded[0])]:
        kind, colon, name = key.partition(":")
        if not colon or kind not in found:
            raise _InvalidValue(
                f"{_files.name_of(path)}: a checkpoint's names start with 'arg:' or 'aux:', unlike {key!r}; use nd.load"
            )
        found[kind][name] = array
    return found["arg"], found["aux"]


def load_checkpoint(prefix: _files.Path, epoch: int) -> tuple[_sym.Symbol, _Parameters, _Parameters]:
    """The symbol, the arguments and the auxiliary states."""
    return _sym.load(_symbol_file(prefix)), *load_params(prefix, epoch)


_borrow(
    globals(),
    "Context cpu DataDesc FeedForward get_updater io kvs LogValidationMetricsCallback metric nd opt sym Uniform "
    "_create_kvstore _initialize_kvstore _update_params _update_params_on_kvstore",
    starred=True,
)
