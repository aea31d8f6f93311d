"""Sorting and searching."""

from ndgrad._graph.spelling import alike

alike("_npi_sort", "np.sort", "a", "axis", is_ascend=True)
alike("_npi_argsort", "np.argsort", "a", "axis", is_ascend=True, dtype="int64")
