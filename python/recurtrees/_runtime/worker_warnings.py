"""Warnings raised in another process, collected for the caller."""

import os
import threading
import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeAlias

Raised: TypeAlias = tuple[str, type[Warning]]

_IMPORT = uuid.uuid4().hex
_raised: ContextVar[list[Raised]] = ContextVar("raised")


def this_process() -> str:
    return f"{_IMPORT}-{os.getpid()}"


class _Diversion:
    """The state of `warnings` belongs to the process, so tasks on its threads divert it jointly."""

    def __init__(self) -> None:
        self._lock, self._tasks, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._tasks == 0:
                self._undo.enter_context(warnings.catch_warnings())
                warnings.simplefilter("always", UserWarning)
                warnings.showwarning = partial(_note, warnings.showwarning)
            self._tasks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._tasks -= 1
            if self._tasks == 0:
                self._undo.close()


def _note(show: Any, message: Warning | str, category: type[Warning], *where: Any) -> None:
    if (raised := _raised.get(None)) is None:
        show(message, category, *where)
    else:
        raised.append((str(message), category))


_diversion = _Diversion()


@contextmanager
def noting_warnings(caller: str) -> Iterator[list[Raised]]:
    """The block's warnings. In the `caller`'s own process they take their usual course."""
    raised: list[Raised] = []
    if caller == this_process():
        yield raised
        return
    token = _raised.set(raised)
    try:
        with _diversion:
            yield raised
    finally:
        _raised.reset(token)
