"""Classes that can be asked for by name, as initializers, optimizers and metrics are."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from ndgrad._errors import InvalidType, InvalidValue

Class = TypeVar("Class", bound=type)


class Registry:
    def __init__(self, base: type, noun: str) -> None:
        self.base, self.noun, self.classes = base, noun, dict[str, type]()

    def register(self, klass: Class, name: str | None = None) -> Class:
        """Let `create` find a class by its name, in any case. This can decorate the class."""
        if not (isinstance(klass, type) and issubclass(klass, self.base)):
            raise InvalidType(f"only a subclass of {self.base.__name__} can be registered, not {klass!r}")
        self.classes[(name or klass.__name__).lower()] = klass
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
            raise InvalidValue(f"{given!r} is not the name of a known {self.noun}: {', '.join(sorted(self.classes))}")
        return self.classes[given.lower()](*rest, **kwargs)
