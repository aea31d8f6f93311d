"""Nodes that hold graphs of their own, with MXNet's attributes: `_foreach`, `_while_loop` and `_cond`.

`sources` says, for each subgraph, which of the node's inputs each of its variables reads. A loop's body gives `stacks`
outputs, which are stacked over the steps, and then its new states, which replace the inputs at `carried`.

The compiler unrolls a short `foreach`. At the other nodes it cuts the graph, and compiles each subgraph alone.
"""

import types
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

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
from ndgrad.context import Context, current_context

MOST_UNROLLED = 5000  # operators, since compiling more takes seconds


def _text(numbers: Sequence[int]) -> str:
    return f"[{','.join(map(str, numbers))}]"


def _place(items: Sequence[int], item: int, otherwise: int) -> int:
    return items.index(item) if item in items else otherwise


def _may_replace(state: NDArray, old: NDArray) -> bool:
    """A scalar has the shape (1,) in `nd` and () in `np`, and a body may mix the two."""
    return state._type is old._type and (state.shape == old.shape or {state.shape, old.shape} == {(), (1,)})


class Part(Protocol):
    """Runs a subgraph, interpreted or compiled."""

    def run(self, arrays: Sequence[NDArray], context: Context) -> Arrays: ...


class Flow(Call):
    NAME: ClassVar[str]
    KEYS: ClassVar[tuple[str, ...]]
    PARTS: ClassVar[tuple[str, ...]]  # the names of its subgraphs
    READS_VALUES: ClassVar[str] = ""  # why no program can hold it, whatever the shapes
    sources: list[list[int]]
    carried: Sequence[int] = ()
    sequences = 0  # the first inputs, of which a step reads one row

    def __init__(self, attrs: Mapping[str, Any], subgraphs: Sequence[Graph], count: int) -> None:
        keys = "num_args", "num_outputs", *self.KEYS
        if wrong := sorted(attrs.keys() ^ keys):
            raise TypeError(f"{'has no' if wrong[0] in attrs else 'needs the'} argument {wrong[0]!r}")
        if len(subgraphs) != len(self.PARTS):
            raise ValueError(f"{self.NAME} needs {len(self.PARTS)} subgraph(s), but has {len(subgraphs)}")
        self.schema, self.subgraphs = Plain(self.NAME, keys), tuple(subgraphs)
        self.attrs, self.params = {key: str(each) for key, each in attrs.items()}, {}
        self.settings = types.SimpleNamespace(
            **{key: (as_shape if "locs" in key else converter(key, int, 0))(x) for key, x in self.attrs.items()}
        )
        self.inputs, self.output_count = [f"arg{at}" for at in range(count)], len(subgraphs[-1].heads)
        self._outputs = ["output"] if self.output_count == 1 else None
        self.promotes = any(node.call.promotes for graph in subgraphs for node in graph.nodes if node.call)
        self.interpreters = [Interpreter(each) for each in subgraphs]
        try:
            self._connect(self.settings)
        except (IndexError, KeyError):
            self.sources = []
        fits = [len(each) for each in self.sources] == [len(each.variables) for each in subgraphs]
        named = [at for each in (*self.sources, self.carried) for at in each]
        self.stacks = self.output_count - len(self.carried)
        stated = self.settings.num_args - len(self.PARTS), self.settings.num_outputs  # num_args counts the subgraphs
        if not fits or not all(0 <= at < count for at in named) or stated != (count, self.output_count):
            raise ValueError(f"the attributes of {self.NAME} do not fit its inputs and its subgraphs")
        if vars(self.settings).get("num_out_data") not in (None, self.stacks) or self.stacks < 0:
            raise ValueError(f"num_out_data of {self.NAME} does not fit its subgraph's outputs")
        written = {at for graph, reads in self._bindings() for node, at in reads if node in graph.states}
        self.facts = GraphFacts(
            auxiliary=tuple([self.inputs[at] for at in sorted(written)]),
            in_mode=self._in_mode,
            solve_shapes=self._shapes,
            solve_dtypes=self._dtypes,
            precision="wide",  # as are its results, so that a state keeps its dtype
        )

    def _connect(self, p: Any) -> None:
        raise NotImplementedError

    def _in_mode(self, p: Any, training: bool) -> dict[str, Any] | None:
        calls = [node.call for graph in self.subgraphs for node in graph.nodes if node.call]
        return {} if all(each.facts.in_mode(each.settings, training) == {} for each in calls) else None

    def _bindings(self) -> list[tuple[Graph, list[Any]]]:
        """Each subgraph, with each of its variables and the position of the input that it reads."""
        pairs = zip(self.subgraphs, self.sources, strict=True)
        return [(graph, list(zip(graph.variables, sources, strict=True))) for graph, sources in pairs]

    def run(self, arrays: Arrays, changes: Any = None) -> Arrays:
        return self.run_with(self.interpreters, arrays)

    def run_with(self, parts: Sequence[Part], arrays: Arrays) -> Arrays:
        """`run`, where `parts` run the subgraphs."""
        raise NotImplementedError

    def first_inputs(self, arrays: Arrays) -> list[Arrays]:
        """What each subgraph would be given in its first run."""
        given = self._rows(arrays[: self.sequences], 0) + arrays[self.sequences :]
        return [[given[at] for at in sources] for sources in self.sources]

    def _rows(self, sequences: Arrays, at: int) -> Arrays:
        return [control.row(each, at, self.promotes) for each in sequences]

    def _run_part(self, parts: Sequence[Part], part: int, arrays: Arrays) -> Arrays:
        return parts[part].run([arrays[at] for at in self.sources[part]], current_context())

    def _step(self, parts: Sequence[Part], arrays: Arrays) -> Arrays:
        """The outputs of the body. Its new states go into `arrays`."""
        results = self._run_part(parts, -1, arrays)
        for at, state in zip(self.carried, results[self.stacks :], strict=True):
            if not _may_replace(state, arrays[at]):
                old, new = (f"{each._type.__name__}{list(each.shape)}" for each in (arrays[at], state))
                raise ValueError(f"in a graph, a loop's states keep their shapes and dtypes, but {old} becomes {new}")
            arrays[at] = state
        return results[: self.stacks]

    def _without_values(self, parts: Sequence[Part], arrays: Arrays, length: int) -> Arrays:
        """Placeholders for a loop's results. Every step gives the same shapes, so only one is run."""
        outputs = [placeholder((length, *each.shape), each._type, TRACING) for each in self._step(parts, arrays)]
        return outputs + [arrays[at] for at in self.carried]

    def _length(self, shapes: list[Known]) -> int | None:
        """The first length of the stacked outputs, if the inputs' `shapes` tell it."""
        return None

    def _shapes(self, given: list[Known]) -> tuple[list[Known], list[Known]]:
        """The shapes of the inputs and of the outputs, from those `given` for the inputs.

        The subgraphs are inferred twice: a loop's new states may complete the shapes of its first states, and those
        may in turn complete a weight's.
        """
        length, count = self._length(given), self.sequences
        scalar = () if self.promotes else (1,)
        # The body sees one row of each sequence.
        known = [each and (each[1:] or scalar) for each in given[:count]] + given[count:]
        for _ in range(2):
            for graph, reads in self._bindings():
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
        for graph, reads in self._bindings():
            dtypes = infer_dtypes(graph, {node: known[at] for node, at in reads})
            for node, at in reads:
                known[at] = dtypes[graph.first_value[node]]
        return known, [dtypes[value] for value in graph.values(graph.heads)]


