"""What brings shared data to an executor's tasks."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeAlias

Work: TypeAlias = Callable[[Any], Any]

# Once Polars is imported, Ctrl-C does not interrupt a wait that has no timeout.
POLL_SECONDS = 0.1


class Courier:
    """For threads, which need only a reference."""

    def __init__(self, executor: Any, shared: object) -> None:
        self.executor, self.shared = executor, shared

    def submit(self, work: Work) -> "Future[Any]":
        future: Future[Any] = self.executor.submit(work, self.shared)
        return future

    def result(self, future: "Future[Any]") -> Any:
        return future.result()

    def recover(self, error: Exception) -> bool:
        """Whether the task failed for want of the data, and can now be tried again."""
        return False

    def close(self) -> None:
        pass
