"""Calls every operator with varied arguments, here and in MXNet, and compares. `test_differential.py` runs it."""
