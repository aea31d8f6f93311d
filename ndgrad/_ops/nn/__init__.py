"""The neural-network operators, one family to a module."""
