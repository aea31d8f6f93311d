"""Fewer bits: the speed of int8 and of 16-bit weights, their accuracy on real weights, and training under `amp`."""
