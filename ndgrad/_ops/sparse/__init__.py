"""Sparse arrays: classes over dense components, and what each operator does with them. See docs/sparse.md."""
