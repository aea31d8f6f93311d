"""Data-parallel training over MPI. docs/distributed.md says what it promises."""
