"""Shared data for a pool of processes, through a private temporary file."""

import multiprocessing
import os
import pickle
import tempfile
import threading
import time
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._runtime.courier import POLL_SECONDS, Courier, Work
from recurtrees._runtime.execution import ExecutorLike


class FileCourier(Courier):
    """Each process reads the file once, and drops the data when the file goes.

    Workers that cannot see the file get the data with each task.
    """

    def __init__(self, executor: ExecutorLike, shared: object) -> None:
        super().__init__(executor, shared)
        self.folder = tempfile.TemporaryDirectory(prefix="recurtrees-")
        self.path = os.path.join(self.folder.name, "shared")
        self.in_reach = True
        try:
            with open(self.path, "wb") as file:
                self.needs_polars = self.dump(file)
        except BaseException:
            self.close()
            raise

    def dump(self, file: IO[bytes]) -> bool:
        """Write the data, and say whether it holds frames."""
        pickler = _FrameSpotter(file, protocol=5)
        pickler.dump(self.shared)
        return pickler.found

    def submit(self, work: Work) -> "Future[Any]":
        if not self.in_reach:
            return self.send(work, self.shared)
        return self.send(partial(_with_file, work, self.needs_polars), self.path)

    def send(self, work: Work, argument: object) -> "Future[Any]":
        future: Future[Any] = self.executor.submit(work, argument)
        return future

    def recover(self, error: Exception) -> bool:
        out_of_reach = isinstance(error, _OutOfReach)
        self.in_reach &= not out_of_reach
        return out_of_reach

    def close(self) -> None:
        self.folder.cleanup()


class _FrameSpotter(pickle.Pickler):
    found = False

    def reducer_override(self, value: object) -> Any:
        self.found |= isinstance(value, pl.DataFrame | pl.LazyFrame | pl.Series)
        return NotImplemented


class _OutOfReach(Exception):
    """The worker is on a machine that does not see the file."""


_held: dict[str, object] = {}
_held_lock = threading.Lock()


def _with_file(work: Work, needs_polars: bool, path: str) -> Any:
    if needs_polars and _polars_may_hang():
        raise DataError(
            "This call runs Polars on the workers, and Polars hangs in a process that was forked "
            "after it had run. Use "
            '`ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))`.'
        )
    with _held_lock:
        if path not in _held:
            if not os.path.exists(path):
                raise _OutOfReach
            with open(path, "rb") as file:
                _held[path] = pickle.load(file)
            threading.Thread(target=_drop_with_file, args=(path,), daemon=True).start()
        shared = _held[path]
    return work(shared)


def _polars_may_hang() -> bool:
    """A fork has none of its parent's threads, and Polars waits for them for ever."""
    kind = type(multiprocessing.current_process()).__name__
    if kind != "ForkServerProcess":
        return kind == "ForkProcess"
    # The server may have imported the user's script, and so have built a frame. Only Linux tells.
    names = [path.read_text() for path in Path(f"/proc/{os.getppid()}/task").glob("*/comm")]
    return not names or any(name.startswith("tokio") or name == "polars-0\n" for name in names)


def _drop_with_file(path: str) -> None:
    # An executor cannot address one worker, so each watches for the release itself.
    while os.path.exists(path):
        time.sleep(2 * POLL_SECONDS)
    with _held_lock:
        del _held[path]
