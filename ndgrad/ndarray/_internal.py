"""The operators that MXNet keeps under this name."""

import ndgrad._ops.registry as _registry

globals().update(_registry.internal())
