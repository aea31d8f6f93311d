"""Saving and loading `np` arrays, in the formats of `nd.save`."""

from collections.abc import Mapping, Sequence

from ndgrad._core.array import NDArray, as_numpy, ndarray
from ndgrad._formats import arrays, files


def save(file: files.Path, arr: NDArray | Sequence[NDArray] | Mapping[str, NDArray]) -> None:
    """Like `nd.save`. A file in MXNet's format is marked for its NumPy mode."""
    arrays.save(file, arr, numpy_shapes=True)


def load(file: files.Path) -> list[ndarray] | dict[str, ndarray]:
    """Like `nd.load`, giving `np` arrays."""
    loaded = arrays.load(file)
    return (
        {name: as_numpy(x) for name, x in loaded.items()} if isinstance(loaded, dict) else list(map(as_numpy, loaded))
    )
