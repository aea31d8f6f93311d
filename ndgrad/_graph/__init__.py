"""Graphs of operators: what they are made of, what can be inferred about them, and how they run."""
