"""Tasks on an executor or a Dask client, with their shared data sent to each worker once.

One `map_tasks` call sends the data and releases it. To keep it on the workers over several calls:

    with keeping(executor, shared):
        for _ in range(rounds):
            states = map_tasks(executor, advance, shared, states)
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from recurtrees._base.errors import DataError, warn
from recurtrees._runtime.courier import POLL_SECONDS, Courier, Work
from recurtrees._runtime.dask_courier import DaskCourier, DaskExecutorCourier, is_from_dask
from recurtrees._runtime.execution import ExecutorLike
from recurtrees._runtime.file_courier import FileCourier
from recurtrees._runtime.worker_warnings import Raised, noting_warnings, this_process

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

MAX_ATTEMPTS = 4

_courier: ContextVar[Courier] = ContextVar("courier")


def map_tasks(
    executor: ExecutorLike | None,
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Iterable[Task],
    on_done: Callable[[Result], object] | None = None,
) -> list[Result]:
    """`function(shared, task)` for each task, in order; without an executor, in this thread.

    `on_done(result)` runs in this thread as each task ends, and each distinct warning of the
    workers is raised here. A task may run twice when a worker is lost, so it must not change its
    arguments. An error or Ctrl-C cancels the tasks not yet begun.
    """
    works: list[Work] = [partial(_apply, function, task, this_process()) for task in tasks]
    results: dict[int, tuple[Result, list[Raised]]] = {}
    with keeping(executor, shared), closing(_as_completed(_courier.get(), works)) as completed:
        for index, result in completed:
            results[index] = result
            if on_done is not None:
                on_done(result[0])
    ordered = [results[index] for index in range(len(works))]
    for message, category in dict.fromkeys(each for _, raised in ordered for each in raised):
        warn(message, category)
    return [result for result, _ in ordered]


@contextmanager
def keeping(executor: ExecutorLike | None, shared: object) -> Iterator[None]:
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


def _apply(
    function: Callable[[Shared, Task], Result], task: Task, caller: str, shared: Shared
) -> tuple[Result, list[Raised]]:
    with noting_warnings(caller) as raised:
        return function(shared, task), raised


def _courier_for(executor: ExecutorLike | None, shared: object) -> Courier:
    if executor is None or isinstance(executor, ThreadPoolExecutor):
        return Courier(executor, shared)
    if is_from_dask(executor, "client.Client"):
        return DaskCourier(executor, shared)
    if is_from_dask(executor, "cfexecutor.ClientExecutor"):
        return DaskExecutorCourier(executor, shared)
    if not isinstance(executor, Executor):
        raise DataError(
            "`executor` must be a concurrent.futures.Executor or a Dask Client, "
            f"not {type(executor).__name__}."
        )
    return FileCourier(executor, shared)


def _as_completed(courier: Courier, works: list[Work]) -> Generator[tuple[int, Any], None, None]:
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
                future = ended.get(timeout=POLL_SECONDS)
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
