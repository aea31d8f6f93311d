"""MXNet's `-symbol.json`, in every spelling since 0.8. We write that of 1.9.1."""

import json
from typing import Any

from ndgrad._base.collector import collector_paused
from ndgrad._base.errors import REPORTED, located
from ndgrad._base.ordering import CycleError, in_order
from ndgrad._core.modes import is_np_shape
from ndgrad._formats.files import looks_like
from ndgrad._graph import lookup
from ndgrad._graph.control import FLOWS
from ndgrad._graph.custom import CustomCall
from ndgrad._graph.expansions import EXPANDED, expanded
from ndgrad._graph.infer_shapes import has_ambiguous_shape
from ndgrad._graph.ir import (
    INTERFACE,
    SHORT_KEYS,
    Entries,
    Graph,
    Node,
    connect,
    is_note,
    sort_attributes,
    stored_key,
)
from ndgrad._ops.definition import Definition

_VERSION, _OLDEST = 10901, 800
MOST_DEPTH = 32  # of subgraphs
_ARGMAX_CHANGED = 905  # before this version, axis=-1 meant the whole array
_VARIANT = "__ndgrad_v1_variant__"  # holds `Definition.variant`; MXNet passes over it, and runs its own operator


def _interface(node: Node) -> dict[str, str]:
    """The note for a node that would be misread in a file of the current mode."""
    if node.call:
        own, ambiguous = "np" if node.call.promotes else "nd", lookup.serves_both(node.call.schema.name)
    else:
        own, ambiguous = node.notes.get(INTERFACE, "nd"), has_ambiguous_shape(node.notes)
    return {INTERFACE: own} if ambiguous and (own == "np") != is_np_shape() else {}


def _variant(node: Node) -> dict[str, str]:
    facts = node.call and node.call.facts
    return {_VARIANT: facts.variant} if isinstance(facts, Definition) and facts.variant else {}


def write(graph: Graph) -> str:
    numbers = {node: at for at, node in enumerate(graph.nodes)}
    states, rows, lines = set(graph.states), [0], []

    def entries(listed: Entries) -> list[list[int]]:
        return [[numbers[node], at, int(node in states)] for node, at in listed]

    encode = json.JSONEncoder(ensure_ascii=False).encode  # MXNet cannot read \u escapes
    for node in graph.nodes:
        described: dict[str, Any] = dict(op=node.call.schema.name if node.call else "null", name=node.name)
        if attrs := node.attrs | _interface(node) | _variant(node):
            described["attrs"] = dict(sorted(attrs.items()))
        described["inputs"] = entries(node.inputs)
        if node.call and node.call.subgraphs:
            described["subgraphs"] = [json.loads(write(each)) for each in node.call.subgraphs]
        lines.append(encode(described))
        rows.append(rows[-1] + max(node.output_count, node.call.facts.outputs_in_mxnet if node.call else 0))
    rest = dict(
        arg_nodes=[numbers[node] for node in graph.variables],
        node_row_ptr=rows,
        heads=entries(graph.heads),
        attrs=(dict(is_np_shape=["int", 1]) if is_np_shape() else {}) | dict(mxnet_version=["int", _VERSION]),
    )
    parts = ['"nodes": [\n    ' + ",\n    ".join(lines) + "\n  ]", *[f'"{key}": {encode(rest[key])}' for key in rest]]
    return "{\n  " + ",\n  ".join(parts) + "\n}"


def _field(holder: Any, key: str, kind: type, default: Any = None) -> Any:
    if not isinstance(holder, dict):
        raise ValueError(f"expected an object with {key!r}, got a {type(holder).__name__}")
    value = holder.get(key, default)
    if not isinstance(value, kind):
        raise ValueError(f"{key!r} must be a {kind.__name__}" if key in holder else f"{key!r} is missing")
    return value


def _references(listed: list[Any], count: int) -> list[tuple[int, int]]:
    for each in listed:
        if type(each) is not list or len(each) not in (2, 3) or any(type(part) is not int for part in each):
            raise ValueError("a reference must be two or three integers, as in [node, output, version]")
        if not 0 <= each[0] < count:
            raise ValueError(f"it refers to node {each[0]}, but there are {count}")
    return [(each[0], each[1]) for each in listed]


def _resolved(references: list[tuple[int, int]], nodes: dict[int, Node]) -> Entries:
    for number, at in references:
        if not 0 <= at < nodes[number].output_count:
            raise ValueError(f"it uses output {at} of {nodes[number].name!r}, which has {nodes[number].output_count}")
    return tuple([(nodes[number], at) for number, at in references])


def _attributes(described: Any) -> dict[str, str]:
    attrs = {
        key: each for part in ("param", "attr", "attrs") for key, each in _field(described, part, dict, {}).items()
    }
    for key, value in attrs.items():
        if any(isinstance(each, dict | list) for each in (value if isinstance(value, list) else [value])):
            raise ValueError(f"the attribute {key!r} must be a string")
    return {key: str(value) for key, value in attrs.items()}


def _own_node(described: Any, attrs: dict[str, str], inputs: Entries, *settings: Any) -> Node:
    """Control flow, an operator in Python, or one that loads as several."""
    notes = {stored_key(key): attrs.pop(key) for key in list(attrs) if is_note(stored_key(key))}
    if described["op"] == "Custom":
        return connect(described["name"], CustomCall(attrs), notes, inputs)
    subgraphs = [Graph(_heads(each, *settings)) for each in _field(described, "subgraphs", list, [])]
    if described["op"] in EXPANDED:
        node = expanded(described["op"], described["name"], attrs, inputs, subgraphs)
        node.notes |= notes
        return node
    return connect(described["name"], FLOWS[described["op"]](attrs, subgraphs, len(inputs)), notes, inputs)


