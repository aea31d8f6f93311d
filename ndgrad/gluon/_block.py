"""The Block class: names, children, parameters, hooks and files."""

import re
import uuid
import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidType
from ndgrad._formats import files, saving
from ndgrad.gluon import _from_mxnet, _outline
from ndgrad.gluon._naming import _BlockScope
from ndgrad.gluon._parameter import Contexts, Parameter
from ndgrad.gluon._parameter_dict import ParameterDict, load_all, read_named
from ndgrad.gluon._reads import Observed, look_again
from ndgrad.name import NameManager

Hook = Callable[..., Any]


class HookHandle:
    """Removes a hook: by `detach`, or at the end of a `with` block."""

    def attach(self, hooks_dict: "OrderedDict[int, Hook]", hook: Hook) -> None:
        self._hooks: Any = weakref.ref(hooks_dict)
        self._id = uuid.uuid4().int  # unlike a count, this stays unique in a block that is unpickled
        hooks_dict[self._id] = hook
        look_again()

    def detach(self) -> None:
        (self._hooks() or {}).pop(self._id, None)
        look_again()

    def __getstate__(self) -> tuple[Any, int]:
        return self._hooks(), self._id

    def __setstate__(self, state: tuple[Any, int]) -> None:
        self._hooks, self._id = weakref.ref(OrderedDict() if state[0] is None else state[0]), state[1]

    def __enter__(self) -> "HookHandle":
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()


def _blocks_within(value: Any, depth: int = 4) -> list["Block"]:
    if isinstance(value, Block):
        return [value]
    items = [*value.values()] if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [block for each in items for block in _blocks_within(each, depth - 1)] if depth else []


