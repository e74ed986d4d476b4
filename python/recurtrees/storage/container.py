"""Models and checkpoints as single files that run no code when opened.

A file holds one record: numbers, text, arrays and frames, nested in lists, tuples and dicts. It is
a header, a JSON description of the record, the binary blocks that the description points to, and
the SHA-256 of all of those. Numbers are little-endian.
"""

import hashlib
import io
import json
import os
import shutil
import struct
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike, fsync
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from recurtrees._base.arrays import Bins
from recurtrees._base.errors import DataError

FilePath: TypeAlias = str | PathLike[str]

FORMAT = 2
MAGIC = b"\x89recurtrees\n"
HEADER = struct.Struct("<12sIQQ")  # magic, format, bytes of description, bytes of the whole file
CHECKSUM_BYTES = 32
ALIGNMENT = 16
ARRAY_KINDS = "biuf"
MALFORMED = ValueError, TypeError, LookupError, OSError, RecursionError, pl.exceptions.PolarsError


def write(path: FilePath, kind: str, value: object) -> None:
    """Write `value`, replacing any earlier file only once the new one is whole."""
    blocks = _Blocks()
    description = json.dumps({"kind": kind, "value": _describe(value, blocks)}).encode()
    description += b" " * (-len(description) % ALIGNMENT)
    size = HEADER.size + len(description) + blocks.size + CHECKSUM_BYTES
    parts = [HEADER.pack(MAGIC, FORMAT, len(description), size), description, *blocks.parts]
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part)
    _replace(_as_path(path).resolve(), [*parts, checksum.digest()])


class Stored(NamedTuple):
    format: int
    record: Any


def read(path: FilePath, kind: str) -> Stored:
    """The record that `write` stored under the same `kind`."""
    version, description, blocks = _verified_contents(_as_path(path))
    with refusing_malformed(path):
        stored = json.loads(description)
        found = stored["kind"]
        if found == kind:
            return Stored(version, _restore(stored["value"], blocks))
    raise DataError(f"{path} holds a {found}, not a {kind}.")


@contextmanager
def refusing_malformed(path: FilePath) -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        raise DataError(
            f"{path} holds something that this version of recurtrees cannot open ({error!r}). "
            "If a later version wrote it, upgrade recurtrees."
        ) from error


def _as_path(path: FilePath) -> Path:
    if not isinstance(path, str | PathLike):
        raise DataError(f"`path` must be a file name, not {type(path).__name__}.")
    return Path(path).expanduser()


def _replace(path: Path, parts: Iterable[bytes | memoryview]) -> None:
    if path.exists() and not path.is_file():
        raise DataError(f"{path} is a folder or a device. Give the name of a file.")
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                _copy_access(path, draft)
            file.writelines(parts)
            file.flush()
            fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _copy_access(path: Path, draft: Path) -> None:
    """Whoever could read the old file can read the new, as far as this user may arrange it."""
    if hasattr(os, "chown"):
        old = path.stat()
        for owner in (-1, old.st_uid):
            with suppress(PermissionError):
                os.chown(draft, owner, old.st_gid)
    shutil.copymode(path, draft)


def _verified_contents(path: Path) -> tuple[int, bytes, Bins]:
    with path.open("rb") as file:
        header = file.read(HEADER.size)
        if not MAGIC.startswith(header[: len(MAGIC)]):
            raise DataError(f"{path} is not a recurtrees file. `fit.save(path)` writes one.")
        if len(header) < HEADER.size:
            raise DataError(f"{path} is truncated: it has {len(header)} bytes. Copy it again.")
        _, version, described, size = HEADER.unpack(header)
        if version > FORMAT:
            raise DataError(
                f"{path} is in format {version}, newer than the format {FORMAT} that this version "
                "of recurtrees reads. Upgrade recurtrees."
            )
        file.seek(0)
        contents = np.fromfile(file, np.uint8)
    if len(contents) < size:
        raise DataError(
            f"{path} is truncated: it has {len(contents):,} of its {size:,} bytes. Copy it again."
        )
    body, checksum = contents[:-CHECKSUM_BYTES], contents[-CHECKSUM_BYTES:]
    if hashlib.sha256(body.data).digest() != checksum.tobytes():
        raise DataError(
            f"{path} was altered or damaged after it was saved: its checksum does not match. "
            "Copy it again."
        )
    return version, body[HEADER.size :][:described].tobytes(), body[HEADER.size + described :]


class _Blocks:
    def __init__(self) -> None:
        self.parts: list[bytes | memoryview] = []
        self.size = 0

    def add(self, block: bytes | memoryview) -> list[int]:
        """Where the block starts and stops."""
        start, padding = self.size, bytes(-len(block) % ALIGNMENT)
        self.parts += [block, padding]
        self.size += len(block) + len(padding)
        return [start, start + len(block)]


def _describe(value: object, blocks: _Blocks) -> object:
    """A JSON scalar as it is; anything else as a list that begins with its type."""
    match value:
        case None | bool() | int() | float() | str():
            return value
        case np.bool_() | np.integer() | np.floating():
            return value.item()
        case bytes():
            return ["bytes", blocks.add(value)]
        case np.ndarray() if value.dtype.kind in ARRAY_KINDS:
            flat = value.astype(value.dtype.newbyteorder("<"), copy=False).ravel()
            return ["array", blocks.add(flat.view(np.uint8).data), flat.dtype.str, value.shape]
        case pl.DataFrame() if pl.Object not in value.dtypes:
            return ["frame", blocks.add(value.write_ipc(None).getvalue())]
        case tuple() | list() if type(value) in (tuple, list):
            return [type(value).__name__, [_describe(item, blocks) for item in value]]
        case Mapping() if all(isinstance(key, str) for key in value):
            return ["dict", {key: _describe(item, blocks) for key, item in value.items()}]
    raise TypeError(f"A {type(value).__name__} cannot be saved: it is no plain value.")


def _restore(description: Any, blocks: Bins) -> Any:
    match description:
        case None | bool() | int() | float() | str():
            return description
        case ["bytes", [start, stop]]:
            return blocks[start:stop].tobytes()
        case ["array", [start, stop], str(dtype), shape] if np.dtype(dtype).kind in ARRAY_KINDS:
            return blocks[start:stop].view(dtype).reshape(shape)
        case ["frame", [start, stop]]:
            return pl.read_ipc(io.BytesIO(blocks[start:stop].data))
        case ["list", items]:
            return [_restore(item, blocks) for item in items]
        case ["tuple", items]:
            return tuple(_restore(item, blocks) for item in items)
        case ["dict", dict(items)]:
            return {key: _restore(item, blocks) for key, item in items.items()}
        case ["object", str(tag), fields]:  # Only format 1 tags its dicts.
            return {"tag": tag, **_restore(fields, blocks)}
    raise ValueError("an unknown type of value")
