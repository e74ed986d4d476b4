"""Threads and progress for a call into Rust."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import polars as pl

from recurtrees.arguments import whole_number

Column = TypeVar("Column")
Result = TypeVar("Result")

MAX_THREADS = 1024
# Shorter columns spend longer in the interpreter, which threads cannot share, than outside it.
THREADED_ROWS = 30_000


class Job(NamedTuple):
    threads: int
    advance: Callable[[int], object]


def thread_count(threads: int | None) -> int:
    """By default as many as Polars uses, which respects container limits."""
    if threads is None:
        return pl.thread_pool_size()
    return whole_number("threads", threads, 1, MAX_THREADS)


@contextmanager
def job(
    threads: int | None, progress: bool = False, steps: int = 0, label: str = ""
) -> Iterator[Job]:
    """A job whose bar appears once it has run for a second."""
    if not progress:
        yield Job(thread_count(threads), lambda _: None)
        return
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
    with tqdm(total=steps, desc=label, delay=1, leave=False, bar_format=layout) as bar:
        yield Job(thread_count(threads), bar.update)


def map_columns(
    function: Callable[[Column], Result], columns: Sequence[Column], rows: int, threads: int | None
) -> list[Result]:
    """For work on whole columns that releases the interpreter."""
    threads = thread_count(threads)
    if threads == 1 or rows < THREADED_ROWS:
        return list(map(function, columns))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, columns))
