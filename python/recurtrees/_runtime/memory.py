"""Refusing, before it starts, a job that cannot fit in memory."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from recurtrees import _native
from recurtrees._base.errors import DataError

# Asking the system costs more than a job this small.
ALWAYS_FITS = 2**24
# The address space that a job's threads take for their stacks and the allocator's arenas.
THREAD_RESERVE = 2**27

_limit: ContextVar[int | None] = ContextVar("limit", default=None)


@contextmanager
def limited(limit: int | None) -> Iterator[None]:
    """Within the block the process may hold this many bytes, as a Dask worker is told."""
    token = _limit.set(limit)
    try:
        yield
    finally:
        _limit.reset(token)


def available() -> int:
    """The bytes that this process can still take without swapping, within all of its limits."""
    now = _native.memory_now()
    room = [now.available]
    if limit := _limit.get():
        room.append(limit - now.resident)
    if sys.platform == "linux":
        import resource

        for kind, used in (resource.RLIMIT_AS, now.mapped), (resource.RLIMIT_DATA, now.resident):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                room.append(limit - used - THREAD_RESERVE)
    return max(min(room), 0)


def require(bytes_needed: float, what: str, advice: str) -> None:
    """`what` begins a sentence, and `advice` is a whole one that names the setting to change."""
    if bytes_needed > ALWAYS_FITS and bytes_needed > (free := available()):
        raise DataError(
            f"{what} needs about {_size(bytes_needed)} of memory, "
            f"and {_size(free)} is available. {advice}"
        )


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
