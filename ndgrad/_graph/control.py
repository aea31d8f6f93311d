"""Nodes that hold graphs of their own, with MXNet's attributes: `_foreach`, `_while_loop` and `_cond`.

`sources` says, for each graph, which of the node's inputs each of its variables reads. The last results of a loop's
body replace the inputs at `carried`. The compiler unrolls a `foreach`; the others read values, so it leaves them.
"""

import types
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from ndgrad._base.errors import NeedsValues
from ndgrad._compiler.stand_in import TRACING, StandIn
from ndgrad._core.array import NDArray
from ndgrad._core.tracer import placeholder
from ndgrad._graph.call import Call, Plain
from ndgrad._graph.infer_dtypes import infer_dtypes
from ndgrad._graph.infer_shapes import Known, infer_shapes, merged
from ndgrad._graph.interpret import Interpreter
from ndgrad._graph.ir import Graph
from ndgrad._ops.arguments import as_shape, converter
from ndgrad._ops.definition import GraphFacts
from ndgrad._ops.shared import control
from ndgrad._ops.shared.control import Arrays
from ndgrad.context import current_context

MOST_UNROLLED = 5000  # operators, since compiling more takes seconds


def _text(numbers: Sequence[int]) -> str:
    return f"[{','.join(map(str, numbers))}]"


def _place(items: Sequence[int], item: int, otherwise: int) -> int:
    return items.index(item) if item in items else otherwise


