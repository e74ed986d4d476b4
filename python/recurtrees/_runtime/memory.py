"""Refusing, before it starts, a job that cannot fit in memory."""

from recurtrees import _native
from recurtrees._base.errors import DataError

# Asking the system costs more than a job this small.
ALWAYS_FITS = 2**24


def available() -> int:
    """The bytes that this process can still take without swapping, within a container's limit."""
    return _native.available_memory()


def require(bytes_needed: float, what: str, advice: str) -> None:
    """`what` begins a sentence, and `advice` is a whole one that names the setting to change."""
    if bytes_needed > ALWAYS_FITS and bytes_needed > (free := available()):
        raise DataError(
            f"{what} needs about {_size(bytes_needed)} of memory, "
            f"and {_size(free)} is available. {advice}"
        )


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
