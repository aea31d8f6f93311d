"""What every module can do."""

from ndgrad.module._base import BaseModule, _as_list

__all__ = ["BaseModule", "_as_list"]
