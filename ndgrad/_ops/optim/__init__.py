"""The optimizers' steps. rules.py has the arithmetic, and the `updates` modules the operators."""