class Block(Observed):
    """A part of a network. A subclass assigns blocks and parameters to attributes, and defines `forward`.

    `prefix` starts the names of its parameters; by default it is the class's name and a number. With the `params` of
    another block, it shares that one's parameters.
    """

    _child_names: NameManager

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        self._empty_prefix = prefix == ""
        self._prefix, self._params = _BlockScope.create(prefix, params, self._alias())
        self._name, self._child_names = self._prefix.removesuffix("_"), NameManager()
        self._children: OrderedDict[str, Block] = OrderedDict()
        self._reg_params: dict[str, Parameter] = {}
        self._forward_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._forward_pre_hooks: OrderedDict[int, Hook] = OrderedDict()

    def __setstate__(self, state: Any) -> None:
        if _from_mxnet.is_mxnets(state):
            state = _from_mxnet.attributes(type(self), state)
        if inherited := getattr(super(), "__setstate__", None):  # from a user's second base class
            inherited(state)
            return
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        vars(self).update(attributes)
        for name, value in slots.items():
            setattr(self, name, value)

    def _alias(self) -> str:
        return type(self).__name__.lower()

    def __bool__(self) -> bool:
        return True  # also for a container with no children

    def __repr__(self) -> str:
        lines = [f"  ({key}): " + repr(child).replace("\n", "\n  ") for key, child in self._children.items()]
        return f"{type(self).__name__}(\n" + "\n".join(lines) + "\n)"

    def __setattr__(self, name: str, value: Any) -> None:
        """Blocks become children, and parameters are passed to `hybrid_forward` under their attributes' names."""
        old = vars(self).get(name)
        for kind in Block, Parameter:
            if isinstance(old, kind) and not isinstance(value, kind):
                raise InvalidType(
                    f"{self.name}.{name} is a {kind.__name__}, and cannot become a {type(value).__name__}"
                )
        if isinstance(value, Block | Parameter):
            if "_children" not in vars(self):
                raise InvalidType(f"{type(self).__name__} must call super().__init__() before it sets {name!r}")
            self.register_child(value, name) if isinstance(value, Block) else self._register_parameter(name, value)
        super().__setattr__(name, value)

    def _register_parameter(self, name: str, parameter: Parameter) -> None:
        if (old := self._reg_params.get(name)) is not None:
            self._params._params.pop(old.name, None)
        self._params.update({parameter.name: parameter})
        self._reg_params[name] = parameter

    def register_child(self, block: "Block", name: str | None = None) -> None:
        """Make `block` a child without assigning it to an attribute. Its name is by default its position."""
        if not isinstance(block, Block):
            raise InvalidType(f"a child of {self.name} must be a Block, got {type(block).__name__}")
        self._children[str(len(self._children)) if name is None else name] = block

    @property
    def prefix(self) -> str:
        return self._prefix

    @property
    def name(self) -> str:
        """The prefix without its last underscore."""
        return self._name

    @property
    def params(self) -> ParameterDict:
        """Its own parameters, without its children's."""
        return self._params

    def name_scope(self) -> AbstractContextManager[Any]:
        """A `with` block in which the names of new blocks and symbols start with this one's prefix."""
        return nullcontext() if self._empty_prefix else _BlockScope(self)

    def _blocks_in_tree(self) -> Iterator["Block"]:
        for child in self._children.values():
            yield from child._blocks_in_tree()
        yield self

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """Its own parameters and all its descendants', or those whose names start with a match of `select`."""
        for key, value in vars(self).copy().items():  # another thread's first call may add some
            held = [] if key == "_children" or isinstance(value, Block) else _blocks_within(value)
            if held and not set(map(id, self._blocks_in_tree())).issuperset(map(id, held)):
                warnings.warn(f"the blocks in {self.name}.{key} are not its children; use register_child", stacklevel=2)
        collected = ParameterDict(self._params.prefix)
        collected.update({name: each for name, each in self._params.items() if not select or re.match(select, name)})
        for child in self._children.values():
            collected.update(child.collect_params(select))
        return collected

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """By the path of attributes, as `save_parameters` names them."""
        start = prefix and f"{prefix}."
        collected = {start + name: each for name, each in self._reg_params.items()}
        for name, child in self._children.items():
            collected |= child._collect_params_with_prefix(start + name)
        return collected

    # Running.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks:
            for hook in list(self._forward_pre_hooks.values()):
                hook(self, args)
        result = self.forward(*args, **kwargs)
        if self._forward_hooks:
            for hook in list(self._forward_hooks.values()):
                hook(self, args, result)
        return result

    def forward(self, *args: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def register_forward_pre_hook(self, hook: Hook) -> HookHandle:
        """Call `hook(block, inputs)` before each forward pass. Inside a hybridized block, only the trace calls it."""
        handle = HookHandle()
        handle.attach(self._forward_pre_hooks, hook)
        return handle

    def register_forward_hook(self, hook: Hook) -> HookHandle:
        """Likewise, `hook(block, inputs, result)` after it."""
        handle = HookHandle()
        handle.attach(self._forward_hooks, hook)
        return handle

    def register_op_hook(self, callback: Hook, monitor_all: bool = False) -> None:
        """In hybridized blocks, call `callback(name, operator, array)` for each operator's outputs, or also inputs."""
        for child in self._children.values():
            child.register_op_hook(callback, monitor_all)

    def summary(self, *inputs: Any) -> None:
        """Run `inputs` through it, and print each block's output shape and number of parameters."""
        from ndgrad.gluon._summary import print_summary

        print_summary(self, inputs)

    # The whole tree.

    def apply(self, fn: Callable[["Block"], Any]) -> "Block":
        """Call `fn` on every descendant, children first, and then on this block, which it returns."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    def initialize(
        self, init: Any = None, ctx: Contexts = None, verbose: bool = False, force_reinit: bool = False
    ) -> None:
        """See `ParameterDict.initialize`."""
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Have the HybridBlocks within it run as graphs."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def cast(self, dtype: Any) -> None:
        """Give every parameter another dtype."""
        for child in self._children.values():
            child.cast(dtype)
        for parameter in self._params.values():
            parameter.cast(dtype)

    # Files.

    def save_parameters(self, filename: files.Path, deduplicate: bool = False) -> None:
        """Save the values under their paths of attributes. With `deduplicate`, a shared one is saved once."""
        named = self._collect_params_with_prefix()
        if deduplicate:
            named = {name: each for each, name in {each: name for name, each in named.items()}.items()}
        nd.save(filename, {name: each._reduce() for name, each in named.items()})

    def save_params(self, filename: files.Path) -> None:
        """The older form, which saves full names less this block's prefix."""
        self.collect_params().save(filename, self.prefix)

    def load_parameters(
        self,
        filename: files.Path,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Load what `save_parameters`, `save_params` or `export` wrote. After an error, nothing has changed.

        With `cast_dtype`, a parameter keeps its 'current' dtype or takes the 'saved' one, as `dtype_source` says.
        """
        arrays, full = read_named(filename), dict(self.collect_params().items())
        namings = (
            self._collect_params_with_prefix(),
            {name.removeprefix(self.prefix): full[name] for name in full},
            full,
        )
        named = max(namings, key=lambda each: len(each.keys() & arrays.keys()))
        load_all(named, arrays, files.name_of(filename), ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)

    def load_params(
        self, filename: files.Path, ctx: Contexts = None, allow_missing: bool = False, ignore_extra: bool = False
    ) -> None:
        """The older name of `load_parameters`."""
        self.load_parameters(filename, ctx, allow_missing, ignore_extra)

    def save(self, prefix: files.Path) -> None:
        """Write the parameters to `prefix-model.params`, and an outline of the blocks to `prefix-model.json`."""
        stem = f"{files.name_of(prefix)}-model"
        saving.together(
            (f"{stem}.params", self.save_parameters), (f"{stem}.json", lambda name: _outline.write(self, name))
        )

    def load(self, prefix: files.Path) -> None:
        """Load what `save` wrote from a block that was built like this one, and hybridize what was hybridized there."""
        hybridized = _outline.read(self, f"{files.name_of(prefix)}-model.json")
        self.load_parameters(f"{files.name_of(prefix)}-model.params")
        for block in hybridized:
            block.hybridize()
