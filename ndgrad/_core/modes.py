"""Flags, such as MXNet's two for NumPy. Each holds for the process, but in a `with` block for the thread."""

from ndgrad._core.scopes import Pushed, Stack


class Flag:
    def __init__(self) -> None:
        self.everywhere, self.scopes = False, Stack()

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

    def scope(self, active: bool) -> Pushed:
        """A `with` block in which it is `active` or not."""
        return Pushed(self.scopes, bool(active))


SHAPE, ARRAY = Flag(), Flag()
STATES_HELD = Flag()  # running statistics stay as they are, since the same batch is being run again


def is_np_shape() -> bool:
    """Whether an unknown length is written -1 rather than 0, and files are marked for MXNet's NumPy mode."""
    return SHAPE.get()


def is_np_array() -> bool:
    """Whether Gluon makes its parameters, states and batches as `np` arrays."""
    return ARRAY.get()
