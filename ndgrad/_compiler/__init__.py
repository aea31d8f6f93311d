"""Turns a function of arrays into programs. passes.py lists the passes, and docs/compiler.md describes them."""
