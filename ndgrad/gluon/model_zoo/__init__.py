"""Well-known networks, and the files of their trained weights."""

from ndgrad.gluon.model_zoo import model_store, vision

__all__ = ["model_store", "vision"]