class Flow(Call):
    NAME: ClassVar[str]
    KEYS: ClassVar[tuple[str, ...]]
    GRAPHS: ClassVar[int]
    sources: list[list[int]]
    carried: Sequence[int] = ()
    sequences = 0  # the first inputs, of which a step reads one row

    def __init__(self, attrs: Mapping[str, Any], subgraphs: Sequence[Graph], count: int) -> None:
        keys = "num_args", "num_outputs", *self.KEYS
        if wrong := sorted(attrs.keys() ^ keys):
            raise TypeError(f"{'has no' if wrong[0] in attrs else 'needs the'} argument {wrong[0]!r}")
        if len(subgraphs) != self.GRAPHS:
            raise ValueError(f"{self.NAME} needs {self.GRAPHS} subgraph(s), but has {len(subgraphs)}")
        self.schema, self.subgraphs = Plain(self.NAME, keys), tuple(subgraphs)
        self.attrs, self.params = {key: str(each) for key, each in attrs.items()}, {}
        self.settings = types.SimpleNamespace(
            **{key: (as_shape if "locs" in key else converter(key, int, 0))(x) for key, x in self.attrs.items()}
        )
        self.inputs, self.output_count = [f"arg{at}" for at in range(count)], len(subgraphs[-1].heads)
        self._outputs = ["output"] if self.output_count == 1 else None
        self.promotes = any(node.call.promotes for graph in subgraphs for node in graph.nodes if node.call)
        self._interpreters = [Interpreter(each) for each in subgraphs]
        try:
            self._connect(self.settings)
        except (IndexError, KeyError):
            self.sources = []
        fits = [len(each) for each in self.sources] == [len(each.variables) for each in subgraphs]
        named = [at for each in (*self.sources, self.carried) for at in each]
        self.stacks = self.output_count - len(self.carried)
        counts = (
            self.settings.num_args - self.GRAPHS,
            self.settings.num_outputs,
            vars(self.settings).get("num_out_data"),
        )
        if not fits or not all(0 <= at < count for at in named) or counts[:2] != (count, self.output_count):
            raise ValueError(f"the attributes of {self.NAME} do not fit its inputs and its subgraphs")
        if counts[2] not in (None, self.stacks) or self.stacks < 0:
            raise ValueError(f"num_out_data of {self.NAME} does not fit its subgraph's outputs")
        written = {at for graph, *_, reads in self._parts() for node, at in reads if node in graph.states}
        self.facts = GraphFacts(
            auxiliary=tuple([self.inputs[at] for at in sorted(written)]),
            in_mode=self._in_mode,
            solve_shapes=self._shapes,
            solve_dtypes=self._dtypes,
        )

    def _connect(self, p: Any) -> None:
        raise NotImplementedError

    def _in_mode(self, p: Any, training: bool) -> dict[str, Any] | None:
        calls = [node.call for graph in self.subgraphs for node in graph.nodes if node.call]
        return {} if all(each.facts.in_mode(each.settings, training) == {} for each in calls) else None

    def _parts(self) -> list[tuple[Graph, list[Any]]]:
        pairs = zip(self.subgraphs, self.sources, strict=True)
        return [(graph, list(zip(graph.variables, sources, strict=True))) for graph, sources in pairs]

    def _run_part(self, part: int, arrays: Arrays) -> Arrays:
        return self._interpreters[part].run([arrays[at] for at in self.sources[part]], current_context())

    def _step(self, arrays: Arrays) -> Arrays:
        """The outputs of the body. Its new states go into `arrays`."""
        results = self._run_part(-1, arrays)
        for at, state in zip(self.carried, results[self.stacks :], strict=True):
            if (state.shape, state._type) != (arrays[at].shape, arrays[at]._type) and not self._is_scalar(
                state, arrays[at]
            ):
                old, new = (f"{each._type.__name__}{list(each.shape)}" for each in (arrays[at], state))
                raise ValueError(f"in a graph, a loop's states keep their shapes and dtypes, but {old} becomes {new}")
            arrays[at] = state
        return results[: self.stacks]

    @staticmethod
    def _is_scalar(state: NDArray, old: NDArray) -> bool:
        return state._type is old._type and {state.shape, old.shape} == {(), (1,)}

    def _without_values(self, arrays: Arrays, length: int) -> Arrays:
        """One step shows the shapes of all."""
        outputs = [placeholder((length, *each.shape), each._type, TRACING) for each in self._step(arrays)]
        return outputs + [arrays[at] for at in self.carried]

    def _length(self, shapes: list[Known]) -> int | None:
        """Of the stacked outputs."""
        return None

    def _shapes(self, given: list[Known]) -> tuple[list[Known], list[Known]]:
        """A second round lets what a step gives say more of what it takes."""
        length, count = self._length(given), self.sequences
        scalar = () if self.promotes else (1,)
        known = [each and (each[1:] or scalar) for each in given[:count]] + given[count:]
        for _ in range(2):
            for graph, reads in self._parts():
                shapes = infer_shapes(graph, {node: known[at] for node, at in reads})
                for node, at in reads:
                    known[at] = shapes[graph.first_value[node]]
            results = [shapes[value] for value in graph.values(graph.heads)]
            for at, state in zip(self.carried, results[self.stacks :], strict=True):
                known[at] = known[at] if known[at] in ((), (1,)) else merged(known[at], state)
        if not isinstance(self, Cond):
            stacks = [None if each is None else (length, *each) for each in results[: self.stacks]]
            results = stacks + [known[at] for at in self.carried]
        rows = zip(given, known[:count], strict=False)
        sequences = [each if row is None or row == scalar else (length, *row) for each, row in rows]
        return sequences + known[count:], results

    def _dtypes(self, given: list[Any]) -> tuple[list[Any], list[Any]]:
        known = list(given)
        for graph, reads in self._parts():
            dtypes = infer_dtypes(graph, {node: known[at] for node, at in reads})
            for node, at in reads:
                known[at] = dtypes[graph.first_value[node]]
        return known, [dtypes[value] for value in graph.values(graph.heads)]


