"""Benchmarks of ndgrad beside its peers. Run them with `make bench`."""
