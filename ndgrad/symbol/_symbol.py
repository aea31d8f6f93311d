"""The Symbol class. `_methods` adds the methods that are operators, and `as_np_ndarray`."""

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ndgrad._base.errors import InvalidIndex, InvalidType, InvalidValue, NotImplementedForSymbol
from ndgrad._core.array import NDArray
from ndgrad._core.scopes import current_tracing
from ndgrad._formats import files, saving, symbol_json
from ndgrad._graph import queries
from ndgrad._graph.binding import Arrays, Requests
from ndgrad._graph.casts import without_casts
from ndgrad._graph.infer_shapes import to_mxnet
from ndgrad._graph.ir import SHORT_KEYS, Entries, Entry, Graph, Node, stored_key
from ndgrad.attribute import _checked
from ndgrad.context import Context, current_context
from ndgrad.symbol._allocate import allocated
from ndgrad.symbol._executor import Executor
from ndgrad.symbol._tracing import applied

if TYPE_CHECKING:
    from ndgrad._stubs.methods import SymbolMethods
else:
    SymbolMethods = object

Lists = tuple[Any, Any, Any]  # for the arguments, the outputs and the auxiliary states


def _shown(node: Node) -> dict[str, str]:
    return node.attrs | {key: node.notes[stored_key(key)] for key in SHORT_KEYS if stored_key(key) in node.notes}


def only_output(role: str, symbol: Any) -> Entry:
    if not isinstance(symbol, Symbol):
        raise InvalidType(f"{role} must be a Symbol, got {type(symbol).__name__}")
    if len(symbol._heads) != 1:
        raise InvalidValue(f"{role} has {len(symbol._heads)} outputs; index it to choose one")
    return symbol._heads[0]


def check_backend(backend: str) -> None:
    """MXNet's own only fuse operators. Any other would come from a library of the user's, and might do anything."""
    if backend not in ("MKLDNN", "MKLDNN_QUANTIZE"):
        raise InvalidValue(f"backend must be 'MKLDNN' or 'MKLDNN_QUANTIZE', got {backend!r}")


