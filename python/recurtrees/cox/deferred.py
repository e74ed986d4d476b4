"""A part of a fit that is computed when it is first needed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from recurtrees.storage.schema import Codec, Record

Part = TypeVar("Part")


class Deferred(Generic[Part]):
    """Until then it holds the training data. Saving or pickling it computes the part, so that the
    data never leaves with it."""

    def __init__(self, source: Callable[[], Part] | Part) -> None:
        self._source = source

    def get(self) -> Part:
        source = self._source
        self._source = part = source() if callable(source) else source
        return part

    def __reduce__(self) -> tuple[type, tuple[Part]]:
        return Deferred, (self.get(),)


@dataclass(frozen=True)
class DeferredCodec:
    part: Codec

    def write(self, value: Deferred[Any]) -> Record:
        return self.part.write(value.get())

    def read(self, record: Record) -> Deferred[Any]:
        return Deferred(self.part.read(record))
