"""Tasks on any `concurrent.futures.Executor`, with their shared data sent to each worker once.

One `map_tasks` call sends the data and releases it. To keep it on the workers over several calls:

    with keeping(executor, shared):
        for _ in range(rounds):
            states = map_tasks(executor, advance, shared, states)
"""

import os
import pickle
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias, TypeVar

import polars as pl

from recurtrees._base.errors import DataError

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")
Work: TypeAlias = Callable[[Any], Any]

MAX_ATTEMPTS = 4


def map_tasks(
    executor: Executor | None,
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Iterable[Task],
    on_done: Callable[[Result], object] | None = None,
) -> list[Result]:
    """`function(shared, task)` for each task, in order; without an executor, in this thread.

    `on_done(result)` runs in this thread as each task ends. A task may run twice when a worker is
    lost, so it must not change its arguments. An error or Ctrl-C cancels the tasks not yet begun.
    """
    works: list[Work] = [partial(_apply, function, task) for task in tasks]
    results: dict[int, Result] = {}
    with keeping(executor, shared), closing(_as_completed(_courier.get(), works)) as completed:
        for index, result in completed:
            results[index] = result
            if on_done is not None:
                on_done(result)
    return [results[index] for index in range(len(works))]


@contextmanager
def keeping(executor: Executor | None, shared: object) -> Iterator[None]:
    """Keep `shared` on the workers for every `map_tasks` call with it inside the block."""
    outer = _courier.get(None)
    if outer is not None and outer.executor is executor and outer.shared is shared:
        yield
        return
    with closing(_courier_for(executor, shared)) as courier:
        token = _courier.set(courier)
        try:
            yield
        finally:
            _courier.reset(token)


def _apply(function: Callable[[Shared, Task], Result], task: Task, shared: Shared) -> Result:
    return function(shared, task)


def _as_completed(courier: "_Courier", works: list[Work]) -> Generator[tuple[int, Any], None, None]:
    if courier.executor is None:
        yield from enumerate(work(courier.shared) for work in works)
        return
    pending: dict[Future[Any], tuple[int, int]] = {}
    ended: SimpleQueue[Future[Any]] = SimpleQueue()

    def submit(index: int, attempt: int) -> None:
        future = courier.submit(works[index])
        pending[future] = index, attempt
        future.add_done_callback(ended.put)

    try:
        for index in range(len(works)):
            submit(index, 1)
        while pending:
            try:
                # Once Polars is imported, Ctrl-C does not interrupt a wait that has no timeout.
                future = ended.get(timeout=0.1)
            except Empty:
                continue
            index, attempt = pending.pop(future)
            try:
                result = courier.result(future)
            except Exception as error:
                if attempt == MAX_ATTEMPTS or not courier.recover(error):
                    raise
                submit(index, attempt + 1)
            else:
                yield index, result
    finally:
        for future in pending:
            future.cancel()


class _Courier:
    """Brings the shared data to the tasks. Threads need only a reference."""

    def __init__(self, executor: Any, shared: object) -> None:
        self.executor, self.shared = executor, shared

    def submit(self, work: Work) -> "Future[Any]":
        return self.executor.submit(work, self.shared)  # type: ignore[no-any-return]

    def result(self, future: "Future[Any]") -> Any:
        return future.result()

    def recover(self, error: Exception) -> bool:
        """Whether the task failed for want of the data, and can now be tried again."""
        return False

    def close(self) -> None:
        pass


class _DaskCourier(_Courier):
    """Dask holds scattered data on its workers, and reruns the tasks of a worker that it loses."""

    def __init__(self, executor: Any, shared: object) -> None:
        super().__init__(executor, shared)
        self.scattered = self._scatter()

    def _scatter(self) -> Any:
        return self.executor._client.scatter(_Parcel(self.shared), broadcast=True, hash=False)

    def submit(self, work: Work) -> "Future[Any]":
        if self.scattered.status != "finished":
            self.scattered = self._scatter()
        # The executor's own futures never end if a result is lost while it is being fetched.
        future: Future[Any] = self.executor._client.submit(
            _with_parcels, _Parcel(work), self.scattered, **self.executor._kwargs | {"pure": False}
        )
        return future

    def result(self, future: "Future[Any]") -> Any:
        return future.result().contents

    def recover(self, error: Exception) -> bool:
        return isinstance(error, CancelledError)

    def close(self) -> None:
        self.scattered.release()


class _Parcel:
    """Travels as one pickle. Dask would take containers apart, and deliver arrays misaligned."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents

    def __getstate__(self) -> object:
        import cloudpickle  # type: ignore[import-untyped]

        return cloudpickle.dumps(self.contents)

    def __setstate__(self, state: bytes) -> None:
        self.contents = pickle.loads(state)


def _with_parcels(work: _Parcel, shared: _Parcel) -> _Parcel:
    return _Parcel(work.contents(shared.contents))


class _FileCourier(_Courier):
    """Each process reads a private temporary file once, and drops the data when the file goes.

    Workers that cannot see the file get the data with each task.
    """

    def __init__(self, executor: Executor, shared: object) -> None:
        super().__init__(executor, shared)
        context = getattr(executor, "_mp_context", None)
        forks = context is not None and context.get_start_method() == "fork"
        self.folder = tempfile.TemporaryDirectory(prefix="recurtrees-")
        self.path = os.path.join(self.folder.name, "shared")
        self.in_reach = True
        try:
            with open(self.path, "wb") as file:
                (_ForkPickler if forks else pickle.Pickler)(file, protocol=5).dump(shared)
        except BaseException:
            self.close()
            raise

    def submit(self, work: Work) -> "Future[Any]":
        if not self.in_reach:
            return super().submit(work)
        future: Future[Any] = self.executor.submit(_with_file, self.path, work)
        return future

    def recover(self, error: Exception) -> bool:
        out_of_reach = isinstance(error, _OutOfReach)
        self.in_reach &= not out_of_reach
        return out_of_reach

    def close(self) -> None:
        self.folder.cleanup()


class _ForkPickler(pickle.Pickler):
    """Refuses frames: Polars waits for ever in a forked process, whose thread pool is gone."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, pl.DataFrame | pl.LazyFrame | pl.Series):
            raise DataError(
                "This call runs Polars on the workers, and Polars hangs in a forked process. Use "
                '`ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))`.'
            )
        return NotImplemented


class _OutOfReach(Exception):
    """The worker is on a machine that does not see the file."""


_courier: ContextVar[_Courier] = ContextVar("courier")
_held: dict[str, object] = {}
_held_lock = threading.Lock()


def _with_file(path: str, work: Work) -> Any:
    with _held_lock:
        if path not in _held:
            if not os.path.exists(path):
                raise _OutOfReach
            with open(path, "rb") as file:
                _held[path] = pickle.load(file)
            threading.Thread(target=_drop_with_file, args=(path,), daemon=True).start()
        shared = _held[path]
    return work(shared)


def _drop_with_file(path: str) -> None:
    # An executor cannot address one worker, so each watches for the release itself.
    while os.path.exists(path):
        time.sleep(0.2)
    with _held_lock:
        del _held[path]


def _courier_for(executor: Executor | None, shared: object) -> _Courier:
    if executor is None or isinstance(executor, ThreadPoolExecutor):
        return _Courier(executor, shared)
    if not isinstance(executor, Executor):
        raise DataError(
            f"`executor` must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For Dask, pass `client.get_executor()`."
        )
    if type(executor).__module__.startswith("distributed."):
        return _DaskCourier(executor, shared)
    return _FileCourier(executor, shared)