class Symbol(SymbolMethods):
    """Some outputs of a graph of operators. Make one from `sym.Variable` and the operators of `sym`."""

    __array_priority__ = 1000.0  # NumPy's operators then defer to ours
    __hash__ = None  # type: ignore[assignment]  # == makes a symbol
    _is_list = False  # of outputs, even if it has only one

    def __init__(self, heads: Entries) -> None:
        self._heads = heads

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __rtruediv__(self, other: float) -> "Symbol": ...

    @functools.cached_property
    def _graph(self) -> Graph:
        return Graph(self._heads)

    @property
    def _node(self) -> Node | None:
        node = self._heads[0][0]
        return node if all(each is node for each, _ in self._heads) else None

    @property
    def name(self) -> str | None:
        """None for a group of different nodes."""
        return self._node.name if self._node else None

    def __repr__(self) -> str:
        group = f"group [{', '.join(node.name for node, _ in self._heads)}]"
        return f"<{type(self).__name__} {group if self.name is None else self.name}>"

    def __bool__(self) -> bool:
        raise NotImplementedForSymbol("a Symbol has no value yet, so it is neither true nor false")

    def _as_list(self) -> "Symbol":
        self._is_list = True
        return self

    @property
    def _is_traced_array(self) -> bool:
        """In `hybrid_forward`, one output that is no list stands for an array, whose items are its rows."""
        return len(self._heads) == 1 and not self._is_list and current_tracing() is not None

    def __len__(self) -> int:
        return current_tracing().length(self._heads[0]) if self._is_traced_array else len(self._heads)

    def __iter__(self) -> Iterator["Symbol"]:
        return map(self.__getitem__, range(len(self))) if self._is_traced_array else iter(self._apart())

    def _apart(self) -> list["Symbol"]:
        return [type(self)((head,)) for head in self._heads]

    @functools.cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for at, name in enumerate(self.list_outputs()):
            places.setdefault(name, []).append(at)
        return places

    def __getitem__(self, index: Any) -> "Symbol":
        """Outputs by position, or one by its name in `list_outputs`. In `hybrid_forward`, a part of an array."""
        if self._is_traced_array and not isinstance(index, str):
            return self._part(index)
        if isinstance(index, str):
            if len(places := self._places.get(index, [])) != 1:
                raise InvalidValue(f"{len(places) or 'no'} outputs are named {index!r}; see list_outputs()")
            index = places[0]
        try:
            heads = self._heads[index] if isinstance(index, slice) else (self._heads[operator.index(index)],)
        except IndexError:
            heads = ()
        if not heads:
            raise InvalidIndex(f"{index} chooses none of the {len(self._heads)} outputs")
        return type(self)(heads)._as_list() if isinstance(index, slice) else type(self)(heads)

    def __copy__(self, _memo: Any = None) -> "Symbol":
        if self._is_traced_array:  # as of an array: the same values, with no history
            return self._copied()
        return type(self)(self._graph.rebuilt({}))

    __deepcopy__ = __copy__

    def __reduce__(self) -> tuple[Any, ...]:
        return load_json, (self.tojson(remove_amp_cast=False),)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only MXNet's pickles come this way."""
        self._heads = load_json(state["handle"])._heads

    def __call__(self, *args: "Symbol", name: str | None = None, **kwargs: "Symbol") -> "Symbol":
        """A copy with symbols in place of variables, given by name or in the order of `list_arguments`."""
        given = queries.by_variable("compose", self._graph, args, kwargs)
        copy = type(self)(applied(self._graph, {node: only_output(node.name, each) for node, each in given.items()}))
        if name and copy._node and copy._node.call:
            copy._node.name = name
        return copy

    # What is in the graph.

    def list_arguments(self) -> list[str]:
        """The names of the variables, without the auxiliary states."""
        return [node.name for node in self._graph.arguments]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the variables that operators write, such as BatchNorm's running statistics."""
        return [node.name for node in self._graph.states]

    def list_inputs(self) -> list[str]:
        """The names of all the variables."""
        return [node.name for node in self._graph.variables]

    def list_outputs(self) -> list[str]:
        return [node.output_name(at) for node, at in self._heads]

    def get_internals(self) -> "Symbol":
        """A group of every variable and every operator's outputs."""
        return type(self)(tuple([entry for node in self._graph.nodes for entry in node.outputs()]))._as_list()

    def get_children(self) -> "Symbol | None":
        """A group of the inputs of the outputs' nodes, or None if they have none."""
        children = tuple([entry for node in dict.fromkeys(node for node, _ in self._heads) for entry in node.inputs])
        return type(self)(children)._as_list() if children else None

    def get_backend_symbol(self, backend: str) -> "Symbol":
        """The same graph, for 'MKLDNN' or 'MKLDNN_QUANTIZE'. The compiler and the quantizer do their own fusing."""
        check_backend(backend)
        return type(self)(self._graph.rebuilt({}))

    def optimize_for(
        self, backend: str, args: Any = None, aux: Any = None, ctx: Context | None = None, shape_dict: Any = None,
        type_dict: Any = None, stype_dict: Any = None, skip_infer: bool = False, **kwargs: Any,
    ) -> "Symbol":  # fmt: skip
        """`get_backend_symbol`. A graph is optimized when it is compiled, so it needs none of the other arguments."""
        return self.get_backend_symbol(backend)

    def as_nd_ndarray(self) -> "Symbol":
        """The same outputs, with the methods and infix forms of `sym`."""
        return self if type(self) is Symbol else Symbol(self._heads)

    def debug_str(self) -> str:
        """A line for each node."""
        return queries.listing(self._graph)

    # Attributes.

    def attr(self, key: str) -> str | None:
        return _shown(self._node).get(key) if self._node else None

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        if recursive:
            raise InvalidValue("list_attr gives one node's attributes; use attr_dict() for all")
        return _shown(self._heads[0][0])

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The attributes of each node that has any, by its name."""
        return {node.name: shown for node in self._graph.nodes if (shown := _shown(node))}

    def _set_attr(self, **kwargs: str) -> None:
        node = self._node
        if node is None or (node.call and not node.call.schema.converters.keys().isdisjoint(kwargs)):
            raise InvalidValue("only the attributes of one node can be set, and not an operator's arguments")
        node.notes.update({stored_key(key): value for key, value in _checked(kwargs).items()})

    # Inference.

    def infer_shape(self, *args: Any, **kwargs: Any) -> Lists:
        """The shapes of the arguments, the outputs and the auxiliary states, from those of some variables.

        Give them by name, or in the order of `list_arguments`. A length of 0 is unknown. If any shape stays
        unknown, this warns and returns three Nones.
        """
        return self._lists(queries.whole("shape", self._graph, queries.shapes(self._graph, args, kwargs)))

    def infer_shape_partial(self, *args: Any, **kwargs: Any) -> Lists:
        """Like `infer_shape`, with 0 for each unknown length and () for an unknown rank."""
        return self._lists(list(map(to_mxnet, queries.shapes(self._graph, args, kwargs))))

    def infer_type(self, *args: Any, **kwargs: Any) -> Lists:
        """Like `infer_shape`, for dtypes."""
        return self._lists(queries.whole_dtypes(self._graph, args, kwargs))

    def infer_type_partial(self, *args: Any, **kwargs: Any) -> Lists:
        """Like `infer_type`, with None for each unknown dtype."""
        return self._lists(queries.dtypes(self._graph, args, kwargs))

    def _lists(self, values: Sequence[Any] | None) -> Lists:
        if values is None:
            return None, None, None
        graph = self._graph
        arguments, states = (
            [values[graph.first_value[node]] for node in each] for each in (graph.arguments, graph.states)
        )
        return arguments, [values[value] for value in graph.values(graph.heads)], states

    # Running.

    def bind(
        self,
        ctx: Context,
        args: Arrays,
        args_grad: Arrays | None = None,
        grad_req: Requests = "write",
        aux_states: Arrays | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: Executor | None = None,
    ) -> Executor:
        """An executor over the given arrays, which are lists, or dicts by name.

        `grad_req` is 'write', 'add' or 'null', or a list or dict of those. Only arguments with a buffer in
        `args_grad` get a gradient. `group2ctx` places the nodes by their `ctx_group`. All executors share their
        free memory, so `shared_exec` changes nothing.
        """
        return Executor(self, ctx, args, args_grad, grad_req, aux_states, group2ctx)

    def simple_bind(
        self,
        ctx: Context,
        grad_req: Requests = "write",
        type_dict: Mapping[str, Any] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: dict[str, NDArray] | None = None,
        **kwargs: Any,
    ) -> Executor:
        """An executor over new arrays of zeros, whose shapes are inferred from those in `kwargs`.

        From `shared_exec` it takes the auxiliary states, and the arguments in `shared_arg_names` with their
        gradients. Other arguments come from `shared_buffer` where that has one large enough, or are added to it.
        """
        sharing = shared_arg_names or (), shared_exec, shared_buffer
        return allocated(self, ctx, grad_req, kwargs, type_dict or {}, stype_dict or {}, group2ctx, *sharing)

    def eval(self, ctx: Context | None = None, **kwargs: NDArray) -> list[NDArray]:
        """The outputs, from an array for each variable."""
        return self.bind(ctx or current_context(), kwargs, aux_states=kwargs).forward()

    # Files.

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """The graph in MXNet's format, by default without the casts of mixed precision that it can run without."""
        heads = without_casts(self._graph) if remove_amp_cast else self._heads
        return symbol_json.write(self._graph if heads == self._heads else Graph(heads))

    def save(self, fname: files.Path, remove_amp_cast: bool = True) -> None:
        """Write `tojson()` to a file. If that fails, an old file stays as it was."""
        with saving.replacing(fname) as file:
            file.write(self.tojson(remove_amp_cast).encode())


def load_json(json_str: str) -> Symbol:
    """The symbol that `tojson` described, here or in any version of MXNet."""
    if not isinstance(json_str, str | bytes):
        raise InvalidType(f"load_json takes the text of a symbol, got {type(json_str).__name__}")
    with files.naming("load_json"):
        return Symbol(symbol_json.read(json_str))


def load(fname: files.Path) -> Symbol:
    """The symbol in a `-symbol.json` file."""
    with files.reading(fname) as file:
        head = file.read(files.HEAD)
        symbol_json.check_start(head)
        return Symbol(symbol_json.read(head + file.read()))
