"""Where a call's work runs, and how its progress is shown."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import polars as pl

from recurtrees._base.arguments import whole_number

Column = TypeVar("Column")
Result = TypeVar("Result")

MAX_THREADS = 1024
# Shorter columns spend longer in the interpreter, which threads cannot share, than outside it.
THREADED_ROWS = 30_000


class DaskClient(Protocol):
    """Stands for `distributed.Client`, so that type checkers do not need that package."""

    def submit(self, func: Any, /, *args: Any) -> Any: ...

    def scatter(self, data: Any, /) -> Any: ...


ExecutorLike: TypeAlias = Executor | DaskClient


class Job(NamedTuple):
    threads: int
    advance: Callable[[int], object]


@dataclass(frozen=True)
class Execution:
    """The `threads`, `progress` and `executor` of a public call."""

    threads: int | None = None
    """None is as many as the machine that does the work has."""
    progress: bool = False
    executor: ExecutorLike | None = None

    def __post_init__(self) -> None:
        thread_count(self.threads)

    @property
    def thread_count(self) -> int:
        return thread_count(self.threads)

    @property
    def quiet(self) -> "Execution":
        """For a step of work whose progress is shown already."""
        return replace(self, progress=False)

    @property
    def in_task(self) -> "Execution":
        """For the work that is sent to the executor, if there is one."""
        return self if self.executor is None else Execution(self.threads)

    @contextmanager
    def job(self, steps: int = 0, label: str = "") -> Iterator[Job]:
        """Only a job with a label shows its progress, once it has run for a second."""
        if not (self.progress and label and _is_watched()):
            yield Job(self.thread_count, lambda _: None)
            return
        from tqdm import tqdm

        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
        with tqdm(total=steps, desc=label, delay=1, leave=False, bar_format=layout) as bar:
            yield Job(self.thread_count, bar.update)


def thread_count(threads: int | None) -> int:
    """By default as many as Polars uses, which respects container limits."""
    if threads is None:
        return pl.thread_pool_size()
    return whole_number("threads", threads, 1, MAX_THREADS)


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook, and not a file or a pipe."""
    stream = sys.stderr
    return stream is not None and (
        stream.isatty() or type(stream).__module__.startswith("ipykernel")
    )


def map_columns(
    function: Callable[[Column], Result], columns: Sequence[Column], rows: int, threads: int | None
) -> list[Result]:
    """For work on whole columns that releases the interpreter."""
    threads = thread_count(threads)
    if threads == 1 or rows < THREADED_ROWS:
        return list(map(function, columns))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, columns))
