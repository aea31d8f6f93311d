"""Datasets of text."""

from ndgrad._base.borrowed import borrow as _borrow

__all__: list[str] = []

_borrow(globals(), "WikiText2 WikiText103", starred=True)
