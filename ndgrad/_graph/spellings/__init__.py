"""MXNet's nodes for the functions of `np`, and those functions' traits. Importing this package registers them all."""

import dataclasses
import importlib
import pkgutil
from typing import Any

import ndgrad._ops.np  # noqa: F401
from ndgrad._ops.np.stored import StoredForm, node
from ndgrad._ops.registry import OPERATORS


def describe(names: str, **facts: Any) -> None:
    for name in names.split():
        for fact, value in facts.items():
            getattr(OPERATORS[name].definition, fact)
            setattr(OPERATORS[name].definition, fact, value)


def _add(function: str, form: StoredForm) -> None:
    for operator in set(OPERATORS.values()):
        definition: Any = operator.definition
        if hasattr(definition, "stored"):
            definition.stored = [
                dataclasses.replace(x, opens_files=False) if x.names == form.names else x for x in definition.stored
            ]
    OPERATORS[function].definition.stored += [form]  # type: ignore[attr-defined]


def spell(stored_as: str, function: str, write: Any, read: Any, order: str = "") -> None:
    _add(function, StoredForm(stored_as, write, read, order))


def alike(stored_as: str, function: str, *args: Any, **kwargs: Any) -> None:
    _add(function, node(stored_as, *args, **kwargs))


for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
