"""Primitives: a shape rule and gradient rules each, over one kernel in every back end."""
