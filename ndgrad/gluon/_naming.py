"""The prefixes of blocks, and of their parameters."""

from typing import Any

from ndgrad.gluon._parameter_dict import ParameterDict
from ndgrad.name import NameManager, Prefix


class _BlockScope(Prefix):
    """A `with` block in which the names of new blocks and symbols start with the prefix of `block`."""

    __module__ = "ndgrad.gluon.block"  # where programs and pickles find it

    def __init__(self, block: Any) -> None:
        super().__init__(block.prefix)
        self._block = block

    @staticmethod
    def create(prefix: str | None, params: ParameterDict | None, hint: str) -> tuple[str, ParameterDict]:
        """The whole prefix and the parameters of a new block. Without a `prefix`, it gets `hint` and a number."""
        parent = next((x._block for x in reversed(NameManager._stack.entered) if isinstance(x, _BlockScope)), None)
        if prefix is None:
            prefix = (parent._child_names if parent else NameManager.current).get(None, hint) + "_"
        if params is not None:
            own = ParameterDict(params.prefix, params)
        elif parent:
            own = ParameterDict(parent.params.prefix + prefix, parent.params._shared)
        else:
            own = ParameterDict(prefix)
        return parent.prefix + prefix if parent else prefix, own

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_old_scope" in state:  # MXNet's, which goes on as the block's `_child_names`
            last_numbers = {hint: count - 1 for hint, count in state["_counter"].items()}
            state = dict(_counter=last_numbers, _prefix="")
        vars(self).update(state)
