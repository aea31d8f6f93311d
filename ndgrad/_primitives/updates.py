"""The fused optimizer step. It writes in place and has no gradient, so the core's write path runs its kernel."""

import ndgrad._cpu.updates  # noqa: F401
from ndgrad._core.write import descend

__all__ = ["descend"]