def _node(described: Any, inputs: Entries, version: int, is_numpy: bool, depth: int) -> Node:
    name, op, attrs = _field(described, "name", str), _field(described, "op", str), _attributes(described)
    is_numpy = attrs.pop(INTERFACE) == "np" if INTERFACE in attrs else is_numpy
    if op == "null":
        if inputs:
            raise ValueError("a variable has no inputs")
        if is_numpy and has_ambiguous_shape(attrs):
            attrs[INTERFACE] = "np"
        return Node(name, {stored_key(key): value for key, value in attrs.items()})
    if op in FLOWS or op in EXPANDED or op == "Custom":
        return _own_node(described, attrs, inputs, version, is_numpy, depth + 1)
    found = lookup.find_variant(op, attrs.pop(_VARIANT)) if _VARIANT in attrs else lookup.find(op, is_numpy)
    # Old files set an input's multipliers on its operator, as in "weight_lr_mult".
    passed = {key: attrs.pop(key) for key in list(attrs) if key.endswith(SHORT_KEYS) and key not in SHORT_KEYS}
    if version < _ARGMAX_CHANGED and op in ("argmax", "argmin") and attrs.get("axis", "").strip() == "-1":
        del attrs["axis"]
    params, notes = sort_attributes(found, attrs)
    call = found.call(params)
    if len(inputs) < call.input_count(len(inputs)) - len(call.facts.auxiliary):  # old files list no auxiliary inputs
        raise ValueError(f"{op} needs the inputs {', '.join(call.inputs)}, but has {len(inputs)}")
    node = connect(name, call, notes, inputs)
    for role, (source, _) in zip(call.inputs if passed else (), node.inputs, strict=False):
        for key in SHORT_KEYS:
            if f"{role}_{key}" in passed and not source.call:
                source.notes[stored_key(key)] = passed.pop(f"{role}_{key}")
    node.notes |= passed
    return node


def check_start(head: bytes) -> None:
    """Refuse a file of another format, which may be huge, from its first bytes."""
    text = head.decode(json.detect_encoding(head), "replace").lstrip()
    if not head or text[:1] not in ("", "{"):
        raise ValueError(f"this is not a symbol's JSON: it looks like {looks_like(head) or 'no known format'}")


def _parsed(text: str | bytes) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text, strict=False)
    except RecursionError:
        raise ValueError("this is not a symbol's JSON: it is nested too deeply") from None
    except UnicodeError as error:
        raise ValueError(f"the text must be Unicode, such as UTF-8: {error}") from None
    except ValueError as error:
        raise ValueError(f"this is not valid JSON, or it is cut short: {error}") from None


def _opened(text: str | bytes) -> tuple[Any, int, bool]:
    """The top level, the version of MXNet that wrote it, and whether that had NumPy shapes."""
    top = _parsed(text)
    try:
        _field(top, "nodes", list)
        attrs, heads = _field(top, "attrs", dict, {}), _field(top, "heads", list)
        version = _field(attrs, "mxnet_version", list, ["int", _OLDEST])[1:]
        if not heads or not version or type(version[0]) is not int:
            raise ValueError("'mxnet_version' must hold a number" if heads else "it has no heads")
    except ValueError as error:
        raise ValueError(f"this is not a symbol's JSON: {error}") from None
    return top, version[0], attrs.get("is_np_shape") == ["int", 1]


def _failure(error: Exception, described: list[Any], number: int) -> Exception:
    name = described[number].get("name") if isinstance(described[number], dict) else None
    return located(error, f"node {name[:200]!r}" if isinstance(name, str) else f"node {number}")


def _heads(top: Any, version: int, is_numpy: bool, depth: int = 0) -> Entries:
    described, heads = _field(top, "nodes", list), _field(top, "heads", list)
    if depth > MOST_DEPTH or not heads:
        raise ValueError(f"subgraphs are limited to a depth of {MOST_DEPTH}" if heads else "a subgraph has no heads")
    references: list[list[tuple[int, int]]] = []
    nodes: dict[int, Node] = {}
    try:
        for number in range(len(described)):
            references.append(_references(_field(described[number], "inputs", list), len(described)))
        for number in in_order(range(len(described)), lambda at: [source for source, _ in references[at]]):
            nodes[number] = _node(described[number], _resolved(references[number], nodes), version, is_numpy, depth)
    except CycleError as error:
        raise _failure(ValueError("it depends on itself, so the graph has a cycle"), described, error.args[0]) from None
    except REPORTED as error:
        raise _failure(error, described, number) from None
    try:
        return _resolved(_references(heads, len(described)), nodes)
    except ValueError as error:
        raise ValueError(f"a head: {error}") from None


@collector_paused()
def read(text: str | bytes) -> Entries:
    """The heads. The nodes may come in any order."""
    return _heads(*_opened(text))


def refusals(text: str | bytes) -> list[str]:
    """Each reason why nodes would not load, once. A `Custom` node passes, as its program registers it."""
    top, version, is_numpy = _opened(text)
    found, pending, blank = dict[str, list[str]](), list(top["nodes"]), (Node("", {}), 0)
    for described in pending:
        pending += [node for each in _field(described, "subgraphs", list, []) for node in _field(each, "nodes", list)]
        try:
            if _field(described, "op", str) not in (*FLOWS, "Custom"):
                _node(described, (blank,) * len(_field(described, "inputs", list)), version, is_numpy, 0)
        except REPORTED as error:
            found.setdefault(str(error), []).append(repr(str(described.get("name"))[:200]))
    if not found and all(each["op"] != "Custom" for each in pending):
        read(text)  # which raises if the graph as a whole is damaged
    return [
        f"{cause}, in node {names[0]}" + f" and {len(names) - 1} more" * (len(names) > 1)
        for cause, names in found.items()
    ]
