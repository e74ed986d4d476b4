"""Telling whether data is the same as before, without keeping it."""

import hashlib
from collections.abc import Iterator

import numpy as np


def fingerprint(value: object) -> str:
    """A digest of arrays and plain values, in nested tuples or lists."""
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(part)
    return digest.hexdigest()


def _parts(value: object) -> Iterator[bytes | memoryview]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _parts(item)
    elif isinstance(value, np.ndarray):
        yield repr(value.shape).encode()
        yield np.ascontiguousarray(value).data
    else:
        yield f"{value!r},".encode()
