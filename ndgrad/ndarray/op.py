"""The operators of `nd`, without its other functions."""

import ndgrad._ops.registry as _registry

globals().update(_registry.public())
