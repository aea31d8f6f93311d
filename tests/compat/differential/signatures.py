"""How a function's parameters differ from MXNet's: their names, order and defaults."""

import re

import numpy as np

import ndgrad as mx
from ndgrad._ops.arguments import parsed
from tests.compat.differential.calls import declared
from tests.compat.differential.worker import function_of

_EVERYWHERE = "out", "name"  # the registry takes these for every operator
_UNSET = "_Null", "<class 'inspect._empty'>", "<no value>"


def _plain(value):
    """A default, from either library, in a form that compares."""
    if isinstance(value, type | np.dtype):
        return np.dtype(value).name
    if isinstance(value, str):
        value = parsed(re.sub(r"^<class 'numpy\.(\w+)'>$|^'(.*)'$", r"\1\2", value))
    if value == "":
        return None
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value)) or None
    return float(np.float32(value)) if isinstance(value, int | float) else value


def _compare_defaults(own, stated):
    """None may stand for any default. If it stands for the wrong one, calls will differ."""
    if stated in _UNSET or _plain(stated) is None or own is None or _plain(own) == _plain(stated):
        return None
    return f"defaults to {own!r}, not {stated}"


def differences(name, theirs):
    """What differs, by the parameter's name."""
    ours = {key: x for key, x in declared(name).items() if key not in _EVERYWHERE}
    in_order = [key for key, x in ours.items() if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    parameters = [x for x in theirs["parameters"] if x[0] not in _EVERYWHERE and not x[1].startswith("VAR")]
    definition = getattr(function_of(mx, name), "_definition", None)
    if parameters and parameters[0][0] == getattr(definition, "first", None):
        parameters[0] = (in_order[0], *parameters[0][1:])
    places = {key: at for at, (key, kind, _) in enumerate(parameters) if kind != "KEYWORD_ONLY"}
    defaults = {key: default for key, _, default in parameters}
    for key, text in theirs["described"].items():  # a generated function leaves its defaults to the operator
        if not re.match("NDArray|Symbol", text):
            defaults[key] = text.partition("default=")[2] or _UNSET[0]
    found, names = {}, [x[0] for x in theirs["parameters"] if x[1] == "POSITIONAL_OR_KEYWORD"]
    if "out" in names and len(ours) == len(declared(name)) and names.index("out") != len(in_order):
        found["out"] = f"is not in place {names.index('out')}"
    for key, default in defaults.items():
        if key not in ours:
            found[key] = not any(x.kind is x.VAR_KEYWORD for x in ours.values()) and "is missing"
        elif key in places and in_order[places[key] :][:1] != [key]:
            found[key] = f"is not in place {places[key]}"
        else:
            found[key] = _compare_defaults(ours[key].default, default)
    return {key: text for key, text in found.items() if text}
