"""A row's call as a symbol. This module also runs in MXNet's environment."""

import functools
import itertools

import numpy as np


def is_numpy(name):
    return name.startswith(("np.", "npx."))


def grouped(inputs, groups):
    """The arguments of a call: `groups` has the length of each one that is a list, and None for the others."""
    rest = iter(inputs)
    return [next(rest) if length is None else list(itertools.islice(rest, length)) for length in groups]


def as_symbol(mx, name, inputs, params, groups):
    """The symbol, and the NumPy array for each of its variables."""
    named = {f"x{at}": each for at, each in enumerate(inputs) if isinstance(each, np.ndarray)}
    variables = {x: mx.sym.Variable(x).as_np_ndarray() if is_numpy(name) else mx.sym.Variable(x) for x in named}
    given = [variables.get(f"x{at}", each) for at, each in enumerate(inputs)]
    if name == "random.multinomial":  # the one default that differs from nd's
        params = dict(get_prob=False) | params
    made = functools.reduce(getattr, name.split("."), mx.sym)(*grouped(given, groups), **params)
    return mx.sym.Group(list(made)) if isinstance(made, list | tuple) else made, named
