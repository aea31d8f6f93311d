"""Classes that can be asked for by name, as initializers, optimizers and metrics are."""

import json
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from ndgrad._base.errors import InvalidType, Mismatch

Class = TypeVar("Class", bound=type)
_TABLES: dict[type, dict[str, type]] = {}


class _NoSubclass(InvalidType, AssertionError):
    """MXNet asserts here."""


class Registry:
    """All those of one `base` share their `classes`."""

    def __init__(self, base: type, noun: str) -> None:
        self.base, self.noun, self.classes = base, noun, _TABLES.setdefault(base, {})

    def register(self, klass: Class, name: str | None = None) -> Class:
        """Let `create` find a class by its name, in any case. This can decorate the class."""
        if not (isinstance(klass, type) and issubclass(klass, self.base)):
            raise _NoSubclass(f"only a subclass of {self.base.__name__} can be registered, not {klass!r}")
        name = (name or klass.__name__).lower()
        if (old := self.classes.get(name)) not in (None, klass):
            warnings.warn(f"the {self.noun} {name!r} is now {klass}, in place of {old}", stacklevel=2)
        self.classes[name] = klass
        return klass

    def alias(self, *names: str) -> Callable[[Class], Class]:
        """A decorator that registers a class under further names."""

        def register(klass: Class) -> Class:
            for name in names:
                self.register(klass, name)
            return klass

        return register

    def create(self, *args: Any, **kwargs: Any) -> Any:
        """An instance, from a name and arguments, from their JSON or a dict of them, or just as it is given."""
        given, *rest = args or [kwargs.pop(self.noun, None)]
        if isinstance(given, str) and given.startswith(("[", "{")):
            given = json.loads(given)
            given = given if isinstance(given, dict) else {self.noun: given[0], **given[1]}
        if isinstance(given, dict):
            return self.create(*rest, **given, **kwargs)
        if isinstance(given, self.base) and not (rest or kwargs):
            return given
        if not isinstance(given, str) or given.lower() not in self.classes:
            raise Mismatch(f"{given!r} is not the name of a known {self.noun}: {', '.join(sorted(self.classes))}")
        return self.classes[given.lower()](*rest, **kwargs)
