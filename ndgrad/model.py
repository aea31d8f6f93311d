"""Checkpoints: a symbol in `prefix-symbol.json`, and its parameters in a `prefix-0000.params` for each epoch."""

from collections.abc import Mapping as _Mapping

from ndgrad import ndarray as _nd
from ndgrad import symbol as _sym
from ndgrad._errors import InvalidValue as _InvalidValue
from ndgrad._formats import files as _files

__all__ = ["load_checkpoint", "load_params", "save_checkpoint"]

_Parameters = dict[str, _nd.NDArray]


def _params_file(prefix: _files.Path, epoch: int) -> str:
    return f"{_files.name_of(prefix)}-{int(epoch):04d}.params"


def _symbol_file(prefix: _files.Path) -> str:
    return f"{_files.name_of(prefix)}-symbol.json"


def save_checkpoint(
    prefix: _files.Path,
    epoch: int,
    symbol: _sym.Symbol | None,
    arg_params: _Mapping[str, _nd.NDArray],
    aux_params: _Mapping[str, _nd.NDArray] | None,
    remove_amp_cast: bool = True,
) -> None:
    """Save the parameters, and the symbol unless it is None. If either fails, both old files stay as they were."""
    named = {
        f"{kind}:{name}": each
        for kind, given in (("arg", arg_params), ("aux", aux_params))
        for name, each in (given or {}).items()
    }
    if symbol is None:
        _nd.save(_params_file(prefix, epoch), named)
        return
    with _files.replacing(_symbol_file(prefix)) as file:
        file.write(symbol.tojson(remove_amp_cast).encode())
        file.flush()
        _nd.save(_params_file(prefix, epoch), named)


def load_params(prefix: _files.Path, epoch: int) -> tuple[_Parameters, _Parameters]:
    """The arguments and the auxiliary states of a checkpoint."""
    path = _params_file(prefix, epoch)
    loaded, found = _nd.load(path) or {}, dict[str, _Parameters](arg={}, aux={})
    for key, array in loaded.items() if isinstance(loaded, dict) else [("(no name)", loaded[0])]:
        kind, colon, name = key.partition(":")
        if not colon or kind not in found:
            raise _InvalidValue(
                f"{path}: a checkpoint's names start with 'arg:' or 'aux:', unlike {key!r}; use nd.load"
            )
        found[kind][name] = array
    return found["arg"], found["aux"]


def load_checkpoint(prefix: _files.Path, epoch: int) -> tuple[_sym.Symbol, _Parameters, _Parameters]:
    """The symbol, the arguments and the auxiliary states."""
    return _sym.load(_symbol_file(prefix)), *load_params(prefix, epoch)
