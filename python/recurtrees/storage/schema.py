"""How an object becomes a plain record, and comes back."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

Record: TypeAlias = dict[str, Any]


class Codec(Protocol):
    def write(self, value: Any) -> Record: ...

    def read(self, record: Record) -> Any: ...


class Schema:
    """The keys under which a dataclass is saved. They are the file format, and stay as they are.

    `plain` keys hold plain values. `parts` hold other objects, or tuples of them, or None. A key is
    its field's name, unless `fields` gives another. A key that a file lacks takes its default.
    """

    def __init__(
        self, kind: type, plain: str = "", fields: Mapping[str, str] | None = None, **parts: Codec
    ) -> None:
        self.kind, self.parts = kind, parts
        self.fields = {key: key for key in (*plain.split(), *parts)} | dict(fields or {})
        if differing := {x.name for x in dataclasses.fields(kind)} ^ set(self.fields.values()):
            raise TypeError(f"{kind.__name__} and its schema differ in {sorted(differing)}.")

    def write(self, value: Any) -> Record:
        return {
            key: self._converted(key, getattr(value, field), "write")
            for key, field in self.fields.items()
        }

    def read(self, record: Record) -> Any:
        return self.kind(
            **{self.fields[key]: self._converted(key, item, "read") for key, item in record.items()}
        )

    def _converted(self, key: str, value: Any, direction: str) -> Any:
        if key not in self.parts or value is None:
            return value
        convert = getattr(self.parts[key], direction)
        return tuple(map(convert, value)) if isinstance(value, tuple) else convert(value)