class Foreach(Flow):
    NAME, PARTS = "_foreach", ("body",)
    KEYS = ("num_out_data", "in_data_locs", "in_state_locs", "remain_locs")

    @staticmethod
    def described(sources: list[int], sequences: int, states: int, count: int, stacks: int) -> dict[str, Any]:
        """The attributes, which give each input's position among the body's variables.

        That is -1 for an input that the body does not read, where MXNet refuses the body.
        """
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

    def run_with(self, parts: Sequence[Part], arrays: Arrays) -> Arrays:
        sequences, arrays, steps = arrays[: self.sequences], list(arrays), []
        length, context = control.length_of(sequences), current_context()
        if isinstance(context, StandIn) and context is not TRACING:
            context.unrolled += length * len(self.interpreters[0].steps)
            if context.unrolled > MOST_UNROLLED:
                raise NeedsValues(f"unrolling it would pass {MOST_UNROLLED:,} operators")
        for at in range(length):
            arrays[: self.sequences] = self._rows(sequences, at)
            if context is TRACING:
                return self._without_values(parts, arrays, length)
            steps.append(self._step(parts, arrays))
        return control.stacked(steps, length) + [arrays[at] for at in self.carried]


class WhileLoop(Flow):
    NAME, PARTS = "_while_loop", ("condition", "body")
    READS_VALUES = "its number of steps depends on values"
    KEYS = "num_out_data", "max_iterations", "cond_input_locs", "func_input_locs", "func_var_locs"

    @staticmethod
    def described(sources: list[list[int]], states: int, stacks: int, most: int) -> dict[str, Any]:
        """The attributes. `func_var_locs` gives each state's position among the body's variables.

        The states are the node's first inputs. If the body does not read input `at`, its entry is `~at`.
        """
        places = [_place(sources[1], at, ~at) for at in range(states)]
        return dict(zip(WhileLoop.KEYS, [stacks, most, *map(_text, [*sources, places])], strict=True))

    def _connect(self, p: Any) -> None:
        if p.max_iterations < 0 or len(self.subgraphs[0].heads) != 1:
            raise ValueError("_while_loop needs max_iterations of 0 or more, and one condition")
        self.carried = [p.func_input_locs[place] if place >= 0 else ~place for place in p.func_var_locs]
        self.sources = [list(p.cond_input_locs), list(p.func_input_locs)]

    def _length(self, shapes: list[Known]) -> int | None:
        return self.settings.max_iterations

    def run_with(self, parts: Sequence[Part], arrays: Arrays) -> Arrays:
        arrays, most, steps, context = list(arrays), self.settings.max_iterations, list[Arrays](), current_context()
        if context is TRACING:
            self._run_part(parts, 0, arrays)
            return self._without_values(parts, arrays, most)
        while len(steps) < most and control.holds(self._run_part(parts, 0, arrays)[0]):
            steps.append(self._step(parts, arrays))
        outputs = control.stacked(steps, most)
        if self.stacks and not steps:  # the outputs are all zeros, in the shapes that a step would give
            with TRACING:
                stand_ins = [placeholder(each.shape, each._type, TRACING) for each in arrays]
                like = self._without_values(self.interpreters, stand_ins, most)
            outputs = [control.zeros_like(each, context) for each in like[: self.stacks]]
        return outputs + [arrays[at] for at in self.carried]


