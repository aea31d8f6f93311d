"""Control flow in a graph. A function is called once, on symbols, and the nodes that it makes become a subgraph."""

from collections.abc import Callable, Sequence
from typing import Any

from ndgrad._base.errors import InvalidValue
from ndgrad._base.nests import as_arguments, leaves, pair, refilled
from ndgrad._base.ordering import in_order
from ndgrad._core.scopes import current_tracing
from ndgrad._graph import control
from ndgrad._graph.casts import as_wide
from ndgrad._graph.ir import SERIALS, Entries, Entry, Graph, Node, stored_key
from ndgrad._ops.precision import current_policy
from ndgrad.attribute import AttrScope
from ndgrad.name import NameManager
from ndgrad.ndarray._control import most_iterations
from ndgrad.symbol._compose import make
from ndgrad.symbol._symbol import Symbol, only_output
from ndgrad.symbol._tracing import Tracing, connect, newest


def _split(nest: Any) -> Any:
    """A symbol with several outputs counts as a list."""
    if isinstance(nest, Symbol) and len(nest._heads) > 1:
        return nest._apart()
    return [_split(each) for each in nest] if isinstance(nest, list | tuple) else nest


def _flat(nest: Any, role: str) -> list[Symbol]:
    return leaves(_split(nest), Symbol, role)


class _Builder:
    """Collects a node's inputs. The first ones are `given`, and the functions see a stand-in for each of those."""

    def __init__(self, name: str, given: Sequence[Symbol] = ()) -> None:
        self.first_serial = next(SERIALS)
        self.inputs = [each._heads[0] for each in given]
        self.stand_ins = [type(x)(Node(f"{NameManager.current.get(None, name)}_input", {}).outputs()) for x in given]
        self.positions = {each._heads[0]: at for at, each in enumerate(self.stand_ins)}
        self.subgraphs: list[Graph] = []
        self.sources: list[list[int]] = []
        self.returned: list[list[Entry]] = []  # by each function

    def _is_inside(self, node: Node) -> bool:
        return node.call is not None and node.serial > self.first_serial

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """A trace must know that this function runs any number of times."""
        if not (tracing := current_tracing()):
            return function(*args)
        outer, tracing.body_start = tracing.body_start, self.first_serial
        tracing.stand_ins.update([each._heads[0][0] for each in self.stand_ins])
        try:
            return function(*args)
        finally:
            tracing.body_start = outer

    def add(self, results: Sequence[Symbol]) -> None:
        """Whatever is older than this builder, and every variable, stays outside."""
        heads, copies = [newest(each._heads[0]) for each in results], dict[Node, Node]()
        variables: dict[Entry, Node] = {}
        self.returned.append(heads)

        def copied(entries: Sequence[Entry]) -> Entries:
            for node, at in entries:
                if node not in copies and (node, at) not in variables:
                    variables[node, at] = Node(node.output_name(at), {})
            return tuple([(copies[node], at) if node in copies else (variables[node, at], 0) for node, at in entries])

        def inside(entries: Sequence[Entry]) -> list[Node]:
            return [node for node, _ in entries if self._is_inside(node)]

        for node in in_order(inside(heads), lambda node: inside(node.inputs)):
            copies[node] = node.copy(copied(node.inputs))
        # MXNet can load a subgraph only if each head is an operator's own.
        ends = [Symbol((as_wide(each) if current_policy() else each,)) for each in copied(heads)]
        firsts = {each._heads: each for each in reversed(ends) if each._heads[0][0].call}
        graph = Graph(tuple([(x if firsts.get(x._heads) is x else _copy_of(x))._heads[0] for x in ends]))
        outer = {variable: entry for entry, variable in variables.items()}
        for entry in [outer[each] for each in graph.variables]:
            if self.positions.setdefault(entry, len(self.inputs)) == len(self.inputs):
                self.inputs.append(entry)
        self.subgraphs.append(graph)
        self.sources.append([self.positions[outer[each]] for each in graph.variables])

    def outputs(self, kind: type[control.Flow], attrs: dict[str, Any], like: Sequence[Symbol]) -> Any:
        counts = dict(num_args=len(self.inputs) + len(kind.PARTS), num_outputs=len(like))
        notes = {stored_key(key): each for key, each in AttrScope.current.get(None).items()}
        call = kind(attrs | counts, self.subgraphs, len(self.inputs))
        node = connect(NameManager.current.get(None, kind.NAME), call, notes, self.inputs)
        if tracing := current_tracing():
            self._report(tracing, call, node)
        return iter([type(each)((entry,)) for each, entry in zip(like, node.outputs(), strict=True)])

    def _report(self, tracing: Tracing, call: control.Flow, node: Node) -> None:
        """Tell a trace which arrays the eager form would pass on, rather than copy."""
        firsts = {self.stand_ins[at]._heads[0]: node.inputs[at] for at in call.carried}
        is_branch = isinstance(call, control.Cond)
        copied = 0 if is_branch else call.stacks
        tracing.carry(firsts, self.returned[-1][copied:], self.inputs, self.first_serial)
        for heads in self.returned[-2 if is_branch else -1 :]:
            for result, returned in zip(node.outputs()[copied:], heads[copied:], strict=True):
                tracing.note_result(result, returned, firsts, self.first_serial)


