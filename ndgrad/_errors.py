"""The errors that users see. Inner code raises plain ones, and `report` names the operator."""

from typing import Any


class MXNetError(RuntimeError):
    """The base of every error that an operator or a backward pass raises."""

    __module__ = "ndgrad.base"


class InvalidValue(MXNetError, ValueError):
    pass


class InvalidType(MXNetError, TypeError):
    pass


class InvalidIndex(MXNetError, IndexError):
    pass


class OutOfMemory(MXNetError, MemoryError):
    pass


_KINDS: dict[type[Exception], type[MXNetError]] = {
    ValueError: InvalidValue,
    OverflowError: InvalidValue,
    TypeError: InvalidType,
    IndexError: InvalidIndex,
    MemoryError: OutOfMemory,
    MXNetError: MXNetError,
}
REPORTED = tuple(_KINDS)


def _show(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, type):
        return f"{getattr(value.dtype, '__name__', value.dtype)}{list(value.shape)}"
    if type(value) in (tuple, list):
        inside = ", ".join([*map(_show, value[:8]), *["..."] * (len(value) > 8)])
        return f"[{inside}]" if type(value) is list else f"({inside})"
    text = value.__name__ if isinstance(value, type) else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def report(error: Exception, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> MXNetError:
    """`error` as an MXNetError of the same kind, which names the call."""
    kind = next(ours for theirs, ours in _KINDS.items() if isinstance(error, theirs))
    cause = getattr(error, "_cause", str(error))  # an operator that calls another reports only itself
    shown = [*map(_show, args[:8]), *["..."] * (len(args) > 8)]
    shown += [f"{key}={_show(value)}" for key, value in kwargs.items()]
    reported = kind(f"{name}({', '.join(shown)}): {cause}")
    reported._cause = cause  # type: ignore[attr-defined]
    return reported.with_traceback(error.__traceback__)
