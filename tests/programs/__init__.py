"""Seeded random programs, whose values and gradients are compared in every way that ndgrad can run them."""
