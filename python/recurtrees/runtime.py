"""Threads and progress for a call into Rust."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import polars as pl

from recurtrees.arguments import whole_number

MAX_THREADS = 1024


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