class Foreach(Flow):
    NAME, GRAPHS, KEYS = "_foreach", 1, ("num_out_data", "in_data_locs", "in_state_locs", "remain_locs")

    @staticmethod
    def described(sources: list[int], sequences: int, states: int, count: int, stacks: int) -> dict[str, Any]:
        """MXNet refuses a body that leaves an input unused. Here its place is -1."""
        places = [_place(sources, at, -1) for at in range(count)]
        parts = places[:sequences], places[sequences : sequences + states], places[sequences + states :]
        return dict(zip(Foreach.KEYS, [stacks, *map(_text, parts)], strict=True))

    def _connect(self, p: Any) -> None:
        self.sequences = len(p.in_data_locs)
        self.carried = range(self.sequences, self.sequences + len(p.in_state_locs))
        places = {place: at for at, place in enumerate(p.in_data_locs + p.in_state_locs + p.remain_locs)}
        self.sources = [[places[at] for at in range(len(self.subgraphs[0].variables))]]

    def _length(self, shapes: list[Known]) -> int | None:
        return next((each[0] for each in shapes[: self.sequences] if each and each[0] is not None), None)

    def run(self, arrays: Arrays, changes: Any = None) -> Arrays:
        sequences, arrays, steps = arrays[: self.sequences], list(arrays), []
        length, context = control.length_of(sequences), current_context()
        if isinstance(context, StandIn) and context is not TRACING:
            context.unrolled += length * len(self._interpreters[0].steps)
            if context.unrolled > MOST_UNROLLED:
                raise NeedsValues
        for at in range(length):
            arrays[: self.sequences] = [control.row(each, at, self.promotes) for each in sequences]
            if context is TRACING:
                return self._without_values(arrays, length)
            steps.append(self._step(arrays))
        return control.stacked(steps, length) + [arrays[at] for at in self.carried]


class WhileLoop(Flow):
    NAME, GRAPHS = "_while_loop", 2
    KEYS = "num_out_data", "max_iterations", "cond_input_locs", "func_input_locs", "func_var_locs"

    @staticmethod
    def described(sources: list[list[int]], states: int, stacks: int, most: int) -> dict[str, Any]:
        """The first inputs are the states. One that the body does not read has its own number, counted from -1 down."""
        places = [_place(sources[1], at, ~at) for at in range(states)]
        return dict(zip(WhileLoop.KEYS, [stacks, most, *map(_text, [*sources, places])], strict=True))

    def _connect(self, p: Any) -> None:
        if p.max_iterations < 0 or len(self.subgraphs[0].heads) != 1:
            raise ValueError("_while_loop needs max_iterations of 0 or more, and one condition")
        self.carried = [p.func_input_locs[place] if place >= 0 else ~place for place in p.func_var_locs]
        self.sources = [list(p.cond_input_locs), list(p.func_input_locs)]

    def _length(self, shapes: list[Known]) -> int | None:
        return self.settings.max_iterations

    def run(self, arrays: Arrays, changes: Any = None) -> Arrays:
        arrays, most, steps, context = list(arrays), self.settings.max_iterations, list[Arrays](), current_context()
        if context is TRACING:
            self._run_part(0, arrays)
            return self._without_values(arrays, most)
        while len(steps) < most and control.holds(self._run_part(0, arrays)[0]):
            steps.append(self._step(arrays))
        outputs = control.stacked(steps, most)
        if self.stacks and not steps:
            with TRACING:
                like = self._without_values([placeholder(each.shape, each._type, TRACING) for each in arrays], most)
            outputs = [control.zeros_like(each, context) for each in like[: self.stacks]]
        return outputs + [arrays[at] for at in self.carried]


class Cond(Flow):
    NAME, GRAPHS, KEYS = "_cond", 3, ("cond_input_locs", "then_input_locs", "else_input_locs")

    @staticmethod
    def described(sources: list[list[int]]) -> dict[str, Any]:
        return dict(zip(Cond.KEYS, map(_text, sources), strict=True))

    def _connect(self, p: Any) -> None:
        if [len(each.heads) for each in self.subgraphs[:2]] != [1, self.output_count]:
            raise ValueError("_cond needs one condition, and as many outputs from each branch")
        self.sources = [list(getattr(p, key)) for key in self.KEYS]

    def run(self, arrays: Arrays, changes: Any = None) -> Arrays:
        [condition] = self._run_part(0, arrays)
        if current_context() is not TRACING:
            return self._run_part(1 if control.holds(condition) else 2, arrays)
        branches = self._run_part(1, arrays), self._run_part(2, arrays)
        first, second = ([(each.shape, each._type) for each in branch] for branch in branches)
        if first != second:
            raise NeedsValues
        return branches[0]


FLOWS: dict[str, type[Flow]] = {each.NAME: each for each in (Foreach, WhileLoop, Cond)}
