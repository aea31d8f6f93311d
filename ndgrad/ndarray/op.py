"""The operators of `nd`, without its other functions."""

import ndgrad._ops.registry as _registry
from ndgrad.ndarray._custom import Custom  # noqa: F401

globals().update(_registry.public())
