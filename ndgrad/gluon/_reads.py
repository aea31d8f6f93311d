"""The attributes that a trace read, so that a change to one of them makes the block trace again.

Reads are seen only while some thread traces. A block reports its own assignments, so a call need only compare one
counter, and look at what can change unseen: containers, the attributes of classes and parameters, and the variables of
functions.
"""

import dataclasses
import itertools
import os
import threading
import types
import weakref
from typing import Any

from ndgrad._base.bytecode import globals_in
from ndgrad._base.errors import Refused
from ndgrad._core.scopes import Pushed, Stack
from ndgrad.gluon._parameter import Parameter
from ndgrad.gluon._snapshot import RECORDS, Opaque, Snapshot, is_setting

MISSING: Any = object()
_DEFAULTS = itertools.repeat(MISSING)
# Gluon's own records. The counters of a recurrent cell only number its nodes.
_IGNORED = {"_traces_by_form", "_last_shortcut", "_active", "_flags", "_child_names", "_counter", "_init_counter"}
# Gluon reports each change of these, so no call looks at them.
_REPORTED = {"_graph_revision", "_reg_params", "_forward_hooks", "_forward_pre_hooks"}
_OF_PARAMETERS = {"_grad_req", "_dtype", "_shape"}  # behind their properties


class Observed(Opaque):
    """The base of Block, which reports its assignments."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        _assigned(self, name)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        _assigned(self, name)


class _Attribute:
    """One attribute of one object, shared by all the traces that read it. `owner` is given if it must be polled."""

    def __init__(self, name: str, value: Any, owner: Any) -> None:
        self.name, self.owner = name, owner
        self.value, self.saved = value, Snapshot(value)
        self.changes = 0  # made outside any trace

    def compare(self, value: Any, in_trace: bool) -> None:
        is_same = self.saved.matches(value)
        if is_same and value is self.value:
            return
        self.value, self.saved = value, Snapshot(value)
        self.changes += not (is_same or in_trace)
        if not is_same or self.saved.is_mutable:
            look_again()

    def refresh(self, in_trace: bool = False) -> None:
        self.compare(self.value if self.owner is None else getattr(self.owner, self.name, MISSING), in_trace)


# By the owner's id, the name, and whether it is polled.
_attributes: "weakref.WeakValueDictionary[tuple[int, str, bool], _Attribute]" = weakref.WeakValueDictionary()
_ticks, _clock = itertools.count(1), 0
_readers = Stack(None)
_open: list["Reads"] = []  # of all threads
_lock = threading.Lock()
os.register_at_fork(after_in_child=lambda: globals().update(_lock=threading.Lock()))


def look_again() -> None:
    """Have each trace check all that it read before its next run."""
    global _clock
    _clock = next(_ticks)


def unobserved() -> Pushed:
    """A `with` block whose reads do not count."""
    return Pushed(_readers, None)


def _assigned(block: Any, name: str) -> None:
    if reads := _readers.entered[-1]:
        reads.seen.add((id(block), name))  # a later read gets the trace's own value
    if attribute := _attributes.get((id(block), name, False)):
        attribute.compare(vars(block).get(name, MISSING), reads is not None)


def _noting_read(self: Any, name: str) -> Any:
    reads = _readers.entered[-1]
    if reads and not name.startswith("__") and name not in _IGNORED and (id(self), name) not in reads.seen:
        with unobserved():
            reads.note(self, name)
    return object.__getattribute__(self, name)


def _on_class(kind: type, name: str) -> Any:
    return next((vars(each)[name] for each in kind.__mro__ if name in vars(each)), MISSING)


def _is_ours(value: Any) -> bool:
    """Whether it is one of ndgrad's own methods or properties."""
    function = value.fget if isinstance(value, property) else getattr(value, "__func__", value)
    return isinstance(function, types.FunctionType) and str(function.__module__).startswith("ndgrad.")


