"""Random arrays. With arrays as parameters, each of their elements gets `shape` draws."""

from ndgrad._ops.registry import OPERATORS as _OPERATORS
from ndgrad.ndarray._random import (
    exponential,
    gamma,
    generalized_negative_binomial,
    multinomial,
    negative_binomial,
    normal,
    poisson,
    randint,
    randn,
    uniform,
)

exponential_like = _OPERATORS["_random_exponential_like"]
gamma_like = _OPERATORS["_random_gamma_like"]
generalized_negative_binomial_like = _OPERATORS["_random_generalized_negative_binomial_like"]
negative_binomial_like = _OPERATORS["_random_negative_binomial_like"]
normal_like = _OPERATORS["_random_normal_like"]
poisson_like = _OPERATORS["_random_poisson_like"]
uniform_like = _OPERATORS["_random_uniform_like"]
shuffle = _OPERATORS["shuffle"]

__all__ = [
    "exponential",
    "exponential_like",
    "gamma",
    "gamma_like",
    "generalized_negative_binomial",
    "generalized_negative_binomial_like",
    "multinomial",
    "negative_binomial",
    "negative_binomial_like",
    "normal",
    "normal_like",
    "poisson",
    "poisson_like",
    "randint",
    "randn",
    "shuffle",
    "uniform",
    "uniform_like",
]
