"""A row's call as a symbol. This module also runs in MXNet's environment."""

import functools

import numpy as np


def as_symbol(mx, name, inputs, params):
    """The symbol, and the NumPy array for each of its variables."""
    named = {f"x{at}": each for at, each in enumerate(inputs) if isinstance(each, np.ndarray)}
    given = [mx.sym.Variable(f"x{at}") if f"x{at}" in named else each for at, each in enumerate(inputs)]
    if name == "random.multinomial":  # the one default that differs from nd's
        params = dict(get_prob=False) | params
    return functools.reduce(getattr, name.split("."), mx.sym)(*given, **params), named