class _Globals:
    """A module's variables, as attributes."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.__dict__ = variables


class _Cell:
    def __init__(self, cell: types.CellType) -> None:
        self.cell = cell

    @property
    def value(self) -> Any:
        return MISSING if self.cell == types.CellType() else self.cell.cell_contents


def _holds_settings(value: Any) -> bool:
    """Any other variable may be a log or a whole dataset, whose changes mean nothing to a graph."""
    if isinstance(value, dict):
        return all(is_setting(each) or isinstance(each, dict | list) for each in itertools.islice(value.values(), 256))
    return is_setting(value) or isinstance(value, RECORDS) or dataclasses.is_dataclass(value)


class Reads:
    """A `with` block that notes the attributes of blocks and parameters that this thread reads."""

    def __init__(self) -> None:
        self.seen: set[tuple[int, str]] = set()
        self._as_read: dict[_Attribute, Snapshot] = {}
        # Those that the trace itself changed, which is no reason to trace again, with their `changes` by others.
        self._written: dict[_Attribute, int] = {}
        self._checked: tuple[Any, ...] = (-1, [], [], [], [], [])

    def __enter__(self) -> "Reads":
        with _lock:  # if it were always there, __getattribute__ would slow every eager call
            if not _open:
                Observed.__getattribute__ = Parameter.__getattribute__ = _noting_read  # type: ignore[method-assign]
            _open.append(self)
        _readers.entered.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _readers.entered.pop()
        with _lock:
            _open.remove(self)
            if not _open:
                del Observed.__getattribute__, Parameter.__getattribute__
        for attribute, as_read in self._as_read.items():
            attribute.refresh(in_trace=True)
            if as_read.matches(attribute.value):
                del self._written[attribute]
        self.seen.clear()

    def note(self, owner: Any, name: str) -> None:
        self.seen.add((id(owner), name))
        value = vars(owner).get(name, MISSING)
        if isinstance(owner, Parameter):
            if name in _OF_PARAMETERS or (value is not MISSING and name != "name" and not name.startswith("_")):
                self._add(owner, name, value, polled=True)
            return
        self._add(owner, name, value, polled=False)
        if value is MISSING:
            self._note_on_class(type(owner), name)
        else:
            self._note_variables(value)

    def _note_on_class(self, kind: type, name: str) -> None:
        value = _on_class(kind, name)
        if _is_ours(value) or name in _REPORTED or (id(kind), name) in self.seen:
            return
        self.seen.add((id(kind), name))
        self._add(kind, name, getattr(kind, name, MISSING), polled=True)
        self._note_variables(value)
        # A read such as `type(self).factor` does not pass through the instance.
        for mentioned in value.__code__.co_names if isinstance(value, types.FunctionType) else ():
            found = _on_class(kind, mentioned)
            if found is not MISSING and not hasattr(found, "__get__") and not mentioned.startswith("__"):
                self._note_on_class(kind, mentioned)

    def _note_variables(self, function: Any) -> None:
        """The settings among a function's globals and in its closure, and those of the functions found there."""
        if not isinstance(function, types.FunctionType) or _is_ours(function) or (id(function), "") in self.seen:
            return
        self.seen.add((id(function), ""))
        module = _Globals(function.__globals__)
        places: list[tuple[Any, str]] = [(module, name) for name in globals_in(function.__code__)]
        for owner, name in places + [(_Cell(each), "value") for each in function.__closure__ or ()]:
            value = getattr(owner, name, MISSING)
            if _holds_settings(value):
                self._add(owner, name, value, polled=True)
            elif isinstance(value, types.FunctionType) and value.__module__ == function.__module__:
                self._note_variables(value)

    def _add(self, owner: Any, name: str, value: Any, polled: bool) -> None:
        attribute = _attributes.setdefault(
            (id(owner), name, polled), _Attribute(name, value, owner if polled else None)
        )
        attribute.compare(value, in_trace=False)
        self._as_read[attribute], self._written[attribute] = attribute.saved, attribute.changes

    def hold(self) -> bool:
        """Whether all that was read is still as it was."""
        checked_at, saved, containers, saved_polled, owners, names = self._checked
        try:
            polled = owners and [*map(getattr, owners, names, _DEFAULTS)]
            if checked_at == _clock and saved == containers and saved_polled == polled:
                return True
        except Refused:
            raise
        except Exception:  # see `Snapshot.matches`
            pass
        return self._check_all()

    def _check_all(self) -> bool:
        now = _clock
        for each, as_read in self._as_read.items():
            each.refresh()
            if self._written.get(each) != each.changes and not as_read.matches(each.value):
                return False
        polled = [each for each in self._as_read if each.owner is not None]
        containers = [x for x in self._as_read if x.owner is None and x.saved.is_mutable and x.name not in _REPORTED]
        self._checked = (
            now,
            [each.saved.copy for each in containers],
            [each.value for each in containers],
            [each.saved.copy for each in polled],
            [each.owner for each in polled],
            [each.name for each in polled],
        )
        return True