def _copy_of(symbol: Symbol) -> Symbol:
    return make("identity", "identity", symbol)


def _results(returned: Any, role: str, count: int) -> tuple[Any, Any, list[Symbol]]:
    outputs, states = map(_split, pair(returned, role))
    flat = _flat(states, f"the states of {role}")
    if len(flat) != count:
        raise InvalidValue(f"{role} returned {len(flat)} states for {count}")
    flat = _flat(outputs, f"the outputs of {role}") + flat
    if not flat:
        raise InvalidValue(f"{role} must return an output or a state")
    return outputs, states, flat


def foreach(body: Callable[..., Any], data: Any, init_states: Any, name: str = "foreach") -> tuple[Any, Any]:
    """Run `body(row, states)` along the first axis of `data`, as `nd.contrib.foreach` does."""
    sequences, firsts = _flat(data, "data"), _flat(init_states, "init_states")
    if not sequences:
        raise InvalidValue("foreach needs at least one symbol in data")
    builder = _Builder(name, sequences + firsts)
    given = iter(builder.stand_ins)
    returned = builder.run(body, refilled(_split(data), given), refilled(_split(init_states), given))
    outputs, states, flat = _results(returned, "body", len(firsts))
    builder.add(flat)
    counts = len(sequences), len(firsts), len(builder.inputs), len(flat) - len(firsts)
    results = builder.outputs(control.Foreach, control.Foreach.described(builder.sources[0], *counts), flat)
    return refilled(outputs, results), refilled(states, results)


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: Any = None,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """Run `func(*loop_vars)` as long as `cond(*loop_vars)` holds, as `nd.contrib.while_loop` does."""
    most, firsts = most_iterations(max_iterations), _flat(loop_vars, "loop_vars")
    if not firsts:
        raise InvalidValue("while_loop needs at least one symbol in loop_vars")
    builder = _Builder(name, firsts)
    arguments = as_arguments(refilled(_split(loop_vars), iter(builder.stand_ins)))
    builder.add([Symbol((only_output("the result of cond", builder.run(cond, *arguments)),))])
    outputs, states, flat = _results(builder.run(func, *arguments), "func", len(firsts))
    builder.add(flat)
    attrs = control.WhileLoop.described(builder.sources, len(firsts), len(flat) - len(firsts), most)
    results = builder.outputs(control.WhileLoop, attrs, flat)
    return refilled(outputs, results), refilled(states, results)


def cond(pred: Symbol, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond") -> Any:
    """What `then_func()` gives if the one element of `pred` is not 0, and otherwise `else_func()`. Only one is run."""
    builder = _Builder(name)
    builder.add([Symbol((only_output("pred", pred),))])
    branches = _split(builder.run(then_func)), _split(builder.run(else_func))
    first, second = (_flat(each, "a branch's result") for each in branches)
    if not first or len(first) != len(second):
        raise InvalidValue(f"both branches must give as many symbols, and some, not {len(first)} and {len(second)}")
    builder.add(first)
    builder.add(second)
    return refilled(branches[0], builder.outputs(control.Cond, control.Cond.described(builder.sources), first))
