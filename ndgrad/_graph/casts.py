"""The casts of mixed precision, as nodes."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._core.dtypes import NARROW_FLOATS, row_of
from ndgrad._graph import ir
from ndgrad._graph.call import schema_of
from ndgrad._graph.control import Flow
from ndgrad._graph.infer_dtypes import infer_dtypes
from ndgrad._graph.ir import Entries, Entry, Graph, Node
from ndgrad._ops.definition import Precision
from ndgrad._ops.precision import Policy, is_cast, widest
from ndgrad._ops.registry import OPERATORS

# A note on the casts of a graph whose parameters are stored in 16 bits, and which cannot run without them.
NEEDED = "__ndgrad_v1_needed__"


def _is_removable(node: Node) -> bool:
    return node.call is not None and node.call.schema.name in ("amp_cast", "amp_multicast") and NEEDED not in node.notes


def _without_inner_casts(node: Node) -> None:
    """A subgraph takes and gives float32, so it may keep its casts if its variables would change their order."""
    if isinstance(call := node.call, Flow):
        plain = [Graph(without_casts(each)) for each in call.subgraphs]
        before, after = (
            [each.name for graph in graphs for each in graph.variables] for graphs in (call.subgraphs, plain)
        )
        if before == after:
            node.call = type(call)(call.attrs, plain, len(node.inputs))


def _has_casts(graph: Graph) -> bool:
    return any(_is_removable(x) or (x.call and any(map(_has_casts, x.call.subgraphs))) for x in graph.nodes)


def without_casts(graph: Graph) -> Entries:
    """The heads of the graph in float32. As in MXNet, a cast that is a head stays."""
    return graph.rebuilt({}, _is_removable, _without_inner_casts) if _has_casts(graph) else graph.heads


def _cast(entry: Entry, dtype: DType, operator: str = "amp_cast") -> Entry:
    name = f"{entry[0].output_name(entry[1])}_amp_cast_{dtype.__name__}"
    return Node(name, {}, schema_of(OPERATORS[operator]).call(dict(dtype=dtype)), (entry,)), 0


def as_wide(entry: Entry) -> Entry:
    return _cast(entry, numpy.float32, "amp._cast")


def _precision(node: Node, policy: Policy) -> Precision:
    call = node.call
    assert call
    return policy.precision(call.facts, lambda name: getattr(call.settings, name, None))


def _cast_inputs(node: Node, precision: Precision) -> list[int]:
    call = node.call
    assert call
    return [at for at in range(len(node.inputs)) if is_cast(call.facts, call.input_name(at), precision)]


def add_casts(node: Node, policy: Policy) -> None:
    """Before a new node, whose inputs' dtypes are not known yet."""
    precision, inputs = _precision(node, policy), list(node.inputs)
    places = _cast_inputs(node, precision)
    if precision != "widest":
        for at in places:
            inputs[at] = _cast(inputs[at], policy.dtype if precision == "narrow" else numpy.float32, "amp._cast")
    elif len({inputs[at] for at in places}) > 1:
        call = schema_of(OPERATORS["amp_multicast"]).call(dict(num_outputs=len(places)))
        multicast = Node(f"{node.name}_amp_multicast", {}, call, tuple([inputs[at] for at in places]))
        for at, output in zip(places, multicast.outputs(), strict=True):
            inputs[at] = output
    node.inputs, node.serial = tuple(inputs), next(ir.SERIALS)


class Conversion:
    """A finished graph under a policy, with only the casts that change something. Its results keep their dtypes.

    `given` has the dtypes of variables. Those that are `optional` may be stored in 16 bits, and `narrowed` names them.
    """

    def __init__(
        self, graph: Graph, policy: Policy, excluded: Collection[str], given: Mapping[str, DType],
        optional: Callable[[Node], bool],
    ) -> None:  # fmt: skip
        self._policy, self._excluded = policy, excluded
        before = infer_dtypes(graph, {node: given.get(node.name) for node in graph.variables}, numpy.float32)
        self._dtypes: dict[Entry, Any] = {}
        self._casts: dict[tuple[Entry, DType], Entry] = {}
        stored = {node for node in self._narrowable(graph) if before[graph.first_value[node]] is numpy.float32}
        self.narrowed = {node.name for node in stored if optional(node)}
        copies: dict[Node, Node] = {}
        for node in graph.nodes:
            copy = copies[node] = node.copy(tuple([(copies[source], at) for source, at in node.inputs]))
            dtypes = [before[value] for value in graph.results(node)]
            if node.call:
                dtypes = self._with_casts(copy, dtypes)
            elif node.name in self.narrowed:
                dtypes, copy.notes["__dtype__"] = [policy.dtype], str(row_of(policy.dtype).mxnet_code)
            self._dtypes.update(zip(copy.outputs(), dtypes, strict=True))
        wanted = [before[value] for value in graph.values(graph.heads)]
        heads = [(copies[node], at) for node, at in graph.heads]
        self.heads: Entries = tuple(map(self._as, heads, wanted))

    def _precision(self, node: Node) -> Precision:
        return "wide" if node.name in self._excluded else _precision(node, self._policy)

    def _narrowable(self, graph: Graph) -> set[Node]:
        """The variables that some operator casts to 16 bits, and none needs in float32."""
        narrow, needed = set(), {node for node, _ in graph.heads}
        for node in graph.nodes:
            precision = self._precision(node) if node.call else "own"
            places = _cast_inputs(node, precision) if node.call else []
            for at, (source, _) in enumerate(node.inputs):
                if at not in places or precision == "wide":
                    needed.add(source)
                elif precision == "narrow" and not source.call:
                    narrow.add(source)
        return narrow - needed

    def _as(self, entry: Entry, dtype: Any) -> Entry:
        own = self._dtypes[entry]
        if own is dtype or not all(each is numpy.float32 or each in NARROW_FLOATS for each in (own, dtype)):
            return entry
        if (entry, dtype) not in self._casts:
            cast = self._casts[entry, dtype] = _cast(entry, dtype)
            self._dtypes[cast] = dtype
            if not entry[0].call:  # nothing else tells its dtype now
                entry[0].notes.setdefault("__dtype__", str(row_of(own).mxnet_code))
            if self.narrowed:
                cast[0].notes[NEEDED] = "1"
        return self._casts[entry, dtype]

    def _with_casts(self, node: Node, results: list[Any]) -> list[Any]:
        """The dtypes of its results, which were `results`."""
        assert node.call
        precision, inputs = self._precision(node), list(node.inputs)
        places = _cast_inputs(node, precision)
        floats = [each for at in places if (each := self._dtypes[inputs[at]]) in (numpy.float32, *NARROW_FLOATS)]
        if floats:
            dtype = dict(narrow=self._policy.dtype, wide=numpy.float32).get(precision) or widest(floats)
            for at in places:
                inputs[at] = self._as(inputs[at], dtype)
        node.inputs, node.serial = tuple(inputs), next(ir.SERIALS)
        given = [self._dtypes[each] for each in inputs]
        if not any(each in NARROW_FLOATS for each in given):
            return results
        variables = [Node(f"input{at}", {}) for at in range(len(inputs))]
        alone = Graph(node.copy(tuple([(each, 0) for each in variables])).outputs())
        found = infer_dtypes(alone, dict(zip(variables, given, strict=True)), numpy.float32)
        return [found[value] for value in alone.values(alone.heads)]