class Cond(Flow):
    NAME, PARTS = "_cond", ("condition", "then", "else")
    READS_VALUES = "its branch depends on values"
    KEYS = ("cond_input_locs", "then_input_locs", "else_input_locs")

    @staticmethod
    def described(sources: list[list[int]]) -> dict[str, Any]:
        return dict(zip(Cond.KEYS, map(_text, sources), strict=True))

    def _connect(self, p: Any) -> None:
        if [len(each.heads) for each in self.subgraphs[:2]] != [1, self.output_count]:
            raise ValueError("_cond needs one condition, and as many outputs from each branch")
        self.sources = [list(getattr(p, key)) for key in self.KEYS]

    def run_with(self, parts: Sequence[Part], arrays: Arrays) -> Arrays:
        [condition] = self._run_part(parts, 0, arrays)
        if current_context() is not TRACING:
            return self._run_part(parts, 1 if control.holds(condition) else 2, arrays)
        branches = self._run_part(parts, 1, arrays), self._run_part(parts, 2, arrays)
        first, second = ([(each.shape, each._type) for each in branch] for branch in branches)
        if first != second:  # then only the condition's value gives the shapes
            raise NeedsValues
        return branches[0]


FLOWS: dict[str, type[Flow]] = {each.NAME: each for each in (Foreach, WhileLoop, Cond)}
