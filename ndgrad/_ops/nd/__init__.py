"""The array operators of `nd`, one family to a module."""
