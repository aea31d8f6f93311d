"""MXNet's two NumPy switches. Each holds for the process, except inside a `with` block, which holds for its thread."""

import threading


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.entered: list[bool] = []


class Switch:
    def __init__(self) -> None:
        self.everywhere, self.scopes = False, _Scopes()

    def get(self) -> bool:
        entered = self.scopes.entered
        return entered[-1] if entered else self.everywhere

    def set(self, active: bool) -> bool:
        """Returns the old state."""
        previous = self.get()
        if self.scopes.entered:
            self.scopes.entered[-1] = bool(active)
        else:
            self.everywhere = bool(active)
        return previous


class Setting:
    """A `with` block in which a switch is `active` or not."""

    def __init__(self, switch: Switch, active: bool) -> None:
        self._switch, self._active = switch, bool(active)

    def __enter__(self) -> "Setting":
        self._switch.scopes.entered.append(self._active)
        return self

    def __exit__(self, *exception: object) -> None:
        self._switch.scopes.entered.pop()


SHAPE, ARRAY = Switch(), Switch()


def is_np_shape() -> bool:
    """Whether an unknown length is written -1 rather than 0, and files are marked for MXNet's NumPy mode."""
    return SHAPE.get()


def is_np_array() -> bool:
    """Whether Gluon makes its parameters, states and batches as `np` arrays."""
    return ARRAY.get()
